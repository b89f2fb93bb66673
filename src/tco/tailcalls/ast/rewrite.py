"""Rewrite a function's body as an entry or a step.

Each tail call is first brought out of its expression, so that it can become statements:

    return done or go(n - 1)     =>     value = done or <marker>
                                        if value is <marker>:
                                            <the call, as jumps.py and trampolines.py write it>
                                        else:
                                            return value

Only the statements that lead to a change are copied. The rest of the tree is shared, with its lines and columns.
"""

from __future__ import annotations

import ast
import sys
from copy import copy
from types import CodeType
from typing import Any, NamedTuple

from tco.analysis.syntax_calls import span_of
from tco.core.flags import CO_COROUTINE, CO_VARARGS, CO_VARKEYWORDS
from tco.core.verdicts import Refusal, Span
from tco.tailcalls.ast.body import Body, shape_of
from tco.tailcalls.ast.definitions import nested_in
from tco.tailcalls.ast.jumps import ITSELF, write_jumps
from tco.tailcalls.ast.templates import NOWHERE, Templates, located, variable
from tco.tailcalls.ast.trampolines import Finish, write_direct, write_intercepted
from tco.tailcalls.runtime.loop import RELEASED, delegate, drive, finish_closing, let_out
from tco.tailcalls.runtime.plans import Group, Plan
from tco.tailcalls.runtime.sites import Site

_STEP = """
    _run = RECEIVED
    [PARAMETERS] = _run[1]
    _run[1] = None
    BODY
"""
# For a function that reads its frame. While the body runs, only the iterator of this loop holds the run.
_STEP_WITH_NO_VARIABLES = """
    for _run in RECEIVED, RECEIVED:
        if _run[1] is None:
            _run[:3] = _step, _arguments, _dropped or _run[2]
            return _run
        [PARAMETERS] = _run[1]
        _run[1] = None
        del _run
        try:
            BODY
        except LEAVE:
            AGAIN
"""
_FIRST_STEP = """
    try:
        _value = STEP
    except CLOSING:
        if _step[1] is None:
            raise
        _value = CLOSING
    except ANY:
        LET_OUT(HANDLED(), _step)
        raise
    if _step[1] is None:
        return RESULT
    if _value is CLOSING:
        FINISH_CLOSING(_step)
    ONWARD
"""


class Leave(BaseException):
    """Gets out of nested loops without a variable. No handler of the user's is in force at a tail call."""


class _Place(NamedTuple):
    """What holds at a statement."""

    bound: frozenset[str]
    """Variables that have been assigned on every way here."""
    in_loop: bool = False


