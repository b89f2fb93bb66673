"""Tail calls to a function that is laid out in the same code become guarded jumps.

    return go(n - 1, total)     =>      if go is <that function>:
                                            <keep what the frame holds>
                                            n = n - 1
                                            goto <its start>
                                        <the call's other forms>

The guard here comes after the arguments, which suits any call. `fast_jumps.py` has a quicker form for the usual ones.
"""

from __future__ import annotations

from functools import partial

from tco.assembler.binding import StarBinding
from tco.assembler.calls import Access
from tco.assembler.instructions import Instruction, label
from tco.core.binding import place
from tco.tailcalls.bytecode.keeping import keep_bound_arguments, keep_for_jump
from tco.tailcalls.bytecode.layout import DROPPED, Section, SiteWriter


def write_jumps(write: SiteWriter, targets: list[Section]) -> None:
    """Jump if the callee is one of these. Otherwise go on, with the stack as it was."""
    shape, no_jump = write.found.shape, label()
    functions = [target for target in targets if not shape or target.plan.binder.may_accept(shape)]
    methods = [target for target in targets if not shape or target.plan.binder.may_accept(shape, is_bound=True)]
    methods = methods if write.found.call.callee.attribute else []
    if not functions and not methods:
        return
    if write.may_have_receiver:
        write.jump_unless_receiver(no_receiver := label())
        for target in methods:
            _write_jump(write, target, Access.METHOD)
        write("JUMP", no_jump)
        write.place(no_receiver)
    for target in functions:
        _write_jump(write, target, Access.FUNCTION)
    for target in methods:
        _write_jump(write, target, Access.BOUND_METHOD)
    write.place(no_jump)


def _write_jump(write: SiteWriter, target: Section, access: Access) -> None:
    otherwise, is_bound = label(), access is not Access.FUNCTION
    write.guard(access, partial(target.push_function, write), otherwise)
    if access is Access.BOUND_METHOD:
        write.unpack_bound_method()
    keep_for_jump(write, target, is_bound, receiver_is_known=access is Access.METHOD)
    parameters, code = target.parameter_writer(write), target.body.code
    shape = write.found.shape and write.found.shape.with_receiver(is_bound)
    placement = shape and place(code, shape)
    if shape and placement:
        parameters.store_defaults(shape, placement.missing)
        parameters.store_arguments(placement)
        _drop_callee(write, is_bound)
        restart(write, target)
    else:
        stars = StarBinding(parameters, write.operands[0], write.keywords, is_bound) if not shape else None
        if stars and stars.is_possible:
            stars.check(uneven := label())
            stars.store()
            if is_bound:
                parameters.store(target.body.parameters[0])
            _drop_callee(write, is_bound)
            restart(write, target)
            write.place(uneven)
        _bind_as_python_does(write, target, is_bound)
        restart(write, target)
    write.place(otherwise)


def _drop_callee(write: SiteWriter, is_bound: bool) -> None:
    """Pop what is left of the pair. A receiver has been stored by now."""
    if is_bound:
        write("POP_TOP")
    else:
        write.drop_pair()


def _bind_as_python_does(write: SiteWriter, target: Section, is_bound: bool) -> None:
    parameters = target.parameter_writer(write)
    parameters.push_binder(partial(write.copy, write.upper) if is_bound else None)
    write.replace(write.callee)
    if is_bound:
        write("PUSH_NULL")
        write.replace(write.null)
    write.make_call()
    keep_bound_arguments(write, target)
    parameters.store_bound()


def restart(write: SiteWriter, target: Section, depth: int = 0, start: Instruction | None = None) -> None:
    """Leave the frame as a new call would find it, and jump. The parameters are in place.

    A counted loop keeps its own iterator, `depth` deep, and has a `start` of its own.
    """
    body = write.body
    write.pop_to(depth)
    stale = body.maybe_bound(write.call_instruction) + (body.presets if target is not write.section else [])
    for slot in dict.fromkeys(stale):
        if slot not in target.body.parameters:
            write.unbind(slot)
    for slot in dict.fromkeys(body.cells + target.body.cells):
        if slot not in target.body.parameters:
            write.renew_cell(slot)
    if write.found.call.dropped and write.layout.marks_dropping:
        write.assign(DROPPED, True)
    write("JUMP", start or target.start)
