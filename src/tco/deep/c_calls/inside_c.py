"""Callables that recur inside C, where there is no function to put a depth check in.

A call is first made in place. If it runs out of stack, it is made again on a large one. A call that can't safely be
made twice goes to the large stack at once.

This module has no `__future__` import, which `compile` and `eval` would inherit.
"""

import __future__

import builtins
import gc
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial, reduce, update_wrapper
from types import ModuleType
from typing import Any

from tco.assembler.versions import C_CALLS_COUNT
from tco.deep.c_calls.helper_thread import call_on_large_stack, with_frames
from tco.deep.check.hidden import hidden
from tco.deep.check.state import USUAL_LIMIT, thread

AnyCallable = Callable[..., Any]

_HAS_EFFECTS = print, next, setattr, delattr, __import__, operator.call, operator.setitem, operator.delitem
_ONLY_LOOK = frozenset(f"__{name}__" for name in ("repr", "str", "eq", "ne", "lt", "le", "gt", "ge", "contains"))
_MOST_IN_PLACE = 3 * USUAL_LIMIT
_PLAIN_DATA = frozenset([type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset])
_FUTURE_FLAGS = reduce(
    operator.or_, (getattr(__future__, name).compiler_flag for name in ("annotations", "barry_as_FLUFL"))
)


class Covered:
    """The mark of a function that this module has made."""


def is_covered(function: object) -> bool:
    return type(getattr(function, "__dict__", {}).get("_stacksafe")) is Covered


def like(original: AnyCallable, wrapper: AnyCallable) -> AnyCallable:
    update_wrapper(wrapper, original, updated=())
    vars(wrapper)["_stacksafe"] = Covered()
    return wrapper


def at_any_depth(function: AnyCallable, max_depth: int) -> AnyCallable:
    """A function that does what a callable written in C does."""
    if function is compile:
        return like(function, _compiling(max_depth))
    if function is eval or function is exec:
        return like(function, _executing(function, max_depth))
    if function is hash:
        return like(function, _hashing(max_depth))
    if _has_effects(function):
        return like(
            function, lambda *given, **named: call_on_large_stack(partial(function, *given, **named), max_depth)
        )
    again = retrying(function, max_depth)

    @hidden
    def call(*given: Any, **named: Any) -> Any:
        for each in (*given, *named.values()) if named else given:
            if type(each) not in _PLAIN_DATA and _is_used_up(type(each)):
                return call_on_large_stack(partial(function, *given, **named), max_depth)
        return again(*given, **named)

    return like(function, call)


def retrying(function: AnyCallable, max_depth: int) -> AnyCallable:
    """For a function that may be called a second time."""
    attempt = within_the_c_stack(function)

    @hidden
    def call(*given: Any, **named: Any) -> Any:
        try:
            return attempt(*given, **named)
        except Exception as error:
            if not ran_out_of_stack(error):
                raise
        return call_on_large_stack(partial(function, *given, **named), max_depth)

    return call


def ran_out_of_stack(error: BaseException) -> bool:
    """cloudpickle raises an error of its own from it."""
    return isinstance(error, RecursionError) or isinstance(error.__cause__, RecursionError)


def within_the_c_stack(function: AnyCallable) -> AnyCallable:
    """On 3.11 a raised recursion limit lets C run off its stack, so the call gets only the usual number of frames."""
    if not C_CALLS_COUNT:
        return function

    @hidden
    def call(*given: Any, **named: Any) -> Any:
        if sys.getrecursionlimit() <= _MOST_IN_PLACE:
            return function(*given, **named)
        return with_frames(thread.lift + _MOST_IN_PLACE, partial(function, *given, **named))

    return call


def _has_effects(function: AnyCallable) -> bool:
    """Whether a call that fails may already have changed something. A method is taken to, unless it only looks."""
    owner = getattr(function, "__self__", None)
    if hasattr(function, "__objclass__") or not isinstance(owner, ModuleType | type | None):
        return getattr(function, "__name__", "") not in _ONLY_LOOK
    return getattr(function, "__module__", "") == "_heapq" or any(function is each for each in _HAS_EFFECTS)


def _is_used_up(kind: type) -> bool:
    """Whether a call may leave such an argument changed: an iterator or a file."""
    return issubclass(kind, Iterator) or hasattr(kind, "write") or hasattr(kind, "read")


def _compiling(max_depth: int) -> AnyCallable:
    again = retrying(builtins.compile, max_depth)

    def compile(
        source: Any, filename: Any, mode: str, flags: int = 0, dont_inherit: bool = False, *more: Any, **named: Any
    ) -> Any:
        inherited = 0 if dont_inherit else sys._getframe(1).f_code.co_flags & _FUTURE_FLAGS
        return again(source, filename, mode, flags | inherited, True, *more, **named)

    return compile


def _executing(function: AnyCallable, max_depth: int) -> AnyCallable:
    """Source is compiled apart. Running it has effects, so that is done once, in place."""
    again = retrying(compile, max_depth)

    def execute(source: Any, /, globals: Any = None, locals: Any = None, **named: Any) -> Any:
        frame = sys._getframe(1)
        if globals is None:
            globals, locals = frame.f_globals, frame.f_locals if locals is None else locals
        if isinstance(source, str | bytes):
            source = source.lstrip(" \t" if isinstance(source, str) else b" \t") if function is eval else source  # type: ignore[arg-type]
            source = again(source, "<string>", function.__name__, frame.f_code.co_flags & _FUTURE_FLAGS, True)
        return function(source, globals, locals, **named)

    return execute


def _hashing(max_depth: int) -> AnyCallable:
    """Hashing nested tuples never raises: it runs off the stack. So their depth is measured first."""
    again = retrying(hash, max_depth)

    def deep_hash(value: Any, /) -> Any:
        level = [value]
        for _ in range(USUAL_LIMIT):
            level = [*{id(each): each for each in level if isinstance(each, tuple)}.values()]
            if not level:
                return again(value)
            level = gc.get_referents(*level)
        return call_on_large_stack(partial(hash, value), max_depth)

    return deep_hash
