"""A function whose calls to itself keep their callers on a list, and so run in one frame.

    return n + f(n - 1)     =>      if f is <this function>:
                                        <push the variables, and what the expression has so far>
                                        n = n - 1
                                        goto start
                                    back: <pop them>; <go on with the result>

A return goes back to the caller on top of the list, if there is one. This is only a quicker way to do what segments do,
so any call in doubt stays an ordinary call: one under a handler, or with a variable that may or may not be bound.
"""

from __future__ import annotations

from types import CodeType, MethodType
from typing import NamedTuple

from tco.analysis.bytecode_calls import Found, find
from tco.assembler import versions
from tco.assembler.codec import decode, encode
from tco.assembler.flow import Flow, Value, maker
from tco.assembler.instructions import Instruction, Slot, Writer, label
from tco.assembler.verify import verify
from tco.core.binding import parameters, place
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.core.verdicts import FRAME_READERS, Refusal
from tco.deep.unrolled import Unrolled

SPARE = Slot(".spare")
_GIVEN = [Slot(f".{name}") for name in ("function", "code", "stack", "pop", "fuel", "refuel")]
"""The parameters that follow the function's own, as `Unrolled` passes them."""
FUNCTION, CODE, STACK, POP, FUEL, REFUEL = _GIVEN

_SEES_FRAMES = {*FRAME_READERS, "_getframe", "currentframe", "f_locals", "f_back"}


class Site(NamedTuple):
    call: Instruction
    is_method: bool
    receivers: list[Slot]
    variables: list[Slot]
    """Those that are bound, in the order of their release."""
    operands: list[Instruction | None]
    """What lies under the call: for each value, an instruction that makes it again, or None if it has to be kept."""

    @property
    def kept(self) -> int:
        return len(self.variables) + self.operands.count(None)


def unroll(code: CodeType) -> Unrolled | None:
    """None if no call can be served."""
    try:
        return _unroll(code)
    except Refusal:
        return None


def _unroll(code: CodeType) -> Unrolled:
    if code.co_cellvars or code.co_flags & (CO_VARARGS | CO_VARKEYWORDS) or _SEES_FRAMES.intersection(code.co_names):
        raise Refusal("its frame can't be shared")
    flow = Flow(decode(code))
    flow, methods = _without_method_pairs(flow, _own_calls(code, flow))
    sites = _sites(code, flow, methods)
    if not sites:
        raise Refusal("it has no plain call to itself")
    # Reading `__code__` is slow, and only worth it where there is something that might assign to it.
    checks_code = sum(each.op.startswith(("CALL", "STORE_ATTR")) for each in flow.instructions) > len(sites)
    is_numbered = len(sites) > 1
    width = max(1, max(site.kept for site in sites) + is_numbered)
    start, backs = label(), [label() for _ in sites]
    replacements = {each: _leave(Writer(each), backs) for each in flow.instructions if each.op == "RETURN_VALUE"}
    for number, site in enumerate(sites):
        write, ordinary, done = Writer(site.call), label(), label()
        filler = [None] * (width - site.kept - is_numbered) + [number] * is_numbered
        _check(write, site, ordinary, checks_code)
        refuel = _use_fuel(write)
        _push(write, site, filler)
        write("JUMP", start)
        write.place(*refuel, ordinary, site.call)
        write("JUMP", done)
        write.place(backs[number])
        _pop(write, site, len(filler) - is_numbered, code)
        write.place(done)
        replacements[site.call] = write.instructions
    resume = next(each for each in flow.instructions if each.op == "RESUME")
    replacements[resume] = [resume, start]
    instructions = [new for each in flow.instructions for new in replacements.get(each, (each,))]

    count = len(parameters(code))
    names = (*code.co_varnames[:count], *(slot.name for slot in _GIVEN), *code.co_varnames[count:], SPARE.name)
    frame = code.replace(co_code=b"", co_varnames=names, co_nlocals=len(names))
    frame = frame.replace(co_argcount=count + len(_GIVEN), co_posonlyargcount=0, co_kwonlyargcount=0)
    operands = [range(len(site.variables), site.kept) for site in sites]
    return Unrolled(verify(encode(instructions, frame)[0]), width, operands)


