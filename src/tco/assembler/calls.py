"""Writing instructions at a call, whose callee and arguments are on the stack.

A call starts with two slots, its *pair*. After a method load the lower may be a function and the upper its receiver.
Otherwise one is the callee and one is NULL.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from types import CellType, MethodType
from typing import Any

from tco.assembler import versions
from tco.assembler.instructions import Instruction, label
from tco.assembler.writer import SPARE, Handle, StackWriter


class Access(Enum):
    """How a call's pair holds the function that it calls."""

    FUNCTION = auto()
    METHOD = auto()
    """Beside its receiver, as a method load leaves the two."""
    BOUND_METHOD = auto()


class ReceiverTest:
    """What one method load has left so far, which chooses the quicker of two ways to tell a receiver from a NULL."""

    __slots__ = ("always_finds_one", "empty_cell")

    def __init__(self) -> None:
        self.always_finds_one = True
        self.empty_cell = CellType()  # It is no constant itself, since code with such a constant couldn't be hashed.

    def __reduce__(self) -> tuple[Any, ...]:
        return ReceiverTest, ()


class CallWriter(StackWriter):
    """A writer that starts just before a call, with a handle for each of the call's values."""

    def __init__(self, call: Instruction, depth: int) -> None:
        super().__init__(call, depth)
        self.call_instruction = call
        self.lower = Handle(depth - versions.takes(call))
        self.upper = Handle(self.lower + 1)
        self.callee, self.null = (self.upper, self.lower) if versions.NULL_UNDER_CALLEE else (self.lower, self.upper)
        """Where those two are in a pair that has no receiver."""
        self.operands = [Handle(place) for place in range(self.upper + 1, depth)]

    def make_call(self) -> Handle:
        """Write the call as it stood."""
        self(self.call_instruction.op, self.call_instruction.arg)
        if versions.TRACES_LINE_AFTER_A_CALL:
            self("NOP")
        return self.top

    def push_function(self, access: Access, otherwise: Instruction) -> Handle:
        """Push what the pair would call, or jump if a bound method is expected and it holds none."""
        if access is Access.BOUND_METHOD:
            self.jump_unless_type(self.callee, MethodType, otherwise)
            return self.copy(self.callee, "__func__")
        return self.copy(self.lower if access is Access.METHOD else self.callee)

    def guard(self, access: Access, push_expected: Callable[[], object], otherwise: Instruction) -> None:
        """Jump unless the call reaches an expected function. For `METHOD`, the pair must be known to be one."""
        self.push_function(access, otherwise)
        push_expected()
        self.jump_unless_identical(otherwise)

    def jump_unless_receiver(self, otherwise: Instruction, is_hot: bool = True) -> None:
        """Go on only if a method load has left a function and its receiver.

        No instruction tests for a NULL. The checked load of a variable is quick where there is none, and raises where
        there is one. A cell can be made from either and compared with an empty one, which takes a little longer.
        A call that `is_hot` uses the first way until that has raised, and any other is spared the code for it.
        """
        test, by_cell, found = ReceiverTest(), label(), label()
        self("PUSH_NULL")
        self.swap(self.null)
        self("STORE_FAST", SPARE)
        if is_hot:
            raised = label()
            self.constant(test, "always_finds_one")
            self("POP_JUMP_IF_FALSE", by_cell)
            with self.catching(raised):
                self("LOAD_FAST_CHECK", SPARE)
            self("JUMP", found)
            self.place(raised)
            self("POP_TOP")
            self.constant(False)
            self.constant(test)
            self("STORE_ATTR", "always_finds_one")
            self("JUMP", otherwise)
            self.place(by_cell)
        self("MAKE_CELL", SPARE)
        self.variable(SPARE)
        self.constant(test, "empty_cell")
        self.operator("a == b")
        self("POP_JUMP_IF_TRUE", otherwise)
        self("LOAD_DEREF", SPARE)
        self.place(found)
        self.swap(self.null)
        self.discard()

    def unpack_bound_method(self) -> None:
        """Turn a bound method and its NULL into a function and its receiver."""
        self.copy(self.callee, "__self__")
        self.copy(self.callee, "__func__")
        self._replace_in_pair(self.lower)
        self._replace_in_pair(self.upper)

    def bind_receiver(self) -> None:
        """Turn a function and its receiver into one callee and a NULL."""
        with self.calling(_bound):
            self.copy(self.lower)
            self.copy(self.upper)
        self.replace(self.callee)
        self("PUSH_NULL")
        self.replace(self.null)

    def drop_pair(self) -> None:
        """Pop a callee and its NULL, once the operands have gone."""
        self._pop_what_was_at(self.upper)
        self._pop_what_was_at(self.lower)

    def _replace_in_pair(self, place: Handle) -> None:
        self.swap(place)
        self._pop_what_was_at(place)

    def _pop_what_was_at(self, place: Handle) -> None:
        if place == self.null:
            self.discard()
        else:
            self("POP_TOP")


def _bound(function: Any, receiver: object) -> object:
    """A function with its receiver. A `MethodType` can't hold None."""
    return partial(function, None) if receiver is None else MethodType(function, receiver)
