"""What a protected function calls once its stack is deep. It is a constant of that function's code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from operator import is_
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from tco.heap import gauge, tracebacks
from tco.heap.gauge import Depths, Stretch
from tco.heap.unrolled import Unrolled
from tco.runtime.binding import CO_VARARGS, CO_VARKEYWORDS, parameters
from tco.runtime.plans import CO_ASYNC_GENERATOR, CO_GENERATOR, CO_ITERABLE_COROUTINE, origin_of

_ROOM_TO_HOP = 12
_PATIENCE = 8
_WORTH_UNROLLING = 50


class Settings(NamedTuple):
    max_depth: int
    alone: bool = False
    """Whether a function is protected by itself, and not along with the rest of its class or module."""


class Guard:
    """`site`, in each method, is a lambda that has the protected function's globals and closure."""

    def __init__(self, body: CodeType, settings: Settings) -> None:
        self.body = body
        """The code without its depth check. The functions defined in it have theirs."""
        self.settings = settings
        self.max_depth = settings.max_depth
        self._flat: CodeType | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Guard, (self.body, self.settings)

    def is_deep(self) -> bool:
        """The check for a `max_depth` so low that it may come before the first hop."""
        if gauge.constant.is_deep():
            return True
        stretch = gauge.current()
        if not stretch.depths and not gauge.deeper_than(self.max_depth):
            return False
        return _survey(stretch)[0].get(self.max_depth, 0) > self.max_depth

    @staticmethod
    def can_hop() -> bool:
        """Within a few frames of the limit, this is false or raises RecursionError, and the call goes on in place."""
        if "tco.heap.segments" not in sys.modules:
            if sys.is_finalizing():
                return False
            __import__("greenlet")  # On its own, since an import within an import takes more stack.
            __import__("tco.heap.segments")
        return gauge.room(_ROOM_TO_HOP) == _ROOM_TO_HOP

    def copy(self, site: FunctionType) -> FunctionType:
        """The function without its check, taking one positional argument for each parameter."""
        if self._flat is None:
            flags = self.body.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS)
            if flags & CO_ASYNC_GENERATOR:  # A plain generator passes on both its awaits and its items untouched.
                flags ^= CO_ASYNC_GENERATOR | CO_GENERATOR | CO_ITERABLE_COROUTINE
            count = len(parameters(self.body))
            self._flat = self.body.replace(co_argcount=count, co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=flags)
        return FunctionType(self._flat, site.__globals__, None, None, site.__closure__)

    def call(self, site: FunctionType, arguments: list[Any], *_: None) -> Any:
        from tco.heap.segments import here, hop

        left = here()
        plan = self._plan(left)
        result = hop(partial(self._run, site, arguments), plan)
        plan.review(left)
        return result

    def _run(self, site: FunctionType, arguments: list[Any]) -> Any:
        stretch = gauge.current()
        depth = stretch.depths[self.max_depth]
        unrolled = self._unrolled if depth > _WORTH_UNROLLING or gauge.forced_frames else None
        function = unrolled and self._function(site, arguments)
        if not unrolled or not function:
            return handing_over(self.copy(site), arguments)()
        stack: list[Any] = []
        stretch.unrolled = lambda: {self.max_depth: len(stack) // unrolled.width}
        arguments += unrolled.arguments(function, stack, self.max_depth - depth, self._too_deep())
        copy = FunctionType(unrolled.code, site.__globals__, None, None, site.__closure__)
        return unrolled.run(handing_over(copy, arguments), stack)

    @cached_property
    def _unrolled(self) -> Unrolled | None:
        body = self.body
        if body.co_name not in body.co_names + body.co_freevars or origin_of(body) or gauge.room(60) < 60:
            return None
        with suppress(Exception):  # A refusal, or a `bytecode` library that doesn't work here.
            from tco.heap.explicit import unroll

            return unroll(body)
        return None

    def _function(self, site: FunctionType, arguments: list[Any]) -> FunctionType | None:
        """The function that is running, if its own name leads to it."""
        name, cells = self.body.co_name, site.__closure__ or ()
        found = [dict.get(site.__globals__, name)]
        with suppress(ValueError):
            found.append(cells[self.body.co_freevars.index(name)].cell_contents)
        for receiver in arguments[:1]:
            found += (vars(base).get(name) for base in type.mro(type(receiver)))
        for each in found:
            if type(each) is FunctionType and guard_of(each.__code__) is self and each.__globals__ is site.__globals__:
                return each if all(map(is_, cells, each.__closure__ or ())) else None
        return None

    def _too_deep(self) -> str:
        return (
            f"maximum recursion depth exceeded: `{self.body.co_qualname}` went past max_depth={self.max_depth}; "
            "if the recursion does end, give @stacksafe a higher max_depth"
        )

    def relay(self, deep: bool, site: FunctionType, arguments: list[Any], *_: None) -> Relay:
        plan = None
        if deep:
            from tco.heap.segments import here

            plan = self._plan(here())
        return Relay(handing_over(self.copy(site), arguments)(), plan)

    @staticmethod
    def tidy() -> None:
        error = sys.exception()
        assert error is not None
        tracebacks.tidy(error)

    def _plan(self, left: Stretch) -> NextStretch:
        depths, frames, calls = _survey(left)
        if depths[self.max_depth] > self.max_depth:
            raise RecursionError(self._too_deep())
        return NextStretch(depths, frames // calls)


class NextStretch:
    """Sizes a segment by what the stack under it was like."""

    def __init__(self, depths: Depths, frames_per_call: int) -> None:
        self._depths = depths
        self._frames_per_call = frames_per_call
        self._last: Stretch | None = None

    def __call__(self, frames: int) -> Stretch:
        calls_left = min(max_depth - depth for max_depth, depth in self._depths.items())
        if gauge.forced_frames or calls_left < 2 * frames + gauge.PERIOD:
            self._last = Stretch(min(frames, max(calls_left, 0)), 1, self._depths)
        else:
            self._last = Stretch(frames, min(gauge.PERIOD, frames // (2 * self._frames_per_call)), self._depths)
        return self._last

    def review(self, left: Stretch) -> bool:
        """Whether the last hop led to another. A loop that hops at each turn for nothing is given more room instead."""
        left.hops += 1
        if self._last is None or self._last.hops:
            return True
        left.idle_hops += 1
        if left.idle_hops > _PATIENCE and left.period > 1:
            _, frames, calls = _survey(left)
            step, needed = min(max(24, frames // 16), gauge.USUAL_LIMIT), gauge.trusted_limit() // 4
            if (frames < left.usual * 5 // 4 or calls < gauge.PERIOD) and gauge.room(needed) == needed:
                left.frames, left.floor = frames + step, max(frames - 2 * step, 1)
        return False


class Relay:
    """Stands between a generator, coroutine or async generator that started deep, and the copy that does its work.

    Each `next` resumes the copy once, with what was last sent or thrown.
    """

    def __init__(self, copy: Any, plan: NextStretch | None) -> None:
        self._copy = copy
        self._plan = plan
        self._leads_deeper = True
        self._thrown = False
        self._values: list[Any] = [None]
        self.finished = False

    def __iter__(self) -> Relay:
        return self

    def __next__(self) -> Relay:
        # Closing passes down a chain in C, where no frame shows how deep it is.
        if self._plan and (self._leads_deeper or self._thrown or gauge.constant.is_deep()) and Guard.can_hop():
            from tco.heap.segments import here, hop

            hop(self._resume, self._plan)
            self._leads_deeper = self._plan.review(here())
        else:
            self._resume()
        return self

    def take(self) -> Any:
        """What the copy has yielded or returned."""
        return self._values.pop()

    def send(self, value: Any) -> None:
        self._values.append(value)

    def throw(self) -> None:
        Guard.tidy()
        self._values[:] = [sys.exception()]
        self._thrown = True

    def _resume(self) -> None:
        copy, thrown, self._thrown = self._copy, self._thrown, False
        if thrown and getattr(copy, "cr_frame", copy) is None:  # The collector has closed the copy first.
            raise self.take()
        try:
            self._values.append((copy.throw if thrown else copy.send)(self.take()))
        except StopIteration as stop:
            self._values.append(stop.value)
            self.finished = True


def guard_of(code: CodeType) -> Guard | None:
    constants = code.co_consts
    return constants[-2] if len(constants) > 1 and type(constants[-2]) is Guard else None


def _survey(stretch: Stretch) -> tuple[Depths, int, int]:
    """All the open calls; and how many frames, and how many protected calls, are on this stack."""
    depths = stretch.depths.copy()
    for max_depth, count in stretch.unrolled().items():
        depths[max_depth] += count
    frames = calls = 0
    frame: FrameType | None = sys._getframe(1)
    while frame:
        constants = frame.f_code.co_consts
        if len(constants) > 1 and type(guard := constants[-2]) is Guard:
            depths[guard.max_depth] = depths.get(guard.max_depth, 0) + 1
            calls += 1
        frames += 1
        frame = frame.f_back
    return depths, frames, calls


def handing_over(function: Callable[..., Any], arguments: list[Any]) -> Callable[[], Any]:
    """A call that leaves the callee as the only owner of its arguments, so that they are released when they were."""
    arguments.reverse()
    return partial(_caller(len(arguments)), function, arguments.pop)


@cache
def _caller(count: int) -> Callable[..., Any]:
    return eval(compile(f"lambda function, take: function({'take(),' * count})", __file__, "eval"))  # type: ignore[no-any-return]
