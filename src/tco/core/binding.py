"""Which parameter each argument of a call goes to."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.core.functions import nested_in
from tco.core.verdicts import Shape


def parameters(code: CodeType) -> tuple[str, ...]:
    """The names of a function's parameters, in the frame's order: positional, keyword-only, `*args`, `**kwargs`."""
    count = code.co_argcount + code.co_kwonlyargcount
    if code.co_flags & CO_VARARGS:
        count += 1
    if code.co_flags & CO_VARKEYWORDS:
        count += 1
    return code.co_varnames[:count]


class Placement(NamedTuple):
    """Where the arguments of a call go, as far as that can be told without the function's defaults."""

    receivers: list[str]
    """The parameter that takes each argument, in written order."""
    surplus: int
    """How many more positional arguments follow, for `*args`."""
    missing: list[str]
    """The parameters left to their defaults."""


def place(code: CodeType, shape: Shape) -> Placement | None:
    """Match a call's arguments to a function's parameters.

    None for a wrong call, and for one that feeds `**kwargs`, or feeds `*args` and has keywords.
    """
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    receivers = [*named[: min(shape.positional, code.co_argcount)], *shape.keywords]
    surplus = max(0, shape.positional - code.co_argcount)
    if surplus and (shape.keywords or not code.co_flags & CO_VARARGS):
        return None
    if len(set(receivers)) < len(receivers) or not set(shape.keywords) <= set(named[code.co_posonlyargcount :]):
        return None
    return Placement(receivers, surplus, [name for name in named if name not in receivers])


class Binder:
    """Makes functions that take the same arguments as some code, and return all its parameters as a tuple.

    Python does the binding, so a wrong call raises its own TypeError, in the caller's frame.
    """

    def __init__(self, code: CodeType) -> None:
        self._written = code
        self._plain: FunctionType | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Binder, (self._written,)

    def may_accept(self, shape: Shape, is_bound: bool = False) -> bool:
        """Whether a call could be right, given enough defaults."""
        code = self._written
        fits = place(code, shape.with_receiver(is_bound))
        return bool(fits or code.co_flags & (CO_VARARGS | CO_VARKEYWORDS))

    def like(self, function: FunctionType) -> FunctionType:
        """A binder with the name and the defaults that `function` has now."""
        plain = self._plain
        if plain is None:
            plain = self._plain = FunctionType(_returning_parameters(self._written), {"__name__": function.__module__})
        defaults, keyword_defaults, name = function.__defaults__, function.__kwdefaults__, function.__qualname__
        if defaults is None and keyword_defaults is None and name == plain.__qualname__:
            return plain
        # A new one each time: this object is a constant of some code, where defaults would never be collected.
        binder = FunctionType(plain.__code__, plain.__globals__, None, defaults)
        binder.__kwdefaults__ = keyword_defaults
        binder.__qualname__ = name
        return binder


def _returning_parameters(code: CodeType) -> CodeType:
    names = parameters(code)
    listed = "".join(f"p{number}," for number in range(len(names)))
    (template,) = nested_in(compile(f"lambda {listed}: ({listed})", __file__, "eval"))
    return template.replace(
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_varnames=names,
        co_argcount=code.co_argcount,
        co_posonlyargcount=code.co_posonlyargcount,
        co_kwonlyargcount=code.co_kwonlyargcount,
        co_flags=template.co_flags | code.co_flags & (CO_VARARGS | CO_VARKEYWORDS),
    )
