"""What some bytecode does with its variables, for `leftovers.py`."""

from __future__ import annotations

from collections.abc import Collection
from types import CodeType

from tco.analysis.bytecode_calls import Found, callee_value
from tco.analysis.leftovers import TailCall, Variables, unread_parameters
from tco.assembler import versions
from tco.assembler.flow import Flow, Value, maker
from tco.assembler.instructions import LOADS_CONSTANT, LOADS_VARIABLE, Instruction
from tco.core.binding import parameters

_ONLY_READ = ("COMPARE_OP", "IS_OP", "UNARY", "TO_BOOL", "POP_", "JUMP_IF", "RETURN_VALUE", "BUILD_SLICE")
"""How the names start of instructions that show a value to no code but its own operators."""
_LOOK_INSIDE = ("LOAD_ATTR", "LOAD_METHOD", "BINARY_SLICE", "GET_ITER", "UNPACK_SEQUENCE")


def tail_call(flow: Flow, found: Found) -> TailCall:
    """A call, with the variables that it passes."""
    if not found.shape:
        return TailCall(found.call, None)
    load = maker(callee_value(flow, found.instruction))
    receiver = _variable(flow.stacks[load][-1]) if load and load.op == "LOAD_METHOD" else None
    _, _, *arguments = flow.taken(found.instruction)
    computed = frozenset(number for number, value in enumerate(arguments) if _is_computed(value))
    return TailCall(found.call, found.shape, receiver, tuple(map(_variable, arguments)), computed)


def variables(code: CodeType, flow: Flow, tail_calls: Collection[Instruction]) -> Variables:
    """Which variables are rebound, and which parameters are numbers."""
    stored = {store.arg.name for store in flow.stacks if store.op in ("STORE_FAST", "DELETE_FAST")}
    candidates = set(parameters(code)) - set(code.co_cellvars) - _used_otherwise(flow, tail_calls)
    unread = unread_parameters(
        code, stored | {load.arg.name for load in flow.stacks if load.op.startswith("LOAD_FAST")}
    )
    rebound, numbers = frozenset(stored.union(code.co_cellvars)), frozenset(candidates & _numeric(flow))
    return Variables(code, rebound, numbers, _objects(flow), unread, frozenset(candidates - numbers - stored))


def _objects(flow: Flow) -> frozenset[str]:
    """The variables that are called, iterated over, or asked for an attribute or an item."""
    values = []
    for instruction in flow.stacks:
        if instruction.op == "CALL":
            values.append(callee_value(flow, instruction))
        elif instruction.op in _LOOK_INSIDE or _is_subscript(instruction):
            values.append(flow.taken(instruction)[0])
    return frozenset(filter(None, map(_variable, values)))


def _used_otherwise(flow: Flow, tail_calls: Collection[Instruction]) -> set[str]:
    """The variables with a use or a value that is no arithmetic, so that something may depend on their objects."""
    found: set[str] = set()
    for instruction, stack in flow.stacks.items():
        if instruction in tail_calls:
            taken = flow.taken(instruction)[: versions.SLOTS_FOR_A_CALLEE]  # Its arguments are the callee's to keep.
        elif instruction.op.startswith(_ONLY_READ) or _is_arithmetic(instruction):
            continue
        elif _is_subscript(instruction) or instruction.op == "BINARY_SLICE":
            taken = flow.taken(instruction)[:1]
        else:
            taken = flow.taken(instruction)
        found.update(load.arg.name for value in taken for load, _ in value if load.op in LOADS_VARIABLE)
        if instruction.op == "STORE_FAST" and not _is_computed(stack[-1]):
            found.add(instruction.arg.name)
    return found


def _numeric(flow: Flow) -> set[str]:
    """The operands of arithmetic that meet a number in it or in a comparison: a literal, or another of them."""
    operands: set[str] = set()
    numeric: set[str] = set()
    groups: list[set[str]] = []
    for instruction in flow.stacks:
        if instruction.op == "COMPARE_OP" or _is_arithmetic(instruction):
            leaves = [*filter(None, map(maker, flow.taken(instruction)))]
            groups.append({leaf.arg.name for leaf in leaves if leaf.op in LOADS_VARIABLE})
            if any(leaf.op in LOADS_CONSTANT and type(leaf.arg) in (int, float) for leaf in leaves):
                numeric |= groups[-1]
            if instruction.op != "COMPARE_OP":
                operands |= groups[-1]
    while joining := [group for group in groups if group & numeric and not group <= numeric]:
        numeric = numeric.union(*joining)
    return numeric & operands


def is_in_comprehension(flow: Flow, access: Instruction) -> bool:
    """Whether a store is to a comprehension's variable, or gives back what that hid."""
    makers = (made_by for value in flow.stacks[access] for made_by, _ in value)
    return any(made_by.op == "LOAD_FAST_AND_CLEAR" and made_by.arg == access.arg for made_by in makers)


def _is_subscript(instruction: Instruction) -> bool:
    return instruction.op.startswith("BINARY") and (instruction.op, instruction.arg) == versions.operator("a[b]")


def _is_arithmetic(instruction: Instruction) -> bool:
    return instruction.op == "BINARY_OP" and not _is_subscript(instruction)


def _is_computed(value: Value) -> bool:
    return all(_is_arithmetic(made_by) or made_by.op in LOADS_CONSTANT for made_by, _ in value)


def _variable(value: Value) -> str | None:
    load = maker(value)
    return load.arg.name if load and load.op in LOADS_VARIABLE else None
