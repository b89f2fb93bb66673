"""`@trampolined`: a function whose calls are steps, and whose `yield` runs another step."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from types import GeneratorType
from typing import Any, ParamSpec, TypeVar, overload

from tco.trampoline.copies import quick_body
from tco.trampoline.steps import GeneratorCall, LoopingCall, Trampoline, as_step, brief_repr, call_of, not_callable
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
    own = vars(describe).copy()  # The function may have copied another's, by `functools.wraps`.
    functools.update_wrapper(describe, function)
    vars(describe).update(own)
    return describe


def _describer(function: Callable[..., Any]) -> Callable[..., Trampoline[Any]]:
    """What stands for a generator function."""

    def describe(*args: Any, **kwargs: Any) -> Trampoline[Any]:
        step = kind()
        step._function = function
        step._body = body
        step._args = args
        step._kwargs = kwargs
        return step

    body = quick_body(function, describe.__code__)
    loops = hasattr(function, "__code__") and tail_yields(function.__code__)
    if loops and body:
        tail_yields(body.copy.__code__)  # The interpreter looks only in its cache.
    kind: type[GeneratorCall] = LoopingCall if loops else GeneratorCall
    vars(describe)["_trampolined_body"] = body
    return describe


def _deferrer(function: Callable[..., Any]) -> Callable[..., Trampoline[Any]]:
    """What stands for any other function."""
    wraps_a_generator = inspect.isgeneratorfunction(inspect.unwrap(function))

    def defer(*args: Any, **kwargs: Any) -> Trampoline[Any]:
        def start() -> Trampoline[Any]:
            result = function(*args, **kwargs)
            return call_of(iter, result) if wraps_a_generator and type(result) is GeneratorType else as_step(result)

        return Trampoline.defer(start)

    return defer
