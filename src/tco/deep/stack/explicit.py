"""A function whose calls to itself keep their callers on a list, and so run in one frame.

    return n + f(n - 1)     =>      if f is <this function>:
                                        <push the variables, and what the expression has so far>
                                        n = n - 1
                                        goto start
                                    back: <pop them>; <go on with the result>

A return goes back to the caller on top of the list, if there is one. A list can't hold an unbound variable, so one that
may be unbound at a call holds `UNBOUND` instead, throughout.
"""

from __future__ import annotations

from opcode import opmap
from types import CodeType, MethodType
from typing import NamedTuple, NoReturn

from tco.assembler import versions
from tco.assembler.codec import decode
from tco.assembler.instructions import Handler, Instruction, Replacements, Slot, Writer, label
from tco.assembler.verify import assemble
from tco.core.binding import parameters
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.deep.check.hidden import hidden
from tco.deep.stack.copies import flattened
from tco.deep.stack.self_calls import CalleeForm, Form, SelfCall, Spelling, self_calls

_GIVEN = [Slot(f".{name}") for name in ("function", "code", "defaults", "kwdefaults", "stack", "fuel", "refuel")]
"""What the run needs. They come in one more cell of the closure, since a debugger would list them as arguments."""
_GIVER = Slot(".given", free=True)
FUNCTION, CODE, DEFAULTS, KWDEFAULTS, STACK, FUEL, REFUEL = _GIVEN
SPARE, RESULT = Slot(".spare"), Slot(".result")

UNBOUND = object()


class Unrolled(NamedTuple):
    code: CodeType
    width: int
    """How many items each caller takes on the list. With several call sites, the last is the number of its site."""
    operands: list[range]
    """For each site, which of those items are operands of an unfinished expression."""


def unroll(code: CodeType, spelling: Spelling) -> Unrolled:
    """Raises `Refusal` if no call can be served."""
    return _Unrolling(code, spelling).result()


@hidden
def _raise_unbound(name: str) -> NoReturn:
    raise UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")


