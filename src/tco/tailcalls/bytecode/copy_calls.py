"""A tail call in a private copy: a direct call to the next copy, which it finds in a table.

    return code[pc](code, pc + 1)     =>    callee = code[pc]
                                            link = table.get(callee) or table.get(id(callee.__code__))
                                            result = link.copy(code, pc + 1, callee, fuel - 1)
                                            <if that is a step, add to it what this frame holds>
                                            return result

The site is asked about anything but a function or a method that is in the table. Types are compared first, so that no
`__hash__`, `__eq__` or `__getattr__` of the user's can run. All jumps go forward, so a debugger sees the line once.
"""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, MethodType

from tco.assembler.calls import Access
from tco.assembler.instructions import Instruction, Replacements, Slot, label
from tco.assembler.writer import Handle, StackWriter
from tco.tailcalls.bytecode.keeping import pass_step_up
from tco.tailcalls.bytecode.layout import FUEL, LINK, Layout, SiteWriter
from tco.tailcalls.runtime.closing import resumer
from tco.tailcalls.runtime.plans import lasts_anyway
from tco.tailcalls.runtime.sites import Site

_DELEGATOR = Slot(".delegator")


def write_copy_call(write: SiteWriter) -> Replacements:
    """What replaces the call, and the end of any `await` or `yield from` around it."""
    found = write.found
    _CopyCall(write).write()
    if not found.call.delegated:
        return {found.instruction: write.instructions}
    sharing = [site for other, site in write.body.tail_calls.items() if other.last is found.last]
    passed_on = [{*write.section.variables.passed_on(site, is_bound=False).values()} for site in sharing]
    after = SiteWriter(write.section, found)
    after.depth, after.at = write.depth, found.last  # Paths that don't make this call may lead there too.
    pass_step_up(after, set.intersection(*passed_on))
    return {found.instruction: write.instructions, found.last: [found.last, *after.instructions]}


def note_delegator(write: StackWriter, layout: Layout) -> None:
    """At the start of a copy that may catch its closing, note the frame that delegates to it. See `closing.py`."""
    if layout.setting.kind and any(section.body.catches for section in layout.sections):
        with write.calling(resumer):
            pass
        write("STORE_FAST", _DELEGATOR)


class _CopyCall:
    """Writes one tail call of a copy: the look in the tables, the question to the site, and the ordinary call."""

    def __init__(self, write: SiteWriter) -> None:
        self._write = write
        self._site = Site(write.layout.setting, write.forms())
        self._ask, self._ordinary = label(), label()

    def write(self) -> None:
        write = self._write
        if write.layout.setting.kind and write.body.catches:
            with write.calling(resumer):
                pass
            write.variable(_DELEGATOR)
            write.jump_unless("a == b", self._ordinary)
        if write.section.guest:
            self._bind_any_receiver()
        else:
            self._look_in_tables()
        write.place(self._ask)
        self._ask_site()
        write.place(self._ordinary)
        if write.section.guest:
            write.section.guest.disguise(write)
        write.make_call()

    def _bind_any_receiver(self) -> None:
        if self._write.may_have_receiver:
            self._write.jump_unless_receiver(self._ask, is_hot=False)
            self._write.bind_receiver()

    def _look_in_tables(self) -> None:
        write, no_function, no_method = self._write, label(), label()
        if write.may_have_receiver:
            write.jump_unless_receiver(no_receiver := label())
            self._call_from_table(Access.METHOD)
            write.place(no_receiver)
        write.jump_unless_type(write.callee, FunctionType, no_function)
        self._call_from_table(Access.FUNCTION)
        write.place(no_function)
        write.jump_unless_type(write.callee, MethodType, no_method)
        write.jump_unless_type(write.callee, FunctionType, self._ask, "__func__")
        write.unpack_bound_method()
        self._call_from_table(Access.BOUND_METHOD)
        write.place(no_method)
        for never_a_copy in BuiltinFunctionType, type:
            write.apply(type, write.callee)
            write.jump_if_is(never_a_copy, self._ordinary)

    def _call_from_table(self, access: Access) -> None:
        """Call the copy that a table has for the pair's function, or else jump. Nothing falls through.

        For either kind of method, the pair has the receiver too.
        """
        write, has_receiver = self._write, access is not Access.FUNCTION
        function, miss, no_copy = write.lower if has_receiver else write.callee, label(), label()
        self._push_link(function, access, miss)
        write.copy(write.attributes("copy"))
        write("POP_JUMP_IF_NONE", no_copy)
        write.swap(function)
        self._call_copy(passes_receiver=access is Access.METHOD)
        for failure, onward in (miss, self._ask), (no_copy, self._ordinary):
            write.place(failure)
            write("POP_TOP")
            if has_receiver and (failure is miss or not write.found.shape):
                write.bind_receiver()
            write("JUMP", onward)

    def _push_link(self, function: Handle, access: Access, miss: Instruction) -> None:
        """Push a function's link, or else jump with something in its place."""
        write, by_function, found = self._write, label(), label()
        table = write.layout.table(self._site.function if access is Access.FUNCTION else self._site.method)
        # A closure mostly calls other closures, which are no keys.
        tries_function = lasts_anyway(write.body.code) or write.site.call.callee.attribute
        if tries_function:
            write.variable(table)
            write("LOAD_METHOD", "get")
            write.copy(function)
            write.copy(write.call(1))
            write("POP_JUMP_IF_NOT_NONE", by_function)
            write("POP_TOP")
        if access is Access.METHOD:  # Whatever else a method load leaves is a built-in descriptor, and safe to hash.
            write.jump_unless_type(function, FunctionType, self._ordinary)
        write.variable(table)
        write("LOAD_METHOD", "get")
        write.apply(id, function, "__code__")
        write.copy(write.call(1))
        write("POP_JUMP_IF_NONE", miss)
        write.copy(write.top, "globals")  # One code may be run with other globals.
        write.copy(function, "__globals__")
        write.jump_unless_identical(miss)
        if not tries_function:
            return
        write("JUMP", found)
        write.place(by_function)
        write.copy(write.top, "code")  # Debuggers and reloaders assign to `__code__`.
        write.copy(function, "__code__")
        write.jump_unless_identical(miss)
        write.place(found)

    def _ask_site(self) -> None:
        write = self._write
        with write.calling(self._site, "target"):
            write.copy(write.callee)
            write.variable(LINK, "linker")
        write.copy(write.top)
        write("POP_JUMP_IF_NONE", no_copy := label())
        write("UNPACK_SEQUENCE", 2)
        write.replace(write.callee)
        if write.section.guest:
            write.section.guest.disguise(write, function=write.top)
        self._call_copy(passes_receiver=False)
        write.place(no_copy)
        write("POP_TOP")

    def _call_copy(self, passes_receiver: bool) -> None:
        """Call the copy that is in the callee's place, whose function is on top of the stack, with less fuel."""
        write = self._write
        write.variable(FUEL)
        write.constant(1)
        write.call_copy(write.operator("a - b"))
        if not write.found.call.delegated:
            pass_step_up(write, {*write.section.variables.passed_on(write.site, passes_receiver).values()})
        write("JUMP", write.section.label_after(write.call_instruction))
