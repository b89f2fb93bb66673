"""What a callee, as written, means right now. This runs none of the user's code."""

from __future__ import annotations

import builtins
import functools
import types
from collections import deque
from collections.abc import Mapping
from functools import partial, singledispatchmethod
from io import StringIO
from itertools import repeat
from operator import is_
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from tco.core.callees import Callee, Operation
from tco.core.functions import contents_of

_LOOKUPS = (Operation.SUBSCRIPT,), ("get", Operation.CALL)
"""The steps that take an entry from a table: `table[key]` and `table.get(key)`."""
_MOST_ENTRIES = 256
"""A larger table counts as unknown, which bounds the time that one callee takes."""
_MOST_LAYERS = 100
"""Wrappers are followed no further, since a callable may wrap itself."""
_NO_KEYWORDS: dict[str, Any] = {}
_PARTIAL = vars(partial)
_PLACEHOLDER = getattr(functools, "Placeholder", None)
"""From 3.14, what a `partial` has in place of an argument that its call gives."""
BUILT_IN_RECEIVERS = (str, list, dict, set, deque, bytes, tuple, int, float, bytearray, StringIO)
_BUILT_IN_METHODS = {name for kind in BUILT_IN_RECEIVERS for name in vars(kind)}


def resolve_callee(function: FunctionType, callee: Callee, owner: type | None = None) -> list[object]:
    """What a call reaches: the function behind a name or attribute, or behind each entry of a table.

    It is empty if that can't be told. `owner` is the class of a method whose class has no name yet.
    """
    values = _values(function, callee, owner)
    return [function_behind(value.__func__ if type(value) is classmethod else value) for value in values]


def function_behind(callee: Any) -> Any:
    """What is left of a callable without its methods, `partial`s and instances with `__call__`."""
    function, _, _ = unwrap(callee)
    return function


