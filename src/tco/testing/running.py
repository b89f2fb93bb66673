"""Run a call to its end, whatever kind of function it is, and stop it if it has none."""

from __future__ import annotations

import _thread
import asyncio
import ctypes
import inspect
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, TypeVar

from tco.testing.room import MemoryWatch

Result = TypeVar("Result")

_BEAT = 0.005  # Seconds for which an event loop may sleep.
_GLANCE = 0.02  # Seconds between looks at the memory, in which a program can fill about 100 MB.
_RESPITE = 0.1  # Seconds between interruptions. It is many beats, so that a loop can wake and close in between.


class TimedOut(KeyboardInterrupt):
    """Code that lets Ctrl-C through lets this through too."""


class _Insisting(TimedOut):
    """For code that has caught `TimedOut`, as a bare `except` in a loop does: another comes at the handler's start."""

    def __init__(self) -> None:  # Python runs this in the interrupted thread.
        def again(frame: FrameType, event: str, _: object) -> Any:
            if event == "line":
                raise TimedOut
            return again

        frame = sys._getframe().f_back
        while frame and frame.f_code is not within.__code__:
            frame.f_trace, frame = again, frame.f_back
        sys.settrace(lambda *_: None)


def within(seconds: float, call: Callable[[], Result], memory: MemoryWatch | None = None) -> Result:
    """Make a call, and raise `TimedOut` in it if it takes too long or too much `memory`.

    Unlike a signal this works in any thread, and unlike a tracer it changes no code.
    """
    caller = ctypes.c_ulong(threading.get_ident())
    raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
    firing, unstarted, unfinished = (threading.Lock() for _ in range(3))
    unstarted.acquire()
    unfinished.acquire()
    running, fired = True, False

    def watch() -> None:
        nonlocal fired
        unstarted.release()
        deadline = time.monotonic() + seconds
        while running and not unfinished.acquire(timeout=_RESPITE if fired else min(seconds, _GLANCE)):
            if fired or time.monotonic() >= deadline or (memory and memory.is_exceeded()):
                with firing:
                    if running:
                        kind, fired = _Insisting if fired else TimedOut, True
                        raise_in(caller, ctypes.py_object(kind))

    try:
        _thread.start_new_thread(watch, ())  # `Thread.start` waits on locks that an interruption would break.
        unstarted.acquire()  # On 3.11 a thread has its maker's identity until it starts, and could be hit instead.
        result = call()
    finally:
        running = False  # From here on, at most one more exception arrives.
        unfinished.release()
        with firing:
            _take_pending_exception()
    if fired:
        raise TimedOut
    return result


@contextmanager
def ignoring_timeouts() -> Iterator[None]:
    """`TimedOut` may also land in a finaliser or a callback of the collector, where Python would report it."""
    report, tracer = sys.unraisablehook, sys.gettrace()
    sys.unraisablehook = lambda event: None if issubclass(event.exc_type, TimedOut) else report(event)
    try:
        with suppress(TimedOut):
            yield
    finally:
        sys.unraisablehook = report
        if sys.gettrace() is not tracer:
            sys.settrace(tracer)


def _take_pending_exception() -> None:
    """Let an interruption that is on its way arrive. Withdrawing it instead makes 3.11 hang under the next tracer."""


def finish(result: Any, take: Callable[[Any], bool]) -> Any:
    """The final value of a call that gave `result`. Each item that it yields goes to `take`, while that says True."""
    if isinstance(result, Awaitable | AsyncIterator):
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(_finish_async(result, take))
    if not isinstance(result, Iterator):
        return result
    while True:
        try:
            item = next(result)
        except StopIteration as stop:
            return stop.value
        if not take(item):
            if inspect.isgenerator(result):
                result.close()
            return None


async def _finish_async(result: Awaitable[Any] | AsyncIterator[Any], take: Callable[[Any], bool]) -> Any:
    loop = asyncio.get_running_loop()

    def beat() -> None:  # `TimedOut` can't reach a loop that is asleep.
        loop.call_later(_BEAT, beat)

    beat()
    if isinstance(result, Awaitable):
        return await result
    async for item in result:
        if not take(item):
            break
    return None


def clear_of_event_loop(function: Callable[..., Any], job: Callable[[], Result]) -> Result:
    """`job()`, in another thread if `function` needs an event loop and this thread's is busy, as in a notebook."""
    forms = function, inspect.unwrap(function)
    is_async = any(inspect.iscoroutinefunction(form) or inspect.isasyncgenfunction(form) for form in forms)
    if not is_async or asyncio._get_running_loop() is None:
        return job()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job).result()
