"""Rewrite a function's body as an entry or a private copy.

Each tail call is first brought out of its expression, so that it can become statements:

    return done or go(n - 1)     =>     value = done or <marker>
                                        if value is <marker>:
                                            <the call, as jumps.py and sites.py write it>
                                        else:
                                            return value

Only the statements that lead to a change are copied. The rest of the tree is shared, with its lines and columns.
"""

from __future__ import annotations

import ast
import sys
from copy import copy
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

from tco.analysis.syntax_calls import span_of
from tco.analysis.syntax_values import arguments_of, names_bound_by
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.core.verdicts import Refusal, Shape, Span
from tco.tailcalls.ast.body import Body, in_scope
from tco.tailcalls.ast.definitions import nested_in
from tco.tailcalls.ast.jumps import Jumps
from tco.tailcalls.ast.lifetimes import AtRisk, hold_first_arguments, record_loans, start_entry
from tco.tailcalls.ast.sites import CallForms, Finish
from tco.tailcalls.ast.templates import NOWHERE, Templates, call_like, located, variable
from tco.tailcalls.runtime.overflow import note_overflow
from tco.tailcalls.runtime.plans import (
    FUEL,
    FUNCTION,
    LINKER,
    Convention,
    CopyCode,
    Group,
    member_variable,
    table_variable,
)
from tco.tailcalls.runtime.sites import EntrySite, HiddenArguments, Site, conventions_of
from tco.tailcalls.runtime.tracebacks import RELEASED

_ITSELF = "\U0010ffff"
"""The free variable that holds an entry's function. The compiler sorts those by name, and this has to come last."""

_ENTRY = """
    try:
        BODY
    except OVERFLOW:
        try:
            NOTE(HANDLED())
        except ANY:  # There may be no room even for the call.
            pass
        raise
"""
_COPY = """
    if _fuel is None:
        [PARAMETERS, _function, _fuel] = STEP.take()
    BODY
"""
_COPY_THAT_READS_ITS_FRAME = """
    with HIDE(STEP):
        [PARAMETERS, _function, _fuel] = STEP.take()
        del _function, _fuel
        BODY
"""
_HOLDING_ITERABLE = """
    try:
        LOOP
    finally:
        HELD = None
"""


class _Marker:
    """What no expression of the user's can evaluate to."""


class _Context(NamedTuple):
    """What holds at a statement."""

    bound: frozenset[str]
    """Variables that have been assigned on every way here."""
    maybe_bound: frozenset[str]
    loops: tuple[str | None, ...] = ()
    """For each open loop, the hidden variable that holds its iterable, if that may end with the frame."""


