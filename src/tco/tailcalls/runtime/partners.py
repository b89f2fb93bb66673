"""How the function that a tail call reaches stands to its caller: the facts that the policy judges."""

from __future__ import annotations

import functools
from collections.abc import Collection
from types import CodeType, FrameType, FunctionType
from typing import Any

from tco.analysis.policy import Standing
from tco.core.callees import Callee
from tco.core.cycles import cycles
from tco.core.discovery import functions_in
from tco.core.flags import KIND
from tco.core.frames import frames_from
from tco.core.functions import contents_of
from tco.core.marks import origin_of, original_code
from tco.core.resolution import is_class_or_built_in, looks_built_in, resolve_callee
from tco.tailcalls.runtime.plans import CopyMark, Options, Plan, decoration_of

MOST_FUSED = 24


def is_decorated(callee: object) -> bool:
    return type(callee) is FunctionType and decoration_of(callee.__code__) is not None


def is_dispatcher(callee: object) -> bool:
    """Whether it is one of the functions with which `functools` chooses a callee, and then makes a tail call to it."""
    is_theirs = type(callee) is FunctionType and callee.__globals__ is vars(functools)
    return is_theirs and callee.__code__.co_qualname.lstrip("_").startswith(("singledispatch", "partialmethod"))  # type: ignore[attr-defined]


def standing_of(
    callee: object, home: dict[str, Any], options: Options, trusts_names: bool, caller: CodeType | None = None
) -> Standing:
    """How a callee stands to a caller whose globals are `home`. Unless it `trusts_names`, any may yet be rebound."""
    if is_decorated(callee):
        return Standing.DECORATED
    if type(callee) is FunctionType and (callee.__globals__ is home or is_dispatcher(callee)):
        plan = options.plan_for(callee.__code__)
        if plan and not leads_nowhere(callee, plan):
            graph = TailGraph(callee, options) if trusts_names or plan.profile.is_on_small_cycle is None else None
            if plan.profile.is_partner or (graph and caller and graph.reaches(caller)):
                return Standing.PARTNER
            if not trusts_names or (graph and graph.has_unknown_callee):
                return Standing.POSSIBLE_PARTNER
    wrapped = trusts_names and [*functions_in(callee), *enclosed_functions(callee)]
    return Standing.WRAPPER if wrapped and any(map(is_decorated, wrapped)) else Standing.OTHER


def enclosed_functions(callee: object) -> list[FunctionType]:
    """What a closure holds under another name than its own, as a decorator's wrapper does."""
    found: list[FunctionType] = []
    if type(callee) is FunctionType:
        for name, cell in zip(callee.__code__.co_freevars, callee.__closure__ or (), strict=True):
            found += (each for each in contents_of(cell) if type(each) is FunctionType and each.__name__ != name)
    return found


def leads_nowhere(function: FunctionType, plan: Plan) -> bool:
    """Whether each tail call names a class or a built-in function. A variable that only holds one may be rebound."""

    def is_end(callee: Callee) -> bool:
        found: list[Any] = resolve_callee(function, callee)
        return bool(found) and all(is_class_or_built_in(each) and each.__name__ == callee.name for each in found)

    return all(is_end(site.call.callee) for site in plan.tail_calls)


def is_waiting(code: CodeType, frame: FrameType) -> bool:
    """Whether a private copy of `code` is in the chain of direct calls that has led to `frame`. That proves a cycle.

    Code is compared by identity: at the recursion limit, `==` on it leaves 3.11 with an exception set.
    """
    for each in frames_from(frame):
        mark = origin_of(each.f_code)
        if not isinstance(mark, CopyMark):
            return mark is not None and mark.code is code
        if mark.member_at(each.f_lasti) is code:
            return True
    return False


class TailGraph:
    """The tail calls that can be followed by name from one function, within its module.

    Making one tells each function's profile what it shows, which spares each a search of its own.
    """

    def __init__(self, root: FunctionType, options: Options) -> None:
        self.plans: dict[FunctionType, Plan] = {}
        self.edges: dict[FunctionType, list[tuple[Callee, FunctionType]]] = {}
        self.has_unknown_callee = False
        kind = root.__code__.co_flags & KIND
        by_code = {id(root.__code__): root}  # One closure of each code, or a chain of continuations has no end.
        reached = [root]
        for function in reached:
            edges = self.edges[function] = []
            if plan := options.plan_for(function.__code__):
                self.plans[function] = plan
            for callee in dict.fromkeys(site.call.callee for site in plan.tail_calls) if plan else ():
                targets = resolve_callee(function, callee)
                self.has_unknown_callee |= not targets and not looks_built_in(callee)
                for target in targets:
                    self.has_unknown_callee |= is_dispatcher(target)
                    if type(target) is not FunctionType or target.__globals__ is not root.__globals__:
                        continue
                    if target.__code__.co_flags & KIND == kind and id(target.__code__) not in by_code:
                        by_code[id(target.__code__)] = target
                        reached.append(target)
                    if by_code.get(id(target.__code__)) is target:
                        edges.append((callee, target))
        self._inform_profiles()

    def reaches(self, code: CodeType) -> bool:
        """Whether some call leads to a function with this code, decorated or not."""
        return any(original_code(target.__code__) == code for edges in self.edges.values() for _, target in edges)

    def cycle_through(self, function: FunctionType, among: Collection[FunctionType]) -> list[FunctionType]:
        found = cycles([function], lambda each: (target for _, target in self.edges[each] if target in among))
        return next((cycle for cycle in found if function in cycle), [])

    def _inform_profiles(self) -> None:
        on_small_cycles: set[FunctionType] = set()
        for cycle in cycles(self.plans, lambda each: (target for _, target in self.edges[each])):
            on_small_cycles.update(cycle if len(cycle) <= MOST_FUSED else ())
            for each in cycle if any(map(is_decorated, cycle)) else ():
                self.plans[each].profile.is_partner = True
        for function, plan in self.plans.items():
            plan.profile.is_on_small_cycle = function in on_small_cycles
