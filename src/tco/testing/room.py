"""Room for deep recursion, which changes no code and no other thread's limit."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tco.deep import system
from tco.deep.limits import MAX_DEPTH

Result = TypeVar("Result")

_MOST_MEMORY = 1 << 30
"""Enough for a recursion that slices a list of 10,000 items at each level, which holds 400 MB."""


def with_room(call: Callable[[], Result], frames: int | None = MAX_DEPTH) -> Result:
    """Make a call on this thread with room for that many frames, or under the usual recursion limit for None."""
    if frames is None:
        return call()
    # Importing `original` imports this package, and must stay light.
    from tco.deep.c_calls.large_stacks import on_large_stack
    from tco.deep.c_calls.room import FRAMES_PER_LEVEL

    result: Result = on_large_stack(call, frames // FRAMES_PER_LEVEL)()
    return result


class MemoryWatch:
    """Tells when a call has taken too much memory, as an endless recursion over large values soon does."""

    def __init__(self) -> None:
        self._least_free: int | None = None

    def is_exceeded(self) -> bool:
        """The first look sets the limit, so a call that ends before it pays nothing."""
        free = system.free_memory().free
        if self._least_free is None:
            self._least_free = free - min(free // 2, _MOST_MEMORY)
        return free < self._least_free
