"""Writing instructions at a call, whose callee and arguments are on the stack.

A call starts with two slots, its *pair*. After a method load the lower may be a function and the upper its receiver.
Otherwise one is the callee and one is NULL, which only a swap, a store or a call can take.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.instructions import Handler, Instruction, Slot, Writer, label
from tco.tailcalls.bytecode.layout import SPARE, Section


class CodeWriter(Writer):
    """A writer of calls to helpers, and of tests."""

    @contextmanager
    def calling(self, helper: object, count: int) -> Iterator[None]:
        """Call a constant with the values that are pushed meanwhile, above two slots of its own."""
        versions.start_call(self, helper)
        yield
        self.call(count)

    def apply(self, helper: object, depth: int, attribute: str = "") -> None:
        """Push what a constant returns for a value on the stack, or for an attribute of it."""
        with self.calling(helper, 1):
            self("COPY", depth + 2)
            if attribute:
                self("LOAD_ATTR", attribute)

    def replace_top(self, helper: object) -> None:
        """Replace the value on top of the stack by what a constant returns for it."""
        self.apply(helper, 1)
        self("SWAP", 2)
        self("POP_TOP")

    def jump_unless_type(self, depth: int, kind: type, target: Instruction, attribute: str = "") -> None:
        self.apply(type, depth, attribute)
        self.jump_if_is(kind, False, target)

    def item(self, key: int | str) -> None:
        """Replace the value on top of the stack by an item of it."""
        self("LOAD_CONST", key)
        self(*versions.operator("a[b]"))

    def discard(self) -> None:
        """Pop a value that may be NULL."""
        self("STORE_FAST", SPARE)

    def renew_cell(self, slot: Slot) -> None:
        self.unbind(slot)
        self("MAKE_CELL", slot)


class CallWriter(CodeWriter):
    """A method's `over` is how many values have been pushed above the arguments.

    Mutable state: besides its instructions, `_detours`, which `land` writes.
    """

    def __init__(self, section: Section, found: Found) -> None:
        super().__init__(found.instruction)
        self.section, self.body, self.layout = section, section.body, section.layout
        self.found, self.site = found, section.body.tail_calls[found]
        self.operands = versions.takes_and_leaves(found.instruction)[0] - 2
        self.lower, self.upper = self.operands + 2, self.operands + 1
        self.callee = self.upper if versions.NULL_UNDER_CALLEE else self.lower
        """These three are depths in the stack."""
        self.depth = len(self.body.flow.stacks[found.instruction])
        self._detours: list[tuple[Instruction, Instruction]] = []

    def copy_callee(self, over: int = 0, attribute: str = "") -> None:
        self("COPY", self.callee + over)
        if attribute:
            self("LOAD_ATTR", attribute)

    def put(self, depth: int) -> None:
        """Move the value on top of the stack into one of the call's slots."""
        self("SWAP", depth + 1)
        if depth == self.callee:
            self("POP_TOP")
        else:
            self.discard()

    def drop_pair(self) -> None:
        """Pop a callee and its NULL."""
        for depth in self.upper, self.lower:
            self("POP_TOP") if depth == self.callee else self.discard()

    def drop_iterators(self) -> None:
        for _ in range(self.body.depth_under(self.like)):
            self("POP_TOP")

    def jump_unless_member(self, member: Section, target: Instruction) -> None:
        """Pop a value, and jump unless it is that function."""
        member.load_function(self)
        self("IS_OP")
        self("POP_JUMP_IF_FALSE", target)

    @contextmanager
    def or_else(self, target: Instruction, depth: int | None = None) -> Iterator[None]:
        """If what is written meanwhile raises, go to `target` with the call's stack. `land` must come in between."""
        handler = label()
        self._detours.append((handler, target))
        with self.under(Handler(handler, self.depth if depth is None else depth, push_lasti=False)):
            yield

    def land(self, target: Instruction) -> None:
        """Place a label, after an instruction that never falls through."""
        for handler, onward in self._detours:
            self.place(handler)
            self("POP_TOP")
            self("JUMP", onward)
        self._detours = []
        self.place(target)

    def expect_receiver(self, otherwise: Instruction) -> None:
        """Go on only if a method load has left a function and its receiver. Only a checked load can tell a NULL."""
        depth = self.lower if versions.NULL_UNDER_CALLEE else self.upper
        self("PUSH_NULL")
        self("SWAP", depth + 1)
        self.discard()
        with self.or_else(otherwise):
            self("LOAD_FAST_CHECK", SPARE)
        self("SWAP", depth + 1)
        self.discard()
