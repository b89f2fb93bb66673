"""Lay a function out as an entry, or some functions as a private copy, with each tail call rewritten.

<prologue>          the host's, and in a copy what takes its arguments
start 0: <host>
start 1: <guest>    variables share a slot where they share a name
"""

from __future__ import annotations

from functools import partial
from types import CodeType
from typing import NamedTuple

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.instructions import Handler, Instruction, Replacements, Slot, label
from tco.assembler.verify import assemble
from tco.assembler.writer import StackWriter
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.copy_calls import note_delegator, write_copy_call
from tco.tailcalls.bytecode.counted_loops import counted_loop
from tco.tailcalls.bytecode.entry_calls import write_entry_call
from tco.tailcalls.bytecode.fast_jumps import fast_jump
from tco.tailcalls.bytecode.jumps import write_jumps
from tco.tailcalls.bytecode.keeping import end_before_trail, start_trail
from tco.tailcalls.bytecode.layout import DROPPED, FUNCTION, TRAIL, Layout, Member, Section, SiteWriter
from tco.tailcalls.bytecode.prologue import CopyPrologue
from tco.tailcalls.runtime.forms import Form
from tco.tailcalls.runtime.overflow import note_overflow
from tco.tailcalls.runtime.plans import CopyCode, CopyMark, Plan, Setting, lasts_anyway


class Arrival(NamedTuple):
    """What a copy knows of its first call's arguments, by the parameters that take them."""

    lent: frozenset[str]
    """The parameters that its caller counts on it to keep, and that it may rebind."""
    numbers: frozenset[str] = frozenset()
    """The parameters that are given what arithmetic has computed."""


def write_entry(member: Member) -> CodeType:
    """The code that users call in place of one function."""
    plan, body = member.plan, member.body
    layout = Layout([member], Setting(plan.options.for_others(), plan.kind), is_copy=False)
    statements = _hold(layout, layout.narrow_numbers(frozenset())) + _statements(layout, body.parameters)
    if plan.options.strict:
        statements = _run_waiting_checks(plan, body.prologue[-1]) + statements
    code, _ = _assemble(_own_prologue(body) + _noting_overflows(statements, plan), layout, None)
    return code


def write_copy(members: list[Member], start: int, setting: Setting, form: Form, arrival: Arrival) -> CopyCode:
    """A copy that starts in one of the members."""
    layout = Layout(members, setting, is_copy=True, start=start)
    host = members[0]
    prologue, write = CopyPrologue(layout, form), StackWriter(Instruction("NOP"))
    prologue.before_resuming(write)
    write.place(*_own_prologue(host.body))
    prologue.after_resuming(write)
    write.place(*_hold(layout, arrival.lent | layout.narrow_numbers(arrival.numbers)))
    if not layout.is_fused and not lasts_anyway(host.body.code):  # The frame may be the last to own its closure.
        layout.held.append(FUNCTION)
    code, offsets = _assemble(write.instructions + _statements(layout, prologue.signature), layout, prologue.signature)
    starts = [0, *(offsets[section.start] for section in layout.sections[1:])]
    mark = CopyMark([member.plan.code for member in members], starts)
    return CopyCode(host.plan.marked(code, mark), tuple(layout.tables))


def _hold(layout: Layout, parameters: frozenset[str]) -> list[Instruction]:
    """Have the frame hold the first values of some parameters until it ends."""
    write = StackWriter(Instruction("NOP"))
    for name in sorted(parameters):
        layout.first.parameter_writer(write).load(Slot(name))
        layout.held.append(Slot(f".first.{name}"))
        write("STORE_FAST", layout.held[-1])
    return write.instructions


def _own_prologue(body: Body) -> list[Instruction]:
    return [instruction for instruction in body.prologue if instruction.op != "COPY_FREE_VARS"]


def _statements(layout: Layout, signature: list[Slot]) -> list[Instruction]:
    """All that follows the prologue. Jumps are written first, since they show whether there is a trail."""
    rewrites = [_SectionRewrite(section) for section in layout.sections]
    write = StackWriter(Instruction("NOP"))
    if layout.marks_dropping:
        write.assign(DROPPED, False)
    if layout.pace:
        start_trail(write)
    if layout.is_copy:
        note_delegator(write, layout)
    if layout.first.number:
        write("JUMP", layout.first.start)
    return write.instructions + [instruction for rewrite in rewrites for instruction in rewrite.finish(signature)]


