"""Choose what stands in place of each tail call: a lane if one fits, then guarded jumps, then the trampoline."""

from __future__ import annotations

from functools import partial

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.instructions import Replacements
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.jumps import write_jump
from tco.tailcalls.bytecode.lanes import lane, ordinary_lane
from tco.tailcalls.bytecode.operands import CallWriter
from tco.tailcalls.bytecode.trampolines import write_call
from tco.tailcalls.runtime.plans import Member, Plan
from tco.tailcalls.runtime.sites import Site


def rewrite_calls(member: Member, body: Body, bodies: list[Body], history: int, in_step: bool) -> Replacements:
    by_start: dict[object, list[Found]] = {}
    for found in body.found:
        if member.plan.can_eliminate(found.call):
            by_start.setdefault(found.pair, []).append(found)
    replacements: Replacements = {}
    for copies in by_start.values():
        targets = {number: bodies[number] for callee, number in member.jumps if callee == str(copies[0].call.callee)}
        replacements |= _rewrite_call(member.plan, body, copies, targets, history, in_step)
    return replacements


def _rewrite_call(
    plan: Plan, body: Body, copies: list[Found], targets: dict[int, Body], history: int, in_step: bool
) -> Replacements:
    callee = str(copies[0].call.callee)
    # A bound method is one object that can be looked at; the pair that a method load leaves may hold a NULL.
    replacements = {
        load: [versions.as_attribute_load(load), *versions.pair_with_null(load)]
        for load, _ in copies[0].pair[0]
        if versions.loads_method(load)
    }
    quick = lane(body, copies, *next(iter(targets.items()))) if len(targets) == 1 else {}
    for found in copies:
        write = CallWriter(body, found)
        if quick and callee.isidentifier():  # A name seldom misses its lane, though a receiver may.
            write_call(write, Site(plan.code, plan.options, history, None), in_step, None)
        else:
            may_be_closure = callee.endswith(("]", ")")) or any(slot.name == callee for slot in body.slots)
            site = Site(plan.code, plan.options, history, write.shape, may_be_closure)
            write_call(write, site, in_step, partial(_write_jumps, write, {} if quick else targets))
            if len(copies) == 1 and not targets:
                replacements |= ordinary_lane(body, found, site)
        replacements[found.instruction] = write.instructions
    return replacements | quick


def _write_jumps(write: CallWriter, targets: dict[int, Body], bound: bool) -> None:
    for number, target in targets.items():
        write_jump(write, target, number, bound)
