"""For 3.11: a call with exactly so many frames, whatever the recursion limit.

There the one counter guards the C stack too, and a raised limit may be more than even a large stack holds. Frames that
are withheld count as depth, so they have to be given back before the limit is lowered, or the interpreter would abort.
"""

from __future__ import annotations

import os
import sys
from _thread import RLock
from collections.abc import Callable, MutableSequence
from functools import wraps
from typing import Any

from tco.deep.check.hidden import hidden
from tco.deep.check.state import thread

_LARGEST_INT = 2**31 - 1

_set_limit = sys.setrecursionlimit
_changing = RLock()
"""Held to change the limit, or to withhold frames on the strength of it."""
if hasattr(os, "register_at_fork"):  # The thread that holds it doesn't live on in the child.
    os.register_at_fork(after_in_child=_changing._at_fork_reinit)  # type: ignore[attr-defined]


class _Adjustment:
    """What one open call has added to its thread's counter. It is negative where frames are withheld."""

    def __init__(self, remaining: MutableSequence[int]) -> None:
        self.remaining, self.added = remaining, 0


_open: dict[_Adjustment, None] = {}


@hidden
def call_with(frames: int, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Protected functions take no loans meanwhile, since a loan would put the counter back at the limit."""
    remaining, was_busy = thread.remaining, thread.is_busy
    adjustment = _Adjustment(remaining)
    is_endless = sys.getrecursionlimit() == _LARGEST_INT  # No depth can be more, so the interpreter would never raise.
    _open[adjustment], thread.is_busy = None, True
    try:
        with _changing:
            if is_endless:
                _set_limit(_LARGEST_INT - 1)
            adjustment.added = frames - remaining[0]
            remaining[0] = frames
        return function(*arguments, **keywords)
    finally:
        remaining[0] -= adjustment.added
        adjustment.added, thread.is_busy = 0, was_busy
        del _open[adjustment]
        if is_endless and sys.getrecursionlimit() == _LARGEST_INT - 1:
            _set_limit(_LARGEST_INT)


def follow_lowered_limits() -> None:
    """Have `sys.setrecursionlimit` leave each such call the frames that it has."""
    set_limit = sys.setrecursionlimit

    @wraps(set_limit)
    def give_back_and_set_limit(limit: int, /) -> None:
        with _changing:
            drop = sys.getrecursionlimit() - limit if isinstance(limit, int) and limit > 0 else 0
            for adjustment in [*_open]:
                if adjustment.added < 0 < drop:
                    room = _LARGEST_INT - adjustment.remaining[0]
                    given = drop if drop < room else room  # Not `min`: another thread could run after a call.
                    adjustment.remaining[0] += given
                    adjustment.added += given
            set_limit(limit)

    sys.setrecursionlimit = give_back_and_set_limit
