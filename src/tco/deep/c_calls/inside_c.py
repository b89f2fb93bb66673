"""Covering a callable that recurs inside C.

This module has no `__future__` import, which `compile` and `eval` would inherit.
"""

import __future__

import builtins
import sys
from functools import partial, update_wrapper
from typing import Any

from tco.deep.c_calls.large_stacks import on_large_stack
from tco.deep.c_calls.room import AnyCallable

_FUTURE_FLAGS = __future__.annotations.compiler_flag | __future__.barry_as_FLUFL.compiler_flag


class Covered:
    """The mark of a function that this module has made."""


class _NeverBound(partial[Any]):
    """A function that, like a built-in one, gets no `self` when it is an attribute of a class."""

    __qualname__: str

    def __reduce__(self) -> Any:
        return self.__qualname__

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self


def is_covered(function: object) -> bool:
    return type(getattr(function, "__dict__", {}).get("_stacksafe")) is Covered


def like(original: AnyCallable, wrapper: AnyCallable) -> AnyCallable:
    """Give a wrapper the name and documentation of what it covers, and mark it."""
    if not hasattr(type(original), "__get__"):
        wrapper = _NeverBound(wrapper)
    update_wrapper(wrapper, original, updated=())
    vars(wrapper)["_stacksafe"] = Covered()
    return wrapper


def at_any_depth(function: AnyCallable, max_depth: int) -> AnyCallable:
    """A function that does what a callable does, however deeply that recurs inside C."""
    if function is compile:
        return like(function, _compiling(max_depth))
    if function is eval or function is exec:
        return like(function, _executing(function, max_depth))
    return like(function, on_large_stack(function, max_depth))


def _compiling(max_depth: int) -> AnyCallable:
    """`compile`, with the features of its real caller."""
    deep_compile = on_large_stack(builtins.compile, max_depth)

    def compile(
        source: Any, filename: Any, mode: str, flags: int = 0, dont_inherit: bool = False, *more: Any, **named: Any
    ) -> Any:
        inherited = 0 if dont_inherit else sys._getframe(1).f_code.co_flags & _FUTURE_FLAGS
        return deep_compile(source, filename, mode, flags | inherited, True, *more, **named)

    return compile


def _executing(function: AnyCallable, max_depth: int) -> AnyCallable:
    """`eval` or `exec`, with the variables and features of its real caller. Only the compiling is covered."""
    deep_compile = on_large_stack(compile, max_depth)

    def execute(source: Any, /, globals: Any = None, locals: Any = None, **named: Any) -> Any:
        caller = sys._getframe(1)
        if globals is None:
            globals, locals = caller.f_globals, caller.f_locals if locals is None else locals
        if isinstance(source, str | bytes):
            text = _unindented(source) if function is eval else source
            source = deep_compile(text, "<string>", function.__name__, caller.f_code.co_flags & _FUTURE_FLAGS, True)
        return function(source, globals, locals, **named)

    return execute


def _unindented(source: str | bytes) -> str | bytes:
    return source.lstrip(" \t") if isinstance(source, str) else source.lstrip(b" \t")
