"""One function's instructions, with what the rewrites need to know about them."""

from __future__ import annotations

from functools import cached_property
from types import CodeType

from tco.analysis.bytecode_calls import Found, find
from tco.analysis.bytecode_values import Values, is_in_comprehension
from tco.analysis.ownership import TailCall
from tco.assembler import versions
from tco.assembler.codec import decode
from tco.assembler.flow import Flow
from tco.assembler.instructions import Instruction, Slot
from tco.core.binding import parameters
from tco.tailcalls.runtime.plans import can_eliminate

_LETS_OTHER_CODE_RUN = ("CALL", "CALL_FUNCTION_EX", "YIELD_VALUE")


class Body:
    """A rewrite uses it up."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.flow = Flow(decode(code))
        self.found = find(code, self.flow)
        self.values = Values(self.flow)
        self.tail_calls: dict[Found, TailCall] = {
            each: self.values.tail_call(each) for each in self.found if can_eliminate(code, each.call)
        }
        self.parameters = [*map(Slot, parameters(code))]
        self.cells = [*map(Slot, code.co_cellvars)]
        instructions = self.flow.instructions
        after_resume = 1 + next(index for index, each in enumerate(instructions) if each.op == "RESUME")
        self.prologue, self.statements = instructions[:after_resume], instructions[after_resume:]
        self.ops = {each.op for each in self.statements}
        self._bits = {slot: 1 << index for index, slot in enumerate(versions.slots_of(code))}
        """A set of variables is held as the bits of a number."""
        self._at_start = sum(map(self._bits.__getitem__, self.parameters))

    @property
    def catches(self) -> bool:
        return "PUSH_EXC_INFO" in self.ops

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
        stored = self._maybe_bound[at]
        return [slot for slot, bit in self._bits.items() if stored & bit and slot not in self.cells]

    def is_bound(self, slot: Slot, at: Instruction) -> bool:
        """Whether a variable that is no cell certainly holds a value."""
        return bool(self._surely_bound[at] & self._bits[slot])

    def may_read_unbound(self, slot: Slot) -> bool:
        return bool(self._bits[slot] & self._exposure[0])

    def could_notice(self, leftover: Slot) -> bool:
        """Whether a value left in a variable at the start could be read, or could outlive the start of another call."""
        read, stored_before_calls = self._exposure
        bit = self._bits.get(leftover, 0)
        return bool(bit & read) or not (stored_before_calls == -1 or bit & stored_before_calls)

    def depth_under(self, call: Instruction) -> int:
        """How many values, such as the iterators of open loops, lie under a call's own."""
        return len(self.flow.stacks[call]) - versions.takes_and_leaves(call)[0]

    def _after(self, each: Instruction, bound: int) -> int:
        if each.op == "STORE_FAST" and not ("LOAD_FAST_AND_CLEAR" in self.ops and is_in_comprehension(self.flow, each)):
            return bound | self._bits[each.arg]
        return bound & ~self._bits[each.arg] if each.op == "DELETE_FAST" else bound

    @cached_property
    def _maybe_bound(self) -> dict[Instruction, int]:
        return self.flow.on_some_path(self._at_start, self._after)

    @cached_property
    def _surely_bound(self) -> dict[Instruction, int]:
        return self.flow.on_all_paths(self._at_start, self._after)

    @cached_property
    def _exposure(self) -> tuple[int, int]:
        """The variables that may be read before they are stored, and those that are stored before every call."""
        read, stored_before_calls = 0, -1
        for each, bound in self._surely_bound.items():
            if each.op in _LETS_OTHER_CODE_RUN:
                stored_before_calls &= bound
            elif type(each.arg) is Slot and each.op != "STORE_FAST":
                read |= self._bits[each.arg] & ~bound
        return read, stored_before_calls
