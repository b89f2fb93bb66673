"""The depth check as bytes, ready to go at the start of a function.

Assembling and verifying takes a millisecond, and a package may have thousands of functions. So it is done once for all
frames of about the same size, with a gap that each function fills with the moves of its own variables.
"""

from __future__ import annotations

from functools import cache
from itertools import pairwise
from opcode import opmap
from types import CodeType

from tco.assembler.codec import decode, encode
from tco.assembler.flow import Flow
from tco.assembler.handlers import protected_ranges
from tco.assembler.instructions import Instruction, Slot, label
from tco.assembler.verify import assemble
from tco.assembler.versions import takes_and_leaves
from tco.core.binding import parameters
from tco.core.flags import KIND
from tco.deep.check.hidden import with_exits_announced
from tco.deep.install.splice import Prologue, end_of_head
from tco.deep.install.templates import prologue_template

_MOVE = ("LOAD_FAST", "STORE_FAST")
_MOVE_FROM_CELL = ("LOAD_DEREF", "STORE_DEREF")
_SHARE = ("LOAD_FAST",)


def prologue(code: CodeType, constants: int, names: int) -> tuple[Prologue, bytes]:
    """The check for a function with that many constants and names, once padded, and its bytes with the gap filled.

    A deep call lists the cells of its closure, and then its arguments. It sets each parameter to None, so that the copy
    is the only owner.
    """
    first_free = len({*code.co_varnames, *code.co_cellvars}) if code.co_freevars else 0
    taken = parameters(code)
    cells = tuple(number for number, name in enumerate(taken) if name in code.co_cellvars) if code.co_cellvars else ()
    return _filled(bool(code.co_flags & KIND), constants, names, len(taken), cells, first_free, len(code.co_freevars))


@cache
def _filled(
    resumable: bool, constants: int, names: int, arity: int, cells: tuple[int, ...], first_free: int, free: int
) -> tuple[Prologue, bytes]:
    moves = [_move(_SHARE, first_free + number, constants) for number in range(free)]
    moves += (_move(_MOVE_FROM_CELL if number in cells else _MOVE, number, constants) for number in range(arity))
    filling = b"".join(moves)
    room = 1 << (len(filling) | 31).bit_length()
    written, gap = _with_gap(resumable, constants, names, room)
    filling += bytes([opmap["NOP"], 0]) * ((room - len(filling)) // 2)
    return written, written.code[:gap] + filling + written.code[gap + room :]


@cache
def _move(ops: tuple[str, ...], number: int, constants: int) -> bytes:
    slot = Slot(f"local{number}")
    steps = [Instruction(ops[0], slot), Instruction("LIST_APPEND", 1)]
    steps += [Instruction("LOAD_CONST", None), Instruction(ops[1], slot)] if ops[1:] else []
    return _assembled(steps, number + 1, constants)


def _assembled(instructions: list[Instruction], variables: int, constants: int) -> bytes:
    return encode(instructions, _frame(prologue_template(False), variables, constants, 0))[0].co_code


def _frame(template: CodeType, variables: int, constants: int, names: int) -> CodeType:
    """The padding of a function's constants ends with None."""
    return template.replace(
        co_code=b"",
        co_varnames=tuple(f"local{number}" for number in range(variables)),
        co_nlocals=variables,
        co_consts=(*(object() for _ in range(constants - 1)), None),
        co_names=tuple(f".{number}" for number in range(names)),
    )


@cache
def _with_gap(resumable: bool, constants: int, names: int, room: int) -> tuple[Prologue, int]:
    """It starts and ends with an empty stack, so any body can follow it. Also gives where its gap starts."""
    instructions = _instructions(resumable)
    at = next(at for at, each in enumerate(instructions) if each.op == "LOAD_CONST" and each.arg == "moved")
    like, gap = instructions[at], label()
    # The first two show the verifier how much stack a move takes.
    ops = "COPY", "POP_TOP", *["NOP"] * (room // 2 - 2)
    instructions = [
        *instructions[:at],
        gap,
        *(like.becomes(op, int(op == "COPY")) for op in ops),
        *instructions[at + 2 :],
    ]
    code, offsets = assemble(instructions, _frame(prologue_template(resumable), 0, constants, names))
    start, end = end_of_head(code), offsets[instructions[-3]]
    first = start // 2
    handlers = tuple(each.moved(-first) for each in protected_ranges(code.co_exceptiontable))
    stack_size = code.co_stacksize - 1  # No call in it has keywords, and a larger stack would be part of every frame.
    written = Prologue(code.co_code[start:end], handlers, code.co_consts[constants:], code.co_names[names:], stack_size)
    return written, offsets[gap] - start


@cache
def _instructions(resumable: bool) -> list[Instruction]:
    """The template with no variables of its own, which the user's function could see."""
    flow = Flow(decode(prologue_template(resumable)))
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
        elif each.op == "STORE_FAST" and each.arg == Slot("relay"):
            instructions.append(each.becomes("POP_TOP"))
        elif each.op.startswith("LOAD_FAST") and each.arg == Slot("relay"):
            instructions.append(each.becomes("COPY", len(flow.stacks[each])))  # It is the loop's iterator too.
        elif each.op != "NOP" and (each.op != "GET_ITER" or takes_and_leaves(each) != (1, 1)):
            instructions.append(each)  # Each loop is over an iterator already.
    following = dict(pairwise(instructions))
    for each in instructions:  # The check that passes goes straight to the body.
        if each.op.startswith("POP_JUMP") and following[each.arg].op == "JUMP" and following[each.arg].arg is body:
            each.arg = body
    if not resumable:
        start = [each.op for each in instructions].index("RESUME") + 1
        instructions[start:] = with_exits_announced(instructions[start:], instructions[start - 1])
    ending = [Instruction("NOP"), body, Instruction("LOAD_CONST", None), Instruction("RETURN_VALUE")]
    return instructions + ending