def _own_calls(code: CodeType, flow: Flow) -> list[Found]:
    named = (each for each in find(code, flow) if str(each.call.callee).rpartition(".")[2] == code.co_name)
    return [each for each in named if each.instruction.op == "CALL" and not each.instruction.handler]


def _without_method_pairs(flow: Flow, calls: list[Found]) -> tuple[Flow, dict[Instruction, bool]]:
    """A method load may leave a NULL, which no list can hold. Also gives whether each call is to an attribute."""
    values = (value for found in calls for value in flow.stacks[found.instruction])
    loads = {load for value in values for load, _ in value if versions.loads_method(load)}
    instructions = []
    for each in flow.instructions:
        instructions += [versions.as_attribute_load(each), *versions.pair_with_null(each)] if each in loads else [each]
    return Flow(instructions), {found.instruction: "." in str(found.call.callee) for found in calls}


def _sites(code: CodeType, flow: Flow, calls: dict[Instruction, bool]) -> list[Site]:
    def after(each: Instruction, bound: frozenset[Slot], surely: bool) -> frozenset[Slot]:
        if each.op == "STORE_FAST" and not (surely and _made_by(flow.stacks[each][-1], "LOAD_FAST_AND_CLEAR")):
            return bound | {each.arg}
        return bound - {each.arg} if each.op in ("DELETE_FAST", "LOAD_FAST_AND_CLEAR") else bound

    taken = frozenset(map(Slot, parameters(code)))
    surely = flow.on_all_paths(taken, lambda each, bound: after(each, bound, True))
    maybe = flow.on_some_path(taken, lambda each, bound: after(each, bound, False))
    steady = taken - {each.arg for each in flow.instructions if each.op in ("STORE_FAST", "DELETE_FAST")}
    sites = []
    for call, is_method in calls.items():
        placement = place(code, call.arg._replace(positional=call.arg.positional + is_method))
        under = flow.stacks[call][: -versions.takes_and_leaves(call)[0]]
        if placement and not placement.missing and surely[call] == maybe[call] and all(map(_is_plain, under)):
            variables = [slot for slot in _in_order_of_release(code) if slot in surely[call]]
            operands = [_repeatable(value, steady) for value in under]
            sites.append(Site(call, is_method, list(map(Slot, placement.receivers)), variables, operands))
    return sites


def _in_order_of_release(code: CodeType) -> list[Slot]:
    return list(map(Slot, code.co_varnames[:: -1 if versions.RELEASES_LAST_FIRST else 1]))


def _made_by(value: Value, op: str) -> bool:
    return any(made_by.op == op for made_by, _ in value)


def _is_plain(value: Value) -> bool:
    """Whether it is always an object or always NULL. Where a loop holds two slots, the second is neither."""
    if _made_by(value, "PUSH_NULL"):
        return maker(value) is not None
    return not any(made_by.op == "GET_ITER" and result for made_by, result in value)


def _repeatable(value: Value, steady: frozenset[Slot]) -> Instruction | None:
    load = maker(value)
    if load and load.op.startswith("LOAD_FAST") and load.arg in steady:
        return load
    return load if load and load.op in ("PUSH_NULL", "LOAD_CONST", "LOAD_SMALL_INT") else None


def _check(write: Writer, site: Site, ordinary: Instruction, checks_code: bool) -> None:
    depth = versions.takes_and_leaves(site.call)[0] - versions.NULL_UNDER_CALLEE
    if site.is_method:
        versions.start_call(write, type)
        write("COPY", depth + 2)
        write.call(1)
        write.jump_if_is(MethodType, False, ordinary)
    for attribute, expected in [("", FUNCTION), ("__code__", CODE)][: 1 + checks_code]:
        write("COPY", depth)
        for name in filter(None, ("__func__" * site.is_method, attribute)):
            write("LOAD_ATTR", name)
        write("LOAD_FAST", expected)
        write("IS_OP")
        write("POP_JUMP_IF_FALSE", ordinary)


