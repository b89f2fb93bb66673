"""Control and data flow: what is on the stack, and which variables are bound, before each instruction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import pairwise
from operator import and_, or_
from typing import TypeVar

from tco.bytecode import versions
from tco.bytecode.instructions import Instruction, Slot
from tco.calls import Refusal

State = TypeVar("State")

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
        self.stacks: dict[Instruction, Stack] = self._solve((), _stack_after, _stack_in_handler, _join_stacks)
        """The stack before each instruction that can be reached."""

    def exits(self, each: Instruction) -> Iterator[tuple[Instruction, bool]]:
        """Where control can go next without an exception, and whether by jumping."""
        if each.op not in versions.NEVER_FALLS_THROUGH:
            if each not in self.next:
                raise Refusal("control runs off the end of the code")
            yield self.next[each], False
        if each.op in versions.BRANCHES:
            yield each.arg, True

    def on_all_paths(
        self, start: frozenset[Slot], after: Callable[[Instruction, frozenset[Slot]], frozenset[Slot]]
    ) -> dict[Instruction, frozenset[Slot]]:
        """The variables of which something holds before each instruction, however it is reached."""
        return self._solve(start, lambda each, slots, _: after(each, slots), lambda _, slots: slots, and_)

    def on_some_path(
        self, start: frozenset[Slot], after: Callable[[Instruction, frozenset[Slot]], frozenset[Slot]]
    ) -> dict[Instruction, frozenset[Slot]]:
        """The variables of which something may hold before each instruction."""
        return self._solve(start, lambda each, slots, _: after(each, slots), lambda _, slots: slots, or_)

    def _solve(
        self,
        start: State,
        after: Callable[[Instruction, State, bool], State],
        in_handler: Callable[[Instruction, State], State],
        join: Callable[[State, State], State],
    ) -> dict[Instruction, State]:
        before = {self.instructions[0]: start}
        waiting = [0]  # Lowest first, so that most joins are seen once.
        while waiting:
            index = heappop(waiting)
            if waiting and waiting[0] == index:
                continue
            each = self.instructions[index]
            edges = [(target, after(each, before[each], jumping)) for target, jumping in self.exits(each)]
            if each.handler:
                edges.append((each.handler.target, in_handler(each, before[each])))
            for target, state in edges:
                if target in before:
                    state = join(before[target], state)
                    if state == before[target]:
                        continue
                before[target] = state
                heappush(waiting, self.index[target])
        return before


def _stack_after(each: Instruction, stack: Stack, jumping: bool) -> Stack:
    takes, leaves = versions.takes_and_leaves(each, jumping)
    if len(stack) < (each.arg if each.op in ("COPY", "SWAP") else takes):
        raise Refusal(f"{each} takes more than the stack holds")
    if each.op == "COPY":
        return (*stack, stack[-each.arg])
    if each.op == "SWAP":
        swapped = list(stack)
        swapped[-1], swapped[-each.arg] = stack[-each.arg], stack[-1]
        return tuple(swapped)
    kept = stack[: len(stack) - takes]
    source = each.arg if jumping else each  # What a jump leaves is not what falling through leaves.
    return kept + tuple([frozenset([(source, result)]) for result in range(leaves)]) if leaves else kept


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
