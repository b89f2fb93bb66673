"""Telling, at almost no cost for each call, that a stack has grown deep.

Each protected call takes a tick. When none is left it asks `is_deep`, which hands out more only if the answer is no.
So once a stack is deep every call finds out, and a helper that returns at once can't use up the recursion's warning.
"""

from __future__ import annotations

import sys
from _thread import _count as other_threads
from _thread import _local, get_ident
from collections.abc import Callable, Iterator
from functools import cache, reduce
from sys import _getframe, getrecursionlimit
from typing import Any, cast

from tco.bytecode.versions import C_CALLS_ARE_SCARCE, C_CALLS_COUNT

PERIOD = 32
"""The most calls from one look at the depth to the next."""

USUAL_LIMIT = 1000
"""A raised recursion limit says nothing about the C stack, so it is not trusted beyond this."""

FIRST_FRAMES, SEGMENT_FRAMES = (120, 64) if C_CALLS_ARE_SCARCE else (250, 200)
"""How much of the usual limit a thread's own stack, and then each segment, may fill."""

Depths = dict[int, int]
"""For each value of `max_depth`, how many calls to functions with that setting are open."""

forced_frames = 0

_GLANCES = 15
_LOOKS_BEFORE_SHARING = 500
_NO_TICKS: Iterator[None] = iter(())
_module_at: Any = getattr(sys, "_getframemodulename", None)


class Stretch:
    """The part of a recursion that is on one stack: a thread's own, or a segment."""

    def __init__(self, frames: int, period: int, depths: Depths) -> None:
        self.frames = self.usual = frames
        """How many frames make it deep."""
        self.floor = 0
        """While `frames` is more than usual, the height under which that ends."""
        self.period = period
        self.ticks = period - 1 if depths else 0
        """How many were last handed out. Where nothing is known of the recursion, they start few and double."""
        self.depths = depths
        """The calls in earlier stretches."""
        self.frames_under = 0
        self.root_depth = 0
        """How much of the recursion limit is used before its first frame."""
        self.unrolled: Callable[[], Depths] = dict
        """The calls on an explicit stack in this one."""
        self.limit = getrecursionlimit()
        self.hops = 0
        self.spared: set[int] = set()
        """The ids of code that was lately found deep here, but not recurring."""
        self.waste = 0
        """The cost of finding it deep, where that led no deeper."""


class _PerThread(_local):
    ticks = _NO_TICKS
    stretch: Stretch | None = None


_thread = _PerThread()


class Gauge:
    """Ticks that all threads share are several times as quick to reach as a thread's own.

    But a busy thread could take the last one each time, and leave another unchecked. So they serve only where there is
    one thread, or where a single one has long been making all the calls.
    """

    __slots__ = ("_name", "_per_thread", "_runs", "_threads", "_user", "_wait", "glances", "own", "ticks")

    def __init__(self, name: str, period: int) -> None:
        self._name = name
        self.ticks = _NO_TICKS
        self._per_thread = _PerThread()
        self.own: Gauge | _PerThread = self
        """Where a call looks when the shared ticks have run out."""
        self.glances = 0
        """How many more times a glance will do in place of a look."""
        # Their lengths vary, so that a thread that is in step with another still gets a turn.
        self._runs = [(None,) * (period - 1 - glance % 3 // 2) for glance in range(_GLANCES + 1)]
        self._threads = self._user = 0
        self._wait = 0.0

    def __reduce__(self) -> str:
        return self._name

    def is_deep(self) -> bool:
        """A glance is quick, but blind to code that has no module, so full looks are mixed in."""
        glances, threads = self.glances, other_threads()
        if (
            glances
            and getrecursionlimit() >= USUAL_LIMIT
            and (not threads or (threads == self._threads and get_ident() == self._user))
        ):
            try:
                if _module_at is None:
                    _getframe(FIRST_FRAMES)
                elif _module_at(FIRST_FRAMES) is None and _module_at(1) is not None:
                    self.glances = glances - 1
                    self.ticks = iter(self._runs[glances])
                    return False
            except ValueError:
                self.glances = glances - 1 or _GLANCES  # This kind of glance misses nothing.
                self.ticks = iter(self._runs[glances])
                return False

        self.glances = 0
        own = self.own = self if self._may_share(threads) else self._per_thread
        stretch = current()
        if stretch.floor and not deeper_than(stretch.floor):
            stretch.frames, stretch.floor = stretch.usual, 0
        if deeper_than(stretch.frames + 1):
            return True
        if stretch.ticks < stretch.period - 1:
            stretch.ticks = min(2 * stretch.ticks + 1, stretch.period - 1)
        elif stretch.frames == FIRST_FRAMES and stretch.period == PERIOD and own is self:
            self.glances = _GLANCES
        own.ticks = iter(self._runs[0][: stretch.ticks])
        return False

    def _may_share(self, threads: int) -> bool:
        user = get_ident()
        if not threads:
            self._wait = 0
        elif self._user not in (0, user):
            self._wait = float("inf")
        else:
            self._wait = max(self._wait - 1, 0 if threads == self._threads else _LOOKS_BEFORE_SHARING)
        self._threads, self._user = threads, user
        return not self._wait


brisk = Gauge("brisk", PERIOD)
wary = Gauge("wary", 6)
"""For a function that may be the only protected one on a long cycle."""
constant = Gauge("constant", 1)
"""For a function that has to look at every call."""


def deeper_than(frames: int) -> bool:
    try:
        _getframe(frames)
    except ValueError:
        return False
    return True


def trusted_limit() -> int:
    return min(getrecursionlimit(), USUAL_LIMIT)


def current() -> Stretch:
    stretch = _thread.stretch
    if stretch is None or (stretch.limit != getrecursionlimit() and not stretch.depths):
        stretch = _thread.stretch = first_stretch()
    return stretch


def first_stretch() -> Stretch:
    if forced_frames:
        return Stretch(forced_frames, 1, {})
    return Stretch(trusted_limit() * FIRST_FRAMES // USUAL_LIMIT, max(1, trusted_limit() * PERIOD // USUAL_LIMIT), {})


def move_to(stretch: Stretch | None) -> None:
    _thread.stretch = stretch
    for each in brisk, wary, constant:
        each.ticks = each.own.ticks = _NO_TICKS
        each.glances = 0
    if stretch and not stretch.depths:
        stretch.ticks = 0


def room(wanted: int) -> int:
    """How many more calls fit under the recursion limit, up to `wanted`."""
    try:
        return wanted and 1 + room(wanted - 1)
    except RecursionError:
        return 0


def has_room(needed: int) -> bool:
    """Far quicker than `room`, but blind to the depth that a user's own greenlet may have started with."""
    if not C_CALLS_COUNT:
        return not deeper_than(getrecursionlimit() - current().root_depth - needed)
    try:
        return not isinstance(None, _nested(needed))  # It recurs once for each tuple.
    except RecursionError:
        return False


@cache
def _nested(depth: int) -> Any:
    return reduce(lambda inner, _: (inner,), range(depth), cast(Any, ()))


def segment_frames(in_main_greenlet: bool) -> int:
    """How many frames to allow each segment above this point, leaving room for calls through C and the next hop."""
    share, reserve = 6 if C_CALLS_ARE_SCARCE else 3, 24
    wanted = reserve + share * SEGMENT_FRAMES
    found = wanted if in_main_greenlet and has_room(wanted) else room(wanted)
    return forced_frames or max(1, (found - reserve) // share)


def force_segments(frames: int) -> None:
    """For tests: hop at the first call, and then after every few frames. 0 restores the usual sizes."""
    global forced_frames
    forced_frames = frames
    move_to(None)
