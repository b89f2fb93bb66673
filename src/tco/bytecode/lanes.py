"""The quickest form of a jump: the guard comes first, and has its own copy of the arguments' code.

    return go(n - 1, limit)     =>      if go is <member>:
                                            n = n - 1               # `limit` is not touched
                                            goto <its start>
                                        return go(n - 1, limit)

Nothing of the call is then built. It serves a plain name or a method, with all parameters given.
"""

from __future__ import annotations

from types import MethodType

from tco.bytecode import versions
from tco.bytecode.body import Body, shape_of
from tco.bytecode.find import Found
from tco.bytecode.flow import maker
from tco.bytecode.instructions import Handler, Instruction, label
from tco.bytecode.jumps import restart, store_arguments
from tco.bytecode.operands import HELD, SPARE, CallWriter
from tco.runtime.binding import Placement, place

_LONGEST_ARGUMENTS = 100


def lane(body: Body, copies: list[Found], target: Body, number: int) -> tuple[Instruction, list[Instruction]] | None:
    """An instruction and what replaces it, or None where no lane fits. `copies` are the calls that share a start."""
    lower, upper = map(maker, copies[0].pair)
    shape = shape_of(copies[0])
    if not (lower and upper and shape):
        return None
    is_method = lower.op == "LOAD_METHOD" and target.code.co_varnames[: target.code.co_argcount][:1] == ("self",)
    name = upper if versions.NULL_UNDER_CALLEE else lower
    is_name = name.op in ("LOAD_GLOBAL", "LOAD_DEREF") and body.flow.next[lower] is upper
    placement = place(target.code, shape._replace(positional=shape.positional + is_method))
    if not (is_method or is_name) or not placement or placement.missing:
        return None
    arguments = _arguments(body, upper, copies)
    if arguments is None:
        return None

    hit = _copy(body, arguments, copies, target, placement)
    write, miss = CallWriter(body, copies[0]), label()
    write.like = name
    if is_method:
        _method_lane(write, number, hit, body.depth_under(copies[0].instruction))
    else:  # Reading a variable again has no effect, so a miss can start afresh.
        write(name.op, name.arg)
        if target is body.successor and hit[-1].arg is target.start and not body.epilogue:
            # Placed last, it falls into the target without a jump.
            body.epilogue = [label(), *hit[:-1]]
            write.if_member(number, True, body.epilogue[0])
            write.place(lower)
        else:
            write.if_member(number, False, miss)
            write.place(*hit, miss, lower)
    return lower, write.instructions


def _method_lane(write: CallWriter, number: int, hit: list[Instruction], depth: int) -> None:
    """A method load leaves a function and its `self`, or a callee and a NULL. Only a checked load can tell which."""
    function, receiver = HELD, SPARE
    maybe_null, callee = (function, receiver) if versions.NULL_UNDER_CALLEE else (receiver, function)
    miss, not_a_method, loaded = label(), label(), label()

    def load_both_halves(between: bool) -> None:
        for half in function, receiver:
            write("LOAD_FAST_CHECK" if half == maybe_null else "LOAD_FAST", half)
            if half == maybe_null:
                write.instructions[-1].handler = Handler(not_a_method, depth, push_lasti=False)
            if between and half == function:
                write.if_member(number, False, miss)

    write.place(write.like)
    write("STORE_FAST", receiver)
    write("STORE_FAST", function)
    load_both_halves(between=True)
    write.place(*hit, miss)
    versions.start_call(write, MethodType)
    load_both_halves(between=False)
    write.call(2)
    write("JUMP", loaded)
    write.place(not_a_method)
    write("POP_TOP")
    write("LOAD_FAST", callee)
    write.place(loaded)
    write.unbind(function)
    write.unbind(receiver)
    write.place(*versions.pair_with_null(write.like))


def _arguments(body: Body, opener: Instruction, copies: list[Found]) -> list[Instruction] | None:
    """The instructions after `opener`, up to and with each call, unless they are many or have handlers of their own."""
    flow = body.flow
    calls = {found.instruction for found in copies}
    reached, waiting = set(), [flow.next[opener]]
    while waiting:
        each = waiting.pop()
        if each in reached:
            continue
        reached.add(each)
        outside = len(flow.stacks[each]) < len(flow.stacks[flow.next[opener]]) or flow.index[each] < flow.index[opener]
        if outside or len(reached) > _LONGEST_ARGUMENTS or (each.op != "LABEL" and each.handler != opener.handler):
            return None
        if each not in calls:
            waiting += flow.exits(each)
    return sorted(reached, key=flow.index.__getitem__)


def _copy(
    body: Body, arguments: list[Instruction], copies: list[Found], target: Body, placement: Placement
) -> list[Instruction]:
    unchanged = {found.instruction: _unchanged(body, arguments, found, target, placement) for found in copies}
    needless = {load for loads in unchanged.values() for load in loads.values()}
    labels = {each: label() for each in arguments if each.op == "LABEL"}
    found_at = {found.instruction: found for found in copies}
    result = []
    for each in arguments:
        if each in found_at:
            write = CallWriter(body, found_at[each])
            store_arguments(write, target, placement, unchanged[each])
            restart(write, target)
            result += write.instructions
        elif each in labels:
            result.append(labels[each])
        elif each not in needless:
            result.append(
                each.becomes(each.op, labels[each.arg] if each.op in versions.BRANCHES else each.arg, each.flags)
            )
    return result


def _unchanged(
    body: Body, arguments: list[Instruction], found: Found, target: Body, placement: Placement
) -> dict[str, Instruction]:
    """The parameters that are passed their own value, each with the load that then isn't needed."""
    stack = body.flow.stacks[found.instruction]
    values = stack[len(stack) - placement.surplus - len(placement.receivers) :]
    stored = {each.arg for each in arguments if each.op == "STORE_FAST"}
    unchanged = {}
    for name, value in zip(placement.receivers, values, strict=False):
        load, slot = maker(value), target.slot(name)
        if not load or not load.op.startswith("LOAD_FAST") or load.arg != slot or slot in stored:
            continue
        is_bound = load.op == "LOAD_FAST" or (slot in body.parameters and slot not in body.deleted)
        is_also_tested = body.flow.next[load].op.startswith(("COPY", "JUMP_IF"))
        if is_bound and not is_also_tested:
            unchanged[name] = load
    return unchanged
