"""Telling, at almost no cost for each call, that a stack has grown deep.

Each protected call takes a tick. When none is left it asks `is_deep`, which hands out more only if the answer is no.
So once a stack is deep every call finds out, and a helper that returns at once can't use up the recursion's warning.

Ticks that are left over from one recursion say nothing about the next, which may start anywhere. An *anchored* gauge
loses them when the outermost call returns.
"""

from __future__ import annotations

import sys
from _thread import _count as other_threads
from _thread import _local, get_ident
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from sys import _getframe, getrecursionlimit
from types import FrameType
from typing import Any, cast

from tco.assembler.versions import C_CALLS_ARE_SCARCE, C_CALLS_COUNT

PERIOD = 32
"""The most calls from one look at the depth to the next."""

USUAL_LIMIT = 1000
"""A raised recursion limit says nothing about the C stack, so it is not trusted beyond this."""

FIRST_FRAMES, SEGMENT_FRAMES = (120, 64) if C_CALLS_ARE_SCARCE else (240, 200)
"""How much of the usual limit a thread's own stack, and then each segment, may fill."""

Depths = dict[int, int]
"""For each value of `max_depth`, how many calls to functions with that setting are open."""

forced_frames = 0

_GLANCED_AT = FIRST_FRAMES * 7 // 8 + 1, FIRST_FRAMES + 1
"""One or the other is whole turns of a short cycle away, so the frame there has a module if the caller's does."""
_RAMP = (1, 2, 4, 8, 16)
"""Where nothing is known of a recursion, runs of ticks start short."""
_STEADY, _LAST = len(_RAMP), len(_RAMP) + 15
_LOOKS_BEFORE_SHARING = 30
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


class _Anchor:
    """Kept as a frame's trace function, which is the one place for a value that lasts as long as the frame does.

    Its finaliser is written in C, so no signal handler can raise in it.
    """

    __slots__ = ("__del__",)
    __del__: Callable[[], None]

    def __call__(self, *_: object) -> None:
        """Tracing may be turned on later."""


class _PerThread(_local):
    ticks = _NO_TICKS
    step = 0
    may_glance = False

    @property
    def forget(self) -> Callable[[], None]:
        return partial(setattr, self, "ticks", _NO_TICKS)


class _Place(_local):
    stretch: Stretch | None = None


_thread = _Place()


def _anchor(own: Gauge | _PerThread, frame: FrameType) -> bool:
    """Not if the frame is being traced. Each call then has to look."""
    if frame.f_trace is not None:
        return False
    anchor = _Anchor()
    anchor.__del__, frame.f_trace = own.forget, anchor
    return True


class Gauge:
    """Ticks that all threads share are several times as quick to reach as a thread's own.

    But a busy thread could take the last one each time, and leave another unchecked. So they serve only where there is
    one thread, or, for a gauge with long runs, where a single one has long been making all the calls.
    """

    __slots__ = (
        *("_first_step", "_name", "_per_thread", "_runs", "_sharer", "_wait"),
        *("forget", "may_glance", "own", "step", "ticks"),
    )

    def __init__(self, name: str, period: int, first_run: int | None = None) -> None:
        """`first_run` makes it anchored, and is the length of the run that an outermost call starts."""
        self._name = name
        self._first_step = None if first_run is None else _RAMP.index(first_run)
        self._per_thread = _PerThread()
        self.own: Gauge | _PerThread = self
        """Where a call looks when the shared ticks have run out."""
        self.ticks = _NO_TICKS
        self.forget = partial(setattr, self, "ticks", _NO_TICKS)
        self.step = 0
        """Which run is handed out next."""
        self.may_glance = False
        # Their lengths vary, so that a thread that is in step with another still gets a turn.
        steady = (period - step % 3 // 2 for step in range(_STEADY, _LAST + 1))
        self._runs = [(None,) * (min(calls, period) - 1) for calls in (*_RAMP, *steady)]
        self._sharer = 0, 0
        """How many other threads there were at the last look, and which thread made it."""
        self._wait = 0.0

    def __reduce__(self) -> str:
        return self._name

    def is_deep(self) -> bool:
        """A glance is quick, but blind to code that has no module, so full looks are mixed in."""
        own = self.own
        step = own.step
        if (
            own.may_glance
            and step < _LAST
            and getrecursionlimit() >= USUAL_LIMIT
            and (not other_threads() or own is not self or (other_threads(), get_ident()) == self._sharer)
        ):
            try:
                if _module_at is None:
                    _getframe(FIRST_FRAMES)
                    return self._look()
                if _module_at(_GLANCED_AT[step % 2]) is not None or _module_at(1) is None:
                    return self._look()
            except ValueError:  # This kind of glance misses nothing.
                step = step if step < _LAST - 1 else _STEADY
            if own.ticks is _NO_TICKS and self._first_step is not None:
                if not _anchor(own, _getframe(1)):
                    return False
                step = self._first_step
            own.step = step + 1
            own.ticks = iter(self._runs[step])
            return False
        return self._look()

    def _look(self) -> bool:
        own = self.own = self if self._may_share() else self._per_thread
        own.may_glance = False
        stretch = current()
        if stretch.floor and not deeper_than(stretch.floor):
            stretch.frames, stretch.floor = stretch.usual, 0
        if deeper_than(stretch.frames + 2):
            return True
        step = own.step if own.step < _STEADY and not stretch.depths else _STEADY
        if not stretch.depths:
            own.may_glance = stretch.frames == FIRST_FRAMES and stretch.period == PERIOD
            if own.ticks is _NO_TICKS and self._first_step is not None:
                if not _anchor(own, _getframe(2)):
                    return False
                step = min(step, self._first_step)
        own.step = step + 1
        own.ticks = iter(self._runs[step][: stretch.period - 1])
        return False

    def _may_share(self) -> bool:
        threads, user = other_threads(), get_ident()
        if not threads:
            self._wait = 0
        elif self._sharer[1] not in (0, user) or len(self._runs[_STEADY]) < PERIOD // 4:
            self._wait = float("inf")
        else:
            self._wait = max(self._wait - 1, 0 if threads == self._sharer[0] else _LOOKS_BEFORE_SHARING)
        self._sharer = threads, user
        return not self._wait


brisk = Gauge("brisk", PERIOD)
"""For the functions of a class or module, most of which never recur."""
direct = Gauge("direct", PERIOD, first_run=8)
"""For a function that is protected by itself, and names itself."""
wary = Gauge("wary", 6, first_run=1)
"""For one that doesn't, and so may be the only protected one on a long cycle."""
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
    start_afresh()


def start_afresh() -> None:
    """Make the next call look, even if a traceback or a suspended generator still holds an anchor."""
    for each in brisk, direct, wary, constant:
        for own in each, each._per_thread:
            own.ticks, own.step, own.may_glance = _NO_TICKS, 0, False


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
