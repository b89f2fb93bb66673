"""What a callee, as written, means right now. This runs none of the user's code, and only ever guides a guess."""

from __future__ import annotations

import builtins
from collections import deque
from contextlib import suppress
from io import StringIO
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

_LOOKUPS = ("[...]", ".get(...)")
_MOST_ENTRIES = 256
_BUILT_IN_METHODS = {name for kind in (str, bytes, int, list, dict, set, deque, StringIO) for name in vars(kind)}


def meanings(function: FunctionType, callee: str, owner: type | None = None) -> list[object]:
    """The object that a name or attribute holds, or each entry of a table. Empty if that can't be told."""
    for lookup in _LOOKUPS:
        if callee.endswith(lookup):
            tables = meanings(function, callee.removesuffix(lookup), owner)
            return [_function_in(entry) for table in tables for entry in _entries(table)]
    name, *attributes = callee.split(".")
    found = _variable(function, name, owner) if attributes or name not in function.__code__.co_varnames else []
    for attribute in attributes:
        found = [value for holder in found for value in _attribute(holder, _spellings(function, attribute))]
    return [_function_in(value) for value in found]


def looks_built_in(callee: str) -> bool:
    """Whether it is spelled as a method of a string, number, container or file."""
    return "." in callee and callee.rpartition(".")[2] in _BUILT_IN_METHODS


def is_class_or_built_in(callee: object) -> bool:
    """A built-in method doesn't count: it holds its receiver."""
    if type(callee) is BuiltinFunctionType:
        return type(callee.__self__) is ModuleType
    return issubclass(type(callee), type)


def _variable(function: FunctionType, name: str, owner: type | None) -> list[object]:
    code = function.__code__
    for spelling in _spellings(function, name):
        if spelling in code.co_varnames or spelling in code.co_cellvars:
            is_receiver = code.co_argcount and name == code.co_varnames[0] and name in ("self", "cls")
            return ([owner] if owner else _class_of(function)) if is_receiver else []
        if spelling in code.co_freevars:
            assert function.__closure__
            with suppress(ValueError):
                return [function.__closure__[code.co_freevars.index(spelling)].cell_contents]
            return []
        for namespace in function.__globals__, vars(builtins):
            if dict.__contains__(namespace, spelling):
                return [dict.__getitem__(namespace, spelling)]
    return []


def _spellings(function: FunctionType, name: str) -> list[str]:
    """A private name is stored under its class's name, which the source leaves out."""
    if not name.startswith("__") or name.endswith("__"):
        return [name]
    return [*(f"_{scope.lstrip('_')}{name}" for scope in reversed(function.__code__.co_qualname.split("."))), name]


def _class_of(function: FunctionType) -> list[object]:
    outermost, *inner = function.__code__.co_qualname.split(".")
    found: list[object] = [dict.get(function.__globals__, outermost)] if inner else []
    for name in inner[:-1]:
        found = [value for holder in found for value in _attribute(holder, [name])]
    return [each for each in found if issubclass(type(each), type)]


def _attribute(holder: Any, spellings: list[str]) -> list[object]:
    if type(holder) is ModuleType:
        namespaces = [vars(holder)]
    elif issubclass(type(holder), type):
        namespaces = [vars(type)["__dict__"].__get__(base) for base in vars(type)["__mro__"].__get__(holder)]
    else:
        return []
    return [namespace[name] for name in spellings for namespace in namespaces if name in namespace][:1]


def _entries(table: Any) -> list[object]:
    if type(table) not in (dict, list, tuple) or len(table) > _MOST_ENTRIES:
        return []
    return list(table.values() if type(table) is dict else table)


def _function_in(value: Any) -> object:
    kind = type(value)
    return value.__func__ if kind is MethodType or kind is staticmethod or kind is classmethod else value
