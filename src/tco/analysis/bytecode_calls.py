"""Find every call in a code object, and decide from control and data flow whether it is a tail call."""

from __future__ import annotations

import dis
from types import CodeType
from typing import NamedTuple

from tco.assembler import versions
from tco.assembler.flow import Flow, Value, maker
from tco.assembler.instructions import LOADS_VARIABLE, Instruction
from tco.core import verdicts
from tco.core.callees import Callee, Operation
from tco.core.flags import CO_ASYNC_GENERATOR, CO_OPTIMIZED
from tco.core.verdicts import Call, Reason, Shape, Span, source_order

_NAME_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_DEREF")
_USES = {
    "BUILD_STRING": "an f-string",
    "FORMAT": "an f-string",
    "CONVERT": "an f-string",
    "BUILD": "a container",
    "LIST": "a container",
    "SET": "a container",
    "MAP": "a container",
    "DICT": "a container",
    "CALL": "another call",
    "STORE": "an assignment",
    "UNPACK": "an assignment",
    "LOAD": "an attribute lookup",
    "BINARY": "a subscript",
    "COMPARE": "a comparison",
    "IS": "a comparison",
    "CONTAINS": "a comparison",
    "UNARY": "an operator",
    "TO_BOOL": "a test",
    "POP_JUMP": "a test",
    "JUMP_IF": "a test",
    "GET_AWAITABLE": "`await`",
    "DELEGATE": "`yield from`",
    "GET": "a loop",
    "YIELD": "`yield`",
    "RAISE": "`raise`",
    "BEFORE": "`with`",
}
"""What to call an instruction that uses a result, by the start of its name."""


class Found(NamedTuple):
    """One call instruction. The compiler may make several from one call in the source."""

    instruction: Instruction
    call: Call
    pair: tuple[Value, Value]
    """The two slots under its arguments."""
    last: Instruction
    """The call, or the end of the `await` or `yield from` around it."""

    @property
    def shape(self) -> Shape | None:
        """The call's arguments, or None if it has `*` or `**`."""
        return self.instruction.arg if self.instruction.op == "CALL" else None


def in_source_order(found: list[Found]) -> list[Call]:
    return sorted({site.call for site in found}, key=source_order)


def find(code: CodeType, flow: Flow) -> list[Found]:
    """Every call that the source of some code has, with its verdict."""
    users = _first_users(flow)
    found = []
    for instruction in flow.instructions:
        if instruction.op not in ("CALL", "CALL_FUNCTION_EX") or instruction not in flow.stacks:
            continue
        below, above = flow.taken(instruction)[: versions.SLOTS_FOR_A_CALLEE]
        null, callee = (below, above) if versions.NULL_UNDER_CALLEE else (above, below)
        # The compiler's own calls, as for `with`, decorators, comprehensions and classes, start in other ways.
        written = all(made_by.op == "PUSH_NULL" or versions.loads_method(made_by) for made_by, _ in null)
        if written and not any(_defines(flow, made_by) for made_by, _ in callee):
            last = _end_of_delegation(flow, instruction) or instruction
            call = _judge(code, flow, users.get(last), instruction, last, callee_of(flow, callee))
            found.append(Found(instruction, call, (below, above), last))

    # A `finally` block is compiled once for each way in. Its calls are tail calls only if they are on all of them.
    worst: dict[tuple[Span, Callee], Call] = {}
    for _, call, _, _ in sorted(
        found, key=lambda site: (site.call.tail, site.call.obstacle != verdicts.HANDLING_EXCEPTION)
    ):
        worst.setdefault((call.span, call.callee), call)
    has_columns = any(call.span.end_offset for call in worst.values())
    return [site._replace(call=worst[site.call.span, site.call.callee]) for site in found] if has_columns else found


def _defines(flow: Flow, callee: Instruction) -> bool:
    """Whether calling a callee makes a class, or something with type parameters."""
    while callee.op in ("SET_FUNCTION_ATTRIBUTE", "MAKE_FUNCTION") and (made_by := maker(flow.stacks[callee][-1])):
        callee = made_by
    is_generic = isinstance(callee.arg, CodeType) and callee.arg.co_name.startswith("<generic parameters")
    return is_generic or callee.op == "LOAD_BUILD_CLASS"


def _judge(
    code: CodeType, flow: Flow, user: Instruction | None, call: Instruction, last: Instruction, callee: Callee
) -> Call:
    line, end_line, column, end_column = call.position
    span = Span(line or code.co_firstlineno, end_line or code.co_firstlineno, column or 0, end_column or 0)
    returned, dropped = _follow_result(flow, last)
    obstacle: Reason | None
    if not code.co_flags & CO_OPTIMIZED:
        obstacle = verdicts.NOT_IN_FUNCTION
    elif code.co_flags & CO_ASYNC_GENERATOR:
        obstacle = verdicts.ASYNC_GENERATOR
    elif _is_named_and_returned(flow, call, last):
        obstacle = None
    elif user and user.op not in ("RETURN_VALUE", "POP_TOP"):
        obstacle = verdicts.RESULT_USED.about(_describe(user))
    else:
        obstacle = _guard_in_force(flow, call) or (None if returned else verdicts.MORE_WORK)
    return Call(span, callee, obstacle, dropped and obstacle is None, last is not call)


