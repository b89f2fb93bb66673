"""Loans: more frames for one call and all that it calls, added to the thread's recursion counter and then taken back.

A call from Python to Python uses no C stack, so that is all that most recursion needs. Each loan is one instalment of
about 250 frames. Taking the next one is the moment to check the C stack, the memory and `max_depth`.

`sys.setrecursionlimit` keeps each thread's depth, which is the limit less its counter. So a loan only ever sets that
depth, to between none and the width of a band. Whatever becomes of the limit, the counter then neither wraps round nor
goes negative.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, partial
from types import FrameType, ModuleType
from typing import Any

from tco.assembler.versions import MEASURES_C_STACK
from tco.deep.check.hidden import hidden
from tco.deep.check.state import (
    C_TOP,
    PERIOD,
    USUAL_LIMIT,
    WIDEST_BAND,
    WORKING_ROOM,
    band,
    band_width,
    counters,
    frames_in_use,
    thread,
    unchecked,
)
from tco.deep.limits import MAX_DEPTH
from tco.deep.stack.memory import affordable_frames
from tco.deep.stack.open_calls import Calls, OpenCalls
from tco.deep.stack.tally import SEGMENT, tally
from tco.deep.stack.tracebacks import shorten
from tco.deep.system import own_stack

LONG = 2 * USUAL_LIMIT
"""A recursion of more frames is costly to print or to pass an item along, even if a raised limit allows it."""

_FRAMES_PER_CALL = 4
"""With `max_depth`, this bounds the unprotected frames of a long cycle too."""
_FRAMES_TO_CLOSE, _C_CALLS_TO_CLOSE = 4, 16
"""Generators that were resumed from Python are closed from C, which passes no check and takes this much for each."""
_BYTES_PER_C_CALL = 256
"""The least stack that is set against each call through C which a loan allows."""
_RESERVED_PART, _LARGEST_RESERVE = 8, 4 << 20
"""An eighth of the C stack, but no more than this, is kept for what unprotected code may do."""
_EARLY_PART = 3
"""Once a recursion has taken a third of the C stack, it is likely to need segments."""
_NO_SWITCHING = 104 << 10 if MEASURES_C_STACK else 0
"""This near the end of the C stack the interpreter may put off freeing objects, and a greenlet switch then crashes."""
_SMALLEST_FOR_SEGMENTS = 160 << 10 if MEASURES_C_STACK else 0
"""On a smaller stack instalments would soon be so short that their loans took more of it than plain calls do."""
_HALF_PERIOD = PERIOD // 2
_MARGIN_PART, _MARGIN_FRAMES = 4, 100
"""A loan's depth counts the frames that loans add, for which a quarter of the limit and this many more are allowed."""

_innermost: dict[int, Loan] = {}
"""The innermost loan of each stack of frames, by `_running()`."""


