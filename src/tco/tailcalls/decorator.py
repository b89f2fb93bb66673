"""`@tco`: choose a backend, build the function, and warn or refuse."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from functools import cache, partial, partialmethod, singledispatchmethod
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal, TypeVar, overload

from tco.core.discovery import functions_in, is_generated_method, rewrite_modules, warn_if_unfinished
from tco.core.flags import CO_ASYNC_GENERATOR
from tco.core.functions import FunctionMaker, replace_functions
from tco.core.marks import origin_of, protection_of
from tco.core.memo import ByIdentity, once
from tco.core.verdicts import ASYNC_GENERATOR, Refusal, TailCallError, TailCallWarning
from tco.tailcalls.backends import VARIABLE, options_for
from tco.tailcalls.complaints import FirstCallCheck, check_strict, useless_decorator_warning
from tco.tailcalls.runtime.plans import Options, Plan, is_decorated

Target = TypeVar("Target")
Backend = Literal["auto", "bytecode", "ast", "off"]

_ABSENT: Any = object()
_HOLD_FUNCTIONS = singledispatchmethod, partialmethod
"""Members that can't be built anew, so their functions get new code in place."""

# `os.environ.get` takes longer than all the rest of a decoration, for a variable that isn't set.
_ENVIRONMENT, _VARIABLE = vars(os.environ)["_data"], os.environ.encodekey(VARIABLE)
_last_makers: ByIdentity[tuple[object, FunctionMaker]] = ByIdentity()
"""For a code whose decoration is no more than making a function: its last settings, and what makes that."""
_last_maker = _last_makers.entries.get


@overload
def tco(target: Target, /, *, strict: bool = False, backend: Backend = "auto", history: int = 0) -> Target: ...
@overload
def tco(*, strict: bool = False, backend: Backend = "auto", history: int = 0) -> Callable[[Target], Target]: ...
def tco(target: Any = _ABSENT, /, *, strict: bool = False, backend: Backend = "auto", history: int = 0) -> Any:
    """Run the tail calls of a function, or of each function of a class or a module, in constant stack.

    Args:
        strict: raise `TailCallError` if a recursive call would use stack.
        backend: "bytecode", "ast", or "auto" for the first of them that can serve.
        history: how many of the last eliminated calls to show under an escaping exception.
    """
    # A nested function is decorated again at each call of its parent, so that path is kept short.
    settings = _ENVIRONMENT.get(_VARIABLE), backend, history, strict
    if type(target) is FunctionType:
        known = _last_maker(id(target.__code__))
        if known:
            (last_settings, maker), code = known
            if last_settings == settings and type(history) is int and code() is not None:
                return maker.like(target, target.__closure__)
    options = options_for(os.environ.get(VARIABLE), backend, history, strict)
    if type(target) is FunctionType and options.backends:
        target, complaint = _decorate_function(target, options, settings)
        if complaint:
            warnings.warn(complaint, TailCallWarning, stacklevel=2)
        return target
    if target is _ABSENT:
        return partial(tco, strict=strict, backend=backend, history=history)
    inner = target.__func__ if type(target) in (staticmethod, classmethod) else target
    if type(inner) is not FunctionType and not isinstance(target, type | ModuleType):
        raise TypeError(
            f"@tco needs a Python function or a class or module, not {type(inner).__name__!r}: {_advice(inner)}"
        )
    if not options.backends:
        return target

    complaints: list[str | None] = []

    def decorate(function: FunctionType) -> FunctionType:
        decorated, complaint = _decorate_function(function, options, None)
        complaints.append(complaint)
        return decorated

    if isinstance(target, type):
        complaints += _decorate_class(target, options)
    elif isinstance(target, ModuleType):
        complaints += _decorate_module(target, options)
        warn_if_unfinished(target, "tco", stacklevel=2)
    else:
        target = replace_functions(target, decorate)
    for complaint in filter(None, complaints):
        warnings.warn(complaint, TailCallWarning, stacklevel=2)
    return target


def _advice(target: object) -> str:
    if hasattr(target, "__wrapped__") or isinstance(target, property | partial) or hasattr(target, "__func__"):
        return "put @tco directly on the `def`, under any other decorator"
    if isinstance(target, str):
        return "import the module, and pass that"
    if callable(target):
        return "put it on a function, written with `def` or `lambda`, that calls this"
    return "give options by keyword, as in @tco(strict=True)"


def _decorate_function(function: FunctionType, options: Options, settings: object) -> tuple[FunctionType, str | None]:
    """A function with its tail calls eliminated, or as it was if that is refused, and what to warn of."""
    try:
        recipe = _recipe(function, options)
    except Refusal as refusal:
        return function, _refused(function, options, refusal)
    decorated = recipe.decorate(function, None)
    if recipe.is_new:
        recipe.complaint, recipe.is_new = useless_decorator_warning(decorated, recipe.plan), False
    if not (recipe.complaint or options.strict or origin_of(function.__code__)):
        _last_makers.set(function.__code__, (settings, recipe.maker))
    return decorated, recipe.complaint


