"""What the depth check at the start of each protected function reads.

The check passes while the thread's recursion counter is in a *band* just under the recursion limit. A call that finds
it anywhere else takes a loan, which puts it back at the top. So code under a protected call has most of the usual room.

`is_outside_band` is the whole check. A protected function starts with a shortcut to it that reads only the counter's
second byte, and that leaves to it any byte which might be outside. Any thread may change the limit at any moment, so
the shortcut's table may be stale. That can only move a loan: its terms come from the thread's own state.
"""

from __future__ import annotations

import sys
from _thread import _local
from collections.abc import Callable, MutableSequence, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tco.deep import system

if TYPE_CHECKING:
    ThreadLocal = _local
else:  # gevent replaces `_thread._local` with a class that is local to a greenlet.
    ThreadLocal = next(kind for kind in object.__subclasses__() if type.__repr__(kind) == "<class '_thread._local'>")

counters: ModuleType | None
"""None where the interpreter's counters can't be reached."""
try:
    counters = __import__("tco.deep.check.counters", fromlist=["*"])  # A call, since an import statement may be lazy.
except (ImportError, AttributeError):  # No ctypes, an interpreter that doesn't export its API, or a proof that failed.
    counters = None

Function = TypeVar("Function", bound=Callable[..., Any])

USUAL_LIMIT = 1000
BLOCK = 256
"""How many values of a counter share a second byte."""
PERIOD = BLOCK * BLOCK
"""The shortcut can't tell counters apart that differ by this, so whole periods can be added to one unseen."""
_NARROWEST_BAND = 200
"""So that most programs never take a loan."""
WIDEST_BAND = _NARROWEST_BAND + BLOCK
"""A band is widened to the end of a block."""
WORKING_ROOM = 150
"""Frames that it may take to work out the terms of a loan. They are lent to a call that has fewer."""
HIGHEST_COUNTER = 2**31 - PERIOD
"""Nothing is added to a counter above this. It is a C `int`, and programs do set the limit to the largest one."""

_UNCHECKED_FRAMES = WORKING_ROOM // 2
_C_CALLS_OF_AN_IMPORT = 200
"""More than the imports that led here can have taken."""
_LARGEST_STACK_TO_RESERVE = 16 << 20
_LEAST_STACK_TO_RESERVE = 1 << 20


