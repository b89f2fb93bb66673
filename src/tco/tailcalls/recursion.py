"""Which of a function's calls are recursive, and the verdict on each, as far as names can tell."""

from __future__ import annotations

import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tco.analysis.policy import Standing, Target, Verdict, judge
from tco.core.callees import Callee
from tco.core.cycles import cycles
from tco.core.discovery import functions_in
from tco.core.flags import KIND
from tco.core.marks import original_code
from tco.core.resolution import looks_built_in, resolve_callee
from tco.core.verdicts import Call
from tco.tailcalls.runtime.partners import enclosed_functions, is_decorated, is_dispatcher, standing_of
from tco.tailcalls.runtime.plans import Options


class RecursiveCall(NamedTuple):
    caller: Any
    call: Call
    target: Any
    callee: object
    """The target, or the object that wraps it."""


def is_self_call(function: FunctionType, callee: Callee) -> bool:
    """Judged by spelling, for a function whose name isn't bound yet, or a receiver whose class is unknown."""
    code = function.__code__
    *scopes, _ = code.co_qualname.split(".")
    if not scopes or scopes[-1] == "<locals>":
        return callee.variable == code.co_name and code.co_name not in code.co_varnames + code.co_cellvars
    if callee.attribute not in (code.co_name, f"_{scopes[-1].lstrip('_')}{code.co_name}"):
        return False
    if callee.holder.variable in ("self", "cls", scopes[-1]):
        return True
    return not (callee.root == "super" or looks_built_in(callee) or resolve_callee(function, callee))


def verdict_on(caller: FunctionType, call: Call, callee: object, options: Options) -> Verdict:
    """The verdict on a call that reaches `callee`."""
    code = original_code(caller.__code__)
    if is_dispatcher(callee):
        return judge(call, None)
    if type(callee) is not FunctionType:
        return judge(call, Target(standing_of(callee, caller.__globals__, options, trusts_names=True)))
    standing = standing_of(callee, caller.__globals__, options, trusts_names=True, caller=code)
    is_itself = original_code(callee.__code__) == code
    is_same_kind = callee.__code__.co_flags & KIND == code.co_flags & KIND
    return judge(call, Target(Standing.DECORATED if is_itself else standing, is_same_kind))


def _calls_within(function: FunctionType, options: Options) -> Iterator[Call]:
    """Its own calls, and the non-tail ones of its comprehensions, lambdas and inner functions to names from outside."""
    plan = options.plan_for(function.__code__)
    yield from plan.calls if plan else ()
    waiting = [(each, frozenset[str]()) for each in original_code(function.__code__).co_consts]
    while waiting:
        code, hidden = waiting.pop()
        if isinstance(code, CodeType):
            hidden = hidden.union(code.co_varnames, code.co_cellvars)
            waiting += ((each, hidden) for each in code.co_consts)
            if inner := options.plan_for(code):
                yield from (call for call in inner.calls if not call.tail and call.callee.variable not in hidden)


def recursive_calls(root: FunctionType, options: Options, owner: type | None, defined: bool) -> list[RecursiveCall]:
    """The calls on a cycle through `root`. Until it is `defined`, its name is unbound or means an older function."""
    calls: dict[FunctionType, list[RecursiveCall]] = {}
    code = root.__code__

    def targets(caller: FunctionType, callee: Callee) -> Iterator[tuple[FunctionType, object]]:
        found = resolve_callee(caller, callee, owner)
        names_root = caller is root or (caller.__globals__ is root.__globals__ and len(callee.steps) <= bool(owner))
        if not (defined and found) and names_root and is_self_call(root, callee):
            yield root, root
            return
        for callee_object in found:
            if is_dispatcher(callee_object):
                yield from ((each, each) for each in functions_in(callee_object)[1:])
                continue
            target = None if isinstance(callee_object, type) else next(iter(functions_in(callee_object)), None)
            if target is None:
                continue
            there = target.__code__
            is_older = (
                not defined and there.co_filename == code.co_filename and there.co_firstlineno >= code.co_firstlineno
            )
            is_near = target.__globals__ is caller.__globals__ or is_decorated(target)
            if original_code(there) == original_code(code):
                yield root, callee_object
            elif (is_near or caller in enclosed_functions(target)) and (owner or not is_older):
                yield target, callee_object

    def callees(caller: FunctionType) -> list[FunctionType]:
        written = _calls_within(caller, options)
        calls[caller] = [
            RecursiveCall(caller, call, *each) for call in written for each in targets(caller, call.callee)
        ]
        return [each.target for each in calls[caller]]

    cycle = next((each for each in cycles([root], callees) if root in each), [])
    return [each for caller in cycle for each in calls[caller] if each.target in cycle]


def source_line(function: FunctionType, call: Call) -> str:
    return linecache.getline(function.__code__.co_filename, call.span.line, function.__globals__).rstrip()
