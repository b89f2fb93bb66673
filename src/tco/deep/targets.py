"""Finding the Python functions that an object, a class or a module holds, and protecting them in place."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from tco.core.discovery import functions_of_class, replace_if_unshared, rewrite_modules
from tco.deep.guard import MAX_DEPTH, Settings
from tco.deep.protect import protected


def protect_functions(functions: Iterable[FunctionType], settings: Settings) -> None:
    for function in functions:
        code = protected(function.__code__, settings)
        if code is not function.__code__ and not _is_ours(function):
            function.__code__ = code


def protect_class(owner: type, settings: Settings) -> None:
    """A visitor recurs in the methods that it inherits. Other classes share those, so they get no limit of its own."""
    protect_functions(functions_of_class(owner), settings)
    for base in owner.__mro__[1:-1]:
        protect_functions(functions_of_class(base), Settings(MAX_DEPTH))


def protect_modules(modules: list[ModuleType], settings: Settings) -> None:
    """Every function that was defined in them, wherever it is kept now."""
    rewrite_modules(modules, partial(_protected_code, settings=settings))


def renew(holder: dict[str, Any], name: str, settings: Settings) -> None:
    replace_if_unshared(holder, name, partial(_protected_code, settings=settings))


def _protected_code(function: FunctionType, settings: Settings) -> CodeType:
    return function.__code__ if _is_ours(function) else protected(function.__code__, settings)


def _is_ours(function: FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).startswith("tco.")
