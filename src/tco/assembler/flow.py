"""Control and data flow: what is on the stack, and which variables are bound, before each instruction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from heapq import heappop, heappush
from itertools import pairwise
from operator import and_, or_
from typing import TypeVar

from tco.assembler import versions
from tco.assembler.instructions import Instruction, Slot
from tco.core.verdicts import Refusal

State = TypeVar("State")
Facts = TypeVar("Facts", int, frozenset[Slot])

Value = frozenset[tuple[Instruction, int]]
"""The instructions that may have made a value, each with which of its results it is."""

Stack = tuple[Value, ...]


def maker(value: Value) -> Instruction | None:
    """The instruction that made a value, if only one can have."""
    if len(value) != 1:
        return None
    ((made_by, _),) = value
    return made_by


class Flow:
    """Follows every path through some instructions. Raises `Refusal` if the stack is not balanced on all of them."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self.instructions = instructions
        self.index = {instruction: index for index, instruction in enumerate(instructions)}
        self.next = dict(pairwise(instructions))
        self.stacks: dict[Instruction, Stack] = self._solve(
            (), _stack_after, partial(_stack_after, jumping=True), _stack_in_handler, _join_stacks
        )
        """The stack before each instruction that can be reached."""

    def taken(self, instruction: Instruction) -> Stack:
        """The values that an instruction takes off the stack, lowest first."""
        stack = self.stacks[instruction]
        return stack[len(stack) - versions.takes(instruction) :]

    def is_used_once(self, made_by: Instruction) -> bool:
        """Whether an instruction's result goes to one user and no other, so that the two can be left out together.

        One that is copied, as by `:=`, or tested in place, as by `or`, does not.
        """
        return made_by not in self._used_in_place

    @cached_property
    def _used_in_place(self) -> set[Instruction]:
        values = [stack[-copy.arg] for copy, stack in self.stacks.items() if copy.op == "COPY"]
        values += (stack[-1] for test, stack in self.stacks.items() if test.op.startswith("JUMP_IF"))
        return {made_by for value in values for made_by, _ in value}

    def exits(self, instruction: Instruction) -> Iterator[Instruction]:
        """Where control can go next without an exception."""
        if instruction.op not in versions.NEVER_FALLS_THROUGH:
            yield self.next[instruction]
        if instruction.op in versions.BRANCHES:
            yield instruction.arg

    def on_all_paths(self, start: Facts, after: Callable[[Instruction, Facts], Facts]) -> dict[Instruction, Facts]:
        """What holds before each instruction, however it is reached."""
        return self._solve(start, after, after, lambda _, facts: facts, and_)

    def on_some_path(self, start: Facts, after: Callable[[Instruction, Facts], Facts]) -> dict[Instruction, Facts]:
        """What may hold before each instruction."""
        return self._solve(start, after, after, lambda _, facts: facts, or_)

    def _solve(
        self,
        start: State,
        falling_through: Callable[[Instruction, State], State],
        jumping: Callable[[Instruction, State], State],
        in_handler: Callable[[Instruction, State], State],
        join: Callable[[State, State], State],
    ) -> dict[Instruction, State]:
        before = {self.instructions[0]: start}
        waiting = [0]  # Lowest first, so that most joins are seen once.

        def reach(label: Instruction, state: State) -> None:
            if label in before:
                state = join(before[label], state)
                if state == before[label]:
                    return
            before[label] = state
            if self.index[label] not in waiting:
                heappush(waiting, self.index[label])

        while waiting:
            instruction = self.instructions[heappop(waiting)]
            state = before[instruction]
            while True:  # Paths can only join at a label.
                if instruction.handler:
                    reach(instruction.handler.target, in_handler(instruction, state))
                if instruction.op in versions.BRANCHES:
                    reach(instruction.arg, jumping(instruction, state))
                state = falling_through(instruction, state)
                if instruction.op in versions.NEVER_FALLS_THROUGH:
                    break
                if instruction not in self.next:
                    raise Refusal("control runs off the end of the code")
                instruction = self.next[instruction]
                if instruction.op == "LABEL":
                    reach(instruction, state)
                    break
                before[instruction] = state
        return before


def _stack_after(instruction: Instruction, stack: Stack, jumping: bool = False) -> Stack:
    op = instruction.op
    takes, leaves = (
        (instruction.arg, 0) if op == "COPY" or op == "SWAP" else versions.takes_and_leaves(instruction, jumping)
    )
    if len(stack) < takes:
        raise Refusal(f"{instruction} takes more than the stack holds")
    if op == "COPY":
        return (*stack, stack[-takes])
    if op == "SWAP":
        swapped = list(stack)
        swapped[-1], swapped[-takes] = stack[-takes], stack[-1]
        return tuple(swapped)
    if takes:
        stack = stack[:-takes]
    source = instruction.arg if jumping else instruction  # What a jump leaves is not what falling through leaves.
    for result in range(leaves):
        stack += (frozenset([(source, result)]),)
    return stack


def _stack_in_handler(instruction: Instruction, stack: Stack) -> Stack:
    assert instruction.handler
    target, depth, _ = instruction.handler
    if depth > len(stack):
        if instruction.op not in ("LOAD_CONST", "RETURN_VALUE"):  # These can't raise, and the compiler counts on it.
            raise Refusal(f"the handler of {instruction} keeps more than the stack holds")
        stack += (frozenset(),) * depth
    return stack[:depth] + (frozenset([(target, 0)]),) * instruction.handler.pushes


def _join_stacks(one: Stack, other: Stack) -> Stack:
    if len(one) != len(other):
        raise Refusal(f"two paths join with {len(one)} and {len(other)} values on the stack")
    return one if one == other else tuple(map(or_, one, other))