def _next_with_effect(flow: Flow, instruction: Instruction) -> Instruction:
    instruction = flow.next[instruction]
    for _ in flow.instructions:  # `while True: pass` has no such instruction.
        if instruction.op in versions.DOES_NOTHING:
            instruction = flow.next[instruction]
        elif instruction.op in ("JUMP", "JUMP_BACKWARD_NO_INTERRUPT"):
            instruction = instruction.arg
        else:
            break
    return instruction


def _end_of_delegation(flow: Flow, call: Instruction) -> Instruction | None:
    """For the operand of `await` or `yield from`, the instruction after which that expression's value is on top."""
    instruction = _next_with_effect(flow, call)
    if instruction.op != "DELEGATE" and (instruction.op, instruction.arg) != ("GET_AWAITABLE", 0):
        return None
    while instruction.op != "SEND":
        instruction = flow.next[instruction]
    ending = flow.next[instruction.arg]
    return ending if ending.op == "END_SEND" else instruction.arg


def _is_named_and_returned(flow: Flow, call: Instruction, last: Instruction) -> bool:
    """Whether the result is stored in a variable that is then returned, where no closure or handler could see it."""
    store = load = _next_with_effect(flow, last)
    if store.op != "STORE_FAST":
        return False
    while (load := _next_with_effect(flow, load)).op in ("POP_TOP", "POP_ITER"):  # As `break` leaves its loop.
        pass
    if load.op not in LOADS_VARIABLE or load.arg != store.arg:
        return False
    is_returned, is_dropped = _follow_result(flow, load)
    return is_returned and not is_dropped and not _guard_in_force(flow, call) and not _guard_in_force(flow, load)


def _follow_result(flow: Flow, last: Instruction) -> tuple[bool, bool]:
    """Whether the function returns straight after `last`, and whether it then returns None instead of the result."""
    instruction = last
    stack = ["other"] * (len(flow.stacks[flow.next[instruction]]) - 1) + ["result"]
    for _ in flow.instructions:
        instruction = _next_with_effect(flow, instruction)
        if instruction.op == "SWAP":
            stack[-1], stack[-instruction.arg] = stack[-instruction.arg], stack[-1]
        elif instruction.op in ("POP_TOP", "POP_ITER"):
            del stack[-versions.takes(instruction) :]
        elif instruction.op == "LOAD_CONST" and instruction.arg is None:
            stack.append("None")
        else:
            break
    return instruction.op == "RETURN_VALUE" and stack[-1] != "other", stack[-1:] == ["None"]


def _guard_in_force(flow: Flow, call: Instruction) -> Reason | None:
    """The `try`, `with` or handler that is open at an instruction, as a reason.

    Only the exception table shows these: inside `try`, a return can follow a call directly.
    """
    reasons = []
    handler = call.handler
    while handler:
        first = flow.next[handler.target]
        if first.op == "PUSH_EXC_INFO":
            is_with = flow.next[first].op == "WITH_EXCEPT_START"
            reasons.append(verdicts.INSIDE_WITH if is_with else verdicts.INSIDE_TRY)
            assert first.handler  # This one only cleans up after the handler's own body.
            first = flow.next[first.handler.target]
        elif first.op != "CALL_INTRINSIC_1":  # Every generator's handler, which turns StopIteration into an error.
            reasons.append(verdicts.HANDLING_EXCEPTION)
        handler = first.handler
    return min(reasons, default=None)


def _first_users(flow: Flow) -> dict[Instruction, Instruction]:
    """For each instruction, the first that takes or tests its result. One that does more than drop it wins."""
    users: dict[Instruction, Instruction] = {}
    for instruction in reversed(flow.instructions):
        if instruction not in flow.stacks:
            continue
        for value in flow.taken(instruction):
            for made_by, _ in value:
                if made_by not in users or instruction.op not in ("RETURN_VALUE", "POP_TOP"):
                    users[made_by] = instruction
    return users


def _describe(user: Instruction) -> str:
    if user.op == "BINARY_OP":
        _, symbol = dis._nb_ops[user.arg]  # type: ignore[attr-defined]
        return "a subscript" if symbol == "[]" else f"`{symbol}`"
    return next((words for start, words in _USES.items() if user.op.startswith(start)), "an expression")


def callee_value(flow: Flow, call: Instruction) -> Value:
    """The value that a call instruction calls, where that has no receiver beside it."""
    below, above, *_ = flow.taken(call)
    return above if versions.NULL_UNDER_CALLEE else below


def callee_of(flow: Flow, value: Value) -> Callee:
    """How a value on the stack was written."""
    steps: tuple[str | Operation, ...] = ()
    while made_by := maker(value):
        op, stack = made_by.op, flow.stacks[made_by]
        if op in _NAME_LOADS:
            return Callee(made_by.arg if isinstance(made_by.arg, str) else made_by.arg.name, steps)
        if op == "LOAD_SUPER_ATTR":
            return Callee("super", (Operation.CALL, made_by.arg, *steps))
        if op in ("LOAD_ATTR", "LOAD_METHOD"):
            steps, value = (made_by.arg, *steps), stack[-1]
        elif (op, made_by.arg) == versions.operator("a[b]"):
            steps, value = (Operation.SUBSCRIPT, *steps), stack[-2]
        elif op == "CALL":
            steps = Operation.CALL, *steps
            value = callee_value(flow, made_by)
        else:
            break
    return Callee(None, steps)