class _SectionRewrite:
    """The rewrite of one function. Making it writes the jumps, and `finish` writes the rest."""

    def __init__(self, section: Section) -> None:
        self._section, self._layout, self._body = section, section.layout, section.body
        self._replacements = section.guest.guards(section) if section.guest else {}
        self._writers = {found: SiteWriter(section, found) for found in section.body.tail_calls}
        by_start: dict[object, list[Found]] = {}
        for found in self._writers:
            by_start.setdefault(found.pair, []).append(found)
        fast_jumps = []
        for calls in by_start.values():
            targets = section.targets_of(calls[0].call.callee)
            if len(targets) == 1 and (jump := fast_jump(section, calls, targets[0])):
                fast_jumps.append(jump)
                self._replacements |= jump.replacements()
                continue
            for found in calls:
                write_jumps(self._writers[found], targets)
        self._counted_loop = counted_loop(section, fast_jumps) if fast_jumps and not self._layout.is_fused else []

    def finish(self, signature: list[Slot]) -> list[Instruction]:
        section, layout, replacements = self._section, self._layout, self._replacements
        for write in self._writers.values():
            replacements |= write_copy_call(write) if layout.is_copy else write_entry_call(write)
        if layout.marks_dropping or layout.pace:
            replacements |= self._returns(signature)
        presets = StackWriter(Instruction("NOP"))
        for slot in self._body.presets if layout.is_copy or layout.pace else ():
            presets.assign(slot, None)

        instructions = [*self._counted_loop, section.start, *presets.instructions]
        for statement in self._body.statements:
            if statement in section.labels_before:
                instructions.append(section.labels_before[statement])
            instructions += replacements.get(statement, (statement,))
            if statement in section.labels_after:
                instructions.append(section.labels_after[statement])
        return instructions + section.epilogue

    def _returns(self, signature: list[Slot]) -> Replacements:
        replacements = {}
        for return_ in self._body.returns:
            # With no handler: the compiler may leave one on a return, which can't raise, when its stack has gone.
            write = StackWriter(Instruction("NOP", position=return_.position), depth=1)
            if self._layout.marks_dropping and self._body.may_return_a_value(return_):
                write.variable(DROPPED)
                write("POP_JUMP_IF_FALSE", is_kept := label())
                write("POP_TOP")
                write.constant(None)
                write.place(is_kept)
            if self._layout.pace:
                end_before_trail(write, self._section, return_, signature)
            replacements[return_] = [*write.instructions, return_]
        return replacements


def _run_waiting_checks(plan: Plan, like: Instruction) -> list[Instruction]:
    write, checked = StackWriter(like), label()
    with write.calling(len):
        write.constant(plan.waiting_checks)
    write.jump_if_is(0, checked)
    with write.calling(plan.waiting_checks, "run"):
        pass
    write("POP_TOP")
    write.place(checked)
    return write.instructions


def _noting_overflows(statements: list[Instruction], plan: Plan) -> list[Instruction]:
    """The statements under one more handler, which costs nothing until an exception comes."""
    handler, failed, onward = Handler(label(), 0, push_lasti=True), label(), label()
    for statement in statements:
        statement.handler = statement.handler or handler
    write = StackWriter(Instruction("NOP"), depth=2)
    error = write.top
    write.place(handler.target)
    write.constant(RecursionError)
    write("CHECK_EXC_MATCH")
    write("POP_JUMP_IF_FALSE", onward)
    with write.catching(failed):  # There may be no room even for the call.
        write.apply(partial(note_overflow, plan.options.for_others()), error)
    write.place(failed)
    write("POP_TOP")
    write.place(onward)
    write("RERAISE", 1)
    return statements + write.instructions


def _assemble(
    instructions: list[Instruction], layout: Layout, signature: list[Slot] | None
) -> tuple[CodeType, dict[Instruction, int]]:
    """The verified code, with every variable that it uses, and each label's offset."""
    codes = [section.body.code for section in layout.sections]
    host = codes[0]
    used = [instruction.arg for instruction in instructions if type(instruction.arg) is Slot]
    names = _variable_names(layout, signature or layout.first.body.parameters, used)
    free = dict.fromkeys([*host.co_freevars, *(slot.name for slot in used if slot.free)])
    # No instructions yet: the constructor checks some against the variables.
    frame = host.replace(co_code=b"", co_varnames=names, co_nlocals=len(names), co_freevars=tuple(free))
    # From 3.14, tracing takes no line to be above the first.
    frame = frame.replace(co_firstlineno=min(code.co_firstlineno for code in codes))
    if signature:
        flags = host.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS)
        frame = frame.replace(co_argcount=len(signature), co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=flags)
    return assemble([Instruction("COPY_FREE_VARS", len(free)), *instructions] if free else instructions, frame)


def _variable_names(layout: Layout, signature: list[Slot], used: list[Slot]) -> tuple[str, ...]:
    """The frame's variables. What stands for outer frames is placed so that it is released after the rest."""
    cells = layout.sections[0].body.cells
    outer = [slot for slot in (TRAIL, *layout.held) if slot in used]
    own = [Slot(name) for section in layout.sections for name in section.body.code.co_varnames]
    own += (slot for slot in used if not slot.free and slot not in cells and slot not in outer)
    slots = signature + outer[::-1] + own if versions.RELEASES_LAST_FIRST else signature + own + outer
    return tuple(slot.name for slot in dict.fromkeys(slots))