class _Unrolling:
    def __init__(self, code: CodeType, spelling: Spelling) -> None:
        self.code = code
        self.calls = calls = self_calls(code, spelling)
        self.cells = frozenset(map(Slot, code.co_cellvars))
        self.is_numbered = len(calls.sites) > 1
        self.width = max(1, max(site.saved for site in calls.sites) + self.is_numbered)
        # Reading `__code__` is slow, and only worth it where there is something that might assign to it.
        actions = sum(each.op.startswith(("CALL", "STORE_ATTR")) for each in calls.flow.instructions)
        self.may_change = actions > len(calls.sites)
        self.start, self.leave = label(), label()
        self.backs = [label() for _ in calls.sites]
        self.rarely_run: list[Instruction] = []
        self.restored_cells: list[Instruction] = []
        """A label after each MAKE_CELL that is there only to show the verifier that the list gave back a cell."""
        loop = decode(compile("for _ in a: pass", "", "exec"))
        self.get_iterator, step = (next(each for each in loop if each.op == op) for op in ("GET_ITER", "FOR_ITER"))
        self.end_of_loop = loop[loop.index(step.arg) + 1 : -2]

    def result(self) -> Unrolled:
        code, calls = self.code, self.calls
        own = calls.flow.instructions
        resume = next(each for each in own if each.op == "RESUME")
        write = Writer(resume)
        write.place(resume)
        write("LOAD_DEREF", _GIVER)
        write("UNPACK_SEQUENCE", len(_GIVEN))
        for slot in _GIVEN:
            write("STORE_FAST", slot)
        for slot in calls.variables:
            if slot in calls.doubtful and slot.name not in parameters(code):
                self._unbind(write, slot)
        changes: Replacements = {resume: [*write.instructions, self.start]}
        changes |= {each: new for each in own if each in calls.flow.stacks and (new := self._replacement(each))}
        changes |= {site.call: self._call(number, site) for number, site in enumerate(calls.sites)}
        instructions = [new for each in own for new in changes.get(each, (each,))]
        instructions += self._leave(resume) + self.rarely_run

        names = (*code.co_varnames, *(slot.name for slot in (*_GIVEN, SPARE, RESULT)))
        frame = flattened(code).replace(
            co_code=b"", co_varnames=names, co_nlocals=len(names), co_freevars=(*code.co_freevars, _GIVER.name)
        )
        copying = Instruction("COPY_FREE_VARS", len(frame.co_freevars))
        written, offsets = assemble([copying, *(kept for kept in instructions if kept.op != copying.op)], frame)
        units = bytearray(written.co_code)
        for each in self.restored_cells:
            units[offsets[each] - 2] = opmap["NOP"]
        operands = [range(len(site.variables), site.saved) for site in calls.sites]
        return Unrolled(written.replace(co_code=bytes(units)), self.width, operands)

    def _replacement(self, each: Instruction) -> list[Instruction]:
        write = Writer(each)
        if each.op == "RETURN_VALUE":
            write.like = Instruction("NOP", position=each.position)  # No handler of the callee's is in force any more.
            outermost = label()
            write("LOAD_FAST", STACK)
            write(*versions.truth_test())
            write("POP_JUMP_IF_FALSE", outermost)
            if self.is_numbered:  # With the result on the stack, verifying would take quadratic time.
                write("STORE_FAST", RESULT)
            write("JUMP", self.leave if self.is_numbered else self.backs[0])
            write.place(outermost)
            write("RETURN_VALUE")
        elif each.op in ("LOAD_FAST_CHECK", "DELETE_FAST", "LOAD_FAST_AND_CLEAR") and each.arg in self.calls.doubtful:
            if each.op != "LOAD_FAST_AND_CLEAR" and each.arg not in self.calls.surely_bound[each]:
                bound = label()
                write("LOAD_FAST", each.arg)
                write.jump_if_is(UNBOUND, False, bound)
                versions.start_call(write, _raise_unbound)
                write("LOAD_CONST", each.arg.name)
                write.call(1)
                write("POP_TOP")
                write.place(bound)
            if each.op != "DELETE_FAST":
                write("LOAD_FAST", each.arg)
            if each.op != "LOAD_FAST_CHECK":
                self._unbind(write, each.arg)
        return write.instructions

    def _call(self, number: int, site: SelfCall) -> list[Instruction]:
        write, ordinary, done = Writer(site.call), label(), label()
        # A comprehension's handler would find its stack gone, and has nothing to do for a call that isn't made.
        write.like = Instruction("NOP", position=site.call.position)
        for form in site.forms:
            other = label()
            self._check(write, site, form, other)
            refuel = self._use_fuel(write, ordinary)
            self._push(write, site, form, number)
            write("JUMP", self.start)
            write.place(*refuel, other)
        write.place(ordinary, site.call)
        write("JUMP", done)
        write.place(self.backs[number])
        self._pop(write, site)
        write.place(done)
        return write.instructions

    def _check(self, write: Writer, site: SelfCall, form: Form, other: Instruction) -> None:
        taken = versions.takes_and_leaves(site.call)[0]
        depth = taken - (versions.NULL_UNDER_CALLEE and form.access is not CalleeForm.PAIRED)
        if form.access is CalleeForm.PAIRED:
            self._jump_if_null(write, site, taken - (not versions.NULL_UNDER_CALLEE), other)
        elif form.access is CalleeForm.BOUND:
            versions.start_call(write, type)
            write("COPY", depth + 2)
            write.call(1)
            write.jump_if_is(MethodType, False, other)
        write("COPY", depth)
        if form.access is CalleeForm.BOUND:
            write("LOAD_ATTR", "__func__")
        tests = [("", FUNCTION)]
        if self.may_change:
            tests.append(("__code__", CODE))
            for name in form.placement.missing:
                tests.append(
                    ("__defaults__", DEFAULTS) if self._is_positional(name) else ("__kwdefaults__", KWDEFAULTS)
                )
        for attribute, expected in dict.fromkeys(tests):
            if attribute:
                write("LOAD_FAST", FUNCTION)
                write("LOAD_ATTR", attribute)
            write("LOAD_FAST", expected)
            write("IS_OP")
            write("POP_JUMP_IF_FALSE", other)

    def _jump_if_null(self, write: Writer, site: SelfCall, depth: int, target: Instruction) -> None:
        """Only the load of a variable can tell a NULL, and it does so by raising."""
        is_null, swap = label(), ("SWAP" if depth > 1 else "NOP", depth * (depth > 1))
        write(*swap)
        write("STORE_FAST", SPARE)
        with write.under(Handler(is_null, len(self.calls.flow.stacks[site.call]) - 1, False)):
            write("LOAD_FAST_CHECK", SPARE)
        write(*swap)
        write.unbind(SPARE)
        handle = Writer(write.like)
        handle.place(is_null)
        handle("POP_TOP")
        handle("PUSH_NULL")
        handle(*swap)
        handle("JUMP", target)
        self.rarely_run += handle.instructions

    def _use_fuel(self, write: Writer, ordinary: Instruction) -> list[Instruction]:
        """Each call takes an item from an iterator, which is quicker than counting. Gives the code that refills it."""
        again, empty, refused = label(), label(), label()
        write.place(again)
        write("LOAD_FAST", FUEL)
        slots = versions.takes_and_leaves(self.get_iterator)[1]
        if slots > 1:
            write(self.get_iterator.op, self.get_iterator.arg)
        write("FOR_ITER", empty)
        for _ in range(1 + slots):
            write("POP_TOP")

        refuel = Writer(write.like)
        refuel.place(empty)
        for each in self.end_of_loop:
            refuel(each.op, each.arg)
        refuel.place(*versions.callee_pair(write.like.becomes("LOAD_FAST", REFUEL)))
        refuel.call(0)
        refuel("COPY", 1)
        refuel("POP_JUMP_IF_NONE", refused)
        refuel("STORE_FAST", FUEL)
        refuel("JUMP", again)
        refuel.place(refused)
        refuel("POP_TOP")
        refuel("JUMP", ordinary)
        return refuel.instructions

    def _push(self, write: Writer, site: SelfCall, form: Form, number: int) -> None:
        """A record is the variables in reverse, the operands from top to bottom, any filler, and the site's number."""

        def append(op: str, args: list[Slot] | list[int | None]) -> None:
            if args:
                write("LOAD_FAST", STACK)
                for arg in args:
                    write(op, arg)
                    write("LIST_APPEND", 1)
                write("POP_TOP")

        append("LOAD_FAST", site.variables[::-1])
        self._bind(write, form)
        for slot in site.variables:
            if slot.name not in parameters(self.code):
                self._unbind(write, slot)
            if slot in self.cells:
                write("MAKE_CELL", slot)
        for load in reversed(site.operands):
            if load is None:
                write("LOAD_FAST", STACK)
                write("SWAP", 2)
                write("LIST_APPEND", 1)
            write("STORE_FAST", SPARE) if load and load.op == "PUSH_NULL" else write("POP_TOP")
        append("LOAD_CONST", [None] * self._filler(site) + [number] * self.is_numbered)

    def _bind(self, write: Writer, form: Form) -> None:
        """Take the callee and the arguments off the stack, and give each parameter its value."""
        code, (receivers, surplus, missing) = self.code, form.placement
        collectors = iter(map(Slot, parameters(code)[code.co_argcount + code.co_kwonlyargcount :]))
        for flag, op, count in (CO_VARARGS, "BUILD_TUPLE", surplus), (CO_VARKEYWORDS, "BUILD_MAP", 0):
            if code.co_flags & flag:
                write(op, count)
                write("STORE_FAST", next(collectors))
        for slot in map(Slot, reversed(receivers[form.is_bound :])):
            write("POP_TOP") if slot in self.calls.constant else write("STORE_FAST", slot)
        for is_callee in versions.NULL_UNDER_CALLEE, not versions.NULL_UNDER_CALLEE:
            if form.access is CalleeForm.PAIRED:
                write("STORE_FAST", Slot(receivers[0])) if is_callee == versions.NULL_UNDER_CALLEE else write("POP_TOP")
            elif is_callee and form.is_bound:
                write("LOAD_ATTR", "__self__")
                write("STORE_FAST", Slot(receivers[0]))
            else:
                write("POP_TOP") if is_callee else write("STORE_FAST", SPARE)  # Only a store accepts a NULL.
        for name in (name for name in missing if Slot(name) not in self.calls.constant):
            is_positional = self._is_positional(name)
            write("LOAD_FAST", DEFAULTS if is_positional else KWDEFAULTS)
            write("LOAD_CONST", code.co_varnames.index(name) - code.co_argcount if is_positional else name)
            write(*versions.operator("a[b]"))
            write("STORE_FAST", Slot(name))

    def _pop(self, write: Writer, site: SelfCall) -> None:
        """The callee's variables are released in the same order as at a real return."""
        for _ in range(self._filler(site)):
            self._take(write)
            write("POP_TOP")
        kept = site.operands.count(None)
        for _ in range(kept):
            self._take(write)
        for slot in self.calls.variables:
            if slot not in site.variables:
                self._unbind(write, slot)
                continue
            self._take(write)
            write("STORE_FAST", slot)
            if slot in self.cells:
                write("MAKE_CELL", slot)
                self.restored_cells.append(label())
                write.place(self.restored_cells[-1])

        # The stack holds the saved operands, over the result if that is not in its slot. Add the rest, and sort.
        places = [len(site.operands)] * (not self.is_numbered)
        places += (index for index, load in enumerate(site.operands) if load is None)
        for index, load in enumerate(site.operands):
            if load:
                write(load.op, load.arg)
                places.append(index)
        while misplaced := [index for index, wanted in enumerate(places) if wanted != index]:
            index = places[-1] if places[-1] != len(places) - 1 else misplaced[0]
            write("SWAP", len(places) - index)
            places[index], places[-1] = places[-1], places[index]
        if self.is_numbered:
            write("LOAD_FAST", RESULT)
            write.unbind(RESULT)

    def _leave(self, like: Instruction) -> list[Instruction]:
        """Go back to the site whose number is on top of the list, by binary search."""
        write = Writer(Instruction("NOP", position=like.position))

        def search(low: int, high: int) -> None:
            if high - low == 1:
                write("JUMP", self.backs[low])
                return
            middle, upper = (low + high) // 2, label()
            write("LOAD_FAST", SPARE)
            write("LOAD_CONST", middle)
            write(*versions.operator("a < b"))
            write(*versions.truth_test())
            write("POP_JUMP_IF_FALSE", upper)
            search(low, middle)
            write.place(upper)
            search(middle, high)

        if self.is_numbered:
            write.place(self.leave)
            self._take(write)
            write("STORE_FAST", SPARE)
            search(0, len(self.backs))
        return write.instructions

    def _take(self, write: Writer) -> None:
        write("LOAD_FAST", STACK)
        write("LOAD_METHOD", "pop")
        write.call(0)

    def _unbind(self, write: Writer, slot: Slot) -> None:
        if slot in self.calls.doubtful:
            write("LOAD_CONST", UNBOUND)
            write("STORE_FAST", slot)
        else:
            write.unbind(slot)

    def _filler(self, site: SelfCall) -> int:
        return self.width - site.saved - self.is_numbered

    def _is_positional(self, name: str) -> bool:
        return self.code.co_varnames.index(name) < self.code.co_argcount
