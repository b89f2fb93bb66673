"""Telling when a process is about to run out of file descriptors, which any kept object may be holding."""

from __future__ import annotations

import os
from enum import IntEnum, auto
from errno import EBADF
from os import get_inheritable  # By name, since a test may patch `os`.

_sysconf = getattr(os, "sysconf", None)
_LIMIT_ON_WINDOWS = 8192
"""That of the C runtime."""
_SMALLEST_RESERVE = 128
"""More than can be opened between two checks."""
_LARGEST_DESCRIPTOR = 2**31 - 1


class Supply(IntEnum):
    AMPLE = auto()
    LOW = auto()
    """The reserve below the limit has been touched."""
    NEARLY_GONE = auto()


def supply() -> Supply:
    """A new descriptor gets the lowest free number, so a high one is open only if all below it have been at once."""
    limit = _sysconf("SC_OPEN_MAX") if _sysconf else _LIMIT_ON_WINDOWS
    reserve = min(max(_SMALLEST_RESERVE, limit // 8), limit // 2)
    if not 0 < limit <= _LARGEST_DESCRIPTOR or not _is_open(limit - reserve):
        return Supply.AMPLE
    return Supply.NEARLY_GONE if _is_open(limit - reserve // 2) else Supply.LOW


def _is_open(descriptor: int) -> bool:
    try:
        get_inheritable(descriptor)
    except OSError as error:
        if error.errno != EBADF:  # A signal handler has raised it.
            raise
        return False
    return True
