"""Keeping the traceback of a deep recursion short, and free of this package's own frames."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from types import FunctionType, TracebackType

_FOLDER = os.path.dirname(__file__) + os.sep
_GAP = "<stacksafe>"

_LONGEST = 400
_KEPT_AT_EACH_END = 50
_MOST_HELD = 1000
"""A traceback that plain Python could have made keeps its frames' variables alive, even in the part left out."""


def tidy(error: BaseException) -> None:
    """Drop the entry of the frame that handed its call over, and ours after it. Then cut the middle out."""
    entries = list(_entries(error.__traceback__))[1:]
    while entries and entries[0].tb_frame.f_code.co_filename.startswith(_FOLDER):
        del entries[0]
    BaseException.with_traceback(error, entries[0] if entries else None)
    if len(entries) > _LONGEST:
        middle = [entry.tb_frame for entry in entries[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]]
        count = sum(frame.f_globals["count"] if frame.f_code.co_filename == _GAP else 1 for frame in middle)
        held = deque(reversed(middle)) if count <= _MOST_HELD else None
        entries[_KEPT_AT_EACH_END - 1].tb_next = gap(count, entries[-_KEPT_AT_EACH_END], held)


def gap(count: int, rest: TracebackType | None, held: object = None) -> TracebackType:
    """An entry that stands for `count` frames. Unlike a note, it leaves the exception itself as it was."""
    name = f"[{count:,} {'frame' if count == 1 else 'frames'} left out]"
    code = _never_runs.__code__.replace(co_filename=_GAP, co_name=name, co_qualname=name, co_firstlineno=1)
    return TracebackType(rest, FunctionType(code, {"count": count, "held": held})().gi_frame, 0, 1)


def _never_runs() -> Iterator[None]:
    yield


def _entries(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry:
        yield entry
        entry = entry.tb_next
