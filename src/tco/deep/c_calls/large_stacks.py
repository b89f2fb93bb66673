"""Making a call on a large C stack, without leaving the thread.

Nothing tells beforehand how deep a call will go, and one that has failed can't be made again without repeating its
effects. So every call gets the large stack, and that is made cheap: a thread keeps its stack between calls, and the
main thread's is usually an extension of its own, so that only the interpreter's limits have to change.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from weakref import ref

from tco.assembler.versions import C_CALLS_COUNT, MEASURES_C_STACK
from tco.core.log import debug
from tco.deep import system
from tco.deep.c_calls import exact_frames, stack_limits
from tco.deep.c_calls.room import AnyCallable, Arguments, Keywords, Result, Room
from tco.deep.check.hidden import hidden
from tco.deep.check.state import ThreadLocal, counters, thread, unchecked
from tco.deep.limits import MAX_DEPTH, keep_limit_from_overflowing, stack_for
from tco.deep.system import Stack

_MOST_KEPT_WHEN_LIMITED = 2
"""Where addresses are scarce, other threads give their stacks back after each call."""

_threads: Any = ThreadLocal()
"""Each thread's `room`, from its first call."""
_rooms: list[ref[Room]] = []

if counters:  # Now, since a first call may come at exit, when nothing can be imported.
    system.prepare_large_stacks()


def on_large_stack(function: AnyCallable, max_depth: int) -> AnyCallable:
    """A function that calls another with room for `max_depth` levels of recursion."""
    _watch_limits()

    @hidden
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            room = _threads.room
        except AttributeError:
            room = None
        if room is None or max_depth > room.max_depth:
            room = open_room(max_depth)
        return room.call(function, arguments, keywords, max_depth)

    return call


class InPlace:
    """The room of a thread whose own stack is large, or for which no large one can be had."""

    max_depth = sys.maxsize
    open_calls = 0

    @hidden
    def call(self, function: AnyCallable, arguments: Arguments, keywords: Keywords, max_depth: int) -> Any:
        return function(*arguments, **keywords)


@unchecked
def open_room(max_depth: int, size: int = 0) -> Room | InPlace:
    """Give the running thread a room for that depth or of that size, unless it is using the one that it has."""
    present: Room | InPlace | None = getattr(_threads, "room", None)
    if present and present.open_calls:
        return present
    del present
    _close_room()
    max_depth, is_limited = max(max_depth, MAX_DEPTH), system.limits_address_space()
    size = size or stack_for(max_depth, share=4 if is_limited else 2)
    room = None if _is_lifted_with(size // 4) else _new_room(max_depth, size)
    if room is None:
        debug("calls into C stay on this thread's own stack")
        _threads.room = InPlace()
        return InPlace()
    debug("reserved %d MB for calls into C, as %s", room.stack.bounds.size >> 20, type(room.stack).__name__)
    is_one_too_many = is_limited and sum(other.is_kept for other in _live_rooms()) >= _MOST_KEPT_WHEN_LIMITED
    room.is_kept = not is_one_too_many and not system.promises_what_is_reserved()
    _rooms.append(ref(room, _rooms.remove))
    _threads.room = room
    return room


def stay_on_large_stack(size: int, job: Callable[[bool], Result]) -> Result:
    """Do a long job on a large stack, if one can be had. The job is told whether the thread will come back from it."""
    room = open_room(MAX_DEPTH, size)
    if not isinstance(room, Room):
        return job(False)
    _threads.room, _threads.stayed_in = InPlace(), room  # Greenlets that began on the stack may outlive the job.
    return room.stay(partial(job, room.stack.is_separate))


def _is_lifted_with(size: int) -> bool:
    """Whether `tco run` has given the running thread a stack of at least that size."""
    return bool(thread.lift and thread.stack and Stack(*thread.stack).size >= size)


def _new_room(max_depth: int, size: int) -> Room | None:
    if not counters:
        return None
    position = counters.stack_position()
    own = Stack(*(thread.stack or system.own_stack(position)))
    limits = stack_limits.find(counters.thread_state(), position, own) if MEASURES_C_STACK else memoryview(bytearray())
    if limits is None:
        return None
    return Room.if_possible(size, own, limits, max_depth, _close_room)


def _close_room() -> None:
    room = getattr(_threads, "room", None)
    if type(room) is Room and not room.open_calls:
        del _threads.room


@cache
def _watch_limits() -> None:
    """A reserved stack would use up a new limit on addresses, and a high recursion limit would overflow."""
    system.before_limiting_address_space(_close_room)
    keep_limit_from_overflowing(lambda: any(room.open_calls for room in _live_rooms()))
    if C_CALLS_COUNT:
        exact_frames.follow_lowered_limits()


def _live_rooms() -> list[Room]:
    return [room for reference in _rooms.copy() if (room := reference())]
