"""Which of a function's calls to itself an explicit stack can serve, and what must be saved at each.

The explicit stack is only a quicker way to do what loans do, so any call in doubt stays an ordinary call: one in a
`try` or `with`, or with `*` or `**` arguments.
"""

from __future__ import annotations

from types import CodeType
from typing import NamedTuple

from tco.analysis.bytecode_calls import Found, find
from tco.assembler import versions
from tco.assembler.calls import Access
from tco.assembler.codec import decode
from tco.assembler.flow import Flow, Stack, Value, maker
from tco.assembler.instructions import LOADS_CONSTANT, LOADS_VARIABLE, Instruction, Slot
from tco.core.binding import Placement, parameters, place
from tco.core.verdicts import FRAME_READERS, Refusal, Shape

_SEES_FRAMES = {*FRAME_READERS, "_getframe", "currentframe", "f_locals", "f_back"}


class Spelling(NamedTuple):
    """What the code doesn't say about its function."""

    names: frozenset[str]
    """The names by which it may call itself."""
    defaults: frozenset[str]
    """The parameters that have a default."""
    at_default: frozenset[str]
    """The positional parameters that hold their default in the outermost call."""
    is_method: bool
    """Whether it is a member of its first argument's class."""


class Form(NamedTuple):
    """One way for a call to reach the function."""

    access: Access
    placement: Placement

    @property
    def is_bound(self) -> bool:
        return self.access is not Access.FUNCTION


class SelfCall(NamedTuple):
    """One call of a function to itself, with what has to be saved at it."""

    call: Instruction
    forms: list[Form]
    variables: list[Slot]
    """The variables to save, in the order of their release."""
    operands: list[Instruction | None]
    """What lies under the call: for each value, an instruction that makes it again, or None if it has to be saved."""

    @property
    def saved(self) -> int:
        return len(self.variables) + self.operands.count(None)


class SelfCalls(NamedTuple):
    """The calls of one function that an explicit stack serves, and what they have in common."""

    flow: Flow
    sites: list[SelfCall]
    variables: list[Slot]
    """All that each call has of its own, in the order of their release."""
    constant: frozenset[Slot]
    """The parameters that every call passes on unchanged."""
    doubtful: frozenset[Slot]
    """The variables that may or may not be bound at some call."""
    surely_bound: dict[Instruction, frozenset[Slot]]


def self_calls(code: CodeType, spelling: Spelling) -> SelfCalls:
    """Find the calls to serve. Raises `Refusal` if there is none."""
    if _SEES_FRAMES.intersection(code.co_names) - spelling.names:
        raise Refusal("it looks at frames")
    flow, forms = _servable_calls(code, spelling)
    cells = frozenset(map(Slot, code.co_cellvars))
    put_aside = _slots_of(flow, "LOAD_FAST_AND_CLEAR")
    if not forms or not cells.isdisjoint(put_aside):
        raise Refusal("it has no plain call to itself")
    taken = frozenset(map(Slot, parameters(code)))
    surely, maybe = _bound(flow, taken | cells)
    doubtful = put_aside.union(*(maybe[call] - surely[call] for call in forms))
    steady = taken - cells - _slots_of(flow, "STORE_FAST", "DELETE_FAST")
    constant = steady.intersection(*(_unchanged(flow, call, form, spelling) for call in forms for form in forms[call]))
    own = [slot for slot in versions.slots_of(code) if not slot.free and slot not in constant]
    variables = own[::-1] if versions.RELEASES_LAST_FIRST else own
    sites = []
    for call, ways in forms.items():
        saved = [slot for slot in variables if slot in maybe[call]]
        sites.append(SelfCall(call, ways, saved, [_again(value, steady) for value in _under(flow, call)]))
    return SelfCalls(flow, sites, variables, constant, doubtful, surely)


def _servable_calls(code: CodeType, spelling: Spelling) -> tuple[Flow, dict[Instruction, list[Form]]]:
    """The code with only objects and NULLs under its calls to itself, and how each may reach the function."""
    flow = Flow(decode(code))
    named = [found for found in find(code, flow) if found.call.callee.name in spelling.names and _is_plain(flow, found)]
    # A method load may leave a NULL, which no list can hold.
    unpaired = {load for found in named for load in _method_loads(_under(flow, found.instruction))}
    forms = {}
    for found in named:
        loads = _method_loads(found.pair)
        ways = _forms(code, found, spelling, [Access.METHOD]) if spelling.is_method and loads - unpaired else []
        if not ways:
            unpaired |= loads
            accesses = [Access.BOUND_METHOD, Access.FUNCTION] if found.call.callee.attribute else [Access.FUNCTION]
            ways = _forms(code, found, spelling, accesses)
        if ways:
            forms[found.instruction] = ways
    loops = {made_by for call in forms for value in _under(flow, call) for made_by in _two_slot_loops(value)}
    flow = _with_plain_values(flow, unpaired, loops)
    return flow, {call: ways for call, ways in forms.items() if all(map(_can_be_saved, _under(flow, call)))}


