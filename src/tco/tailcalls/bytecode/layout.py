"""What the parts of one rewrite share: the functions that are laid out in it, and its hidden variables."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple, Protocol

from tco.analysis.bytecode_calls import Found
from tco.analysis.leftovers import Variables
from tco.assembler import versions
from tco.assembler.binding import ParameterWriter
from tco.assembler.calls import CallWriter
from tco.assembler.flow import maker
from tco.assembler.instructions import Instruction, Replacements, Slot, label
from tco.assembler.writer import Handle, StackWriter
from tco.core.callees import Callee
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.lifetimes.window import Pace
from tco.tailcalls.runtime import plans
from tco.tailcalls.runtime.forms import Form, Forms, forms_of
from tco.tailcalls.runtime.plans import Convention, Plan, Setting

STEP, TOKEN, DROPPED, TRAIL, JUMPS = map(Slot, [".step", ".token", ".dropped", ".trail", ".jumps"])
FUNCTION, FUEL, LINK = Slot(plans.FUNCTION), Slot(plans.FUEL), Slot(plans.LINK, free=True)

Jumps = tuple[tuple[Callee, int], ...]
"""Callees as written, each with the number of a member that it is likely to be."""


class Guest(Protocol):
    """What keeps a function that runs in another's frame from calling Python code there."""

    def guards(self, section: Section) -> Replacements:
        """New instructions for the calls that are no tail calls."""

    def disguise(self, write: SiteWriter, function: Handle | None = None) -> None:
        """Have a tail call's callee, or the copy of a `function`, called from a frame with the guest's name."""


class Member(NamedTuple):
    """A function to lay out."""

    plan: Plan
    body: Body
    jumps: Jumps = ()
    guest: Guest | None = None


class Section:
    """One function's part of the rewritten code. It gathers the labels that other parts ask for, and an `epilogue`."""

    def __init__(self, layout: Layout, number: int, member: Member) -> None:
        self.layout, self.number = layout, number
        self.plan, self.body, self.jumps, self.guest = member
        self.start = label()
        """Where a jump to this function lands."""
        self.labels_before: dict[Instruction, Instruction] = {}
        self.labels_after: dict[Instruction, Instruction] = {}
        self.epilogue: list[Instruction] = []

    @cached_property
    def variables(self) -> Variables:
        """What the function does with its variables. The layout narrows their `numbers`."""
        return self.body.variables

    def label_before(self, statement: Instruction) -> Instruction:
        return statement if statement.op == "LABEL" else self.labels_before.setdefault(statement, label())

    def label_after(self, statement: Instruction) -> Instruction:
        return self.labels_after.setdefault(statement, label())

    def targets_of(self, callee: Callee) -> list[Section]:
        """The sections that a call may jump to."""
        return [self.layout.sections[number] for written, number in self.jumps if written == callee]

    def push_function(self, write: StackWriter) -> None:
        """Push the function that this section stands for."""
        is_passed = self.layout.is_copy and not self.layout.is_fused
        write.variable(FUNCTION if is_passed else Slot(plans.member_variable(self.number), free=True))

    def parameter_writer(self, write: StackWriter) -> ParameterWriter:
        return ParameterWriter(write, self.body.code, lambda: self.push_function(write))


