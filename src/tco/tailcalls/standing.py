"""The verdict on a call, as far as names can tell, for `strict` and `explain`."""

from __future__ import annotations

import linecache
from types import FunctionType

from tco.analysis.policy import Standing, Target, UsesStack, Verdict, judge
from tco.core.discovery import functions_in
from tco.core.flags import KIND
from tco.core.marks import original_code
from tco.core.verdicts import NOT_DECORATED, Call
from tco.tailcalls.runtime.call_graph import CallGraph, enclosed_functions
from tco.tailcalls.runtime.dispatchers import is_dispatcher
from tco.tailcalls.runtime.partners import leads_nowhere
from tco.tailcalls.runtime.plans import Options, is_decorated

_REGISTERED_UNDECORATED = NOT_DECORATED._replace(
    cause="this function was registered before it was decorated, so the dispatcher has it without @tco",
    fix="put @tco under `register`",
)


def verdict_on(caller: FunctionType, call: Call, callee: object, options: Options) -> Verdict:
    """The verdict on a call that reaches `callee`."""
    if is_dispatcher(callee):
        return _verdict_through_dispatcher(caller, call, callee)
    is_same_kind = type(callee) is not FunctionType or callee.__code__.co_flags & KIND == _kind_of(caller)
    return judge(call, Target(_standing_of(callee, caller, options), is_same_kind))


def _verdict_through_dispatcher(caller: FunctionType, call: Call, dispatcher: object) -> Verdict:
    if call.obstacle or call.delegated:  # A dispatcher is a plain function.
        return judge(call, Target(Standing.OTHER, is_same_kind=False))
    if any(_has_code_of(caller, handler) and not is_decorated(handler) for handler in functions_in(dispatcher)):
        return UsesStack(_REGISTERED_UNDECORATED) if is_decorated(caller) else judge(call, None)
    return judge(call, None)


def _standing_of(callee: object, caller: FunctionType, options: Options) -> Standing:
    if type(callee) is FunctionType and (is_decorated(callee) or _has_code_of(caller, callee)):
        return Standing.DECORATED
    if type(callee) is FunctionType and callee.__globals__ is caller.__globals__:
        plan = options.plan_for(callee.__code__)
        if plan and not leads_nowhere(callee, plan):
            graph = CallGraph(callee, options, tail_only=True)
            if plan.profile.is_on_cycle or graph.cycle_through_root() or graph.reaches(original_code(caller.__code__)):
                return Standing.PARTNER
            if graph.has_unknown_callee:
                return Standing.POSSIBLE_PARTNER
    wrapped = [*functions_in(callee), *enclosed_functions(callee)]
    return Standing.WRAPPER if any(map(is_decorated, wrapped)) else Standing.OTHER


def _kind_of(function: FunctionType) -> int:
    return original_code(function.__code__).co_flags & KIND


def _has_code_of(function: FunctionType, other: FunctionType) -> bool:
    return original_code(function.__code__) == original_code(other.__code__)


def source_line(function: FunctionType, call: Call) -> str:
    return linecache.getline(function.__code__.co_filename, call.span.line, function.__globals__).rstrip()
