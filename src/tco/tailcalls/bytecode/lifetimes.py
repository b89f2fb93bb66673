"""Looking at what an eliminated call leaves behind. `runtime/lifetimes.py` says for what."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tco.analysis.ownership import first_value, loan
from tco.assembler import versions
from tco.assembler.flow import maker
from tco.assembler.instructions import Handler, Instruction, Slot, label
from tco.tailcalls.bytecode.binding import load
from tco.tailcalls.bytecode.layout import SPARE, Section
from tco.tailcalls.bytecode.operands import CallWriter, CodeWriter
from tco.tailcalls.runtime.lifetimes import PLAIN_CONTAINERS, Addressed, first_of_walk, observable

_ATOMS = int, float, str


class AtRisk:
    """What may end with the frame at one tail call: `variables`, and the depth from the bottom of each of `loops`."""

    def __init__(self, write: CallWriter, passes_receiver: bool = False, is_jump: bool = False) -> None:
        self._write = write
        body, ownership = write.body, write.section.ownership
        possible = {*body.maybe_bound(write.like), *body.cells, *(Slot(loan(each)) for each in ownership.loans)}
        self.variables = [
            each for each in map(Slot, ownership.at_risk(write.site, passes_receiver)) if each in possible
        ]
        self.passed = [each for each in map(Slot, ownership.in_frame_order()) if each in possible - {*self.variables}]
        if write.layout.serves_any_closure and not is_jump:
            self.variables += (Slot(name, free=True) for name in ownership.closure)
        under = body.flow.stacks[write.like][: body.depth_under(write.like)]
        self.loops = [
            index
            for index, value in enumerate(under)
            if (start := maker(value)) and start.op in ("GET_ITER", "GET_AITER") and (start, 0) in value
            if ownership.is_fresh(body.values.provenance(value))
        ]

    def __bool__(self) -> bool:
        return bool(self.variables or self.loops)

    def jump_if_observable(self, target: Instruction) -> None:
        """With the call's operands on the stack. Values that are plainly harmless are passed in line."""
        write, look, done = self._write, label(), label()
        if not self:
            return
        if not self.loops:
            for slot in self.variables:
                self._pass_if_harmless(slot, look)
            write("JUMP", done)
        write.place(look)
        with write.calling(observable, 1):
            self._push_list(write.depth + 2, self.loops, self.variables)
        write(*versions.truth_test())
        write("POP_JUMP_IF_TRUE", target)
        write.place(done)

    def push_lists(self, depth: int) -> None:
        """Push the arguments of `Step.keep`, on a stack that is `depth` deep."""
        last = [each for each in self.variables if each.free or self._write.section.ownership.is_borrowed(each.name)]
        self._push_list(depth, self.loops, [])
        self._push_list(depth + 1, [], [each for each in self.variables if each not in last])
        self._push_list(depth + 2, [], last + self.passed)

    def _push_list(self, depth: int, loops: list[int], variables: list[Slot]) -> None:
        write = self._write
        for number, index in enumerate(loops):
            write("COPY", depth + number - index)
        write("BUILD_LIST", len(loops))
        for slot in variables:
            with self._if_bound(slot, depth + 1) as push:
                push()
                write("LIST_APPEND", 1)

    def _pass_if_harmless(self, slot: Slot, look: Instruction) -> None:
        """Jump to `look`, unless `observable` would plainly find nothing in a variable."""
        write, onward, is_container = self._write, label(), label()
        if write.section.ownership.is_doubtful(slot.name):
            with self._if_bound(slot, write.depth, as_it_is=True) as push:
                with write.calling(sys.getrefcount, 1):
                    push()
                operands = write.site.receiver, *write.site.arguments
                self._jump_unless_shared(look, sum(each.variable == slot.name for each in operands))
            return
        arguments = write.site.arguments
        lent = next((Slot(each) for each in write.section.ownership.loans if slot.name in (each, loan(each))), None)
        is_passed = lent and any(each.variable == lent.name for each in arguments)
        if lent and is_passed and lent not in write.body.cells and write.body.is_bound(lent, write.like):
            write("LOAD_FAST", Slot(loan(lent.name)))  # As after `if seen is None: seen = set()`.
            write("LOAD_FAST", lent)
            write("IS_OP")
            write("POP_JUMP_IF_TRUE", onward)
        is_spread = any(slot.name in each.spreads for each in arguments)
        is_number = slot.name in write.section.ownership.operands
        with self._if_bound(slot, write.depth) as push:
            with write.calling(type, 1):
                push()
            write.discard()
            for kind in (
                _ATOMS if (lent or is_number) and not is_spread else (*_ATOMS[:2], *PLAIN_CONTAINERS, *_ATOMS[2:])
            ):
                write("LOAD_FAST", SPARE)
                write.jump_if_is(kind, True, onward if kind in _ATOMS or is_spread else is_container)
            write("JUMP", look)
            if not (lent or is_number or is_spread):
                write.place(is_container)
                with write.calling(sys.getrefcount, 1):
                    push()
                holders = sum(slot.name in each.sources for each in arguments)  # Any other variable may be an alias.
                self._jump_unless_shared(look, holders + len(self.variables) - 1)
        write.place(onward)

    def _jump_unless_shared(self, target: Instruction, own_references: int) -> None:
        """With the reference count of a variable's value on the stack. The frame may have more references to it."""
        self._write("LOAD_CONST", 2 + versions.COPIES_VARIABLES + own_references)  # The variable and the argument.
        self._write(*versions.operator("a > b"))
        self._write("POP_JUMP_IF_FALSE", target)

    @contextmanager
    def _if_bound(self, slot: Slot, depth: int, as_it_is: bool = False) -> Iterator[Callable[[], None]]:
        """Give what pushes a variable's value. What is written meanwhile is skipped if it has none."""
        write, onward, unbound = self._write, label(), label()
        is_cell = slot.free or slot in write.body.cells
        is_bound = not is_cell and (slot.name.startswith(".") or write.body.is_bound(slot, write.like))

        def push() -> None:
            if is_bound:
                write("LOAD_FAST", slot)
            else:
                with write.under(Handler(unbound, depth, push_lasti=False)):
                    write("LOAD_DEREF" if is_cell else "LOAD_FAST_CHECK", slot)
            if slot.name in write.section.ownership.addressed and not as_it_is:
                write.replace_top(Addressed)

        yield push
        if not is_bound:
            write("JUMP", onward)
            write.place(unbound)
            write("POP_TOP")
            write.place(onward)


