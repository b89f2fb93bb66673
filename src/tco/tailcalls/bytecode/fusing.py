"""Lay a group of functions out in one code object, with each tail call rewritten.

<prologue>          the host's, and in a step the unpacking of the run
start 0: <host>
start 1: <guest>    locals share a slot where they share a name; free variables get slots of their own
"""

from __future__ import annotations

from itertools import zip_longest
from types import CodeType

from tco.assembler import versions
from tco.assembler.codec import encode
from tco.assembler.instructions import Instruction, Slot, Writer, label
from tco.assembler.verify import verify
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.operands import DROPPED, HELD, RUN, SPARE, member_slot
from tco.tailcalls.bytecode.sites import rewrite_calls
from tco.tailcalls.runtime.plans import Group, Member, Plan


def fuse(group: Group, bodies: list[Body], history: int, in_step: bool) -> tuple[CodeType, list[int]]:
    """The verified code, and the offset at which each member starts."""
    marks_dropping = any(map(_has_dropped_jump, group.members)) and any(body.value_returns for body in bodies)
    for body, successor in zip_longest(bodies, bodies[1:]):
        body.marks_dropping, body.successor = marks_dropping, successor
    frame = _frame(group, bodies, in_step)
    host = bodies[0]
    write = Writer(Instruction("NOP"))
    if frame.co_freevars and not group.shared:
        write("COPY_FREE_VARS", len(frame.co_freevars))
    if in_step:
        _unpack_run(write, Slot(frame.co_varnames[0]), bodies[group.start], group)
    write.place(*(each for each in host.prologue if each.op != "COPY_FREE_VARS"))
    if marks_dropping:
        write("LOAD_CONST", False)
        write("STORE_FAST", DROPPED)
    if not in_step and group.members[0].plan.options.strict:
        write.like = host.prologue[-1]
        _run_waiting_checks(write, group.members[0].plan)
    if group.start:
        write("JUMP", bodies[group.start].start)

    for member, body in zip(group.members, bodies, strict=True):
        replacements = rewrite_calls(member, body, bodies, history, in_step)
        if marks_dropping:
            replacements |= {each: _return_unless_dropped(each) for each in body.value_returns}
        write.place(body.start)
        for each in body.statements:
            write.place(*replacements.get(each, (each,)))
            if each in body.labels_after:
                write.place(body.labels_after[each])
        write.place(*body.epilogue)
    code, offsets = encode(write.instructions, frame)
    # An error names a free variable as it was written. The verifier needs names to differ, and the interpreter doesn't.
    written = tuple(name if name.startswith(".") else name.split(".")[0] for name in code.co_freevars)
    return verify(code).replace(co_freevars=written), [offsets[body.start] for body in bodies]


def _has_dropped_jump(member: Member) -> bool:
    return any(call.dropped and str(call.callee) in dict(member.jumps) for call in member.plan.tail_calls)


def _return_unless_dropped(original: Instruction) -> list[Instruction]:
    write, kept = Writer(original), label()
    write("LOAD_FAST", DROPPED)
    write("POP_JUMP_IF_FALSE", kept)
    write("POP_TOP")
    write("LOAD_CONST", None)
    write.place(kept, original)
    return write.instructions


def _frame(group: Group, bodies: list[Body], in_step: bool) -> CodeType:
    """The host's code with the variables of the whole group. Each guest's are moved to their new slots."""
    host = bodies[0].code
    names = dict.fromkeys(host.co_varnames)
    free = list(host.co_freevars)
    if group.has_jumps:
        free += (member_slot(number).name for number in range(len(bodies)))
    for number, guest in enumerate(bodies[1:], 1):
        reserved = host.co_cellvars + host.co_freevars
        apart = [slot for slot in guest.slots if slot.free or slot.name in reserved]
        guest.move_variables({slot: slot._replace(name=f"{slot.name}.{number}") for slot in apart})
        names |= {slot.name: None for slot in guest.slots.values() if not slot.free}
        free += (slot.name for slot in guest.slots.values() if slot.free)
    hidden = [RUN] * in_step + [HELD, SPARE] * any(member.plan.tail_calls for member in group.members)
    hidden += [DROPPED] * bodies[0].marks_dropping
    names |= {slot.name: None for slot in hidden}
    # No instructions yet: the constructor checks some against the variables.
    frame = host.replace(co_code=b"", co_varnames=tuple(names), co_nlocals=len(names), co_freevars=tuple(free))
    # From 3.14, tracing takes no line to be above the first.
    frame = frame.replace(co_firstlineno=min(body.code.co_firstlineno for body in bodies))
    if in_step:
        flags = host.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS)
        return frame.replace(co_argcount=1, co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=flags)
    return frame


def _unpack_run(write: Writer, received: Slot, first: Body, group: Group) -> None:
    """The run arrives in the first slot and must leave it, since that is where `super()` looks for `self`."""
    if received != RUN:
        write("LOAD_FAST", received)
        write("STORE_FAST", RUN)
        if received not in first.parameters:
            write.unbind(received)
    write("LOAD_FAST", RUN)
    write("LOAD_CONST", 1)
    write(*versions.operator("a[b]"))
    write("UNPACK_SEQUENCE", len(first.parameters) + group.shared)
    for parameter in first.parameters:
        write("STORE_FAST", parameter)
    if group.shared:
        _take_closure(write, first, group.has_jumps)
    write("LOAD_CONST", None)
    write("LOAD_FAST", RUN)
    write("LOAD_CONST", 1)
    write("STORE_SUBSCR")
    if not group.members[0].plan.tail_calls:  # It may read its frame, and has no more use for the run.
        write.unbind(RUN)


def _take_closure(write: Writer, body: Body, has_jumps: bool) -> None:
    """Fill the free variables from the function on top of the stack, as a call of it would."""
    for index, name in enumerate(body.code.co_freevars):
        write("COPY", 1)
        write("LOAD_ATTR", "__closure__")
        write("LOAD_CONST", index)
        write(*versions.operator("a[b]"))
        write("STORE_FAST", Slot(name, free=True))
    if has_jumps:
        write("STORE_FAST", member_slot(0))
        write("MAKE_CELL", member_slot(0))
    else:
        write("POP_TOP")


def _run_waiting_checks(write: Writer, plan: Plan) -> None:
    checked = label()
    write("LOAD_CONST", plan)
    write("LOAD_ATTR", "unchecked")
    write("POP_JUMP_IF_NONE", checked)
    write("LOAD_CONST", plan)
    write("LOAD_METHOD", "check")
    write.call(0)
    write("POP_TOP")
    write.place(checked)
