"""The quickest form of a jump: the guard comes first, and has its own copy of the arguments' code.

    return go(n - 1, limit)     =>      if go is <that function>:
                                            n = n - 1               # `limit` is not touched
                                            goto <its start>
                                        return go(n - 1, limit)

Nothing of the call is then built. It serves a plain name. `fast_jump` may always answer None instead.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.flow import maker
from tco.assembler.instructions import Instruction, Replacements, Slot, copied, label
from tco.assembler.writer import StackWriter
from tco.core.binding import Placement, place
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.jumps import restart
from tco.tailcalls.bytecode.keeping import keep_for_jump
from tco.tailcalls.bytecode.layout import Section, SiteWriter

_LONGEST_ARGUMENTS = 100
"""The most instructions that a call's arguments may have, since they are written twice."""


class Round(NamedTuple):
    """A round of a counted loop, in which a jump stores less and goes to another start."""

    start: Instruction
    counter: str
    only_has_numbers: bool


class FastJump(NamedTuple):
    """The calls that one guard can turn into jumps to `target`."""

    section: Section
    target: Section
    calls: list[Found]
    """The compiler makes several calls with one start, where the last argument is a conditional."""
    lower: Instruction
    upper: Instruction
    """`lower` and `upper` load the calls' pair."""
    arguments: list[Instruction]
    placement: Placement

    @property
    def name(self) -> Instruction:
        """The load of the callee."""
        return self.upper if versions.NULL_UNDER_CALLEE else self.lower

    def replacements(self) -> Replacements:
        section, target, name = self.section, self.target, self.name
        changes = section.guest.guards(section) if section.guest else {}
        for found in self.calls:
            changes |= self.stores(found)
        hit = copied(self.arguments, changes)
        write = StackWriter(name)
        write(name.op, name.arg)  # Reading a variable again has no effect, so a miss can start afresh.
        target.push_function(write)
        if target.number == section.number + 1 and hit[-1].arg is target.start and not section.epilogue:
            # Placed last, it falls into the target without a jump.
            section.epilogue = [label(), *hit[:-1]]
            write("IS_OP")
            write("POP_JUMP_IF_TRUE", section.epilogue[0])
            return {self.lower: [*write.instructions, self.lower]}
        write.jump_unless_identical(miss := label())
        return {self.lower: [*write.instructions, *hit, miss, self.lower]}

    def stores(self, found: Found, round_: Round | None = None) -> Replacements:
        """What stands for one call, and for each load of an argument that is passed on as it is."""
        assert found.shape
        write, unchanged = SiteWriter(self.section, found), self.unchanged(found)
        in_place: Collection[str] = {*unchanged, round_.counter} if round_ else unchanged
        depth = versions.SLOTS_FOR_A_LOOP if round_ else 0
        write.depth += depth - len(found.pair) - len(in_place)
        if not (round_ and round_.only_has_numbers):
            keep_for_jump(write, self.target, is_bound=False)
        parameters = self.target.parameter_writer(write)
        parameters.store_defaults(found.shape, self.placement.missing)
        parameters.store_arguments(self.placement, in_place)
        restart(write, self.target, depth, round_ and round_.start)
        return {found.instruction: write.instructions} | {load: [] for load in unchanged.values()}

    def makers(self, found: Found) -> dict[str, Instruction | None]:
        """The instruction that makes each named parameter's value, where only one can."""
        _, _, *values = self.section.body.flow.taken(found.instruction)
        return dict(zip(self.placement.receivers, map(maker, values), strict=False))

    def unchanged(self, found: Found) -> dict[str, Instruction]:
        """The parameters that are passed their own value, each with the load that then isn't needed."""
        body = self.section.body
        stored = {store.arg for store in self.arguments if store.op == "STORE_FAST"}
        return {
            name: load
            for name, load in self.makers(found).items()
            if load and load.op.startswith("LOAD_FAST") and load.arg == Slot(name) and load.arg not in stored
            if body.is_bound(load.arg, load) and body.flow.is_used_once(load)
        }


def fast_jump(section: Section, calls: list[Found], target: Section) -> FastJump | None:
    """The fast jump for some calls that share a start, if one fits."""
    body, shape = section.body, calls[0].shape
    lower, upper = map(maker, calls[0].pair)
    if not (lower and upper and shape and body.flow.next[lower] is upper):
        return None
    placement, arguments = place(target.body.code, shape), _arguments(body, upper, calls)
    if not placement or not arguments:
        return None
    jump = FastJump(section, target, calls, lower, upper, arguments, placement)
    return jump if jump.name.op in ("LOAD_GLOBAL", "LOAD_DEREF") and body.flow.is_used_once(jump.name) else None


def _arguments(body: Body, opener: Instruction, calls: list[Found]) -> list[Instruction] | None:
    """The instructions after `opener`, up to and with each call, unless they are many or have handlers of their own."""
    flow = body.flow
    ends, first = {found.instruction for found in calls}, flow.next[opener]
    reached, waiting = set(), [first]
    while waiting:
        instruction = waiting.pop()
        if instruction in reached:
            continue
        reached.add(instruction)
        is_outside = (
            len(flow.stacks[instruction]) < len(flow.stacks[first]) or flow.index[instruction] < flow.index[opener]
        )
        has_own_handler = instruction.op != "LABEL" and instruction.handler != opener.handler
        if is_outside or has_own_handler or len(reached) > _LONGEST_ARGUMENTS:
            return None
        if instruction not in ends:
            waiting += flow.exits(instruction)
    return sorted(reached, key=flow.index.__getitem__)
