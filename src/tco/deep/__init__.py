"""`@stacksafe`: any recursion, at any depth.

At decoration, `targets` and `imports` find the functions, and `protect` starts each with a depth check: one of the
`templates`, assembled by `prologue` and put in by `splice`. At run time that check asks the `gauge`. A call that is too
deep goes to its `guard`, which makes one of the `hops` to the fresh stacks of `segments`, and there runs a copy of the
function: as it is, behind a `relay` if it can be suspended, or with the `explicit` stack that `unrolled` runs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, TypeVar, overload

from tco.core.discovery import functions_in
from tco.deep.gauge import start_afresh
from tco.deep.guard import MAX_DEPTH, Settings
from tco.deep.targets import protect_class, protect_functions, renew

Target = TypeVar("Target")

_ABSENT: Any = object()


@overload
def stacksafe(target: Target, /, *, max_depth: int = MAX_DEPTH) -> Target: ...
@overload
def stacksafe(*, max_depth: int = MAX_DEPTH) -> Callable[[Target], Target]: ...
def stacksafe(target: Any = _ABSENT, /, *, max_depth: int = MAX_DEPTH) -> Any:
    """Let a function, or each function of a class, module or package, recur to any depth.

    The target is changed in place, and returned.

    Args:
        max_depth: how many protected calls may be open at once. One more raises RecursionError.
    """
    if type(max_depth) is not int or max_depth < 1:
        raise ValueError(f"max_depth must be a number of calls, 1 or more, not {max_depth!r}")
    if target is _ABSENT:
        return partial(stacksafe, max_depth=max_depth)
    if type(target) is FunctionType:
        holder = {"target": target}
        del target
        renew(holder, "target", Settings(max_depth, alone=True))
        target = holder["target"]
    if isinstance(target, ModuleType):
        from tco.deep.imports import protect_package

        protect_package(target.__name__, max_depth, also=[target])
    elif isinstance(target, type):
        protect_class(target, Settings(max_depth))
    elif functions := functions_in(target):
        protect_functions(functions, Settings(max_depth, alone=True))
    else:
        raise TypeError(
            f"@stacksafe needs a Python function, a class or a module, not {type(target).__name__!r}: {_advice(target)}"
        )
    start_afresh()
    return target


def _advice(target: object) -> str:
    if isinstance(target, str):
        return "import the module, and pass that"
    if callable(target):
        return "apply it to a Python function that the recursion passes through, or to that function's class"
    return "give options by keyword, as in @stacksafe(max_depth=10_000)"
