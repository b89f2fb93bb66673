"""Looking at what an eliminated call leaves behind. `runtime/lifetimes.py` says for what."""

from __future__ import annotations

import ast
import sys
from collections.abc import Collection
from typing import NamedTuple

from tco.analysis.ownership import Ownership, first_value, loan
from tco.core.verdicts import Span
from tco.tailcalls.ast.templates import NOWHERE, Templates, variable
from tco.tailcalls.runtime.lifetimes import Addressed, first_of_walk, observable

_APPEND_IF_BOUND = """
    try:
        _at_risk.append(NAME)
    except UNBOUND:
        pass
"""
_HOLD = """
    if HELD is None:
        try:
            TARGET = NAME if COUNT((NAME,)[0]) > 2 else FIRST(NAME)
        except UNBOUND:
            TARGET = ()
"""


class AtRisk(NamedTuple):
    """What may end with the frame at one tail call."""

    write: Templates
    at: Span
    ownership: Ownership
    loops: list[str]
    """The hidden variables that hold what open loops iterate over."""
    variables: list[str]
    passed: list[str]
    """The other fresh variables."""
    surely_bound: Collection[str]

    def __bool__(self) -> bool:
        return bool(self.loops or self.variables)

    def look(self) -> list[ast.stmt]:
        """Set `_is_observable`."""
        template = "_is_observable = not not OBSERVABLE(_at_risk); del _at_risk"
        return self._list(self.loops + self.variables) + self.write.statements(template, self.at, OBSERVABLE=observable)

    def keep(self) -> list[ast.stmt]:
        """Hand over to the step in `_value`."""
        loops = [variable(name, self.at) for name in self.loops]
        last = [name for name in self.variables if name in self.ownership.closure or self.ownership.is_borrowed(name)]
        statements = self._list([name for name in self.variables if name not in last])
        statements += self.write.statements("_own = _at_risk", self.at) + self._list(last + self.passed)
        template = "_value.keep([LOOPS], _own, _at_risk); del _own, _at_risk"
        return statements + self.write.statements(template, self.at, LOOPS=loops) if self else []

    def _value(self, name: str) -> ast.expr:
        template = "ADDRESSED(NAME)" if name in self.ownership.addressed else "NAME"
        return self.write.expression(template, self.at, NAME=variable(name, self.at), ADDRESSED=Addressed)

    def _list(self, names: list[str]) -> list[ast.stmt]:
        write, at = self.write, self.at
        if all(name in self.surely_bound or name.startswith(".") for name in names):
            return write.statements("_at_risk = [NAMES]", at, NAMES=[*map(self._value, names)])
        appends = [write.statements(_APPEND_IF_BOUND, at, NAME=self._value(name), UNBOUND=NameError) for name in names]
        return write.statements("_at_risk = []", at) + [each for statements in appends for each in statements]


def start_entry(write: Templates, fresh_parameters: list[str], first_arguments: list[str]) -> list[ast.stmt]:
    """At the start of an entry that jumps."""
    # From 3.14 a parameter may be borrowed, and the reference count has to show whether the caller has it too.
    values = {name: variable(name, NOWHERE) for name in fresh_parameters} | dict.fromkeys(
        map(first_value, first_arguments)
    )
    return [each for name, value in values.items() for each in write.assignment(name, value, NOWHERE)]


def hold_first_arguments(write: Templates, names: list[str], at: Span) -> list[ast.stmt]:
    """Before a jump overwrites the parameters."""
    statements = []
    for name in names:
        held = {"HELD": variable(first_value(name), at), "TARGET": variable(first_value(name), at, ast.Store())}
        holes = {"NAME": variable(name, at), "COUNT": sys.getrefcount, "FIRST": first_of_walk, "UNBOUND": NameError}
        statements += write.statements(_HOLD, at, **held, **holes)
    return statements


def record_loans(write: Templates, ownership: Ownership, lent: set[str], at: Span = NOWHERE) -> list[ast.stmt]:
    """Once a call's arguments are in place."""
    values = {loan(name): variable(name, at) if name in lent else None for name in sorted(ownership.loans)}
    return [each for name, value in values.items() for each in write.assignment(name, value, at)]
