"""`assert_constant_stack`: watch a call, and fail as soon as frames pile up."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from types import CodeType, FrameType
from typing import Any, NamedTuple

from tco.core.frames import position_in
from tco.core.marks import origin_of, original_code
from tco.core.verdicts import Refusal
from tco.tailcalls.backends import backends_named
from tco.tailcalls.runtime.plans import Options, Sections
from tco.testing.running import clear_of_event_loop, finish

_MOST_REPEATS = 8  # Under @tco a cycle may go round a few times on the stack before it is recognised.
_MOST_ITEMS = 1_000_000
_MACHINERY = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "<frozen importlib")


class _Waiting(NamedTuple):
    """A frame that waits for a call."""

    code: CodeType
    offset: int
    line: int
    callee: CodeType


class _Stop(KeyboardInterrupt):
    """Code that lets Ctrl-C through lets this through too."""


def assert_constant_stack(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` and return its result. Fail, naming the call, if frames of one call pile up on the way.

    A generator is run to its end, and a coroutine is awaited.
    """
    __tracebackhide__ = True
    if not callable(function):
        raise TypeError(
            f"assert_constant_stack takes a function and then its arguments, not {type(function).__name__!r}"
        )
    cycle: list[_Waiting] = []

    def watched() -> Any:
        base, previous, taken = sys._getframe(), sys.getprofile(), count(1)

        def on_event(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and _piles_up(frame, base):
                cycle.extend(_last_round(frame))
                raise _Stop

        sys.setprofile(on_event)
        try:
            return finish(function(*args, **kwargs), lambda _: next(taken) < _MOST_ITEMS)
        except BaseException:
            if not cycle:
                raise
        finally:
            sys.setprofile(previous)

    result = clear_of_event_loop(function, watched)
    if cycle:
        name = getattr(function, "__qualname__", type(function).__name__)
        raise AssertionError("\n".join([f"the stack grows under `{name}`, at:", *_culprits(cycle)]))
    return result


def _piles_up(called: FrameType, base: FrameType) -> bool:
    code, repeats = called.f_code, 0
    frame = None if code.co_filename.startswith(_MACHINERY) else called
    while frame and frame is not base:
        repeats += frame.f_code is code
        frame = frame.f_back
    return repeats > _MOST_REPEATS


def _last_round(called: FrameType) -> list[_Waiting]:
    """The calls that have led here from the previous frame of the same code, outermost first."""
    code = called.f_code
    waiting: list[_Waiting] = []
    while (frame := called.f_back) and not (waiting and called.f_code is code):
        waiting.append(_Waiting(frame.f_code, frame.f_lasti, frame.f_lineno, called.f_code))
        called = frame
    return waiting[::-1]


def _culprits(cycle: list[_Waiting]) -> list[str]:
    """A frame that waits for a step, or for the trampoline loop, has had its call eliminated, and is not to blame."""
    users = [each for each in cycle if not each.code.co_filename.startswith(_MACHINERY)]
    blamed = [each for each in users if not _runs_steps(each.callee)] or users
    return list(dict.fromkeys(map(_describe, blamed)))


def _runs_steps(callee: CodeType) -> bool:
    return callee.co_filename.startswith(_MACHINERY) or isinstance(origin_of(callee), Sections)


def _describe(waiting: _Waiting) -> str:
    origin = origin_of(waiting.code)
    code = (origin.guest_at(waiting.offset) if isinstance(origin, Sections) else None) or original_code(waiting.code)
    lines = [f'  File "{code.co_filename}", line {waiting.line}, in {code.co_name}']
    if text := linecache.getline(code.co_filename, waiting.line).strip():
        lines.append(f"    {text}")
    verdict = f"  the call to `{waiting.callee.co_name}`"
    with suppress(Refusal):
        end = position_in(waiting.code, waiting.offset)[1::2]
        for call in Options(backends_named("auto")).plan(code).calls:
            if call.span[1::2] == end and (reason := call.obstacle):
                verdict = f"  {reason.code} the call to `{call.callee}`: {reason.cause}. Fix: {reason.fix}."
            elif call.span[1::2] == end:
                verdict = f"  the call to `{call.callee}` is a tail call, and is not eliminated: `explain` says why."
    return "\n".join([*lines, verdict])
