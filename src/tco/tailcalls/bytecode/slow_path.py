"""The last form of a tail call, in which its `Site` decides.

    step = site.intercept(callee)(arguments)        # or the result of an ordinary call, which ends it
    result = step.copy(step)                        # or `await` that, or `yield from` it; a copy may skip it
    if type(result) is Step:
        return step.drive(result)                   # in an entry
        return result                               # in a copy

All its jumps go forward, so a debugger sees the line once.
"""

from __future__ import annotations

from tco.assembler import versions
from tco.assembler.instructions import NOWHERE, Handler, Instruction, Writer, copied, label
from tco.tailcalls.bytecode.layout import DROPPED, FUEL, LINKER, STEP
from tco.tailcalls.bytecode.lifetimes import AtRisk
from tco.tailcalls.bytecode.operands import CallWriter
from tco.tailcalls.runtime.sites import EntrySite, Site, bind_method
from tco.tailcalls.runtime.steps import Step


def write_entry_slow_path(write: CallWriter, site: EntrySite, is_pair: bool) -> None:
    failed = label()
    _intercept(write, site, is_pair)
    _call_copy(write, Handler(failed, 0, push_lasti=True))
    write("LOAD_FAST", STEP)
    write("LOAD_METHOD", "delegate" if write.found.call.delegated else "drive")
    write("COPY", 3)
    write.call(1)
    write("SWAP", 2)
    write("POP_TOP")
    write("JUMP", write.section.label_after(write.like))

    let_out = Writer(Instruction("NOP", 0, NOWHERE, write.like.handler))
    let_out("LOAD_FAST", STEP)
    let_out("LOAD_METHOD", "let_out")
    let_out("COPY", 3)
    let_out.call(1)
    let_out("POP_TOP")
    let_out("RERAISE", 1)
    write.place(failed, *let_out.instructions)


def write_copy_slow_path(write: CallWriter, site: Site, is_pair: bool, direct_result: Instruction) -> None:
    """`direct_result` is placed where the result of a direct call is dealt with, if that may be dropped."""
    section, leaving, unwinding = write.section, label(), label()
    _intercept(write, site, is_pair)
    write("LOAD_FAST", STEP)
    write("LOAD_ATTR", "is_direct")
    write(*versions.truth_test())
    write("POP_JUMP_IF_FALSE", not_direct := label())
    _call_copy(write, None)
    write("JUMP", leaving)
    write.place(direct_result)
    write.jump_unless_type(1, Step, section.label_after(write.found.last))
    write("JUMP", unwinding)
    write.place(not_direct)
    write("LOAD_FAST", STEP)

    write.place(leaving)
    at_risk = AtRisk(write)
    if at_risk:
        write("COPY", 1)
        write("LOAD_METHOD", "keep")
        at_risk.push_lists(write.body.depth_under(write.like) + 3)
        write.call(3)
        write("POP_TOP")
    if write.found.call.delegated:
        write("COPY", 1)
        write("LOAD_FAST", FUEL)
        write("STORE_ATTR", "pending")
    write.place(unwinding)
    if write.found.call.dropped or write.layout.marks_dropping:
        kept = label()
        if not write.found.call.dropped:
            write("LOAD_FAST", DROPPED)
            write("POP_JUMP_IF_FALSE", kept)
        write("LOAD_CONST", True)
        write("COPY", 2)
        write("STORE_ATTR", "is_dropped")
        write.place(kept)
    if write.body.depth_under(write.like):
        write("STORE_FAST", STEP)
        write.drop_iterators()
        write("LOAD_FAST", STEP)
    write("RETURN_VALUE")


def _intercept(write: CallWriter, site: Site, is_pair: bool) -> None:
    """Make an ordinary call and leave, or else put the step in `STEP`."""
    if is_pair:
        _bind_pair(write)
    write("LOAD_CONST", site)
    write("LOAD_METHOD", "enter" if isinstance(site, EntrySite) else "intercept")
    write.copy_callee(2)
    if not isinstance(site, EntrySite):
        write("LOAD_FAST", FUEL)
        write("LOAD_DEREF", LINKER)
    write.call(1 if isinstance(site, EntrySite) else 3)
    write.put(write.callee)
    write(write.like.op, write.like.arg)
    write.jump_unless_type(1, Step, write.section.label_after(write.like))
    write("STORE_FAST", STEP)


def _bind_pair(write: CallWriter) -> None:
    """Turn what a method load has left into one callee and a NULL."""
    if not versions.NULL_UNDER_CALLEE:  # A call leaves out a receiver that is NULL, and so can tell.
        versions.start_call(write, bind_method)
        write("SWAP", write.upper + 2)
        write.copy_callee(2)
        write.call(1)
        write.put(write.callee)
        return
    done = label()
    write.expect_receiver(done)
    with write.calling(bind_method, 2):
        write("COPY", write.upper + 2)
        write("COPY", write.lower + 3)
    write.put(write.upper)
    write("PUSH_NULL")
    write("SWAP", write.lower + 1)
    write("POP_TOP")
    write("JUMP", done)
    write.land(done)


def _call_copy(write: CallWriter, if_raised: Handler | None) -> None:
    """Leave with the result of the step's copy, unless that is another step, which stays on the stack."""
    write("LOAD_FAST", STEP)
    write("LOAD_ATTR", "copy")
    write.place(*versions.pair_with_null(write.like))
    write("LOAD_FAST", STEP)
    write.call(1)
    for each in write.instructions[-2:]:  # From 3.13, a callee's exception is looked up just before the call.
        each.handler = if_raised or write.like.handler
    in_line, out_of_line = _delegation(write, if_raised or write.like.handler)
    write.place(*in_line)
    write.jump_unless_type(1, Step, write.section.label_after(write.found.last))
    if out_of_line:
        write("JUMP", past := label())
        write.place(*out_of_line, past)


def _delegation(write: CallWriter, if_raised: Handler | None) -> tuple[list[Instruction], list[Instruction]]:
    """A copy of the call's `await` or `yield from`; and of the handler for a `throw` there, which is out of line."""
    flow, found = write.body.flow, write.found
    if not found.call.delegated:
        return [], []
    first = last = flow.index[found.last]
    while flow.instructions[first].op not in ("GET_AWAITABLE", "DELEGATE"):
        first -= 1
    in_line, out_of_line = flow.instructions[first : last + 1], []
    for handler in {each.handler for each in in_line if each.handler} - {write.like.handler}:
        out_of_line.append(handler.target)
        while out_of_line[-1].op not in versions.NEVER_FALLS_THROUGH:
            out_of_line.append(flow.next[out_of_line[-1]])
    copies = copied(in_line + out_of_line, {})
    for each in copies:
        if each.op != "LABEL" and each.handler == write.like.handler:
            each.handler = if_raised
    return copies[: len(in_line)], copies[len(in_line) :]
