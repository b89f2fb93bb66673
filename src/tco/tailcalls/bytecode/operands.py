"""Writing instructions at a call, whose callee and arguments are on the stack."""

from __future__ import annotations

from collections.abc import Sequence

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.instructions import Instruction, Slot, Writer
from tco.tailcalls.bytecode.body import Body, shape_of

# No name in the source can start with a dot.
HELD = Slot(".held")
SPARE = Slot(".spare")
RUN = Slot(".run")
DROPPED = Slot(".dropped")


def member_slot(number: int) -> Slot:
    """The free variable that holds one function of the group."""
    return Slot(f".function{number}", free=True)


class CallWriter(Writer):
    """Each method's `over` is how many values have been pushed above the arguments."""

    def __init__(self, body: Body, found: Found) -> None:
        super().__init__(found.instruction)
        self.body = body
        self.found = found
        self.shape = shape_of(found)
        self.operands = versions.takes_and_leaves(found.instruction)[0] - 2

    def _callee_depth(self, over: int) -> int:
        return over + self.operands + (1 if versions.NULL_UNDER_CALLEE else 2)

    def copy_callee(self, over: int = 0, attribute: str = "") -> None:
        self("COPY", self._callee_depth(over))
        if attribute:
            self("LOAD_ATTR", attribute)

    def call_instead(self) -> None:
        """Make the original call, but to the value on top of the stack."""
        self("SWAP", self._callee_depth(1))
        self("POP_TOP")
        self(self.like.op, self.like.arg)

    def drop_half(self, upper: bool) -> None:
        """Drop one of the call's first two slots from the top of the stack. Only a store accepts a NULL."""
        if upper == versions.NULL_UNDER_CALLEE:
            self("POP_TOP")
        else:
            self("STORE_FAST", SPARE)

    def drop_iterators(self) -> None:
        for _ in range(self.body.depth_under(self.like)):
            self("POP_TOP")

    def take_apart(self, keys: Sequence[int | str]) -> None:
        """Replace the value on top of the stack by these items of it."""
        for index, key in enumerate(keys, 1):
            if index < len(keys):
                self("COPY", 1)
            self("LOAD_CONST", key)
            self(*versions.operator("a[b]"))
            if index < len(keys):
                self("SWAP", 2)

    def renew_cell(self, slot: Slot) -> None:
        self.unbind(slot)
        self("MAKE_CELL", slot)

    def if_member(self, number: int, same: bool, target: Instruction) -> None:
        """Pop a value, and jump if its being that member of the group is `same`."""
        self("LOAD_DEREF", member_slot(number))
        self("IS_OP")
        self("POP_JUMP_IF_TRUE" if same else "POP_JUMP_IF_FALSE", target)
