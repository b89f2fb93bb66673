"""The quickest form of a jump: the guard comes first, and has its own copy of the arguments' code.

    return go(n - 1, limit)     =>      if go is <member>:
                                            n = n - 1               # `limit` is not touched
                                            goto <its start>
                                        return go(n - 1, limit)

Nothing of the call is then built. It serves a plain name or a method, with all parameters given.

A method that got an ordinary call last time has a lane too, which spares it the making of a bound method.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import MethodType

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.flow import maker
from tco.assembler.instructions import Handler, Instruction, Replacements, Slot, copied, label
from tco.core.binding import Placement, place
from tco.tailcalls.bytecode.body import Body, shape_of
from tco.tailcalls.bytecode.jumps import restart, store_arguments
from tco.tailcalls.bytecode.operands import HELD, SPARE, CallWriter
from tco.tailcalls.runtime.sites import Site

_LONGEST_ARGUMENTS = 100


def lane(body: Body, copies: list[Found], number: int, target: Body) -> Replacements:
    """Empty where no lane fits. `copies` are the calls that share a start."""
    lower, upper = map(maker, copies[0].pair)
    shape = shape_of(copies[0])
    if not (lower and upper and shape):
        return {}
    is_method = lower.op == "LOAD_METHOD" and target.code.co_varnames[: target.code.co_argcount][:1] == ("self",)
    name = upper if versions.NULL_UNDER_CALLEE else lower
    is_name = name.op in ("LOAD_GLOBAL", "LOAD_DEREF") and body.flow.next[lower] is upper
    placement = place(target.code, shape._replace(positional=shape.positional + is_method))
    if not (is_method or is_name) or not placement or placement.missing:
        return {}
    arguments = _arguments(body, upper, copies)
    if arguments is None:
        return {}

    changes: Replacements = {}
    for found in copies:
        unchanged = _unchanged(body, arguments, found, target, placement)
        write = CallWriter(body, found)
        store_arguments(write, target, placement, unchanged)
        restart(write, target)
        changes |= {found.instruction: write.instructions} | {load: [] for load in unchanged.values()}
    hit = copied(arguments, changes)
    write, miss = CallWriter(body, copies[0]), label()
    write.like = name
    if is_method:
        _method_lane(write, partial(write.if_member, number, False), False, hit)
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
    return {lower: write.instructions}


def ordinary_lane(body: Body, found: Found, site: Site) -> Replacements:
    """Empty where no lane fits."""
    load = maker(found.pair[0])
    arguments = _arguments(body, load, [found]) if load and load.op == "LOAD_METHOD" else None
    if not load or arguments is None:
        return {}
    write, call, bind, loaded = CallWriter(body, found), found.instruction, label(), label()
    write.like = load

    def unless_expected(miss: Instruction) -> None:
        write("LOAD_CONST", site)
        write("LOAD_ATTR", "method")
        write("IS_OP")
        write("POP_JUMP_IF_FALSE", miss)

    write("LOAD_CONST", site)
    write("LOAD_ATTR", "method")
    write("POP_JUMP_IF_NONE", bind)
    hit = copied(arguments, {call: [call.becomes(call.op, call.arg), call.becomes("JUMP", body.label_after(call))]})
    _method_lane(write, unless_expected, True, [load.becomes("DELETE_FAST", SPARE), *hit])
    write("LOAD_CONST", None)  # A miss costs more than a bound method.
    write("LOAD_CONST", site)
    write("STORE_ATTR", "method")
    write("JUMP", loaded)
    write.place(bind, versions.as_attribute_load(load), *versions.pair_with_null(load), loaded)
    return {load: write.instructions}


def _method_lane(
    write: CallWriter, unless_expected: Callable[[Instruction], None], keeps_function: bool, hit: list[Instruction]
) -> None:
    """A method load leaves a function and its `self`, or a callee and a NULL. Only a checked load can tell which."""
    function, receiver = HELD, SPARE
    maybe_null, callee = (function, receiver) if versions.NULL_UNDER_CALLEE else (receiver, function)
    miss, bindable, chosen, not_a_method, loaded = (label() for _ in range(5))
    if_null = Handler(not_a_method, write.body.depth_under(write.found.instruction), push_lasti=False)

    def load(half: Slot) -> None:
        write("LOAD_FAST_CHECK" if half == maybe_null else "LOAD_FAST", half)
        if half == maybe_null:
            write.instructions[-1].handler = if_null

    write.place(write.like)
    write("STORE_FAST", receiver)
    write("STORE_FAST", function)
    load(function)
    unless_expected(miss)
    if keeps_function:
        write("LOAD_FAST", function)
    load(receiver)
    write.place(*hit, miss)
    load(receiver)
    write("POP_JUMP_IF_NOT_NONE", bindable)
    write("LOAD_CONST", partial)  # A method can't be bound to None.
    write("JUMP", chosen)
    write.place(bindable)
    write("LOAD_CONST", MethodType)
    write.place(chosen, *versions.pair_with_null(write.like))
    load(function)
    load(receiver)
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
