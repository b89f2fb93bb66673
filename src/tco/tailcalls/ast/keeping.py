"""Writing the statements that keep what an eliminated call leaves behind, as `bytecode/keeping.py` does."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence

from tco.analysis.leftovers import Leftovers
from tco.assembler.versions import RELEASES_LAST_FIRST
from tco.core.verdicts import Span
from tco.tailcalls.ast.body import Body
from tco.tailcalls.ast.templates import NOWHERE, Templates, located, variable
from tco.tailcalls.lifetimes.window import Pace

_TYPES = {"TYPE": type, "INT": int, "FLOAT": float}
_APPEND_IF_BOUND = """
    try:
        LIST.append(NAME)
    except UNBOUND:
        pass
"""
_AT_A_JUMP = """
    if _trail is None:
        _trail = [None]
    elif _jumps >= PACE.interval:
        PACE.hand_over(_trail, _jumps)
        _jumps = 0
        LIGHTEN
    APPEND
    _jumps = _jumps + 1
"""
_LIGHTEN = """
    _unread, TARGET = [NAME], None
    TARGET = PACE.lightened(_unread)
    del _unread
"""
# A frame releases its slots in their order, and the compiler gives them out as it meets the names.
_TRAIL_AFTER_VARIABLES = """
    _jumps = 0
    if _jumps:
        NAMES = None
    _trail = None
    LOOP
"""
_PARAMETERS_ONTO_TRAIL = """
    _jumps, _trail, _has_failed = 0, None, False
    try:
        LOOP
    except ANY:
        _has_failed = True
        raise
    finally:
        if _trail and not _has_failed:
            APPEND
            NAMES = None
"""


class Keeper:
    """Writes what one rewrite keeps. It has a `pace` once a jump has been written that leaves something behind."""

    def __init__(self, write: Templates, body: Body, has_trail: bool) -> None:
        self._write, self._body, self._has_trail = write, body, has_trail
        self.pace: Pace | None = None

    def at_jump(self, leftovers: Leftovers, loops: list[str], bound: Collection[str], at: Span) -> list[ast.stmt]:
        """The statements that add to the trail what a jump would overwrite.

        `loops` are the variables that hold open loops' iterators, and those in `bound` certainly have values.
        """
        if not leftovers.at_risk and not loops:
            return []
        write = self._write
        self.pace = self.pace or Pace(self._body.code.co_qualname)
        append = self._append("_trail", [*reversed(leftovers.variables), *loops], bound, at)
        lighten = []
        for name in sorted(self._body.variables.unread):
            holes = {"NAME": variable(name, at), "TARGET": variable(name, at, ast.Store()), "PACE": self.pace}
            lighten += write.statements(_LIGHTEN, at, **holes)
        statements = write.statements(_AT_A_JUMP, at, PACE=self.pace, APPEND=append, LIGHTEN=lighten)
        return statements if loops else self._unless_numbers(statements, leftovers, bound, at)

    def at_unwinding(
        self, leftovers: Leftovers, loops: list[str], held: list[str], bound: Collection[str], at: Span
    ) -> list[ast.stmt]:
        """Give the step in `_value` what the frame leaves, its trail, and last what it has `held` for others."""
        statements = []
        if leftovers.at_risk or loops:
            statements = self._append("_value", [*reversed(loops), *leftovers.variables], bound, at)
            statements = statements if loops else self._unless_numbers(statements, leftovers, bound, at)
        if self._has_trail:
            statements += self._write.statements("if _trail: _value.inherit(_trail, _jumps)", at)
        return statements + self._append("_value", held, bound, at)

    def _unless_numbers(
        self, statements: list[ast.stmt], leftovers: Leftovers, bound: Collection[str], at: Span
    ) -> list[ast.stmt]:
        if not all(name in bound for name in leftovers.at_risk):
            return statements
        tests = [
            self._write.expression("TYPE(NAME) is INT or TYPE(NAME) is FLOAT", at, NAME=variable(name, at), **_TYPES)
            for name in leftovers.at_risk
        ]
        are_numbers = located(ast.BoolOp(ast.And(), tests), at) if len(tests) > 1 else tests[0]
        return self._write.statements("if not NUMBERS: KEEP", at, NUMBERS=are_numbers, KEEP=statements)

    def around(self, loop: list[ast.stmt]) -> list[ast.stmt]:
        """A loop of jumps with its trail, which ends after the last call's variables do."""
        body, write = self._body, self._write
        late = [*body.parameters] if RELEASES_LAST_FIRST else body.locals
        if not self.pace or not late:
            return write.statements("_jumps, _trail = 0, None", NOWHERE) + loop
        names = [variable(name, NOWHERE, ast.Store()) for name in late]
        if not RELEASES_LAST_FIRST:
            return write.statements(_TRAIL_AFTER_VARIABLES, NOWHERE, NAMES=names, LOOP=loop)
        append = self._append("_trail", late, {*late} - body.deleted, NOWHERE)
        holes = {"NAMES": names, "LOOP": loop, "APPEND": append, "ANY": BaseException}
        return write.statements(_PARAMETERS_ONTO_TRAIL, NOWHERE, **holes)

    def _append(self, list_: str, names: Sequence[str], bound: Collection[str], at: Span) -> list[ast.stmt]:
        write = self._write
        holder = write.expression(list_, at)
        if all(name in bound or name.startswith(".") for name in names):
            values = [variable(name, at) for name in names]
            return write.statements("LIST.extend((VALUES,))", at, LIST=holder, VALUES=values) if names else []
        holes = {"LIST": holder, "UNBOUND": NameError}
        appends = (write.statements(_APPEND_IF_BOUND, at, NAME=variable(name, at), **holes) for name in names)
        return [statement for statements in appends for statement in statements]
