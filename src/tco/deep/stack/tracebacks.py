"""Keeping the traceback of a deep recursion short, and free of this package's own frames."""

from __future__ import annotations

import sys
from collections import deque
from itertools import dropwhile, islice
from types import CodeType, FunctionType, TracebackType

from tco.core.frames import entries_from, is_ours

_GAP = "<stacksafe>"
_LONGEST = 400
"""A traceback of more entries takes a noticeable time to print."""
_KEPT_AT_EACH_END = 50
MOST_HELD = 1000
"""A run of up to this many frames that is left out still keeps its variables alive."""


def drop_own_entry() -> None:
    """From the exception that the caller is handling, drop the caller's entry, and those of ours that follow it."""
    error = sys.exception()
    assert error is not None and error.__traceback__
    BaseException.with_traceback(error, _after_ours(error.__traceback__.tb_next))


def drop_entries(error: BaseException, count: int) -> None:
    BaseException.with_traceback(error, next(islice(entries_from(error.__traceback__), count, None), None))


def shorten(error: BaseException, longest: int = _LONGEST) -> None:
    """Cut the middle out of a long traceback."""
    entries = list(entries_from(error.__traceback__))
    if len(entries) > longest:
        middle = [entry.tb_frame for entry in entries[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]]
        count = sum(frame.f_globals["count"] if frame.f_code.co_filename == _GAP else 1 for frame in middle)
        entries[_KEPT_AT_EACH_END - 1].tb_next = _gap(count, entries[-_KEPT_AT_EACH_END], deque(reversed(middle)))


def add_callers(error: BaseException, count: int, variables: object) -> None:
    """Say that the first of the user's frames had callers that were never frames."""
    if count:
        BaseException.with_traceback(error, _gap(count, _after_ours(error.__traceback__), variables))


def _after_ours(first: TracebackType | None) -> TracebackType | None:
    return next(dropwhile(lambda entry: is_ours(entry.tb_frame.f_code), entries_from(first)), None)


def _gap(count: int, rest: TracebackType | None, held: object) -> TracebackType:
    """An entry that stands for `count` frames. Unlike a note, it leaves the exception itself as it was."""
    name = f"[{count:,} {'frame' if count == 1 else 'frames'} left out]"
    namespace = {"count": count, "held": held if count <= MOST_HELD else None}
    generator = FunctionType(_GAP_CODE.replace(co_name=name, co_qualname=name), namespace)()
    return TracebackType(rest, generator.gi_frame, 0, 1)


def _gap_code() -> CodeType:
    """A generator's code, which gives a frame without running. It is made now: a gap may be needed at exit.

    It is nested because, without the GIL, any other function waits for the collector.
    """
    code: CodeType = eval(compile("lambda: lambda: (yield)", _GAP, "eval"))().__code__
    return code


_GAP_CODE = _gap_code()