def _use_fuel(write: Writer) -> list[Instruction]:
    """Each call takes an item from an iterator, which is quicker than counting. Gives what to do when it runs out."""
    loop = decode(compile("for _ in a: pass", "", "exec"))
    get_iterator, step = (next(each for each in loop if each.op == op) for op in ("GET_ITER", "FOR_ITER"))
    again, empty = label(), label()
    write.place(again)
    write("LOAD_FAST", FUEL)
    slots = versions.takes_and_leaves(get_iterator)[1]
    if slots > 1:
        write(get_iterator.op, get_iterator.arg)
    write("FOR_ITER", empty)
    for _ in range(1 + slots):
        write("POP_TOP")

    refuel = Writer(write.like)
    refuel.place(empty)
    for each in loop[loop.index(step.arg) + 1 : -2]:
        refuel(each.op, each.arg)
    refuel.place(*versions.callee_pair(write.like.becomes("LOAD_FAST", REFUEL)))
    refuel.call(0)
    refuel("STORE_FAST", FUEL)
    refuel("JUMP", again)
    return refuel.instructions


def _push(write: Writer, site: Site, filler: list[int | None]) -> None:
    """A record is the variables in reverse, the operands from top to bottom, and the filler."""

    def append(op: str, args: list[Slot] | list[int | None]) -> None:
        if args:
            write("LOAD_FAST", STACK)
            for arg in args:
                write(op, arg)
                write("LIST_APPEND", 1)
            write("POP_TOP")

    append("LOAD_FAST", site.variables[::-1])
    for slot in reversed(site.receivers[site.is_method :]):
        write("STORE_FAST", slot)
    for is_callee in versions.NULL_UNDER_CALLEE, not versions.NULL_UNDER_CALLEE:
        if is_callee and site.is_method:
            write("LOAD_ATTR", "__self__")
            write("STORE_FAST", site.receivers[0])
        else:
            write("POP_TOP") if is_callee else write("STORE_FAST", SPARE)  # Only a store accepts a NULL.
    for slot in site.variables:
        if slot not in site.receivers:
            write.unbind(slot)
    for load in reversed(site.operands):
        if load is None:
            write("LOAD_FAST", STACK)
            write("SWAP", 2)
            write("LIST_APPEND", 1)
        write("STORE_FAST", SPARE) if load and load.op == "PUSH_NULL" else write("POP_TOP")
    append("LOAD_CONST", filler)


def _take(write: Writer) -> None:
    write.place(*versions.callee_pair(write.like.becomes("LOAD_FAST", POP)))
    write.call(0)


def _pop(write: Writer, site: Site, filler: int, code: CodeType) -> None:
    """The callee's result is on the stack. Its variables are released in the same order as at a real return."""
    for _ in range(filler):
        _take(write)
        write("POP_TOP")
    kept = site.operands.count(None)
    for _ in range(kept):
        _take(write)
    for slot in _in_order_of_release(code):
        if slot in site.variables:
            _take(write)
            write("STORE_FAST", slot)
        else:
            write.unbind(slot)

    # The stack holds the result and the kept operands. Add the others, and sort them all into place.
    places = [len(site.operands), *(index for index, load in enumerate(site.operands) if load is None)]
    for index, load in enumerate(site.operands):
        if load:
            write(load.op, load.arg)
            places.append(index)
    while misplaced := [index for index, wanted in enumerate(places) if wanted != index]:
        index = places[-1] if places[-1] != len(places) - 1 else misplaced[0]
        write("SWAP", len(places) - index)
        places[index], places[-1] = places[-1], places[index]


def _leave(write: Writer, backs: list[Instruction]) -> list[Instruction]:
    outermost = label()
    write.like = Instruction("NOP", position=write.like.position)  # No handler of the callee's is in force any more.
    write("LOAD_FAST", STACK)
    write(*versions.truth_test())
    write("POP_JUMP_IF_FALSE", outermost)
    if len(backs) > 1:
        _take(write)
        write("STORE_FAST", SPARE)
    for number, back in enumerate(backs[:-1]):
        other = label()
        write("LOAD_FAST", SPARE)
        write.jump_if_is(number, False, other)
        write("JUMP", back)
        write.place(other)
    write("JUMP", backs[-1])
    write.place(outermost)
    write("RETURN_VALUE")
    return write.instructions
