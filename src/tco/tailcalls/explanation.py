"""`explain`: how each call of a function runs, and why."""

from __future__ import annotations

import html
from types import FunctionType, MethodType
from typing import Any, Literal, NamedTuple

from tco.core.flags import CO_ASYNC_GENERATOR, KIND
from tco.core.functions import replace_functions
from tco.core.marks import origin_of
from tco.core.resolution import looks_built_in, meanings
from tco.core.verdicts import ASYNC_GENERATOR, Call, Reason, Refusal, character_column
from tco.tailcalls.backends import backends_named
from tco.tailcalls.diagnosis import functions_in, is_decorated, is_self_call, source_line, why_ordinary
from tco.tailcalls.runtime.partners import fused_group
from tco.tailcalls.runtime.plans import Options, Plan

Runs = Literal["jump", "trampoline", "ordinary"]


class ExplainedCall(NamedTuple):
    line: int
    column: int
    """From 1, in characters."""
    callee: str
    tail: bool
    runs: Runs
    """As names are bound now. A tail call whose callee can't be told is "trampoline": it is decided at each call."""
    code: str | None = None
    reason: str | None = None
    """Why it uses stack."""
    fix: str | None = None

    def _cells(self) -> tuple[str, str, str, str]:
        why = f"{self.code} {self.reason}. Fix: {self.fix}." if self.reason else ""
        return f"{self.line}:{self.column}", self.callee, f"{self.runs}{', tail' * self.tail}", why


class Explanation(NamedTuple):
    name: str
    backend: str | None
    """"bytecode" or "ast", or None if the function runs as it was written."""
    why: str
    calls: list[ExplainedCall]

    def _heading(self) -> str:
        return f"{self.name}: {f'{self.backend} backend' if self.backend else 'not rewritten'} ({self.why})"

    def __repr__(self) -> str:
        rows = [call._cells() for call in self.calls]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self._heading(), *(lines or ["  no calls"])])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        def row(tag: str, cells: tuple[str, ...]) -> str:
            return "<tr>" + "".join(f'<{tag} align="left">{html.escape(cell)}</{tag}>' for cell in cells) + "</tr>"

        rows = [row("th", ("Where", "Callee", "Runs as", "Why")), *(row("td", call._cells()) for call in self.calls)]
        return f"<p>{html.escape(self._heading())}</p><table>{''.join(rows)}</table>"


def explain(target: object) -> Explanation:
    """The backend that serves a function or class, and a verdict for each of its calls. It prints as a table."""
    if isinstance(target, type):
        return _explain_class(target)
    functions = functions_in(target.__func__ if isinstance(target, MethodType | staticmethod | classmethod) else target)
    if not functions:
        raise TypeError(f"explain needs a Python function or a class, not {type(target).__name__!r}")
    return _explain_function(next(filter(is_decorated, functions), functions[-1]), None)


def _explain_class(owner: type) -> Explanation:
    parts: list[Explanation] = []

    def collect(method: FunctionType) -> FunctionType:
        parts.append(_explain_function(method, owner))
        return method

    for member in vars(owner).values():
        replace_functions(member, collect)
    backends = sorted({part.backend for part in parts if part.backend})
    why = "; ".join(dict.fromkeys(part.why for part in parts if part.backend)) or "no method is under @tco"
    calls = sorted((call for part in parts for call in part.calls), key=lambda call: call[:2])
    return Explanation(owner.__qualname__, " and ".join(backends) or None, why, calls)


def _explain_function(function: FunctionType, owner: type | None) -> Explanation:
    name, plan = function.__qualname__, origin_of(function.__code__)
    if not isinstance(plan, Plan):
        return _explain_unchanged(function)
    if plan.passed_over:
        why = f"its bytecode can't be rewritten: {plan.passed_over[0]}"
    else:
        why = "it was asked for" if len(plan.options.backends) == 1 else "the default, which needs no source"
    fused = None if plan.options.history else fused_group(function, plan)
    jumps = {callee for callee, _ in fused[0].members[fused[0].start].jumps} if fused else set()
    return Explanation(name, plan.backend, why, [_explain_call(function, plan, owner, jumps, c) for c in plan.calls])


def _explain_unchanged(function: FunctionType) -> Explanation:
    backends = backends_named("auto")
    why = "it is not under @tco" if backends else "TCO_BACKEND is off"
    if function.__code__.co_flags & CO_ASYNC_GENERATOR:
        why = ASYNC_GENERATOR.cause
    try:
        calls = Options(backends).plan(function.__code__).calls if backends else []
    except Refusal as refusal:
        why, calls = str(refusal), []
    return Explanation(function.__qualname__, None, why, [_entry(function, c, "ordinary", c.obstacle) for c in calls])


def _explain_call(function: FunctionType, plan: Plan, owner: type | None, jumps: set[str], call: Call) -> ExplainedCall:
    if not plan.can_eliminate(call):
        return _entry(function, call, "ordinary", call.obstacle)
    callees = meanings(function, str(call.callee), owner)
    if not callees and looks_built_in(str(call.callee)) and not is_self_call(function, str(call.callee)):
        return _entry(function, call, "ordinary", None)
    written = [each for each in callees if functions_in(each)]
    # A plain call of a generator or coroutine function only makes an object.
    running = [
        each for each in written if plan.kind or type(each) is not FunctionType or not each.__code__.co_flags & KIND
    ]
    reasons = [why_ordinary(function, call, each, plan.options) for each in running]
    if callees and None not in reasons:
        return _entry(function, call, "ordinary", reasons[0] if reasons else None)
    to_itself = plan.loops and not plan.options.history and plan.names_itself(str(call.callee))
    is_jump = str(call.callee) in jumps if callees else to_itself
    return _entry(function, call, "jump" if is_jump else "trampoline", None)


def _entry(function: FunctionType, call: Call, runs: Runs, reason: Reason | None) -> ExplainedCall:
    text = source_line(function, call)
    column = character_column(text, call.span.offset) if text else call.span.offset + 1
    return ExplainedCall(call.span.line, column, str(call.callee), call.tail, runs, *(reason or ()))
