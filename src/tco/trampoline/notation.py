"""`@trampolined`: a function whose calls are steps, and whose `yield` runs another step."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from types import GeneratorType
from typing import Any, ParamSpec, TypeVar, overload

from tco.trampoline.nodes import CALL, LOOPING_CALL
from tco.trampoline.printing import brief_repr, not_callable
from tco.trampoline.steps import Step, Trampoline, call_of
from tco.trampoline.tail_yields import tail_yields

P = ParamSpec("P")
T = TypeVar("T")


@overload
def trampolined(function: Callable[P, Generator[Any, Any, Trampoline[T]]]) -> Callable[P, Trampoline[T]]: ...
@overload
def trampolined(function: Callable[P, Generator[Any, Any, Trampoline[T] | T]]) -> Callable[P, Trampoline[T]]: ...
@overload
def trampolined(function: Callable[P, Trampoline[T]]) -> Callable[P, Trampoline[T]]: ...
def trampolined(function: Callable[..., Any]) -> Callable[..., Trampoline[Any]]:
    """Make a function return a `Trampoline` of its body, in which `value = yield step` runs another step.

    The step's error is raised at the `yield`. `return step` and `return (yield step)` need no memory.
    """
    if isinstance(function, staticmethod | classmethod):
        return type(function)(trampolined(function.__func__))
    if not callable(function):
        raise not_callable("@trampolined", function)
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"@trampolined can't run the async function {brief_repr(function)}: use @tco or @stacksafe")

    describe = _describer(function) if inspect.isgeneratorfunction(function) else _deferrer(function)
    return functools.update_wrapper(describe, function)


def _describer(function: Callable[..., Any]) -> Callable[..., Trampoline[Any]]:
    """The stand-in for a generator function, which describes each call of it."""
    kind = LOOPING_CALL if hasattr(function, "__code__") and tail_yields(function.__code__) else CALL

    def describe(*args: Any, **kwargs: Any) -> Trampoline[Any]:
        step = Step()
        step._kind = kind
        step._function = function
        step._args = args
        step._kwargs = kwargs
        return step

    return describe


def _deferrer(function: Callable[..., Any]) -> Callable[..., Trampoline[Any]]:
    """The stand-in for any other function, which puts each call of it off until the run."""
    wraps_a_generator = inspect.isgeneratorfunction(inspect.unwrap(function))

    def defer(*args: Any, **kwargs: Any) -> Trampoline[Any]:
        def start() -> Trampoline[Any]:
            result = function(*args, **kwargs)
            if wraps_a_generator and type(result) is GeneratorType:
                return call_of(iter, result)
            return result if type(result) is Step else Trampoline.done(result)

        return Trampoline.defer(start)

    return defer