class Loan:
    """The terms on which one deep call runs. A generator's loan is run again each time that it is resumed."""

    __slots__ = (
        *("_c_allowance", "_nesting", "_position", "_start", "_width"),
        *("called_by", "depth", "instalment", "is_beyond_limit", "is_cramped", "needs_segment", "offers", "open_calls"),
    )

    lowest_max_depth = MAX_DEPTH
    """The lowest `max_depth` that only loans check. While a recursion has fewer frames, no calls need be counted."""
    unmeasured_nesting = 0 if 0 < C_TOP < 5 * USUAL_LIMIT else 3
    """Under fewer loans than this, a generator is resumed no deeper than plain Python goes, and has stack enough.

    Not where the counter of calls through C starts low.
    """

    def __init__(self, caller: FrameType | None, own: Calls, working_room: int, is_resumable: bool) -> None:
        """Set the terms for a call.

        `own` is this call, unless it is `caller` itself. `working_room` frames have been lent already.
        """
        parent = _innermost.get(_running())
        self.open_calls: OpenCalls = OpenCalls(parent.open_calls if parent else None, caller, own)
        self.called_by = caller.f_code.co_qualname if caller else None
        self.depth = depth = self.depth_under(parent) + working_room
        """How many frames are under it. It errs a little on the high side."""
        self.is_beyond_limit = depth > plain_depth()
        """Whether it, or a loan that it has led to, is deeper than the undecorated program could have gone."""
        self.offers: list[Any] | None = [] if is_resumable else None
        """For a generator's loan: the relays under it that ask to be resumed directly."""
        top = thread.limit[0] + band.offset
        self._width = band_width(top)
        self._nesting = 0
        self.instalment = self._width
        """How many frames may follow before the check fails again."""
        if is_resumable:
            self.instalment = min(self._width, (top - self._width) // (_FRAMES_TO_CLOSE - 1))
        self.is_cramped = False
        """Whether the C stack is too short to leave for a segment, or to import a module on."""
        self.measure_stack(parent)
        self.instalment = min(self.instalment, affordable_frames(depth))

    @classmethod
    def depth_under(cls, loan: Loan | None) -> int:
        """How many frames are open, if `loan` is the innermost."""
        if loan is None:
            return cls.frames_in_use()
        return cls.frames_in_use() - loan._start + loan.depth + sum(loan.open_calls.on_explicit_stack().values())

    frames_in_use = staticmethod(frames_in_use)

    def measure_stack(self, enclosing: Loan | None) -> None:
        """Decide whether the C stack has room for another instalment, going by what the last one took."""
        assert counters, "the fallback measures nothing"
        self._position = position = counters.stack_position()
        end, size = thread.stack = thread.stack or _own_stack(position)
        self.is_cramped = 0 <= position - end < _NO_SWITCHING or size < _SMALLEST_FOR_SEGMENTS
        if self.is_cramped:
            self.needs_segment, self._c_allowance = False, 0  # The interpreter raises RecursionError if it runs out.
            return
        end, size = end + _NO_SWITCHING, size - _NO_SWITCHING
        room, reserve = position - end, min(size // _RESERVED_PART, _LARGEST_RESERVE)
        taken = enclosing._position - position if enclosing else size - room
        if not 0 <= taken < size:  # The last loan was measured on another stack.
            taken = 0
        elif 2 * taken > reserve or (enclosing and enclosing.instalment < self.instalment and taken):
            frames = enclosing.instalment + 1 if enclosing else self.instalment + 1
            self.instalment = min(self.instalment, frames * reserve // (2 * taken))
            taken = taken * (self.instalment + 1) // frames
        needed = reserve + taken
        # Segments take turns on the stack that is left when the first one starts.
        self.needs_segment = is_short(room, needed) or (is_short(room, 2 * needed) and not _is_on_segment())
        self._c_allowance = self._c_calls_in(room)
        if enclosing and taken and size - room > size // _EARLY_PART and thread.remaining[0] > WORKING_ROOM // 2:
            _import_segments_early()

    def prepare_to_resume(self, is_thrown: bool) -> None:
        """Measure the stack for a generator, unless there is sure to be enough. An exception may take more."""
        enclosing = _innermost.get(_running())
        if is_thrown or (enclosing._nesting if enclosing else 0) >= self.unmeasured_nesting:
            self.measure_stack(enclosing)

    def _c_calls_in(self, room: int) -> int:
        """What to raise the counter of calls through C to, with that many bytes of stack. 0 if there is none."""
        if not C_TOP:
            return 0
        wanted = C_TOP if self.offers is None else max(C_TOP, _C_CALLS_TO_CLOSE * self.instalment)
        return min(wanted, room // _BYTES_PER_C_CALL)

    def limit_calls(self, name: str, max_depth: int) -> None:
        """Raise RecursionError if this call is one too many, and otherwise have the first such call take a loan."""
        if self.depth + WIDEST_BAND < min(max_depth, Loan.lowest_max_depth):
            return
        calls = self.open_calls.count(self.depth)
        if calls[max_depth] > max_depth or self.depth > _FRAMES_PER_CALL * max(max_depth, MAX_DEPTH):
            raise RecursionError(
                f"maximum recursion depth exceeded: `{name}` went past max_depth={max_depth}; "
                "if the recursion does end, give @stacksafe a higher max_depth"
            )
        self.instalment = max(0, min(self.instalment, *(limit - count for limit, count in calls.items())))

    def calls_left(self, max_depth: int, wanted: int) -> int:
        """How many of `wanted` more calls are within `max_depth`, not counting those on the explicit stack."""
        if self.depth + wanted < max_depth:
            return wanted
        return min(wanted, max_depth - self.open_calls.count(self.depth)[max_depth])

    @hidden
    def run(self, call: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
        """`call(first, second)`, with the counters raised.

        The interpreter runs signal handlers, and lets another thread set the limit, only at calls and loops. There is
        none between reading the limit and `try`, nor in `finally`, so neither can leave a counter wrong.
        """
        key = _running()
        enclosing, remaining, c_remaining = _innermost.get(key), thread.remaining, thread.c_remaining
        limit, raised = thread.limit[0], thread.extra + band.offset
        shortfall = self._width - self.instalment
        if not 0 <= shortfall <= (limit + raised) // 2:  # The limit has been lowered since the terms were set.
            shortfall = 0
        self._start = thread.lift - raised + shortfall
        lent = limit + raised - shortfall - remaining[0]
        if lent < -_HALF_PERIOD:  # The counter has been lifted for a call into C.
            lent = (lent + _HALF_PERIOD) % PERIOD - _HALF_PERIOD
        c_lent = self._c_allowance - c_remaining[0] if self._c_allowance > c_remaining[0] else 0
        remaining[0] += lent
        if c_lent:
            c_remaining[0] += c_lent
        self._nesting = enclosing._nesting + 1 if enclosing else 1
        _innermost[key] = self
        try:
            if self.needs_segment:
                return self._move(partial(self.run, call, first, second))
            return call(first, second)
        except BaseException as error:
            if self.depth > LONG and issubclass(type(error), RecursionError):  # Under a raised limit too.
                self.is_beyond_limit = True
            if self.is_beyond_limit:
                if enclosing:
                    enclosing.is_beyond_limit = True
                shorten(error)
            raise
        finally:
            remaining[0] -= lent
            if c_lent:
                c_remaining[0] -= c_lent
            self._c_allowance = 0  # It was for this place on the C stack.
            if enclosing:
                _innermost[key] = enclosing
            else:
                del _innermost[key]

    @hidden
    def _move(self, run: Callable[[], Any]) -> Any:
        """Run a call on a new segment, or raise RecursionError if there can be none."""
        module = segments()
        if isinstance(module, str):
            raise RecursionError(f"maximum recursion depth exceeded: the C stack is nearly used up, and {module}")
        self.needs_segment = False
        if code := self.open_calls.first_code:
            tally(SEGMENT, code.co_qualname)
        return module.run_on_segment(run, self._arrive)

    def _arrive(self) -> None:
        """Measure the stack of the segment that the call has moved to."""
        assert counters and thread.stack, "the stack was measured before the move"
        self._position = counters.stack_position()
        end, _ = thread.stack
        self._c_allowance = self._c_calls_in(self._position - end)


_own_stack = unchecked(own_stack)


def innermost() -> Loan | None:
    return _innermost.get(_running())


def plain_depth() -> int:
    """A `Loan.depth` that the undecorated program can't reach, with a margin for the frames that loans add."""
    limit = sys.getrecursionlimit()
    return limit + limit // _MARGIN_PART + _MARGIN_FRAMES


def is_short(room: int, needed: int) -> bool:
    return room < needed


@unchecked
def segments() -> ModuleType | str:
    """The module that moves a call to a segment, or why there is none."""
    if sys.is_finalizing():
        return "greenlet has stopped, as the interpreter is exiting"
    try:
        module = __import__("tco.deep.stack.segments", fromlist=["*"])
    except ImportError as error:  # It doesn't load in a subinterpreter.
        is_missing = isinstance(error, ModuleNotFoundError)
        return "greenlet is not installed: pip install greenlet" if is_missing else "greenlet can't run here"
    return module if hasattr(module, "IS_LOADED") else "greenlet is still being imported"


@cache
def _import_segments_early() -> None:
    """Import `segments` while most of the C stack is free: a signal handler that interrupts it can have no segment."""
    segments()


def _running() -> int:
    """A number for the stack of frames that is running: that of a greenlet, or else the thread's own."""
    greenlet = sys.modules.get("greenlet")  # Until something imports it, there are none.
    try:
        return id(current) if greenlet and (current := greenlet.getcurrent()).parent is not None else thread.key
    except (AttributeError, RuntimeError):  # It is being imported, or finalised.
        return thread.key


def _is_on_segment() -> bool:
    return _running() != thread.key and hasattr(sys.modules["greenlet"].getcurrent(), "_segment_descent")
