"""`@trampolined`: a function whose calls are steps, and whose `yield` runs another step."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from types import GeneratorType
from typing import Any, ParamSpec, TypeVar, overload

from tco.trampoline.steps import Call, LoopingCall, Trampoline, as_step, call_of, not_callable, show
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
        raise TypeError(f"@trampolined can't run the async function {show(function)}: use @tco or @stacksafe")

    if inspect.isgeneratorfunction(function):
        loops = hasattr(function, "__code__") and tail_yields(function.__code__)
        kind: type[Call] = LoopingCall if loops else Call

        def describe(*args: Any, **kwargs: Any) -> Trampoline[Any]:
            step = kind()
            step._function = function
            step._args = args
            step._kwargs = kwargs
            return step

    else:
        wraps_a_generator = inspect.isgeneratorfunction(inspect.unwrap(function))

        def describe(*args: Any, **kwargs: Any) -> Trampoline[Any]:
            def start() -> Trampoline[Any]:
                result = function(*args, **kwargs)
                return call_of(iter, result) if wraps_a_generator and type(result) is GeneratorType else as_step(result)

            return Trampoline.defer(start)

    return functools.wraps(function)(describe)
