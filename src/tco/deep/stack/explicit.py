"""Rewriting a function so that its calls to itself keep their callers on a list, and so run in one frame.

    return n + f(n - 1)     =>      if f is <this function>:
                                        <push the variables, and what the expression has so far>
                                        n = n - 1
                                        goto start
                                    back: <pop them>; <go on with the result>

A return goes back to the caller on top of the list, if there is one. A list can't hold an unbound variable, so one that
may be unbound at a call holds `UNBOUND` instead, throughout.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from opcode import opmap
from types import CodeType, FunctionType
from typing import Any, NamedTuple, NoReturn

from tco.assembler import versions
from tco.assembler.binding import ParameterWriter
from tco.assembler.calls import Access, CallWriter
from tco.assembler.instructions import Instruction, Replacements, Slot, label
from tco.assembler.verify import assemble
from tco.assembler.writer import SPARE, Handle, StackWriter
from tco.core.binding import parameters
from tco.deep.check.hidden import hidden
from tco.deep.stack.copies import flattened
from tco.deep.stack.self_calls import Form, SelfCall, Spelling, self_calls


class Given(NamedTuple):
    """What one run needs. It comes in one more cell of the closure, since a debugger would list it among arguments."""

    function: FunctionType
    code: CodeType
    defaults: tuple[Any, ...] | None
    """Those two as the function had them at the start."""
    stack: list[Any]
    fuel: Iterator[None]
    """An item for each call that may be pushed."""
    refuel: Callable[[], Iterator[None] | None]


_GIVER = Slot(".given", free=True)
_GIVEN = FUNCTION, CODE, DEFAULTS, STACK, FUEL, REFUEL = [Slot(f".{name}") for name in Given._fields]
RESULT = Slot(".result")

UNBOUND = object()
_READS_OF_DOUBTFUL = "LOAD_FAST_CHECK", "DELETE_FAST", "LOAD_FAST_AND_CLEAR"


class Unrolled(NamedTuple):
    code: CodeType
    width: int
    """How many items each caller takes on the list. With several call sites, the last is the number of its site."""
    operands: list[range]
    """For each site, which of those items are operands of an unfinished expression."""


def unroll(code: CodeType, spelling: Spelling) -> Unrolled:
    """The form of a function that runs on an explicit stack. Raises `Refusal` if no call can be served."""
    return _Unrolling(code, spelling).result()


@hidden
def _raise_unbound(name: str) -> NoReturn:
    raise UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")


def _unhandled(instruction: Instruction) -> Instruction:
    """A model for instructions at the same place in the source, under no handler."""
    return Instruction("NOP", position=instruction.position)


class _Unrolling:
    def __init__(self, code: CodeType, spelling: Spelling) -> None:
        self.code = code
        self.calls = calls = self_calls(code, spelling)
        self.cells = frozenset(map(Slot, code.co_cellvars))
        self.parameters = frozenset(map(Slot, parameters(code)))
        self.is_numbered = len(calls.sites) > 1
        """Whether a record has to say which site pushed it."""
        self.width = max(1, max(site.saved for site in calls.sites) + int(self.is_numbered))
        actions = [step for step in calls.flow.instructions if step.op.startswith(("CALL", "STORE_ATTR"))]
        self.may_change = len(actions) > len(calls.sites)
        """Whether anything but its own calls could assign to the function's attributes, which are slow to read."""
        self.start, self.leave = label(), label()
        self.backs = [label() for _ in calls.sites]
        self.restored_cells: list[Instruction] = []
        """A label after each MAKE_CELL that is there only to show the verifier that the list gave back a cell."""

    def result(self) -> Unrolled:
        flow, sites = self.calls.flow, self.calls.sites
        resume = next(instruction for instruction in flow.instructions if instruction.op == "RESUME")
        changes: Replacements = {resume: self._entry(resume)}
        for instruction, stack in flow.stacks.items():
            if instruction.op == "RETURN_VALUE":
                changes[instruction] = self._return(instruction)
            elif instruction.op in _READS_OF_DOUBTFUL and instruction.arg in self.calls.doubtful:
                changes[instruction] = self._read_doubtful(instruction, len(stack))
        changes |= {site.call: self._call(number, site) for number, site in enumerate(sites)}
        instructions = [new for old in flow.instructions for new in changes.get(old, (old,))]
        if self.is_numbered:
            instructions += self._leave(resume)
        operands = [range(len(site.variables), site.saved) for site in sites]
        return Unrolled(self._assembled(instructions), self.width, operands)

    def _assembled(self, instructions: list[Instruction]) -> CodeType:
        code = self.code
        names = (*code.co_varnames, *(slot.name for slot in (*_GIVEN, SPARE, RESULT)))
        free = (*code.co_freevars, _GIVER.name)
        frame = flattened(code, len(self.parameters))
        frame = frame.replace(co_code=b"", co_varnames=names, co_nlocals=len(names), co_freevars=free)
        copying = Instruction("COPY_FREE_VARS", len(free))
        written, offsets = assemble([copying, *(kept for kept in instructions if kept.op != copying.op)], frame)
        units = bytearray(written.co_code)
        for after in self.restored_cells:
            units[offsets[after] - 2] = opmap["NOP"]
        return written.replace(co_code=bytes(units))

    def _entry(self, resume: Instruction) -> list[Instruction]:
        write = StackWriter(resume)
        write.place(resume)
        write.variable(_GIVER)
        write("UNPACK_SEQUENCE", len(_GIVEN))
        for slot in _GIVEN:
            write("STORE_FAST", slot)
        for slot in self.calls.variables:
            if slot in self.calls.doubtful and slot not in self.parameters:
                write.assign(slot, UNBOUND)
        write.place(self.start)
        return write.instructions

    def _return(self, instruction: Instruction) -> list[Instruction]:
        """Go back to the caller on top of the list, if there is one."""
        write, outermost = StackWriter(_unhandled(instruction), depth=1), label()
        write.variable(STACK)
        write(*versions.truth_test())
        write("POP_JUMP_IF_FALSE", outermost)
        if self.is_numbered:  # With the result on the stack, verifying would take quadratic time.
            write("STORE_FAST", RESULT)
        write("JUMP", self.leave if self.is_numbered else self.backs[0])
        write.place(outermost)
        write("RETURN_VALUE")
        return write.instructions

    def _read_doubtful(self, instruction: Instruction, depth: int) -> list[Instruction]:
        """Do what an instruction does to a variable, with `UNBOUND` standing for no value."""
        write, op, slot = StackWriter(instruction, depth), instruction.op, instruction.arg
        if op != "LOAD_FAST_AND_CLEAR" and slot not in self.calls.surely_bound[instruction]:
            bound = label()
            write.variable(slot)
            write.jump_unless_is(UNBOUND, bound)
            with write.calling(_raise_unbound):
                write.constant(slot.name)
            write("POP_TOP")
            write.place(bound)
        if op != "DELETE_FAST":
            write.variable(slot)
        if op != "LOAD_FAST_CHECK":
            write.assign(slot, UNBOUND)
        return write.instructions

    def _call(self, number: int, site: SelfCall) -> list[Instruction]:
        """Each way to push the call, then the call as it stood, and then the place that a pushed one comes back to."""
        write, ordinary, done = CallWriter(site.call, len(self.calls.flow.stacks[site.call])), label(), label()
        # A comprehension's handler would find its stack gone, and has nothing to do for a call that isn't made.
        write.like = _unhandled(site.call)
        for form in site.forms:
            other, again, empty = label(), label(), label()
            self._guard(write, form, other)
            write.place(again)
            _use_fuel(write, empty)
            self._push(write, site, form, number)
            write("JUMP", self.start)
            write.place(empty)
            _refuel(write, again, ordinary)
            write.place(other)
        write.place(ordinary, site.call)
        write("JUMP", done)
        return [*write.instructions, self.backs[number], *self._pop(site), done]

    def _guard(self, write: CallWriter, form: Form, other: Instruction) -> None:
        """Jump unless the call reaches this function, with the code and any defaults that are taken for granted."""
        if form.access is Access.METHOD:
            write.jump_unless_receiver(other)
        write.guard(form.access, partial(write.variable, FUNCTION), other)
        if not self.may_change:
            return
        expected = {"__code__": CODE}
        if not self.calls.constant.isdisjoint(map(Slot, form.placement.missing)):
            expected["__defaults__"] = DEFAULTS
        for attribute, slot in expected.items():
            write.variable(FUNCTION, attribute)
            write.variable(slot)
            write.jump_unless_identical(other)

    def _push(self, write: CallWriter, site: SelfCall, form: Form, number: int) -> None:
        """Save the caller, and make the frame look new.

        A record is the variables in reverse, the operands from top to bottom, any filler, and the site's number.
        """
        _append(write, "LOAD_FAST", site.variables[::-1])
        self._bind(write, site, form)
        for slot in site.variables:
            if slot not in self.parameters:
                self._unbind(write, slot)
                if slot in self.cells:
                    write("MAKE_CELL", slot)
        for load in reversed(site.operands):
            if load is None:
                operand = write.top
                write.variable(STACK)
                write.swap(operand)
                write("LIST_APPEND", 1)
            if load and load.op == "PUSH_NULL":
                write.discard()
            else:
                write("POP_TOP")
        ending: list[int | None] = [None] * self._filler(site)
        if self.is_numbered:
            ending.append(number)
        _append(write, "LOAD_CONST", ending)

    def _bind(self, write: CallWriter, site: SelfCall, form: Form) -> None:
        """Take the callee and the arguments off the stack, and give each parameter its value."""
        binding = ParameterWriter(write, self.code, partial(write.variable, FUNCTION))
        if form.access is Access.BOUND_METHOD:
            write.unpack_bound_method()
        binding.store_arguments(form.placement)
        if form.is_bound:
            write("POP_TOP")
        else:
            write.drop_pair()
        missing = [name for name in form.placement.missing if Slot(name) not in self.calls.constant]
        binding.store_defaults(site.call.arg.with_receiver(form.is_bound), missing)

    def _pop(self, site: SelfCall) -> list[Instruction]:
        """Restore a caller. The callee's variables are released in the same order as at a real return."""
        write = StackWriter(_unhandled(site.call), depth=0 if self.is_numbered else 1)
        for _ in range(self._filler(site)):
            _take(write)
            write("POP_TOP")
        for _ in range(site.operands.count(None)):
            _take(write)
        for slot in self.calls.variables:
            if slot not in site.variables:
                self._unbind(write, slot)
                continue
            _take(write)
            write("STORE_FAST", slot)
            if slot in self.cells:
                write("MAKE_CELL", slot)
                self.restored_cells.append(label())
                write.place(self.restored_cells[-1])

        # The stack holds the saved operands, over the result if that is not in its slot. Add the rest, and sort.
        destinations = [] if self.is_numbered else [len(site.operands)]
        destinations += (place for place, load in enumerate(site.operands) if load is None)
        for place, load in enumerate(site.operands):
            if load:
                write(load.op, load.arg)
                destinations.append(place)
        _sort(write, destinations)
        if self.is_numbered:
            write.take(RESULT)
        return write.instructions

    def _leave(self, like: Instruction) -> list[Instruction]:
        """Go back to the site whose number is on top of the list, by binary search."""
        write = StackWriter(_unhandled(like))

        def search(low: int, high: int) -> None:
            if high - low == 1:
                write("JUMP", self.backs[low])
                return
            middle, upper = (low + high) // 2, label()
            write.variable(SPARE)
            write.constant(middle)
            write.jump_unless("a < b", upper)
            search(low, middle)
            write.place(upper)
            search(middle, high)

        write.place(self.leave)
        _take(write)
        write("STORE_FAST", SPARE)
        search(0, len(self.backs))
        return write.instructions

    def _unbind(self, write: StackWriter, slot: Slot) -> None:
        if slot in self.calls.doubtful:
            write.assign(slot, UNBOUND)
        else:
            write.unbind(slot)

    def _filler(self, site: SelfCall) -> int:
        """How many items a site's record falls short of the width."""
        return self.width - site.saved - int(self.is_numbered)


