"""Any other tail call decides at run time between an ordinary call and a step of the trampoline loop.

    return table[key](n)     =>     callee, arguments = table[key], (n,)
                                    step = <the site's step for callee>
                                    if step is None:
                                        return callee(*arguments)
                                    <as first_step.py writes it>                # in an entry
                                    run[:2] = step, arguments; return run       # in a step

All its jumps go forward, so a debugger sees the line once.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType, MethodType

from tco.assembler import versions
from tco.assembler.instructions import Instruction, label
from tco.tailcalls.bytecode.first_step import write_first_step
from tco.tailcalls.bytecode.operands import DROPPED, HELD, RUN, SPARE, CallWriter
from tco.tailcalls.runtime.sites import Site


def write_call(write: CallWriter, site: Site, in_step: bool, write_jumps: Callable[[bool], None] | None) -> None:
    """`write_jumps(bound)` writes the guarded jumps for a plain callee, or for a bound method.

    Without it, the call is one that is seldom reached, and gets the shortest code.
    """
    unknown, direct, bounce, ordinary = (label() for _ in range(4))
    is_simple = site.takes_arguments_as_they_stand
    if write_jumps:
        write_jumps(False)
    _if_last_ordinary(write, site, ordinary)
    if write_jumps:
        _consult_caches(write, site, write_jumps, unknown, direct, bounce, ordinary)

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
        _pack(write, write.operands)

    write.place(bounce)
    if in_step:
        _return_to_loop(write)
    else:
        write_first_step(write)
        write("JUMP", write.body.label_after(write.like))
    write.place(ordinary, write.like)


def _consult_caches(
    write: CallWriter,
    site: Site,
    write_jumps: Callable[[bool], None],
    unknown: Instruction,
    direct: Instruction,
    bounce: Instruction,
    ordinary: Instruction,
) -> None:
    """Types are compared first, so that no `__hash__`, `__eq__` or `__getattr__` of the user's can run."""
    function, method = label(), label()
    is_simple = site.takes_arguments_as_they_stand
    is_name = str(
        write.found.call.callee
    ).isidentifier()  # A bound method in a variable is too rare to pay for more code.
    _type_of_callee(write)
    write("STORE_FAST", HELD)
    write("LOAD_FAST", HELD)
    write.jump_if_is(FunctionType, True, function)
    write("LOAD_FAST", HELD)
    write.jump_if_is(MethodType, True, unknown if is_name else method)
    write("LOAD_CONST", site)
    write("LOAD_ATTR", "ordinary")
    write("POP_JUMP_IF_NOT_NONE", ordinary)
    write("JUMP", unknown)

    if not is_name:
        write.place(method)
        write_jumps(True)
        _if_last_ordinary(write, site, ordinary, "__func__")
        _type_of_callee(write, "__func__")
        write.jump_if_is(FunctionType, False, ordinary)
        _look_up(write, site, "methods", ordinary)
        if is_simple:
            write.jump_if_is(False, True, unknown)
            _pack_with_receiver(write)
        else:
            write("POP_TOP")
        write("JUMP", bounce if is_simple else unknown)

    write.place(function)
    _look_up(write, site, "functions", ordinary)
    write.jump_if_is(False, False, direct if is_simple else unknown)
    if site.shares:
        _look_up(write, site, "closures", ordinary)
        write.jump_if_is(False, True, unknown)
        write("LOAD_FAST", HELD)
        write("LOAD_ATTR", "globals")
        write.copy_callee(1, "__globals__")
        write("IS_OP")
        write("POP_JUMP_IF_FALSE", unknown)
        write.copy_callee()
        _pack(write, write.operands + 1)
        write("JUMP", bounce)


def _if_last_ordinary(write: CallWriter, site: Site, ordinary: Instruction, attribute: str = "") -> None:
    write.copy_callee(0, attribute)
    write("LOAD_CONST", site)
    write("LOAD_ATTR", "ordinary")
    write("IS_OP")
    write("POP_JUMP_IF_TRUE", ordinary)


def _pack(write: CallWriter, count: int) -> None:
    """Leave a tuple of the top values in the call's place."""
    write("BUILD_TUPLE", count)
    write("SWAP", 3)
    write.drop_half(upper=False)
    write.drop_half(upper=True)


def _type_of_callee(write: CallWriter, attribute: str = "") -> None:
    versions.start_call(write, type)
    write.copy_callee(2, attribute)
    write.call(1)


def _look_up(write: CallWriter, site: Site, cache: str, ordinary: Instruction) -> None:
    """Leave the step, or False if the callee is not in the cache."""
    write("LOAD_CONST", site)
    write("LOAD_ATTR", cache)
    write("LOAD_METHOD", "get")
    if cache == "closures":
        versions.start_call(write, id)
        write.copy_callee(4, "__code__")
        write.call(1)
    else:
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