def preset_variables(write: CodeWriter, section: Section) -> None:
    """Give None to each variable that would otherwise be unbound at some looks, where the function can't tell.

    Finding one unbound takes an exception, which is slow.
    """
    body = section.body
    for name in {*section.ownership.in_frame_order()}.intersection(body.code.co_varnames):
        slot = Slot(name)
        sites = [each.instruction for each in body.tail_calls]
        is_unsure = any(slot in body.maybe_bound(at) and not body.is_bound(slot, at) for at in sites)
        if is_unsure and slot not in body.parameters and not body.may_read_unbound(slot):
            write.assign(slot, None)


def start_entry(write: CodeWriter, section: Section) -> None:
    """At the start of an entry that jumps."""
    body = section.body
    for slot in body.parameters:
        if versions.BORROWS_ARGUMENTS and slot.name in section.ownership.fresh and slot not in body.cells:
            write("LOAD_FAST", slot)  # The reference count has to show whether the caller has it too.
            write("STORE_FAST", slot)
    for name in section.first_arguments:
        write.assign(Slot(first_value(name)), None)


def hold_first_arguments(write: CallWriter, depth: int) -> None:
    """Before a jump overwrites the parameters, on a stack that is `depth` deep."""
    for name in write.section.first_arguments:
        held, is_held, unbound, is_shared = Slot(first_value(name)), label(), label(), label()
        write("LOAD_FAST", held)
        write("POP_JUMP_IF_NOT_NONE", is_held)
        with write.under(Handler(unbound, depth, push_lasti=False)):
            write("LOAD_DEREF" if Slot(name) in write.body.cells else "LOAD_FAST_CHECK", Slot(name))
        write.apply(sys.getrefcount, 1)
        write("LOAD_CONST", 3)  # The parameter, and two references on the stack.
        write(*versions.operator("a > b"))
        write("POP_JUMP_IF_TRUE", is_shared)
        write.replace_top(first_of_walk)
        write("JUMP", is_shared)
        write.place(unbound)
        write("POP_TOP")
        write("LOAD_CONST", ())
        write.place(is_shared)
        write("STORE_FAST", held)
        write.place(is_held)


def record_loans(write: CodeWriter, target: Section, lent: set[str]) -> None:
    """Once a call's arguments are in place."""
    for name in sorted(target.ownership.loans):
        load(write, target, Slot(name)) if name in lent else write("LOAD_CONST", None)
        write("STORE_FAST", Slot(loan(name)))
