"""A function that counts to a bound gets a second copy of its loop, which a `range` drives.

    def total(n, acc):                  if n == 0: return acc
        if n == 0:              =>      while <n is an int, far from 0> and total is <itself>:
            return acc                      for n in range(n, 0, -1)[:4096]:
        return total(n - 1, acc + n)            acc = acc + n
                                                n = n - 1
                                        <the function with its jumps, for the last rounds and for anything else>

The test must come first, and the step must be a constant. Where a round only computes with numbers, none of the user's
code can run in it, so the guard is needed only now and then, for another thread or a signal handler. Otherwise it stays
in each round. Any path that doesn't end in such a jump leaves for the same place in the first copy.
`counted_loop` may always answer with nothing instead.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.flow import maker
from tco.assembler.instructions import LOADS_CONSTANT, LOADS_VARIABLE, Instruction, Replacements, Slot, label
from tco.assembler.writer import StackWriter
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.fast_jumps import FastJump, Round
from tco.tailcalls.bytecode.layout import Section

FEWEST_ROUNDS = 24
"""Starting a range takes as long as this many rounds save."""
_ROUNDS_PER_GUARD = 4096
"""A round that only computes checks its callee this seldom, so that the check takes no time to speak of."""
_LONGEST_ROUND = 60
"""The most instructions that a round may have, since they are written twice."""
_PARTS_OF_A_TEST, _LONGEST_TEST = 4, 8
"""A test is two loads, a comparison and a branch. As many `NOP`s and `TO_BOOL`s again may stand among those."""
_ARITHMETIC = (
    "UNARY",
    "COMPARE_OP",
    "TO_BOOL",
    "POP_JUMP",
    "JUMP",
    "STORE_FAST",
    "COPY",
    "SWAP",
    "POP_TOP",
    "BINARY_OP",
)
_NEGATED = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_OPPOSITE_JUMPS = {"POP_JUMP_IF_TRUE": "POP_JUMP_IF_FALSE", "POP_JUMP_IF_FALSE": "POP_JUMP_IF_TRUE"}


def next_rounds(start: int, bound: int, step: int, *operands: Any) -> range | None:
    """The values of the counter until the next guard, unless there are few, or an operand is no plain number."""
    rounds = range(start, bound, step)[:_ROUNDS_PER_GUARD]
    if len(rounds) < FEWEST_ROUNDS or sys.gettrace():  # A debugger must see the test in each call.
        return None
    for operand in operands:
        if type(operand) is not int and type(operand) is not float:
            return None
    return rounds


class _Test(NamedTuple):
    """A comparison of two parameters, or of one and a constant, that a function starts with."""

    instructions: list[Instruction]
    left: Instruction
    symbol: str
    right: Instruction


class _Reading(NamedTuple):
    """One way to read a test: the count goes on at `first` while `counter symbol bound` holds."""

    first: Instruction
    counter: Instruction
    symbol: str
    bound: Instruction


def counted_loop(section: Section, jumps: list[FastJump]) -> list[Instruction]:
    """What to put before the start of a function that has these jumps to itself. It is empty if none of them counts."""
    test = _opening_test(section.body)
    if not test or section.body.cells:
        return []
    for reading in _readings(section.body, test):
        steps = [_step_of(jump, reading) for jump in jumps]
        step = min(filter(None, steps), default=0)
        if step and reading.symbol.startswith(("!=", ">" if step < 0 else "<")):
            counting = [jump for jump, its_step in zip(jumps, steps, strict=True) if its_step == step]
            if written := _Loop(section, test, reading, step).write(counting):
                return written
    return []


def _opening_test(body: Body) -> _Test | None:
    opening = [first for first in body.statements[:_LONGEST_TEST] if first.op not in ("NOP", "TO_BOOL")]
    if len(opening) < _PARTS_OF_A_TEST:
        return None
    left, second, third, fourth = opening[:_PARTS_OF_A_TEST]
    if second.op in _OPPOSITE_JUMPS:
        symbol, right, branch = "!=", left.becomes("LOAD_CONST", 0), second
    elif third.op == "COMPARE_OP" and fourth.op in _OPPOSITE_JUMPS:
        symbol, right, branch = versions.comparison_of(third), second, fourth
    else:
        return None
    for load in left, right:
        is_parameter = load.op in LOADS_VARIABLE and load.arg in body.parameters
        if not (is_parameter and load.arg.name not in body.variables.rebound) and _integer(load) is None:
            return None
    return _Test(body.statements[: body.statements.index(branch) + 1], left, symbol, right)


def _readings(body: Body, test: _Test) -> Iterator[_Reading]:
    branch = test.instructions[-1]
    if_true, if_false = branch.arg, body.flow.next[branch]
    if branch.op == "POP_JUMP_IF_FALSE":
        if_true, if_false = if_false, if_true
    for first, symbol in (if_true, test.symbol), (if_false, _NEGATED[test.symbol]):
        yield _Reading(first, test.left, symbol, test.right)
        yield _Reading(first, test.right, _MIRRORED.get(symbol, symbol), test.left)


def _integer(load: Instruction | None) -> int | None:
    return load.arg if load and load.op in LOADS_CONSTANT and type(load.arg) is int else None


def _step_of(jump: FastJump, reading: _Reading) -> int | None:
    """What each of a jump's calls adds to the counter, if that is one constant and they leave the bound alone."""
    steps = {_step_in(jump, found, reading) for found in jump.calls} if reading.counter.op in LOADS_VARIABLE else set()
    return steps.pop() if len(steps) == 1 else None


