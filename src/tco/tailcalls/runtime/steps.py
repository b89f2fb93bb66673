"""The private copy of a function that the trampoline loop runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

from tco.core.marks import protection_of
from tco.core.verdicts import Refusal
from tco.tailcalls.runtime.caches import empty_caches, keep_until_collection
from tco.tailcalls.runtime.history import record
from tco.tailcalls.runtime.partners import fused_group, members_like
from tco.tailcalls.runtime.plans import Group, Member, Plan

Run = list[Any]
"""A trampoline's state: the next `Step`, its parameters (None once taken), and whether to drop the result."""


class Step:
    __slots__ = ("checked", "copy", "globals", "history", "plan", "sources")

    copy: Callable[[Run], Any]
    checked: object
    """The run for which it was last prepared, or None if it needs no preparing."""
    sources: Sequence[tuple[FunctionType, CodeType | None]]
    """The function that it stands for and any that are fused with it, each with the code that was copied.

    None in place of the code means that every call needs preparing.
    """
    plan: Plan
    history: int
    globals: dict[str, Any]

    def is_current(self) -> bool:
        """Debuggers and reloaders assign to `__code__`."""
        for function, code in self.sources:  # noqa: SIM110 (a generator would treble the time)
            if function.__code__ is not code:
                return False
        return True

    def prepare(self, run: Run) -> Callable[[Run], Any]:
        """What to call for this step. Reading `__code__` is slow, so it is done once in a run."""
        for function, code in self.sources:
            if function.__code__ is not code:
                return self._adapt(run)
        if self.checked is not None:
            self.checked = run
        return self.copy

    def _adapt(self, run: Run) -> Callable[[Run], Any]:
        function = self.sources[0][0]
        if self.history:
            record(run, self.plan.code, self.history)
            return self.copy
        if self.plan.arity < 0:  # Such a step is checked as its arguments are bound.
            return self.copy
        empty_caches()
        arguments, run[1] = run[1], None
        return lambda _: function(*arguments)


_steps: dict[FunctionType, Step] = {}


def step_for(function: FunctionType, plan: Plan, history: int) -> Step:
    """Raises `Refusal` if no backend can make one."""
    if plan.lone_step and not plan.lasting and not history:  # The path of each continuation.
        code, jumps = plan.lone_step
        closure = (*(function.__closure__ or ()), CellType(function)) if jumps else function.__closure__
        step = Step()
        step.copy = FunctionType(code, function.__globals__, None, None, closure)
        step.checked, step.sources = None, ()
        return step
    known = None if history else _steps.get(function)
    if known and known.is_current():
        return known

    group, functions = (Group((Member(plan),)), [function]) if history else _group_of(function, plan)
    for member in group.members:
        member.plan.check()
    try:
        code = group.members[0].plan.step(group, history)
    except Refusal:
        group, functions = Group((Member(plan),)), [function]
        code = plan.options.attempt(plan.code, lambda other: other.step(Group((Member(other),)), history))
    code = _finished(functions, code)
    cells = [
        (each.__closure__ or ())[: len(member.plan.code.co_freevars)]
        for each, member in zip(functions, group.members, strict=True)
    ]
    if group.has_jumps:
        cells.insert(1, tuple(map(CellType, functions)))
    if not history and not plan.fuses and len(functions) == 1 and len(cells[0]) == len(function.__closure__ or ()):
        plan.lone_step = code, group.has_jumps

    step = Step()
    step.copy = FunctionType(code, function.__globals__, None, None, sum(cells, ()))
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
    code = _finished([function], code)
    step = Step()
    step.copy = FunctionType(code, function.__globals__, None, None, (CellType(),) * len(code.co_freevars))
    step.checked, step.sources, step.globals = None, (), function.__globals__
    return step


def _finished(functions: list[FunctionType], code: CodeType) -> CodeType:
    protection = next(filter(None, (protection_of(each.__code__) for each in functions)), None)
    return protection.protect_nested(code) if protection else code


def _group_of(function: FunctionType, plan: Plan) -> tuple[Group, list[FunctionType]]:
    if plan.last_group and (functions := members_like(plan.last_group, function)):
        return plan.last_group, functions
    fused = fused_group(function, plan) if plan.fuses else None
    if fused is None or fused[0] == plan.alone():
        plan.fuses = False
        return plan.alone(), [function]
    plan.last_group, plan.lasting = fused[0], True  # A function on a cycle waits for the collector anyway.
    return fused
