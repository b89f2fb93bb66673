"""`@stacksafe`: any recursion, at any depth.

At decoration, `targets` and `imports` find the functions, and `protect` starts each with a depth check: one of the
`templates`, assembled by `prologue` and put in by `splice`. That `check` reads the interpreter's own `counters`.

A call that fails it asks its `guard`, and `calls` then runs a copy of the function on one of the `loans`: more frames,
in place. Past the recursion limit, a function's `self_calls` go on an `explicit` stack, which `unrolled` runs. A
generator runs behind a `relay`, which skips the levels of mere `delegation`. Only when the C stack is short does a loan
move to one of the `segments`. `hidden` keeps the frames of all this from the program's sight.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, TypeVar, overload

from tco.core.discovery import functions_in
from tco.deep.guard import MAX_DEPTH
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
        renew(holder, "target", max_depth)
        target = holder["target"]
    if isinstance(target, ModuleType):
        from tco.deep.imports import protect_package

        protect_package(target.__name__, max_depth, also=[target])
    elif isinstance(target, type):
        protect_class(target, max_depth)
    elif functions := functions_in(target):
        protect_functions(functions, max_depth)
    else:
        raise TypeError(
            f"@stacksafe needs a Python function, a class or a module, not {type(target).__name__!r}: {_advice(target)}"
        )
    return target


def _advice(target: object) -> str:
    if isinstance(target, str):
        return "import the module, and pass that"
    if callable(target):
        return "apply it to a Python function that the recursion passes through, or to that function's class"
    return "give options by keyword, as in @stacksafe(max_depth=10_000)"
