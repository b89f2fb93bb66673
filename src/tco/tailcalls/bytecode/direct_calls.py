"""A private copy calls the next one directly, if it has fuel and finds that one in a table.

    return code[pc](code, pc + 1)     =>    callee = code[pc]
                                            if fuel > 0 and type(callee) is FunctionType:
                                                return table[callee](code, pc + 1, callee, fuel - 1)
                                            <the slow path, which a KeyError leads to as well>

Types are compared first, so that no `__hash__`, `__eq__` or `__getattr__` of the user's can run.
"""

from __future__ import annotations

from types import FunctionType, MethodType

from tco.analysis.ownership import loan
from tco.assembler import versions
from tco.assembler.instructions import Instruction, Slot, label
from tco.core.resolution import plainer_callable
from tco.tailcalls.bytecode.jumps import has_keywords
from tco.tailcalls.bytecode.layout import CALLEE, FUEL, SPARE
from tco.tailcalls.bytecode.lifetimes import AtRisk
from tco.tailcalls.bytecode.operands import CallWriter
from tco.tailcalls.runtime.plans import Access, Convention, InlineCache
from tco.tailcalls.runtime.sites import Conventions
from tco.tailcalls.runtime.steps import NO_FUEL
from tco.tailcalls.runtime.tracebacks import RELEASED


def write_direct_calls(write: CallWriter, cache: InlineCache, conventions: Conventions, onward: Instruction) -> None:
    """Make the call and go `onward` with its result. Or else go on, with the stack as it was."""
    slow, observable = label(), label()
    write("LOAD_FAST", FUEL)
    write("LOAD_CONST", 0)
    write(*versions.operator("a > b"))
    write("POP_JUMP_IF_FALSE", slow)
    at_risk = AtRisk(write, passes_receiver=Access.METHOD in cache.accesses)
    for access in sorted(cache.accesses, key=lambda each: each.value):
        otherwise = label()
        if access is Access.INSTANCE:
            write.apply(plainer_callable, write.callee)
            write.put(write.callee)
            access = Access.BOUND_METHOD
        _expect(write, access, cache.by_code, otherwise)
        at_risk.jump_if_observable(observable)
        _find_copy(
            write, access, conventions.function if access is Access.FUNCTION else conventions.method, cache, slow
        )
        _call_copy(write, access)
        returns_at_once = write.body.flow.next[write.like].op == "RETURN_VALUE" and not write.layout.marks_dropping
        write("RETURN_VALUE") if returns_at_once else write("JUMP", onward)
        write.land(otherwise)
    if at_risk:
        write("JUMP", slow)
        write.place(observable)
        write.assign(FUEL, NO_FUEL)
    write.place(slow)


def _expect(write: CallWriter, access: Access, by_code: bool, otherwise: Instruction) -> None:
    if access is Access.METHOD:
        write.expect_receiver(otherwise)
        if by_code:  # Whatever else a method load leaves there is a built-in descriptor, which is safe to hash.
            write.jump_unless_type(write.lower, FunctionType, otherwise)
    elif access is Access.FUNCTION:
        write.jump_unless_type(write.callee, FunctionType, otherwise)
    else:
        write.jump_unless_type(write.callee, MethodType, otherwise)
        write.jump_unless_type(write.callee, FunctionType, otherwise, "__func__")


def _find_copy(
    write: CallWriter, access: Access, convention: Convention, cache: InlineCache, miss: Instruction
) -> None:
    def push_function(over: int, *attributes: str) -> None:
        write("COPY", over + (write.lower if access is Access.METHOD else write.callee))
        for attribute in ("__func__",) * (access is Access.BOUND_METHOD) + attributes:
            write("LOAD_ATTR", attribute)

    write("LOAD_DEREF", write.layout.table(convention, cache.by_code))
    if cache.by_code:
        with write.calling(id, 1):
            push_function(3, "__code__")
    else:
        push_function(1)
    with write.or_else(miss):
        write(*versions.operator("a[b]"))
    if cache.by_code:  # One code may be run with other globals.
        write("COPY", 1)
        write("LOAD_ATTR", "__globals__")
        push_function(2, "__globals__")
        write("IS_OP")
        write("POP_JUMP_IF_TRUE", found := label())
        write("POP_TOP")
        write("JUMP", miss)
        write.place(found)


def _call_copy(write: CallWriter, access: Access) -> None:
    """The copy is on top of the stack. It takes the function's place, and the function becomes an argument."""
    count = write.operands
    if access is Access.BOUND_METHOD:
        write.copy_callee(1)
        write("STORE_FAST", CALLEE)
        write.put(write.lower)
        write("LOAD_FAST", CALLEE)
        write("LOAD_ATTR", "__self__")
        write.put(write.upper)
        write("LOAD_FAST", CALLEE)
        write("LOAD_ATTR", "__func__")
        write.unbind(CALLEE)
    else:
        write("SWAP", 1 + (write.lower if access is Access.METHOD else write.callee))
    if not write.found.shape and count == 2 and not has_keywords(write):
        write("SWAP", 2)
        write("STORE_FAST", SPARE)
        count = 1
    write("LOAD_FAST", FUEL)
    write("LOAD_CONST", 1)
    write(*versions.operator("a - b"))
    _release_variables(write)
    write.call(count + 2)


def _release_variables(write: CallWriter) -> None:
    """The frame stays until the next unwinding, and must not keep two dozen large values alive until then."""
    body, ownership = write.body, write.section.ownership
    large = {*ownership.fresh, *ownership.left_behind(write.site)}
    for slot in [*body.maybe_bound(write.like), *(Slot(loan(each)) for each in sorted(ownership.loans)), *body.cells]:
        if slot.name in large and slot in body.cells:
            write.renew_cell(slot)
            write("LOAD_CONST", RELEASED)
            write("STORE_DEREF", slot)
        elif slot.name in large:
            write.assign(slot, RELEASED)
