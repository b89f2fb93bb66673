"""One function's instructions, with what the rewrites need to know about them."""

from __future__ import annotations

from functools import cached_property
from types import CodeType

from tco.analysis import bytecode_variables
from tco.analysis.bytecode_calls import Found, find
from tco.analysis.leftovers import TailCall, Variables
from tco.assembler import versions
from tco.assembler.codec import decode
from tco.assembler.flow import Flow
from tco.assembler.instructions import Instruction, Slot
from tco.core.binding import parameters
from tco.tailcalls.runtime.plans import can_eliminate


class Body:
    """A function's decoded instructions and their flow. A rewrite uses it up."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.flow = Flow(decode(code))
        self.found = find(code, self.flow)
        self.tail_calls: dict[Found, TailCall] = {
            found: bytecode_variables.tail_call(self.flow, found)
            for found in self.found
            if can_eliminate(code, found.call)
        }
        self.parameters = [*map(Slot, parameters(code))]
        self.cells = [*map(Slot, code.co_cellvars)]
        instructions = self.flow.instructions
        after_resume = 1 + next(index for index, first in enumerate(instructions) if first.op == "RESUME")
        self.prologue, self.statements = instructions[:after_resume], instructions[after_resume:]
        self.ops = {statement.op for statement in self.statements}
        self._bits = {slot: 1 << index for index, slot in enumerate(versions.slots_of(code))}
        """A set of variables is held as the bits of a number."""
        self._at_start = sum(map(self._bits.__getitem__, self.parameters))

    @property
    def catches(self) -> bool:
        return "PUSH_EXC_INFO" in self.ops

    @cached_property
    def variables(self) -> Variables:
        return bytecode_variables.variables(self.code, self.flow, {found.instruction for found in self.tail_calls})

    @cached_property
    def returns(self) -> list[Instruction]:
        return [statement for statement in self.flow.stacks if statement.op == "RETURN_VALUE"]

    def may_return_a_value(self, return_: Instruction) -> bool:
        """Whether a return may give something other than None."""
        return any(load.op != "LOAD_CONST" or load.arg is not None for load, _ in self.flow.stacks[return_][-1])

    def maybe_bound(self, at: Instruction) -> list[Slot]:
        """The variables, cells aside, that may hold a value."""
        stored = self._maybe_bound[at]
        return [slot for slot, bit in self._bits.items() if stored & bit and slot not in self.cells]

    def is_bound(self, slot: Slot, at: Instruction) -> bool:
        """Whether a variable's slot certainly holds something: its value, or its cell."""
        return slot in self.cells or bool(self._surely_bound[at] & self._bits[slot])

    @cached_property
    def presets(self) -> list[Slot]:
        """The variables that are unbound at some runs of a tail call, and that can hold None unnoticed instead.

        Finding one unbound takes an exception, which is slow.
        """
        calls = [found.instruction for found in self.tail_calls]
        unsure = {slot: None for at in calls for slot in self.maybe_bound(at) if not self.is_bound(slot, at)}
        read_unbound = {
            access.arg
            for access, bound in (self._surely_bound.items() if unsure else ())
            if type(access.arg) is Slot and access.op != "STORE_FAST" and not self._bits[access.arg] & bound
        }
        return [slot for slot in unsure if slot not in read_unbound and slot not in self.parameters]

    def _after(self, instruction: Instruction, bound: int) -> int:
        """The variables that are bound after an instruction, given those before it."""
        if instruction.op == "DELETE_FAST":
            return bound & ~self._bits[instruction.arg]
        if instruction.op != "STORE_FAST":
            return bound
        is_hidden = "LOAD_FAST_AND_CLEAR" in self.ops and bytecode_variables.is_in_comprehension(self.flow, instruction)
        return bound if is_hidden else bound | self._bits[instruction.arg]

    @cached_property
    def _maybe_bound(self) -> dict[Instruction, int]:
        return self.flow.on_some_path(self._at_start, self._after)

    @cached_property
    def _surely_bound(self) -> dict[Instruction, int]:
        return self.flow.on_all_paths(self._at_start, self._after)
