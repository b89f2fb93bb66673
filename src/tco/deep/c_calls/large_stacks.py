"""Threads whose C stack is large, and whose recursion counters are lifted to match.

Before 3.14 nothing but the counters keeps a recursion from running off the C stack, so the lift allows for the largest
frames that CPython makes. A stack is only reserved: the system provides memory for the part that is used.
"""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from tco.assembler.versions import C_CALLS_COUNT, HAS_C_COUNTER
from tco.deep import system
from tco.deep.check.state import HIGHEST_COUNTER, PERIOD, band, counters, thread
from tco.deep.limits import BYTES_PER_C_CALL

Result = TypeVar("Result")

_BYTES_PER_FRAME = 768
"""With its entry in a traceback."""
_MOST_LIFT = 1 << 28
"""The compiler multiplies the counter by three."""

_starting = _thread.RLock()
if hasattr(os, "register_at_fork"):  # The thread that holds it doesn't live on in the child.
    os.register_at_fork(after_in_child=_starting._at_fork_reinit)  # type: ignore[attr-defined]


def lift(frames: int, believed_size: int | None = None) -> None:
    """Give the running thread more frames, and as many calls through C as its stack holds."""
    if not counters:
        return
    position = counters.stack_position()
    end, _ = thread.stack = system.own_stack(position, believed_size)
    c_calls = min((position - end) // BYTES_PER_C_CALL, _MOST_LIFT)
    most = min(system.free_memory().free // _BYTES_PER_FRAME, _MOST_LIFT, HIGHEST_COUNTER - thread.remaining[0])
    if C_CALLS_COUNT:
        frames, most = 2 * frames, min(most, c_calls - thread.remaining[0])
    elif HAS_C_COUNTER and c_calls < thread.c_remaining[0]:
        most = 0  # This stack relies on the recursion limit as well.
    elif HAS_C_COUNTER:
        thread.c_remaining[0] = c_calls
    # Whole periods are invisible to the depth check of `@stacksafe`.
    frames = max(0, min(frames + (-frames % PERIOD if frames > PERIOD else 0), most))
    thread.extra = frames - frames % PERIOD
    thread.lift = thread.extra or frames
    thread.remaining[0] += thread.lift


def start_on(
    size: int, frames: int, start: Callable[..., Result], run: Callable[..., Any], *more: Any, **options: Any
) -> Result:
    """`start(run, ...)`, where `start` is one of `_thread`'s functions, with a stack of up to `size` bytes."""

    def run_lifted(*arguments: Any, **keywords: Any) -> Any:
        lift(frames, size)
        return run(*arguments, **keywords)

    with _starting:  # The size is a setting of the whole interpreter.
        usual = _thread.stack_size()
        try:
            size = max(system.reservable(size), usual)
            _thread.stack_size(size)
            return start(run_lifted, *more, **options)
        finally:
            _thread.stack_size(usual)


def lift_process(frames: int, thread_size: Callable[[], int]) -> None:
    """Lift the main thread, and give each thread that Python starts from now on a large stack and a lift."""
    lift(frames)
    if thread.extra or not system.limits_address_space():  # Otherwise another thread may have less room than this one.
        band.follow_lift(thread.lift)
    _keep_the_limit_under(HIGHEST_COUNTER - _MOST_LIFT)

    def starter(start: Callable[..., Result]) -> Callable[..., Result]:
        def start_large(function: Callable[..., Any], *more: Any, **options: Any) -> Result:
            if not callable(function):  # For it to raise its own error.
                return start(function, *more, **options)
            return start_on(thread_size(), frames, start, function, *more, **options)

        return start_large

    for name in "start_new_thread", "start_joinable_thread":
        if hasattr(_thread, name):
            setattr(_thread, name, starter(getattr(_thread, name)))
            if hasattr(sys.modules.get("threading"), f"_{name}"):
                setattr(sys.modules["threading"], f"_{name}", getattr(_thread, name))


def _keep_the_limit_under(highest: int) -> None:
    """Raising the limit raises each thread's counter, and one that has been lifted would wrap round below zero."""
    set_limit = sys.setrecursionlimit

    @wraps(set_limit)
    def set_lower_limit(limit: int, /) -> None:
        set_limit(highest if isinstance(limit, int) and highest < limit < 2**31 else limit)

    sys.setrecursionlimit = set_lower_limit
