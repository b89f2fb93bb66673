"""Whether a call can move to a new segment, how large that should be, and how many calls are open under it."""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from tco.bytecode.versions import C_CALLS_COUNT
from tco.heap import gauge
from tco.heap.gauge import Depths, Stretch

_ROOM_TO_HOP, _ROOM_FOR_FIRST_HOP = (10, 21) if C_CALLS_COUNT else (4, 12)
"""The first has to leave its segment room for the second."""
_PATIENCE = 8

_segments: Any = None
"""That module, once a stack has been deep."""
_importing: set[int] = set()


class Counted:
    """The last constant but one of the code whose frames count toward a `max_depth`."""

    max_depth: int


class OpenCalls(NamedTuple):
    depths: Depths
    frames_here: int
    calls_here: int


def is_worth_hopping(frame: FrameType) -> bool:
    """A function that isn't recurring stays where it is while there is room, and so can still see who called it."""
    caller = frame.f_back
    while caller and caller.f_code is not frame.f_code:
        caller = caller.f_back
    stretch = gauge.current()
    if caller or stretch.period == 1:
        return True
    calls = open_calls(stretch)
    is_past_limit = any(depth > max_depth for max_depth, depth in calls.depths.items())
    if is_past_limit or not _has_room(calls, stretch.frames + 2 * gauge.PERIOD, gauge.trusted_limit() // 8):
        return True
    _note_idle_hop(stretch)
    return False


def can_hop() -> bool:
    """Within a few frames of the limit, this is false or raises RecursionError, and the call goes on in place."""
    global _segments
    if sys.is_finalizing():  # greenlet has stopped working.
        return False
    if _segments is None:
        if get_ident() in _importing:  # The import has run protected code.
            return False
        try:
            _importing.add(get_ident())
            __import__("greenlet")  # On its own, since an import within an import takes more stack.
            _segments = __import__("tco.heap.segments").heap.segments
        finally:
            _importing.discard(get_ident())
    needed = _ROOM_TO_HOP if gauge.current().depths else _ROOM_FOR_FIRST_HOP
    return gauge.room(needed) == needed


def open_calls(stretch: Stretch) -> OpenCalls:
    depths = stretch.depths.copy()
    for max_depth, count in stretch.unrolled().items():
        depths[max_depth] += count
    frames = calls = 0
    code, max_depth = None, 0
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if (own := frame.f_code) is not code:
            code, constants = own, own.co_consts
            is_counted = len(constants) > 1 and issubclass(type(constants[-2]), Counted)
            max_depth = constants[-2].max_depth if is_counted else 0
        if max_depth:
            depths[max_depth] = depths.get(max_depth, 0) + 1
            calls += 1
        frames += 1
        frame = frame.f_back
    return OpenCalls(depths, frames, calls)


class Hop:
    """The move of the protected call that is starting now. A generator makes it again each time that it is resumed."""

    def __init__(self) -> None:
        left = _segments.here()
        self.depths, frames, calls = open_calls(left)
        self.frames: int = left.frames_under + frames
        self._frames_per_call = frames // calls
        self.led_deeper = True
        """Whether the last run had to hop again."""

    def run(self, call: Callable[[], Any]) -> Any:
        left = _segments.here()
        left.hops += 1
        descent = _segments.current_descent()
        stretch = self._stretch(descent.frames)
        stretch.frames_under = self.frames
        result = _segments.run_on_segment(call, descent, stretch)
        self.led_deeper = bool(stretch.hops)
        if not self.led_deeper:
            _note_idle_hop(left)
        return result

    def _stretch(self, frames: int) -> Stretch:
        calls_left = min([max_depth - depth for max_depth, depth in self.depths.items()])
        if gauge.forced_frames or calls_left < 2 * (frames + gauge.PERIOD):
            return Stretch(min(frames, max(calls_left, 0)), 1, self.depths)
        return Stretch(frames, max(1, min(gauge.PERIOD, frames // (2 * self._frames_per_call))), self.depths)


def _note_idle_hop(stretch: Stretch) -> None:
    """A loop that sits where its stack turns deep would pay at each turn for nothing, so move that point."""
    stretch.idle_hops += 1
    if stretch.idle_hops <= _PATIENCE or stretch.period == 1:
        return
    calls = open_calls(stretch)
    if _has_room(calls, stretch.usual * 5 // 4 + gauge.PERIOD, gauge.trusted_limit() // 3):
        step = min(max(24, calls.frames_here // 16), gauge.USUAL_LIMIT)
        stretch.frames, stretch.floor = calls.frames_here + step, max(calls.frames_here - 2 * step, 1)


def _has_room(calls: OpenCalls, most_frames: int, needed: int) -> bool:
    """A raised limit hides the end of the C stack, so only unprotected frames may pile up without a bound."""
    return (calls.frames_here < most_frames or calls.calls_here < 16) and gauge.room(needed) == needed
