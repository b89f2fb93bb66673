"""Whether a call can move to a new segment, how large that should be, and how many calls are open under it."""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Callable
from contextvars import copy_context
from types import FrameType
from typing import Any, NamedTuple

from tco.assembler.versions import C_CALLS_COUNT
from tco.deep import gauge
from tco.deep.gauge import Depths, Stretch

_ROOM_TO_HOP, _ROOM_FOR_FIRST_HOP = (10, 21) if C_CALLS_COUNT else (4, 12)
"""The first has to leave its segment room for the second."""
_COST_OF_A_HOP, _PATIENCE = 32, 256
"""In calls that found the stack deep and stayed."""
_FEW_CALLS = 16
"""A raised limit hides the end of the C stack, so only a stack with few protected calls may grow without a bound."""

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
    code, stretch = frame.f_code, gauge.current()
    if stretch.period == 1 or not gauge.has_room(gauge.trusted_limit() // 8):
        return True
    is_far_past = gauge.deeper_than(stretch.frames + gauge.PERIOD)
    if is_far_past or id(code) not in stretch.spared:
        caller = frame.f_back
        while caller and caller.f_code is not code:
            caller = caller.f_back
        if caller:
            return True
        if gauge.deeper_than(stretch.frames + 2 * gauge.PERIOD) and open_calls(stretch).calls_here >= _FEW_CALLS:
            return True
        stretch.spared.add(id(code))
    _note_waste(stretch, _COST_OF_A_HOP if is_far_past else 1)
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
            _segments = __import__("tco.deep.segments").deep.segments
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
        self._frames_here, self._frames_per_call = frames, frames // calls
        self.led_deeper = True
        """Whether the last run had to hop again."""

    def run(self, call: Callable[[], Any]) -> Any:
        left = _segments.here()
        left.hops += 1
        copy_context()  # A thread has no context to share until one is asked for.
        descent = _segments.current_descent()
        stretch = self._stretch(descent.frames)
        stretch.frames_under = self.frames
        stretch.root_depth = left.root_depth or self._frames_here
        result = _segments.run_on_segment(call, descent, stretch)
        self.led_deeper = bool(stretch.hops)
        if not self.led_deeper:
            _note_waste(left, _COST_OF_A_HOP)
        return result

    def _stretch(self, frames: int) -> Stretch:
        calls_left = min([max_depth - depth for max_depth, depth in self.depths.items()])
        if gauge.forced_frames or calls_left < 2 * (frames + gauge.PERIOD):
            return Stretch(min(frames, max(calls_left, 0)), 1, self.depths)
        return Stretch(frames, max(1, min(gauge.PERIOD, frames // (2 * self._frames_per_call))), self.depths)


def _note_waste(stretch: Stretch, cost: int) -> None:
    """A loop that sits where its stack turns deep would pay at each turn for nothing, so move that point."""
    stretch.waste += cost
    if stretch.waste <= _PATIENCE or stretch.period == 1:
        return
    (_, frames, calls), needed = open_calls(stretch), gauge.trusted_limit() // 3
    if (frames < stretch.usual * 5 // 4 + gauge.PERIOD or calls < _FEW_CALLS) and gauge.has_room(needed):
        step = min(max(24, frames // 16), gauge.USUAL_LIMIT)
        stretch.frames, stretch.floor = frames + step, max(frames - 2 * step, 1)
        stretch.spared.clear()
    else:
        stretch.waste = 0
