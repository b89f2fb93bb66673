"""Instructions that read the same on every interpreter. `versions` translates them to and from the real ones."""

from __future__ import annotations

from typing import Any, NamedTuple

from tco.core.frames import Position

NOWHERE: Position = (None, None, None, None)

LOADS_VARIABLE = ("LOAD_FAST", "LOAD_FAST_CHECK")
LOADS_CONSTANT = ("LOAD_CONST", "LOAD_SMALL_INT")


class Slot(NamedTuple):
    """A variable of the frame. One name can be both a local and a free variable."""

    name: str
    free: bool = False


class Handler(NamedTuple):
    """Where an exception goes, and how much of the stack stays."""

    target: Instruction
    depth: int
    push_lasti: bool

    @property
    def pushes(self) -> int:
        """How many values the handler finds on top of those: the exception, and perhaps its offset under that."""
        return 2 if self.push_lasti else 1


class Instruction:
    """An operation, with the value of its argument: a constant, name, `Slot`, `Shape`, label or plain number.

    A label is an instruction too, so that one instruction can be replaced by many without mending jumps.
    """

    __slots__ = ("arg", "flags", "handler", "op", "position")

    def __init__(
        self, op: str, arg: Any = 0, position: Position = NOWHERE, handler: Handler | None = None, flags: int = 0
    ) -> None:
        self.op = op
        self.arg = arg
        self.position = position
        self.handler = handler
        self.flags = flags
        """The bits packed beside a name; on `LOAD_FAST`, whether the value is only borrowed."""

    def becomes(self, op: str, arg: Any = 0, flags: int = 0) -> Instruction:
        """Another instruction at the same place in the source and under the same handler."""
        return Instruction(op, arg, self.position, self.handler, flags)

    @property
    def line(self) -> int | None:
        line, _, _, _ = self.position
        return line

    def __repr__(self) -> str:
        return f"{self.op} at line {self.line}"


Replacements = dict[Instruction, list[Instruction]]


def label() -> Instruction:
    return Instruction("LABEL")


def copied(instructions: list[Instruction], changes: Replacements) -> list[Instruction]:
    """A copy of some instructions with labels of its own, in which those in `changes` are replaced."""
    labels = {instruction: label() for instruction in instructions if instruction.op == "LABEL"}
    result = []
    for instruction in instructions:
        if instruction in changes or instruction in labels:
            result += changes[instruction] if instruction in changes else [labels[instruction]]
            continue
        arg = (
            labels.get(instruction.arg, instruction.arg)
            if isinstance(instruction.arg, Instruction)
            else instruction.arg
        )
        result.append(instruction.becomes(instruction.op, arg, instruction.flags))
        if instruction.handler and instruction.handler.target in labels:
            result[-1].handler = instruction.handler._replace(target=labels[instruction.handler.target])
    return result