def _slots_of(flow: Flow, *ops: str) -> frozenset[Slot]:
    """The variables that some kinds of instruction are applied to."""
    return frozenset(instruction.arg for instruction in flow.instructions if instruction.op in ops)


def _is_plain(flow: Flow, found: Found) -> bool:
    """Whether a call has no `*` and no handler but a comprehension's, which just puts a variable back."""
    handler = found.instruction.handler
    while handler and flow.next[handler.target].op == "SWAP":
        handler = flow.next[handler.target].handler
    return found.instruction.op == "CALL" and not handler


def _under(flow: Flow, call: Instruction) -> Stack:
    """The values that wait for a call's result."""
    return flow.stacks[call][: -versions.takes(call)]


def _method_loads(values: Stack) -> set[Instruction]:
    return {load for value in values for load, _ in value if versions.loads_method(load)}


def _two_slot_loops(value: Value) -> set[Instruction]:
    """The loops whose second value this may be. From 3.15 a loop has one, which may be an index and no object."""
    return {made_by for made_by, result in value if made_by.op == "GET_ITER" and result}


def _with_plain_values(flow: Flow, loads: set[Instruction], loops: set[Instruction]) -> Flow:
    """The flow of the same code, in which some method loads and loops each leave an object and a NULL."""
    changes = {load: [versions.as_attribute_load(load), *versions.pair_with_null(load)] for load in loads}
    for loop in loops:
        steps = ("LOAD_CONST", iter), ("SWAP", 2), ("CALL", Shape(0)), ("PUSH_NULL", 0)
        changes[loop] = [loop.becomes(*step) for step in steps]
    return Flow([new for old in flow.instructions for new in changes.get(old, (old,))]) if changes else flow


def _forms(code: CodeType, found: Found, spelling: Spelling, accesses: list[Access]) -> list[Form]:
    shape, forms = found.instruction.arg, []
    for access in accesses:
        is_bound = access is not Access.FUNCTION
        placement = place(code, shape.with_receiver(is_bound))
        lacks_self = is_bound and not code.co_argcount
        if placement and spelling.defaults.issuperset(placement.missing) and not lacks_self:
            forms.append(Form(access, placement))
    return forms


def _unchanged(flow: Flow, call: Instruction, form: Form, spelling: Spelling) -> set[Slot]:
    """The parameters that a call gives the values which they have."""
    _, _, *arguments = flow.taken(call)
    receivers = form.placement.receivers[1:] if form.is_bound else form.placement.receivers
    pairs = zip(map(Slot, receivers), map(maker, arguments), strict=False)
    passed_on = {slot for slot, load in pairs if load and load.op.startswith("LOAD_FAST") and load.arg == slot}
    return passed_on.union(map(Slot, spelling.at_default.intersection(form.placement.missing)))


def _bound(flow: Flow, at_start: frozenset[Slot]) -> tuple[dict[Instruction, frozenset[Slot]], ...]:
    """The variables that are surely bound before each instruction, and those that may be."""

    def after(step: Instruction, bound: frozenset[Slot], surely: bool) -> frozenset[Slot]:
        if step.op == "STORE_FAST":
            is_put_back = any(made_by.op == "LOAD_FAST_AND_CLEAR" for made_by, _ in flow.stacks[step][-1])
            return bound - {step.arg} if surely and is_put_back else bound | {step.arg}
        return bound - {step.arg} if step.op in ("DELETE_FAST", "LOAD_FAST_AND_CLEAR") else bound

    surely = flow.on_all_paths(at_start, lambda step, bound: after(step, bound, True))
    return surely, flow.on_some_path(at_start, lambda step, bound: after(step, bound, False))


def _can_be_saved(value: Value) -> bool:
    """Whether a value is always an object or always NULL."""
    return maker(value) is not None or all(made_by.op != "PUSH_NULL" for made_by, _ in value)


def _again(value: Value, steady: frozenset[Slot]) -> Instruction | None:
    """The instruction that made a value, if it would give the same after the call."""
    load = maker(value)
    if load and load.op in LOADS_VARIABLE and load.arg in steady:
        return load
    return load if load and load.op in ("PUSH_NULL", *LOADS_CONSTANT) else None