class Rewrite:
    """Mutable state: `_tables`, those that direct calls look in, and `_breaks`, how many jumps have left a loop."""

    def __init__(self, body: Body, group: Group, convention: Convention | None) -> None:
        """`convention` is None for an entry."""
        ((self._plan, jumps),) = group.members
        (self._ownership,) = group.ownerships(convention.handover if convention else None)
        self._body, self._convention, self._write = body, convention, Templates()
        self._jumps = {node: site for node, site in body.tail_calls.items() if site.call.callee in dict(jumps)}
        self._marks_dropping = any(site.call.dropped for site in self._jumps.values()) and body.returns_values
        self._first_arguments = [] if convention else self._ownership.first_arguments_at_risk([*self._jumps.values()])
        self._tables: list[tuple[Convention, bool]] = []
        self._breaks = 0

    def entry(self) -> CodeType:
        body, write, plan = self._body, self._write.statements, self._plan
        heading, statements = _on_line(body.code.co_firstlineno), self._statements(set())
        if self._jumps:
            fresh = [name for name in body.parameters if name in self._ownership.fresh]
            statements = start_entry(self._write, fresh, self._first_arguments) + statements
        if plan.options.strict:
            statements = (
                write("if CHECKS.__len__(): CHECKS.run()", heading, CHECKS=plan.profile.waiting_checks) + statements
            )
        holes = {"OVERFLOW": RecursionError, "ANY": BaseException, "HANDLED": sys.exception}
        statements = write(
            _ENTRY, NOWHERE, BODY=statements, NOTE=partial(note_overflow, plan.options.for_others()), **holes
        )
        code = self._compile(statements, None, (_ITSELF,) * bool(self._jumps))
        return code.replace(co_freevars=body.code.co_freevars + (member_variable(0),) * bool(self._jumps))

    def copy(self) -> CopyCode:
        body, convention = self._body, self._convention
        assert convention
        signature = *body.parameters, FUNCTION, FUEL
        statements = self._write.statements(
            _COPY_THAT_READS_ITS_FRAME if body.reads_frame else _COPY,
            NOWHERE,
            STEP=variable(signature[0], NOWHERE),
            PARAMETERS=[variable(name, NOWHERE, ast.Store()) for name in body.parameters],
            BODY=self._statements(self._ownership.loans_for(convention.handover)),
            HIDE=HiddenArguments,
        )
        free = () if body.reads_frame else (LINKER, *map(table_variable, range(len(self._tables))))
        code = self._compile(statements, signature, free)
        is_exact = convention.handover.shape == Shape(len(body.parameters)) == Shape(body.code.co_argcount)
        return CopyCode(code, [0], self._tables, is_exact and not body.reads_frame, serves_any_closure=False)

    def _compile(
        self, statements: list[ast.stmt], signature: tuple[str, ...] | None, free: tuple[str, ...]
    ) -> CodeType:
        body, original = self._body, self._body.code
        declarations = [located(ast.Nonlocal([name]), NOWHERE) for name in free]
        try:
            code = body.definition.compile([*body.docstring, *declarations, *statements], signature, free)
        except SyntaxError as error:
            raise Refusal(f"its rewritten source can't be compiled ({error.msg})") from None
        if code.co_freevars != tuple(sorted(original.co_freevars + free)):
            raise Refusal("its rewritten source has other free variables")
        nested = {each: each for each in nested_in(original)}
        code = code.replace(
            co_consts=tuple(nested.get(each, each) if isinstance(each, CodeType) else each for each in code.co_consts),
            co_qualname=original.co_qualname,
            co_flags=original.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS if signature else 0),
        )
        return self._write.with_constants(code)

    def _statements(self, lent: set[str]) -> list[ast.stmt]:
        body, write = self._body, self._write.statements
        parameters = frozenset(body.parameters)
        statements = self._block(body.statements, _Context(parameters, parameters)) + write("return", NOWHERE)
        if self._jumps:
            flags = write("_again = False", NOWHERE) * bool(self._breaks)
            flags += write("_dropped = False", NOWHERE) * self._marks_dropping
            statements = flags + write("while True: BODY", NOWHERE, BODY=statements)
        return record_loans(self._write, self._ownership, lent) * (not body.reads_frame) + statements

    def _block(self, block: list[ast.stmt], context: _Context) -> list[ast.stmt]:
        result = []
        for statement in block:
            if not isinstance(statement, ast.If):
                context = context._replace(maybe_bound=context.maybe_bound | self._bound_in(statement))
            result += self._statement(statement, context)
            context = context._replace(maybe_bound=context.maybe_bound | self._bound_after(statement))
            if isinstance(statement, ast.Assign):
                targets = [name for each in statement.targets for name in getattr(each, "elts", [each])]
                names = {self._body.definition.stored_name(each.id) for each in targets if isinstance(each, ast.Name)}
                context = context._replace(bound=context.bound | names)
        return result

    def _bound_in(self, node: ast.AST) -> set[str]:
        nodes = in_scope([node]) if self._ownership.in_frame_order() else ()
        return {self._body.definition.stored_name(name) for each in nodes for name in names_bound_by(each)}

    def _bound_after(self, statement: ast.stmt) -> set[str]:
        """What an `if` may have bound, in the arms that don't return."""
        if not isinstance(statement, ast.If):
            return set()
        arms = [arm for arm in (statement.body, statement.orelse) if arm and not isinstance(arm[-1], ast.Return)]
        return self._bound_in(statement.test).union(*(self._bound_in(each) for arm in arms for each in arm))

    def _statement(self, statement: ast.stmt, context: _Context) -> list[ast.stmt]:
        if isinstance(statement, ast.Return | ast.Expr) and statement.value:
            return self._lower(statement.value, lambda value: [self._with_value(statement, value)], context)
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return [statement]
        if isinstance(statement, ast.If):
            context = context._replace(maybe_bound=context.maybe_bound | self._bound_in(statement.test))
        is_loop = isinstance(statement, ast.For | ast.AsyncFor | ast.While)
        held = f".loop{len(context.loops)}" if self._holds_iterable(statement) else None
        breaks = self._breaks
        changed: Any = copy(statement)
        if hasattr(changed, "body"):
            changed.body = self._block(changed.body, context._replace(loops=context.loops + (held,) * is_loop))
        after = []
        if is_loop and self._breaks > breaks:
            template = "break" if context.loops else "_again = False; continue"
            onward = self._write.statements(template, _on_line(statement.lineno))
            after = self._write.statements("if _again: ONWARD", NOWHERE, ONWARD=onward)
        for field in "orelse", "finalbody", "handlers", "cases":  # A handler or a case is no statement, but has a body.
            if hasattr(changed, field):
                setattr(changed, field, self._block(getattr(changed, field), context))
        if not held:
            return [changed, *after]
        at = span_of(changed.iter)
        changed.iter = located(ast.NamedExpr(variable(held, at, ast.Store()), changed.iter), at)  # type: ignore[arg-type]
        holes = {"LOOP": [changed], "HELD": variable(held, NOWHERE, ast.Store())}
        return self._write.statements(_HOLDING_ITERABLE, NOWHERE, **holes) + after

    def _holds_iterable(self, statement: ast.stmt) -> bool:
        body = self._body
        if not isinstance(statement, ast.For | ast.AsyncFor) or body.reads_frame:
            return False
        is_fresh = self._ownership.is_fresh(body.values.provenance(statement.iter))
        return is_fresh and any(each in body.tail_calls for each in in_scope(statement.body))

    def _with_value(self, statement: ast.Return | ast.Expr, value: ast.expr) -> ast.stmt:
        changed = copy(statement)
        if self._marks_dropping and isinstance(statement, ast.Return):
            value = self._write.expression("(VALUE, None)[_dropped]", span_of(value), VALUE=value)
        changed.value = value
        return changed

    def _leads_to_call(self, value: ast.expr) -> bool:
        match value:
            case ast.IfExp():
                return self._leads_to_call(value.body) or self._leads_to_call(value.orelse)
            case ast.BoolOp():
                return self._leads_to_call(value.values[-1])
            case ast.Await() | ast.YieldFrom():
                return self._leads_to_call(value.value)
        return value in self._body.tail_calls

    def _lower(self, value: ast.expr, finish: Finish, context: _Context) -> list[ast.stmt]:
        if not self._leads_to_call(value):
            return finish(value)
        at = span_of(value)
        match value:
            case ast.IfExp():
                arms = self._lower(value.body, finish, context), self._lower(value.orelse, finish, context)
                return [located(ast.If(value.test, *arms), at)]
            case ast.BoolOp():
                # The operator stays, so each operand's truth is tested as often as it was.
                marker = self._write.expression("MARKER", at, MARKER=_Marker)
                return self._write.statements(
                    "_value = FIRST\nif _value is MARKER: del _value; LAST\nelse: FINISH",
                    at,
                    FIRST=located(ast.BoolOp(value.op, [*value.values[:-1], marker]), at),
                    MARKER=marker,
                    LAST=self._lower(value.values[-1], finish, context),
                    FINISH=finish(variable(".value", at)),
                )
            case ast.Await() | ast.YieldFrom():
                kind = type(value)
                return self._lower(value.value, lambda operand: finish(located(kind(operand), at)), context)
        assert isinstance(value, ast.Call)
        return self._tail_call(value, finish, context)

    def _tail_call(self, node: ast.Call, finish: Finish, context: _Context) -> list[ast.stmt]:
        body, write, convention, plan = self._body, self._write, self._convention, self._plan
        site, at = body.tail_calls[node], body.position(node)
        is_dropped = "True" if site.call.dropped else "_dropped" if self._marks_dropping else "False"
        forms = CallForms(write, body.code, site.call, at, finish, is_dropped)
        options = plan.options.for_others()._replace(history=(convention or plan).options.history)
        conventions = conventions_of(site, self._ownership, options, plan.kind, bool(node.keywords))
        at_risk = self._at_risk(node, at, context, is_jump=False)
        is_jump = node in self._jumps and (bool(site.shape) or not self._at_risk(node, at, context, is_jump=True))
        is_direct = bool(
            convention and convention.has_fuel and site.shape and not node.keywords and not body.reads_frame
        )

        # Reading a variable again has no effect. Any other callee is evaluated once, if several forms need it.
        opening, callee, taken = [], node.func, node.func
        looks = (is_jump or is_direct) and bool(site.shape) and bool(at_risk)
        if is_direct or looks or (is_jump and not isinstance(callee, ast.Name)):
            opening = write.statements("_callee = CALLEE", at, CALLEE=callee)
            callee, taken = variable(".callee", at), self._taken(".callee", at)
        written = node
        if looks:  # The arguments may make weak references, so they come before the look.
            node = self._with_arguments_held(node, at, opening)

        if convention:
            statements = forms.slow_in_copy(
                node, taken, Site(conventions, body.reads_frame), at_risk.keep(), body.reads_frame
            )
        else:
            dropped = None if body.reads_frame else self._ownership.left_behind(site)
            entry_site = EntrySite(conventions, body.code, site, dropped)
            statements = forms.slow_in_entry(node, taken, entry_site)
            statements = statements if body.reads_frame else forms.ordinary(node, taken, entry_site, statements)
        declined = statements
        for is_bound in (False, True) if is_direct else ():
            table = conventions.method if is_bound else conventions.function, False
            self._tables += [table] * (table not in self._tables)
            large = sorted(
                {*self._ownership.fresh, *self._ownership.left_behind(site)}.difference(body.code.co_cellvars)
            )
            released = [name for name in large if name in context.maybe_bound or name.startswith(".")]
            statements = forms.direct(node, table_variable(self._tables.index(table)), is_bound, released, statements)
        if is_jump:
            jumps = Jumps(
                write, body, FUNCTION if convention else _ITSELF, hold_first_arguments(write, self._first_arguments, at)
            )
            statements = jumps.guarded(node, at, callee, partial(self._restart, written, at, context), statements)
        if looks:
            choice = write.statements("if _is_observable: DECLINED\nelse: REST", at, DECLINED=declined, REST=statements)
            statements = at_risk.look() + choice
        return opening + statements

    def _with_arguments_held(self, node: ast.Call, at: Span, opening: list[ast.stmt]) -> ast.Call:
        """A call that takes its arguments from hidden variables, which are added to `opening`."""
        taken = []
        for number, argument in enumerate(arguments_of(node)):
            opening += self._write.assignment(f".argument{number}", argument, at)
            taken.append(self._taken(f".argument{number}", at))
        call = call_like(node, node.func, taken, at)
        assert isinstance(call, ast.Call)
        return call

    def _taken(self, name: str, at: Span) -> ast.expr:
        """A hidden variable's value, which it lets go of: a temporary must die with the call that it is passed to."""
        cleared = located(ast.NamedExpr(variable(name, at, ast.Store()), self._write.expression("None", at)), at)  # type: ignore[arg-type]
        return self._write.expression("(NAME, CLEARED)[0]", at, NAME=variable(name, at), CLEARED=cleared)

    def _at_risk(self, node: ast.Call, at: Span, context: _Context, is_jump: bool) -> AtRisk:
        body, ownership = self._body, self._ownership
        hidden = not body.reads_frame
        fresh = [
            name for name in ownership.in_frame_order() if name in context.maybe_bound or (hidden and name[0] == ".")
        ]
        variables = [name for name in ownership.at_risk(body.tail_calls[node]) if name in fresh]
        passed = [name for name in fresh if name not in variables]
        variables += ownership.closure if self._convention and not is_jump else ()
        loops = [*filter(None, context.loops)]
        return AtRisk(self._write, at, ownership, loops, variables, passed, context.bound - body.deleted)

    def _restart(self, node: ast.Call, at: Span, context: _Context, is_bound: bool) -> list[ast.stmt]:
        """Leave the variables as a new call would find them, and go round."""
        body, write, ownership = self._body, self._write.statements, self._ownership
        site = body.tail_calls[node]
        unsure = [name for name in body.locals if name not in context.bound or name in body.deleted]
        statements = [each for name in unsure for each in self._write.assignment(name, RELEASED, at)]
        if body.locals:
            statements += write("del NAMES", at, NAMES=[variable(name, at, ast.Del()) for name in body.locals])
        statements += record_loans(self._write, ownership, ownership.loans_for(ownership.handover(site, is_bound)), at)
        if site.call.dropped and self._marks_dropping:
            statements += write("_dropped = True", at)
        self._breaks += bool(context.loops)
        return statements + write("_again = True; break" if context.loops else "continue", at)


def _on_line(line: int) -> Span:
    """For what can raise, as a backward jump does on Ctrl-C, but stands for nothing in the source."""
    return Span(line, line, -1, -1)
