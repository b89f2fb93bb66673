"""Faults that a rewriter could have. Each patches the bytecode backend for the rest of its process."""

import os

from tco.analysis import bytecode_calls as find
from tco.assembler import verify, versions
from tco.tailcalls.bytecode import lifetimes, sites
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.operands import CallWriter
from tco.tailcalls.runtime.sites import Site
from tco.tailcalls.runtime.steps import Step


def _patch(holder, name, replacement):
    getattr(holder, name)  # A fault must not be lost when the rewriter's names change.
    setattr(holder, name, replacement)


def _without_verifier():
    """It would refuse some faults, and it is the comparison that is on trial."""
    _patch(verify, "_stack_size", lambda instructions, frame: 64)


def missing_guard():
    """A call to the function's own name jumps, whatever that name now means."""
    _patch(CallWriter, "jump_unless_member", lambda write, member, target: write("POP_TOP"))
    _patch(sites, "write_jump", lambda *arguments: None)


def early_release():
    """A jump drops an object that has a finaliser."""
    _patch(lifetimes.AtRisk, "jump_if_observable", lambda at_risk, target: None)


def lost_lifetimes():
    """An unwinding drops one."""
    _patch(Step, "keep", lambda *arguments: None)


def reused_cell():
    """Closures from different calls share a local variable."""
    renew = CallWriter.renew_cell
    _patch(
        CallWriter, "renew_cell", lambda write, slot: slot.name == "then" and renew(write, slot)
    )  # Or it never ends.


def stale_local():
    """A variable keeps its value from the call before."""
    _patch(Body, "could_notice", lambda body, leftover: False)


def ignored_handler():
    """A call inside `try` or `with` is taken for a tail call."""
    _patch(find, "_guard_in_force", lambda flow, call: None)
    _without_verifier()


def borrowed_store():
    """An argument is stored without a reference of its own."""
    _patch(versions, "_safe_to_borrow", _every_load)
    _without_verifier()


def _every_load(instructions):
    return {each for each in instructions if each.op == "LOAD_FAST" and each.flags}


def idle_trampoline():
    """Every result is right, but a call that `explain` reports as eliminated is an ordinary one."""
    _patch(Site, "intercept", lambda site, callee, *rest: callee)


def immortal_cache():
    """A call site holds on to its callees, where the collector can't see them."""
    intercept, held = Site.intercept, []

    def holding(site, callee, fuel, linker, depth=1):
        held.append(callee)
        return intercept(site, callee, fuel, linker, depth + 1)

    _patch(Site, "intercept", holding)


def crash():
    _patch(Site, "intercept", lambda *arguments: os.abort())
