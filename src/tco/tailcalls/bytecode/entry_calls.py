"""A tail call in an entry: an ordinary call while few are open, and otherwise the crossing to private copies.

    return go(n - 1)    =>      if getrefcount(token := OPEN.token) < site.limit and go is site.expected():
                                    return go(n - 1)
                                copy, function = site.target_for(go)        # or else an ordinary call
                                result = copy(n - 1, function, site.fuel)
                                return drive(site.chain(), result) if type(result) is Step else result

The test of the callee is there only for a global's name.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType

from tco.assembler.flow import maker
from tco.assembler.instructions import Instruction, Replacements, Slot, label
from tco.assembler.writer import StackWriter
from tco.tailcalls.bytecode.layout import TOKEN, SiteWriter
from tco.tailcalls.runtime.sites import EntryCall, EntrySite, open_calls
from tco.tailcalls.runtime.steps import Step, delegate, drive

_SITE = Slot(".site")
"""The site that has called a copy. Several may lead to one `await`, as in `await (f() if c else g())`."""


def write_entry_call(write: SiteWriter) -> Replacements:
    """What replaces the call, and the end of any `await` or `yield from` around it."""
    found, after_call = write.found, write.section.label_after(write.call_instruction)
    site, ordinary = _site_for(write), label()
    _jump_if_few_are_open(write, site, ordinary)
    if not site.is_named:  # Deep in other recursion, an interpreter's primitives would otherwise each ask the site.
        write.apply(type, write.callee)
        write.jump_if_is(BuiltinFunctionType, ordinary)
    _find_copy(write, site, no_copy := label(), ordinary)
    if found.call.delegated:
        write.assign(_SITE, site)
    write.call_copy(write.constant(site, "fuel"))
    if not found.call.delegated:
        _start_loop(write, drive, partial(write.constant, site), after_call)
    write("JUMP", after_call)
    write.place(no_copy)
    write("POP_TOP")
    write.place(ordinary)
    write.make_call()
    if not found.call.delegated:
        return {found.instruction: write.instructions}

    after = StackWriter(write.like, write.depth)
    _start_loop(after, delegate, partial(after, "LOAD_FAST_CHECK", _SITE), is_a_result := label())
    after("JUMP", after_call)  # To delegate to the loop in turn.
    after.place(is_a_result)
    return {found.instruction: write.instructions, found.last: [found.last, *after.instructions]}


def _site_for(write: SiteWriter) -> EntrySite:
    body = write.body
    load = maker(body.flow.stacks[write.call_instruction][write.callee])
    is_named = load is not None and load.op == "LOAD_GLOBAL"
    return EntrySite(EntryCall(write.layout.setting, write.forms(), write.site, body.code, is_named))


def _jump_if_few_are_open(write: SiteWriter, site: EntrySite, target: Instruction) -> None:
    otherwise = label()
    with write.calling(sys.getrefcount):
        write.copy(write.constant(open_calls(write.layout.setting.kind), "token"))
        write("STORE_FAST", TOKEN)
    write.constant(site, "limit")
    write.operator("a < b")
    if site.is_named:
        write("POP_JUMP_IF_FALSE", otherwise)
        write.constant(site, "expected")
        write.pair_with_null()
        write.call(0)
        write.copy(write.callee)
        write("IS_OP")
    write("POP_JUMP_IF_TRUE", target)
    write.place(otherwise)


def _find_copy(write: SiteWriter, site: EntrySite, no_copy: Instruction, ordinary: Instruction) -> None:
    """Put a copy in the callee's place, and push its function. Or else jump: to `no_copy` with None pushed."""
    found = label()
    if write.may_have_receiver:
        write.jump_unless_receiver(no_receiver := label())
        write.jump_unless_type(write.lower, FunctionType, ordinary)
        with write.calling(site, "target_for_method"):
            write.copy(write.lower)
        write.copy(write.top)
        write("POP_JUMP_IF_NONE", no_copy)
        write.swap(write.lower)
        write("JUMP", found)
        write.place(no_receiver)
    with write.calling(site, "target_for"):
        write.copy(write.callee)
    write.copy(write.top)
    write("POP_JUMP_IF_NONE", no_copy)
    write("UNPACK_SEQUENCE", 2)
    write.replace(write.callee)
    write.place(found)


def _start_loop(write: StackWriter, loop: object, push_site: Callable[[], object], is_a_result: Instruction) -> None:
    """Replace a step on top of the stack by what a loop returns for it, or else jump."""
    result = write.top
    write.jump_unless_type(result, Step, is_a_result)
    with write.calling(loop):
        push_site()
        write("LOAD_METHOD", "chain")
        write.call(0)
        write.copy(result)
    write.replace(result)
