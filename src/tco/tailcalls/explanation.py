"""`explain`: how each call of a function runs, and why."""

from __future__ import annotations

import html
from types import FunctionType
from typing import Any, Literal, NamedTuple

from tco.analysis.policy import DecidedAtRunTime, Eliminated, UsesStack, Verdict, judge
from tco.core.callees import Callee
from tco.core.discovery import functions_in, is_generated_method
from tco.core.flags import CO_ASYNC_GENERATOR, KIND
from tco.core.marks import original_code, protection_of
from tco.core.resolution import looks_built_in, resolve_callee
from tco.core.verdicts import ASYNC_GENERATOR, NOT_DECORATED, Call, Reason, Refusal, character_column
from tco.tailcalls.backends import backends_named
from tco.tailcalls.runtime.call_graph import is_self_call
from tco.tailcalls.runtime.plans import Options, Plan, can_eliminate, decoration_of, is_decorated
from tco.tailcalls.standing import source_line, verdict_on

Runs = Literal["jump", "trampoline", "ordinary"]


class ExplainedCall(NamedTuple):
    """One call in a function, with how it runs and why."""

    line: int
    column: int
    """From 1, in characters."""
    callee: str
    tail: bool
    runs: Runs
    """In a long chain, as names are bound now. A call that is decided at run time counts as "trampoline"."""
    code: str | None = None
    reason: str | None = None
    """Why it uses stack."""
    fix: str | None = None
    remark: str | None = None
    """That it is decided at run time, why it is no jump, or why it needs no fix."""

    def _cells(self) -> tuple[str, str, str, str]:
        """This call's row in the table: where it is, its callee, how it runs, and why."""
        sentences = []
        if self.reason:
            sentences.append(f"{self.code} {self.reason}.")
        if self.fix:
            sentences.append(f"Fix: {self.fix}.")
        if self.remark:
            sentences.append(f"{self.remark[0].upper()}{self.remark[1:]}.")
        runs = f"{self.runs}, tail" if self.tail else self.runs
        return f"{self.line}:{self.column}", self.callee, runs, " ".join(sentences)


class Explanation(NamedTuple):
    """What `explain` says of a function or a class. It prints as a table."""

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
    functions = functions_in(target)
    if not functions:
        raise TypeError(f"explain needs a Python function or a class, not {type(target).__name__!r}")
    return _explain_function(next(filter(is_decorated, functions), functions[-1]), None)


def _is_written_beside(owner: type, method: FunctionType) -> bool:
    return method.__globals__.get("__name__") == owner.__module__ and not is_generated_method(method)


def _explain_class(owner: type) -> Explanation:
    members = [member for member in vars(owner).values() if not isinstance(member, type)]
    methods = dict.fromkeys(method for member in members for method in functions_in(member))
    written = [method for method in methods if _is_written_beside(owner, method) or is_decorated(method)]
    parts = [_explain_function(method, owner) for method in written]
    backends = sorted({part.backend for part in parts if part.backend})
    why = "; ".join(dict.fromkeys(part.why for part in parts if part.backend)) or "no method is under @tco"
    calls = sorted((call for part in parts for call in part.calls), key=lambda call: (call.line, call.column))
    return Explanation(owner.__qualname__, " and ".join(backends) or None, why, calls)


def _explain_function(function: FunctionType, owner: type | None) -> Explanation:
    plan = decoration_of(function.__code__)
    if not plan:
        return _explain_unchanged(function)
    why = "it was asked for" if len(plan.options.backends) == 1 else "the default, which needs no source"
    if plan.backend == "ast" and len(plan.options.backends) > 1:
        try:
            plan.options._replace(backends=plan.options.backends[:1]).entry(plan.code, knows_itself=True)
            why = "its bytecode couldn't be rewritten when it was decorated"
        except Refusal as refusal:
            why = f"its bytecode can't be rewritten: {refusal}"
    fusion = None if plan.options.history else plan.fusion(function, ())
    jumps = fusion.jumps if fusion else plan.self_jumps(plan.options)
    calls = [_explain_call(function, plan, owner, jumps, call) for call in plan.calls]
    return Explanation(function.__qualname__, plan.backend, why, calls)


