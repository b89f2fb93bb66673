"""`assert_constant_stack`: watch a call, and fail as soon as frames pile up."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import count, takewhile
from types import FrameType
from typing import Any

from tco.core.frames import frames_from, is_ours
from tco.core.marks import origin_of
from tco.tailcalls.backends import options_for
from tco.tailcalls.runtime.overflow import Waiting, describe_growth
from tco.tailcalls.runtime.plans import CopyMark
from tco.tailcalls.runtime.sites import all_tokens
from tco.testing.running import clear_of_event_loop, finish

_MOST_REPEATS = 12  # Under @tco, the first ten calls of a chain may use stack.
_MOST_ITEMS = 1_000_000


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
    stack: list[Waiting] = []

    def watched() -> Any:
        base, previous, taken = sys._getframe(), sys.getprofile(), count(1)

        def on_event(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and _piles_up(frame, base):
                stack.extend(_stack_under(frame, base))
                raise _Stop

        tokens = all_tokens()  # Or else a chain's first calls would be ordinary ones.
        sys.setprofile(on_event)
        try:
            return finish(function(*args, **kwargs), lambda _: next(taken) < _MOST_ITEMS)
        except BaseException:
            if not stack:
                raise
        finally:
            sys.setprofile(previous)
            tokens.clear()

    result = clear_of_event_loop(function, watched)
    if stack:
        name = getattr(function, "__qualname__", type(function).__name__)
        raise AssertionError(
            "\n".join([f"the stack grows under `{name}`, at:", *describe_growth(stack, options_for(None))])
        )
    return result


def _piles_up(called: FrameType, base: FrameType) -> bool:
    """Private copies unwind by themselves, and any other kind of call goes to an entry, so they are not counted."""
    code = called.f_code
    if is_ours(code) or code.co_filename.startswith("<frozen importlib") or isinstance(origin_of(code), CopyMark):
        return False
    repeats = 0
    frame: FrameType | None = called
    while frame and frame is not base:
        repeats += frame.f_code is code
        frame = frame.f_back
    return repeats > _MOST_REPEATS


def _stack_under(called: FrameType, base: FrameType) -> list[Waiting]:
    """Outermost first."""
    frames = takewhile(lambda frame: frame is not base, frames_from(called))
    return [Waiting(frame.f_code, frame.f_lasti) for frame in frames][::-1]
