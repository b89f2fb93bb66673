"""Which of a function's calls are recursive, and which of those use stack, as far as names can tell."""

from __future__ import annotations

import linecache
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import NamedTuple

from tco.core import verdicts
from tco.core.cycles import cycles
from tco.core.flags import KIND
from tco.core.marks import origin_of, original_code
from tco.core.resolution import looks_built_in, meanings
from tco.core.verdicts import Call, Reason, Refusal, TailCallError, character_column
from tco.tailcalls.runtime.partners import TailGraph, plan_of
from tco.tailcalls.runtime.plans import Options, Plan


class Link(NamedTuple):
    """A call, and a function that it reaches."""

    caller: FunctionType
    call: Call
    target: FunctionType
    callee: object
    """The target, or the object that wraps it."""


def is_decorated(function: FunctionType) -> bool:
    return isinstance(origin_of(function.__code__), Plan)


def layers(callee: object) -> Iterator[object]:
    """An object, what it wraps, and so on. Only a `__dict__` is read, so that none of the user's code runs."""
    for _ in range(100):
        yield callee
        try:
            callee = object.__getattribute__(callee, "__dict__")["__wrapped__"]
        except (AttributeError, KeyError, TypeError):
            return


def functions_in(callee: object) -> list[FunctionType]:
    return [each for each in layers(callee) if type(each) is FunctionType]


def is_self_call(function: FunctionType, callee: str) -> bool:
    """Judged by spelling, for a function whose name isn't bound yet, or a receiver whose class is unknown."""
    code = function.__code__
    *scopes, _ = code.co_qualname.split(".")
    receiver, _, name = callee.rpartition(".")
    if not scopes or scopes[-1] == "<locals>":
        return callee == code.co_name and callee not in code.co_varnames + code.co_cellvars
    if not receiver or name not in (code.co_name, f"_{scopes[-1].lstrip('_')}{code.co_name}"):
        return False
    if receiver in ("self", "cls", scopes[-1]):
        return True
    return not (receiver.startswith("super(") or looks_built_in(callee) or meanings(function, callee))


def why_ordinary(caller: FunctionType, call: Call, callee: object, options: Options) -> Reason | None:
    """Why a tail call to `callee` would not be eliminated, if it wouldn't."""
    if type(callee) is FunctionType:
        code = original_code(caller.__code__)
        if call.delegated and callee.__code__.co_flags & KIND != code.co_flags & KIND:
            return verdicts.OTHER_KIND
        if is_decorated(callee) or original_code(callee.__code__) == code:
            return None
        if callee.__globals__ is caller.__globals__ and TailGraph(callee, options).reaches(code):
            return None
    wrapped = [*list(layers(callee))[1:], *_enclosed(callee)]
    is_wrapper = any(type(each) is FunctionType and is_decorated(each) for each in wrapped)
    return verdicts.WRAPPED if is_wrapper else verdicts.NOT_DECORATED


def _enclosed(callee: object) -> Iterator[object]:
    """What a closure holds under another name than its own, as a decorator's wrapper does."""
    if type(callee) is FunctionType:
        for name, cell in zip(callee.__code__.co_freevars, callee.__closure__ or (), strict=True):
            with suppress(ValueError):
                if type(cell.cell_contents) is FunctionType and cell.cell_contents.__name__ != name:
                    yield cell.cell_contents


def _calls_within(function: FunctionType, options: Options) -> Iterator[Call]:
    """Its own calls, and the non-tail ones of its comprehensions, lambdas and inner functions to names from outside."""
    plan = plan_of(function, options)
    yield from plan.calls if plan else ()
    waiting = [(each, frozenset[str]()) for each in original_code(function.__code__).co_consts]
    while waiting:
        code, hidden = waiting.pop()
        if isinstance(code, CodeType):
            hidden = hidden.union(code.co_varnames, code.co_cellvars)
            waiting += ((each, hidden) for each in code.co_consts)
            with suppress(Refusal):
                inner = options.for_others().plan(code).calls
                yield from (call for call in inner if not call.tail and str(call.callee) not in hidden)


