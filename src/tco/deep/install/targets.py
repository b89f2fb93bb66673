"""Finding the Python functions that an object, a class or a module holds, and protecting them in place."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from tco.core.discovery import functions_of_class, replace_if_unshared, rewrite_modules
from tco.core.frames import is_ours
from tco.deep.install.protect import protected
from tco.deep.limits import MAX_DEPTH


def protect_functions(functions: Iterable[FunctionType], max_depth: int) -> None:
    for function in functions:
        if (code := _protected_code(function, max_depth)) is not function.__code__:
            function.__code__ = code


def protect_class(owner: type, max_depth: int) -> None:
    """A visitor recurs in the methods that it inherits. Other classes share those, so they get no limit of its own."""
    protect_functions(functions_of_class(owner), max_depth)
    for base in owner.__mro__[1:-1]:
        protect_functions(functions_of_class(base), MAX_DEPTH)


def protect_modules(modules: list[ModuleType], max_depth: int) -> None:
    """Every function that was defined in them, wherever it is kept now."""
    rewrite_modules(modules, partial(_protected_code, max_depth=max_depth))


def renew(holder: dict[str, Any], name: str, max_depth: int) -> None:
    replace_if_unshared(holder, name, partial(_protected_code, max_depth=max_depth))


def _protected_code(function: FunctionType, max_depth: int) -> CodeType:
    return function.__code__ if is_ours(function.__code__) else protected(function.__code__, max_depth)
