"""The depth check as bytes, ready to go at the start of any function with a certain layout of frame."""

from __future__ import annotations

from functools import cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

from tco.assembler.codec import decode, encode
from tco.assembler.flow import Flow
from tco.assembler.instructions import Instruction, Slot, label
from tco.assembler.verify import verify
from tco.assembler.versions import takes_and_leaves
from tco.deep.hidden import with_exits_announced
from tco.deep.splice import Prologue, end_of_head, handlers_of
from tco.deep.templates import template


class Layout(NamedTuple):
    """All that the check's bytes depend on."""

    resumable: bool
    arity: int
    cells: tuple[int, ...]
    free: int
    first_free: int
    constants: int
    names: int


@cache
def prologue(layout: Layout) -> Prologue:
    """It is verified in a frame of that layout. It starts and ends with an empty stack, so any body can follow it."""
    written, instructions = _instructions(*layout[:4])
    own = written.co_varnames[: layout.arity]
    own += tuple(f"local{number}" for number in range(layout.arity, layout.first_free))
    frame = written.replace(
        co_code=b"",
        co_varnames=own,
        co_nlocals=len(own),
        co_consts=tuple(object() for _ in range(layout.constants)),
        co_names=tuple(f".{number}" for number in range(layout.names)),
    )
    code, offsets = encode(instructions, frame)
    code = verify(code)
    start, end = end_of_head(code), offsets[instructions[-3]]
    first = start // 2
    return Prologue(
        code.co_code[start:end],
        [(begin - first, size, target - first, depth) for begin, size, target, depth in handlers_of(code)],
        code.co_consts[layout.constants :],
        code.co_names[layout.names :],
        code.co_stacksize - 1,  # No call in it has keywords.
    )


@cache
def _instructions(resumable: bool, arity: int, cells: tuple[int, ...], free: int) -> tuple[CodeType, list[Instruction]]:
    """The template with no variables of its own, which the user's function could see."""
    written = template(resumable, arity, cells, free, whole=False)
    flow = Flow(decode(written))
    outermost = next(each.handler for each in flow.instructions if each.op == "RESUME")
    body = label()
    instructions: list[Instruction] = []
    for each in flow.instructions:
        if each not in flow.stacks and each.op != "LABEL":
            continue
        if each.handler == outermost:  # The copy turns its own StopIteration into an error.
            each.handler = None
        if each.op == "RAISE_VARARGS" and each.arg:
            instructions[-1] = each.becomes("JUMP", body)
        elif each.op == "STORE_FAST" and each.arg in (Slot("_"), Slot("relay")):
            instructions.append(each.becomes("POP_TOP"))
        elif each.op.startswith("LOAD_FAST") and each.arg == Slot("relay"):
            instructions.append(each.becomes("COPY", len(flow.stacks[each])))  # It is the loop's iterator too.
        elif each.op != "NOP" and (each.op != "GET_ITER" or takes_and_leaves(each) != (1, 1)):
            instructions.append(each)  # Each loop is over an iterator already.
        if each.op == "LIST_APPEND" and (load := instructions[-2]).op.startswith(("LOAD_FAST", "LOAD_DEREF")):
            store = "STORE_DEREF" if load.op == "LOAD_DEREF" else "STORE_FAST"  # The copy is to be the only owner.
            instructions += each.becomes("LOAD_CONST", None), each.becomes(store, load.arg)
    following = dict(pairwise(instructions))
    for each in instructions:  # The check that passes goes straight to the body.
        if each.op.startswith("POP_JUMP") and following[each.arg].op == "JUMP" and following[each.arg].arg is body:
            each.arg = body
    if not resumable:
        start = [each.op for each in instructions].index("RESUME") + 1
        instructions[start:] = with_exits_announced(instructions[start:], instructions[start - 1])
    ending = [Instruction("NOP"), body, Instruction("LOAD_CONST", None), Instruction("RETURN_VALUE")]
    return written, instructions + ending
