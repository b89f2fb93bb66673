"""What protected code asks when the shortcut of its depth check fails, and how it then makes the call."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from tco.assembler.versions import TRACING_NEEDS_A_RECORD
from tco.core.binding import parameters
from tco.core.flags import CO_ASYNC_GENERATOR, CO_ITERABLE_COROUTINE, KIND
from tco.core.marks import Protection
from tco.deep.check.hidden import caller, hidden, ready_for_tracers
from tco.deep.check.mark import Mark, mark_of
from tco.deep.check.state import (
    BLOCK,
    WIDEST_BAND,
    WORKING_ROOM,
    band,
    is_outside_band,
    is_unchecked,
    quick_thread,
    thread,
    unchecked,
)
from tco.deep.stack.copies import Copies, is_watched
from tco.deep.stack.cures import suggest_cure
from tco.deep.stack.loans import Loan, innermost
from tco.deep.stack.memory import exhausted, frames_fit
from tco.deep.stack.tally import EXPLICIT_STACK, LOAN, tally
from tco.deep.stack.tracebacks import drop_own_entry

if TYPE_CHECKING:
    from tco.deep.generators.relay import Relay
    from tco.deep.stack.unrolled import ExplicitStack, Unroller

_NO_BLOCKS = [False] * BLOCK
_FRAMES_TO_DECIDE = 8
"""More than `is_deep` takes. A call with fewer left is deep."""


class Guard(Mark):
    """A constant of one function's protected code.

    The `arguments` of a deep call start with a lambda that has the function's globals, and then its closure's cells.
    """

    loan_class = Loan
    hides_plain_frames = True
    """Whether the frame of a plain function is hidden while it makes a deep call."""
    drop_own_entry = staticmethod(drop_own_entry)

    # A package has thousands of guards, and few ever make a deep call. What that takes is made at the first.
    _copies: Copies | None = None
    _unroller: Unroller | None = None
    _lacks_a_record = False

    def __init__(self, body: CodeType, max_depth: int, protector: Protection, is_starved: bool) -> None:
        """`is_starved` says that the process can map no more memory."""
        self.body, self.max_depth, self._protector, self._is_starved = body, max_depth, protector, is_starved
        self._arity, self._cells = len(parameters(body)), len(body.co_freevars)
        self._is_low = max_depth <= WIDEST_BAND or is_starved
        """Whether `max_depth`, or the end of the memory, may be reached with the counter still in its band."""
        self.thread = thread if is_watched() else quick_thread  # A tracer would see that raise in each new thread.
        self.holds = _NO_BLOCKS if self._is_low else band.holds
        self.last_passed = None if self._is_low else band.last_passed
        """These three are what the shortcut reads."""
        if max_depth < Loan.lowest_max_depth and not self._is_low:
            Loan.lowest_max_depth = max_depth
        caller(self._arity)  # Now, since compiling it takes more C stack than a deep call may have left.
        if body.co_flags & KIND:
            _relay_class()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.body, self.max_depth, self._protector, False), True

    def __setstate__(self, _: object) -> None:
        """Code that `pickle` has put together was never made ready for tracers, so its shortcut must not raise."""
        if TRACING_NEEDS_A_RECORD:
            self.thread, self._lacks_a_record = thread, True

    def protect(self, function: FunctionType) -> None:
        self._protector.protect(function)

    def protect_nested(self, code: CodeType) -> CodeType:
        return self._protector.protect_nested(code)

    def is_deep(self) -> bool:
        """Whether the call needs a loan."""
        if is_unchecked is None or is_unchecked():  # Last of all, an exiting interpreter sets each global to None.
            return False
        if sys.gettrace() and not sys._getframe().f_back:  # A tracer needs a frame that it can see.
            return False
        return thread.remaining[0] < _FRAMES_TO_DECIDE or is_outside_band() or (self._is_low and self._is_near_end())

    def _is_near_end(self) -> bool:
        if self._is_starved and not frames_fit():
            return True
        return self.loan_class.depth_under(innermost()) > self.max_depth

    @hidden
    def call(self, arguments: list[Any], *_: None) -> Any:
        """Call a plain function. The frame that took the arguments only waits."""
        remaining = thread.remaining
        lent = WORKING_ROOM if remaining[0] < WORKING_ROOM else 0
        remaining[0] += lent
        try:
            site = self._take_site(arguments)
            loan = self._loan(lent, is_resumable=False)
            if loan.is_beyond_limit and (stack := self._explicit_stack(site, arguments, loan)):
                tally(EXPLICIT_STACK, self.body.co_qualname)
                return loan.run(stack.run, stack.function, arguments)
            copy = self.copy(site, loan)
            return loan.run(caller(self._arity), copy, arguments)
        finally:
            remaining[0] -= lent

    def relay(self, is_deep: bool, arguments: list[Any], *_: None) -> Relay:
        """Start a generator or coroutine. The frame that took the arguments passes on all that it is sent."""
        remaining = thread.remaining
        lent = WORKING_ROOM if remaining[0] < WORKING_ROOM else 0
        remaining[0] += lent
        try:
            site = self._take_site(arguments)
            loan = self._loan(lent, is_resumable=True) if is_deep else None
            if loan:
                loan.open_calls.count(loan.depth)  # The frames under it are about to be suspended.
            awaitable = sys._getframe(1).f_code.co_flags & CO_ITERABLE_COROUTINE  # `types.coroutine` may have set it.
            copy = caller(self._arity)(self.copy(site, loan, awaitable), arguments)
            return _relay_class()(copy, loan, bool(self.body.co_flags & CO_ASYNC_GENERATOR))
        finally:
            remaining[0] -= lent

    def suggest_cure(self, error: RecursionError) -> None:
        if thread is not None and thread.remaining[0] > _FRAMES_TO_DECIDE:
            _suggest_cure(error, sys._getframe(1))

    def copy(self, site: FunctionType, loan: Loan | None = None, more_flags: int = 0) -> FunctionType:
        """The function without its check. `site` is a function that has the right globals and closure."""
        copies = self._copies = self._copies or Copies(self.body, self._arity)
        code = copies.code(more_flags, on_loan=loan is not None)
        if loan:
            loan.open_calls.first_code = code
        return FunctionType(code, site.__globals__, None, None, site.__closure__)

    def _take_site(self, arguments: list[Any]) -> FunctionType:
        """Take from the arguments a function that has the right globals and closure."""
        site: FunctionType = arguments.pop(0)
        if count := self._cells:
            site = FunctionType(self.body, site.__globals__, None, None, tuple(arguments[:count]))
            del arguments[:count]
        return site

    def _loan(self, working_room: int, is_resumable: bool) -> Loan:
        if self._lacks_a_record:
            self._ready_for_tracers()
        if self._is_starved and not frames_fit():
            raise exhausted(self.loan_class.depth_under(innermost()) + working_room)
        is_hidden = self.hides_plain_frames and not is_resumable  # A count of frames would then miss this call.
        loan = self.loan_class(sys._getframe().f_back, {self.max_depth: int(is_hidden)}, working_room, is_resumable)
        loan.limit_calls(self.body.co_qualname, self.max_depth)
        tally(LOAN, self.body.co_qualname)
        return loan

    def _explicit_stack(self, site: FunctionType, arguments: list[Any], loan: Loan) -> ExplicitStack | None:
        """None if the call is to run on the real stack. A profiler or a debugger is shown every call."""
        if loan.called_by != self.body.co_qualname or is_watched() or loan.is_cramped:
            return None
        unroller = self._unroller = self._unroller or _new_unroller(self)
        return unroller.prepare(site, arguments, loan) if unroller else None

    def _ready_for_tracers(self) -> None:
        """The frame that is asking is hidden, so its code has to be searched for."""
        self._lacks_a_record = False
        for function in gc.get_objects():
            if type(function) is FunctionType and mark_of(function.__code__) is self:
                ready_for_tracers(function.__code__)


_suggest_cure = unchecked(suggest_cure)


@cache
@unchecked
def _relay_class() -> Callable[[Any, Loan | None, bool], Relay]:
    """Import it as the first generator is protected. A deep call may come when nothing can be imported."""
    from tco.deep.generators.relay import Relay

    return Relay


@unchecked
def _new_unroller(guard: Guard) -> Unroller | None:
    try:
        from tco.deep.stack.unrolled import Unroller
    except ImportError:  # The interpreter is exiting, or a signal has interrupted this import. Loans will do.
        return None
    return Unroller(guard)
