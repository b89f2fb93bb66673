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
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.flow import maker
from tco.assembler.instructions import Handler, Instruction, Replacements, Slot, label
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.fast_jumps import FastJump
from tco.tailcalls.bytecode.layout import Section
from tco.tailcalls.bytecode.operands import CodeWriter

FEWEST_ROUNDS = 24
_ROUNDS_PER_GUARD = 4096
_LONGEST_ROUND = 60
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_VARIABLES = ("LOAD_FAST", "LOAD_FAST_CHECK")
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


def next_rounds(start: int, bound: int, step: int, *operands: Any) -> range | None:
    """The values of the counter until the next guard, unless there are few, or an operand is no plain number."""
    rounds = range(start, bound, step)[:_ROUNDS_PER_GUARD]
    if len(rounds) < FEWEST_ROUNDS or sys.gettrace():  # A debugger must see the test in each call.
        return None
    for each in operands:
        if type(each) is not int and type(each) is not float:
            return None
    return rounds


class _Test(NamedTuple):
    """A comparison of two parameters, or of one and a constant, that a function starts with."""

    instructions: list[Instruction]
    left: Instruction
    symbol: str
    right: Instruction


def counted_loop(section: Section, jumps: list[FastJump]) -> list[Instruction]:
    """What to put before the start of a function that has these jumps to itself. It is empty if none of them counts."""
    body, test = section.body, _opening_test(section.body)
    if not test or body.cells:
        return []
    branch = test.instructions[-1]
    when_true = (branch.arg, body.flow.next[branch])[:: 1 if branch.op == "POP_JUMP_IF_TRUE" else -1]
    for first, symbol in zip(when_true, (test.symbol, _NEGATED[test.symbol]), strict=True):
        mirrored = test.right, _MIRRORED.get(symbol, symbol), test.left
        for counter, goes_on_while, bound in (test.left, symbol, test.right), mirrored:
            steps = {(jump, step) for jump in map(_Stepping, jumps) if (step := jump.step(counter, bound))}
            step = min((step for _, step in steps), default=0)
            if step and goes_on_while[0] in ("!>" if step < 0 else "!<"):
                counting = [jump.jump for jump, each in steps if each == step]
                if written := _Loop(section, test, counter.arg, bound, step).write(first, counting):
                    return written
    return []


def _opening_test(body: Body) -> _Test | None:
    opening = [each for each in body.statements[:8] if each.op not in ("NOP", "TO_BOOL")]
    is_truth = len(opening) > 1 and opening[1].op.startswith("POP_JUMP")
    if len(opening) < 4 or not (is_truth or opening[2].op == "COMPARE_OP"):
        return None
    branch = opening[1 if is_truth else 3]
    operands = opening[0], opening[0].becomes("LOAD_CONST", 0) if is_truth else opening[1]
    stored = {each.arg for each in body.statements if each.op in ("STORE_FAST", "DELETE_FAST")}
    for each in operands:
        is_parameter = each.op in _VARIABLES and each.arg in body.parameters and each.arg not in stored
        if not is_parameter and _integer(each) is None:
            return None
    if branch.op not in ("POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE"):
        return None
    instructions = body.statements[: body.statements.index(branch) + 1]
    return _Test(instructions, operands[0], "!=" if is_truth else versions.comparison_of(opening[2]), operands[1])


def _integer(load: Instruction | None) -> int | None:
    return load.arg if load and load.op in _CONSTANTS and type(load.arg) is int else None


class _Stepping:
    def __init__(self, jump: FastJump) -> None:
        self.jump = jump

    def step(self, counter: Instruction, bound: Instruction) -> int | None:
        """What each of the jump's calls adds to the counter, if that is one constant and they leave the bound alone."""
        steps = {self._step_in(found, counter, bound) for found in self.jump.calls} if counter.op in _VARIABLES else ()
        return next(iter(steps)) if len(steps) == 1 else None

    def _step_in(self, found: Found, counter: Instruction, bound: Instruction) -> int | None:
        body = self.jump.section.body
        sum_ = self.jump.makers(found).get(counter.arg.name)
        if not sum_ or (bound.op in _VARIABLES and bound.arg.name not in self.jump.unchanged(found)):
            return None
        sign = {versions.operator("a + b"): 1, versions.operator("a - b"): -1}.get((sum_.op, sum_.arg))
        left, right = map(maker, body.flow.stacks[sum_][-2:]) if sign else (None, None)
        amount = _integer(right)
        if not (sign and amount and left and left.op in _VARIABLES and left.arg == counter.arg):
            return None
        is_tested = body.flow.next[sum_].op.startswith(("COPY", "JUMP_IF"))
        return None if is_tested or body.depth_under(found.instruction) else sign * amount