def _step_in(jump: FastJump, found: Found, reading: _Reading) -> int | None:
    flow, counter, bound = jump.section.body.flow, reading.counter, reading.bound
    sum_ = jump.makers(found).get(counter.arg.name)
    if not sum_ or (bound.op in LOADS_VARIABLE and bound.arg.name not in jump.unchanged(found)):
        return None
    sign = {versions.operator("a + b"): 1, versions.operator("a - b"): -1}.get((sum_.op, sum_.arg))
    left, right = map(maker, flow.taken(sum_)) if sign else (None, None)
    amount = _integer(right)
    if not (sign and amount and left and right and left.op in LOADS_VARIABLE and left.arg == counter.arg):
        return None
    can_be_left_out = all(map(flow.is_used_once, (left, right, sum_)))  # The range takes the place of all three.
    is_in_a_loop = bool(flow.stacks[jump.lower])
    return sign * amount if can_be_left_out and not is_in_a_loop else None


class _Loop:
    """Writes the second copy of one function's loop."""

    def __init__(self, section: Section, test: _Test, reading: _Reading, step: int) -> None:
        self._section, self._flow, self._test = section, section.body.flow, test
        self._first, self._bound, self._step = reading.first, reading.bound, step
        self._counter: Slot = reading.counter.arg
        self._write = StackWriter(test.instructions[-1])
        self._exits: dict[Instruction, Instruction] = {}
        """For each place in the first copy that a round may leave for, the label that drops the range on the way."""

    def write(self, jumps: list[FastJump]) -> list[Instruction]:
        flow, write = self._flow, self._write
        ends = {found.instruction for jump in jumps for found in jump.calls}
        round_ = self._round(ends)
        leaving = [after for last in round_ - ends for after in flow.exits(last) if after not in round_]
        has_handlers = any(part.op != "LABEL" and part.handler != write.like.handler for part in round_)
        if not 0 < len(round_) <= _LONGEST_ROUND or has_handlers or any(flow.stacks[after] for after in leaving):
            return []
        jumps = [jump for jump in jumps if jump.name in round_]
        is_quiet = _is_quiet(round_, jumps)

        again, loop, done, give_up = label(), label(), label(), label()
        self._write_test()
        write.place(again)
        if is_quiet:
            with write.catching(give_up):
                write(jumps[0].name.op, jumps[0].name.arg)
            self._section.push_function(write)
            write.jump_unless_identical(self._section.start)
        self._start_range(self._numbers_in(round_, jumps) if is_quiet else [], give_up)
        write.place(loop)
        write("FOR_ITER", done)
        write("STORE_FAST", self._counter)
        changes = self._changes(jumps, Round(loop, self._counter.name, is_quiet))
        write.place_block(self._copy_of(sorted(round_, key=flow.index.__getitem__), changes))
        write.place(done)
        for op, arg in versions.around_a_loop().ending:
            write(op, arg)
        write.variable(self._counter)
        write.constant(self._step)
        write.operator("a + b")
        write("STORE_FAST", self._counter)
        write("JUMP", again)
        write.place_block(self._exit_blocks())
        write.place(give_up)
        write("POP_TOP")
        return write.instructions

    def _round(self, ends: set[Instruction]) -> set[Instruction]:
        """The instructions on the paths from the test to one of `ends`."""
        predecessors: dict[Instruction, list[Instruction]] = {self._first: []}
        reached = [self._first]
        for instruction in reached:
            for after in () if instruction in ends else self._flow.exits(instruction):
                if after not in predecessors:
                    reached.append(after)
                predecessors.setdefault(after, []).append(instruction)
        round_ = [end for end in ends if end in predecessors]
        for instruction in round_:
            if len(round_) <= _LONGEST_ROUND:
                round_ += (before for before in predecessors[instruction] if before not in round_)
        return set(round_)

    def _numbers_in(self, round_: set[Instruction], jumps: list[FastJump]) -> list[Slot]:
        """The parameters that a quiet round reads or replaces, which must all hold numbers."""
        unchanged = [jump.unchanged(found) for jump in jumps for found in jump.calls]
        parameters = self._section.body.parameters
        loads = {load for loads in unchanged for load in loads.values()}
        read = {load.arg.name for load in round_ - loads if load.op in LOADS_VARIABLE}
        return [slot for slot in parameters if slot.name in read or not all(slot.name in kept for kept in unchanged)]

    def _write_test(self) -> None:
        """Write the first round's own test, so that a base case pays nothing, and then one for a long count."""
        write, section, branch = self._write, self._section, self._test.instructions[-1]
        onward, is_short = self._flow.next[branch], section.label_before(self._first)
        write.place(*(part.becomes(part.op, part.arg) for part in self._test.instructions[:-1]))
        if self._first is onward:
            write(branch.op, branch.arg)
        else:
            write(_OPPOSITE_JUMPS[branch.op], section.label_before(onward))
        bound = _integer(self._bound)
        for slot in [self._counter, self._bound.arg] if bound is None else [self._counter]:
            with write.calling(type):
                write.variable(slot)
            write.jump_unless_is(int, is_short)
        write.variable(self._counter)
        if bound is None:
            write.variable(self._bound.arg)
            write.operator("a - b")
        write.constant((bound or 0) - (FEWEST_ROUNDS - 1) * self._step)
        write.jump_unless("a > b" if self._step < 0 else "a < b", is_short)

    def _start_range(self, operands: list[Slot], otherwise: Instruction) -> None:
        write = self._write
        with write.calling(next_rounds):
            write.variable(self._counter)
            write(self._bound.op, self._bound.arg)
            write.constant(self._step)
            for operand in operands:
                write("LOAD_FAST_CHECK", operand)
        write.copy(write.top)
        write("POP_JUMP_IF_NONE", otherwise)
        write(*versions.around_a_loop().start)

    def _changes(self, jumps: list[FastJump], round_: Round) -> Replacements:
        changes: Replacements = {}
        for jump in jumps:
            guard = StackWriter(jump.name)
            if not round_.only_has_numbers:
                guard(jump.name.op, jump.name.arg)
                self._section.push_function(guard)
                guard.jump_unless_identical(self._exit_to(jump.lower))
            changes |= {jump.lower: guard.instructions, jump.upper: []}
            for found in jump.calls:
                sum_ = jump.makers(found)[self._counter.name]
                assert sum_, "a counting jump computes its counter"
                changes |= jump.stores(found, round_)
                changes |= {load: [] for value in self._flow.taken(sum_) for load, _ in value} | {sum_: []}
        return changes

    def _exit_to(self, target: Instruction) -> Instruction:
        return self._exits.setdefault(target, label())

    def _exit_blocks(self) -> Iterator[Instruction]:
        handler = self._write.like.handler
        for target, exit_ in self._exits.items():
            yield exit_
            yield from (Instruction("POP_TOP", handler=handler) for _ in range(versions.SLOTS_FOR_A_LOOP))
            yield Instruction("JUMP", self._section.label_before(target), handler=handler)

    def _copy_of(self, round_: list[Instruction], changes: Replacements) -> Iterator[Instruction]:
        labels = {part: label() for part in round_ if part.op == "LABEL"}
        for part in round_:
            if part in changes:
                yield from changes[part]
            elif part.op == "LABEL":
                yield labels[part]
            elif isinstance(part.arg, Instruction):
                yield part.becomes(part.op, labels.get(part.arg) or self._exit_to(part.arg))
            else:
                yield part.becomes(part.op, part.arg, part.flags)
            after = self._flow.next.get(part)
            is_end = bool(changes.get(part)) and changes[part][-1].op == "JUMP"
            if after and after not in round_ and part.op not in versions.NEVER_FALLS_THROUGH and not is_end:
                yield part.becomes("JUMP", self._exit_to(after))


def _is_quiet(round_: set[Instruction], jumps: list[FastJump]) -> bool:
    """Whether a round runs none of the user's code, given numbers."""
    if len({jump.name.arg for jump in jumps}) != 1 or any(jump.placement.missing for jump in jumps):
        return False
    calls = {part for jump in jumps for part in (jump.lower, jump.upper, *(found.instruction for found in jump.calls))}
    return all(map(_only_computes, round_ - calls))


def _only_computes(instruction: Instruction) -> bool:
    """Whether an instruction makes numbers from numbers, or only moves them."""
    op = instruction.op
    if op in LOADS_CONSTANT:
        return type(instruction.arg) in (int, float, bool)
    is_known = op in LOADS_VARIABLE or op in versions.DOES_NOTHING or op.startswith(_ARITHMETIC)
    return is_known and (op, instruction.arg) != versions.operator("a[b]")