def _explain_unchanged(function: FunctionType) -> Explanation:
    backends = backends_named("auto")
    why = "it is not under @tco" if backends else "TCO_BACKEND is off"
    if protection_of(function.__code__):
        why = "it is under @stacksafe, and so recurs to any depth"
    elif function.__code__.co_flags & CO_ASYNC_GENERATOR:
        why = ASYNC_GENERATOR.cause
    try:
        calls = Options(backends).plan(function.__code__).calls if backends else []
    except Refusal as refusal:
        why, calls = str(refusal), []
    return Explanation(
        function.__qualname__, None, why, [_ordinary(function, call, call.obstacle, []) for call in calls]
    )


def _explain_call(
    function: FunctionType, plan: Plan, owner: type | None, jumps: set[Callee], call: Call
) -> ExplainedCall:
    callees = resolve_callee(function, call.callee, owner)
    if not can_eliminate(plan.code, call):
        return _ordinary(function, call, call.obstacle, callees)
    if not callees and looks_built_in(call.callee) and not is_self_call(function, call.callee):
        return _ordinary(function, call, None, [])
    # A class or a built-in is no link in a chain. Nor is a generator or coroutine function that only makes its object.
    written = [callee for callee in callees if not isinstance(callee, type) and functions_in(callee)]
    running = [callee for callee in written if plan.kind or not _makes_generator(callee)]
    verdicts: list[Verdict] = [verdict_on(function, call, callee, plan.options) for callee in running]
    if not callees:
        verdicts.append(judge(call, None))
    reasons = [verdict.reason for verdict in verdicts if isinstance(verdict, UsesStack)]
    if len(reasons) == len(verdicts):
        return _ordinary(function, call, reasons[0] if reasons else None, running)
    is_itself = any(type(callee) is FunctionType and original_code(callee.__code__) == plan.code for callee in callees)
    if call.callee in jumps and (is_itself or not plan.names_itself(call.callee)):
        return _entry(function, call, "jump")
    if reasons or not all(isinstance(verdict, Eliminated) for verdict in verdicts):
        is_likely = call.callee in jumps and isinstance(verdicts[0], DecidedAtRunTime)
        outcome = "a jump if it reaches this function, and eliminated" if is_likely else "eliminated"
        remark = f"decided at run time: it is {outcome} if it reaches a function under @tco, or a cycle through one"
        return _entry(function, call, "jump" if is_likely else "trampoline")._replace(remark=remark)
    return _entry(function, call, "trampoline")._replace(remark=f"no jump, because {_why_no_jump(plan, is_itself)}")


def _makes_generator(callee: object) -> bool:
    return type(callee) is FunctionType and bool(callee.__code__.co_flags & KIND)


def _why_no_jump(plan: Plan, is_itself: bool) -> str:
    if plan.options.history:
        return "`history` records each call"
    if not plan.can_jump:
        return "each call needs a frame of its own, for the variables that it reads by name or that are captured"
    if is_itself:
        return "it isn't called by its own name"
    if plan.backend == "ast":
        return "the AST backend doesn't fuse functions"
    return "the two aren't on a small cycle of named functions that can share a frame"


def _ordinary(function: FunctionType, call: Call, reason: Reason | None, callees: list[object]) -> ExplainedCall:
    explained = _entry(function, call, "ordinary")
    if not reason:
        return explained
    explained = explained._replace(code=reason.code, reason=reason.cause)
    functions = [held for callee in callees for held in functions_in(callee)]
    if any(protection_of(involved.__code__) for involved in [function, *functions]):
        return explained._replace(remark="@stacksafe already makes that safe")
    if reason is NOT_DECORATED and not any(held.__globals__ is function.__globals__ for held in functions):
        return explained._replace(fix="if it leads back here, pass its module to tco(), or use @stacksafe")
    return explained._replace(fix=reason.fix)


def _entry(function: FunctionType, call: Call, runs: Runs) -> ExplainedCall:
    text = source_line(function, call)
    column = character_column(text, call.span.offset) if text else call.span.offset + 1
    return ExplainedCall(call.span.line, column, str(call.callee), call.tail, runs)
