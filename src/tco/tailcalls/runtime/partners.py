"""Which functions are on a cycle of tail calls with each other, and which of those can share one frame."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType
from typing import Any

from tco.core.cycles import cycles
from tco.core.flags import KIND
from tco.core.frames import position_in
from tco.core.marks import origin_of, original_code
from tco.core.memo import once
from tco.core.resolution import is_class_or_built_in, looks_built_in, meanings
from tco.core.verdicts import FRAME_READERS, Call, Refusal
from tco.tailcalls.runtime.plans import Group, Member, Options, Plan, Sections
from tco.tailcalls.runtime.tracebacks import is_ours

_MOST_MEMBERS = 24
_MOST_GUARDS = 8  # Past this many comparisons at one call, the trampoline is as quick.


def plan_of(function: FunctionType, options: Options) -> Plan | None:
    """A decorated function's own plan, or one for a private copy of an undecorated function."""
    origin = origin_of(function.__code__)
    if isinstance(origin, Plan):
        return origin
    with suppress(Refusal):
        return options.for_others().plan(function.__code__)
    return None


class TailGraph:
    """The tail calls that can be followed by name from one function, within its module."""

    def __init__(self, root: FunctionType, options: Options, owner: type | None = None) -> None:
        self.plans: dict[FunctionType, Plan] = {}
        self.edges: dict[FunctionType, list[tuple[str, FunctionType]]] = {}
        kind = root.__code__.co_flags & KIND
        by_code = {id(root.__code__): root}  # One closure of each code, or a chain of continuations has no end.
        waiting = deque([root])
        while waiting:
            function = waiting.popleft()
            edges = self.edges[function] = []
            if plan := plan_of(function, options):
                self.plans[function] = plan
            for callee in dict.fromkeys(str(call.callee) for call in plan.tail_calls) if plan else ():
                for target in meanings(function, callee, owner):
                    if type(target) is not FunctionType or target.__globals__ is not root.__globals__:
                        continue
                    if target.__code__.co_flags & KIND == kind and id(target.__code__) not in by_code:
                        by_code[id(target.__code__)] = target
                        waiting.append(target)
                    if by_code.get(id(target.__code__)) is target:
                        edges.append((callee, target))

    def reaches(self, code: CodeType) -> bool:
        """Whether some call leads to `code`, or to a reloaded version of it."""
        reached = (original_code(target.__code__) for edges in self.edges.values() for _, target in edges)
        return any(each == code or each.co_qualname == code.co_qualname != _lambda_in(code) for each in reached)

    def inform_plans(self) -> None:
        """Spare each function a search of its own, which would take quadratic time."""
        on_small_cycles: set[FunctionType] = set()
        for cycle in cycles(self.plans, lambda each: (target for _, target in self.edges[each])):
            codes = frozenset(self.plans[each].code for each in cycle)
            for each in cycle:
                self.plans[each].cycle = codes
                self.plans[each].lasting |= len(cycle) > 1  # Such a function waits for the collector anyway.
            on_small_cycles.update(cycle if len(cycle) <= _MOST_MEMBERS else ())
        for function, plan in self.plans.items():
            plan.fuses &= function in on_small_cycles

    def cycle_through(self, function: FunctionType, among: set[FunctionType]) -> list[FunctionType]:
        found = cycles([function], lambda each: (target for _, target in self.edges[each] if target in among))
        return next((cycle for cycle in found if function in cycle), [])


def _lambda_in(code: CodeType) -> str:
    return code.co_qualname.removesuffix(code.co_name) + "<lambda>"


def leads_nowhere(function: FunctionType, plan: Plan) -> bool:
    """Whether each tail call names a class or a built-in function. A variable that only holds one may be rebound."""

    def is_end(callee: str) -> bool:
        found: list[Any] = meanings(function, callee)
        name = callee.rpartition(".")[2]
        return bool(found) and all(is_class_or_built_in(each) and each.__name__ == name for each in found)

    return all(is_end(str(call.callee)) for call in plan.tail_calls)


