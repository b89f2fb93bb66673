"""Telling, at almost no cost for each call, that a stack has grown deep.

Each protected call takes a tick. When none is left, it asks `is_deep`, which hands out more only if the answer is no.
So once a stack is deep every call finds out, and a helper that returns at once can't use up the recursion's warning.
"""

from __future__ import annotations

from _thread import _count as other_threads
from _thread import _local
from collections.abc import Callable, Iterable
from sys import _getframe, getrecursionlimit

from tco.bytecode.versions import C_CALLS_ARE_SCARCE

PERIOD = 16
"""The most calls from one look at the depth to the next."""

USUAL_LIMIT = 1000
"""A raised recursion limit says nothing about the C stack, so it is not trusted beyond this."""

FIRST_FRAMES, SEGMENT_FRAMES = (120, 56) if C_CALLS_ARE_SCARCE else (250, 200)
"""How much of the usual limit a thread's own stack, and then each segment, may fill."""

Depths = dict[int, int]
"""For each value of `max_depth`, how many calls to functions with that setting are open."""

forced_frames = 0


class Stretch:
    """The part of a recursion that is on one stack: a thread's own, or a segment."""

    __slots__ = ("depths", "floor", "frames", "hops", "idle_hops", "limit", "period", "unrolled", "usual_frames")

    def __init__(self, frames: int, period: int, depths: Depths) -> None:
        self.frames = self.usual_frames = frames
        """How many frames make it deep."""
        self.floor = 0
        """While `frames` is raised, the height under which it returns to the usual."""
        self.period = range(period - 1)
        self.depths = depths
        """The calls in earlier stretches."""
        self.unrolled: Callable[[], Depths] = dict
        """The calls on an explicit stack in this one."""
        self.limit = getrecursionlimit()
        self.hops = self.idle_hops = 0
        """How many hops have started here, and how many of those came back without a further hop."""


class _Shared:
    __slots__ = ("ticks",)

    def __init__(self) -> None:
        self.ticks: Iterable[int] = ()

    def __reduce__(self) -> str:
        return "never" if self is never else "shared"


class _PerThread(_local):
    ticks: Iterable[int] = ()
    stretch: Stretch | None = None

    def __reduce__(self) -> str:
        return "own"


shared = _Shared()
"""Ticks for a process that has one thread. They are several times as quick to reach as a thread's own."""
own = _PerThread()
never = _Shared()
"""No ticks, for a function that has to look at every call."""


def is_deep() -> bool:
    stretch = own.stretch
    if stretch is None or stretch.limit != getrecursionlimit():
        stretch = current()
    if stretch.floor and not deeper_than(stretch.floor):
        stretch.frames, stretch.floor = stretch.usual_frames, 0
    try:
        _getframe(stretch.frames)
    except ValueError:
        (own if other_threads() else shared).ticks = iter(stretch.period)
        return False
    return True


def deeper_than(frames: int) -> bool:
    try:
        _getframe(frames)
    except ValueError:
        return False
    return True


def trusted_limit() -> int:
    return min(getrecursionlimit(), USUAL_LIMIT)


def current() -> Stretch:
    stretch = own.stretch
    if stretch is None or (stretch.limit != getrecursionlimit() and not stretch.depths):
        stretch = own.stretch = first_stretch()
    return stretch


def first_stretch() -> Stretch:
    if forced_frames:
        return Stretch(forced_frames, 1, {})
    return Stretch(trusted_limit() * FIRST_FRAMES // USUAL_LIMIT, min(PERIOD, trusted_limit() // 32), {})


def move_to(stretch: Stretch | None) -> None:
    own.stretch = stretch
    shared.ticks = own.ticks = ()


def room(wanted: int) -> int:
    """How many more calls fit under the recursion limit, up to `wanted`."""
    try:
        return wanted and 1 + room(wanted - 1)
    except RecursionError:
        return 0


def force_segments(frames: int) -> None:
    """For tests: hop at the first call, and then after every few frames. 0 restores the usual sizes."""
    global forced_frames
    forced_frames = frames
    move_to(None)
