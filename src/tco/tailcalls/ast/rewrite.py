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
from itertools import islice
from types import CodeType
from typing import Any, NamedTuple

from tco.analysis.syntax_calls import span_of
from tco.analysis.syntax_names import in_scope, names_bound_by
from tco.core.callees import Callee
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.core.functions import nested_in
from tco.core.verdicts import Refusal, Span
from tco.tailcalls.ast.body import Body
from tco.tailcalls.ast.jumps import Jumps
from tco.tailcalls.ast.keeping import Keeper
from tco.tailcalls.ast.sites import CallForms, Finish
from tco.tailcalls.ast.templates import NOWHERE, Templates, located, variable
from tco.tailcalls.runtime.closing import resumer
from tco.tailcalls.runtime.forms import forms_of
from tco.tailcalls.runtime.overflow import note_overflow
from tco.tailcalls.runtime.plans import FUNCTION, Convention, Plan, Setting, lasts_anyway, member_variable
from tco.tailcalls.runtime.sites import EntryCall, EntrySite, Site
from tco.tailcalls.runtime.tracebacks import blame_caller

_ITSELF = "\U0010ffff"
"""The free variable that holds an entry's function. The compiler sorts those by name, and this has to come last."""

_HANDLING = {"ANY": BaseException, "HANDLED": sys.exception}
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
# The first argument is a step, or else a link that is followed by all that a convention passes.
_COPY = """
    if _given:
        try:
            TARGET = FIRST.receive(_given)
        except ANY:
            BLAME_CALLER(HANDLED())
            raise
        if not FIRST.fuel:
            return FIRST
    [PARAMETERS, _function] = FIRST.take()
    BODY
"""
_HOLDING_ITERATOR = """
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
    """For each open loop, the hidden variable that holds its iterator, if it has one."""

    def also_maybe_bound(self, names: set[str]) -> _Context:
        return self._replace(maybe_bound=self.maybe_bound | names)

    def iterators(self) -> list[str]:
        """The variables that hold the iterators of open loops, outermost first."""
        return [*filter(None, self.loops)]


class Rewrite:
    """One rewrite of one function. `convention` is None for an entry."""

    def __init__(self, plan: Plan, body: Body, jumps: set[Callee], convention: Convention | None) -> None:
        self._plan, self._body, self._convention, self._write = plan, body, convention, Templates()
        self._setting = convention.setting if convention else Setting(plan.options.for_others(), plan.kind)
        self._jumps = {node: site for node, site in body.tail_calls.items() if site.call.callee in jumps}
        self._keeper = Keeper(self._write, body, has_trail=bool(self._jumps))
        self._marks_dropping = any(site.call.dropped for site in self._jumps.values()) and body.returns_values
        self._may_be_closing = bool(convention and plan.kind and body.catches)
        self._held: list[str] = []
        """The variables of a copy that hold what its caller would have."""
        self._breaks = 0
        """How many jumps have left a loop so far."""

    def entry(self) -> CodeType:
        body, write, plan = self._body, self._write.statements, self._plan
        statements = self._statements()
        if plan.options.strict:
            heading = _on_line(body.code.co_firstlineno)
            statements = write("if CHECKS.__len__(): CHECKS.run()", heading, CHECKS=plan.waiting_checks) + statements
        note = partial(note_overflow, plan.options.for_others())
        statements = write(_ENTRY, NOWHERE, BODY=statements, NOTE=note, OVERFLOW=RecursionError, **_HANDLING)
        if not self._jumps:
            return self._compile(statements, None, ())
        code = self._compile(statements, None, (_ITSELF,))
        return code.replace(co_freevars=(*body.code.co_freevars, member_variable(0)))

    def copy(self) -> CodeType:
        body, write = self._body, self._write
        assert self._convention, "a copy has a convention"
        form = self._convention.form
        first = body.parameters[0] if body.parameters else ".step"
        hidden = [".given"] if body.parameters else [".given", first]
        opening = [store for name in hidden for store in write.assignment(name, None, NOWHERE)]
        if self._may_be_closing:
            opening += write.statements("_delegator = RESUMER()", NOWHERE, RESUMER=resumer)
        if body.reads_frame:
            names = [variable(name, NOWHERE, ast.Del()) for name in (*hidden, FUNCTION)]
            opening += write.statements("del NAMES", NOWHERE, NAMES=names)
            self._held += body.code.co_freevars
        else:
            for name in sorted(body.variables.lets_go_of(form.shape, form.lent)):
                self._held.append(f".lent.{name}")
                opening += write.assignment(self._held[-1], variable(name, NOWHERE), NOWHERE)
            if not lasts_anyway(body.code):  # The frame may be the last to own its closure.
                self._held.append(FUNCTION)
        statements = write.statements(
            _COPY,
            NOWHERE,
            FIRST=variable(first, NOWHERE),
            TARGET=variable(first, NOWHERE, ast.Store()),
            PARAMETERS=[variable(name, NOWHERE, ast.Store()) for name in body.parameters],
            BODY=opening + self._statements(),
            BLAME_CALLER=blame_caller,
            **_HANDLING,
        )
        return self._compile(statements, (first, *body.parameters[1:], ".given"), ())

    def _compile(
        self, statements: list[ast.stmt], signature: tuple[str, ...] | None, free: tuple[str, ...]
    ) -> CodeType:
        body, original = self._body, self._body.code
        declarations = [located(ast.Nonlocal([name]), NOWHERE) for name in free]
        try:
            code = body.definition.compile([*body.docstring, *declarations, *statements], signature, free)
        except (SyntaxError, ValueError, SystemError) as error:  # The last two come from faults of the compiler's.
            raise Refusal(f"its rewritten source can't be compiled ({error.args[0]})") from None
        if code.co_freevars != tuple(sorted(original.co_freevars + free)):
            raise Refusal("its rewritten source has other free variables")
        nested = {inner: inner for inner in nested_in(original)}
        constants = (nested.get(value, value) if isinstance(value, CodeType) else value for value in code.co_consts)
        flags = original.co_flags & ~CO_VARKEYWORDS | CO_VARARGS if signature else original.co_flags
        code = code.replace(co_consts=tuple(constants), co_qualname=original.co_qualname, co_flags=flags)
        return self._write.with_constants(code)

    def _statements(self) -> list[ast.stmt]:
        body, write = self._body, self._write.statements
        parameters = frozenset(body.parameters)
        statements = self._block(body.statements, _Context(parameters, parameters)) + write("return", NOWHERE)
        if not self._jumps:
            return statements
        flags = write("_again = False", NOWHERE) if self._breaks else []
        if self._marks_dropping:
            flags += write("_dropped = False", NOWHERE)
        return flags + self._keeper.around(write("while True: BODY", NOWHERE, BODY=statements))

    def _block(self, block: list[ast.stmt], context: _Context) -> list[ast.stmt]:
        result = []
        for statement in block:
            if not isinstance(statement, ast.If) and not self._assigns_tail_call(statement):
                context = context.also_maybe_bound(self._bound_in(statement))
            result += self._statement(statement, context)
            context = context.also_maybe_bound(self._bound_after(statement))
            if isinstance(statement, ast.Assign):
                targets = [name for target in statement.targets for name in getattr(target, "elts", [target])]
                names = {self._body.definition.stored_name(name.id) for name in targets if isinstance(name, ast.Name)}
                context = context._replace(bound=context.bound | names)
        return result

    def _bound_in(self, node: ast.AST) -> set[str]:
        nodes = in_scope([node]) if self._body.tail_calls else ()
        return {self._body.definition.stored_name(name) for inner in nodes for name in names_bound_by(inner)}

    def _bound_after(self, statement: ast.stmt) -> set[str]:
        """What an `if` may have bound, in the arms that don't return."""
        if not isinstance(statement, ast.If):
            return set()
        arms = [arm for arm in (statement.body, statement.orelse) if arm and not isinstance(arm[-1], ast.Return)]
        return self._bound_in(statement.test).union(*(self._bound_in(inner) for arm in arms for inner in arm))

    def _assigns_tail_call(self, statement: Any) -> bool:
        is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None
        return is_assignment and self._leads_to_call(statement.value)

    def _statement(self, statement: Any, context: _Context) -> list[ast.stmt]:
        if self._assigns_tail_call(statement):
            context = context.also_maybe_bound(self._bound_in(statement.value))
        if self._assigns_tail_call(statement) or (isinstance(statement, ast.Return | ast.Expr) and statement.value):
            return self._lower(statement.value, lambda value: [self._with_value(statement, value)], context)
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return [statement]
        if isinstance(statement, ast.If):
            context = context.also_maybe_bound(self._bound_in(statement.test))
        if isinstance(statement, ast.For | ast.AsyncFor | ast.While):
            return self._loop(statement, context)
        changed = copy(statement)
        for field in "body", "orelse", "finalbody", "handlers", "cases":  # A handler or a case has a body too.
            if hasattr(changed, field):
                setattr(changed, field, self._block(getattr(changed, field), context))
        return [changed]

    def _loop(self, loop: ast.For | ast.AsyncFor | ast.While, context: _Context) -> list[ast.stmt]:
        body, write = self._body, self._write
        has_tail_call = any(node in body.tail_calls for node in in_scope(loop.body))
        holds_iterator = has_tail_call and not isinstance(loop, ast.While) and not body.reads_frame
        held = f".loop{len(context.loops)}" if holds_iterator else None
        breaks = self._breaks
        changed: Any = copy(loop)
        changed.body = self._block(loop.body, context._replace(loops=(*context.loops, held)))
        after = []
        if self._breaks > breaks:
            onward = write.statements("break" if context.loops else "_again = False; continue", _on_line(loop.lineno))
            after = write.statements("if _again: ONWARD", NOWHERE, ONWARD=onward)
        changed.orelse = self._block(loop.orelse, context)
        if not held:
            return [changed, *after]
        at = span_of(changed.iter)
        if isinstance(loop, ast.For):  # `islice` asks for the iterator once, and holds nothing else.
            changed.iter = write.expression("SLICE(ITERABLE, None)", at, SLICE=islice, ITERABLE=changed.iter)
        changed.iter = located(ast.NamedExpr(variable(held, at, ast.Store()), changed.iter), at)  # type: ignore[arg-type]
        holes = {"LOOP": [changed], "HELD": variable(held, NOWHERE, ast.Store())}
        return write.statements(_HOLDING_ITERATOR, NOWHERE, **holes) + after

    def _with_value(self, statement: Any, value: ast.expr) -> ast.stmt:
        changed = copy(statement)
        if self._marks_dropping and isinstance(statement, ast.Return):
            value = self._write.expression("(VALUE, None)[_dropped]", span_of(value), VALUE=value)
        changed.value = value
        return changed  # type: ignore[no-any-return]

    def _leads_to_call(self, value: ast.expr) -> bool:
        """Whether an expression's value may be that of a tail call."""
        match value:
            case ast.IfExp():
                return self._leads_to_call(value.body) or self._leads_to_call(value.orelse)
            case ast.BoolOp():
                return self._leads_to_call(value.values[-1])
            case ast.Await() | ast.YieldFrom():
                return self._leads_to_call(value.value)
        return value in self._body.tail_calls

    def _lower(self, value: ast.expr, finish: Finish, context: _Context) -> list[ast.stmt]:
        """The statements that evaluate an expression and `finish` its value, with each tail call brought out."""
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
        """The statements that make one tail call, in each of its forms."""
        body, write = self._body, self._write
        site, at = body.tail_calls[node], body.position(node)
        is_dropped = "True" if site.call.dropped else "_dropped" if self._marks_dropping else "False"
        forms = CallForms(write, body.code, site.call, at, finish, is_dropped)
        # Reading a variable again has no effect. Any other callee is evaluated once, if a jump needs it too.
        opening, callee, taken = [], node.func, node.func
        if node in self._jumps and not isinstance(callee, ast.Name):
            opening = write.statements("_callee = CALLEE", at, CALLEE=callee)
            callee = variable(".callee", at)
            taken = write.expression("(_callee, _callee := None)[0]", at)  # A temporary must die with its call.

        if self._convention:
            lent = {} if body.reads_frame else body.variables.passed_on(site, is_bound=False)
            leftovers = body.variables.leftovers(self._maybe_bound(context), lent.values())
            keep = self._keeper.at_unwinding(leftovers, context.iterators(), self._held, self._bound(context), at)
            copy_site = Site(self._setting, forms_of(site.shape, bool(node.keywords), lent))
            statements = forms.step_in_copy(node, taken, copy_site, keep, self._may_be_closing)
        else:
            passing = forms_of(site.shape, bool(node.keywords))
            call = EntryCall(self._setting, passing, site, body.code, body.is_global(node.func), body.reads_frame)
            statements = forms.step_in_entry(node, taken, entry_site := EntrySite(call))
            if not body.reads_frame:
                statements = forms.ordinary(node, taken, entry_site, statements)
        if node not in self._jumps:
            return statements
        jumps = Jumps(write, body, FUNCTION if self._convention else _ITSELF, at)
        keep_for_jump = partial(self._keep_for_jump, node, at, context)
        return opening + jumps.guarded(node, callee, keep_for_jump, self._restart(node, at, context), statements)

    def _maybe_bound(self, context: _Context) -> set[str]:
        """The variables that may have values, among them any that a nested function can assign to.

        Cells that the function doesn't assign to are a comprehension's.
        """
        return {*context.maybe_bound, *self._body.assigned.intersection(self._body.code.co_cellvars)}

    def _bound(self, context: _Context) -> frozenset[str]:
        """The variables that certainly have values. A nested function may delete one that it captures."""
        return context.bound.difference(self._body.deleted, self._body.code.co_cellvars)

    def _keep_for_jump(self, node: ast.Call, at: Span, context: _Context, is_bound: bool) -> list[ast.stmt]:
        variables = self._body.variables
        passed_on = variables.safe_in(variables, self._body.tail_calls[node], is_bound)
        leftovers = variables.leftovers(self._maybe_bound(context), passed_on)
        held = context.iterators()
        if not self._body.tail_calls[node].shape and variables.rebinds_a_parameter:
            held += ".arguments", ".keywords"  # They would hold the arguments for as long as the call takes.
        return self._keeper.at_jump(leftovers, held, self._bound(context), at)

    def _restart(self, node: ast.Call, at: Span, context: _Context) -> list[ast.stmt]:
        """Leave the variables as a new call would find them, and go round."""
        body, write = self._body, self._write
        unsure = [name for name in body.locals if name not in self._bound(context)]
        statements = [statement for name in unsure for statement in write.assignment(name, None, at)]
        if body.locals:
            statements += write.statements(
                "del NAMES", at, NAMES=[variable(name, at, ast.Del()) for name in body.locals]
            )
        if body.tail_calls[node].call.dropped and self._marks_dropping:
            statements += write.statements("_dropped = True", at)
        if not context.loops:
            return statements + write.statements("continue", at)
        self._breaks += 1
        return statements + write.statements("_again = True; break", at)


def _on_line(line: int) -> Span:
    """A span with no columns, for what stands for nothing in the source but can raise, as a loop does on Ctrl-C."""
    return Span(line, line, -1, -1)
