"""Making one call on a thread with a large stack, as much as possible as if the caller had made it."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

from tco.deep import large_stacks, tracebacks
from tco.deep.check import counters
from tco.deep.handling import raise_unchanged, while_handling
from tco.deep.limits import stack_for

Result = TypeVar("Result")

_FRAMES_PER_LEVEL = 4
_GLANCE = 0.05
"""In seconds. On Windows, a wait with no timeout can't be interrupted."""
_UNSET = object()


def call_on_large_stack(call: Callable[[], Result], max_depth: int) -> Result:
    """The call shares the caller's context variables and the exception being handled. Ctrl-C stops both threads."""
    context, handled, finished = copy_context(), sys.exception(), _unpatched("allocate_lock")()
    results: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(context.run(while_handling, handled, call))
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


_OWN = {name: getattr(_thread, name) for name in ("allocate_lock", "start_new_thread")}


def _unpatched(name: str) -> Any:
    """gevent's threads are greenlets, which have no stack of their own."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original("_thread", name) if monkey else _OWN[name]
