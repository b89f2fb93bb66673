"""Finding the Python functions that an object, a class or a module holds. This runs none of the user's code."""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from tco.core.functions import with_code
from tco.core.marks import origin_of

_UNSHARED = 3
"""The holder's reference, a variable's and an argument's. Without the GIL a count may be a huge mark instead."""
_HOLDERS = {
    (MethodType, staticmethod, classmethod): ("__func__",),
    (property,): ("fget", "fset", "fdel"),
    (partial,): ("func",),
}


def functions_in(target: object) -> list[FunctionType]:
    """What a callable or descriptor is, or wraps, from the outside in."""
    found: list[FunctionType] = []
    seen, waiting = set(), [target]
    while waiting:
        each = waiting.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        kind = type(each)
        marks = ("__get__", "__call__") if each is target and not issubclass(kind, type) else ("__get__",)
        if type(each) is FunctionType:
            found.append(each)
        waiting += (
            getattr(each, name) for kinds, names in _HOLDERS.items() if issubclass(kind, kinds) for name in names
        )
        if type(each) is FunctionType and "dispatch" in vars(each):  # From `functools.singledispatch`.
            waiting += getattr(vars(each).get("registry"), "values", tuple)()
        if callable(each) and "__wrapped__" in _attributes(each):
            waiting.append(_attributes(each)["__wrapped__"])
        elif kind is not FunctionType and any(name in vars(base) for base in kind.__mro__ for name in marks):
            waiting += filter(callable, _attributes(each).values())  # Such as `cached_property`, or a memoiser.
    return found


def functions_of_class(owner: type) -> Iterator[FunctionType]:
    """Its own, and those of the classes that are defined in it."""
    for name, member in list(vars(owner).items()):
        if not issubclass(type(member), type):
            yield from functions_in(member)
        elif member.__qualname__ == f"{owner.__qualname__}.{name}":
            yield from functions_of_class(member)


def rewrite_modules(modules: list[ModuleType], new_code: Callable[[FunctionType], CodeType]) -> list[FunctionType]:
    """Give new code to every function that was defined in some modules, wherever it is kept now. Return them."""
    namespaces = {id(vars(module)): vars(module) for module in modules}
    classes: dict[int, type] = {}
    for namespace in namespaces.values():
        for name in [name for name, value in list(namespace.items()) if _is_defined_in(namespaces, value)]:
            replace_if_unshared(namespace, name, new_code)
        classes |= {id(value): value for value in list(namespace.values()) if issubclass(type(value), type)}
    for owner in classes.values():
        replace_unshared_methods(
            owner, lambda each: new_code(each) if _is_defined_in(namespaces, each) else each.__code__
        )
    found = {each for each in gc.get_objects() if type(each) is FunctionType}
    for namespace in (
        namespaces.values() if gc.get_freeze_count() else ()
    ):  # It doesn't list what `gc.freeze` has hidden.
        for value in list(namespace.values()):
            found.update(functions_of_class(value) if issubclass(type(value), type) else functions_in(value))
    own = [each for each in found if _is_defined_in(namespaces, each)]
    for function in own:
        if (code := new_code(function)) is not function.__code__:
            function.__code__ = code
    return own


def replace_if_unshared(
    holder: dict[str, Any] | _Members, name: str, new_code: Callable[[FunctionType], CodeType]
) -> None:
    """Replace a function by a copy with new code, if nothing but `holder` has it and so could tell.

    From 3.13, calls to a function whose code was assigned to are never specialised again.
    """
    function = holder.get(name)
    if type(function) is not FunctionType or origin_of(function.__code__) or weakref.getweakrefcount(function):
        return
    if _UNSHARED < sys.getrefcount(function) < 1 << 30:  # This only saves making the copy.
        return
    code = new_code(function)
    if code is not function.__code__:
        original = weakref.ref(function)
        holder[name] = with_code(function, code, function.__closure__ or ())
        del function
        holder[name] = original() or holder.get(name)


def replace_unshared_methods(owner: type, new_code: Callable[[FunctionType], CodeType]) -> None:
    """The same for a class's plain methods."""
    members = _Members(owner)
    with suppress(TypeError):  # Its metaclass is written in C, and has its own way to set attributes.
        for name in [name for name, member in vars(owner).items() if type(member) is FunctionType]:
            replace_if_unshared(members, name, new_code)


class _Members:
    """A class's namespace, written to behind the back of its metaclass."""

    def __init__(self, owner: type) -> None:
        self.get = vars(owner).get
        self._owner = owner

    def __setitem__(self, name: str, member: object) -> None:
        type.__setattr__(self._owner, name, member)


def _is_defined_in(namespaces: dict[int, Any], value: object) -> bool:
    return type(value) is FunctionType and id(value.__globals__) in namespaces


def _attributes(holder: object) -> Any:
    """A proxy may answer for `__dict__` with code of its own."""
    descriptor = next((vars(base)["__dict__"] for base in type(holder).__mro__ if "__dict__" in vars(base)), None)
    return descriptor.__get__(holder) if isinstance(descriptor, GetSetDescriptorType | MemberDescriptorType) else {}
