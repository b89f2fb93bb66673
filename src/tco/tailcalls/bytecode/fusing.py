"""Fusing: the functions of a small cycle share one frame, so that their calls to each other are jumps.

Only the loop asks for it, through `fuse`, which may always answer None instead.

The frame has the host's name, so no Python code may be called from a guest. A guest's code has no attribute access and
calls only built-ins, each behind a guard, and any surprise dissolves the fusion. An operator can't be guarded at a cost
that is worth it, so a cycle isn't fused if any value in sight overloads one.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import islice
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodDescriptorType, MethodType
from typing import Any, NamedTuple

from tco.analysis.bytecode_calls import callee_value
from tco.assembler import versions
from tco.assembler.flow import maker
from tco.assembler.instructions import Instruction, Replacements, label
from tco.assembler.writer import Handle, StackWriter
from tco.core.frames import Place, stand_in_code, variables_of
from tco.core.functions import contents_of
from tco.core.log import debug
from tco.core.resolution import (
    BUILT_IN_RECEIVERS,
    class_namespaces,
    is_class_or_built_in,
    looks_built_in,
    resolve_callee,
)
from tco.core.verdicts import FRAME_READERS
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.layout import LINK, Jumps, Member, Section, SiteWriter
from tco.tailcalls.bytecode.rewrite import Arrival, write_copy
from tco.tailcalls.runtime.call_graph import CallGraph
from tco.tailcalls.runtime.forms import Form, InPlaceOf
from tco.tailcalls.runtime.linker import FusedLink
from tco.tailcalls.runtime.plans import CopyCode, Fusion, Plan, Setting
from tco.tailcalls.runtime.tracebacks import STAND_IN_CALLEE

_MOST_FUSED = 24
"""A larger cycle isn't fused: the copy holds every member's code, and one is written for each start."""
_MOST_GUARDS = 8
"""Past this many comparisons at one call, a direct call is as quick."""
_ITEMS_IN_SIGHT = 8
"""So many of a container's first items stand for the rest, which bounds the time of the look."""
_NO_OPERATORS = {"__init__", "__new__", "__post_init__", "__init_subclass__", "__annotate__", "__annotate_func__"}
_RUN_DESCRIPTORS = {
    "LOAD_ATTR",
    "LOAD_METHOD",
    "LOAD_SUPER_ATTR",
    "STORE_ATTR",
    "DELETE_ATTR",
    "MATCH_CLASS",
    "IMPORT_NAME",
}
_SEE_THEIR_CALLER = (*FRAME_READERS, "breakpoint", "super", "__import__")


def fuse(function: FunctionType, plan: Plan, values: Iterable[object]) -> Fusion | None:
    """The functions to run in one frame with `function`, if any. `values` are a sample of what they work on."""
    graph = CallGraph(function, plan.options, tail_only=True)
    cycle = graph.cycle_through_root()
    if not 1 < len(cycle) <= _MOST_FUSED or not plan.can_jump:
        plan.profile.may_fuse = False
        return None
    plans = {member: found for member in cycle if (found := plan.options.plan_for(member.__code__))}
    able = [member for member, found in plans.items() if _can_share_with(found, plan)]
    guests = [member for member in able if _can_be_guest(member, plans[member], cycle)]
    if not guests:
        plan.profile.may_fuse = False
    if not guests or any(_may_run_python(value, cycle) for value in values):
        return None
    # One function that may be watched can take part: it is the host, so the frame is its own.
    host = next((member for member in [function, *able] if member not in guests), function)
    functions = sorted(graph.cycle_through_root({host, *guests}), key=lambda member: member is not host)
    if len(functions) < 2 or not _variables_agree(functions, plans):
        return None
    jumps = [_jumps_of(member, plans[member], functions, graph) for member in functions]
    start = functions.index(function)
    write = partial(_fused_copy, [plans[member] for member in functions], jumps, start)
    return Fusion(functions, {*cycle}, {callee for callee, _ in jumps[start]}, write)


def _jumps_of(function: FunctionType, plan: Plan, functions: list[FunctionType], graph: CallGraph) -> Jumps:
    jumps = {(callee, functions.index(function)): None for callee in sorted(plan.self_jumps(plan.options), key=str)}
    for edge in graph.edges[function]:
        if edge.target in functions and sum(callee == edge.call.callee for callee, _ in jumps) < _MOST_GUARDS:
            jumps[edge.call.callee, functions.index(edge.target)] = None
    return tuple(jumps)


def _fused_copy(plans: list[Plan], jumps: list[Jumps], start: int, setting: Setting) -> CopyCode:
    def write() -> CopyCode:
        debug("%s are fused", ", ".join(plan.code.co_qualname for plan in plans))
        members = [Member(plan, Body(plan.code), own) for plan, own in zip(plans, jumps, strict=True)]
        host, *guests = members
        first = members[start].body
        rebound = first.variables.rebound.intersection(slot.name for slot in first.parameters)
        guests = [guest._replace(guest=_Guest()) for guest in guests]
        return write_copy([host, *guests], start, setting, Form(), Arrival(rebound))

    return plans[0].profile.copy((setting, start, *jumps, *(plan.code for plan in plans)), write)


