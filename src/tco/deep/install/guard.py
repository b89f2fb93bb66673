"""What a protected function asks when its depth check fails. It is a constant of that function's code."""

from __future__ import annotations

import gc
import sys
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from tco.assembler.versions import TRACING_NEEDS_A_RECORD
from tco.core.binding import parameters
from tco.core.flags import CO_ASYNC_GENERATOR, CO_GENERATOR, CO_ITERABLE_COROUTINE, CO_VARARGS, CO_VARKEYWORDS
from tco.core.marks import Protection, protection_of
from tco.deep.check.state import HIGHEST_COUNTER, WIDEST_BAND, WORKING_ROOM, counters, thread, unchecked
from tco.deep.limits import MAX_DEPTH
from tco.deep.stack import memory, tracebacks

if TYPE_CHECKING:
    from tco.deep.install.calls import DeepCalls


class Guard(Protection):
    """One function's code and settings. What makes its deep calls is imported when the first is due."""

    lowest_max_depth = MAX_DEPTH
    """Of those that are checked only at loans. While a recursion has fewer frames, its calls need not be counted."""

    is_unpickled = False
    """Whether the code that holds it was put together by `pickle`, and not by `protect`."""

    drop_own_entry = staticmethod(tracebacks.drop_own_entry)

    def __init__(self, body: CodeType, max_depth: int, is_stand_in: bool = False) -> None:
        self.body = body
        """The code without its depth check. The functions defined in it have theirs."""
        self.arity = len(parameters(body))
        self.max_depth = max_depth
        self.is_stand_in = is_stand_in
        """Whether the check is in a frame of its own, which always calls a copy."""
        self.is_starved = memory.is_past_limit()
        self.is_low = max_depth <= WIDEST_BAND or self.is_starved
        """Whether `max_depth`, or the end of the memory, may be reached with the counter still in its band."""
        self.deep: DeepCalls | None = self._load() if is_stand_in else None
        self._copies: dict[tuple[int, bool], CodeType] = {}
        if not self.is_low:
            Guard.lowest_max_depth = min(Guard.lowest_max_depth, max_depth)

    def __reduce__(self) -> tuple[Any, ...]:
        return Guard, (self.body, self.max_depth, self.is_stand_in), {"is_unpickled": True}

    def protect(self, function: FunctionType) -> None:
        from tco.deep.install.protect import protected

        if (code := protected(function.__code__, self.max_depth)) is not function.__code__:
            function.__code__ = code

    def protect_nested(self, code: CodeType) -> CodeType:
        from tco.deep.install.protect import with_nested_protected

        return with_nested_protected(code, self.max_depth)

    def is_deep(self) -> bool:
        """Whether the call needs a loan. Within a frame of the limit this raises, and the call goes on in place."""
        if thread.is_busy or (sys.gettrace() and not sys._getframe().f_back):  # A tracer needs a frame that it can see.
            return False
        if self.deep is None:
            remaining = thread.remaining
            lent = WORKING_ROOM if remaining[0] < HIGHEST_COUNTER else 0
            remaining[0] += lent
            try:
                self.deep = self._load()
            except ImportError:  # The interpreter is exiting, or this thread is in the middle of that import.
                return False
            finally:
                remaining[0] -= lent
        return (counters is not None and not self.is_low) or self.deep.is_due()

    def copy(self, site: FunctionType, more_flags: int = 0, on_loan: bool = False) -> FunctionType:
        """The function without its check, taking one positional argument for each parameter.

        `site` is a function that has the right globals and closure. A copy that runs `on_loan` has code of its own,
        by which its frame is known.
        """
        code = self._copies.get((more_flags, on_loan))
        if code is None:
            flags = self.body.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS) | more_flags
            if flags & CO_ASYNC_GENERATOR:  # A plain generator passes on both its awaits and its items untouched.
                flags ^= CO_ASYNC_GENERATOR | CO_GENERATOR | CO_ITERABLE_COROUTINE
            code = self._copies[more_flags, on_loan] = self.body.replace(
                co_argcount=self.arity, co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=flags
            )
        return FunctionType(code, site.__globals__, None, None, site.__closure__)

    @unchecked
    def _load(self) -> DeepCalls:
        from tco.deep.check.hidden import ready_for_tracers
        from tco.deep.install.calls import DeepCalls

        if TRACING_NEEDS_A_RECORD and self.is_unpickled:  # The frame that is asking is hidden, so it can't be had.
            for each in gc.get_objects():
                if type(each) is FunctionType and guard_of(each.__code__) is self:
                    ready_for_tracers(each.__code__)
        return DeepCalls(self)


def guard_of(code: CodeType) -> Guard | None:
    mark = protection_of(code)
    return mark if isinstance(mark, Guard) else None