def _use_fuel(write: StackWriter, empty: Instruction) -> None:
    """Take an item from the fuel, which is quicker than counting, or jump if it has none."""
    depth, (starting, _) = write.depth, versions.around_a_loop()
    write.variable(FUEL)
    if versions.SLOTS_FOR_A_LOOP > 1:  # Otherwise the iterator is all that a loop needs.
        write(*starting)
    write("FOR_ITER", empty)
    write.pop_to(depth)


def _refuel(write: StackWriter, again: Instruction, refused: Instruction) -> None:
    """At the end of the fuel, ask for more."""
    none_given, (_, ending) = label(), versions.around_a_loop()
    for op, arg in ending:
        write(op, arg)
    write.place(*versions.callee_pair(write.like.becomes("LOAD_FAST", REFUEL)))
    write.copy(write.call(0))
    write("POP_JUMP_IF_NONE", none_given)
    write("STORE_FAST", FUEL)
    write("JUMP", again)
    write.place(none_given)
    write("POP_TOP")
    write("JUMP", refused)


def _append(write: StackWriter, load: str, arguments: list[Slot] | list[int | None]) -> None:
    """Put on the list what an instruction loads for each of some arguments."""
    if arguments:
        write.variable(STACK)
        for argument in arguments:
            write(load, argument)
            write("LIST_APPEND", 1)
        write("POP_TOP")


def _take(write: StackWriter) -> None:
    """Move the last item of the list to the stack."""
    write.variable(STACK)
    write("LOAD_METHOD", "pop")
    write.call(0)


def _sort(write: StackWriter, destinations: list[int]) -> None:
    """Move each value of the stack to its destination, by swaps with the top."""
    top = write.top
    while misplaced := [place for place, destination in enumerate(destinations) if destination != place]:
        place = destinations[top] if destinations[top] != top else misplaced[0]
        write.swap(Handle(place))
        destinations[place], destinations[top] = destinations[top], destinations[place]
