"""The quickest form of a jump: the guard comes first, and has its own copy of the arguments' code.

    return go(n - 1, limit)     =>      if go is <member>:
                                            n = n - 1               # `limit` is not touched
                                            goto <its start>
                                        return go(n - 1, limit)

Nothing of the call is then built. It serves a plain name, where the call leaves nothing at risk.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.flow import maker
from tco.assembler.instructions import Instruction, Replacements, Slot, copied, label
from tco.core.binding import Placement, place
from tco.tailcalls.bytecode.binding import store_arguments, store_defaults
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.guests import guard_calls
from tco.tailcalls.bytecode.jumps import restart
from tco.tailcalls.bytecode.layout import Section
from tco.tailcalls.bytecode.lifetimes import AtRisk, hold_first_arguments
from tco.tailcalls.bytecode.operands import CallWriter

_LONGEST_ARGUMENTS = 100


class FastJump(NamedTuple):
    section: Section
    target: Section
    calls: list[Found]
    """The compiler makes several calls with one start, where the last argument is a conditional."""
    pair: tuple[Instruction, Instruction]
    arguments: list[Instruction]
    placement: Placement

    @property
    def name(self) -> Instruction:
        """The load of the callee."""
        return self.pair[versions.NULL_UNDER_CALLEE]

    def replacements(self) -> Replacements:
        section, target, name = self.section, self.target, self.name
        changes = guard_calls(section)
        for found in self.calls:
            changes |= self.stores(found, ())
        hit = copied(self.arguments, changes)
        write, miss = CallWriter(section, self.calls[0]), label()
        write.like = name
        write(name.op, name.arg)  # Reading a variable again has no effect, so a miss can start afresh.
        if target.number == section.number + 1 and hit[-1].arg is target.start and not section.epilogue:
            # Placed last, it falls into the target without a jump.
            section.epilogue = [label(), *hit[:-1]]
            target.load_function(write)
            write("IS_OP")
            write("POP_JUMP_IF_TRUE", section.epilogue[0])
        else:
            write.jump_unless_member(target, miss)
            write.place(*hit, miss)
        return {self.pair[0]: [*write.instructions, self.pair[0]]}

    def stores(self, found: Found, in_place: Collection[str], extra_depth: int = 0) -> Replacements:
        """What stands for one call, and for each load of an argument that is passed on as it is."""
        assert found.shape
        write, body = CallWriter(self.section, found), self.section.body
        unchanged = self.unchanged(found)
        in_place = {*in_place, *unchanged}
        depth = extra_depth + len(body.flow.stacks[found.instruction]) - 2 - len(in_place)
        hold_first_arguments(write, depth)
        store_defaults(write, self.target, found.shape, self.placement.missing, depth)
        store_arguments(write, self.target, self.placement, in_place)
        restart(write, self.target)
        return {found.instruction: write.instructions} | {load: [] for load in unchanged.values()}

    def makers(self, found: Found) -> dict[str, Instruction | None]:
        """The instruction that makes each named parameter's value, where only one can."""
        stack = self.section.body.flow.stacks[found.instruction]
        values = stack[len(stack) - self.placement.surplus - len(self.placement.receivers) :]
        return dict(zip(self.placement.receivers, map(maker, values), strict=False))

    def unchanged(self, found: Found) -> dict[str, Instruction]:
        """The parameters that are passed their own value, each with the load that then isn't needed."""
        body = self.section.body
        stored = {each.arg for each in self.arguments if each.op == "STORE_FAST"}
        return {
            name: load
            for name, load in self.makers(found).items()
            if load and load.op.startswith("LOAD_FAST") and load.arg == Slot(name) and load.arg not in stored
            if body.is_bound(load.arg, load) and not body.flow.next[load].op.startswith(("COPY", "JUMP_IF"))
        }


def fast_jump(section: Section, calls: list[Found], target: Section) -> FastJump | None:
    """The fast jump for some calls that share a start, if one fits."""
    body, shape = section.body, calls[0].shape
    lower, upper = map(maker, calls[0].pair)
    if not (lower and upper and shape and body.flow.next[lower] is upper):
        return None
    if (lower, upper)[versions.NULL_UNDER_CALLEE].op not in ("LOAD_GLOBAL", "LOAD_DEREF"):
        return None
    placement, arguments = place(target.body.code, shape), _arguments(body, upper, calls)
    if not placement or not arguments or any(AtRisk(CallWriter(section, each), is_jump=True) for each in calls):
        return None
    return FastJump(section, target, calls, (lower, upper), arguments, placement)


def _arguments(body: Body, opener: Instruction, calls: list[Found]) -> list[Instruction] | None:
    """The instructions after `opener`, up to and with each call, unless they are many or have handlers of their own."""
    flow = body.flow
    ends = {found.instruction for found in calls}
    reached, waiting = set(), [flow.next[opener]]
    while waiting:
        each = waiting.pop()
        if each in reached:
            continue
        reached.add(each)
        outside = len(flow.stacks[each]) < len(flow.stacks[flow.next[opener]]) or flow.index[each] < flow.index[opener]
        if outside or len(reached) > _LONGEST_ARGUMENTS or (each.op != "LABEL" and each.handler != opener.handler):
            return None
        if each not in ends:
            waiting += flow.exits(each)
    return sorted(reached, key=flow.index.__getitem__)