def unwrap(callee: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The function behind a callable, with the arguments and the keywords that the callable adds to a call."""
    arguments: tuple[Any, ...] = ()
    keywords = _NO_KEYWORDS
    layers = 0
    while (kind := type(callee)) is not FunctionType and layers < _MOST_LAYERS:
        if kind is MethodType:
            callee, arguments = callee.__func__, (callee.__self__, *arguments) if arguments else (callee.__self__,)
        elif kind is partial and not (arguments and placeholders_in(callee.args)):
            keywords = callee.keywords | keywords if keywords else callee.keywords
            callee, arguments = callee.func, callee.args + arguments
        elif kind is staticmethod:
            callee = callee.__func__
        elif callee is (callee := plainer_callable(callee)):
            break
        layers += 1
    return callee, arguments, keywords


def placeholders_in(arguments: tuple[Any, ...]) -> int:
    """How many of a `partial`'s arguments are gaps that its call fills."""
    return sum(map(is_, arguments, repeat(_PLACEHOLDER))) if _PLACEHOLDER else 0


def plainer_callable(callee: Any) -> Any:
    """What means the same as an instance with `__call__`: mostly a bound method. Anything else is given back."""
    kind = type(callee)
    if kind is FunctionType or kind is MethodType:
        return callee
    call = special_method(kind, "__call__")
    how = type(call)
    if how is FunctionType:
        return MethodType(call, callee)
    if call is _PARTIAL["__call__"] and kind is not partial:
        function, arguments, keywords = (_PARTIAL[name].__get__(callee) for name in ("func", "args", "keywords"))
        return partial(function, *arguments, **keywords)
    is_descriptor = how is staticmethod or how is classmethod or how is singledispatchmethod
    return call.__get__(callee, kind) if is_descriptor and type(_wrapped_by(call)) is FunctionType else callee


def _wrapped_by(descriptor: Any) -> object:
    return descriptor.func if type(descriptor) is singledispatchmethod else descriptor.__func__


def looks_built_in(callee: Callee) -> bool:
    """Whether a callee is spelled as a method of a string, number, container or file."""
    return callee.attribute in _BUILT_IN_METHODS


def is_class_or_built_in(callee: object) -> bool:
    """Whether a callee is a class or a built-in function. A built-in method is not: it holds its receiver."""
    if type(callee) is BuiltinFunctionType:
        return type(callee.__self__) is ModuleType
    return issubclass(type(callee), type)


def class_namespaces(kind: type) -> list[Mapping[str, Any]]:
    """The attributes of a class and of each base, whatever its metaclass would answer."""
    return [*map(_namespace_of, _bases_of(kind))]


_namespace_of, _bases_of = vars(type)["__dict__"].__get__, vars(type)["__mro__"].__get__


def special_method(kind: type, name: str) -> Any:
    """What Python finds when it looks a method up on a class alone, or None."""
    namespace = _namespace_of(kind)
    if name in namespace:
        return namespace[name]
    for base in _bases_of(kind):
        namespace = _namespace_of(base)
        if name in namespace:
            return namespace[name]
    return None


def _values(function: FunctionType, callee: Callee, owner: type | None) -> list[object]:
    """The objects that a callee may evaluate to, or none if that can't be told."""
    root, steps = callee
    for lookup in _LOOKUPS:
        if steps[-len(lookup) :] == lookup:
            tables = _values(function, Callee(root, steps[: -len(lookup)]), owner)
            return [entry for table in tables for entry in entries_of(table)]
    if callee.attribute:
        holders = _values(function, callee.holder, owner)
        return [value for holder in holders for value in _attribute(holder, _spellings(function, callee.attribute))]
    return _variable(function, root, owner) if root and not steps else []


def _variable(function: FunctionType, name: str, owner: type | None) -> list[object]:
    code = function.__code__
    for spelling in _spellings(function, name):
        if spelling in code.co_varnames or spelling in code.co_cellvars:
            is_receiver = code.co_argcount and name == code.co_varnames[0] and name in ("self", "cls")
            return ([owner] if owner else _class_of(function)) if is_receiver else []
        if spelling in code.co_freevars:
            assert function.__closure__
            return contents_of(function.__closure__[code.co_freevars.index(spelling)])
        for namespace in function.__globals__, vars(builtins):
            if dict.__contains__(namespace, spelling):
                return _unless_lazy([dict.__getitem__(namespace, spelling)])
    return []


def _spellings(function: FunctionType, name: str) -> list[str]:
    """The names that a name in a function may be stored under. A private one gets its class's name in front."""
    if not name.startswith("__") or name.endswith("__"):
        return [name]
    return [*(f"_{scope.lstrip('_')}{name}" for scope in reversed(function.__code__.co_qualname.split("."))), name]


def _class_of(function: FunctionType) -> list[object]:
    """The class that a method's qualified name leads to, as a list of one or none."""
    outermost, *inner = function.__code__.co_qualname.split(".")
    found: list[object] = [dict.get(function.__globals__, outermost)] if inner else []
    for name in inner[:-1]:
        found = [value for holder in found for value in _attribute(holder, [name])]
    return [value for value in found if issubclass(type(value), type)]


def _attribute(holder: Any, spellings: list[str]) -> list[object]:
    if type(holder) is ModuleType:
        namespaces: list[Mapping[str, Any]] = [vars(holder)]
    elif issubclass(type(holder), type):
        namespaces = class_namespaces(holder)
    else:
        return []
    return _unless_lazy([namespace[name] for name in spellings for namespace in namespaces if name in namespace][:1])


def _unless_lazy(found: list[object]) -> list[object]:
    """Some values without the imports that haven't run yet (from 3.15), whose meaning can't be told."""
    return [value for value in found if type(value) is not getattr(types, "LazyImportType", None)]


def entries_of(table: Any) -> list[object]:
    """What a small dict, list or tuple holds."""
    kind = type(table)
    if not (kind is dict or kind is list or kind is tuple) or len(table) > _MOST_ENTRIES:
        return []
    return list(table.values() if kind is dict else table)
