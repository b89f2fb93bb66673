"""The last check on a rewritten code object. The interpreter trusts its bytecode, so a mistake would crash it."""

from __future__ import annotations

from functools import reduce
from operator import and_
from types import CodeType

from tco.assembler import versions
from tco.assembler.codec import decode
from tco.assembler.flow import Flow, Value, maker
from tco.assembler.instructions import Instruction, Slot
from tco.core.binding import parameters
from tco.core.verdicts import Refusal

_ACCEPTS_NULL = ("CALL_FUNCTION_EX", "SEND", "END_SEND", "CLEANUP_THROW", "POP_ITER", *versions.MORE_ACCEPT_NULL)
_NEEDS_CELL = ("LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF")
_CHANGES_VARIABLES = {
    "COPY_FREE_VARS",
    "MAKE_CELL",
    "STORE_FAST",
    "DELETE_FAST",
    "LOAD_FAST_CHECK",
    "LOAD_FAST_AND_CLEAR",
}

_BOUND, _CELL, _BOTH = 1, 2, 3
"""What can be known of a variable: that it is bound, and that it holds a cell. Each variable has these two bits."""


def verify(code: CodeType) -> CodeType:
    """`code` with the stack size that it needs. Raises `Refusal` if it is not safe to run."""
    try:
        flow = Flow(decode(code))
        _check_values(flow)
        _check_variables(flow, code)
    except Refusal as refusal:
        raise Refusal(f"the verifier rejects the rewrite: {refusal}") from None
    return code.replace(co_stacksize=max(map(len, flow.stacks.values())) + 1)  # A call's keywords may take one more.


def _check_values(flow: Flow) -> None:
    nulls = _nulls(flow)
    for each, stack in flow.stacks.items():
        op = each.op
        if op == "STORE_FAST":
            if any(made_by.op == "LOAD_FAST" and made_by.flags for made_by, _ in stack[-1]):
                raise Refusal(f"{each} stores a borrowed reference")
        elif op == "RETURN_VALUE" and len(stack) != 1:
            raise Refusal(f"{each} leaves values on the stack")
        elif op not in _ACCEPTS_NULL and not all(map(nulls.isdisjoint, stack)):
            takes = versions.takes_and_leaves(each)[0]
            used = list(stack[-each.arg :][:1] if op == "COPY" else stack[len(stack) - takes :])
            if op == "CALL":
                del used[0 if versions.NULL_UNDER_CALLEE else 1]
            if not all(map(nulls.isdisjoint, used)):
                raise Refusal(f"{each} may take a NULL")


def _nulls(flow: Flow) -> Value:
    """Every result that may be NULL."""
    method_half = 0 if versions.NULL_UNDER_CALLEE else 1
    plain = [(each, 0) for each in flow.instructions if each.op in ("PUSH_NULL", "LOAD_FAST_AND_CLEAR")]
    return frozenset([*plain, *((each, method_half) for each in flow.instructions if versions.loads_method(each))])


def _check_variables(flow: Flow, code: CodeType) -> None:
    nulls = _nulls(flow)
    # What a comprehension has put aside from a variable counts as one too.
    put_aside = [each for each in flow.instructions if each.op == "LOAD_FAST_AND_CLEAR"]
    shift: dict[object, int] = {each: 2 * index for index, each in enumerate([*versions.slots_of(code), *put_aside])}
    hidden = {each.arg for each in put_aside}

    def stored(value: Value, facts: int) -> int:
        if all(made_by.op == "LOAD_FAST_AND_CLEAR" for made_by, _ in value):
            return reduce(and_, (facts >> shift[made_by] for made_by, _ in value), _BOTH)
        return _BOTH if _is_from_a_closure(flow, value) else _BOUND if nulls.isdisjoint(value) else 0

    def after(each: Instruction, facts: int) -> int:
        op, slot = each.op, each.arg
        if op not in _CHANGES_VARIABLES:
            return facts
        if op == "COPY_FREE_VARS":
            copied = code.co_freevars if slot == len(code.co_freevars) else ()
            return facts | sum(_BOTH << shift[Slot(name, free=True)] for name in copied)
        if op in ("LOAD_FAST_CHECK", "MAKE_CELL"):
            return facts | (_BOTH if op == "MAKE_CELL" else _BOUND) << shift[slot]
        if op == "LOAD_FAST_AND_CLEAR":
            # The variable counts as unchanged: the compiler expects no exception here, even under a handler.
            return facts & ~(_BOTH << shift[each]) | (facts >> shift[slot] & _BOTH) << shift[each]
        emptied = facts & ~((_BOUND if slot in hidden else _BOTH) << shift[slot])
        return emptied | stored(flow.stacks[each][-1], facts) << shift[slot] if op == "STORE_FAST" else emptied

    at_start = sum(_BOUND << shift[Slot(name)] for name in parameters(code))
    for each, facts in flow.on_all_paths(at_start, after).items():
        if each.op == "LOAD_FAST" and not facts >> shift[each.arg] & _BOUND:
            raise Refusal(f"{each} reads `{each.arg.name}` unchecked where it may be unbound")
        if each.op in _NEEDS_CELL and not facts >> shift[each.arg] & _CELL:
            raise Refusal(f"{each} needs a cell in `{each.arg.name}`")


def _is_from_a_closure(flow: Flow, value: Value) -> bool:
    item = maker(value)
    holder = maker(flow.stacks[item][-2]) if item and (item.op, item.arg) == versions.operator("a[b]") else None
    return holder is not None and (holder.op, holder.arg) == ("LOAD_ATTR", "__closure__")
