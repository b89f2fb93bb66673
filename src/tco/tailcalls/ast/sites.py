"""The forms of a tail call other than a jump. They are those of the bytecode backend, written as source.

The arguments are written out for each form, so that an ordinary call owns them as it did before. A function that
reads its frame gets only the slow path, in which no hidden variable has a value until the arguments are evaluated.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType

from tco.analysis.syntax_values import arguments_of
from tco.core.flags import CO_COROUTINE
from tco.core.verdicts import Call, Span
from tco.tailcalls.ast.templates import Templates, call_like, located, variable
from tco.tailcalls.runtime.ordinary import COUNTS, open_calls
from tco.tailcalls.runtime.plans import FUEL, LINKER
from tco.tailcalls.runtime.sites import EntrySite, HiddenArguments, Site
from tco.tailcalls.runtime.steps import Step
from tco.tailcalls.runtime.tracebacks import RELEASED

Finish = Callable[[ast.expr], list[ast.stmt]]
"""Writes what was to become of a value: it is returned or dropped, perhaps after `await` or `yield from`."""

# No arm that falls through may end in another `if`: its jump would have no line, and a debugger would stop twice.
_ORDINARY = """
    if ((_count := COUNT(_token := OPEN.token)) < COUNTS and SITE.counts[_count]) or SITE.is_short():
        ORDINARY
    else:
        OTHERWISE
"""
_DIRECT = """
    if _fuel > 1 and {test} and (_copy := TABLE.get({function})):
        _value = CALL
        DIRECT
    else:
        OTHERWISE
"""
_SLOW = """
    _value = CALL
    if TYPE(_value) is STEP:
        ONWARD
    else:
        ORDINARY
        del _value
"""
_FIRST_STEP = """
    _step = _value
    try:
        _value = COPY
    except CLOSING:
        if TYPE(_step.fuel) is INT or not _step.fuel.pending:
            raise
        _value = CLOSING
    except ANY:
        _step.let_out(HANDLED())
        raise
    if _value is CLOSING and TYPE(_step.fuel) is not INT and _step.fuel.pending:
        _step.finish_closing()
    if TYPE(_value) is not STEP:
        return RESULT
    LOOP
"""
_LATER_STEP = """
    if _value.is_direct:
        _value = COPY
    UNWIND
"""
_UNWIND = """
    if TYPE(_value) is not STEP:
        return RESULT
    LEAVE
    if DROPPED:
        _value.is_dropped = True
    return _value
"""


class CallForms:
    """Writes the forms of one call. `is_dropped` is an expression for whether its result is."""

    def __init__(self, write: Templates, code: CodeType, call: Call, at: Span, finish: Finish, is_dropped: str) -> None:
        self._write, self._code, self._call, self._at, self._finish = write, code, call, at, finish
        self._holes = {
            "TYPE": type,
            "STEP": Step,
            "DROPPED": write.expression(is_dropped, at),
            "RESULT": write.expression(f"None if {is_dropped} else _value", at),
        }

    def ordinary(self, node: ast.Call, callee: ast.expr, site: EntrySite, otherwise: list[ast.stmt]) -> list[ast.stmt]:
        call = self._finish(call_like(node, callee, arguments_of(node), self._at))
        holes = {"COUNT": sys.getrefcount, "OPEN": open_calls(self._code), "SITE": site, "COUNTS": COUNTS}
        return self._statements(_ORDINARY, ORDINARY=call, OTHERWISE=otherwise, **holes)

    def direct(
        self, node: ast.Call, table: str, is_bound: bool, released: list[str], otherwise: list[ast.stmt]
    ) -> list[ast.stmt]:
        """For a callee in `_callee`. Types are compared first, so that no `__hash__` of the user's can run."""
        write, at = self._write, self._at
        function = "_callee.__func__" if is_bound else "_callee"
        test = "TYPE(_callee) is METHOD and " * is_bound + f"TYPE({function}) is FUNCTION"
        release = write.expression("RELEASED", at, RELEASED=RELEASED)
        for name in *released, ".callee":
            release = located(ast.NamedExpr(variable(name, at, ast.Store()), release), at)  # type: ignore[arg-type]
        arguments = [
            *[write.expression("_callee.__self__", at)] * is_bound,
            *node.args,
            write.expression(function, at),
            write.expression("RELEASE and _fuel - 1", at, RELEASE=release),
        ]
        return self._statements(
            _DIRECT.format(test=test, function=function),
            TABLE=variable(table, at),
            CALL=located(ast.Call(variable(".copy", at), arguments, []), at),
            DIRECT=self._statements(_UNWIND, LEAVE=[]),
            OTHERWISE=otherwise,
            METHOD=MethodType,
            FUNCTION=FunctionType,
        )

    def slow_in_entry(self, node: ast.Call, callee: ast.expr, site: EntrySite) -> list[ast.stmt]:
        loop = self._write.expression(f"_step.{'delegate' if self._call.delegated else 'drive'}(_value)", self._at)
        holes = {"CLOSING": GeneratorExit, "ANY": BaseException, "HANDLED": sys.exception, "INT": int}
        onward = self._statements(_FIRST_STEP, COPY=self._call_copy("_step"), LOOP=self._finish(loop), **holes)
        return self._slow(
            node, self._write.expression("SITE.enter(CALLEE)", self._at, SITE=site, CALLEE=callee), onward
        )

    def slow_in_copy(
        self, node: ast.Call, callee: ast.expr, site: Site, keep: list[ast.stmt], reads_frame: bool
    ) -> list[ast.stmt]:
        write, at = self._write, self._at
        fuel, linker = (
            write.expression(f"HIDDEN(){name}", at, HIDDEN=HiddenArguments.of_caller)
            if reads_frame
            else variable(name, at)
            for name in (FUEL, LINKER)
        )
        leave = keep + write.statements("FUEL.pending = _value", at, FUEL=fuel) * self._call.delegated
        onward = self._statements(
            _LATER_STEP, COPY=self._call_copy("_value"), UNWIND=self._statements(_UNWIND, LEAVE=leave)
        )
        holes = {"SITE": site, "CALLEE": callee, "FUEL": fuel, "LINKER": linker}
        return self._slow(node, write.expression("SITE.intercept(CALLEE, FUEL, LINKER)", at, **holes), onward)

    def _slow(self, node: ast.Call, intercepted: ast.expr, onward: list[ast.stmt]) -> list[ast.stmt]:
        result = self._write.expression(
            "(_value, _value := None)[0]", self._at
        )  # A generator has one owner, as before.
        call = call_like(node, intercepted, arguments_of(node), self._at)
        return self._statements(_SLOW, CALL=call, ONWARD=onward, ORDINARY=self._finish(result))

    def _call_copy(self, step: str) -> ast.expr:
        call = self._write.expression(f"{step}.copy({step})", self._at)
        delegation = ast.Await if self._code.co_flags & CO_COROUTINE else ast.YieldFrom
        return located(delegation(call), self._at) if self._call.delegated else call

    def _statements(self, template: str, **holes: object) -> list[ast.stmt]:
        return self._write.statements(template, self._at, **self._holes, **holes)
