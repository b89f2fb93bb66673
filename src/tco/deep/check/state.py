"""What the depth check at the start of each protected function reads.

The check passes while the thread's recursion counter is in a *band* just under the recursion limit. It reads only the
counter's second byte, so bands start and end at multiples of 256. A call that finds the counter anywhere else takes a
loan, which puts it back at the top of the band. So code under a protected call always has most of the usual room.

Where the counters can't be reached, no check passes, and `Guard.is_deep` counts frames.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, MutableSequence, Sequence
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tco.deep import system

if TYPE_CHECKING:
    from _thread import _local

    ThreadLocal = _local
else:  # gevent replaces `_thread._local` with a class that is local to a greenlet.
    ThreadLocal = next(each for each in object.__subclasses__() if type.__repr__(each) == "<class '_thread._local'>")

counters: ModuleType | None
try:
    counters = import_module("tco.deep.check.counters")  # A call, since an import statement may be lazy.
except (ImportError, AttributeError):  # No ctypes, an interpreter that doesn't export its API, or a proof that failed.
    counters = None

Function = TypeVar("Function", bound=Callable[..., Any])

USUAL_LIMIT = 1000
PERIOD = 256 * 256
"""The check reads one byte, so it can't tell counters apart that differ by this."""
WIDEST_BAND = 456
"""The most frames that can lie between the top of the band and its end."""
HEADROOM = 512
"""The check passes this far above the band too, so that a loan can be longer. It takes a little more time there."""
WORKING_ROOM = 150
"""Frames that are lent while the terms of a loan are worked out, which may take imports."""
HIGHEST_COUNTER = 2**31 - 2**16
"""Nothing is added to a counter above this. It is a C `int`, and programs do set the limit to the largest one."""
FEWEST_C_CALLS = 3
"""The check also fails when the counter of calls through C is under this many times 256."""

BYTE = counters.REMAINING + 1 if counters else 0
C_BYTE = counters.C_REMAINING + 1 if counters and counters.C_REMAINING else None
"""Where the second byte of each counter is in a thread's state."""
_c_remaining = counters.view_of(counters.thread_state()).cast("i")[C_BYTE // 4] if counters and C_BYTE else 0
C_TOP = _c_remaining and _c_remaining + 200 | 255
"""A little more than the counter of calls through C starts with."""
NO_THREAD = "\0" * 8 if sys.maxsize > 2**32 else "\0" * 4


class Band:
    """The band for the present recursion limit, and a quick way to read the main thread's counters.

    It is a constant of protected code. `fit` sets what depends on the limit; the main thread's first check, the rest.
    """

    __slots__ = ("_name", "bottom", "c_counter", "counter", "holds", "lift", "limit", "newer_thread", "top", "usual")

    def __init__(self, name: str) -> None:
        self._name = name
        self.limit = self.top = self.bottom = 0
        self.lift = 0
        """How many frames `tco run` has added to the main thread's counter."""
        self.holds = [False] * 256
        """Whether each value of the counter's second byte is in the band."""
        self.newer_thread = ""
        """The main thread's link to the next, as live text. While it is NO_THREAD, that thread is the one that asks."""
        self.counter = self.c_counter = ""
        """Each of its counters from the second byte on, as live text. The first is followed by the limit."""
        self.usual = ""
        """The commonest `counter` that is in the band."""

    def __reduce__(self) -> str:
        return self._name

    def follow_lift(self, lift: int) -> None:
        self.lift, self.limit = lift, 0
        self.fit()

    def fit(self) -> None:
        """Follow the recursion limit."""
        limit = sys.getrecursionlimit()
        if limit == self.limit or not counters:
            return
        top = min(max(limit, USUAL_LIMIT) + self.lift % PERIOD, 2**31 - 2**12)
        # The lowest values of the byte also stand for a counter that is near zero, so the band has to avoid them.
        while (top - 200 >> 8) % 256 < 2 or (top + HEADROOM >> 8) % 256 < 5:
            top += 256
        bottom = top - 200 >> 8
        self.holds = [bottom % 256 <= byte <= (top + HEADROOM >> 8) % 256 for byte in range(256)]
        usual = min(top - 40 + self.lift - self.lift % PERIOD, 2**31 - 1)
        self.usual = (usual.to_bytes(4, "little")[1:] + limit.to_bytes(4, "little")).decode("latin-1")
        self.bottom, self.top, self.limit = bottom << 8, min(top | 255, (bottom << 8) + WIDEST_BAND), limit


band = Band("band")
no_band = Band("no_band")
"""For a function that has to ask its guard at every call."""


class Thread(ThreadLocal):
    """The running thread's counters. Each is a sequence of one number; one that doesn't exist is a plain list."""

    def __init__(self) -> None:
        self.remaining: MutableSequence[int] = [0]
        self.c_remaining: MutableSequence[int] = [0]
        self.state: Sequence[int] = b"\0"
        self.stack: tuple[int, int] | None = None
        """The end and size of its C stack, once a loan has asked."""
        self.lift = 0
        """How many frames have been added to its counter for good, because it has a large stack."""
        self.extra = 0
        """The part of that which puts it above the band: a multiple of PERIOD."""
        self.is_busy = False
        """Whether it is in an `unchecked` function."""
        self.key = id(self.remaining)
        if counters:
            self.key = counters.thread_state()
            self.state = state = counters.view_of(self.key)
            self.remaining = cast(Any, state[counters.REMAINING :].cast("i"))
            if counters.C_REMAINING:
                self.c_remaining = cast(Any, state[counters.C_REMAINING :].cast("i"))
            if not band.counter and counters.is_permanent(self.key):
                _read_quickly(self.key)
                _reserve_if_usual(counters.stack_position())

    def __reduce__(self) -> str:
        return "thread"


def _read_quickly(state: int) -> None:
    assert counters
    spans = (0, len(NO_THREAD)), (BYTE, len(band.usual)), (C_BYTE or 0, 1)
    newer_thread, counter, c_counter = (counters.live_text(state + start, length) for start, length in spans)
    if newer_thread and counter and c_counter:
        band.counter, band.c_counter, band.newer_thread = counter, c_counter, newer_thread
        if hasattr(os, "register_at_fork"):  # Only the thread that forks lives on.
            os.register_at_fork(after_in_child=partial(_stop_unless_running, state))


def _reserve_if_usual(position: int) -> None:
    """The address space may be limited later. A larger stack would take too much of it."""
    stack = system.own_stack(position)
    if stack.size <= 16 << 20 and position - stack.end > 1 << 20:
        system.reserve_main_stack(stack)


def _stop_unless_running(state: int) -> None:
    if thread.key != state:
        band.newer_thread = ""


def unchecked(function: Function) -> Function:
    """For a step of a loan that calls the standard library. If that is protected, it must not ask for another."""

    def call(*arguments: Any) -> Any:
        was_busy, thread.is_busy = thread.is_busy, True
        try:
            return function(*arguments)
        finally:
            thread.is_busy = was_busy

    return cast(Function, call)


def passes() -> bool:
    """The check, as `templates` spells it."""
    return band.holds[thread.state[BYTE]] and (C_BYTE is None or thread.state[C_BYTE] >= FEWEST_C_CALLS)


band.fit()
thread = Thread()