def recursive_links(root: FunctionType, options: Options, owner: type | None, defined: bool) -> list[Link]:
    """The calls on a cycle through `root`. Until it is `defined`, its name is unbound or means an older function."""
    links: dict[FunctionType, list[Link]] = {}
    code = root.__code__

    def targets(caller: FunctionType, callee: str) -> Iterator[tuple[FunctionType, object]]:
        found = meanings(caller, callee, owner)
        names_root = caller is root or (caller.__globals__ is root.__globals__ and callee.count(".") <= bool(owner))
        if not (defined and found) and names_root and is_self_call(root, callee):
            yield root, root
            return
        for callee_object in found:
            target = next(iter(functions_in(callee_object)), None)
            if target is None:
                continue
            there = target.__code__
            is_older = (
                not defined and there.co_filename == code.co_filename and there.co_firstlineno >= code.co_firstlineno
            )
            is_near = target.__globals__ is caller.__globals__ or is_decorated(target) or caller in _enclosed(target)
            if original_code(there) == original_code(code):
                yield root, callee_object
            elif is_near and (owner or not is_older):
                yield target, callee_object

    def callees(caller: FunctionType) -> list[FunctionType]:
        written = _calls_within(caller, options)
        links[caller] = [Link(caller, call, *each) for call in written for each in targets(caller, str(call.callee))]
        return [target for _, _, target, _ in links[caller]]

    cycle = next((each for each in cycles([root], callees) if root in each), [])
    return [link for caller in cycle for link in links[caller] if link.target in cycle]


def check_strict(function: FunctionType, options: Options, owner: type | None, defined: bool) -> None:
    faults = []
    for caller, call, _, callee in recursive_links(function, options, owner, defined):
        reason = call.obstacle or (why_ordinary(caller, call, callee, options) if defined else None)
        if reason:
            faults.append(_show(caller, call, reason))
    if faults:
        heading = f"`{function.__qualname__}` is under @tco(strict=True), and its recursion would use stack"
        raise TailCallError("\n".join([heading, *dict.fromkeys(faults)]))


def futility(function: FunctionType, options: Options) -> str | None:
    """What to tell the user if a function recurs and none of its calls can be eliminated."""
    plan = plan_of(function, options)
    if not plan or any(_may_be_eliminated(function, str(call.callee)) for call in plan.tail_calls):
        return None
    for caller, call, _, _ in recursive_links(function, options, None, defined=False):
        if caller is function and call.obstacle:
            return (
                f"@tco can't help `{function.__qualname__}`: the call to `{call.callee}` on line {call.span.line} "
                f"is no tail call, as {call.obstacle.cause}. Use @stacksafe for recursion of any kind."
            )
    return None


def _may_be_eliminated(function: FunctionType, callee: str) -> bool:
    found = meanings(function, callee)
    if is_self_call(function, callee) or not found:
        return is_self_call(function, callee) or not looks_built_in(callee)
    own_name = function.__code__.co_name
    return any(type(each) is FunctionType and (is_decorated(each) or _may_lead_to(each, own_name)) for each in found)


def _may_lead_to(function: FunctionType, name: str) -> bool:
    """Whether it names that function, or another Python function that might."""
    code = function.__code__
    names = code.co_names + code.co_freevars
    return name in names or any(type(each) is FunctionType for other in names for each in meanings(function, other))


def source_line(function: FunctionType, call: Call) -> str:
    return linecache.getline(function.__code__.co_filename, call.span.line, function.__globals__).rstrip()


def _show(caller: FunctionType, call: Call, reason: Reason) -> str:
    code, span, text = caller.__code__, call.span, source_line(caller, call)
    lines = [f'  File "{code.co_filename}", line {span.line}, in {code.co_name}']
    if text:
        start = character_column(text, span.offset) - 1
        end = character_column(text, span.end_offset) - 1 if span.end_line == span.line else len(text)
        indent = len(text) - len(text.lstrip())
        lines += [f"    {text.lstrip()}", f"    {' ' * (start - indent)}{'^' * (end - start)}"]
    return "\n".join([*lines, f"  {reason.code} the call to `{call.callee}`: {reason.cause}. Fix: {reason.fix}."])
