"""Copying function objects, and finding the functions that a descriptor holds."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import CellType, CodeType, FunctionType
from typing import Any


def with_code(function: FunctionType, code: CodeType, closure: tuple[CellType, ...]) -> FunctionType:
    """A function that is like `function` in all but its code and closure."""
    return FunctionMaker(code).like(function, closure)


class FunctionMaker:
    """Makes functions by a `def`, since from 3.13 calls to one that `FunctionType` made are never specialised."""

    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._definers: dict[int, CodeType] = {}

    def like(self, function: FunctionType, closure: tuple[CellType, ...]) -> FunctionType:
        defaults = function.__defaults__ or ()
        definer = self._definers.get(len(defaults)) or self._definer(len(defaults))
        copy: FunctionType = FunctionType(definer, function.__globals__, None, None, closure)(*defaults)
        if function.__kwdefaults__ is not None:
            copy.__kwdefaults__ = function.__kwdefaults__
        copy.__name__, copy.__qualname__ = function.__name__, function.__qualname__
        copy.__module__, copy.__doc__ = function.__module__, function.__doc__
        if annotate := getattr(function, "__annotate__", None):
            copy.__annotate__ = annotate  # type: ignore[attr-defined,unused-ignore]
        elif function.__annotations__:
            copy.__annotations__.update(function.__annotations__)
        if type_parameters := getattr(function, "__type_params__", None):
            copy.__type_params__ = type_parameters  # type: ignore[attr-defined,unused-ignore]
        if function.__dict__:
            copy.__dict__.update(function.__dict__)
        return copy

    def _definer(self, defaults: int) -> CodeType:
        template = _template(len(self._code.co_freevars), defaults)
        constants = tuple(self._code if type(each) is CodeType else each for each in template.co_consts)
        return self._definers.setdefault(defaults, template.replace(co_consts=constants))


def replace_functions(member: Any, replace: Callable[[FunctionType], FunctionType]) -> Any:
    """A class's member, with each Python function that it is or holds replaced."""
    kind = type(member)
    if kind is FunctionType:
        return replace(member)
    if kind is staticmethod or kind is classmethod:
        inner = replace_functions(member.__func__, replace)
        if inner is member.__func__:
            return member
        replaced = kind(inner)
        vars(replaced).update(vars(member))
        return replaced
    if kind is property:
        parts = (property.getter, member.fget), (property.setter, member.fset), (property.deleter, member.fdel)
        for copy_with, accessor in parts:
            if accessor is not None:  # Given None, some releases of 3.11 lose a reference to it, and later abort.
                member = copy_with(member, replace_functions(accessor, replace))
    return member


@cache
def _template(cells: int, defaults: int) -> CodeType:
    """The code of a function that takes some defaults, and defines a function with those and with its own closure."""
    free = "".join(f"cell{number:06}," for number in range(cells))
    given = ",".join(f"default{number}" for number in range(defaults))
    passed = ",".join(f"default{number}=default{number}" for number in range(defaults))
    code = compile(f"lambda {free}: lambda {given}: lambda {passed}: ({free})", __file__, "eval")
    for _ in range(2):
        (code,) = [each for each in code.co_consts if isinstance(each, CodeType)]
    return code