class Rewrite:
    def __init__(self, plan: Plan, body: Body, group: Group, history: int, in_step: bool) -> None:
        self._plan, self._body, self._history, self._in_step = plan, body, history, in_step
        self._write = Templates()
        self._free = (ITSELF,) * group.has_jumps
        self._calls = {node for node, call in body.calls.items() if plan.can_eliminate(call)}
        named = dict(group.members[0].jumps)
        self._jumps = {node for node in self._calls if str(body.calls[node].callee) in named}
        self._marks_dropping = any(body.calls[node].dropped for node in self._jumps) and body.returns_values
        self._dropped = "_run[2]" if in_step else "_dropped"
        self._breaks = 0
        """How many jumps so far have had to leave a loop of the user's."""

    def code(self) -> CodeType:
        body, original = self._body, self._body.code
        # A step's run arrives in the first parameter, which keeps that slot for `super()`. Any others are there only
        # to keep their place in `locals()`.
        signature = (body.parameters[: None if body.reads_frame else 1] or (".run",)) if self._in_step else None
        try:
            code = body.definition.compile([*body.docstring, *self._statements()], signature, self._free)
        except SyntaxError as error:
            raise Refusal(f"its rewritten source can't be compiled ({error.msg})") from None
        if code.co_freevars != original.co_freevars + self._free:
            raise Refusal("its rewritten source has other free variables")
        nested = {each: each for each in nested_in(original)}
        code = code.replace(
            co_consts=tuple(nested.get(each, each) if isinstance(each, CodeType) else each for each in code.co_consts),
            co_freevars=original.co_freevars + (".itself",) * len(self._free),
            co_qualname=original.co_qualname,
            co_argcount=1 if self._in_step else original.co_argcount,
            co_flags=original.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS if self._in_step else 0),
        )
        return self._write.with_constants(code)

    def _statements(self) -> list[ast.stmt]:
        body, write = self._body, self._write.statements
        heading = _on_line(body.code.co_firstlineno)
        statements = self._block(body.statements, _Place(frozenset(body.parameters))) + write("return", NOWHERE)
        if self._jumps:
            flags = write("_again = False", NOWHERE) * bool(self._breaks)
            flags += write("_dropped = False", NOWHERE) * (self._marks_dropping and not self._in_step)
            statements = flags + write("while True: BODY", NOWHERE, BODY=statements)
        if self._in_step:
            statements = write(
                _STEP_WITH_NO_VARIABLES if body.reads_frame else _STEP,
                NOWHERE,
                RECEIVED=variable((*body.parameters, ".run")[0], NOWHERE),
                PARAMETERS=[variable(name, NOWHERE, ast.Store()) for name in body.parameters],
                BODY=statements,
                LEAVE=Leave,
                AGAIN=write("continue", heading),
            )
        elif self._plan.options.strict:
            statements = write("if PLAN.unchecked is not None: PLAN.check()", heading, PLAN=self._plan) + statements
        return [located(ast.Nonlocal([name]), NOWHERE) for name in self._free] + statements

    def _block(self, block: list[ast.stmt], place: _Place) -> list[ast.stmt]:
        result = []
        for statement in block:
            result += self._statement(statement, place)
            if isinstance(statement, ast.Assign):
                targets = [name for each in statement.targets for name in getattr(each, "elts", [each])]
                place = place._replace(bound=place.bound | {each.id for each in targets if isinstance(each, ast.Name)})
        return result

    def _statement(self, statement: ast.stmt, place: _Place) -> list[ast.stmt]:
        if isinstance(statement, ast.Return | ast.Expr) and statement.value:
            return self._lower(statement.value, lambda value: [self._with_value(statement, value)], place)
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return [statement]
        is_loop = isinstance(statement, ast.For | ast.AsyncFor | ast.While)
        breaks = self._breaks
        changed: Any = copy(statement)
        if hasattr(changed, "body"):
            changed.body = self._block(changed.body, place._replace(in_loop=place.in_loop or is_loop))
        after = []
        if is_loop and self._breaks > breaks:
            template = "break" if place.in_loop else "_again = False; continue"
            onward = self._write.statements(template, _on_line(statement.lineno))
            after = self._write.statements("if _again: ONWARD", NOWHERE, ONWARD=onward)
        for field in "orelse", "finalbody", "handlers", "cases":  # A handler or a case is no statement, but has a body.
            if hasattr(changed, field):
                setattr(changed, field, self._block(getattr(changed, field), place))
        return [changed, *after]

    def _with_value(self, statement: ast.Return | ast.Expr, value: ast.expr) -> ast.stmt:
        changed = copy(statement)
        if self._marks_dropping and isinstance(statement, ast.Return):
            value = self._write.expression(f"(VALUE, None)[{self._dropped}]", span_of(value), VALUE=value)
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
        return value in self._calls

    def _lower(self, value: ast.expr, finish: Finish, place: _Place) -> list[ast.stmt]:
        if not self._leads_to_call(value):
            return finish(value)
        at = span_of(value)
        match value:
            case ast.IfExp():
                arms = self._lower(value.body, finish, place), self._lower(value.orelse, finish, place)
                return [located(ast.If(value.test, *arms), at)]
            case ast.BoolOp():
                # The operator stays, so each operand's truth is tested as often as it was.
                marker = self._write.expression("MARKER", at, MARKER=Leave)
                return self._write.statements(
                    "_value = FIRST\nif _value is MARKER: del _value; LAST\nelse: FINISH",
                    at,
                    FIRST=located(ast.BoolOp(value.op, [*value.values[:-1], marker]), at),
                    MARKER=marker,
                    LAST=self._lower(value.values[-1], finish, place),
                    FINISH=finish(variable(".value", at)),
                )
            case ast.Await() | ast.YieldFrom():
                kind = type(value)
                return self._lower(value.value, lambda operand: finish(located(kind(operand), at)), place)
        assert isinstance(value, ast.Call)
        return self._tail_call(value, finish, place)

    def _tail_call(self, call: ast.Call, finish: Finish, place: _Place) -> list[ast.stmt]:
        body, write, shape = self._body, self._write, shape_of(call)
        at = body.position(call)
        site = Site(self._plan.code, self._plan.options, self._history, shape)
        bounce = self._return_to_loop(call, at, place) if self._in_step else self._start_loop(call, at, finish)
        write_call = write_direct if shape and not body.reads_frame else write_intercepted
        if call not in self._jumps:
            return write_call(write, body, call, call.func, site, finish, bounce)
        # Reading a variable again has no effect. Any other callee is evaluated once.
        callee = call.func if isinstance(call.func, ast.Name) else variable(".callee", at)
        load = write.statements("_callee = CALLEE", at, CALLEE=call.func) * (callee is not call.func)
        otherwise = write_call(write, body, call, callee, site, finish, bounce)
        return load + write_jumps(write, body, call, callee, self._restart(call, at, place), otherwise)

    def _restart(self, call: ast.Call, at: Span, place: _Place) -> list[ast.stmt]:
        """Leave the variables as a new call would find them, and go round."""
        body, write = self._body, self._write.statements
        unsure = [name for name in body.locals if name not in place.bound or name in body.deleted]
        statements = self._clear(unsure, at)
        if body.locals:
            statements += write("del NAMES", at, NAMES=[variable(name, at, ast.Del()) for name in body.locals])
        if body.calls[call].dropped and body.returns_values:
            statements += write(f"{self._dropped} = True", at)
        if place.in_loop:
            self._breaks += 1
        return statements + write("_again = True; break" if place.in_loop else "continue", at)

    def _return_to_loop(self, call: ast.Call, at: Span, place: _Place) -> list[ast.stmt]:
        dropped = self._body.calls[call].dropped
        if self._body.reads_frame:
            template = f"_dropped = {dropped}; {'raise LEAVE' if place.in_loop else 'continue'}"
        else:
            template = f"_run[0] = _step; _run[1] = _arguments; {'_run[2] = True; ' * dropped}return _run"
        return self._write.statements(template, at, LEAVE=Leave)

    def _start_loop(self, call: ast.Call, at: Span, finish: Finish) -> list[ast.stmt]:
        """This frame stays under the loop, so it lets go of the variables that no one else can see."""
        body = self._body
        own = [name for name in (*body.parameters, *body.locals) if name not in body.code.co_cellvars]
        released = [".callee", ".arguments", ".keywords", ".bind", *([] if body.reads_frame else own)]
        start = self._write.statements("_step = [_step, _arguments, False]", at) + self._clear(released, at)
        written, step = body.calls[call], self._write.expression("_step[0].prepare(_step)(_step)", at)
        if written.delegated:
            step = located((ast.Await if body.code.co_flags & CO_COROUTINE else ast.YieldFrom)(step), at)
        result = "None" if written.dropped else "(_value, None)[_dropped]" if self._marks_dropping else "_value"
        return start + self._write.statements(
            _FIRST_STEP,
            at,
            STEP=step,
            RESULT=self._write.expression(result, at),
            ONWARD=finish(self._write.expression("LOOP(_step)", at, LOOP=delegate if written.delegated else drive)),
            CLOSING=GeneratorExit,
            ANY=BaseException,
            HANDLED=sys.exception,
            LET_OUT=let_out,
            FINISH_CLOSING=finish_closing,
        )

    def _clear(self, names: list[str], at: Span) -> list[ast.stmt]:
        targets = [variable(name, at, ast.Store()) for name in names]
        return [
            each
            for target in targets
            for each in self._write.statements("NAME = RELEASED", at, NAME=target, RELEASED=RELEASED)
        ]


def _on_line(line: int) -> Span:
    """For what can raise, as a backward jump does on Ctrl-C, but stands for nothing in the source."""
    return Span(line, line, -1, -1)
