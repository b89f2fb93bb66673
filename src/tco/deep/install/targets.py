"""Protecting in place the Python functions that an object, a class or a module holds."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from tco.core.discovery import functions_of_class, replace_if_unshared, rewrite_modules
from tco.deep.install.protect import Protector
from tco.deep.limits import MAX_DEPTH


def protect_functions(functions: Iterable[FunctionType], max_depth: int) -> None:
    protector = Protector(max_depth)
    for function in functions:
        if (code := protector.code_for(function)) is not function.__code__:
            function.__code__ = code


def protect_class(owner: type, max_depth: int) -> None:
    """A visitor recurs in the methods that it inherits. Other classes share those, so they get no limit of its own."""
    protect_functions(functions_of_class(owner), max_depth)
    for base in owner.__mro__[1:-1]:
        protect_functions(functions_of_class(base), MAX_DEPTH)


def protect_modules(modules: list[ModuleType], max_depth: int) -> None:
    """Protect every function that was defined in them, wherever it is kept now."""
    rewrite_modules(modules, Protector(max_depth).code_for)


def renew(holder: dict[str, Any], name: str, max_depth: int) -> None:
    """Replace a function by a protected one, if nothing else holds it."""
    replace_if_unshared(holder, name, Protector(max_depth).code_for)