def _can_share_with(plan: Plan, other: Plan) -> bool:
    is_alike = plan.backend == other.backend and plan.code.co_filename == other.code.co_filename
    return is_alike and plan.can_jump and not plan.options.history


def _can_be_guest(function: FunctionType, plan: Plan, cycle: list[FunctionType]) -> bool:
    if plan.profile.can_be_guest is None:
        plan.profile.can_be_guest = _calls_only_built_ins(Body(plan.code))
    if not plan.profile.can_be_guest:
        return False
    targets = [resolve_callee(function, site.call.callee) for site in plan.tail_calls]
    enclosed = (value for cell in function.__closure__ or () for value in contents_of(cell))
    in_sight = [*map(function.__globals__.get, plan.code.co_names), *enclosed]
    return all(targets) and not any(_may_run_python(value, cycle) for value in [*in_sight, *targets])


def _calls_only_built_ins(body: Body) -> bool:
    """Whether a function calls only built-ins, its tail calls aside, and has no cell and no handler.

    A handler would see the host's name in the traceback.
    """
    if body.cells or body.catches:
        return False
    loads = {found: maker(callee_value(body.flow, found.instruction)) for found in body.found}
    for found, load in loads.items():
        is_method = load and load.op == "LOAD_METHOD" and looks_built_in(found.call.callee)
        if found not in body.tail_calls and not is_method and not (load and _built_in(load)):
            return False
    return {statement for statement in body.statements if statement.op in _RUN_DESCRIPTORS} <= {*loads.values()}


def _built_in(load: Instruction) -> object:
    is_safe = load.op == "LOAD_GLOBAL" and load.arg not in _SEE_THEIR_CALLER
    value = vars(builtins).get(load.arg) if is_safe else None
    return value if is_class_or_built_in(value) else None


def _may_run_python(value: Any, cycle: Collection[FunctionType], is_item: bool = False) -> bool:
    """Whether calling a value, or applying an operator or a built-in to it or its first items, may run Python code."""
    kind = type(value)
    if kind is FunctionType:
        return value not in cycle
    if kind is GeneratorType or kind is MethodType or kind is partial:
        return True
    if (kind is dict or kind is list or kind is tuple) and not is_item:
        items = [*islice(value.values() if kind is dict else value, _ITEMS_IN_SIGHT)]
        return any(_may_run_python(item, cycle, is_item=True) for item in items)
    is_class = issubclass(kind, type)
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


class _Guest:
    """Writes the guards on a guest's calls."""

    def guards(self, section: Section) -> Replacements:
        """A check after each callee's load that it is the built-in that it was taken for."""
        body, replacements = section.body, {}
        for found in body.found:
            load = maker(callee_value(body.flow, found.instruction))
            if found in body.tail_calls or not load:
                continue
            write, is_built_in, done = StackWriter(load, depth=1), label(), label()
            if load.op == "LOAD_METHOD":
                for kind in (kind for kind in BUILT_IN_RECEIVERS if hasattr(kind, load.arg)):
                    write.apply(type, write.top)
                    write.jump_if_is(kind, is_built_in)
                write.place(versions.as_attribute_load(load))
                _disguise(write, section, found.instruction, write.top)
                write.pair_with_null()
                write("JUMP", done)
                write.place(is_built_in)
                write(load.op, load.arg)
            else:
                write.copy(write(load.op, load.arg))
                write.jump_if_is(_built_in(load), done)
                _disguise(write, section, found.instruction, write.top)
            replacements[load] = [*write.instructions, done]
        return replacements

    def disguise(self, write: SiteWriter, function: Handle | None = None) -> None:
        done = label()
        if function is not None:  # One on the cycle may lose its caller anyway.
            write.copy(function)
            write.variable(LINK, "cycle")
            write("CONTAINS_OP")
            write("POP_JUMP_IF_TRUE", done)
        _disguise(write, write.section, write.call_instruction, write.callee)
        write.place(done)


def _disguise(write: StackWriter, section: Section, call: Instruction, callee: Handle) -> None:
    code = section.body.code
    surprise = _Surprise((code.co_filename, code.co_qualname, call.position), code.co_varnames + code.co_freevars)
    with write.calling(surprise, "caller_for"):
        write.copy(callee)
        write.variable(LINK)
    write.replace(callee)


class _Surprise(NamedTuple):
    """A place in a guest's code, from which it may turn out to call Python code after all."""

    place: Place
    variables: tuple[str, ...]

    def caller_for(self, callee: Any, link: FusedLink) -> Callable[..., Any]:
        """What calls `callee` from a frame with the guest's name and variables. The guest isn't fused again."""
        if _is_in_c(callee):
            return callee  # type: ignore[no-any-return]
        frame = sys._getframe(1)
        variables = {name: value for name, value in variables_of(frame).items() if name in self.variables}
        code, _ = stand_in_code(self.place, (STAND_IN_CALLEE, *variables), "{0}(*arguments, **keywords)")
        _, name, _ = self.place
        link.dissolve(name)
        return InPlaceOf(FunctionType(code, frame.f_globals), callee, *variables.values()).named_as(callee)


def _is_in_c(callee: object) -> bool:
    kind = type(callee)
    is_built_in_class = kind is type and callee.__module__ == "builtins"
    return is_built_in_class or kind is BuiltinFunctionType or kind is MethodDescriptorType
