"""Tail calls to a member of the group become guarded jumps.

    return go(n - 1, total)     =>      if go is <member>:
                                            n = n - 1
                                            goto <its start>
                                        <the call, as trampolines.py writes it>

The guard here comes after the arguments, which suits any call. `lanes.py` has a quicker form for the usual ones.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import groupby
from types import CodeType, MethodType

from tco.assembler import versions
from tco.assembler.instructions import Handler, Slot, label
from tco.core.binding import Binder, Placement, parameters, place
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.operands import DROPPED, CallWriter, member_slot
from tco.tailcalls.bytecode.stars import check_stars, spread_stars


def write_jump(write: CallWriter, target: Body, number: int, bound: bool) -> None:
    """Jump if the callee is member `number`, or a method bound to it. Otherwise go on, with the stack as it was."""
    shape, code = write.shape, target.code
    placement = place(code, shape._replace(positional=shape.positional + bound)) if shape else None
    if shape and not placement and not code.co_flags & (CO_VARARGS | CO_VARKEYWORDS):
        return  # This call can't be right for that function.
    otherwise, failed = label(), label()
    # Only a wrong call fails to bind. It is then made for real, to raise Python's own error.
    if_wrong = Handler(failed, len(write.body.flow.stacks[write.like]), push_lasti=False)
    first = len(write.instructions)
    write.copy_callee(attribute="__func__" if bound else "")
    write.if_member(number, False, otherwise)
    if placement and code.co_argcount >= bound:
        with write.under(if_wrong):
            _load_defaults(write, code, number, placement.missing)
        for name in reversed(placement.missing):
            _store(write, target, target.slot(name))
        store_arguments(write, target, placement._replace(receivers=placement.receivers[bound:]))
        _finish_binding(write, target, bound)
    else:
        if not shape and not code.co_kwonlyargcount and code.co_argcount >= bound:
            uneven = label()
            with write.under(if_wrong):
                check_stars(write, code, bound, uneven)
            for parameter in spread_stars(write, code, bound):
                _store(write, target, target.slot(parameter))
            _finish_binding(write, target, bound)
            write.place(uneven)
        _store_as_python_binds(write, target, number, bound)
        restart(write, target)
    if any(each.handler is if_wrong for each in write.instructions[first:]):
        write.place(failed)
        write("LOAD_CONST", (TypeError, LookupError))
        write("CHECK_EXC_MATCH")
        write("POP_JUMP_IF_TRUE", wrong := label())
        write("RERAISE")
        write.place(wrong)
        write("POP_TOP")
    write.place(otherwise)


def _finish_binding(write: CallWriter, target: Body, bound: bool) -> None:
    if bound:
        write.copy_callee(-write.operands, "__self__")
        _store(write, target, target.parameters[0])
    write.drop_half(upper=True)
    write.drop_half(upper=False)
    restart(write, target)


def store_arguments(write: CallWriter, target: Body, placement: Placement, unchanged: Collection[str] = ()) -> None:
    """All arguments have been evaluated by now, so none can see another's store."""
    code = target.code
    collectors = iter(parameters(code)[code.co_argcount + code.co_kwonlyargcount :])
    if code.co_flags & CO_VARARGS:
        write("BUILD_TUPLE", placement.surplus)
        _store(write, target, target.slot(next(collectors)))
    if code.co_flags & CO_VARKEYWORDS:
        write("BUILD_MAP", 0)
        _store(write, target, target.slot(next(collectors)))
    for name in reversed(placement.receivers):
        if name not in unchanged:
            _store(write, target, target.slot(name))


def restart(write: CallWriter, target: Body) -> None:
    """Leave the frame as a new call would find it, and jump. The parameters are in place."""
    write.drop_iterators()
    for slot in write.body.maybe_bound(write.like):
        if target.could_notice(slot):
            write.unbind(slot)
    for slot in dict.fromkeys(write.body.cells + target.cells):
        if slot not in target.parameters:
            write.renew_cell(slot)
    if write.found.call.dropped and write.body.marks_dropping:
        write("LOAD_CONST", True)
        write("STORE_FAST", DROPPED)
    write("JUMP", target.start)


def _store(write: CallWriter, target: Body, parameter: Slot) -> None:
    if parameter in target.cells:  # A finaliser must never find a bare value in a cell's slot.
        write.renew_cell(parameter)
    write("STORE_DEREF" if parameter in target.cells else "STORE_FAST", parameter)


def _load_defaults(write: CallWriter, code: CodeType, number: int, missing: list[str]) -> None:
    """Defaults are read at each call, since they can be assigned to."""
    positional = code.co_varnames[: code.co_argcount]
    for by_position, names in groupby(missing, positional.__contains__):
        keys = [positional.index(name) - len(positional) if by_position else name for name in names]
        write("LOAD_DEREF", member_slot(number))
        write("LOAD_ATTR", "__defaults__" if by_position else "__kwdefaults__")
        write.take_apart(keys)


def _store_as_python_binds(write: CallWriter, target: Body, number: int, bound: bool) -> None:
    if bound:
        versions.start_call(write, MethodType)
    write("LOAD_CONST", Binder(target.code))
    write("LOAD_METHOD", "like")
    write("LOAD_DEREF", member_slot(number))
    write.call(1)
    if bound:
        write.copy_callee(3, "__self__")
        write.call(2)
    write.call_instead()
    write("UNPACK_SEQUENCE", len(target.parameters))
    for parameter in target.parameters:
        _store(write, target, parameter)
