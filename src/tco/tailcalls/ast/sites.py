"""The forms of a tail call other than a jump: an ordinary call, and a step.

The arguments are written out for each form, so that an ordinary call owns them as it did before. A function that
reads its frame gets only the step, for which no hidden variable has a value until the arguments are evaluated.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from types import CodeType

from tco.core.flags import CO_COROUTINE, KIND
from tco.core.verdicts import Call, Span
from tco.tailcalls.ast.body import arguments_of
from tco.tailcalls.ast.templates import Templates, call_like, located
from tco.tailcalls.runtime.closing import resumer
from tco.tailcalls.runtime.sites import EntrySite, Site, open_calls
from tco.tailcalls.runtime.steps import Step, delegate, drive

Finish = Callable[[ast.expr], list[ast.stmt]]
"""Writes what was to become of a value: it is returned or dropped, perhaps after `await` or `yield from`."""

# No arm that falls through may end in another `if`: its jump would have no line, and a debugger would stop twice.
_ORDINARY = """
    if COUNT(_token := OPEN.token) < SITE.limit {and_is_expected}:
        ORDINARY
    else:
        OTHERWISE
"""
_STEP = """
    _value = CALL
    if TYPE(_value) is STEP:
        if _value.fuel:
            _value = RUN
        if TYPE(_value) is not STEP:
            return RESULT
        ONWARD
    else:
        ORDINARY
        del _value
"""
_UNWIND = """
    KEEP
    _value.is_early = True
    if DROPPED:
        _value.is_dropped = True
    return _value
"""


class CallForms:
    """Writes the forms of one call. `is_dropped` is an expression for whether its result is."""

    def __init__(self, write: Templates, code: CodeType, call: Call, at: Span, finish: Finish, is_dropped: str) -> None:
        self._write, self._code, self._call, self._at, self._finish = write, code, call, at, finish
        self._is_dropped = is_dropped

    def ordinary(self, node: ast.Call, callee: ast.expr, site: EntrySite, otherwise: list[ast.stmt]) -> list[ast.stmt]:
        template = _ORDINARY.format(and_is_expected="and CALLEE is SITE.expected()" if site.is_named else "")
        call = self._finish(call_like(node, callee, arguments_of(node), self._at))
        holes = {"COUNT": sys.getrefcount, "OPEN": open_calls(self._code.co_flags & KIND), "SITE": site}
        return self._write.statements(template, self._at, CALLEE=callee, ORDINARY=call, OTHERWISE=otherwise, **holes)

    def step_in_entry(self, node: ast.Call, callee: ast.expr, site: EntrySite) -> list[ast.stmt]:
        write, at = self._write, self._at
        loop = write.expression(
            "LOOP(SITE.chain(), (_value, _value := None)[0])",
            at,
            LOOP=delegate if self._call.delegated else drive,
            SITE=site,
        )
        stand_in = write.expression("SITE.stand_in(CALLEE)", at, SITE=site, CALLEE=callee)
        return self._step(node, stand_in, self._finish(loop))

    def step_in_copy(
        self, node: ast.Call, callee: ast.expr, site: Site, keep: list[ast.stmt], may_be_closing: bool
    ) -> list[ast.stmt]:
        write, at = self._write, self._at
        template = "SITE.stand_in(CALLEE, RESUMER() != _delegator)" if may_be_closing else "SITE.stand_in(CALLEE)"
        unwind = write.statements(_UNWIND, at, KEEP=keep, DROPPED=write.expression(self._is_dropped, at))
        stand_in = write.expression(template, at, SITE=site, CALLEE=callee, RESUMER=resumer)
        return self._step(node, stand_in, unwind)

    def _step(self, node: ast.Call, stand_in: ast.expr, onward: list[ast.stmt]) -> list[ast.stmt]:
        write, at = self._write, self._at
        run = write.expression("_value.target()(_value)", at)
        delegation = ast.Await if self._code.co_flags & CO_COROUTINE else ast.YieldFrom
        return write.statements(
            _STEP,
            at,
            CALL=call_like(node, stand_in, arguments_of(node), at),
            RUN=located(delegation(run), at) if self._call.delegated else run,
            RESULT=write.expression(f"None if {self._is_dropped} else _value", at),
            ONWARD=onward,
            # The variable lets go of the result, so that a generator has one owner, as before.
            ORDINARY=self._finish(write.expression("(_value, _value := None)[0]", at)),
            TYPE=type,
            STEP=Step,
        )