class _Batch:
    """Decorates the functions of a class or a module. Most don't recur, so few refusals are worth a warning.

    Mutable state: `_used_names`, those that the functions mention, and `_refusals`.
    """

    def __init__(self, options: Options, owner: type | None) -> None:
        self._options, self._owner = options, owner
        self._used_names: set[str] = set()
        self._refusals: dict[FunctionType, Refusal] = {}

    def replacement(self, function: FunctionType) -> FunctionType:
        return self._attempt(
            function, function, lambda: _recipe(function, self._options).decorate(function, self._owner)
        )

    def new_code(self, function: FunctionType) -> CodeType:
        """Code for a function that stays where it is. It has no cell to know itself by, so only its copies jump."""

        def rewrite() -> CodeType:
            code = _entry(function.__code__, self._options, knows_itself=False)
            protection = protection_of(function.__code__)
            rewritten = FunctionType(code, function.__globals__, closure=function.__closure__)
            if protection:
                protection.protect(rewritten)
            return rewritten.__code__

        return self._attempt(function, function.__code__, rewrite)

    def complaints(self) -> list[str]:
        refusals = self._refusals.items()
        return [
            _refused(function, self._options, why)
            for function, why in refusals
            if _is_named_in(self._used_names, function)
        ]

    def _attempt(self, function: FunctionType, unchanged: Target, rewrite: Callable[[], Target]) -> Target:
        self._used_names.update(function.__code__.co_names)
        if is_decorated(function) or (self._owner and not _is_written_for(self._owner, function)):
            return unchanged
        if is_generated_method(function):  # No tail call leads to one, so a rewrite would only slow it down.
            return unchanged
        try:
            return rewrite()
        except Refusal as refusal:
            self._refusals[function] = refusal
            return unchanged


def _decorate_class(owner: type, options: Options) -> list[str]:
    batch, own = _Batch(options, owner), dict(vars(owner))
    decorate = cache(batch.replacement)  # Two names for one method stay that.
    members = {name: replace_functions(member, decorate) for name, member in own.items()}
    registered = [held for member in own.values() if type(member) in _HOLD_FUNCTIONS for held in functions_in(member)]
    new_codes = {function: batch.new_code(function) for function in registered}
    complaints = batch.complaints()
    for name, member in members.items():
        if member is not own[name]:
            type.__setattr__(owner, name, member)
    for function, code in new_codes.items():
        if code is not function.__code__:
            function.__code__ = code
    return complaints


def _decorate_module(module: ModuleType, options: Options) -> list[str]:
    batch = _Batch(options, None)
    for function in rewrite_modules([module], batch.new_code):
        if options.strict and is_decorated(function):
            check_strict(function, options, None, defined=True)
    return batch.complaints()


def _is_named_in(names: set[str], method: FunctionType) -> bool:
    own = method.__name__
    return own in names or (own.startswith("__") and any(name.endswith(own) for name in names))


def _is_written_for(owner: type, method: FunctionType) -> bool:
    """Whether a method was written in a class or its module.

    `enum` and `typing` put functions of their own in a class, and later compare them by identity.
    """
    is_inside = method.__code__.co_qualname.startswith(f"{owner.__qualname__}.")
    return is_inside or method.__globals__.get("__name__") == owner.__module__


def _refused(function: FunctionType, options: Options, refusal: Refusal) -> str:
    message = f"@tco leaves `{function.__qualname__}` unchanged: {refusal}"
    if options.strict:
        raise TailCallError(message) from None
    return message


def _entry(code: CodeType, options: Options, knows_itself: bool) -> CodeType:
    if code.co_flags & CO_ASYNC_GENERATOR:
        raise Refusal(f"{ASYNC_GENERATOR.cause}; {ASYNC_GENERATOR.fix}")
    return options.entry(code, knows_itself)


def _recipe(function: FunctionType, options: Options) -> _Recipe:
    return once(function.__code__, options, _Recipe, function.__code__, options)


class _Recipe:
    """What the closures of one code have in common: a nested function is decorated again at each call of its parent.

    Mutable state: `is_new` and `complaint`, which a decoration sets, and `_is_checked`.
    """

    is_new = True
    complaint: str | None = None
    _is_checked = False

    def __init__(self, code: CodeType, options: Options) -> None:
        entry = _entry(code, options, knows_itself=True)
        self.plan: Plan = entry.co_consts[-1]
        self._own_cells = len(self.plan.code.co_freevars)
        self.maker = FunctionMaker(entry, knows_itself=len(entry.co_freevars) > self._own_cells)
        self._protection = protection_of(code)
        self._options = options

    def decorate(self, function: FunctionType, owner: type | None) -> FunctionType:
        decorated = self.maker.like(function, (function.__closure__ or ())[: self._own_cells])
        if self._options.strict:
            self._check(decorated, owner)
        if self._protection:
            self._protection.protect(decorated)
        return decorated

    def _check(self, decorated: FunctionType, owner: type | None) -> None:
        waiting = self.plan.waiting_checks
        if waiting or not self._is_checked:
            check_strict(decorated, self._options, owner, defined=False)
            alive = [check for check in waiting if isinstance(check, FirstCallCheck) and check.function()]
            waiting[:] = *alive, FirstCallCheck(decorated, self._options, owner)
            self._is_checked = True
