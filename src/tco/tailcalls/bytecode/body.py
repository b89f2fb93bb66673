"""One function's instructions, with what the rewrites need to know about them."""

from __future__ import annotations

from functools import cached_property
from types import CodeType

from tco.analysis.bytecode_calls import Found, find
from tco.assembler import versions
from tco.assembler.codec import decode
from tco.assembler.flow import Flow
from tco.assembler.instructions import Instruction, Slot, label
from tco.core.binding import parameters
from tco.core.verdicts import Shape

_LETS_OTHER_CODE_RUN = ("CALL", "CALL_FUNCTION_EX", "YIELD_VALUE")


class Body:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.flow = Flow(decode(code))
        self.found = find(code, self.flow)
        self.slots = {slot: slot for slot in versions.slots_of(code)}
        """Where each of its variables lives in the rewritten frame."""
        self.start = label()
        """Where a jump to this function lands."""
        self.successor: Body | None = None
        """The function that is laid out next."""
        self.epilogue: list[Instruction] = []
        """What to put after its statements."""
        self.labels_after: dict[Instruction, Instruction] = {}
        self.marks_dropping = False
        """Whether a jump whose result is dropped has to say so, because the group can return something."""
        instructions = self.flow.instructions
        after_resume = 1 + next(index for index, each in enumerate(instructions) if each.op == "RESUME")
        self.prologue, self.statements = instructions[:after_resume], instructions[after_resume:]

    def move_variables(self, moves: dict[Slot, Slot]) -> None:
        for known in "parameters", "cells", "deleted", "_bits":
            vars(self).pop(known, None)
        self.slots |= moves
        for each in self.statements:
            if isinstance(each.arg, Slot):
                each.arg = self.slots[each.arg]

    def label_after(self, statement: Instruction) -> Instruction:
        return self.labels_after.setdefault(statement, label())

    def slot(self, name: str) -> Slot:
        return self.slots[Slot(name)]

    @cached_property
    def parameters(self) -> list[Slot]:
        return [self.slot(name) for name in parameters(self.code)]

    @cached_property
    def cells(self) -> list[Slot]:
        return [self.slot(name) for name in self.code.co_cellvars]

    @cached_property
    def catches(self) -> bool:
        return any(each.op == "PUSH_EXC_INFO" for each in self.statements)

    @cached_property
    def value_returns(self) -> list[Instruction]:
        """The returns that may give something other than None."""
        return [
            each
            for each, stack in self.flow.stacks.items()
            if each.op == "RETURN_VALUE"
            and any(load.op != "LOAD_CONST" or load.arg is not None for load, _ in stack[-1])
        ]

    @cached_property
    def deleted(self) -> set[Slot]:
        return {each.arg for each in self.statements if each.op == "DELETE_FAST"}

    def maybe_bound(self, at: Instruction) -> list[Slot]:
        """The variables, cells aside, that may hold a value."""
        stored = self._maybe_stored[at]
        return [slot for slot, bit in self._bits.items() if stored & bit and slot not in self.cells]

    def could_notice(self, leftover: Slot) -> bool:
        """Whether a value left in a variable at the start could be read, or could outlive the start of another call."""
        read, stored_before_calls = self._exposure
        bit = self._bits.get(leftover, 0)
        return bool(bit & read) or not (stored_before_calls == -1 or bit & stored_before_calls)

    def may_read_unbound(self) -> bool:
        return bool(self.deleted) or any(bit & self._exposure[0] for slot, bit in self._bits.items() if not slot.free)

    @cached_property
    def _bits(self) -> dict[Slot, int]:
        """A set of variables is held as the bits of a number."""
        return {slot: 1 << index for index, slot in enumerate(self.slots.values())}

    def _with_store(self, each: Instruction, stored: int) -> int:
        return stored | self._bits[each.arg] if each.op == "STORE_FAST" else stored

    @cached_property
    def _maybe_stored(self) -> dict[Instruction, int]:
        return self.flow.on_some_path(sum(map(self._bits.__getitem__, self.parameters)), self._with_store)

    @cached_property
    def _exposure(self) -> tuple[int, int]:
        """The variables that may be read before they are stored, and those that are stored before every call."""
        read, stored_before_calls = 0, -1
        at_start = sum(map(self._bits.__getitem__, self.parameters))
        for each, stored in self.flow.on_all_paths(at_start, self._with_store).items():
            if each.op in _LETS_OTHER_CODE_RUN:
                stored_before_calls &= stored
            elif isinstance(each.arg, Slot) and each.op != "STORE_FAST":
                read |= self._bits[each.arg] & ~stored
        return read, stored_before_calls

    def depth_under(self, call: Instruction) -> int:
        """How many values, such as the iterators of open loops, lie under a call's own."""
        return len(self.flow.stacks[call]) - versions.takes_and_leaves(call)[0]


def shape_of(found: Found) -> Shape | None:
    """None for a call with `*` or `**`."""
    return found.instruction.arg if found.instruction.op == "CALL" else None