class _Loop:
    def __init__(self, section: Section, test: _Test, counter: Slot, bound: Instruction, step: int) -> None:
        self._section, self._flow = section, section.body.flow
        self._test, self._counter, self._bound, self._step = test, counter, bound, step
        self._write = CodeWriter(test.instructions[-1])
        self._exits: dict[Instruction, Instruction] = {}

    def write(self, first: Instruction, jumps: list[FastJump]) -> list[Instruction]:
        """`first` is the instruction that follows the test while the count goes on."""
        flow, write, section = self._flow, self._write, self._section
        round_ = self._round(first, {found.instruction for jump in jumps for found in jump.calls})
        ends = {found.instruction for jump in jumps for found in jump.calls}
        leaving = [after for each in round_ if each not in ends for after in flow.exits(each) if after not in round_]
        has_handlers = any(each.op != "LABEL" and each.handler != write.like.handler for each in round_)
        if not 0 < len(round_) <= _LONGEST_ROUND or has_handlers or any(flow.stacks[each] for each in leaving):
            return []
        jumps = [jump for jump in jumps if jump.name in round_]
        calls = {each for jump in jumps for each in (*jump.pair, *(found.instruction for found in jump.calls))}
        is_quiet = len({jump.name.arg for jump in jumps}) == 1 and all(map(_only_computes, round_ - calls))
        is_quiet &= not any(jump.placement.missing for jump in jumps)

        again, loop, done, unbound = label(), label(), label(), label()
        self._write_test(first)
        write.place(again)
        if is_quiet:
            with write.under(Handler(unbound, 0, push_lasti=False)):
                write(jumps[0].name.op, jumps[0].name.arg)
            self._guard(section.start)
        read = {each.arg for each in round_ if each.op in _VARIABLES} if is_quiet else set()
        self._start_range([each for each in section.body.parameters if each in read], unbound)
        write.place(loop)
        write("FOR_ITER", done)
        write("STORE_FAST", self._counter)
        self._copy_round(sorted(round_, key=flow.index.__getitem__), self._changes(jumps, is_quiet), loop)
        write.place(done)
        for each in versions.around_a_loop()[1]:
            write(*each)
        write("LOAD_FAST", self._counter)
        write("LOAD_CONST", self._step)
        write(*versions.operator("a + b"))
        write("STORE_FAST", self._counter)
        write("JUMP", again)
        for target, exit_ in self._exits.items():
            write.place(exit_)
            write.place(*(Instruction("POP_TOP", handler=write.like.handler) for _ in range(versions.SLOTS_FOR_A_LOOP)))
            write.place(Instruction("JUMP", section.label_before(target), handler=write.like.handler))
        write.place(unbound)
        write("POP_TOP")
        return write.instructions

    def _round(self, first: Instruction, ends: set[Instruction]) -> set[Instruction]:
        """The instructions on the paths from `first` to one of `ends`."""
        callers: dict[Instruction, list[Instruction]] = {first: []}
        reached = [first]
        for each in reached:
            for after in () if each in ends else self._flow.exits(each):
                reached += [after] * (after not in callers)
                callers.setdefault(after, []).append(each)
        round_ = [each for each in ends if each in callers]
        for each in round_:
            round_ += (caller for caller in callers[each] if caller not in round_ and len(round_) <= _LONGEST_ROUND)
        return set(round_)

    def _write_test(self, first: Instruction) -> None:
        """The first round's own test, so that a base case pays nothing, and then whether the count is a long one."""
        write, section, branch = self._write, self._section, self._test.instructions[-1]
        onward, is_short = self._flow.next[branch], section.label_before(first)
        write.place(*(each.becomes(each.op, each.arg) for each in self._test.instructions[:-1]))
        opposite = "POP_JUMP_IF_TRUE" if branch.op == "POP_JUMP_IF_FALSE" else "POP_JUMP_IF_FALSE"
        write(*((branch.op, branch.arg) if first is onward else (opposite, section.label_before(onward))))
        for slot in self._counter, *[self._bound.arg] * (self._bound.op in _VARIABLES):
            with write.calling(type, 1):
                write("LOAD_FAST", slot)
            write.jump_if_is(int, False, is_short)
        margin, bound = (FEWEST_ROUNDS - 1) * self._step, _integer(self._bound)
        write("LOAD_FAST", self._counter)
        if bound is None:
            write("LOAD_FAST", self._bound.arg)
            write(*versions.operator("a - b"))
        write("LOAD_CONST", (bound or 0) - margin)
        write(*versions.operator("a > b" if self._step < 0 else "a < b"))
        write("POP_JUMP_IF_FALSE", is_short)

    def _guard(self, otherwise: Instruction) -> None:
        self._section.load_function(self._write)
        self._write("IS_OP")
        self._write("POP_JUMP_IF_FALSE", otherwise)

    def _start_range(self, operands: list[Slot], otherwise: Instruction) -> None:
        write = self._write
        with write.calling(next_rounds, 3 + len(operands)):
            write("LOAD_FAST", self._counter)
            write(self._bound.op, self._bound.arg)
            write("LOAD_CONST", self._step)
            for each in operands:
                write("LOAD_FAST_CHECK", each)
        write("COPY", 1)
        write("POP_JUMP_IF_NONE", otherwise)
        write(*versions.around_a_loop()[0])

    def _changes(self, jumps: list[FastJump], is_quiet: bool) -> Replacements:
        changes: Replacements = {}
        for jump in jumps:
            lower, upper = jump.pair
            write = CodeWriter(jump.name)
            if not is_quiet:
                write(jump.name.op, jump.name.arg)
                self._section.load_function(write)
                write("IS_OP")
                write("POP_JUMP_IF_FALSE", self._exit_to(lower))
            changes |= {lower: write.instructions, upper: []}
            for found in jump.calls:
                sum_ = jump.makers(found)[self._counter.name]
                assert sum_
                changes |= jump.stores(found, [self._counter.name], versions.SLOTS_FOR_A_LOOP)
                changes |= {made_by: [] for value in self._flow.stacks[sum_][-2:] for made_by, _ in value} | {sum_: []}
        return changes

    def _exit_to(self, target: Instruction) -> Instruction:
        return self._exits.setdefault(target, label())

    def _copy_round(self, round_: list[Instruction], changes: Replacements, loop: Instruction) -> None:
        write = self._write
        labels = {each: label() for each in round_ if each.op == "LABEL"} | {self._section.start: loop}
        for each in round_:
            if each in changes:
                write.place(*changes[each])
                for new in changes[each]:
                    new.arg = loop if new.arg is self._section.start else new.arg
            elif each.op == "LABEL":
                write.place(labels[each])
            elif isinstance(each.arg, Instruction):
                write.place(each.becomes(each.op, labels.get(each.arg) or self._exit_to(each.arg)))
            else:
                write.place(each.becomes(each.op, each.arg, each.flags))
            after = self._flow.next.get(each)
            is_end = bool(changes.get(each)) and changes[each][-1].op == "JUMP"
            if after and after not in round_ and each.op not in versions.NEVER_FALLS_THROUGH and not is_end:
                write.place(each.becomes("JUMP", self._exit_to(after)))


def _only_computes(each: Instruction) -> bool:
    """Whether it makes numbers from numbers, or only moves them."""
    if each.op in _CONSTANTS:
        return type(each.arg) in (int, float, bool)
    is_known = each.op in _VARIABLES or each.op in versions.DOES_NOTHING or each.op.startswith(_ARITHMETIC)
    return is_known and (each.op, each.arg) != versions.operator("a[b]")
