"""Lay a function out as an entry, or a group of functions as a private copy, with each tail call rewritten.

<prologue>          the host's, and in a copy what takes its arguments
start 0: <host>
start 1: <guest>    variables share a slot where they share a name
"""

from __future__ import annotations

from functools import partial
from types import CodeType

from tco.assembler.instructions import Handler, Instruction, Slot, Writer, label
from tco.assembler.verify import assemble
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.counted_loops import counted_loop
from tco.tailcalls.bytecode.guests import guard_calls
from tco.tailcalls.bytecode.layout import DROPPED, Layout, Section
from tco.tailcalls.bytecode.lifetimes import preset_variables, record_loans, start_entry
from tco.tailcalls.bytecode.operands import CodeWriter
from tco.tailcalls.bytecode.prologue import CopyPrologue
from tco.tailcalls.bytecode.sites import rewrite_calls
from tco.tailcalls.runtime.overflow import note_overflow
from tco.tailcalls.runtime.plans import Convention, CopyCode, Group, Plan


def write_entry(group: Group, body: Body) -> CodeType:
    layout, plan = Layout(group, [body], None), group.members[0].plan
    (section,) = layout.sections
    write = CodeWriter(Instruction("NOP"))
    write.place(*_own_prologue(body))
    first_statement = len(write.instructions)
    if plan.options.strict:
        _run_waiting_checks(write, plan, body.prologue[-1])
    if group.has_jumps:
        start_entry(write, section)
    _write_sections(write, layout, set())
    _note_overflows(write, first_statement, plan)
    return _with_variables(write.instructions, layout, None)[0]


def write_copy(group: Group, bodies: list[Body], convention: Convention) -> CopyCode:
    layout = Layout(group, bodies, convention)
    first = layout.sections[group.start]
    prologue, write = CopyPrologue(first, convention), CodeWriter(Instruction("NOP"))
    prologue.before_resuming(write)
    write.place(*_own_prologue(bodies[0]))
    prologue.after_resuming(write)
    write.place(bound := label())
    _write_sections(write, layout, first.ownership.loans_for(convention.handover))
    code, offsets = _with_variables(write.instructions, layout, prologue.signature)
    starts = [offsets[bound], *(offsets[each.start] for each in layout.sections[1:])]
    return CopyCode(code, starts, layout.tables, prologue.follows_convention, layout.serves_any_closure)


def _own_prologue(body: Body) -> list[Instruction]:
    return [each for each in body.prologue if each.op != "COPY_FREE_VARS"]


def _write_sections(write: CodeWriter, layout: Layout, lent: set[str]) -> None:
    first = layout.sections[layout.group.start]
    if layout.marks_dropping:
        write.assign(DROPPED, False)
    for section in sorted(layout.sections, key=lambda each: each is first):
        record_loans(write, section, lent if section is first else set())
    if first.number:
        write("JUMP", first.start)
    for section in layout.sections:
        _write_section(write, section)


def _write_section(write: CodeWriter, section: Section) -> None:
    layout = section.layout
    replacements, fast_jumps = rewrite_calls(section)
    replacements = guard_calls(section) | replacements
    if layout.marks_dropping:
        replacements |= {each: _return_unless_dropped(each) for each in section.body.value_returns}
    if fast_jumps and len(layout.sections) == 1:
        write.place(*counted_loop(section, fast_jumps))
    write.place(section.start)
    if layout.convention or section.member.jumps:
        preset_variables(write, section)
    for each in section.body.statements:
        if each in section.labels_before:
            write.place(section.labels_before[each])
        write.place(*replacements.get(each, (each,)))
        if each in section.labels_after:
            write.place(section.labels_after[each])
    write.place(*section.epilogue)


def _return_unless_dropped(original: Instruction) -> list[Instruction]:
    write, kept = Writer(original), label()
    write("LOAD_FAST", DROPPED)
    write("POP_JUMP_IF_FALSE", kept)
    write("POP_TOP")
    write("LOAD_CONST", None)
    write.place(kept, original)
    return write.instructions


def _run_waiting_checks(write: CodeWriter, plan: Plan, like: Instruction) -> None:
    checked, nowhere, write.like = label(), write.like, like
    with write.calling(len, 1):
        write("LOAD_CONST", plan.profile.waiting_checks)
    write.jump_if_is(0, True, checked)
    write("LOAD_CONST", plan.profile.waiting_checks)
    write("LOAD_METHOD", "run")
    write.call(0)
    write("POP_TOP")
    write.place(checked)
    write.like = nowhere


def _note_overflows(write: CodeWriter, first: int, plan: Plan) -> None:
    """Put all that follows the prologue under one more handler, which costs nothing until an exception comes."""
    handler, failed, onward = Handler(label(), 0, push_lasti=True), label(), label()
    for each in write.instructions[first:]:
        each.handler = each.handler or handler
    write.place(handler.target)
    write("LOAD_CONST", RecursionError)
    write("CHECK_EXC_MATCH")
    write("POP_JUMP_IF_FALSE", onward)
    with write.under(Handler(failed, 2, push_lasti=False)):  # There may be no room even for the call.
        write.apply(partial(note_overflow, plan.options.for_others()), 1)
    write.place(failed)
    write("POP_TOP")
    write.place(onward)
    write("RERAISE", 1)


def _with_variables(
    instructions: list[Instruction], layout: Layout, signature: list[Slot] | None
) -> tuple[CodeType, dict[Instruction, int]]:
    """The verified code, with every variable that it uses, and each label's offset."""
    codes = [each.body.code for each in layout.sections]
    host = codes[0]
    used = [each.arg for each in instructions if type(each.arg) is Slot]
    own = [*(each.name for each in signature or ()), *(name for code in codes for name in code.co_varnames)]
    names = dict.fromkeys([*own, *(each.name for each in used if not each.free and each.name not in host.co_cellvars)])
    free = dict.fromkeys([*host.co_freevars, *(each.name for each in used if each.free)])
    # No instructions yet: the constructor checks some against the variables.
    frame = host.replace(co_code=b"", co_varnames=tuple(names), co_nlocals=len(names), co_freevars=tuple(free))
    # From 3.14, tracing takes no line to be above the first.
    frame = frame.replace(co_firstlineno=min(code.co_firstlineno for code in codes))
    if signature:
        flags = host.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS)
        frame = frame.replace(co_argcount=len(signature), co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=flags)
    return assemble([Instruction("COPY_FREE_VARS", len(free))] * bool(free) + instructions, frame)
