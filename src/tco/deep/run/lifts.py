"""Giving whole threads a large C stack, and lifting their recursion counters to match.

Before 3.14 nothing but the counters keeps a recursion from running off the C stack, so the lift allows for the largest
frames that CPython makes.
"""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from tco.assembler.versions import C_CALLS_COUNT, HAS_C_COUNTER
from tco.deep import system
from tco.deep.check.state import HIGHEST_COUNTER, PERIOD, band, counters, thread
from tco.deep.limits import (
    BYTES_PER_C_CALL,
    MOST_LIFT,
    affordable_lift,
    keep_limit_from_overflowing,
    stack_for,
)
from tco.deep.system import Stack

Result = TypeVar("Result")

_LARGEST_FOR_A_THREAD = 4 << 30
"""There may be thousands, and addresses do run out."""
_THREADS_SHARE = 16
"""Where addresses are scarce, a thread takes one part in this of what is left for threads."""

_starting = _thread.RLock()
if hasattr(os, "register_at_fork"):  # The thread that holds it doesn't live on in the child.
    os.register_at_fork(after_in_child=_starting._at_fork_reinit)  # type: ignore[attr-defined]


def present_stack() -> Stack | None:
    """The running thread's, or None where the counters can't be reached."""
    if counters and not thread.stack:
        thread.stack = system.own_stack(counters.stack_position())
    return Stack(*thread.stack) if thread.stack else None


def run_lifted(
    job: Callable[[], Result], frames: int, size: int = 0, before_leaving: Callable[[], object] = int
) -> Result:
    """Do a job with more frames, on a new stack of `size` bytes or, if that is 0, on the thread's own.

    Where that stack is a separate one, the thread comes back from it, and the lift ends, after `before_leaving`.
    """
    if not size:
        _lift(frames)
        return job()
    from tco.deep.c_calls.large_stacks import stay_on_large_stack

    def lift_and_do(comes_back: bool) -> Result:
        usual_c_calls = thread.c_remaining[0]
        _lift(frames)
        try:
            return job()
        finally:
            if comes_back:
                before_leaving()
                thread.remaining[0] -= thread.lift
                thread.c_remaining[0] = usual_c_calls
                thread.lift = thread.extra = 0

    return stay_on_large_stack(size, lift_and_do)


def _lift(frames: int) -> None:
    """Give the running thread more frames, and as many calls through C as its stack holds."""
    stack = present_stack()
    if not (counters and stack):
        return
    c_calls = min((counters.stack_position() - stack.end) // BYTES_PER_C_CALL, MOST_LIFT)
    most = affordable_lift(HIGHEST_COUNTER - thread.remaining[0])
    if C_CALLS_COUNT:
        frames, most = 2 * frames, min(most, c_calls - thread.remaining[0])
    elif HAS_C_COUNTER and c_calls < thread.c_remaining[0]:
        most = 0  # This stack relies on the recursion limit as well.
    elif HAS_C_COUNTER:
        thread.c_remaining[0] = c_calls
    if frames > PERIOD:  # Whole periods are invisible to the depth check of `@stacksafe`.
        frames += -frames % PERIOD
    frames = max(0, min(frames, most))
    thread.extra = frames - frames % PERIOD
    thread.lift = thread.extra or frames
    thread.remaining[0] += thread.lift


def cover_threads(frames: int, max_depth: int) -> None:
    """From the lifted main thread, give each thread that Python starts from now on a large stack and a lift."""
    if thread.extra or not system.limits_address_space():  # Otherwise another thread may have less room than this one.
        band.follow_lift(thread.lift)
    keep_limit_from_overflowing(lambda: True)
    kept_for_the_program = system.free_memory().free // 2

    def stack_size() -> int:
        size = min(stack_for(max_depth, share=2), _LARGEST_FOR_A_THREAD)
        if system.limits_address_space():
            return min(size, max(0, system.free_memory().free - kept_for_the_program) // _THREADS_SHARE)
        return size

    for name in "start_new_thread", "start_joinable_thread":
        if hasattr(_thread, name):
            setattr(_thread, name, _starting_lifted(getattr(_thread, name), frames, stack_size))
            if hasattr(sys.modules.get("threading"), f"_{name}"):
                setattr(sys.modules["threading"], f"_{name}", getattr(_thread, name))


def _starting_lifted(start: Callable[..., Result], frames: int, stack_size: Callable[[], int]) -> Callable[..., Result]:
    """Wrap one of `_thread`'s functions that start a thread."""

    def start_lifted(function: Callable[..., Any], *more: Any, **options: Any) -> Result:
        if not callable(function):  # For it to raise its own error.
            return start(function, *more, **options)
        wanted = stack_size()
        granted = system.thread_stack_size(wanted)

        def run(*arguments: Any, **keywords: Any) -> Any:
            return run_lifted(partial(function, *arguments, **keywords), frames, 0 if granted else wanted)

        with _starting:  # The size is a setting of the whole interpreter.
            usual = _thread.stack_size()
            try:
                _thread.stack_size(max(granted, usual))
                return start(run, *more, **options)
            finally:
                _thread.stack_size(usual)

    return start_lifted
