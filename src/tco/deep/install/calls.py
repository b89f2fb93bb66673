"""Making a call whose depth check has failed: in a copy of the function, on a loan."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

from tco.core.flags import CO_ASYNC_GENERATOR, CO_ITERABLE_COROUTINE
from tco.deep.check import state as check
from tco.deep.check.hidden import caller, hidden
from tco.deep.check.state import HIGHEST_COUNTER, WORKING_ROOM, band, counters, thread
from tco.deep.generators.relay import Relay
from tco.deep.install.guard import Guard
from tco.deep.stack import loans, memory
from tco.deep.stack.loans import Loan
from tco.deep.stack.unrolled import Unroller


class DeepCalls:
    """Those of one function. `arguments` start with a lambda that has its globals, and then its closure's cells."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._unroller = Unroller(guard)
        self._caller = caller(guard.arity)
        self._cells = 0 if guard.is_stand_in else len(guard.body.co_freevars)  # A stand-in's lambda has the closure.

    def is_due(self) -> bool:
        """The whole check, for a function with a low `max_depth`, and where the counters can't be reached."""
        band.fit()
        if self._guard.is_starved and not memory.frames_fit():
            return True
        if (not check.passes()) if counters else loans.is_due_without_counters():
            return True
        return self._guard.is_low and loans.depth_under(loans.innermost()) > self._guard.max_depth

    @hidden
    def call(self, arguments: list[Any], *_: None) -> Any:
        """Call a plain function. The frame that took the arguments only waits."""
        guard, remaining = self._guard, thread.remaining
        lent = WORKING_ROOM if remaining[0] < HIGHEST_COUNTER else 0
        remaining[0] += lent
        try:
            site = self._take_site(arguments) if self._cells else arguments.pop(0)
            loan = self._loan(not guard.is_stand_in)
            if loan.is_beyond_limit and (stack := self._unroller.prepare(site, arguments, loan)):
                return loan.run(stack.run, stack.copy, arguments)
            copy = guard.copy(site, 0, True)
            loan.code = copy.__code__
            return loan.run(self._caller, copy, arguments)
        finally:
            remaining[0] -= lent

    def relay(self, is_deep: bool, arguments: list[Any], *_: None) -> Relay:
        """Start a generator or coroutine. The frame that took the arguments passes on all that it is sent."""
        awaitable = sys._getframe(1).f_code.co_flags & CO_ITERABLE_COROUTINE  # `types.coroutine` may have set it since.
        remaining = thread.remaining
        lent = WORKING_ROOM if remaining[0] < HIGHEST_COUNTER else 0
        remaining[0] += lent
        try:
            copy = self._guard.copy(self._take_site(arguments), awaitable, is_deep)
            is_async_generator = bool(self._guard.body.co_flags & CO_ASYNC_GENERATOR)
            # Closing an async generator takes many resumptions, and a long loan makes room for only one.
            loan = self._loan(False, may_be_long=not is_async_generator) if is_deep else None
            if loan:
                loan.code = copy.__code__
                loan.calls()  # The frames under it are about to be suspended.
            return Relay(self._caller(copy, arguments), loan, is_async_generator)
        finally:
            remaining[0] -= lent

    def _take_site(self, arguments: list[Any]) -> FunctionType:
        """A function that has the right globals and closure."""
        site: FunctionType
        site, *cells = arguments[: 1 + self._cells]
        del arguments[: 1 + self._cells]
        return FunctionType(self._guard.body, site.__globals__, None, None, tuple(cells)) if cells else site

    def _loan(self, is_hidden: bool, may_be_long: bool = False) -> Loan:
        band.fit()
        guard = self._guard
        if guard.is_starved and not memory.frames_fit():
            raise memory.exhausted(loans.depth_under(loans.innermost(), WORKING_ROOM))
        loan = Loan(sys._getframe().f_back, {guard.max_depth: int(is_hidden)}, may_be_long)
        loan.limit_calls(guard.body.co_qualname, guard.max_depth)
        return loan
