"""Writing instructions with the stack in view, so that no offset is counted by hand.

value = write.variable(slot)            # each push gives a handle
write.apply(type, value)                # and a handle finds its value however deep it has sunk
write.jump_unless_is(int, slow_path)
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NewType

from tco.assembler import versions
from tco.assembler.instructions import Handler, Instruction, Slot, label
from tco.core.verdicts import Shape

Handle = NewType("Handle", int)
"""A place on the stack, counted from the bottom."""

SPARE = Slot(".spare")
"""A variable for moving a value that may be NULL, which only a swap, a store or a call can take."""


class StackWriter:
    """Collects new instructions, each with the position and the handler of `like`, and tracks the stack's depth.

    A label gets the depth of the jumps that have been written to it. Placed after an instruction that never falls
    through, it so restores the depth.
    """

    def __init__(self, like: Instruction, depth: int = 0) -> None:
        self.like, self.depth = like, depth
        self.instructions: list[Instruction] = []
        self._depths_at_labels: dict[Instruction, int] = {}
        self._falls_through = True

    def __call__(self, op: str, arg: Any = 0) -> Handle:
        """Write one instruction, and return the handle of the value that is then on top."""
        self._track(Instruction(op, arg, self.like.position, self.like.handler))
        return self.top

    def place(self, *instructions: Instruction) -> None:
        """Add labels, or instructions that have been made already."""
        for instruction in instructions:
            if instruction.op != "LABEL":
                self._track(instruction)
                continue
            depth = self._depths_at_labels.setdefault(instruction, self.depth)
            assert depth == self.depth or not self._falls_through, "all paths to a label have one depth"
            self.depth, self._falls_through = depth, True
            self.instructions.append(instruction)

    def place_block(self, instructions: Iterable[Instruction]) -> None:
        """Add instructions that mind their own stack, and whose end is never reached."""
        self.instructions += instructions
        self._falls_through = False

    def _track(self, instruction: Instruction) -> None:
        if instruction.op in versions.BRANCHES:
            takes, leaves = versions.takes_and_leaves(instruction, jumping=True)
            self._depths_at_labels[instruction.arg] = self.depth - takes + leaves
        takes, leaves = versions.takes_and_leaves(instruction)
        self.depth += leaves - takes
        self._falls_through = instruction.op not in versions.NEVER_FALLS_THROUGH
        self.instructions.append(instruction)

    @property
    def top(self) -> Handle:
        return Handle(self.depth - 1)

    # Pushing and moving values.

    def constant(self, value: object, *attributes: str) -> Handle:
        """Push a constant, or what some attributes lead to from it."""
        self("LOAD_CONST", value)
        return self.attributes(*attributes)

    def variable(self, slot: Slot, *attributes: str) -> Handle:
        """Push a variable that is certainly bound, or what some attributes lead to from it."""
        self("LOAD_DEREF" if slot.free else "LOAD_FAST", slot)
        return self.attributes(*attributes)

    def copy(self, value: Handle, *attributes: str) -> Handle:
        """Push a value that is on the stack, or what some attributes lead to from it."""
        self("COPY", self.depth - value)
        return self.attributes(*attributes)

    def attributes(self, *names: str) -> Handle:
        """Replace the value on top by what some attributes lead to from it."""
        for name in names:
            self("LOAD_ATTR", name)
        return self.top

    def item(self, key: int | str) -> Handle:
        """Replace the value on top by an item of it."""
        self.constant(key)
        return self.operator("a[b]")

    def operator(self, expression: str) -> Handle:
        """Apply an operator to the two values on top, as in ``operator("a + b")``."""
        return self(*versions.operator(expression))

    def swap(self, value: Handle) -> None:
        """Exchange the value on top with another."""
        if value != self.top:
            self("SWAP", self.depth - value)

    def replace(self, value: Handle) -> None:
        """Move the value on top to the place of another, which is no NULL."""
        self.swap(value)
        self("POP_TOP")

    def pop_to(self, depth: int) -> None:
        while self.depth > depth:
            self("POP_TOP")

    def discard(self) -> None:
        """Pop a value that may be NULL."""
        self("STORE_FAST", SPARE)

    # Variables.

    def assign(self, slot: Slot, constant: object) -> None:
        self.constant(constant)
        self("STORE_FAST", slot)

    def unbind(self, slot: Slot) -> None:
        """Empty a variable, as `del` does, though it may be unbound already."""
        self("PUSH_NULL")
        self("STORE_FAST", slot)

    def take(self, slot: Slot) -> Handle:
        """Move a variable's value to the stack."""
        value = self.variable(slot)
        self.unbind(slot)
        return value

    def renew_cell(self, slot: Slot) -> None:
        self.unbind(slot)
        self("MAKE_CELL", slot)

    # Calls.

    def pair_with_null(self) -> None:
        """Make the value on top of the stack the start of a call."""
        self.place(*versions.pair_with_null(self.like))

    def call(self, count: int) -> Handle:
        return self("CALL", Shape(count))

    @contextmanager
    def calling(self, helper: object, method: str = "") -> Iterator[None]:
        """Call a constant, or a method of it, with the values that are pushed meanwhile."""
        if method:
            self.constant(helper)
            self("LOAD_METHOD", method)
        else:
            self.place(*versions.callee_pair(self.like.becomes("LOAD_CONST", helper)))
        depth = self.depth
        yield
        self.call(self.depth - depth)

    def apply(self, helper: object, value: Handle, *attributes: str) -> Handle:
        """Push what a constant returns for a value on the stack, or for an attribute of it."""
        self.place(*versions.callee_pair(self.like.becomes("LOAD_CONST", helper)))
        self.copy(value, *attributes)
        return self.call(1)

    # Jumps.

    def jump_if_is(self, constant: object, target: Instruction) -> None:
        """Pop a value, and jump if it is `constant`."""
        self.constant(constant)
        self("IS_OP")
        self("POP_JUMP_IF_TRUE", target)

    def jump_unless_is(self, constant: object, target: Instruction) -> None:
        """Pop a value, and jump unless it is `constant`."""
        self.constant(constant)
        self.jump_unless_identical(target)

    def jump_unless_identical(self, target: Instruction) -> None:
        """Pop two values, and jump unless they are one object."""
        self("IS_OP")
        self("POP_JUMP_IF_FALSE", target)

    def jump_unless_type(self, value: Handle, kind: type, target: Instruction, *attributes: str) -> None:
        self.apply(type, value, *attributes)
        self.jump_unless_is(kind, target)

    def jump_unless(self, comparison: str, target: Instruction) -> None:
        """Pop two numbers, and jump unless they compare as in ``"a < b"``."""
        self.operator(comparison)
        self("POP_JUMP_IF_FALSE", target)

    # Exceptions.

    @contextmanager
    def catching(self, handler: Instruction, depth: int | None = None) -> Iterator[None]:
        """Send an exception from what is written meanwhile to a label.

        There it lies on the stack as that is now, or as it was at `depth`.
        """
        kept, first = self.depth if depth is None else depth, len(self.instructions)
        self._depths_at_labels[handler] = kept + 1
        yield
        for instruction in self.instructions[first:]:
            instruction.handler = Handler(handler, kept, push_lasti=False)

    @contextmanager
    def if_bound(self, slot: Slot) -> Iterator[Handle]:
        """Push a variable, for what is written meanwhile to use up. That is skipped if the variable is unbound."""
        unbound, onward = label(), label()
        with self.catching(unbound):
            value = self("LOAD_FAST_CHECK", slot)
        yield value
        self("JUMP", onward)
        self.place(unbound)
        self("POP_TOP")
        self.place(onward)
