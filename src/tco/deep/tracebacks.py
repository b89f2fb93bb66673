"""Keeping the traceback of a deep recursion short, and free of this package's own frames."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Iterator
from itertools import dropwhile, islice
from types import FunctionType, TracebackType

_FOLDER = os.path.dirname(__file__) + os.sep
_GAP = "<stacksafe>"
_CO_NESTED = 0x10

_LONGEST = 400
_KEPT_AT_EACH_END = 50
_MOST_HELD = 1000
"""A traceback that plain Python could have made keeps its frames' variables alive, even in the part left out."""


def tidy() -> None:
    """For the exception that the caller is handling: drop the caller's entry and ours, and then cut the middle out."""
    error = sys.exception()
    assert error is not None
    entries = list(dropwhile(_is_ours, islice(_entries(error.__traceback__), 1, None)))
    BaseException.with_traceback(error, entries[0] if entries else None)
    if len(entries) > _LONGEST:
        middle = [entry.tb_frame for entry in entries[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]]
        count = sum(frame.f_globals["count"] if frame.f_code.co_filename == _GAP else 1 for frame in middle)
        entries[_KEPT_AT_EACH_END - 1].tb_next = _gap(count, entries[-_KEPT_AT_EACH_END], deque(reversed(middle)))


def add_callers(error: BaseException, count: int, variables: object) -> None:
    """Say that the first of the user's frames had callers that were never frames."""
    if count:
        first = next(dropwhile(_is_ours, _entries(error.__traceback__)), None)
        BaseException.with_traceback(error, _gap(count, first, variables))


def _is_ours(entry: TracebackType) -> bool:
    return entry.tb_frame.f_code.co_filename.startswith(_FOLDER)


def _gap(count: int, rest: TracebackType | None, held: object) -> TracebackType:
    """An entry that stands for `count` frames. Unlike a note, it leaves the exception itself as it was."""
    name = f"[{count:,} {'frame' if count == 1 else 'frames'} left out]"
    code = _never_runs.__code__.replace(co_filename=_GAP, co_name=name, co_qualname=name, co_firstlineno=1)
    # Without the GIL, any other function awaits the collector.
    code = code.replace(co_flags=code.co_flags | _CO_NESTED)
    generator = FunctionType(code, {"count": count, "held": held if count <= _MOST_HELD else None})()
    return TracebackType(rest, generator.gi_frame, 0, 1)


def _never_runs() -> Iterator[None]:
    yield


def _entries(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry:
        yield entry
        entry = entry.tb_next
