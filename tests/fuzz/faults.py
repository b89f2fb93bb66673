"""Faults that a rewriter could have. Each patches the bytecode backend for the rest of its process."""

import os

from tco.analysis import bytecode_calls as find
from tco.assembler import versions
from tco.tailcalls.bytecode import fusing, lanes, sites
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.operands import CallWriter
from tco.tailcalls.runtime.sites import Site


def _patch(holder, name, replacement):
    getattr(holder, name)  # A fault must not be lost when the rewriter's names change.
    setattr(holder, name, replacement)


def _without_verifier():
    """It would refuse some faults, and it is the comparison that is on trial."""
    _patch(fusing, "verify", lambda code: code.replace(co_stacksize=64))


def missing_guard():
    """A call to the function's own name jumps, whatever that name now means."""

    def always(write, number, same, target):
        write("POP_TOP")
        if same:
            write("JUMP", target)

    _patch(CallWriter, "if_member", always)
    lane = lanes.lane
    _patch(sites, "_write_jumps", lambda *arguments: None)
    _patch(sites, "lane", lambda body, *rest: {} if "self" in body.code.co_varnames else lane(body, *rest))


def reused_cell():
    """Closures from different calls share a local variable."""
    _patch(CallWriter, "renew_cell", lambda write, slot: None)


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
    _patch(Site, "resolve", lambda site, callee: None)


def immortal_cache():
    """A call site holds on to its callees, where the collector can't see them."""
    resolve, held = Site.resolve, []
    _patch(Site, "resolve", lambda site, callee: held.append(callee) or resolve(site, callee))


def crash():
    _patch(Site, "resolve", lambda site, callee: os.abort())
