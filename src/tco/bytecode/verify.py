"""The last check on a rewritten code object. The interpreter trusts its bytecode, so a mistake would crash it."""

from __future__ import annotations

from types import CodeType

from tco.bytecode import versions
from tco.bytecode.codec import decode
from tco.bytecode.flow import Flow, Value
from tco.bytecode.instructions import Instruction, Slot
from tco.calls import Refusal
from tco.runtime.binding import parameters

_ACCEPTS_NULL = ("CALL_FUNCTION_EX", "SEND", "END_SEND", "CLEANUP_THROW", "POP_ITER")
_NEEDS_CELL = ("LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF")


def verify(code: CodeType) -> CodeType:
    """`code` with the stack size that it needs. Raises `Refusal` if it is not safe to run."""
    try:
        flow = Flow(decode(code))
        _check_values(flow)
        _check_variables(flow, code)
    except Refusal as refusal:
        raise Refusal(f"the verifier rejects the rewrite: {refusal}") from None
    return code.replace(co_stacksize=max(map(len, flow.stacks.values())) + 1)  # A call's keywords may take one more.


def _may_be_null(value: Value) -> bool:
    null_half = 0 if versions.NULL_UNDER_CALLEE else 1
    return any(
        made_by.op in ("PUSH_NULL", "LOAD_FAST_AND_CLEAR") or (versions.loads_method(made_by) and result == null_half)
        for made_by, result in value
    )


def _check_values(flow: Flow) -> None:
    for each, stack in flow.stacks.items():
        op = each.op
        if op == "STORE_FAST":
            if any(made_by.op == "LOAD_FAST" and made_by.flags for made_by, _ in stack[-1]):
                raise Refusal(f"{each} stores a borrowed reference")
        elif op == "RETURN_VALUE" and len(stack) != 1:
            raise Refusal(f"{each} leaves values on the stack")
        elif op not in _ACCEPTS_NULL:
            takes = versions.takes_and_leaves(each)[0]
            used = list(stack[-each.arg :][:1] if op == "COPY" else stack[len(stack) - takes :])
            if op == "CALL":
                del used[0 if versions.NULL_UNDER_CALLEE else 1]
            if any(map(_may_be_null, used)):
                raise Refusal(f"{each} may take a NULL")


def _check_variables(flow: Flow, code: CodeType) -> None:
    cells = frozenset(map(Slot, code.co_cellvars))
    free = frozenset(Slot(name, free=True) for name in code.co_freevars)

    def restores(store: Instruction) -> bool:
        return all(made_by.op == "LOAD_FAST_AND_CLEAR" for made_by, _ in flow.stacks[store][-1])

    def bound_after(each: Instruction, bound: frozenset[Slot]) -> frozenset[Slot]:
        if each.op == "STORE_FAST":
            is_set = not _may_be_null(flow.stacks[each][-1]) or (each.arg in cells and restores(each))
            return bound | {each.arg} if is_set else bound - {each.arg}
        if each.op in ("LOAD_FAST_CHECK", "MAKE_CELL"):
            return bound | {each.arg}
        return bound - {each.arg} if each.op in ("DELETE_FAST", "LOAD_FAST_AND_CLEAR") else bound

    def cells_after(each: Instruction, made: frozenset[Slot]) -> frozenset[Slot]:
        if each.op == "COPY_FREE_VARS":
            return made | free if each.arg == len(free) else made
        if each.op == "MAKE_CELL" or (each.op == "STORE_FAST" and restores(each)):
            return made | {each.arg}
        return made - {each.arg} if each.op == "STORE_FAST" else made

    for each, bound in flow.on_all_paths(free | set(map(Slot, parameters(code))), bound_after).items():
        if each.op == "LOAD_FAST" and each.arg not in bound:
            raise Refusal(f"{each} reads `{each.arg.name}` unchecked where it may be unbound")
    for each, made in flow.on_all_paths(frozenset(), cells_after).items():
        if each.op in _NEEDS_CELL and each.arg not in made:
            raise Refusal(f"{each} needs a cell in `{each.arg.name}`")
