"""Which functions can run in another's frame, and the guards on their calls. `runtime/fusing.py` gives the rule."""

from __future__ import annotations

import builtins

from tco.analysis.bytecode_calls import callee_value
from tco.assembler import versions
from tco.assembler.flow import maker
from tco.assembler.instructions import Instruction, Replacements, label
from tco.core.resolution import BUILT_IN_RECEIVERS, is_class_or_built_in, looks_built_in
from tco.core.verdicts import FRAME_READERS
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.layout import LINKER, Section
from tco.tailcalls.bytecode.operands import CodeWriter
from tco.tailcalls.runtime.fusing import Guest

_RUN_DESCRIPTORS = (
    "LOAD_ATTR",
    "LOAD_METHOD",
    "LOAD_SUPER_ATTR",
    "STORE_ATTR",
    "DELETE_ATTR",
    "MATCH_CLASS",
    "IMPORT_NAME",
)
_SEE_THEIR_CALLER = (*FRAME_READERS, "breakpoint", "super", "__import__")


def can_be_guest(body: Body) -> bool:
    """A guest's own handler would see the host's name in the traceback."""
    if body.cells or body.catches:
        return False
    callees = {found: maker(callee_value(body.flow, found.instruction)) for found in body.found}
    for found, load in callees.items():
        is_method = load and load.op == "LOAD_METHOD" and looks_built_in(found.call.callee)
        if found not in body.tail_calls and not is_method and not (load and _built_in(load)):
            return False
    return {each for each in body.statements if each.op in _RUN_DESCRIPTORS} <= set(callees.values())


def _built_in(load: Instruction) -> object:
    is_safe = load.op == "LOAD_GLOBAL" and load.arg not in _SEE_THEIR_CALLER
    value = vars(builtins).get(load.arg) if is_safe else None
    return value if is_class_or_built_in(value) else None


def guest_at(section: Section, call: Instruction) -> Guest | None:
    code = section.body.code
    place, variables = (code.co_filename, code.co_qualname, call.position), code.co_varnames + code.co_freevars
    return Guest(place, variables, section.member.plan.profile.learned) if section.number else None


def guard_calls(section: Section) -> Replacements:
    """In a guest, a check after each callee's load that it is the built-in that it was taken for."""
    body, replacements = section.body, {}
    for found in body.found if section.number else ():
        load = maker(callee_value(body.flow, found.instruction))
        if found in body.tail_calls or not load:
            continue
        write, expected, done = CodeWriter(load), label(), label()
        if load.op == "LOAD_METHOD":
            for kind in (each for each in BUILT_IN_RECEIVERS if hasattr(each, load.arg)):
                write.apply(type, 1)
                write.jump_if_is(kind, True, expected)
            write.place(versions.as_attribute_load(load))
        else:
            write(load.op, load.arg)
            write("COPY", 1)
            write.jump_if_is(_built_in(load), True, done)
        write("LOAD_CONST", guest_at(section, found.instruction))
        write("LOAD_METHOD", "call")
        write("COPY", 3)
        write("LOAD_DEREF", LINKER)
        write.call(2)
        write("SWAP", 2)
        write("POP_TOP")
        if load.op == "LOAD_METHOD":
            write.place(*versions.pair_with_null(load), load.becomes("JUMP", done), expected)
            write(load.op, load.arg)
        replacements[load] = [*write.instructions, done]
    return replacements