class Band:
    """The tables by which the shortcut passes a call. Protected code holds them, so they are changed in place."""

    def __init__(self) -> None:
        self.limit = 0
        """The recursion limit that they were made for."""
        self.offset = 0
        """How far above the limit the band starts, because `tco run` has lifted the main thread's counter."""
        self.holds = [False] * BLOCK
        """For each value of the counter's second byte, whether all of that block is in the band."""
        self.last_passed = memoryview(bytearray(_UNSEEN))
        """Where calls through C have a counter too: both second bytes, as a check last passed them.

        Comparing them with this takes one step, where reading and judging them takes two.
        """

    def follow_lift(self, lift: int) -> None:
        self.offset = lift % PERIOD
        self.clear()
        self.fit()

    def clear(self) -> None:
        """Have the shortcut pass nothing until the next `fit`."""
        self.holds[:], self.last_passed[:], self.limit = [False] * BLOCK, _UNSEEN, 0

    def fit(self) -> None:
        """Follow the recursion limit."""
        limit = sys.getrecursionlimit()
        if limit == self.limit:
            return
        top = limit + self.offset
        holds = [False] * BLOCK
        for block in range(-(-(top - band_width(top)) // BLOCK), top // BLOCK + 1):
            holds[block % BLOCK] = True
        holds[0] = False  # It also stands for a counter that is about to run out.
        self.holds[:], self.last_passed[:], self.limit = holds, _UNSEEN, limit


_UNSEEN = b"\xff\xff"
"""Second bytes that promise plenty of room, and that a thread is unlikely ever to have."""


def band_width(top: int) -> int:
    """How many frames lie in the band that starts at `top`. At least half of the limit is left under it."""
    return min(_NARROWEST_BAND + (top - _NARROWEST_BAND) % BLOCK, top // 2)


class Thread(ThreadLocal):
    """The running thread's counters. Each is a sequence of one number; one that doesn't exist is a plain list."""

    is_busy = True
    """Whether it may take no loans. It starts so, for a signal handler that interrupts `__init__`."""
    unchecked_depth = -(2**32)
    """In an `unchecked` function, the depth at which checks start again."""

    def __init__(self) -> None:
        self.remaining: MutableSequence[int] = [0]
        self.c_remaining: MutableSequence[int] = [0]
        self.limit: Sequence[int] = [0]
        """The recursion limit. Setting it moves `remaining` by as much, so only their difference can be relied on."""
        self.second_bytes = memoryview(bytes(2))
        """What the shortcut reads: the second byte of each counter."""
        self.stack: tuple[int, int] | None = None
        """The end and size of its C stack, once a loan has asked."""
        self.lift = 0
        """How many frames have been added to its counter for good, because it has a large stack."""
        self.extra = 0
        """The part of that which puts it above the band: a multiple of PERIOD."""
        self.key = id(self.remaining)
        """A number that no other thread has."""
        if counters:
            self._find_counters(counters)
        self.is_busy = False

    def _find_counters(self, counters: ModuleType) -> None:
        self.key = counters.thread_state()
        state = counters.view_of(self.key)
        self.remaining = state[counters.REMAINING :].cast("i")
        self.limit = self.remaining[1:]
        byte = counters.REMAINING + 1
        if counters.C_REMAINING:
            self.c_remaining = state[counters.C_REMAINING :].cast("i")
            c_byte = counters.C_REMAINING + 1
            self.second_bytes = state[byte : c_byte + 1 : c_byte - byte]
        else:
            self.second_bytes = state[byte : byte + 1].cast("B", ())  # With no dimensions, it is quicker to read.
        quick_thread.second_bytes = self.second_bytes
        if counters.is_first_thread(self.key):
            self._reserve_stack(counters.stack_position())

    def _reserve_stack(self, position: int) -> None:
        """Have a main stack of the usual size mapped now, since the address space may be limited later."""
        stack = self.stack = system.own_stack(position)
        if stack.size <= _LARGEST_STACK_TO_RESERVE and position - stack.end > _LEAST_STACK_TO_RESERVE:
            system.reserve_main_stack(stack)


band = Band()
band.fit()
quick_thread = ThreadLocal()
"""Holds `second_bytes` alone, and is quicker to read than a subclass. It is empty until `thread` has been used."""
thread = Thread()

HAS_C_COUNTER = bool(thread.c_remaining[0])
C_TOP = ((thread.c_remaining[0] + _C_CALLS_OF_AN_IMPORT) // BLOCK + 1) * BLOCK - 1 if HAS_C_COUNTER else 0
"""A little more than the counter of calls through C starts with."""
FEWEST_C_BLOCKS = min(3, C_TOP // BLOCK - 1)
"""The check also fails when that counter has fewer blocks left than this. A debug build starts with only two."""


def frames_in_use() -> int:
    """The thread's depth, as its counter has it. That leaves out the frames under a loan."""
    depth = thread.limit[0] + thread.lift - thread.remaining[0]
    return depth if depth > -PERIOD // 2 else (depth + PERIOD // 2) % PERIOD - PERIOD // 2


def is_outside_band() -> bool:
    """Whether the running call needs a loan."""
    band.fit()
    below_top = frames_in_use() - thread.lift + thread.extra + band.offset
    if not 0 <= below_top <= band_width(thread.limit[0] + band.offset):
        return True
    return HAS_C_COUNTER and thread.c_remaining[0] < FEWEST_C_BLOCKS * BLOCK


def is_unchecked() -> bool:
    """Whether the running call is one of those that an `unchecked` function makes, or too late for a loan."""
    if thread is None or (counters and counters.stack_position is None):  # At exit, this module or that is emptied.
        return True
    return thread.is_busy or thread.limit[0] - thread.remaining[0] < thread.unchecked_depth


def unchecked(function: Function) -> Function:
    """Keep the next few frames from taking loans: a step of a loan may call a library that is protected.

    What goes deeper than that, as a signal handler that interrupts the step may, is checked as usual.
    """

    def call(*arguments: Any, **keywords: Any) -> Any:
        before = thread.unchecked_depth
        thread.unchecked_depth = thread.limit[0] - thread.remaining[0] + _UNCHECKED_FRAMES
        try:
            return function(*arguments, **keywords)
        finally:
            thread.unchecked_depth = before

    return cast(Function, call)
