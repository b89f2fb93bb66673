"""`@trampolined`: a function whose calls are steps, and whose `yield` runs another step."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Generator
from types import CodeType, FunctionType, GeneratorType
from typing import Any, ParamSpec, TypeVar, overload

from tco.core.functions import FunctionMaker
from tco.core.marks import origin_of
from tco.core.verdicts import Refusal
from tco.trampoline.steps import GeneratorCall, LoopingCall, Trampoline, as_step, call_of, not_callable, show
from tco.trampoline.tail_yields import tail_yields

P = ParamSpec("P")
T = TypeVar("T")

_MAKERS: dict[int, FunctionMaker | None] = {}  # By the id of a live code object.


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

    describe = _describer(function) if inspect.isgeneratorfunction(function) else _deferrer(function)
    own = vars(describe).copy()  # The function may have copied another's, by `functools.wraps`.
    functools.update_wrapper(describe, function)
    vars(describe).update(own)
    return describe


def _describer(function: Callable[..., Any]) -> Callable[..., Trampoline[Any]]:
    """What stands for a generator function."""

    def describe(*args: Any, **kwargs: Any) -> Trampoline[Any]:
        step = kind()
        step._function = body
        step._args = args
        step._kwargs = kwargs
        return step

    body = _quicker(function, describe.__code__)
    loops = hasattr(function, "__code__") and tail_yields(function.__code__) and tail_yields(body.__code__)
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


def _quicker(function: Callable[..., Any], describer: CodeType) -> Callable[..., Any]:
    """A private copy of a generator function with `shortcuts`, or the function itself where there can be none."""
    if type(function) is not FunctionType or origin_of(code := function.__code__):
        return function
    if id(code) not in _MAKERS:
        from tco.trampoline.shortcuts import with_shortcuts

        try:
            _MAKERS[id(code)] = FunctionMaker(with_shortcuts(code, describer))
        except Refusal:
            _MAKERS[id(code)] = None
        weakref.finalize(code, _MAKERS.pop, id(code), None).atexit = False
    maker = _MAKERS[id(code)]
    return maker.like(function, function.__closure__ or ()) if maker else function
