"""Which calls made the stack grow, for the note on a RecursionError and for `assert_constant_stack`."""

from __future__ import annotations

import linecache
import sys
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from types import CodeType
from typing import NamedTuple

from tco.analysis.policy import Standing, Target, UsesStack, judge
from tco.core import verdicts
from tco.core.flags import KIND
from tco.core.frames import entries_from, frames_from, is_ours, position_in
from tco.core.marks import origin_of, original_code
from tco.core.verdicts import Call, Reason
from tco.tailcalls.runtime.plans import CopyMark, Options, decoration_of, member_running

_HEADING = "The stack grew at:"
_ROOM_TO_LOOK = 120
"""The frames that must be free under the limit to work the note out, which may mean analysing a function."""
_FRAMES_TO_READ = 600
"""Only so many of the innermost frames are read, which bounds the work under a raised limit."""
_FEWEST_ROUNDS, _RAREST_PART = 4, 8
"""A place is part of the recursion if that many frames wait at it, and an eighth as many as at the commonest."""
_MOST_SHOWN = 5
"""More places than this would bury the error itself."""


class Waiting(NamedTuple):
    """A frame that waits for a call."""

    code: CodeType
    offset: int


class _Suspect(NamedTuple):
    """A place that many frames wait at. It has no `call` where Python makes one, as for an operator."""

    code: CodeType
    line: int
    call: Call | None
    callee: CodeType


def note_overflow(options: Options, error: BaseException) -> None:
    """Add a note to a RecursionError that is leaving an entry, as soon as there is room to work it out."""
    if any(str(note).startswith(_HEADING) for note in getattr(error, "__notes__", ())):
        return
    with suppress(ValueError):
        sys._getframe(max(sys.getrecursionlimit() - _ROOM_TO_LOOK, _ROOM_TO_LOOK))
        return
    callers = [
        Waiting(frame.f_code, frame.f_lasti) for frame in islice(frames_from(sys._getframe(1).f_back), _FRAMES_TO_READ)
    ]
    callees = [Waiting(entry.tb_frame.f_code, entry.tb_lasti) for entry in entries_from(error.__traceback__)]
    if lines := describe_growth(deque([*reversed(callers), *callees], _FRAMES_TO_READ), options):
        error.add_note("\n".join([_HEADING, *lines]))


def describe_growth(stack: Iterable[Waiting], options: Options) -> list[str]:
    """For each call that keeps some frames, outermost first, from being reused: its place, the reason and the fix."""
    frames = [frame for frame in stack if not is_ours(frame.code) and not frame.code.co_filename.startswith("<frozen")]
    places = [(original_code(frame.code), position_in(*frame)) for frame in frames]
    repeats = Counter(places)
    fewest = max(_FEWEST_ROUNDS, max(repeats.values(), default=0) // _RAREST_PART)
    calls = {
        place: (frame, callee.code)
        for place, frame, callee in zip(places, frames, frames[1:], strict=False)
        if repeats[place] >= fewest
    }
    found = [_Suspect(*_call_at(frame, options), callee) for frame, callee in calls.values()]
    # Decorating can't help a cycle that has a call which is no tail call.
    blamed: list[tuple[_Suspect, Reason | None]] = (
        [(suspect, suspect.call.obstacle) for suspect in found if suspect.call and suspect.call.obstacle]
        or [(suspect, None) for suspect in found if not suspect.call]
        or [(suspect, reason) for suspect in found if (reason := _reason(suspect))]
        or [(suspect, _obstacle_between(suspect)) for suspect in found]
    )
    return [*dict.fromkeys(_describe(suspect, reason) for suspect, reason in blamed)][:_MOST_SHOWN]


def _call_at(frame: Waiting, options: Options) -> tuple[CodeType, int, Call | None]:
    code, position = original_code(member_running(*frame)), position_in(*frame)
    plan = options.plan_for(code)
    line, _, _, _ = position
    return code, line or code.co_firstlineno, plan.call_at(position) if plan else None


def _reason(suspect: _Suspect) -> Reason | None:
    caller, _, call, callee = suspect
    assert call
    is_covered = decoration_of(callee) or isinstance(origin_of(callee), CopyMark)
    standing = Standing.DECORATED if is_covered else Standing.OTHER
    verdict = judge(call, Target(standing, callee.co_flags & KIND == caller.co_flags & KIND))
    return verdict.reason if isinstance(verdict, UsesStack) else None


def _obstacle_between(suspect: _Suspect) -> Reason:
    """Why a tail call used stack although it did reach a decorated function, by way of something else."""
    is_by_name = suspect.call and suspect.call.callee.name == suspect.callee.co_name
    return verdicts.WRAPPED if is_by_name else verdicts.THROUGH_C


def _describe(suspect: _Suspect, reason: Reason | None) -> str:
    code, line, call, callee = suspect
    lines = [f'  File "{code.co_filename}", line {line}, in {code.co_name}']
    if text := linecache.getline(code.co_filename, line).strip():
        lines.append(f"    {text}")
    if call and reason:
        lines.append(f"  {reason.about_call(call)}")
    else:
        lines.append(f"  the call that Python makes to `{callee.co_name}` is no tail call. Fix: use @stacksafe.")
    return "\n".join(lines)
