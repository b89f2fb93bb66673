"""Telling, at almost no cost for each call, that a stack has grown deep.

Each protected call takes a tick. When none is left it asks `is_deep`, which hands out more only if the answer is no.
So once a stack is deep every call finds out, and a helper that returns at once can't use up the recursion's warning.
"""

from __future__ import annotations

import sys
from _thread import _count as other_threads
from _thread import _local
from collections.abc import Callable, Iterator
from sys import _getframe, getrecursionlimit
from typing import Any

from tco.bytecode.versions import C_CALLS_ARE_SCARCE

PERIOD = 28
"""The most calls from one look at the depth to the next."""

USUAL_LIMIT = 1000
"""A raised recursion limit says nothing about the C stack, so it is not trusted beyond this."""

FIRST_FRAMES, SEGMENT_FRAMES = (120, 64) if C_CALLS_ARE_SCARCE else (250, 200)
"""How much of the usual limit a thread's own stack, and then each segment, may fill."""

Depths = dict[int, int]
"""For each value of `max_depth`, how many calls to functions with that setting are open."""

forced_frames = 0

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
        self.unrolled: Callable[[], Depths] = dict
        """The calls on an explicit stack in this one."""
        self.limit = getrecursionlimit()
        self.hops = self.idle_hops = 0
        """How many hops have started here, and how many of those came back without a further hop."""


class _PerThread(_local):
    ticks = _NO_TICKS
    stretch: Stretch | None = None


_thread = _PerThread()


class Gauge:
    __slots__ = ("_full", "glances", "name", "own", "ticks")

    def __init__(self, name: str, period: int) -> None:
        self.name = name
        self.ticks = _NO_TICKS
        """For a process that has one thread. They are several times as quick to reach as a thread's own."""
        self.own = _PerThread()
        self.glances = 0
        """How many more times a glance will do in place of a look."""
        self._full = (None,) * (period - 1)

    def __reduce__(self) -> str:
        return self.name

    def is_deep(self) -> bool:
        """A glance is quick, but blind to code that has no module, so full looks are mixed in."""
        if self.glances > 0 and getrecursionlimit() >= USUAL_LIMIT and not other_threads():
            try:
                if _module_at is None:
                    _getframe(FIRST_FRAMES)
                elif _module_at(FIRST_FRAMES) is None and _module_at(1) is not None:
                    self.glances -= 1
                    self.ticks = iter(self._full)
                    return False
            except ValueError:
                self.ticks = iter(self._full)
                return False

        self.glances = 0
        stretch = current()
        if stretch.floor and not deeper_than(stretch.floor):
            stretch.frames, stretch.floor = stretch.usual, 0
        if deeper_than(stretch.frames + 1):
            return True
        if stretch.ticks < stretch.period - 1:
            stretch.ticks = min(2 * stretch.ticks + 1, stretch.period - 1)
        elif stretch.frames == FIRST_FRAMES and stretch.period == PERIOD and not other_threads():
            self.glances = 15
        (self.own if other_threads() else self).ticks = iter(self._full[: stretch.ticks])
        return False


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
    brisk.ticks = brisk.own.ticks = wary.ticks = wary.own.ticks = _NO_TICKS
    brisk.glances = wary.glances = constant.glances = 0
    if stretch and not stretch.depths:
        stretch.ticks = 0


def room(wanted: int) -> int:
    """How many more calls fit under the recursion limit, up to `wanted`."""
    try:
        return wanted and 1 + room(wanted - 1)
    except RecursionError:
        return 0


def segment_frames() -> int:
    """How many frames to allow each segment above this point, leaving room for calls through C and the next hop."""
    share, reserve = 6 if C_CALLS_ARE_SCARCE else 3, 24
    return forced_frames or max(1, (room(reserve + share * SEGMENT_FRAMES) - reserve) // share)


def force_segments(frames: int) -> None:
    """For tests: hop at the first call, and then after every few frames. 0 restores the usual sizes."""
    global forced_frames
    forced_frames = frames
    move_to(None)
