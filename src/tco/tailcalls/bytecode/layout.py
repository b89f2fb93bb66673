"""What the parts of one rewrite share: the functions that are laid out in it, and its hidden variables."""

from __future__ import annotations

from tco.analysis.ownership import Ownership
from tco.assembler.instructions import Instruction, Slot, Writer, label
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.runtime import plans
from tco.tailcalls.runtime.plans import Convention, Group, Member

CALLEE, SPARE, STEP, TOKEN, DROPPED = map(Slot, [".callee", ".spare", ".step", ".token", ".dropped"])
FUNCTION, FUEL, LINKER = Slot(plans.FUNCTION), Slot(plans.FUEL), Slot(plans.LINKER, free=True)


class Section:
    """One function's part of the rewritten code.

    Mutable state: the labels that other parts have asked for, and `epilogue`, which follows its statements.
    """

    def __init__(self, layout: Layout, number: int, member: Member, body: Body, ownership: Ownership) -> None:
        self.layout, self.number, self.member, self.body, self.ownership = layout, number, member, body, ownership
        jumps = [site for site in body.tail_calls.values() if site.call.callee in dict(member.jumps)]
        self.first_arguments = [] if layout.convention else ownership.first_arguments_at_risk(jumps)
        self.start = label()
        """Where a jump to this function lands."""
        self.labels_before: dict[Instruction, Instruction] = {}
        self.labels_after: dict[Instruction, Instruction] = {}
        self.epilogue: list[Instruction] = []

    def label_before(self, statement: Instruction) -> Instruction:
        return statement if statement.op == "LABEL" else self.labels_before.setdefault(statement, label())

    def label_after(self, statement: Instruction) -> Instruction:
        return self.labels_after.setdefault(statement, label())

    def load_function(self, write: Writer) -> None:
        """Push the function that this section stands for."""
        if self.layout.serves_any_closure:
            write("LOAD_FAST", FUNCTION)
        else:
            write("LOAD_DEREF", Slot(plans.member_variable(self.number), free=True))


class Layout:
    """Mutable state: `tables`, which gains one for each that a direct call looks in."""

    def __init__(self, group: Group, bodies: list[Body], convention: Convention | None) -> None:
        self.group = group
        self.convention = convention
        """None for an entry."""
        parts = zip(group.members, bodies, group.ownerships(convention.handover if convention else None), strict=True)
        self.sections = [Section(self, number, *each) for number, each in enumerate(parts)]
        self.serves_any_closure = convention is not None and len(bodies) == 1
        self.tables: list[tuple[Convention, bool]] = []
        drops = any(
            site.call.dropped and site.call.callee in dict(member.jumps)
            for member in group.members
            for site in member.plan.tail_calls
        )
        self.marks_dropping = drops and any(body.value_returns for body in bodies)
        """Whether a jump whose result is dropped has to say so, because the group can return something."""

    def table(self, convention: Convention, by_code: bool) -> Slot:
        if (convention, by_code) not in self.tables:
            self.tables.append((convention, by_code))
        return Slot(plans.table_variable(self.tables.index((convention, by_code))), free=True)
