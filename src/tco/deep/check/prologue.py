"""The depth check as bytes, ready to go at the start of a function.

Assembling and verifying takes a millisecond, and a package may have thousands of functions. So it is done once for all
frames of about the same size, with a gap that each function fills with the moves of its own variables.
"""

from __future__ import annotations

from functools import cache
from itertools import pairwise
from opcode import opmap
from types import CodeType
from typing import Any, NamedTuple

from tco.assembler.codec import decode, encode
from tco.assembler.flow import Flow
from tco.assembler.handlers import exception_table, protected_ranges
from tco.assembler.instructions import Handler, Instruction, Slot, label
from tco.assembler.verify import assemble
from tco.assembler.versions import cache_size, takes_and_leaves
from tco.assembler.writer import StackWriter
from tco.core.binding import parameters
from tco.core.flags import KIND
from tco.core.verdicts import Shape
from tco.deep.check.hidden import with_exits_announced
from tco.deep.check.templates import GUARD, filled, prologue_template

_MOVE = ("LOAD_FAST", "STORE_FAST")
_MOVE_FROM_CELL = ("LOAD_DEREF", "STORE_DEREF")
_SHARE = ("LOAD_FAST",)
FEWEST_SLOTS = 16
"""Of constants or of names, once they are padded. Most functions have fewer."""
_SMALLEST_GAP = 64
"""In bytes. Most functions' moves fit in it."""
_RELAY = Slot("relay")


class Prologue(NamedTuple):
    """Code that starts and ends with an empty stack, so that any body can follow it. Places in it are in code units."""

    code: bytes
    """Its last unit is never run."""
    handlers: bytes
    """Its exception table."""
    last_resort: int
    """Where it has a handler for each exception that is about to leave the function."""
    constants: tuple[Any, ...]
    names: tuple[str, ...]
    """Those that follow the function's own, and its guard."""
    stack_size: int


def prologue_for(code: CodeType, slots: int) -> Prologue:
    """The check for a function that has that many constants and as many names, once they are padded.

    A deep call lists the cells of its closure, and then its arguments. It sets each parameter to None, so that the copy
    is the only owner.
    """
    taken, cell_names, free = parameters(code), code.co_cellvars, len(code.co_freevars)
    first_free = len({*code.co_varnames, *cell_names}) if free else 0
    cells = tuple([number for number, name in enumerate(taken) if name in cell_names]) if cell_names else ()
    return _filled(bool(code.co_flags & KIND), slots, len(taken), cells, first_free, free)


def require_prologue() -> None:
    """Raise if one can't be written here."""
    _with_gap(False, FEWEST_SLOTS, _SMALLEST_GAP)


def start_of_resume(code: CodeType) -> int:
    """The byte offset of a function's first RESUME."""
    return 2 * code.co_code[::2].index(opmap["RESUME"])


def end_of_head(code: CodeType) -> int:
    """The byte offset at which a function's frame has been set up."""
    return start_of_resume(code) + 2 * (1 + cache_size("RESUME"))


def rounded_up(size: int, smallest: int) -> int:
    """The next power of two above `size`. With few sizes in use, most functions find their prologue already made."""
    return max(smallest, 1 << size.bit_length())


