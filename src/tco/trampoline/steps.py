"""A `Trampoline` describes steps on the heap, and one loop interprets them.

A description is a tree of the small nodes below. The loop keeps what is left to do on a list of its own, so nothing
here recurses and a description holds no state of a run. A frame on that list is one of:

    _FlatMap, _Map, _Recover   waits for the outcome of its source
    a generator                waits at a `yield`
    an int                     stands for that many generators, dropped while they waited at `return (yield step)`
"""

from __future__ import annotations

import reprlib
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Generic, Never, TypeVar

from tco.core.frames import is_ours
from tco.trampoline.copies import QuickBody
from tco.trampoline.tail_yields import TAIL_YIELDS

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)


class Returned:
    """A body with `shortcuts` yields `slice(Returned, result)`, and then returns whatever it is sent.

    A slice is the cheapest pair to make and to recognise.
    """


class Trampoline(Generic[T_co]):
    """An immutable description of a computation, which `run` carries out in constant stack.

    Nothing happens before `run`, and a description can be run any number of times, from several threads at once.
    """

    __slots__ = ()

    def __init__(self, *args: Never) -> None:
        raise TypeError("make a Trampoline with Trampoline.done, delay, defer, fail or traverse, or with @trampolined")

    @staticmethod
    def done(value: T) -> Trampoline[T]:
        """A step that gives `value`."""
        step = _Done()
        step._value = value
        return step

    @staticmethod
    def delay(function: Callable[[], T]) -> Trampoline[T]:
        """A step that gives `function()`, called anew in each run."""
        if not callable(function):
            raise not_callable("delay", function)
        step = _Delay()
        step._function = function
        return step

    @staticmethod
    def defer(function: Callable[[], Trampoline[T]]) -> Trampoline[T]:
        """A step that continues with the Trampoline `function()`. Wrap a recursive call in this."""
        if not callable(function):
            raise not_callable("defer", function)
        step = _Defer()
        step._function = function
        return step

    @staticmethod
    def fail(error: BaseException) -> Trampoline[Never]:
        """A step that raises `error`."""
        if not isinstance(error, BaseException):
            raise TypeError(f"fail takes an exception instance, not {reprlib.repr(error)}")
        step = _Fail()
        step._error, step._traceback = error, error.__traceback__
        return step

    @staticmethod
    def traverse(items: Iterable[T], function: Callable[[T], Trampoline[U]]) -> Trampoline[list[U]]:
        """A step that runs `function(item)` for each item in order, and gives a list of the values.

        `items` is copied now, so that an iterator serves every run.
        """
        if not callable(function):
            raise not_callable("traverse", function)
        return call_of(_traverse, tuple(items), function)

    def map(self, function: Callable[[T_co], U]) -> Trampoline[U]:
        """This step, with `function` applied to its value."""
        if not callable(function):
            raise not_callable("map", function)
        step = _Map()
        step._source = self
        step._function = function
        return step

    def flat_map(self, function: Callable[[T_co], Trampoline[U]]) -> Trampoline[U]:
        """This step, and then the Trampoline that `function` makes of its value."""
        if not callable(function):
            raise not_callable("flat_map", function)
        step = _FlatMap()
        step._source = self
        step._function = function
        return step

    def recover(self, function: Callable[[Exception], Trampoline[U]]) -> Trampoline[T_co | U]:
        """This step, or if it raises an `Exception`, the Trampoline that `function` makes of the error."""
        if not callable(function):
            raise not_callable("recover", function)
        step = _Recover()
        step._source = self
        step._function = function
        return step

    def memoize(self) -> Trampoline[T_co]:
        """This step, run once for all runs and threads. An error is not remembered."""
        step = _Memoize()
        step._source, step._result, step._lock = self, None, threading.RLock()
        return step

    def run(self) -> T_co:
        """Carry out the computation, and return its value or raise its error."""
        stack: list[Any] = []
        try:
            value: T_co = _interpret(self, stack)
        except BaseException as interrupt:
            if not stack:
                raise
            # Ctrl-C arrived while the loop was busy with another error. The waiting generators must still see it.
            value = _interpret(Trampoline.fail(interrupt), stack)
        return value

    def __repr__(self) -> str:
        return brief_repr(self)


class _Step(Trampoline[Any]):
    __slots__ = ()
    if not TYPE_CHECKING:
        __init__ = object.__init__  # Makers fill the slots themselves, which saves each node a Python call.


class _Done(_Step):
    __slots__ = ("_value",)
    _value: Any


class _Fail(_Step):
    __slots__ = ("_error", "_traceback")
    _error: BaseException
    _traceback: Any


class _Apply(_Step):
    __slots__ = ("_function",)
    _function: Callable[..., Any]


class _Delay(_Apply):
    __slots__ = ()


class _Defer(_Apply):
    __slots__ = ()


class _Chained(_Apply):
    __slots__ = ("_source",)
    _source: Trampoline[Any]


class _Map(_Chained):
    __slots__ = ()


class _FlatMap(_Chained):
    __slots__ = ()


