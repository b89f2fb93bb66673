"""What a protected function calls once its stack is deep. It is a constant of that function's code."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from functools import cache, partial
from operator import is_
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tco.core.binding import parameters
from tco.core.flags import CO_ASYNC_GENERATOR, CO_GENERATOR, CO_ITERABLE_COROUTINE, CO_VARARGS, CO_VARKEYWORDS
from tco.core.marks import Protection, origin_of
from tco.deep import gauge, tracebacks
from tco.deep.hops import Counted, Hop, can_hop, is_worth_hopping, open_calls
from tco.deep.relay import Relay
from tco.deep.unrolled import Unrolled

MAX_DEPTH = 2**20

_FRAMES_PER_CALL = 4
"""Without a bound on all frames, endless recursion round a long unprotected cycle would fill the memory."""
_WORTH_UNROLLING = 50
_ROOM_TO_UNROLL = 60


class Settings(NamedTuple):
    max_depth: int
    alone: bool = False
    """Whether a function is protected by itself, and not along with the rest of its class or module."""


class Guard(Counted, Protection):
    """`site`, in each method, is a lambda that has the protected function's globals and closure."""

    tidy = staticmethod(tracebacks.tidy)

    def __init__(self, body: CodeType, settings: Settings) -> None:
        self.body = body
        """The code without its depth check. The functions defined in it have theirs."""
        self.settings = settings
        self.max_depth = settings.max_depth
        self.is_low = settings.max_depth < 2 * gauge.FIRST_FRAMES
        """Whether `max_depth` may be reached before the first hop."""
        self._copies: dict[int, CodeType] = {}
        self._unrolled: Unrolled | None = None
        self._may_unroll = body.co_name in body.co_names + body.co_freevars and not origin_of(body)

    def __reduce__(self) -> tuple[Any, ...]:
        return Guard, (self.body, self.settings)

    def protect(self, function: FunctionType) -> None:
        from tco.deep.targets import protect_functions

        protect_functions([function], self.settings)

    def protect_nested(self, code: CodeType) -> CodeType:
        from tco.deep.protect import with_nested_protected

        return with_nested_protected(code, self.settings)

    def is_deep(self) -> bool:
        """The check for a low `max_depth`."""
        if gauge.constant.is_deep():
            return True
        may_be_past = gauge.current().depths or gauge.deeper_than(self.max_depth)
        return bool(may_be_past) and open_calls(gauge.current()).depths[self.max_depth] > self.max_depth

    def should_hop(self) -> bool:
        return (self.is_low or is_worth_hopping(sys._getframe(1))) and can_hop()

    def copy(self, site: FunctionType, more_flags: int = 0) -> FunctionType:
        """The function without its check, taking one positional argument for each parameter."""
        code = self._copies.get(more_flags)
        if code is None:
            flags = self.body.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS) | more_flags
            if flags & CO_ASYNC_GENERATOR:  # A plain generator passes on both its awaits and its items untouched.
                flags ^= CO_ASYNC_GENERATOR | CO_GENERATOR | CO_ITERABLE_COROUTINE
            code = self._copies[more_flags] = self.body.replace(
                co_argcount=len(parameters(self.body)), co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=flags
            )
        return FunctionType(code, site.__globals__, None, None, site.__closure__)

    def call(self, site: FunctionType, arguments: list[Any], *_: None) -> Any:
        return self._hop().run(partial(self._run, site, arguments))

    def relay(self, deep: bool, site: FunctionType, arguments: list[Any], *_: None) -> Relay:
        hop = self._hop() if deep else None
        awaitable = sys._getframe(1).f_code.co_flags & CO_ITERABLE_COROUTINE  # `types.coroutine` may have set it since.
        return Relay(_handing_over(self.copy(site, awaitable), arguments)(), hop)

    def _hop(self) -> Hop:
        hop = Hop()
        if hop.depths[self.max_depth] > self.max_depth or hop.frames > _FRAMES_PER_CALL * max(
            self.max_depth, MAX_DEPTH
        ):
            raise RecursionError(self._too_deep())
        return hop

    def _too_deep(self) -> str:
        return (
            f"maximum recursion depth exceeded: `{self.body.co_qualname}` went past max_depth={self.max_depth}; "
            "if the recursion does end, give @stacksafe a higher max_depth"
        )

    def _run(self, site: FunctionType, arguments: list[Any]) -> Any:
        stretch = gauge.current()
        depth = stretch.depths.get(self.max_depth, 0)
        unrolled = self._unroll() if depth > _WORTH_UNROLLING or gauge.forced_frames else None
        function = unrolled and self._function(site, arguments)
        if not unrolled or not function:
            return _handing_over(self.copy(site), arguments)()
        stack: list[Any] = []
        stretch.unrolled = lambda: {self.max_depth: len(stack) // unrolled.width}
        arguments += unrolled.arguments(function, stack, self.max_depth - depth, self._too_deep())
        copy = FunctionType(unrolled.code, site.__globals__, None, None, site.__closure__)
        return unrolled.run(_handing_over(copy, arguments), stack)

    def _unroll(self) -> Unrolled | None:
        if self._may_unroll and gauge.room(_ROOM_TO_UNROLL) == _ROOM_TO_UNROLL:
            self._may_unroll = False
            if "tco.deep.prologue" in sys.modules:  # Otherwise bytecode can't be written here.
                from tco.deep.explicit import unroll

                self._unrolled = unroll(self.body)
        return self._unrolled

    def _function(self, site: FunctionType, arguments: list[Any]) -> FunctionType | None:
        """The function that is running, if its own name leads to it."""
        name, cells = self.body.co_name, site.__closure__ or ()
        found = [dict.get(site.__globals__, name)]
        if name in self.body.co_freevars:
            found += gc.get_referents(cells[self.body.co_freevars.index(name)])  # It may be empty.
        for receiver in arguments[:1]:
            found += [vars(base).get(name) for base in type(receiver).__mro__]
        for each in found:
            if type(each) is FunctionType and guard_of(each.__code__) is self and each.__globals__ is site.__globals__:
                return each if all(map(is_, cells, each.__closure__ or ())) else None
        return None


def guard_of(code: CodeType) -> Guard | None:
    constants = code.co_consts
    return constants[-2] if len(constants) > 1 and type(constants[-2]) is Guard else None


def _handing_over(function: Callable[..., Any], arguments: list[Any]) -> Callable[[], Any]:
    """A call that leaves the callee as the only owner of its arguments, so that they are released when they were."""
    arguments.reverse()
    return partial(_caller(len(arguments)), function, arguments.pop)


@cache
def _caller(count: int) -> Any:
    return eval(compile(f"lambda function, take: function({'take(),' * count})", __file__, "eval"))
