"""Faults that a rewriter could have. Each patches the bytecode backend for the rest of its process."""

import os

from tco.analysis import bytecode_calls as find
from tco.assembler import verify, versions
from tco.assembler.writer import StackWriter
from tco.tailcalls.bytecode import fast_jumps, jumps
from tco.tailcalls.bytecode.layout import SiteWriter
from tco.tailcalls.runtime import linker
from tco.tailcalls.runtime.linker import Linker
from tco.tailcalls.runtime.steps import Chain


def _patch(holder, name, replacement):
    getattr(holder, name)  # A fault must not be lost when the rewriter's names change.
    setattr(holder, name, replacement)


def _without_verifier():
    """It would refuse some faults, and it is the comparison that is on trial."""
    _patch(verify, "_stack_size", lambda instructions, frame: 64)


def missing_guard():
    """A call to the function's own name jumps, whatever that name now means."""
    _patch(SiteWriter, "guard", lambda write, access, push_expected, otherwise: write("JUMP", otherwise))
    _patch(fast_jumps, "StackWriter", _Credulous)


class _Credulous(StackWriter):
    def jump_unless_identical(self, target):
        self.pop_to(0)


def early_release():
    """A jump drops an object that has a finaliser."""
    for module in jumps, fast_jumps:
        _patch(module, "keep_for_jump", lambda *arguments, **keywords: None)


def lost_lifetimes():
    """An unwinding drops one."""
    _patch(Chain, "add", lambda *arguments: None)


def reused_cell():
    """Closures from different calls share a local variable."""
    renew = StackWriter.renew_cell  # Without a new cell for `then`, a program never ends.
    _patch(SiteWriter, "renew_cell", lambda write, slot: slot.name == "then" and renew(write, slot))


def stale_local():
    """A variable keeps its value from the call before."""
    unbind = StackWriter.unbind
    _patch(SiteWriter, "unbind", lambda write, slot: slot in write.body.cells and unbind(write, slot))


def ignored_handler():
    """A call inside `try` or `with` is taken for a tail call."""
    _patch(find, "_guard_in_force", lambda flow, call: None)
    _without_verifier()


def borrowed_store():
    """An argument is stored without a reference of its own."""
    _patch(versions, "_safe_to_borrow", _every_load)
    _without_verifier()


def _every_load(instructions):
    return {load for load in instructions if load.op == "LOAD_FAST" and load.flags}


def idle_trampoline():
    """Every result is right, but a call that `explain` reports as eliminated is an ordinary one."""
    _patch(linker, "plan_for_copy", lambda *arguments: None)


def immortal_cache():
    """A call site holds on to its callees, where the collector can't see them."""
    link, held = Linker.link, []
    _patch(Linker, "link", lambda self, function, convention: held.append(function) or link(self, function, convention))


def crash():
    _patch(Linker, "link", lambda *arguments: os.abort())
