"""Loans: more frames for one call and all that it calls, added to the thread's recursion counter and then taken back.

A call from Python to Python uses no C stack, so that is all that most recursion needs. Each loan is one instalment of
about 250 frames. Taking the next one is the moment to check the C stack, the memory and `max_depth`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import CodeType, FrameType
from typing import Any

from tco.assembler.versions import MEASURES_C_STACK
from tco.core.frames import frames_from
from tco.deep import system
from tco.deep.check.hidden import hidden
from tco.deep.check.state import (
    C_TOP,
    HEADROOM,
    USUAL_LIMIT,
    WIDEST_BAND,
    WORKING_ROOM,
    band,
    counters,
    thread,
    unchecked,
)
from tco.deep.install.guard import Guard, guard_of
from tco.deep.limits import MAX_DEPTH
from tco.deep.stack import tracebacks
from tco.deep.stack.memory import affordable_frames

Calls = dict[int, int]
"""For each value of `max_depth`, how many calls to functions with that setting are open."""

_FRAMES_PER_CALL = 4
"""With `max_depth`, this bounds the unprotected frames of a long cycle too."""
_BYTES_PER_C_CALL, _BYTES_PER_GENERATOR = 256, 1024
_LARGEST_RESERVE = 4 << 20
_NO_SWITCHING = 104 << 10 if MEASURES_C_STACK else 0
"""This near the end of the C stack the interpreter may put off freeing objects, and a greenlet switch then crashes."""

_innermost: dict[int, Loan] = {}
"""By `_running()`."""


class Loan:
    """The terms on which one deep call runs. A generator's loan is run again each time that it is resumed."""

    __slots__ = (
        *("_c_allowance", "_calls", "_caller", "_own", "_parent", "_position", "_start"),
        *("called_by", "code", "depth", "instalment", "is_beyond_limit", "needs_segment", "offers", "unrolled"),
    )

    def __init__(self, caller: FrameType | None, own: Calls, may_be_long: bool) -> None:
        """`own` is this call, unless it is `caller` itself. WORKING_ROOM has been lent already."""
        parent = self._parent = _innermost.get(_running())
        self._caller, self._own = caller, own
        self.called_by = caller.f_code.co_qualname if caller else None
        self._calls: Calls | None = None
        self.depth = depth = depth_under(parent, WORKING_ROOM)
        """How many frames are under it. It errs a little on the high side."""
        self.is_beyond_limit = depth > plain_depth()
        """Whether it, or a loan that it has led to, is deeper than the undecorated program could have gone."""
        self.code: CodeType | None = None
        """That of the first frame which runs on it."""
        self.unrolled: Callable[[], Calls] | None = None
        """The calls on its explicit stack."""
        self.offers: list[Any] | None = None
        """For a generator's loan: the relays under it that ask to be resumed directly."""
        self.instalment = band.top - band.bottom if counters else _frames_without_counters() // 2
        """How many frames may follow before the check fails again."""
        if may_be_long and counters and depth < USUAL_LIMIT and depth + 2 * USUAL_LIMIT < Guard.lowest_max_depth:
            self.instalment += HEADROOM  # One relay then serves any chain that the undecorated program could run.
        self.measure_stack(parent)
        self.instalment = min(self.instalment, affordable_frames(depth))

    def measure_stack(self, enclosing: Loan | None) -> None:
        """Decide whether the C stack has room for another instalment, going by what the last one took."""
        if not counters:
            self.needs_segment, self._c_allowance = True, 0
            return
        self._position = position = counters.stack_position()
        end, size = thread.stack = thread.stack or unchecked(system.own_stack)(position)
        if 0 <= position - end < _NO_SWITCHING:  # The interpreter itself raises RecursionError if the stack runs out.
            self.needs_segment, self._c_allowance = False, 0
            return
        end, size = end + _NO_SWITCHING, size - _NO_SWITCHING
        room, reserve = position - end, min(size >> 3, _LARGEST_RESERVE)
        taken = enclosing._position - position if enclosing else size - room
        self.instalment = min(self.instalment, max(reserve // _BYTES_PER_GENERATOR, band.top - band.bottom))
        if not 0 <= taken < size:  # The last loan was measured on another stack.
            taken = 0
        elif 2 * taken > reserve or (enclosing and enclosing.instalment < self.instalment and taken):
            frames = enclosing.instalment + 1 if enclosing else self.instalment
            self.instalment = min(self.instalment, frames * reserve // (2 * taken))
            taken = taken * (self.instalment + 1) // frames
        needed = reserve + taken
        # Segments take turns on the stack that is left when the first one starts.
        self.needs_segment = is_short(room, needed) or (is_short(room, 2 * needed) and not _is_on_segment())
        self._c_allowance = self._c_calls_in(room)

    def _c_calls_in(self, room: int) -> int:
        """Generators that were resumed from Python are closed from C, which takes a few such calls for each."""
        return C_TOP and min(
            C_TOP if self.offers is None else max(C_TOP, 16 * self.instalment), room // _BYTES_PER_C_CALL
        )

    def limit_calls(self, name: str, max_depth: int) -> None:
        """Raise RecursionError if this call is one too many, and otherwise have the first such call take a loan."""
        if self.depth + WIDEST_BAND < min(max_depth, Guard.lowest_max_depth):
            return
        calls = self.calls()
        if calls[max_depth] > max_depth or self.depth > _FRAMES_PER_CALL * max(max_depth, MAX_DEPTH):
            raise RecursionError(
                f"maximum recursion depth exceeded: `{name}` went past max_depth={max_depth}; "
                "if the recursion does end, give @stacksafe a higher max_depth"
            )
        self.instalment = max(0, min(self.instalment, *(limit - count for limit, count in calls.items())))

    def calls_left(self, max_depth: int, wanted: int) -> int:
        """How many of `wanted` more calls are within `max_depth`, not counting those on the explicit stack."""
        return wanted if self.depth + wanted < max_depth else min(wanted, max_depth - self.calls()[max_depth])

    def calls(self) -> Calls:
        """Those that are open, with this one. Walking over frames makes an object for each, so it is put off."""
        uncounted = []
        loan: Loan | None = self
        while loan and loan._calls is None:
            uncounted.append(loan)
            loan = loan._parent
        for loan in reversed(uncounted):
            affordable_frames(self.depth)
            loan._count()
        assert self._calls is not None
        return self._calls

    def _count(self) -> None:
        parent, frame, calls = self._parent, self._caller, self._own.copy()
        if parent:
            assert parent._calls is not None
            for max_depth, count in (*parent._calls.items(), *(parent.unrolled or dict)().items()):
                calls[max_depth] = calls.get(max_depth, 0) + count
        code, guard = None, None
        while frame:
            if frame.f_code is not code:
                code = frame.f_code
                if parent and code is parent.code:
                    break
                guard = guard_of(code)
            if guard:
                calls[guard.max_depth] = calls.get(guard.max_depth, 0) + 1
            frame = frame.f_back
        self._calls, self._parent, self._caller = calls, None, None

    @hidden
    def run(self, call: Callable[[Any, Any], Any], first: Any, second: Any, may_unwind: bool = False) -> Any:
        """`call(first, second)`, with the counters raised.

        Closing a generator may take more frames than resuming it, and passes no check. A loan of the usual length has
        room for that under the band. A long one is given more when it `may_unwind`.

        The interpreter runs signal handlers only at calls and loops. There is none between lending and `try`, nor in
        `finally`, so an interrupt can't leave a counter changed.
        """
        key = _running()
        enclosing, remaining, c_remaining = _innermost.get(key), thread.remaining, thread.c_remaining
        allowance = (
            band.bottom + thread.extra + self.instalment * (4 if may_unwind and self.instalment > WIDEST_BAND else 1)
        )
        self._start = band.limit + thread.lift - allowance if counters else 0
        lent, c_lent = allowance - remaining[0], self._c_allowance and self._c_allowance - c_remaining[0]
        remaining[0] = allowance
        if c_lent > 0:
            c_remaining[0] += c_lent
        _innermost[key] = self
        try:
            if self.needs_segment:
                return self._move(partial(self.run, call, first, second, may_unwind))
            return call(first, second)
        except BaseException as error:
            if self.is_beyond_limit:
                if enclosing:
                    enclosing.is_beyond_limit = True
                tracebacks.shorten(error)
            raise
        finally:
            remaining[0] -= lent
            if c_lent > 0:
                c_remaining[0] -= c_lent
            self._c_allowance = 0  # It was for this place on the C stack.
            if enclosing:
                _innermost[key] = enclosing
            else:
                del _innermost[key]

    @hidden
    def _move(self, run: Callable[[], Any]) -> Any:
        if not can_use_segments():
            raise RecursionError(
                "maximum recursion depth exceeded: the C stack is nearly used up, and greenlet can't run here"
            )
        from tco.deep.stack.segments import run_on_segment

        self.needs_segment = False
        return run_on_segment(run, self._arrive)

    def _arrive(self) -> None:
        if counters and thread.stack:
            self._position = counters.stack_position()
            self._c_allowance = self._c_calls_in(self._position - thread.stack[0])


def innermost() -> Loan | None:
    return _innermost.get(_running())


def depth_under(loan: Loan | None, spare: int = 0) -> int:
    """How many frames are open, if `loan` is the innermost."""
    depth = band.limit + thread.lift - thread.remaining[0] + spare if counters else _count_frames()
    if loan is None:
        return depth
    return depth + loan.depth - loan._start + (sum(loan.unrolled().values()) if loan.unrolled else 0)


def is_due_without_counters() -> bool:
    """A segment starts with the depth at which the first one did, so both are kept shallow."""
    loan = innermost()
    return _count_frames() > (loan.instalment if loan else _frames_without_counters()) and can_use_segments()


def plain_depth() -> int:
    """A `Loan.depth` that the undecorated program can't reach."""
    limit = sys.getrecursionlimit()
    return limit + (limit >> 2) + 100


def is_short(room: int, needed: int) -> bool:
    return room < needed


@unchecked
def can_use_segments() -> bool:
    """greenlet doesn't load in a subinterpreter, and stops working as the interpreter exits."""
    if sys.is_finalizing():
        return False
    try:
        return hasattr(
            __import__("tco.deep.stack.segments", fromlist=["*"]), "run_on_segment"
        )  # Not if it is half imported.
    except ImportError:
        return False


def _running() -> int:
    """A number for the stack of frames that is running: that of a greenlet, or else the thread's own."""
    greenlet = sys.modules.get("greenlet")  # Until something imports it, there are none.
    try:
        return id(current) if greenlet and (current := greenlet.getcurrent()).parent is not None else thread.key
    except (AttributeError, RuntimeError):  # It is being imported, or finalised.
        return thread.key


def _is_on_segment() -> bool:
    return _running() != thread.key and hasattr(sys.modules["greenlet"].getcurrent(), "_segment_descent")


def _frames_without_counters() -> int:
    return min(sys.getrecursionlimit(), USUAL_LIMIT) // 10


def _count_frames() -> int:
    return sum(1 for _ in frames_from(sys._getframe()))
