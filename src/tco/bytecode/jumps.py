"""Tail calls to a member of the group become guarded jumps.

    return go(n - 1, total)     =>      if go is <member>:
                                            n = n - 1
                                            goto <its start>
                                        <the call, as trampolines.py writes it>

The guard here comes after the arguments, which suits any call. `lanes.py` has a quicker form for the usual ones.
"""

from __future__ import annotations

from collections.abc import Collection
from types import MethodType

from tco.bytecode import versions
from tco.bytecode.body import Body
from tco.bytecode.instructions import Instruction, Slot, label
from tco.bytecode.operands import DROPPED, HELD, SPARE, CallWriter, member_slot
from tco.runtime.binding import CO_VARARGS, CO_VARKEYWORDS, Binder, Placement, parameters, place


def write_jump(write: CallWriter, target: Body, number: int, bound: bool) -> None:
    """Jump if the callee is member `number`, or a method bound to it. Otherwise go on, with the stack as it was."""
    shape, code = write.shape, target.code
    placement = place(code, shape._replace(positional=shape.positional + bound)) if shape else None
    if shape and not placement and not code.co_flags & (CO_VARARGS | CO_VARKEYWORDS):
        return  # This call can't be right for that function.
    otherwise = label()
    write.copy_callee(attribute="__func__" if bound else "")
    write.unless_member(number, otherwise)
    if placement and code.co_argcount >= bound:
        _store_defaults(write, target, number, placement.missing, otherwise)
        store_arguments(write, target, placement._replace(receivers=placement.receivers[bound:]))
        if bound:
            write.copy_callee(-write.operands, "__self__")
            _store(write, target, target.parameters[0])
        write.drop_half(upper=True)
        write.drop_half(upper=False)
    else:
        _store_as_python_binds(write, target, number, bound)
    restart(write, target)
    write.place(otherwise)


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
    write("STORE_FAST", parameter)
    if parameter in target.cells:
        write("MAKE_CELL", parameter)


def _store_defaults(write: CallWriter, target: Body, number: int, missing: list[str], lacking: Instruction) -> None:
    """Defaults are read at each call, since they can be assigned to. Nothing is stored unless all are there."""
    positional = target.code.co_varnames[: target.code.co_argcount]
    from_end = {name: positional.index(name) - len(positional) for name in missing if name in positional}
    by_name = [name for name in missing if name not in positional]
    for wanted, attribute, slot in (from_end, "__defaults__", HELD), (by_name, "__kwdefaults__", SPARE):
        if wanted:
            write("LOAD_DEREF", member_slot(number))
            write("LOAD_ATTR", attribute)
            write("STORE_FAST", slot)
            write("LOAD_FAST", slot)
            write("POP_JUMP_IF_NONE", lacking)
    if from_end:
        versions.start_call(write, len)
        write("LOAD_FAST", HELD)
        write.call(1)
        write("LOAD_CONST", -min(from_end.values()))
        write(*versions.operator("a < b"))
        write("POP_JUMP_IF_TRUE", lacking)
    for name in by_name:
        write("LOAD_CONST", name)
        write("LOAD_FAST", SPARE)
        write("CONTAINS_OP")
        write("POP_JUMP_IF_FALSE", lacking)
    for name in missing:
        write("LOAD_FAST", HELD if name in from_end else SPARE)
        write("LOAD_CONST", from_end.get(name, name))
        write(*versions.operator("a[b]"))
        _store(write, target, target.slot(name))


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
