"""`stacksafe` itself: deciding what kind of target it has been given."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeVar, overload

from tco.core.discovery import functions_in, warn_if_unfinished
from tco.core.verdicts import TailCallWarning
from tco.deep.check import state  # noqa: F401  # It maps the main stack, before the program can limit its memory.
from tco.deep.limits import MAX_DEPTH

Target = TypeVar("Target")

_ABSENT: Any = object()
_IMMUTABLE_TYPE = 1 << 8
"""The flag of a class that is written in C."""
_SERIALISERS = "json", "pickle", "_pickle", "cloudpickle", "cloudpickle.cloudpickle"


@overload
def stacksafe(target: Target, /, *, max_depth: int = MAX_DEPTH) -> Target: ...
@overload
def stacksafe(*, max_depth: int = MAX_DEPTH) -> Callable[[Target], Target]: ...
def stacksafe(target: Any = _ABSENT, /, *, max_depth: int = MAX_DEPTH) -> Any:
    """Let a function, or each function of a class, module or package, recur to any depth.

    The target is changed in place, and returned. A callable that is written in C can't be, so a new one is returned.

    Args:
        max_depth: how many protected calls may be open at once. One more raises RecursionError.
    """
    if type(max_depth) is not int or max_depth < 1:
        raise ValueError(f"max_depth must be a number of calls, an int of 1 or more, not {max_depth!r}")
    if target is _ABSENT:
        return partial(stacksafe, max_depth=max_depth)
    holder = {"target": target}
    del target  # A function that nothing else holds can be replaced, which is quicker to call than one that is changed.
    try:
        return _protect(holder, max_depth)
    except ImportError:
        if sys.is_finalizing():  # What is missing can't be imported any more. The target still works as it was written.
            return holder["target"]
        raise


@cache
def _targets() -> ModuleType:
    """That module loads the assembler, so it waits for the first decoration. It is kept for any that comes at exit."""
    from tco.deep.install import targets

    return targets


def _protect(holder: dict[str, Any], max_depth: int) -> Any:
    if (cover := _cover(holder["target"], max_depth)) is not None:
        return cover
    _targets().renew(holder, "target", max_depth)
    target = holder["target"]
    if isinstance(target, ModuleType):
        from tco.deep.install.imports import protect_package

        protect_package(target.__name__, max_depth, also=[target])
        warn_if_unfinished(target, "stacksafe", stacklevel=3)
        _warn_of_compiled(target)
    elif isinstance(target, type) and not target.__flags__ & _IMMUTABLE_TYPE:
        _targets().protect_class(target, max_depth)
    elif functions := functions_in(target):
        _targets().protect_functions(functions, max_depth)
    elif type(target) is partial:
        return partial(stacksafe(target.func, max_depth=max_depth), *target.args, **target.keywords)
    elif callable(target) and not functions_in(type(target).__call__):
        from tco.deep.c_calls.inside_c import at_any_depth

        return at_any_depth(target, max_depth)
    else:
        raise TypeError(
            f"@stacksafe needs a function, a class or a module, not {type(target).__name__!r}: {_advice(target)}"
        )
    return target


def _cover(target: object, max_depth: int) -> object:
    """For a function of `json` or a pickling library, which hands its recursion to C. None for anything else."""
    if type(target) not in (FunctionType, BuiltinFunctionType) or target.__module__ not in _SERIALISERS:
        return None
    from tco.deep.c_calls import inside_c, serialisers

    if target.__module__ == "json":
        stacksafe(sys.modules["json"], max_depth=max_depth)
        return target
    return target if inside_c.is_covered(target) else serialisers.cover_of(target, max_depth)


def _warn_of_compiled(module: ModuleType) -> None:
    from tco.deep.install.imports import complaint_about_compiled

    if complaint := complaint_about_compiled(module):
        warnings.warn(complaint, TailCallWarning, stacklevel=4)


def _advice(target: object) -> str:
    if isinstance(target, str):
        return "import the module, and pass that"
    if callable(target):
        return "apply it to a Python function that the recursion passes through, or to that function's class"
    return "pass its class, or give options by keyword, as in @stacksafe(max_depth=10_000)"