def fused_group(function: FunctionType, plan: Plan) -> tuple[Group, list[FunctionType]] | None:
    """The functions to run in one frame with `function`, or None if it is on no cycle that can be followed by name."""
    graph = TailGraph(function, plan.options)
    graph.inform_plans()
    plans = graph.plans
    cycle = graph.cycle_through(function, set(plans))
    if not 0 < len(cycle) <= _MOST_MEMBERS:
        return None

    filename = plan.code.co_filename
    able = [each for each in cycle if _can_fuse(plans[each]) and plans[each].code.co_filename == filename]
    guests = {each for each in able if plans[each].guest and _calls_nothing_that_could_tell(each, plans[each], cycle)}
    # One function that may be watched can take part: it is the host, so the frame is its own.
    host = next((each for each in able if each not in guests), function)
    functions = (function in able and graph.cycle_through(function, {host, *guests})) or [function]
    functions.sort(key=lambda each: each is not host)

    members = []
    for number, each in enumerate(functions):
        jumps = {(callee, number): None for callee, _ in plans[each].alone().members[0].jumps}
        for callee, target in graph.edges[each] if plans[each].loops else ():
            if target in functions and sum(written == callee for written, _ in jumps) < _MOST_GUARDS:
                jumps[callee, functions.index(target)] = None
        members.append(Member(plans[each], tuple(jumps)))
    return Group(tuple(members), functions.index(function)), functions


def members_like(group: Group, function: FunctionType) -> list[FunctionType] | None:
    """The functions that fill an earlier group's places now, as when the same closures have been made again."""
    found = {group.start: function}
    waiting = [group.start]
    for caller in waiting:
        for callee, number in group.members[caller].jumps:
            for target in () if number in found else meanings(found[caller], callee):
                if type(target) is FunctionType and target.__globals__ is function.__globals__:
                    plan, origin = group.members[number].plan, origin_of(target.__code__)
                    if origin is plan if isinstance(origin, Plan) else original_code(target.__code__) == plan.code:
                        found[number] = target
                        waiting.append(number)
                        break
    return [found[number] for number in range(len(found))] if len(found) == len(group.members) else None


def _can_fuse(plan: Plan) -> bool:
    return plan.hosts and not plan.options.history


def _calls_nothing_that_could_tell(function: FunctionType, plan: Plan, cycle: list[FunctionType]) -> bool:
    """Python code can look at its caller's frame, as `logging` does, and must find the right function's name there."""

    def is_blind(call: Call) -> bool:
        targets = meanings(function, str(call.callee))
        if not targets:
            return looks_built_in(str(call.callee))
        on_cycle = cycle if plan.can_eliminate(call) else ()
        name = str(call.callee).rpartition(".")[2]
        return all(each in on_cycle if type(each) is FunctionType else _is_blind(each, name) for each in targets)

    return all(map(is_blind, plan.calls))


def _is_blind(callee: Any, name: str) -> bool:
    if type(callee) is BuiltinFunctionType:
        return callee.__name__ == name and name not in (*FRAME_READERS, "breakpoint", "_getframe")
    return type(callee) is type and callee.__module__ == "builtins" and callee.__name__ == name != "super"


def user_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if not is_ours(frame):
            yield frame
        frame = frame.f_back


def last_round(caller: CodeType, options: Options) -> list[tuple[CodeType, Plan]]:
    """The undecorated functions through which the running function has come back to itself, by tail calls alone.

    That shows a cycle that no name shows.
    """
    frames = user_frames()
    home = next(frames).f_globals
    passed: list[tuple[CodeType, Plan]] = []
    for frame in frames:
        code = frame.f_code
        is_rewritten = isinstance(origin_of(code), Plan | Sections)
        if not is_rewritten and frame.f_globals is not home:
            break
        plan = once(code, (options, frame.f_lasti), _plan_in_tail_call, code, frame.f_lasti, options)
        if plan is None:
            break
        if passed and plan.code == caller:
            return passed
        if not is_rewritten:
            passed.append((code, plan))
    return []


def _plan_in_tail_call(code: CodeType, offset: int, options: Options) -> Plan | None:
    origin = origin_of(code)
    guest = origin.guest_at(offset) if isinstance(origin, Sections) else None
    try:
        plan = origin if isinstance(origin, Plan) else options.for_others().plan(guest or code)
    except Refusal:
        return None
    _, line, _, column = position_in(code, offset)
    # A call and the `await` around it end at the same place.
    is_there = any(call.span.end_line == line and column in (None, call.span.end_offset) for call in plan.tail_calls)
    return plan if is_there else None
