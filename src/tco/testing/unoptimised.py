"""`original`: a function with no optimisation anywhere beneath it.

It runs a copy of the compiler's code in which each callee first passes through `route`, which answers with such a copy
of that callee. A copy has the real globals and cells, and lives for one call. Nothing is switched on or off, so other
threads see no change, and a generator stays unoptimised whenever it is resumed.

Known gap: a call that Python makes by itself, as for an operator or a property, has no callee to route.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial, reduce
from importlib import import_module
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any, TypeVar, cast

from tco.core.discovery import functions_in
from tco.core.flags import CO_OPTIMIZED
from tco.core.functions import for_short_lives, with_code
from tco.core.marks import Origin, origin_of, original_code
from tco.core.memo import once
from tco.core.verdicts import Refusal

Function = TypeVar("Function", bound=Callable[..., Any])

_Cache = type(lru_cache(len))
_ITERATING = (itertools.dropwhile, itertools.filterfalse, itertools.starmap, itertools.takewhile)
_CALLS_ITS_FIRST = {id(builtin) for builtin in (filter, map, operator.call, reduce, *_ITERATING)}
_CALLS_ITS_KEY = {id(builtin) for builtin in (itertools.groupby, max, min, sorted)}


def original(function: Function, /) -> Function:
    """`function` as it runs without `@tco` and `@stacksafe`, and likewise all that it calls."""
    if isinstance(function, type) or not callable(function):
        given = "a class: pass one of its methods" if isinstance(function, type) else repr(type(function).__name__)
        raise TypeError(f"original needs a function or a method, not {given}")
    copy = route(function)
    if isinstance(function, FunctionType):
        copy = with_code(function, copy.__code__, copy.__closure__ or ())  # With its annotations and attributes.
    return cast(Function, copy)


def route(callee: Any) -> Any:
    """What to call in place of `callee`. This runs none of the user's code."""
    kind = type(callee)
    if kind is FunctionType:
        return _copy(callee)
    if kind is MethodType:
        return MethodType(route(callee.__func__), callee.__self__)
    if id(callee) in _CALLS_ITS_FIRST or id(callee) in _CALLS_ITS_KEY:
        return partial(_call_with_callback, callee)
    if kind is BuiltinFunctionType:
        if type(callee.__self__) is _Cache:
            return getattr(_private_cache(callee.__self__), callee.__name__)
        return partial(_call_with_callback, callee) if callee.__qualname__ == "list.sort" else callee
    if kind is partial:
        return partial(route(callee.func), *callee.args, **callee.keywords)
    if kind is staticmethod:
        return route(callee.__func__)
    if kind is _Cache:
        return _private_cache(callee)
    call = _special(kind, "__call__")
    if type(call) is FunctionType:
        return MethodType(_copy(call), callee)
    if call is vars(type)["__call__"] and not issubclass(callee, type):
        is_python = type(_special(callee, "__init__")) is FunctionType or type(callee.__new__) is FunctionType
        return partial(_construct, callee) if is_python else callee
    return callee


class _Routed(Origin):
    """Marks code whose calls pass through `route`."""


def _copy(function: FunctionType) -> FunctionType:
    """A function like this one that runs its routed code."""
    code = function.__code__
    module = function.__globals__.get("__name__")
    is_machinery = type(module) is str and module.startswith("tco.") and not module.startswith("tco.trampoline")
    if is_machinery or type(origin_of(code)) is _Routed:
        return function
    routed = once(code, _Routed, partial(_routed, code))
    cells = (function.__closure__ or ())[: len(routed.co_freevars)]
    copy = FunctionType(routed, function.__globals__, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy


def _routed(code: CodeType) -> CodeType:
    """The compiler's code with its calls routed. Nested functions are too, since C may call them, as a sort key."""
    code = routed = original_code(code)
    for backend in ("bytecode", "ast") if code.co_flags & CO_OPTIMIZED else ():
        with suppress(Refusal, ImportError):
            routed = import_module(f"tco.tailcalls.{backend}.routing").route_calls(code, route)
            break
    return _marked(routed, code)


def _marked(routed: CodeType, code: CodeType) -> CodeType:
    """`routed`, and all code within it, with its origin. What a backend has left alone is routed now."""
    inner = (constant for constant in code.co_consts if type(constant) is CodeType)
    constants = list(routed.co_consts)
    for place, constant in enumerate(constants):
        if type(constant) is CodeType:
            written = next(inner)
            constants[place] = _routed(constant) if constant is written else _marked(constant, written)
    return for_short_lives(routed.replace(co_consts=(*constants, _Routed(code))))


def _special(kind: type, name: str) -> Any:
    """Look up a special method as Python does, without running a descriptor or a metaclass's hook."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def _call_with_callback(builtin: Any, /, *args: Any, **kwargs: Any) -> Any:
    if args and id(builtin) in _CALLS_ITS_FIRST:
        args = route(args[0]), *args[1:]
    elif "key" in kwargs:
        kwargs["key"] = route(kwargs["key"])
    return builtin(*args, **kwargs)


def _construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What calling a class does."""
    instance = route(kind.__new__)(kind, *args, **kwargs)
    if kind in type(instance).__mro__:
        initialiser = _special(type(instance), "__init__")
        if hasattr(type(initialiser), "__get__"):
            initialiser = initialiser.__get__(instance, type(instance))
        result = route(initialiser)(*args, **kwargs)
        if result is not None:
            raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return instance


def _private_cache(cache: Any) -> Any:
    """A twin of a cache around a decorated function, since the cache calls optimised code and holds its results."""
    if not any(origin_of(layer.__code__) for layer in functions_in(cache)):
        return cache
    owner, twin = vars(cache).get("_tco_twin", (None, None))
    if owner is not cache:  # `functools.wraps` copies attributes.
        twin = lru_cache(**cache.cache_parameters())(route(cache.__wrapped__))
        cache._tco_twin = cache, twin
    return twin