class _Recover(_Chained):
    __slots__ = ()


class GeneratorCall(_Apply):
    """A call of a generator function. It holds the arguments, because a generator could serve only one run."""

    __slots__ = ("_args", "_body", "_kwargs")
    _args: tuple[Any, ...]
    _body: QuickBody | None
    _kwargs: dict[str, Any]


class LoopingCall(GeneratorCall):
    """A call of a function that contains `return (yield step)`. Only these calls pay for finding tail steps."""

    __slots__ = ()


class _Memoize(_Step):
    __slots__ = ("_lock", "_result", "_source")
    _lock: threading.RLock
    _result: Trampoline[Any] | None
    _source: Trampoline[Any]

    def _evaluate(self) -> Generator[Any, Any, Trampoline[Any]]:
        with self._lock:
            if self._result is None:
                try:
                    result = Trampoline.done((yield self._source))
                except StopIteration as error:  # Leaving a generator would turn it into a RuntimeError.
                    return Trampoline.fail(error)
                self._result = self._source = self._result or result  # The source may have run this very step.
        return self._result


_STEPS = frozenset({_Done, _Fail, _Delay, _Defer, _Map, _FlatMap, _Recover, GeneratorCall, LoopingCall, _Memoize})


def call_of(function: Callable[..., Any], *args: Any) -> Trampoline[Any]:
    step = GeneratorCall()
    step._function, step._body, step._args, step._kwargs = function, None, args, {}
    return step


def _traverse(items: tuple[T, ...], function: Callable[[T], Trampoline[U]]) -> Generator[Any, Any, Any]:
    values = []
    try:
        for item in items:
            step: Any = function(item)
            if type(step) not in _STEPS:
                raise TypeError(
                    f"traverse's function must return a Trampoline, not {brief_repr(step)}: use Trampoline.done"
                )
            values.append(step._value if type(step) is _Done else (yield step))
    except StopIteration as error:  # Leaving a generator would turn it into a RuntimeError.
        return Trampoline.fail(error)
    return values


# The interpreter


def _interpret(step: Any, stack: list[Any]) -> Any:
    """Go down `step` to a value, then up `stack` until a frame makes another step of it, and so on.

    A generator stays on the stack while it runs, so that Ctrl-C between any two instructions still reaches it.
    """
    frame: Any = None  # What made `step`.
    while True:
        try:
            while True:
                kind = type(step)
                if kind is _FlatMap:
                    frame, step = step, step._source
                    if type(step) is _Done:
                        step = frame._function(step._value)
                    else:
                        stack.append(frame)
                    continue
                elif kind is _Done:
                    value = step._value
                elif kind is _Defer:
                    frame, step = step, step._function()
                    continue
                elif kind is _Map or kind is _Recover:
                    stack.append(step)
                    step = step._source
                    continue
                elif kind is _Delay:
                    value = step._function()
                elif kind is GeneratorCall or kind is LoopingCall:
                    if kind is LoopingCall:
                        _drop_tail_caller(stack)
                    step = _run_generators(step, None, None, stack)
                    frame = stack[-1] if stack else None
                    continue
                elif kind is _Memoize:
                    if step._result is not None:
                        step = step._result
                        continue
                    stack.append(step._evaluate())
                    value = None
                elif kind is _Fail:
                    error = step._error.with_traceback(step._traceback)  # Or it would grow with every run.
                    break
                elif kind is GeneratorType is type(frame):
                    stack.append(step)
                    value = None
                else:
                    raise _not_a_step(step, stack[-1] if type(frame) is GeneratorType else frame)

                while stack:
                    frame = stack[-1]
                    kind = type(frame)
                    if kind is GeneratorType:
                        step = _run_generators(None, frame, value, stack)
                        break
                    stack.pop()
                    if kind is _FlatMap:
                        step = frame._function(value)
                        break
                    if kind is _Map:
                        value = frame._function(value)
                    elif kind is int and type(value) in _STEPS:  # The innermost of those generators returns a step.
                        if frame > 1:
                            stack.append(frame - 1)
                        step = value
                        break
                else:
                    return value
        except BaseException as raised:
            if not stack:
                raise
            error = _without_interpreter(raised)
        step, frame = _unwind(error, stack)
        del error


def _run_generators(call: Any, generator: Any, value: Any, stack: list[Any]) -> Any:
    """Start `call` or else resume `generator`, on top of the stack. Go on while generators call and return."""
    while True:
        if call is not None:
            function, body, arguments = call._function, call._body, call._args
            if body is not None and function.__code__ is body.code:  # noqa: SIM102  # `shortcuts` has the same tests.
                if len(arguments) == body.arity or (
                    function.__defaults__ is body.defaults and function.__kwdefaults__ is body.kwdefaults
                ):
                    function = body.copy
            stack.append(generator := function(*arguments, **call._kwargs) if call._kwargs else function(*arguments))
            call = value = arguments = None
        try:
            step = generator.send(value)
        except StopIteration as stop:
            value = stop.value
        else:
            kind = type(step)
            if kind is GeneratorType:
                stack.append(step)
                generator = step
                value = None
                continue
            if kind is not slice or step.start is not Returned:
                if kind is LoopingCall:
                    _drop_tail_caller(stack)
                elif kind is not GeneratorCall:
                    return step
                call = step
                continue
            value = step.stop
            for _ in generator:  # The quickest way to let it return.
                pass
        stack.pop()
        if type(value) in _STEPS:
            if type(value) is not GeneratorCall:
                return value
            call = value
            continue
        if stack and type(generator := stack[-1]) is GeneratorType:
            continue
        if stack and type(generator) is int:
            stack.pop()
            if stack and type(generator := stack[-1]) is GeneratorType:
                continue
        return Trampoline.done(value)


