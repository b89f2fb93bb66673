"""Copying function objects, and finding the functions that code or a descriptor holds."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import CellType, CodeType, FunctionType
from typing import Any

from tco.core.flags import CO_METHOD, CO_NESTED

Closure = tuple[CellType, ...] | None

_DEFERS_ANNOTATIONS = hasattr(lambda: None, "__annotate__")
_HAS_TYPE_PARAMETERS = hasattr(lambda: None, "__type_params__")


def with_code(function: FunctionType, code: CodeType, closure: tuple[CellType, ...]) -> FunctionType:
    """A function that is like `function` in all but its code and closure."""
    return FunctionMaker(code).like(function, closure)


def nested_in(code: CodeType) -> list[CodeType]:
    """The code of the functions and classes that are defined directly in some code."""
    return [constant for constant in code.co_consts if type(constant) is CodeType]


def for_short_lives(code: CodeType) -> CodeType:
    """Code for functions that are made for one call, and that only frames may come to hold.

    A free-threaded build doesn't count frames' references to a function unless it is nested and no method. Such a
    function lingers until a collection, and 3.14.7 corrupts memory if a traceback outlives its other references.
    """
    return code.replace(co_flags=(code.co_flags | CO_NESTED) & ~CO_METHOD)


class FunctionMaker:
    """Makes functions by a `def`, since from 3.13 calls to one that `FunctionType` made are never specialised.

    With `knows_itself`, the code's last free variable holds the new function, and a closure leaves that cell out.
    """

    def __init__(self, code: CodeType, knows_itself: bool = False) -> None:
        self._code, self._knows_itself = code, knows_itself
        self._name, self._qualified_name = code.co_name, code.co_qualname
        self._definers: dict[int, CodeType] = {}
        self._usual_definer: CodeType | None = None

    def make(self, namespace: dict[str, Any], defaults: tuple[Any, ...], closure: Closure) -> FunctionType:
        definer = self._definers.get(len(defaults)) or self._definer(len(defaults))
        function: FunctionType = FunctionType(definer, namespace, None, None, closure)(*defaults)
        return function

    def like(self, function: FunctionType, closure: Closure) -> FunctionType:
        """A function with this code, and with the name, defaults and attributes of another.

        Reading an attribute of a function is slow, and writing one slower, so this does as little as it can.
        """
        defaults = function.__defaults__
        if defaults or not self._usual_definer:
            copy = self.make(function.__globals__, defaults or (), closure)
            self._usual_definer = self._definers.get(0)
        else:
            copy = FunctionType(self._usual_definer, function.__globals__, None, None, closure)()
        if function.__kwdefaults__ is not None:
            copy.__kwdefaults__ = function.__kwdefaults__
        if function.__name__ is not self._name or function.__qualname__ is not self._qualified_name:
            copy.__name__, copy.__qualname__ = function.__name__, function.__qualname__
        if function.__module__ is not copy.__module__ or function.__doc__ is not copy.__doc__:
            copy.__module__, copy.__doc__ = function.__module__, function.__doc__
        if _DEFERS_ANNOTATIONS and (annotate := function.__annotate__):  # type: ignore[attr-defined,unused-ignore]
            copy.__annotate__ = annotate  # type: ignore[attr-defined,unused-ignore]
        elif annotations := function.__annotations__:
            copy.__annotations__ = annotations.copy()
        if _HAS_TYPE_PARAMETERS and (generics := function.__type_params__):  # type: ignore[attr-defined,unused-ignore]
            copy.__type_params__ = generics  # type: ignore[attr-defined,unused-ignore]
        if function.__dict__:
            copy.__dict__.update(function.__dict__)
        return copy

    def _definer(self, defaults: int) -> CodeType:
        cells = self._code.co_freevars[:-1] if self._knows_itself else self._code.co_freevars
        template = _template(len(cells), defaults, self._knows_itself)
        constants = tuple(self._code if type(constant) is CodeType else constant for constant in template.co_consts)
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
def _template(cells: int, defaults: int, knows_itself: bool) -> CodeType:
    """The code of a function that takes some defaults, and defines a function with those and with its own closure."""
    free = "".join(f"cell{number:06}," for number in range(cells))
    given = ",".join(f"default{number}" for number in range(defaults))
    passed = ",".join(f"default{number}=default{number}" for number in range(defaults))
    function = f"(itself := lambda {passed}: ({free} itself))" if knows_itself else f"lambda {passed}: ({free})"
    (cell_owner,) = nested_in(compile(f"lambda {free}: lambda {given}: {function}", __file__, "eval"))
    (definer,) = nested_in(cell_owner)
    return definer


def contents_of(cell: CellType) -> list[object]:
    """A cell's value, or nothing if it is empty."""
    try:
        return [cell.cell_contents]
    except ValueError:
        return []
