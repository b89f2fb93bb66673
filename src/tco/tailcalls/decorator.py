"""`@tco`: choose a backend, build the function, and warn or refuse."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Callable
from functools import cache, partial
from types import CellType, FunctionType
from typing import Any, Literal, TypeVar, overload

from tco.core.flags import CO_ASYNC_GENERATOR
from tco.core.functions import FunctionMaker, replace_functions
from tco.core.marks import protection_of
from tco.core.memo import once
from tco.core.verdicts import ASYNC_GENERATOR, Refusal, TailCallError, TailCallWarning
from tco.tailcalls.backends import VARIABLE, options_for
from tco.tailcalls.diagnosis import check_strict, futility, is_decorated
from tco.tailcalls.runtime.plans import Options, Plan

Target = TypeVar("Target")
Backend = Literal["auto", "bytecode", "ast", "off"]

_ABSENT: Any = object()


@overload
def tco(target: Target, /, *, strict: bool = False, backend: Backend = "auto", history: int = 0) -> Target: ...
@overload
def tco(*, strict: bool = False, backend: Backend = "auto", history: int = 0) -> Callable[[Target], Target]: ...
def tco(target: Any = _ABSENT, /, *, strict: bool = False, backend: Backend = "auto", history: int = 0) -> Any:
    """Run the tail calls of a function, or of each method of a class, in constant stack.

    Args:
        strict: raise `TailCallError` if a recursive call would use stack.
        backend: "bytecode", "ast", or "auto" for the first of them that can serve.
        history: how many of the last eliminated calls to show under an escaping exception.
    """
    options = options_for(os.environ.get(VARIABLE), backend, history, strict)
    if type(target) is FunctionType and options.backends:
        target, complaint = _decorate_function(target, options)
        if complaint:
            warnings.warn(complaint, TailCallWarning, stacklevel=2)
        return target
    if target is _ABSENT:
        return partial(tco, strict=strict, backend=backend, history=history)
    inner = target.__func__ if type(target) in (staticmethod, classmethod) else target
    if type(inner) is not FunctionType and not isinstance(target, type):
        raise TypeError(f"@tco needs a Python function or a class, not {type(inner).__name__!r}: {_advice(inner)}")
    if not options.backends:
        return target

    complaints: list[str | None] = []

    def decorate(function: FunctionType) -> FunctionType:
        decorated, complaint = _decorate_function(function, options)
        complaints.append(complaint)
        return decorated

    if isinstance(target, type):
        complaints += _decorate_class(target, options)
    else:
        target = replace_functions(target, decorate)
    for complaint in filter(None, complaints):
        warnings.warn(complaint, TailCallWarning, stacklevel=2)
    return target


def _advice(target: object) -> str:
    if hasattr(target, "__wrapped__") or isinstance(target, property | partial) or hasattr(target, "__func__"):
        return "put @tco directly on the `def`, under any other decorator"
    if callable(target):
        return "put it on a function, written with `def` or `lambda`, that calls this"
    return "give options by keyword, as in @tco(strict=True)"


def _decorate_function(function: FunctionType, options: Options) -> tuple[FunctionType, str | None]:
    """The function to use, and what to warn of."""
    try:
        recipe = once(function.__code__, options, _Recipe, function, options)
    except Refusal as refusal:
        return function, _refused(function, options, refusal)
    decorated = recipe.decorate(function, None)
    if recipe.is_new:
        recipe.complaint, recipe.is_new = futility(decorated, options), False
    return decorated, recipe.complaint


def _decorate_class(owner: type, options: Options) -> list[str]:
    """Most methods don't recur, so only one that can't be rewritten and that a method calls is worth a warning."""
    used_names: set[str] = set()
    refusals: dict[FunctionType, Refusal] = {}

    @cache  # Two names for one method stay that.
    def decorate(method: FunctionType) -> FunctionType:
        used_names.update(method.__code__.co_names)
        try:
            if is_decorated(method) or not _is_written_for(owner, method):
                return method
            return once(method.__code__, options, _Recipe, method, options).decorate(method, owner)
        except Refusal as refusal:
            refusals[method] = refusal
            return method

    members = {name: replace_functions(member, decorate) for name, member in list(vars(owner).items())}
    complaints = [_refused(each, options, why) for each, why in refusals.items() if _is_named_in(used_names, each)]
    for name, member in members.items():
        if member is not vars(owner)[name]:
            type.__setattr__(owner, name, member)
    return complaints


def _is_named_in(names: set[str], method: FunctionType) -> bool:
    own = method.__name__
    return own in names or (own.startswith("__") and any(name.endswith(own) for name in names))


def _is_written_for(owner: type, method: FunctionType) -> bool:
    """`enum` and `typing` put functions of their own in a class, and later compare them by identity."""
    is_inside = method.__code__.co_qualname.startswith(f"{owner.__qualname__}.")
    return is_inside or method.__globals__.get("__name__") == owner.__module__


def _refused(function: FunctionType, options: Options, refusal: Refusal) -> str:
    message = f"@tco leaves `{function.__qualname__}` unchanged: {refusal}"
    if options.strict:
        raise TailCallError(message) from None
    return message


class _Recipe:
    """What the closures of one code have in common: a nested function is decorated again at each call of its parent."""

    is_new = True
    complaint: str | None = None

    def __init__(self, function: FunctionType, options: Options) -> None:
        code = function.__code__
        if code.co_flags & CO_ASYNC_GENERATOR:
            raise Refusal(f"{ASYNC_GENERATOR.cause}; {ASYNC_GENERATOR.fix}")
        entry = options.entry(code, knows_itself=True)
        self._plan: Plan = entry.co_consts[-1]
        self._own_cells = len(self._plan.code.co_freevars)
        self._knows_itself = len(entry.co_freevars) > self._own_cells
        self._plan.lasting |= self._knows_itself  # It then waits for the collector anyway.
        self._awaits_checks = options.strict
        self._maker = FunctionMaker(entry)
        self._options = options

    def decorate(self, function: FunctionType, owner: type | None) -> FunctionType:
        cells = (function.__closure__ or ())[: self._own_cells]
        if self._knows_itself:
            itself = CellType()
            decorated = itself.cell_contents = self._maker.like(function, (*cells, itself))
        else:
            decorated = self._maker.like(function, cells)
        if self._awaits_checks or self._plan.unchecked:
            check_strict(decorated, self._options, owner, defined=False)
            waiting = [
                each for each in self._plan.unchecked or () if isinstance(each, _FirstCallCheck) and each.function()
            ]
            self._plan.unchecked = [*waiting, _FirstCallCheck(decorated, self._options, owner)]
            self._awaits_checks = False
        if protection := protection_of(function.__code__):
            protection.protect(decorated)
        return decorated


class _FirstCallCheck:
    """By the first call, partners and outer decorators are in place. Plans are constants of code, so this is weak."""

    def __init__(self, function: FunctionType, options: Options, owner: type | None) -> None:
        self.function = weakref.ref(function)
        self._options = options
        self._owner = owner and weakref.ref(owner)

    def __call__(self) -> None:
        if function := self.function():
            check_strict(function, self._options, self._owner() if self._owner else None, defined=True)
