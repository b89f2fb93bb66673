"""`@tco`: choose a backend, build the function, and warn or refuse."""

from __future__ import annotations

import sys
import warnings
import weakref
from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType
from typing import Any, Literal, TypeVar, overload

from tco.backends import backends_named
from tco.calls import ASYNC_GENERATOR, Refusal, TailCallError, TailCallWarning
from tco.diagnosis import check_strict, futility
from tco.functions import replace_functions, with_code
from tco.runtime.plans import CO_ASYNC_GENERATOR, Options, Plan, once, origin_of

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
    options = Options(backends_named(backend), history, strict)
    if type(history) is not int or history < 0:
        raise ValueError(f"history must be a number of calls, 0 or more, not {history!r}")
    if target is _ABSENT:
        return partial(tco, strict=strict, backend=backend, history=history)
    inner = target.__func__ if type(target) in (staticmethod, classmethod) else target
    if type(inner) is not FunctionType and not isinstance(target, type):
        raise TypeError(f"@tco needs a Python function or a class, not {type(inner).__name__!r}: {_advice(inner)}")
    if not options.backends:
        return target

    complaints: list[str] = []
    if target is inner and type(target) is FunctionType:
        target = _decorate_function(options, complaints, target)
    elif isinstance(target, type):
        _decorate_class(options, complaints, target)
    else:
        target = replace_functions(target, partial(_decorate_function, options, complaints))
    for complaint in complaints:
        warnings.warn(complaint, TailCallWarning, stacklevel=2)
    return target


def _advice(target: object) -> str:
    if hasattr(target, "__wrapped__") or isinstance(target, property | partial) or hasattr(target, "__func__"):
        return "put @tco directly on the `def`, under any other decorator"
    if callable(target):
        return "put it on a function, written with `def` or `lambda`, that calls this"
    return "give options by keyword, as in @tco(strict=True)"


def _decorate_function(options: Options, complaints: list[str], function: FunctionType) -> FunctionType:
    try:
        decorated = _rewritten(function, options, None)
    except Refusal as refusal:
        complaints.append(_refused(function, options, refusal))
        return function
    if complaint := once(function.__code__, "futility", partial(futility, decorated, options)):
        complaints.append(complaint)
    return decorated


def _decorate_class(options: Options, complaints: list[str], owner: type) -> None:
    """Most methods don't recur, so only one that can't be rewritten and that a method calls is worth a warning."""
    used_names: set[str] = set()
    refusals: dict[FunctionType, Refusal] = {}

    def decorate(method: FunctionType) -> FunctionType:
        used_names.update(method.__code__.co_names)
        try:
            return method if isinstance(origin_of(method.__code__), Plan) else _rewritten(method, options, owner)
        except Refusal as refusal:
            refusals[method] = refusal
            return method

    members = {name: replace_functions(member, decorate) for name, member in list(vars(owner).items())}
    complaints += [_refused(each, options, why) for each, why in refusals.items() if each.__name__ in used_names]
    for name, member in members.items():
        if member is not vars(owner)[name]:
            type.__setattr__(owner, name, member)


def _refused(function: FunctionType, options: Options, refusal: Refusal) -> str:
    message = f"@tco leaves `{function.__qualname__}` unchanged: {refusal}"
    if options.strict:
        raise TailCallError(message) from None
    return message


def _rewritten(function: FunctionType, options: Options, owner: type | None) -> FunctionType:
    code = function.__code__
    if code.co_flags & CO_ASYNC_GENERATOR:
        raise Refusal(f"{ASYNC_GENERATOR.cause}; {ASYNC_GENERATOR.fix}")
    entry = options.entry(code, knows_itself=True)
    plan: Plan = entry.co_consts[-1]
    plan.lasting |= code.co_name != "<lambda>"
    cells = (function.__closure__ or ())[: len(plan.code.co_freevars)]
    if len(cells) == len(entry.co_freevars):
        decorated = with_code(function, entry, cells)
    else:
        itself = CellType()
        decorated = itself.cell_contents = with_code(function, entry, (*cells, itself))
    if options.strict:
        check_strict(decorated, options, owner, defined=False)
        waiting = [check for check in plan.unchecked or () if isinstance(check, _FirstCallCheck) and check.function()]
        plan.unchecked = [*waiting, _FirstCallCheck(decorated, options, owner)]
    if heap := sys.modules.get("tco.heap"):
        heap.carry_over(function, decorated)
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
