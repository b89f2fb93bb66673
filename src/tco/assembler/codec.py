"""Code objects to instructions and back.

The `bytecode` library's abstract layer is avoided: it reorders locals, merges equal constants and recomputes handler
depths. Its concrete layer makes an object for each code unit, which would treble the time of a decoration.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, groupby
from opcode import opmap, opname
from operator import attrgetter
from types import CodeType
from typing import Any

from tco.assembler import versions
from tco.assembler.handlers import Protected, exception_table, protected_ranges
from tco.assembler.instructions import NOWHERE, Handler, Instruction, label
from tco.assembler.locations import location_table
from tco.core.frames import BYTES_PER_UNIT

_BITS_PER_BYTE = 8
_EXTENDED_ARG = opmap["EXTENDED_ARG"]
_TAKES_A_VALUE = versions.TAKES_CONSTANT | versions.TAKES_SLOT | versions.TAKES_NAME | versions.TAKES_LABEL


def decode(code: CodeType) -> list[Instruction]:
    """The instructions of a code object, in the form that is common to all versions."""
    versions.require_support()
    slots = versions.slots_of(code)
    constants, names = code.co_consts, code.co_names
    labels: dict[int, Instruction] = {}
    handlers: dict[int, Handler] = {}
    for entry in protected_ranges(code.co_exceptiontable):
        handler = Handler(labels.setdefault(entry.target, label()), entry.depth, entry.push_lasti)
        handlers.update(dict.fromkeys(range(entry.start, entry.end), handler))

    starting_at: dict[int, Instruction] = {}
    units, positions = code.co_code, [*code.co_positions()]
    positions += [NOWHERE] * (len(units) // BYTES_PER_UNIT - len(positions))
    start = offset = high = 0
    while offset < len(positions):
        first_byte = BYTES_PER_UNIT * offset
        op, number = opname[units[first_byte]], high << _BITS_PER_BYTE | units[first_byte + 1]
        if op == "EXTENDED_ARG":
            offset, high = offset + 1, number
            continue
        end = offset + 1 + versions.cache_size(op)
        instruction = starting_at[start] = Instruction(op, number, positions[offset], handlers.get(offset))
        if op in versions.TAKES_TWO_SLOTS:
            first, second = divmod(number, 1 << versions.BITS_PER_SLOT)
            instruction.arg = slots[first], slots[second]
        elif op in versions.TAKES_SLOT:
            instruction.arg = slots[number]
        elif op in versions.TAKES_CONSTANT:
            instruction.arg = constants[number]
        elif op in versions.TAKES_NAME:
            index, instruction.flags = divmod(number, 1 << versions.FLAG_BITS.get(op, 0))
            instruction.arg = names[index]
        elif op in versions.TAKES_LABEL:
            target = end + (-number if versions.points_backward(op) else number)
            instruction.arg = labels.get(target) or labels.setdefault(target, label())
        elif not versions.has_argument(op):
            instruction.arg = 0
        start, offset, high = end, end, 0

    instructions: list[Instruction] = []
    for start, instruction in starting_at.items():
        instructions += (labels[start], instruction) if start in labels else (instruction,)
    return versions.neutral(instructions)


def encode(instructions: list[Instruction], frame: CodeType) -> tuple[CodeType, dict[Instruction, int]]:
    """Code with these instructions and the signature and variables of `frame`, and each label's byte offset.

    Use `assemble`, which verifies them first and sets the stack size.
    """
    slots = {slot: number for number, slot in enumerate(versions.slots_of(frame))}
    instructions = versions.native(instructions, slots)
    # The frame's own constants keep their places, since the first may be its docstring.
    constants = list(frame.co_consts)
    places = {id(constant): place for place, constant in enumerate(constants)}
    names = {name: place for place, name in enumerate(frame.co_names)}

    numbers: dict[Instruction, int] = {}
    for instruction in instructions:
        op, arg = instruction.op, instruction.arg
        if op not in _TAKES_A_VALUE:
            numbers[instruction] = arg
        elif op in versions.TAKES_CONSTANT:
            numbers[instruction] = places.setdefault(id(arg), len(constants))
            if numbers[instruction] == len(constants):
                constants.append(arg)
        elif op in versions.TAKES_TWO_SLOTS:
            first, second = arg
            numbers[instruction] = slots[first] << versions.BITS_PER_SLOT | slots[second]
        elif op in versions.TAKES_SLOT:
            numbers[instruction] = slots[arg]
        elif op in versions.TAKES_NAME:
            numbers[instruction] = (
                names.setdefault(arg, len(names)) << versions.FLAG_BITS.get(op, 0) | instruction.flags
            )
        else:
            numbers[instruction] = 0
    starts, ends, units = _lay_out(numbers)

    real = [instruction for instruction in instructions if instruction.op != "LABEL"]
    locations = [(position, end - start) for position, start, end in _runs(real, "position", starts, ends)]
    ranges = tuple(
        Protected(start, end, starts[handler.target], handler.depth, handler.push_lasti)
        for handler, start, end in _runs(real, "handler", starts, ends)
        if handler
    )
    code = frame.replace(
        co_code=b"".join(units.values()),
        co_linetable=location_table(locations, frame.co_firstlineno),
        co_exceptiontable=exception_table(ranges),
        co_consts=tuple(constants),
        co_names=tuple(names),
    )
    return code, {
        instruction: BYTES_PER_UNIT * start for instruction, start in starts.items() if instruction.op == "LABEL"
    }


def _runs(
    instructions: list[Instruction], attribute: str, starts: dict[Instruction, int], ends: dict[Instruction, int]
) -> Iterator[tuple[Any, int, int]]:
    """Each value that an attribute has for some instructions in a row, with where they start and end."""
    for value, run in groupby(instructions, attrgetter(attribute)):
        alike = [*run]
        yield value, starts[alike[0]], ends[alike[-1]]


def _lay_out(
    numbers: dict[Instruction, int],
) -> tuple[dict[Instruction, int], dict[Instruction, int], dict[Instruction, bytes]]:
    """Where each instruction starts and ends, in code units, and its bytes, with each jump's distance filled in."""
    units = dict(zip(numbers, map(_units, map(attrgetter("op"), numbers), numbers.values()), strict=True))
    jumps = [instruction for instruction in numbers if instruction.op in versions.TAKES_LABEL]
    while True:  # A longer distance takes more room, which makes other distances longer.
        offsets = [offset // BYTES_PER_UNIT for offset in accumulate(map(len, units.values()), initial=0)]
        starts, ends = dict(zip(units, offsets, strict=False)), dict(zip(units, offsets[1:], strict=True))
        for jump in jumps:
            distance = starts[jump.arg] - ends[jump]
            units[jump] = _units(jump.op, -distance if versions.points_backward(jump.op) else distance)
        if sum(map(len, units.values())) == BYTES_PER_UNIT * offsets[-1]:
            return starts, ends, units


@lru_cache(4096)
def _units(op: str, number: int) -> bytes:
    """The bytes of one instruction, with any `EXTENDED_ARG` before it and its cache after it."""
    if op == "LABEL":
        return b""
    *high, low = number.to_bytes(_width(number))
    prefix = [byte for part in high for byte in (_EXTENDED_ARG, part)]
    return bytes([*prefix, opmap[op], low]) + bytes(BYTES_PER_UNIT * versions.cache_size(op))


def _width(number: int) -> int:
    """How many bytes an argument takes."""
    return max(1, (number.bit_length() + _BITS_PER_BYTE - 1) // _BITS_PER_BYTE)
