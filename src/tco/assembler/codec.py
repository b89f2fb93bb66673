"""Code objects to instructions and back, on the `bytecode` library's concrete layer.

Its abstract layer is avoided: that one reorders locals, merges equal constants and recomputes handler depths.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import groupby
from opcode import opmap
from types import CodeType

from bytecode import ConcreteBytecode, ConcreteInstr
from bytecode.concrete import ExceptionTableEntry
from bytecode.instr import UNSET, InstrLocation

from tco.assembler import versions
from tco.assembler.instructions import NOWHERE, Handler, Instruction, Position, label

_EXTENDED_ARG = opmap["EXTENDED_ARG"]


class _Run(ConcreteInstr):
    """All the instructions at one place in the source. An object for each unit would double the time of `encode`."""

    def __init__(self, units: bytes, position: Position) -> None:
        super().__init__("NOP", location=_location(position))
        self._units = units

    @property
    def size(self) -> int:
        return len(self._units)

    def assemble(self) -> bytes:
        return self._units


def decode(code: CodeType) -> list[Instruction]:
    versions.require_support()
    # The library is quicker without positions, which are read below.
    concrete = ConcreteBytecode.from_code(code.replace(co_linetable=b""), extended_arg=True)
    slots = versions.slots_of(code)
    constants, names = code.co_consts, code.co_names
    labels: dict[int, Instruction] = {}
    handlers: dict[int, Handler] = {}
    for entry in concrete.exception_table:
        handler = Handler(labels.setdefault(entry.target, label()), entry.stack_depth, entry.push_lasti)
        handlers.update(dict.fromkeys(range(entry.start_offset, entry.stop_offset + 1), handler))

    starting_at: dict[int, Instruction] = {}
    start = high = 0
    for offset, (unit, position) in enumerate(zip(concrete, code.co_positions(), strict=True)):
        assert isinstance(unit, ConcreteInstr)
        op = unit.name
        if op == "CACHE":
            start = offset + 1
            continue
        number = high << 8 | (0 if unit.arg is UNSET else unit.arg)
        if op == "EXTENDED_ARG":
            high = number
            continue
        each = starting_at[start] = Instruction(op, number, position, handlers.get(offset))
        if op in versions.TAKES_TWO_SLOTS:
            each.arg = slots[number >> 4], slots[number & 15]
        elif op in versions.TAKES_SLOT:
            each.arg = slots[number]
        elif op in versions.TAKES_CONSTANT:
            each.arg = constants[number]
        elif op in versions.TAKES_NAME:
            index, each.flags = divmod(number, 1 << versions.FLAG_BITS.get(op, 0))
            each.arg = names[index]
        elif op in versions.TAKES_LABEL:
            distance = -number if versions.points_backward(op) else number
            each.arg = labels.setdefault(offset + 1 + versions.cache_size(op) + distance, label())
        start, high = offset + 1, 0

    instructions: list[Instruction] = []
    for start, each in starting_at.items():
        instructions += (labels[start], each) if start in labels else (each,)
    return versions.neutral(instructions)


def encode(instructions: list[Instruction], frame: CodeType) -> tuple[CodeType, dict[Instruction, int]]:
    """`frame`, which gives the signature and the variables, with these instructions; and each label's byte offset.

    The stack size is not set: `verify` does that.
    """
    slots = {slot: number for number, slot in enumerate(versions.slots_of(frame))}
    instructions = versions.native(instructions, slots)
    # The frame's own constants keep their places, since the first may be its docstring.
    constants = list(frame.co_consts)
    places = {id(constant): place for place, constant in enumerate(constants)}
    names = {name: place for place, name in enumerate(frame.co_names)}

    def number_of(each: Instruction) -> int:
        op, arg = each.op, each.arg
        if op in versions.TAKES_TWO_SLOTS:
            return slots[arg[0]] << 4 | slots[arg[1]]
        if op in versions.TAKES_SLOT:
            return slots[arg]
        if op in versions.TAKES_NAME:
            return names.setdefault(arg, len(names)) << versions.FLAG_BITS.get(op, 0) | each.flags
        if op in versions.TAKES_CONSTANT:
            if places.setdefault(id(arg), len(constants)) == len(constants):
                constants.append(arg)
            return places[id(arg)]
        return 0 if op in versions.TAKES_LABEL else int(arg)

    numbers = {each: number_of(each) for each in instructions}
    starts, ends = _lay_out(numbers)

    concrete = ConcreteBytecode()
    concrete.first_lineno = frame.co_firstlineno
    concrete.varnames = list(frame.co_varnames)
    concrete.cellvars, concrete.freevars = list(frame.co_cellvars), list(frame.co_freevars)
    real = [each for each in instructions if each.op != "LABEL"]
    for position, run in groupby(real, lambda each: each.position):
        concrete.append(_Run(b"".join([_units(each.op, numbers[each]) for each in run]), position))
    for handler, run in groupby(real, lambda each: each.handler):
        if handler:
            covered = list(run)
            extent = starts[covered[0]], ends[covered[-1]] - 1
            concrete.exception_table.append(
                ExceptionTableEntry(*extent, starts[handler.target], handler.depth, handler.push_lasti)
            )
    assembled = concrete.to_code(stacksize=0, compute_exception_stack_depths=False)
    code = frame.replace(
        co_code=assembled.co_code,
        co_linetable=assembled.co_linetable,
        co_exceptiontable=assembled.co_exceptiontable,
        co_consts=tuple(constants),
        co_names=tuple(names),
    )
    return code, {each: 2 * start for each, start in starts.items() if each.op == "LABEL"}


def _lay_out(numbers: dict[Instruction, int]) -> tuple[dict[Instruction, int], dict[Instruction, int]]:
    """Fill in each jump's distance. Return where each instruction starts and ends, in code units."""
    jumps = [each for each in numbers if each.op in versions.TAKES_LABEL]
    starts: dict[Instruction, int] = {}
    ends: dict[Instruction, int] = {}
    grown = True
    while grown:  # A longer distance takes more room, which makes other distances longer.
        offset, grown = 0, False
        for each, number in numbers.items():
            starts[each] = offset
            if each.op != "LABEL":
                offset += _width(number) + versions.cache_size(each.op)
            ends[each] = offset
        for jump in jumps:
            distance = starts[jump.arg] - ends[jump]
            distance = -distance if versions.points_backward(jump.op) else distance
            grown |= _width(distance) != _width(numbers[jump])
            numbers[jump] = distance
    return starts, ends


@lru_cache(4096)
def _units(op: str, number: int) -> bytes:
    *high, low = number.to_bytes(_width(number))
    prefix = [byte for part in high for byte in (_EXTENDED_ARG, part)]
    return bytes([*prefix, opmap[op], low]) + bytes(2 * versions.cache_size(op))


def _width(number: int) -> int:
    return 1 if number < 256 else (number.bit_length() + 7) // 8


def _location(position: Position) -> InstrLocation:
    line, end_line, column, end_column = position
    if line is None:
        return InstrLocation(*NOWHERE)
    # The library writes columns from 128 to 255 as bytes that CPython mistakes for the start of an entry.
    if column is None or end_column is None or (line == end_line and not column <= end_column < 128):
        return InstrLocation(line, line, None, None)
    return InstrLocation(line, end_line, column, end_column)
