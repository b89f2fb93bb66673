"""Making one call on a thread with a large stack, as much as possible as if the caller had made it."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from tco.assembler.versions import C_CALLS_COUNT
from tco.deep.c_calls import large_stacks
from tco.deep.check.hidden import hidden
from tco.deep.check.state import counters, thread
from tco.deep.limits import BYTES_PER_C_CALL, stack_for
from tco.deep.stack import tracebacks
from tco.deep.stack.handling import raise_unchanged, while_handling

Result = TypeVar("Result")

_FRAMES_PER_LEVEL = 4
_GLANCE = 0.05
"""In seconds. On Windows, a wait with no timeout can't be interrupted."""
_UNSET = object()
_LARGEST_INT = 2**31 - 1


def call_on_large_stack(call: Callable[[], Result], max_depth: int) -> Result:
    """The call shares the caller's context variables and the exception being handled. Ctrl-C stops both threads."""
    if sys.is_finalizing():  # On 3.11 a thread would start, and never run.
        raise RecursionError("maximum recursion depth exceeded: no helper thread can start as the interpreter exits")
    context, handled, finished = copy_context(), sys.exception(), _unpatched("allocate_lock")()
    results: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(context.run(while_handling, handled, _within_its_stack(call)))
        except BaseException as error:
            tracebacks.drop_own_entry()
            tracebacks.shorten(error)
            errors.append(error)
        finally:
            finished.release()

    finished.acquire()
    size, start = stack_for(max_depth, share=2), _unpatched("start_new_thread")
    helper = large_stacks.start_on(size, _FRAMES_PER_LEVEL * max_depth, start, run, ())
    try:
        while not finished.acquire(timeout=_GLANCE):
            pass
    except BaseException:
        if counters and not results and not errors:
            counters.interrupt(helper)
            finished.acquire(timeout=10 * _GLANCE)  # One that is blocked in the system stops when it wakes.
        raise
    for variable, value in context.items():
        if variable.get(_UNSET) is not value:
            variable.set(value)
    if errors:
        raise_unchanged(errors.pop())
    return results.pop()


def _within_its_stack(call: Callable[[], Result]) -> Callable[[], Result]:
    """A raised recursion limit may be more than even a large stack can hold."""
    if C_CALLS_COUNT and thread.stack and thread.remaining[0] > (most := thread.stack[1] // BYTES_PER_C_CALL):
        return partial(with_frames, most, call)
    return call


@hidden
def with_frames(most: int, call: Callable[[], Result]) -> Result:
    """For 3.11, where only the recursion counter guards the C stack: make a call with no more than that on it.

    Protected functions take no loans meanwhile, since a loan would put the counter back at the limit.
    """
    remaining, was_busy = thread.remaining, thread.is_busy
    is_endless = sys.getrecursionlimit() == _LARGEST_INT  # No depth can be more, so the interpreter would never raise.
    withheld = max(0, remaining[0] - most)
    remaining[0] -= withheld
    thread.is_busy = True
    try:
        if is_endless:
            sys.setrecursionlimit(_LARGEST_INT - 1)
        return call()
    finally:
        thread.is_busy = was_busy
        remaining[0] += withheld
        if is_endless:
            sys.setrecursionlimit(_LARGEST_INT)


_OWN = {name: getattr(_thread, name) for name in ("allocate_lock", "start_new_thread")}


def _unpatched(name: str) -> Any:
    """gevent's threads are greenlets, which have no stack of their own."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original("_thread", name) if monkey else _OWN[name]