class Layout:
    """An entry or a copy. Its first section is the host, which lends its name and frame to any others."""

    def __init__(self, members: list[Member], setting: Setting, is_copy: bool, start: int = 0) -> None:
        self.setting, self.is_copy, self.is_fused = setting, is_copy, len(members) > 1
        self.sections = [Section(self, number, member) for number, member in enumerate(members)]
        self.first = self.sections[start]
        self.tables: list[Convention] = []
        self.pace: Pace | None = None
        """The pace of the `TRAIL`. Neither exists until a jump has been written that leaves something behind."""
        self.held: list[Slot] = []
        """Hidden variables that hold what its caller would have."""
        drops = any(
            site.call.dropped and section.targets_of(site.call.callee)
            for section in self.sections
            for site in section.plan.tail_calls
        )
        bodies = [member.body for member in members]
        self.marks_dropping = drops and any(body.may_return_a_value(end) for body in bodies for end in body.returns)
        """Whether a jump whose result is dropped has to say so, because something may be returned."""

    def narrow_numbers(self, given: frozenset[str]) -> frozenset[str]:
        """Leave each section the numbers that only arithmetic supplies. The first call supplies those `given` so.

        Return the others that jumps do supply so. Their first values have to be held.
        """
        jumps = [
            (section, site, target, is_bound)
            for section in self.sections
            for site in section.plan.tail_calls
            for target in section.targets_of(site.call.callee)
            for is_bound in ((False, True) if site.call.callee.attribute else (False,))
            if not site.shape or target.plan.binder.may_accept(site.shape, is_bound)
        ]
        if not jumps and self.is_copy:
            self.first.variables = self.first.variables._replace(numbers=given)
        carriers = {section: section.variables.relayed if self.is_fused else frozenset() for section in self.sections}
        is_settled = False
        while not is_settled:
            is_settled = True
            for section, site, target, is_bound in jumps:
                form = Form(site.shape, disposable=section.variables.disposable(site, carriers[section]))
                form = form.with_receiver(is_lent=False) if is_bound and site.shape else form
                supplied = target.variables.given(form.shape, form.disposable)
                if not target.variables.numbers | carriers[target] <= supplied:
                    target.variables = target.variables._replace(numbers=target.variables.numbers & supplied)
                    carriers[target] &= supplied
                    is_settled = False
        return (self.first.variables.numbers | carriers[self.first]) - given if jumps else frozenset()

    def table(self, convention: Convention) -> Slot:
        if convention not in self.tables:
            self.tables.append(convention)
        return Slot(plans.table_variable(self.tables.index(convention)), free=True)


class SiteWriter(CallWriter):
    """A writer at one tail call."""

    def __init__(self, section: Section, found: Found) -> None:
        stack = section.body.flow.stacks[found.instruction]
        super().__init__(found.instruction, len(stack))
        self.section, self.body, self.layout = section, section.body, section.layout
        self.found, self.site = found, section.body.tail_calls[found]
        self.at = found.instruction
        """The instruction that says which variables are bound."""
        self.may_have_receiver = any(versions.loads_method(load) for load, _ in stack[self.lower])
        self.iterators = [
            Handle(place)
            for place, value in reversed([*enumerate(stack[: self.lower])])
            if (start := maker(value)) and start.op in ("GET_ITER", "GET_AITER") and (start, 0) in value
        ]
        """The iterators of the loops that are open, innermost first."""
        self.keywords: Handle | None = None
        """The dict of a call with `**`."""
        if not found.shape and len(self.operands) == 2 and all(load.op != "PUSH_NULL" for load, _ in stack[-1]):
            self.keywords = self.operands[-1]

    def forms(self) -> Forms:
        """What the call passes to a copy. An entry's frame stays, so only a copy lends anything."""
        shape, has_keywords = self.found.shape, self.keywords is not None
        if not self.layout.is_copy:
            held = (number for number, name in enumerate(self.site.arguments) if name)
            return forms_of(shape, has_keywords, disposable=self.site.computed.union(held))
        variables = self.section.variables
        lent = variables.passed_on(self.site, is_bound=False)
        lends_receiver = 0 in variables.passed_on(self.site, is_bound=True)  # A receiver is the first argument.
        return forms_of(shape, has_keywords, lent, lends_receiver, variables.disposable(self.site))

    def call_copy(self, fuel: Handle) -> Handle:
        """Call the copy that has taken the callee's place, with the function and the fuel that lie on the operands."""
        if not self.found.shape and self.keywords is None and len(self.operands) == 2:
            null = self.operands[-1]  # It stands for the missing `**`.
            self.swap(Handle(fuel - 1))
            self.swap(null)
            self.discard()
        return self.call(self.depth - self.upper - 1)
