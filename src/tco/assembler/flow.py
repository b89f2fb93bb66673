"""Control and data flow: what is on the stack, and which variables are bound, before each instruction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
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
    return next(iter(value))[0] if len(value) == 1 else None


class Flow:
    """Follows every path through some instructions. Raises `Refusal` if the stack is not balanced on all of them."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self.instructions = instructions
        self.index = {each: index for index, each in enumerate(instructions)}
        self.next = dict(pairwise(instructions))
        self.stacks: dict[Instruction, Stack] = self._solve(
            (), _stack_after, partial(_stack_after, jumping=True), _stack_in_handler, _join_stacks
        )
        """The stack before each instruction that can be reached."""

    def exits(self, each: Instruction) -> Iterator[Instruction]:
        """Where control can go next without an exception."""
        if each.op not in versions.NEVER_FALLS_THROUGH:
            yield self.next[each]
        if each.op in versions.BRANCHES:
            yield each.arg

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
            each = self.instructions[heappop(waiting)]
            state = before[each]
            while True:  # Paths can only join at a label.
                if each.handler:
                    reach(each.handler.target, in_handler(each, state))
                if each.op in versions.BRANCHES:
                    reach(each.arg, jumping(each, state))
                state = falling_through(each, state)
                if each.op in versions.NEVER_FALLS_THROUGH:
                    break
                if each not in self.next:
                    raise Refusal("control runs off the end of the code")
                each = self.next[each]
                if each.op == "LABEL":
                    reach(each, state)
                    break
                before[each] = state
        return before


def _stack_after(each: Instruction, stack: Stack, jumping: bool = False) -> Stack:
    op = each.op
    takes, leaves = (each.arg, 0) if op == "COPY" or op == "SWAP" else versions.takes_and_leaves(each, jumping)
    if len(stack) < takes:
        raise Refusal(f"{each} takes more than the stack holds")
    if op == "COPY":
        return (*stack, stack[-takes])
    if op == "SWAP":
        swapped = list(stack)
        swapped[-1], swapped[-takes] = stack[-takes], stack[-1]
        return tuple(swapped)
    if takes:
        stack = stack[:-takes]
    source = each.arg if jumping else each  # What a jump leaves is not what falling through leaves.
    for result in range(leaves):
        stack += (frozenset([(source, result)]),)
    return stack


def _stack_in_handler(each: Instruction, stack: Stack) -> Stack:
    assert each.handler
    target, depth, push_lasti = each.handler
    if depth > len(stack):
        if each.op not in ("LOAD_CONST", "RETURN_VALUE"):  # These can't raise, and the compiler counts on it.
            raise Refusal(f"the handler of {each} keeps more than the stack holds")
        stack += (frozenset(),) * depth
    return stack[:depth] + (frozenset([(target, 0)]),) * (1 + push_lasti)


def _join_stacks(one: Stack, other: Stack) -> Stack:
    if len(one) != len(other):
        raise Refusal(f"two paths join with {len(one)} and {len(other)} values on the stack")
    return one if one == other else tuple(map(or_, one, other))
