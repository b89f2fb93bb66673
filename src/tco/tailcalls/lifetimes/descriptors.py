"""Telling when a process is about to run out of file descriptors, which any kept object may be holding."""

from __future__ import annotations

import os
from errno import EBADF
from os import get_inheritable  # By name, since a test may patch `os`.

_sysconf = getattr(os, "sysconf", None)
_LIMIT_ON_WINDOWS = 8192
"""That of the C runtime."""
_SMALLEST_RESERVE = 128
"""More than can be opened between two checks."""
_LARGEST_DESCRIPTOR = 2**31 - 1


def are_scarce() -> bool:
    """Whether the reserve below the limit has been touched.

    A new descriptor gets the lowest free number, so a high one is open only if all below it have been at once.
    """
    limit = _sysconf("SC_OPEN_MAX") if _sysconf else _LIMIT_ON_WINDOWS
    if not 0 < limit <= _LARGEST_DESCRIPTOR:
        return False
    reserve = min(max(_SMALLEST_RESERVE, limit // 16), limit // 2)
    try:
        get_inheritable(limit - reserve)
    except OSError as error:
        if error.errno != EBADF:  # A signal handler has raised it.
            raise
        return False
    return True
