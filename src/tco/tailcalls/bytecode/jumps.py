"""Tail calls to a member of the group become guarded jumps.

    return go(n - 1, total)     =>      if go is <member>:
                                            n = n - 1
                                            goto <its start>
                                        <the call's other forms>

The guard here comes after the arguments, which suits any call. `fast_jumps.py` has a quicker form for the usual ones.
"""

from __future__ import annotations

from types import MethodType

from tco.assembler import versions
from tco.assembler.instructions import Instruction, label
from tco.core.binding import place
from tco.tailcalls.bytecode.binding import StarBinding, load_binder, store, store_arguments, store_bound, store_defaults
from tco.tailcalls.bytecode.layout import DROPPED, Section
from tco.tailcalls.bytecode.lifetimes import AtRisk, hold_first_arguments, record_loans
from tco.tailcalls.bytecode.operands import CallWriter
from tco.tailcalls.runtime.plans import Access


def write_jump(write: CallWriter, target: Section, access: Access) -> None:
    """Jump if the callee is that member, held in that way. Otherwise go on, with the stack as it was."""
    is_bound, shape, code = access is not Access.FUNCTION, write.found.shape, target.body.code
    if not target.member.plan.takes_jump(write.site, is_bound):
        return
    shape = shape and shape.with_receiver(is_bound)
    placement = place(code, shape) if shape and code.co_argcount >= is_bound else None
    otherwise = label()
    _guard(write, target, access, otherwise)
    AtRisk(write, access is Access.METHOD, is_jump=True).jump_if_observable(otherwise)
    hold_first_arguments(write, write.depth)
    if shape and placement:
        store_defaults(write, target, shape, placement.missing, write.depth)
        in_pair = placement.receivers[: access is Access.BOUND_METHOD]
        store_arguments(write, target, placement, in_pair)
        _finish_binding(write, target, access)
    else:
        stars = StarBinding(write, target, write.operands, has_keywords(write), is_bound)
        if not shape and stars.is_possible:
            stars.check(uneven := label())
            stars.store()
            _finish_binding(write, target, access)
            write.place(uneven)
        load_binder(write, target, (lambda: write.copy_callee(3, "__self__")) if is_bound else None)
        write.put(write.callee)
        write(write.like.op, write.like.arg)
        store_bound(write, target)
        restart(write, target, is_bound)
    write.land(otherwise)


def has_keywords(write: CallWriter) -> bool:
    """Whether a call with `*` or `**` has a dict of keywords on the stack."""
    if write.found.shape or write.operands < 2:
        return False
    return not any(made_by.op == "PUSH_NULL" for made_by, _ in write.body.flow.stacks[write.like][-1])


def _guard(write: CallWriter, target: Section, access: Access, otherwise: Instruction) -> None:
    if access is Access.BOUND_METHOD:
        write.jump_unless_type(write.callee, MethodType, otherwise)
        write.copy_callee(attribute="__func__")
    elif access is Access.METHOD and versions.NULL_UNDER_CALLEE:
        write.expect_receiver(otherwise)
        write("COPY", write.lower)
    else:
        write.copy_callee()
    write.jump_unless_member(target, otherwise)
    if access is Access.METHOD and not versions.NULL_UNDER_CALLEE:
        write.expect_receiver(otherwise)


def _finish_binding(write: CallWriter, target: Section, access: Access) -> None:
    """Take what is left of the pair."""
    if access is Access.BOUND_METHOD:
        write.copy_callee(-write.operands, "__self__")
        store(write, target, target.body.parameters[0])
    write("POP_TOP") if access is Access.METHOD else write.drop_pair()
    restart(write, target, access is not Access.FUNCTION)


def restart(write: CallWriter, target: Section, is_bound: bool = False) -> None:
    """Leave the frame as a new call would find it, and jump. The parameters are in place."""
    write.drop_iterators()
    for slot in write.body.maybe_bound(write.like):
        if slot not in target.body.parameters and target.body.could_notice(slot):
            write.unbind(slot)
    for slot in dict.fromkeys(write.body.cells + target.body.cells):
        if slot not in target.body.parameters:
            write.renew_cell(slot)
    if target.ownership.loans:
        record_loans(write, target, target.ownership.loans_for(write.section.ownership.handover(write.site, is_bound)))
    if write.found.call.dropped and write.layout.marks_dropping:
        write.assign(DROPPED, True)
    write("JUMP", target.start)
