"""Writing the code that keeps what an eliminated call leaves behind.

    at a jump:                                      where a step passes through a copy:
        if <all at risk are numbers>: skip              if type(result) is Step:
        if trail is None: trail = [None]                    result += <the variables>
        elif jumps >= pace.interval: <hand over>            return result
        trail += <the variables>

`analysis/leftovers.py` says which variables, and `lifetimes/` what becomes of them.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tco.analysis.leftovers import Leftovers
from tco.assembler import versions
from tco.assembler.instructions import Instruction, Slot, label
from tco.assembler.writer import Handle, StackWriter
from tco.tailcalls.bytecode.layout import DROPPED, JUMPS, TRAIL, Section, SiteWriter
from tco.tailcalls.lifetimes.window import Pace
from tco.tailcalls.runtime.steps import Step

_MOST_TESTED = 6
"""With more variables at risk than this, they are kept without a test for numbers."""


def leftovers_at(write: SiteWriter, passed_on: Collection[str]) -> Leftovers:
    body = write.body
    bound = {slot.name for slot in (*body.maybe_bound(write.at), *body.cells)}
    return write.section.variables.leftovers(bound, passed_on)


def keep_for_jump(write: SiteWriter, target: Section, is_bound: bool, receiver_is_known: bool = True) -> None:
    """Add to the trail what the frame holds, before a jump overwrites it."""
    site = write.site if receiver_is_known else write.site._replace(receiver=None)
    leftovers = leftovers_at(write, write.section.variables.safe_in(target.variables, site, is_bound))
    on_stack = write.iterators[::-1]
    if _keeps_star_arguments(write, target):
        on_stack += write.operands[:1] if write.keywords is None else write.operands
    if not leftovers.at_risk and not on_stack:
        return
    layout = write.layout
    pace = layout.pace = layout.pace or Pace(layout.first.body.code.co_qualname)
    has_trail, append, done = label(), label(), label()
    if not on_stack:
        _skip_numbers(write, leftovers, done)
    write.variable(TRAIL)
    write("POP_JUMP_IF_NOT_NONE", has_trail)
    write.constant(None)
    write("BUILD_LIST", 1)
    write("STORE_FAST", TRAIL)
    write("JUMP", append)

    write.place(has_trail)
    write.variable(JUMPS)
    write.constant(pace, "interval")
    write.jump_unless("a >= b", append)
    with write.calling(pace, "hand_over"):
        write.variable(TRAIL)
        write.variable(JUMPS)
    write("POP_TOP")
    write.assign(JUMPS, 0)
    for slot in map(Slot, sorted(write.section.variables.unread)):
        with write.calling(pace, "lightened"):
            write.take(slot)
            write("BUILD_LIST", 1)
        write("STORE_FAST", slot)

    write.place(append)
    write.variable(TRAIL)
    _append_variables(write, leftovers.variables[::-1])
    _append_values(write, on_stack)
    write("POP_TOP")
    write.variable(JUMPS)
    write.constant(1)
    write.operator("a + b")
    write("STORE_FAST", JUMPS)
    write.place(done)


def keep_bound_arguments(write: SiteWriter, target: Section) -> None:
    """Add to the trail the values on top, which a call with `*` has bound. An iterator no longer holds them."""
    if _keeps_star_arguments(write, target):  # So `keep_for_jump` has made the trail.
        bound = write.top
        write.variable(TRAIL)
        _append_values(write, [bound])
        write("POP_TOP")


def _keeps_star_arguments(write: SiteWriter, target: Section) -> bool:
    """Whether a call has `*` or `**`, whose arguments Python would hold even once the callee had rebound them."""
    return not write.site.shape and target.variables.rebinds_a_parameter


def pass_step_up(write: SiteWriter, passed_on: Collection[str]) -> None:
    """After a direct call: if its result is a step, give that what the frame holds, and return it."""
    layout, leftovers, result = write.layout, leftovers_at(write, passed_on), write.top
    keeps_own = bool(leftovers.at_risk or write.iterators)
    may_drop = write.found.call.dropped or layout.marks_dropping
    if not (keeps_own or may_drop or layout.pace or layout.held):
        return
    is_a_result = label()
    write.jump_unless_type(result, Step, is_a_result)
    if keeps_own:
        _skip_numbers(write, leftovers, kept := label())
        _append_values(write, write.iterators)
        _append_variables(write, leftovers.variables)
        write.place(kept)
    if layout.pace:
        _inherit_trail(write, result)
    for slot in layout.held:
        _append_variable(write, slot, is_bound=True)
    if may_drop:
        _mark_dropped(write, result)
    write.swap(Handle(0))
    write.pop_to(1)
    write("RETURN_VALUE")
    write.place(is_a_result)


def start_trail(write: StackWriter) -> None:
    write.assign(TRAIL, None)
    write.assign(JUMPS, 0)


def end_before_trail(write: StackWriter, section: Section, at: Instruction, signature: list[Slot]) -> None:
    """At a return, see that the last call's variables end before those of the calls before it.

    A frame releases its slots in their order, and the trail's can be put after all but the signature's or the cells'.
    So those move onto the trail.
    """
    body = section.body
    if versions.RELEASES_LAST_FIRST:
        own = [*body.maybe_bound(at), *body.cells]
        late = [slot for slot in signature if slot in own and slot.name not in section.variables.numbers]
    else:
        late = [cell for cell in reversed(body.cells) if cell.name not in body.code.co_varnames]
    if not late:
        return
    write.variable(TRAIL)
    write("POP_JUMP_IF_NONE", done := label())
    write.variable(TRAIL)
    for slot in late:
        _append_variable(write, slot, body.is_bound(slot, at))
    write("POP_TOP")
    for slot in late:
        if slot in body.cells:
            write.renew_cell(slot)
        else:
            write.unbind(slot)
    write.place(done)


def _skip_numbers(write: SiteWriter, leftovers: Leftovers, target: Instruction) -> None:
    """Jump if each variable at risk holds an `int` or a `float`."""
    body, slots = write.body, [*map(Slot, leftovers.at_risk)]
    is_testable = all(slot not in body.cells and body.is_bound(slot, write.at) for slot in slots)
    if write.iterators or len(slots) > _MOST_TESTED or not is_testable or not leftovers.may_be_numbers:
        return
    is_an_object = label()
    for slot in slots:
        is_a_number = label()
        with write.calling(type):
            write.variable(slot)
        write.jump_if_is(int, is_a_number)
        with write.calling(type):
            write.variable(slot)
        write.jump_unless_is(float, is_an_object)
        write.place(is_a_number)
    write("JUMP", target)
    write.place(is_an_object)


def _append_values(write: StackWriter, values: Sequence[Handle]) -> None:
    """Add some values to the list on top of the stack."""
    for value in values:
        write.copy(value)
        write("LIST_APPEND", 1)


def _append_variables(write: SiteWriter, names: Sequence[str]) -> None:
    for slot in map(Slot, names):
        _append_variable(write, slot, write.body.is_bound(slot, write.at))


def _append_variable(write: StackWriter, slot: Slot, is_bound: bool) -> None:
    """Add what a slot holds to the list on top of the stack. For a captured variable, that is its cell."""
    if is_bound:
        write.variable(slot)
        write("LIST_APPEND", 1)
        return
    with write.if_bound(slot):
        write("LIST_APPEND", 1)


def _inherit_trail(write: StackWriter, step: Handle) -> None:
    write.variable(TRAIL)
    write("POP_JUMP_IF_NONE", done := label())
    with write.calling(Step.inherit):
        write.copy(step)
        write.variable(TRAIL)
        write.variable(JUMPS)
    write("POP_TOP")
    write.place(done)


def _mark_dropped(write: SiteWriter, step: Handle) -> None:
    done = label()
    if not write.found.call.dropped:
        write.variable(DROPPED)
        write("POP_JUMP_IF_FALSE", done)
    write.constant(True)
    write.copy(step)
    write("STORE_ATTR", "is_dropped")
    write.place(done)
