"""The calls on one thread's large stack: getting there, and moving the interpreter's limits to suit it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any, TypeVar, cast

from tco.assembler.versions import C_CALLS_COUNT, HAS_C_COUNTER, MEASURES_C_STACK
from tco.deep import system
from tco.deep.c_calls import exact_frames, greenlets, stack_limits
from tco.deep.check.hidden import hidden
from tco.deep.check.state import PERIOD, USUAL_LIMIT, WORKING_ROOM, counters, thread, unchecked
from tco.deep.limits import BYTES_PER_C_CALL, affordable_lift, stack_for
from tco.deep.stack import tracebacks
from tco.deep.stack.handling import raise_unchanged
from tco.deep.system import LargeStack, Stack
from tco.deep.system.portable import PROBE_SIZE, keep_for_good

Result = TypeVar("Result")
AnyCallable = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

FRAMES_PER_LEVEL = 4
"""A hook in Python may lie between one level and the next, with a helper or two."""
_MANY_PERIODS = 4 * PERIOD
"""A counter that high can be rounded down to a whole period, at a loss of under a quarter."""
_UNTOUCHED = bytes(PROBE_SIZE)


class _Terms:
    """What the interpreter is told for one call."""

    __slots__ = ("c_calls", "frames", "is_tight", "limits", "stack")

    def __init__(self, stack: Stack, start: int, frames: int, limits: bytes) -> None:
        """The call begins at the address `start`, and may use the rest of `stack`."""
        self.stack, self.limits = stack, limits
        c_calls = (start - stack.end) // BYTES_PER_C_CALL
        self.frames = min(frames, c_calls) if C_CALLS_COUNT else frames
        self.c_calls = c_calls - c_calls % PERIOD - 1 if c_calls > _MANY_PERIODS else c_calls
        """The check of `@stacksafe` takes a counter that is just over a multiple of PERIOD to be nearly used up."""
        self.is_tight = C_CALLS_COUNT and self.frames < _MANY_PERIODS
        """Frames are lent in whole periods, which that check can't see, unless the stack can't spare the rest."""


class Room:
    """One thread's large stack, and the calls that are open on it."""

    @classmethod
    def if_possible(
        cls, size: int, own: Stack, limits: memoryview, max_depth: int, close: Callable[[], None]
    ) -> Room | None:
        """A room of up to `size` bytes. `limits` is where the interpreter keeps its own; `close` drops the room."""
        jobs: list[_Job] = []
        remaining, limit = thread.remaining, thread.limit
        depth, c_remaining = limit[0] - remaining[0], thread.c_remaining[0]
        stack = system.large_stack(size, own, partial(_do_job, jobs))
        if stack and stack.leaves_calls_open:
            remaining[0], thread.c_remaining[0] = limit[0] - depth, c_remaining
        return cls(stack, jobs, own, limits, max_depth, close) if stack else None

    def __init__(
        self,
        stack: LargeStack,
        jobs: list[_Job],
        own: Stack,
        limits: memoryview,
        max_depth: int,
        close: Callable[[], None],
    ) -> None:
        """Entering `stack` does the one job in `jobs`."""
        self._close = close
        self.stack, self.max_depth, self.open_calls = stack, max_depth, 0
        self.is_kept = True
        """Whether the stack waits for the thread's next call."""
        self._enter = MethodType(hidden(type(stack).enter), stack)
        self._own, self._jobs, self._limits, self._usual_limits = own, jobs, limits, bytes(limits)
        self._remaining, self._c_remaining = thread.remaining, thread.c_remaining
        self._is_lower = not stack.is_separate or stack.bounds.end < own.end
        self._terms_by_depth: dict[int, _Terms] = {}
        self._outermost: _Terms
        self._has_left = False
        """Whether the thread is on the separate stack, or on its way there or back."""

    @hidden
    def call(self, function: AnyCallable, arguments: Arguments, keywords: Keywords, max_depth: int) -> Any:
        """Make a call with the interpreter's limits moved to suit this stack.

        The counters belong to the running greenlet. The rest belongs to the thread, so its last open call restores it.
        Signal handlers run only at calls and loops, and there is none between a change and the `try` that undoes it.
        """
        if self.open_calls:
            terms, must_move = self._nested_terms(max_depth)
        else:
            terms, must_move = self._terms_by_depth.get(max_depth) or self._new_terms(max_depth), self.stack.is_separate
        is_among_greenlets = must_move and "greenlet" in sys.modules and greenlets.has_others()
        if is_among_greenlets and not self._is_lower:  # A switch between greenlets would crash there.
            return function(*arguments, **keywords)

        remaining, c_remaining = self._remaining, self._c_remaining
        lent = terms.frames - remaining[0]
        if C_CALLS_COUNT and (lent < 0 or terms.is_tight):
            function, lent = partial(exact_frames.call_with, terms.frames, function), 0
        else:
            lent = lent - lent % PERIOD if lent > 0 else 0
        remaining[0] += lent
        if HAS_C_COUNTER:
            c_lent = terms.c_calls - c_remaining[0]
            c_remaining[0] += c_lent
        if not self.open_calls:
            self._outermost, thread.stack = terms, terms.stack
            if MEASURES_C_STACK and self._is_lower:  # Otherwise the thread would be past them until it has moved.
                self._limits[:] = terms.limits
        self.open_calls += 1
        try:
            if not must_move:
                return function(*arguments, **keywords)
            if is_among_greenlets:
                return self._move_on_segment(partial(self.call, function, arguments, keywords, max_depth))
            return self._move(function, arguments, keywords)
        except BaseException as error:
            if self.open_calls == 1:
                tracebacks.shorten(error, longest=2 * USUAL_LIMIT)
            raise
        finally:
            remaining[0] -= lent
            if HAS_C_COUNTER:
                c_remaining[0] -= c_lent
            self.open_calls -= 1
            if not self.open_calls:
                thread.stack = self._own
                if MEASURES_C_STACK:
                    self._limits[:] = self._usual_limits
                if not (self.is_kept and _UNTOUCHED.startswith(self.stack.probe)):
                    self._give_back()

    @hidden
    def stay(self, job: Callable[[], Result]) -> Result:
        """Make this the thread's own stack for the whole of a job, or for good if it is an extension.

        The job lifts the counters itself.
        """
        bounds = thread.stack = self.stack.bounds
        self._outermost = _Terms(bounds, bounds.end, 0, self._limits_for(bounds))
        self.open_calls += 1
        if self._is_lower:
            self._limits[:] = self._outermost.limits
        if not self.stack.is_separate:
            keep_for_good(self.stack)  # The interpreter uses it to its very end.
            return job()
        try:
            return cast(Result, self._move(job, (), {}))
        finally:
            thread.stack, self._limits[:] = self._own, self._usual_limits
            if not self._is_lower:
                greenlets.strand_suspended()

    @hidden
    def _move(self, function: AnyCallable, arguments: Arguments, keywords: Keywords) -> Any:
        """Make a call on the separate stack."""
        job = _Job()
        job.function, job.arguments, job.keywords, job.error = function, arguments, keywords, None
        if MEASURES_C_STACK and not self._is_lower:
            job.function = partial(self._within_limits, function)
        self._has_left = True
        try:
            self._jobs[:] = [job]
            self._enter()
        finally:
            self._has_left = False
            del self._jobs[:]
        if job.error is not None:
            raise_unchanged(job.take_error())
        return job.result

    @hidden
    def _within_limits(self, function: AnyCallable, /, *arguments: Any, **keywords: Any) -> Any:
        self._limits[:] = self._outermost.limits
        try:
            return function(*arguments, **keywords)
        finally:
            self._limits[:] = self._usual_limits

    @hidden
    def _move_on_segment(self, call: Callable[[], Any]) -> Any:
        """A greenlet that spans two stacks can't be suspended. One that begins on the lower of them can."""
        from tco.deep.stack.segments import run_on_other_stack

        return run_on_other_stack(call, lambda start: self._move(start, (), {}))

    @unchecked
    def _new_terms(self, max_depth: int) -> _Terms:
        bounds = self.stack.bounds
        top, start = bounds.end + bounds.size, self.stack.start
        end = max(bounds.end, start - stack_for(max_depth, share=2))
        stack, frames = Stack(end, top - end), affordable_lift(FRAMES_PER_LEVEL * max_depth + PERIOD)
        terms = self._terms_by_depth[max_depth] = _Terms(stack, start, frames, self._limits_for(stack))
        return terms

    def _nested_terms(self, max_depth: int) -> tuple[_Terms, bool]:
        """For a call that a hook makes, or another greenlet. Also returns whether it has yet to move to the stack."""
        assert counters, "a thread has a room only where its counters can be reached"
        outermost, position = self._outermost, counters.stack_position()
        if not self.stack.bounds.holds(position):
            if self._has_left:  # A signal handler or a finaliser has come between the steps of a move.
                return _Terms(self._own, position, outermost.frames, outermost.limits), False
            return outermost, self.stack.is_separate
        terms = _Terms(outermost.stack, position, outermost.frames, outermost.limits)
        if self.open_calls >= max_depth or terms.c_calls < WORKING_ROOM:
            raise RecursionError(f"maximum recursion depth exceeded: calls into C went past max_depth={max_depth}")
        return terms, False

    def _limits_for(self, stack: Stack) -> bytes:
        return stack_limits.for_stack(stack, self._usual_limits) if MEASURES_C_STACK else b""

    @unchecked
    def _give_back(self) -> None:
        """After a deep call, the free memory is measured again too."""
        self._terms_by_depth.clear()
        if not (self.is_kept and self.stack.trim()):
            self._close()


class _Job:
    """A call that is made on a separate stack, and its outcome."""

    __slots__ = ("arguments", "error", "function", "keywords", "result")
    function: AnyCallable
    arguments: Arguments
    keywords: Keywords
    result: Any
    error: BaseException | None

    def take_error(self) -> BaseException:
        """Without keeping it, since its traceback may come to hold this job."""
        error, self.error = self.error, None
        assert error is not None
        return error


@hidden
def _do_job(jobs: list[_Job]) -> None:
    (job,) = jobs
    try:
        job.result = job.function(*job.arguments, **job.keywords)
    except BaseException as error:
        job.error = error
