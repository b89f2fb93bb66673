"""The error of `strict`, and the warning about a decorator that can do nothing."""

from __future__ import annotations

import weakref
from types import FunctionType

from tco.analysis.policy import UsesStack, judge
from tco.core.callees import Callee
from tco.core.resolution import looks_built_in, resolve_callee
from tco.core.verdicts import Call, Reason, TailCallError, character_column
from tco.tailcalls.runtime.call_graph import CallGraph, is_self_call
from tco.tailcalls.runtime.dispatchers import is_dispatcher
from tco.tailcalls.runtime.plans import Options, Plan, is_decorated
from tco.tailcalls.standing import source_line, verdict_on


def check_strict(function: FunctionType, options: Options, owner: type | None, defined: bool) -> None:
    """Raise `TailCallError` if a recursive call would use stack."""
    faults = []
    for caller, call, _, callee in CallGraph(function, options, False, owner, defined).recursive_calls():
        verdict = verdict_on(caller, call, callee, options) if defined else judge(call, None)
        if isinstance(verdict, UsesStack):
            faults.append(_show(caller, call, verdict.reason))
    if faults:
        heading = f"`{function.__qualname__}` is under @tco(strict=True), and its recursion would use stack"
        raise TailCallError("\n".join([heading, *dict.fromkeys(faults)]))


class FirstCallCheck:
    """The check for `strict` at a function's first call, when partners and outer decorators are in place.

    It is a constant of code, so it holds the function weakly.
    """

    def __init__(self, function: FunctionType, options: Options, owner: type | None) -> None:
        self.function = weakref.ref(function)
        self._options = options
        self._owner = owner and weakref.ref(owner)

    def __call__(self) -> None:
        if function := self.function():
            check_strict(function, self._options, self._owner() if self._owner else None, defined=True)


def useless_decorator_warning(function: FunctionType, plan: Plan) -> str | None:
    """What to tell the user if a function recurs and none of its calls can be eliminated."""
    if not plan.calls or any(_may_be_eliminated(function, site.call.callee) for site in plan.tail_calls):
        return None
    for caller, call, _, _ in CallGraph(function, plan.options, tail_only=False, is_defined=False).recursive_calls():
        if caller is function and call.obstacle:
            return (
                f"@tco can't help `{function.__qualname__}`: the call to `{call.callee}` on line {call.span.line} "
                f"is no tail call, as {call.obstacle.cause}. Use @stacksafe for recursion of any kind."
            )
    return None


def _may_be_eliminated(function: FunctionType, callee: Callee) -> bool:
    if is_self_call(function, callee):
        return True
    found, own_name = resolve_callee(function, callee), function.__code__.co_name
    if not found:
        return not looks_built_in(callee)
    return any(is_decorated(value) or is_dispatcher(value) or _may_lead_to(value, own_name) for value in found)


def _may_lead_to(callee: object, name: str) -> bool:
    """Whether a callee is a function that mentions `name`, or mentions another Python function that might."""
    if type(callee) is not FunctionType:
        return False
    names = callee.__code__.co_names + callee.__code__.co_freevars
    named = (value for other in names for value in resolve_callee(callee, Callee(other)))
    return name in names or any(type(value) is FunctionType for value in named)


def _show(caller: FunctionType, call: Call, reason: Reason) -> str:
    """A call as a traceback would show it, with the reason why it uses stack."""
    code, span, text = caller.__code__, call.span, source_line(caller, call)
    lines = [f'  File "{code.co_filename}", line {span.line}, in {code.co_name}']
    if text:
        start = character_column(text, span.offset) - 1
        end = character_column(text, span.end_offset) - 1 if span.end_line == span.line else len(text)
        indent = len(text) - len(text.lstrip())
        lines += [f"    {text.lstrip()}", f"    {' ' * (start - indent)}{'^' * (end - start)}"]
    return "\n".join([*lines, f"  {reason.about_call(call)}"])
