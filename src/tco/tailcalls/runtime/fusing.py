"""Which functions of a cycle can share one frame, so that their calls to each other are jumps.

That frame has the host's name, so no Python code may be called from a guest. A guest's code has no attribute access and
calls only built-ins, each behind a guard: `Guest.call` deals with any surprise. An operator can't be guarded at a cost
that is worth it, so a cycle isn't fused if any value in sight overloads one.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import islice
from types import FunctionType, GeneratorType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from tco.core.frames import Place, stand_in_code, variables_of
from tco.core.functions import contents_of
from tco.core.resolution import class_namespaces, is_class_or_built_in, resolve_callee
from tco.tailcalls.runtime.partners import MOST_FUSED, TailGraph
from tco.tailcalls.runtime.plans import Group, Learned, Member, Plan

if TYPE_CHECKING:
    from tco.tailcalls.runtime.linker import Linker

_MOST_GUARDS = 8  # Past this many comparisons at one call, a direct call is as quick.
_NO_OPERATORS = {"__init__", "__new__", "__post_init__", "__init_subclass__", "__annotate__", "__annotate_func__"}
_ITEMS_IN_SIGHT = 8


class Fused(NamedTuple):
    group: Group
    functions: list[FunctionType]


def fuse(function: FunctionType, plan: Plan, values: Iterable[object]) -> Fused | None:
    """The functions to run in one frame with `function`, if any. `values` are a sample of what they work on."""
    if plan.profile.is_on_small_cycle is False or not plan.can_host:
        return None
    graph = TailGraph(function, plan.options)
    plans = graph.plans
    cycle = graph.cycle_through(function, plans)
    if not 0 < len(cycle) <= MOST_FUSED:
        return None
    able = [each for each in cycle if _can_share_with(plans[each], plan)]
    guests = [each for each in able if _can_be_guest(each, plans[each], cycle)]
    if any(_may_run_python(each, cycle) for each in values):
        guests = []
    # One function that may be watched can take part: it is the host, so the frame is its own.
    host = next((each for each in [*able, function] if each not in guests), function)
    functions = graph.cycle_through(function, {host, *guests}) if function in (host, *guests) else []
    functions.sort(key=lambda each: each is not host)
    if not functions or not _variables_agree(functions, plans):
        return None

    members = []
    for number, each in enumerate(functions):
        jumps = {(callee, number): None for callee, _ in plans[each].alone().members[0].jumps}
        for callee, target in graph.edges[each]:
            if target in functions and sum(written == callee for written, _ in jumps) < _MOST_GUARDS:
                jumps[callee, functions.index(target)] = None
        members.append(Member(plans[each], tuple(jumps)))
    return Fused(Group(tuple(members), functions.index(function)), functions) if len(functions) > 1 else None


def _can_share_with(plan: Plan, other: Plan) -> bool:
    return plan.can_host and not plan.options.history and plan.code.co_filename == other.code.co_filename


def _can_be_guest(function: FunctionType, plan: Plan, cycle: list[FunctionType]) -> bool:
    if not plan.can_be_guest or plan.profile.learned.guest_calls_python:
        return False
    targets = [resolve_callee(function, site.call.callee) for site in plan.tail_calls]
    enclosed = (value for cell in function.__closure__ or () for value in contents_of(cell))
    in_sight = [*map(function.__globals__.get, plan.code.co_names), *enclosed]
    return all(targets) and not any(_may_run_python(each, cycle) for each in [*in_sight, *targets])


def _may_run_python(value: Any, cycle: Collection[FunctionType], is_item: bool = False) -> bool:
    """Whether calling a value, or applying an operator or a built-in to it or its first items, may run Python code."""
    kind = type(value)
    if kind is FunctionType:
        return value not in cycle
    if kind is GeneratorType or kind is MethodType or kind is partial:
        return True
    if (kind is dict or kind is list or kind is tuple) and not is_item:
        items = islice(value.copy().values() if kind is dict and len(value) < 100 else value, _ITEMS_IN_SIGHT)
        return any(_may_run_python(each, cycle, is_item=True) for each in [*items])
    is_class = is_class_or_built_in(value) and issubclass(kind, type)
    return any(
        type(member) is FunctionType and name.startswith("__") and (is_class or name not in _NO_OPERATORS)
        for namespace in class_namespaces(value if is_class else kind)
        for name, member in namespace.items()
    )


def _variables_agree(functions: list[FunctionType], plans: dict[FunctionType, Plan]) -> bool:
    """Whether each name can have one slot. Before 3.13, a debugger writes a frame's variables back by name."""
    meanings: dict[str, object] = {}
    for function in functions:
        code = plans[function].code
        own: dict[str, object] = dict.fromkeys(code.co_varnames, "local") | dict.fromkeys(code.co_cellvars, "cell")
        own |= zip(code.co_freevars, function.__closure__ or (), strict=False)
        if any(meanings.setdefault(name, meaning) is not meaning for name, meaning in own.items()):
            return False
    return True


class Guest(NamedTuple):
    """A place in a guest's code from which a call is made."""

    place: Place
    variables: tuple[str, ...]
    learned: Learned

    def call(self, callee: Any, linker: Linker, depth: int = 1) -> Callable[..., Any]:
        """What calls `callee` from a frame with the guest's name and variables. The guest isn't fused again."""
        frame = sys._getframe(depth)
        variables = {name: value for name, value in variables_of(frame).items() if name in self.variables}
        code, _ = stand_in_code(self.place, (".callee", *variables), "{0}(*arguments, **keywords)")
        self.learned.guest_calls_python = True
        linker.reset()
        return partial(FunctionType(code, frame.f_globals), callee, *variables.values())