def _unwind(error: BaseException, stack: list[Any]) -> tuple[Any, Any]:
    """Pass `error` up the stack. Return the next step and the frame that made it, or raise if no frame handles it."""
    handled_outside = sys.exception()
    contexts: dict[int, BaseException] = {}
    while stack:
        frame = stack[-1]
        if type(frame) is GeneratorType:
            try:
                step = frame.throw(error)
                if type(step) is slice and step.start is Returned:
                    frame.send(step.stop)  # It now returns that.
                return step, frame
            except StopIteration as stop:
                stack.pop()
                return as_step(stop.value), frame
            except BaseException as raised:
                error = _without_interpreter(raised)
                if frame.gi_suspended:  # This is Ctrl-C, just after the generator yielded again.
                    continue
        stack.pop()
        if type(frame) is _Recover and isinstance(error, Exception):
            try:
                return frame._function(error), frame
            except BaseException as raised:
                # Calling the function in an `except` block would chain the errors too, but in quadratic time.
                link: BaseException | None = error
                while link is not None and id(link) not in contexts:
                    contexts[id(link)], link = link, link.__context__
                if id(raised) not in contexts and raised.__context__ is handled_outside:
                    raised.__context__ = error
                error = _without_interpreter(raised)
    context = error.__context__
    try:
        raise error
    finally:
        if context is not None:  # `raise` replaces it when `run` is called in an `except` block.
            error.__context__ = context
        del error


def _without_interpreter(error: BaseException) -> BaseException:
    """With the interpreter's entries left out, a traceback through generators reads like one of plain recursion."""
    entry = error.__traceback__
    while entry and is_ours(entry.tb_frame.f_code):
        entry = entry.tb_next
    return error.with_traceback(entry)


def as_step(returned: Any) -> Trampoline[Any]:
    return returned if isinstance(returned, _Step) else Trampoline.done(returned)


def _drop_tail_caller(stack: list[Any]) -> None:
    caller = stack[-1] if stack else None
    if type(caller) is GeneratorType:
        offsets = TAIL_YIELDS.get(id(caller.gi_code))
        if offsets and caller.gi_frame and caller.gi_frame.f_lasti in offsets:
            next(caller, None)  # Letting it return is quicker than closing it.
            stack.pop()
            stack.append(stack.pop() + 1 if stack and type(stack[-1]) is int else 1)


# Printing, and errors

_NAMES = {_Delay: "delay", _Defer: "defer", _Map: "map", _FlatMap: "flat_map", _Recover: "recover"}


class _Printer(reprlib.Repr):
    """Shows the last few steps of a description, however deep it is."""

    def repr1(self, x: Any, level: int) -> str:
        def inner(part: Any) -> str:
            return self.repr1(part, level - 1)

        if type(x) not in _STEPS:
            return str(x.__name__) if callable(x) and hasattr(x, "__name__") else super().repr1(x, level)
        if level <= 0:
            return "(...)"
        if isinstance(x, _Done):
            return f"Trampoline.done({inner(x._value)})"
        if isinstance(x, _Fail):
            return f"Trampoline.fail({inner(x._error)})"
        if isinstance(x, _Memoize):
            return f"{inner(x._source)}.memoize()"
        if isinstance(x, GeneratorCall):
            name = "Trampoline.traverse" if x._function is _traverse else inner(x._function)
            arguments = [*map(inner, x._args), *(f"{key}={inner(value)}" for key, value in x._kwargs.items())]
            return f"{name}({', '.join(arguments)})"
        source = inner(x._source) if isinstance(x, _Chained) else "Trampoline"
        return f"{source}.{_NAMES[type(x)]}({inner(x._function)})"


brief_repr = _Printer().repr


def not_callable(name: str, given: object) -> TypeError:
    return TypeError(f"{name} takes a function, not {brief_repr(given)}")


def _not_a_step(given: object, frame: Any) -> TypeError:
    if type(frame) is GeneratorType:
        return TypeError(f"{frame.__qualname__} must yield a Trampoline or a generator, not {brief_repr(given)}")
    fix = {_FlatMap: "map", _Defer: "delay", _Recover: "Trampoline.done"}[type(frame)]
    culprit = f"{_NAMES[type(frame)]}'s function {brief_repr(frame._function)}"
    return TypeError(f"{culprit} must return a Trampoline, not {brief_repr(given)}: for a plain value, use {fix}")
