"""Any other tail call decides at run time between an ordinary call and a step of the trampoline loop.

    return table[key](n)     =>     callee, arguments = table[key], (n,)
                                    step = <the site's step for callee>
                                    if step is None:
                                        return callee(*arguments)
                                    return drive([step, arguments, False])      # in an entry
                                    run[:2] = step, arguments; return run       # in a step

All its jumps go forward, so a debugger sees the line once.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType, MethodType

from tco.bytecode import versions
from tco.bytecode.instructions import Instruction, label
from tco.bytecode.operands import DROPPED, HELD, RUN, SPARE, CallWriter
from tco.runtime.loop import delegate, drive
from tco.runtime.sites import Site


def write_call(write: CallWriter, site: Site, in_step: bool, write_jumps: Callable[[bool], None]) -> None:
    """`write_jumps(bound)` writes the guarded jumps for a plain callee, or for a bound method."""
    function, unknown, direct, bounce, ordinary, done = (label() for _ in range(6))
    is_simple = write.shape is not None and not write.shape.keywords
    write_jumps(False)

    # Types are compared first, so that no `__hash__`, `__eq__` or `__getattr__` of the user's can run.
    _type_of_callee(write)
    write("STORE_FAST", HELD)
    write("LOAD_FAST", HELD)
    write.jump_if_is(FunctionType, True, function)
    write("LOAD_FAST", HELD)
    write.jump_if_is(MethodType, False, ordinary)
    write_jumps(True)
    if write.found.call.callee.isidentifier():
        write("JUMP", unknown)  # A bound method in a variable is too rare to pay for more code.
    else:
        _type_of_callee(write, "__func__")
        write.jump_if_is(FunctionType, False, ordinary)
        _look_up(write, site, "methods", ordinary)
        write.jump_if_is(False, True, unknown)
        if is_simple:
            _pack_with_receiver(write)
        write("JUMP", bounce if is_simple else unknown)

    write.place(function)
    _look_up(write, site, "functions", ordinary)
    write.jump_if_is(False, False, direct if is_simple else unknown)

    write.place(unknown)
    write("LOAD_CONST", site)
    write("LOAD_METHOD", "resolve")
    write.copy_callee(2)
    write.call(1)
    _hold_unless_none(write, ordinary)
    write("UNPACK_SEQUENCE", 2)
    write("STORE_FAST", HELD)
    if is_simple:
        write("STORE_FAST", SPARE)
        write("LOAD_FAST", SPARE)
        write("POP_JUMP_IF_NONE", direct)
        write("LOAD_FAST", SPARE)
    write.call_instead()
    if is_simple:
        write("JUMP", bounce)
        write.place(direct)
        write("BUILD_TUPLE", write.operands)
        write("SWAP", 3)
        write.drop_half(upper=False)
        write.drop_half(upper=True)

    write.place(bounce)
    if in_step:
        _return_to_loop(write)
    else:
        _start_loop(write)
        write("JUMP", done)
    write.place(ordinary, write.like, done)


def _type_of_callee(write: CallWriter, attribute: str = "") -> None:
    versions.start_call(write, type)
    write.copy_callee(2, attribute)
    write.call(1)


def _look_up(write: CallWriter, site: Site, cache: str, ordinary: Instruction) -> None:
    """Leave the step, or False if the callee is not in the cache."""
    write("LOAD_CONST", site)
    write("LOAD_ATTR", cache)
    write("LOAD_METHOD", "get")
    write.copy_callee(2, "__func__" if cache == "methods" else "")
    write("LOAD_CONST", False)
    write.call(2)
    _hold_unless_none(write, ordinary)


def _hold_unless_none(write: CallWriter, ordinary: Instruction) -> None:
    write("STORE_FAST", HELD)
    write("LOAD_FAST", HELD)
    write("POP_JUMP_IF_NONE", ordinary)
    write("LOAD_FAST", HELD)


def _pack_with_receiver(write: CallWriter) -> None:
    write.copy_callee(attribute="__self__")
    write("SWAP", write.operands + 2)
    write.drop_half(upper=True)
    write("BUILD_TUPLE", write.operands + 1)
    write("SWAP", 2)
    write.drop_half(upper=False)


def _return_to_loop(write: CallWriter) -> None:
    def store_in_run(index: int) -> None:
        write("LOAD_FAST", RUN)
        write("LOAD_CONST", index)
        write("STORE_SUBSCR")

    store_in_run(1)
    write("LOAD_FAST", HELD)
    store_in_run(0)
    if write.found.call.dropped:
        write("LOAD_CONST", True)
        store_in_run(2)
    elif write.body.marks_dropping:
        kept = label()
        write("LOAD_FAST", DROPPED)
        write("POP_JUMP_IF_FALSE", kept)
        write("LOAD_CONST", True)
        store_in_run(2)
        write.place(kept)
    write.drop_iterators()
    write("LOAD_FAST", RUN)
    write("RETURN_VALUE")


def _start_loop(write: CallWriter) -> None:
    """This frame stays under the loop, so it lets go of its variables first."""
    write("LOAD_FAST", HELD)
    write("SWAP", 2)
    write("LOAD_CONST", False)
    write("BUILD_LIST", 3)
    write("STORE_FAST", HELD)
    for slot in SPARE, *write.body.maybe_bound(write.like):
        write.unbind(slot)
    for slot in write.body.cells:
        write.renew_cell(slot)
    versions.start_call(write, delegate if write.found.call.delegated else drive)
    write("LOAD_FAST", HELD)
    write.call(1)
