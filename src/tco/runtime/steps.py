"""The private copy of a function that the trampoline loop runs."""

from __future__ import annotations

from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from tco.calls import Refusal
from tco.runtime.caches import empty_caches, keep_until_collection
from tco.runtime.history import record
from tco.runtime.partners import fused_group
from tco.runtime.plans import Group, Member, Plan

Run = list[Any]
"""A trampoline's state: the next `Step`, its parameters (None once taken), and whether to drop the result."""


class Step:
    __slots__ = ("checked", "copy", "globals", "history", "plan", "sources")

    copy: Callable[[Run], Any]
    checked: object
    """The run for which it was last prepared, or None if it needs no preparing."""
    sources: list[tuple[FunctionType, CodeType | None]]
    """The function that it stands for and any that are fused with it, each with the code that was copied."""
    plan: Plan
    history: int
    globals: dict[str, Any]

    def is_current(self) -> bool:
        """Debuggers and reloaders assign to `__code__`."""
        return all(function.__code__ is code for function, code in self.sources)

    def prepare(self, run: Run) -> Callable[[Run], Any]:
        """What to call for this step. Reading `__code__` is slow, so it is done once in a run."""
        self.checked = ()
        if self.history:
            record(run, self.plan.code, self.history)
        elif self.is_current():
            self.checked = run
        elif self.plan.arity >= 0:
            empty_caches()
            function, arguments, run[1] = self.sources[0][0], run[1], None
            return lambda _: function(*arguments)
        return self.copy


_steps: dict[FunctionType, Step] = {}


def step_for(function: FunctionType, plan: Plan, history: int) -> Step:
    """Raises `Refusal` if no backend can make one."""
    if plan.lone_step and not plan.lasting and not history:  # The path of each continuation.
        code, jumps = plan.lone_step
        closure = (*(function.__closure__ or ()), CellType(function)) if jumps else function.__closure__
        step = Step()
        step.copy = FunctionType(code, function.__globals__, None, None, closure)
        step.checked = None
        return step
    known = None if history else _steps.get(function)
    if known and known.is_current():
        return known

    plan.check()
    group, functions = (Group((Member(plan),)), [function]) if history else _group_of(function, plan)
    try:
        code = group.members[0].plan.step(group, history)
    except Refusal:
        group, functions = Group((Member(plan),)), [function]
        code = plan.options.attempt(plan.code, lambda other: other.step(Group((Member(other),)), history))
    cells = [
        (each.__closure__ or ())[: len(member.plan.code.co_freevars)]
        for each, member in zip(functions, group.members, strict=True)
    ]
    if group.has_jumps:
        cells.insert(1, tuple(map(CellType, functions)))
    if not history and not plan.fuses and len(cells[0]) == len(function.__closure__ or ()):
        plan.lone_step = code, group.has_jumps

    step = Step()
    step.copy = FunctionType(code, function.__globals__, None, None, sum(cells, ()))
    # With `history` no code matches, so that each call is prepared, and so recorded.
    step.sources = [(each, None if history else each.__code__) for each in dict.fromkeys([function, *functions])]
    step.plan, step.history = plan, history
    step.checked = () if plan.lasting or history else None
    if plan.lasting and not history:
        keep_until_collection(_steps, function, step)
    return step


def shared_step(function: FunctionType, plan: Plan) -> Step | None:
    """One step for every closure with this function's code and globals. It takes the closure as a last parameter."""
    code = plan.shared_step
    if code is None:
        return None
    step = Step()
    step.copy = FunctionType(code, function.__globals__, None, None, (CellType(),) * len(code.co_freevars))
    step.checked, step.globals = None, function.__globals__
    return step


def _group_of(function: FunctionType, plan: Plan) -> tuple[Group, list[FunctionType]]:
    alone = plan.alone(), [function]
    if not plan.fuses:
        return alone
    fused = fused_group(function, plan)
    plan.fuses = fused is not None and fused != alone
    plan.lasting |= plan.fuses  # A function on a cycle waits for the collector anyway.
    return fused or alone