@cache
def _filled(resumable: bool, slots: int, arity: int, cells: tuple[int, ...], first_free: int, free: int) -> Prologue:
    moves = [_move(_SHARE, first_free + number, slots) for number in range(free)]
    moves += (_move(_MOVE_FROM_CELL if number in cells else _MOVE, number, slots) for number in range(arity))
    filling = b"".join(moves)
    room = rounded_up(len(filling), _SMALLEST_GAP)
    written, gap = _with_gap(resumable, slots, room)
    filling += bytes([opmap["NOP"], 0]) * ((room - len(filling)) // 2)
    return written._replace(code=written.code[:gap] + filling + written.code[gap + room :])


@cache
def _move(ops: tuple[str, ...], number: int, slots: int) -> bytes:
    """Append a variable to the list on the stack and, given an instruction to store with, set it to None."""
    load, *stores = ops
    slot = Slot(f"local{number}")
    steps = [Instruction(load, slot), Instruction("LIST_APPEND", 1)]
    for store in stores:
        steps += Instruction("LOAD_CONST", None), Instruction(store, slot)
    return encode(steps, _frame(prologue_template(False), number + 1, slots))[0].co_code


def _frame(template: CodeType, variables: int, slots: int) -> CodeType:
    """A frame of that size. The padding of a function's constants ends with None, and is followed by its guard."""
    return template.replace(
        co_code=b"",
        co_varnames=tuple(f"local{number}" for number in range(variables)),
        co_nlocals=variables,
        co_consts=(*(object() for _ in range(slots - 1)), None, GUARD),
        co_names=tuple(f".{number}" for number in range(slots)),
    )


@cache
def _with_gap(resumable: bool, slots: int, room: int) -> tuple[Prologue, int]:
    """A prologue with `room` bytes in place of the moves, and the byte offset at which they start."""
    instructions, last_resort, body = _instructions(resumable)
    at = next(at for at, load in enumerate(instructions) if load.op == "LOAD_CONST" and load.arg == "moved")
    write, gap = StackWriter(instructions[at]), label()
    write.place(gap)
    write("COPY", 1)  # This shows the verifier how much stack a move takes.
    write("POP_TOP")
    for _ in range(room // 2 - 2):
        write("NOP")
    instructions = [*instructions[:at], *write.instructions, *instructions[at + 2 :]]
    code, offsets = assemble(instructions, _frame(prologue_template(resumable), 0, slots))
    start = end_of_head(code)
    written = Prologue(
        code.co_code[start : offsets[body]],
        exception_table(covered.moved(-start // 2) for covered in protected_ranges(code.co_exceptiontable)),
        (offsets[last_resort] - start) // 2,
        tuple(filled(code.co_consts[slots + 1 :], None)),
        code.co_names[slots:],
        code.co_stacksize - 1,  # No call in it has keywords, and a larger stack would be part of every frame.
    )
    return written, offsets[gap] - start


@cache
def _instructions(resumable: bool) -> tuple[list[Instruction], Instruction, Instruction]:
    """A function with the check and an empty body, and the labels of its last resort and of that body."""
    last_resort, body = label(), label()
    instructions = _adapted(Flow(decode(prologue_template(resumable))), body)
    start = [instruction.op for instruction in instructions].index("RESUME") + 1
    head, check = instructions[:start], instructions[start:]
    _jump_straight_to(body, check)
    if not resumable:
        check = with_exits_announced(check, head[-1])
    for instruction in check:
        instruction.handler = instruction.handler or Handler(last_resort, 0, push_lasti=True)
    ending = [Instruction("NOP"), body, Instruction("LOAD_CONST", None), Instruction("RETURN_VALUE")]
    return [*head, *check, last_resort, *_suggesting_a_cure(), *ending], last_resort, body


def _adapted(flow: Flow, body: Instruction) -> list[Instruction]:
    """The template, going on to `body`, and with no variables of its own, which the user's function could see."""
    outermost = next(resume.handler for resume in flow.instructions if resume.op == "RESUME")
    adapted: list[Instruction] = []
    for instruction in flow.instructions:
        op = instruction.op
        if op == "NOP" or (instruction not in flow.stacks and op != "LABEL"):
            continue
        if op == "GET_ITER" and takes_and_leaves(instruction) == (1, 1):  # The loop is over an iterator already.
            continue
        if instruction.handler == outermost:  # The copy turns its own StopIteration into an error.
            instruction.handler = None
        if op == "RAISE_VARARGS" and instruction.arg:
            adapted[-1] = instruction.becomes("JUMP", body)
        elif op == "STORE_FAST" and instruction.arg == _RELAY:
            adapted.append(instruction.becomes("POP_TOP"))
        elif op.startswith("LOAD_FAST") and instruction.arg == _RELAY:
            adapted.append(instruction.becomes("COPY", len(flow.stacks[instruction])))  # It is the loop's iterator too.
        elif op == "LOAD_CONST" and instruction.arg == GUARD:
            adapted.append(instruction.becomes(op, GUARD))  # The frame's own, which `encode` finds by identity.
        elif op in ("DELEGATE", "SEND") or (op == "JUMP_BACKWARD_NO_INTERRUPT" and adapted[-1].op == "RESUME"):
            adapted += _yielding_once(instruction, flow)
        elif op == "CLEANUP_THROW":  # It would take a StopIteration that is thrown in for the delegate's result.
            adapted.append(instruction.becomes("RERAISE"))
        else:
            adapted.append(instruction)
    return adapted


def _yielding_once(step: Instruction, flow: Flow) -> list[Instruction]:
    """In place of a step of the template's `yield from`, so that it yields `relay.take()` and gives what is sent.

    Its operand is never resumed. That only lies on the stack, where `gi_yieldfrom` finds it.
    """
    if step.op == "DELEGATE":  # From 3.15 it leaves room for an index too.
        takes, leaves = takes_and_leaves(step)
        return [step.becomes("PUSH_NULL") for _ in range(leaves - takes)]
    if step.op == "SEND":
        relay = step.becomes("COPY", len(flow.stacks[step]) - 1)
        return [step.becomes("POP_TOP"), relay, step.becomes("LOAD_METHOD", "take"), step.becomes("CALL", Shape(0))]
    return [] if "END_SEND" in opmap else [step.becomes("SWAP", 2), step.becomes("POP_TOP")]


def _jump_straight_to(body: Instruction, instructions: list[Instruction]) -> None:
    """Have a check that passes reach the body in one jump."""
    following = dict(pairwise(instructions))

    def leads_to_body(instruction: Instruction) -> bool:
        while instruction is not body and instruction.op in ("LABEL", "NOT_TAKEN", "JUMP"):
            instruction = instruction.arg if instruction.op == "JUMP" else following[instruction]
        return instruction is body

    for jump in instructions:
        if jump.op == "JUMP" and leads_to_body(jump):
            jump.arg = body
    for branch, jump in pairwise(step for step in instructions if step.op != "NOT_TAKEN"):
        if branch.op == "POP_JUMP_IF_FALSE" and jump.op == "JUMP" and jump.arg is body:
            branch.op, branch.arg, jump.arg = "POP_JUMP_IF_TRUE", body, branch.arg


def _suggesting_a_cure() -> list[Instruction]:
    """`except RecursionError as error: guard.suggest_cure(error); raise`, for a handler that is told the place."""
    write, done = StackWriter(Instruction("NOP"), depth=2), label()
    error = write.top
    write.constant("RecursionError")
    write("CHECK_EXC_MATCH")
    write("POP_JUMP_IF_FALSE", done)
    failed = label()
    write.like = Instruction("NOP", handler=Handler(failed, write.depth, push_lasti=False))
    with write.calling(GUARD, "suggest_cure"):
        write.copy(error)
    write.like = Instruction("NOP")
    write("POP_TOP")
    write.place(done)
    write("RERAISE", 1)

    # At the limit, that call overflows in turn, and the first error stands. An interrupt takes its place.
    after = StackWriter(Instruction("NOP"), depth=3)
    after.constant("RecursionError")
    after("CHECK_EXC_MATCH")
    after("POP_JUMP_IF_TRUE", drop_top := label())
    after.swap(error)
    after.place(drop_top)
    after("POP_TOP")
    after("RERAISE", 1)
    return [*write.instructions, failed, *after.instructions]
