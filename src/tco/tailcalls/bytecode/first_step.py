"""An entry makes the first step of a run itself, so that its frame stands in for the loop's.

run = [step, parameters, False]
<release the variables>
try:
    result = step.prepare(run)(run)         # or `await` that, or `yield from` it
except BaseException as error:
    let_out(error, run)
    raise
return drive(run) if result is run else result
"""

from __future__ import annotations

from tco.assembler import versions
from tco.assembler.instructions import NOWHERE, Handler, Instruction, Writer, copied, label
from tco.tailcalls.bytecode.operands import HELD, SPARE, CallWriter
from tco.tailcalls.runtime.loop import RELEASED, delegate, drive, let_out


def write_first_step(write: CallWriter) -> None:
    """From the parameters on the stack and the step in `HELD`, to what stands for the call's result."""
    failed, again = label(), label()
    if_raised = Handler(failed, 0, push_lasti=True)
    write("LOAD_FAST", HELD)
    write("SWAP", 2)
    write("LOAD_CONST", False)
    write("BUILD_LIST", 3)
    write("LOAD_FAST", HELD)
    write("SWAP", 2)
    write("STORE_FAST", HELD)
    _release_variables(write)
    write("LOAD_METHOD", "prepare")
    write("LOAD_FAST", HELD)
    write.call(1)
    write.place(*versions.pair_with_null(write.like))
    with write.under(if_raised):
        write("LOAD_FAST", HELD)
        write.call(1)
    delegation, out_of_line = _delegation(write, if_raised)
    write.place(*delegation)
    write("COPY", 1)
    write("LOAD_FAST", HELD)
    write("IS_OP")
    write("POP_JUMP_IF_TRUE", again)
    write("JUMP", write.body.label_after(write.found.last))

    write.place(*out_of_line, failed, *_letting_out(write.like), again)
    write("POP_TOP")
    versions.start_call(write, delegate if write.found.call.delegated else drive)
    write("LOAD_FAST", HELD)
    write.call(1)


def _release_variables(write: CallWriter) -> None:
    body = write.body
    for slot in SPARE, *body.maybe_bound(write.like), *body.cells:
        if slot in body.cells:
            write.renew_cell(slot)
        if slot in body.parameters:
            write("LOAD_CONST", RELEASED)
            write("STORE_DEREF" if slot in body.cells else "STORE_FAST", slot)
        elif slot not in body.cells:
            write.unbind(slot)


def _delegation(write: CallWriter, if_raised: Handler) -> tuple[list[Instruction], list[Instruction]]:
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


def _letting_out(call: Instruction) -> list[Instruction]:
    write = Writer(Instruction("NOP", 0, NOWHERE, call.handler))
    versions.start_call(write, let_out)
    write("COPY", 3)
    write("LOAD_FAST", HELD)
    write.call(2)
    write("POP_TOP")
    write("RERAISE", 1)
    return write.instructions
