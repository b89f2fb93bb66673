"""A tail call as data, and the loop that makes such calls.

A private copy that is called without fuel returns a `Step` in place of running. No user's code ever sees one, so none
can return one. The copies that wait for it pass it up, each adding what it leaves behind, and so the stack unwinds to
the entry that called the first of them. Only then does that entry start the loop, so a program never needs more frames
than it did.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from time import perf_counter
from types import FunctionType, coroutine
from typing import Any, Protocol

from tco.tailcalls.lifetimes.window import LONGEST_BATCH, Batch, Pace, Window
from tco.tailcalls.runtime.history import History, RecordedCall, add_note
from tco.tailcalls.runtime.plans import Setting
from tco.tailcalls.runtime.tracebacks import tidy

FIRST_FUEL = 12
"""How many copies run before the first unwinding. With the ordinary calls before them, they keep a traceback short."""
MOST_FUEL = 24
"""How many run between two unwindings."""
MOST_SUSPENDED_FUEL = 12
"""Each item of a generator or coroutine passes through every frame that waits, so fewer of those wait."""
_TIMED_UNWINDINGS, _SLOW = 3, 12e-6
"""A chain is slow if it takes so many seconds to unwind so many times."""
_LONG = 64
"""A chain is long after so many unwindings."""


class Destination(Protocol):
    """Where a step leads."""

    @property
    def loop_copy(self) -> Callable[[Step], Any] | None: ...

    def copy_for_loop(self, step: Step, unwindings: int) -> Callable[[Step], Any]: ...

    def target(self, function: Any, by_step: bool) -> Callable[[Step], Any]: ...


class Step(Batch):
    """A call to a private copy. The copy takes it as its only argument, and empties `arguments` and `function`.

    As a list, it has what the frames that it has passed leave behind, at first in the order of their release.
    """

    __slots__ = ("arguments", "fuel", "function", "is_dropped", "is_early", "link")
    link: Destination
    function: Any
    arguments: Any
    """The value of each of the callee's parameters."""
    fuel: int
    """What the copy gets. With none, the call waits for the loop."""
    is_dropped: bool
    """Whether some frame on the way would have returned None in place of the result."""
    is_early: bool
    """Whether it may have come before the fuel was used up."""

    def target(self) -> Callable[[Step], Any]:
        """What makes the call at once, given this step."""
        return self.link.target(self.function, by_step=True)

    def take(self) -> tuple[Any, ...]:
        """Give a copy its parameters and its function."""
        taken = *self.arguments, self.function
        self.arguments = self.function = None
        return taken

    def inherit(self, trail: list[Any], jumps: int) -> None:
        """Take over what a frame's jumps have left behind."""
        window, *batch = trail
        self += reversed(batch)
        self.calls += jumps
        if window:
            self += window.values()
            self.calls += window.calls


def new_step(link: Destination, function: Any, arguments: Any) -> Step:
    """A function is quicker than `__init__` would be."""
    step = Step()
    step.link, step.function, step.arguments = link, function, arguments
    step.fuel = step.calls = 0
    step.is_dropped = step.is_early = False
    return step


class Chain(Window):
    """The state of one run of the loop."""

    __slots__ = ("_fuel", "_history", "_most_fuel", "_pace", "is_dropped", "unwindings")

    def __init__(self, pace: Pace, setting: Setting) -> None:
        Window.__init__(self)
        self._pace, self._fuel, self.is_dropped, self.unwindings = pace, 1, False, 0
        self._most_fuel = MOST_SUSPENDED_FUEL if setting.kind else MOST_FUEL
        self._history: History | None = None
        if setting.options.history:
            self._history, self._most_fuel = deque(maxlen=setting.options.history), 1

    def advance(self, step: Step) -> Callable[[Step], Any]:
        """Take what a step has brought, give it fuel, and return the copy to call with it."""
        pace, calls = self._pace, 1 if step.is_early else self._fuel
        if self.calls or pace.interval < LONGEST_BATCH:
            pace.look(self, calls)  # First, since the new batch has yet to live through a call.
        if step:
            step.reverse()
            step.calls += calls
            self.add(step)
        if step.is_dropped:
            self.is_dropped = True
        if self._history is not None:
            self._history.append(RecordedCall(step.function.__code__, step.arguments))
        step.fuel = self._fuel = pace.interval if pace.interval < self._most_fuel else self._most_fuel
        self.unwindings += 1
        return step.link.loop_copy or step.link.copy_for_loop(step, self.unwindings)

    def let_out(self, error: BaseException) -> None:
        """Called with an exception that has left a copy, from the loop."""
        try:
            if self._history:
                add_note(error, self._history)
            tidy(error)
        except (RecursionError, ImportError):  # At the limit or at shutdown, the user's exception must still get out.
            pass


def drive(chain: Chain, step: Any, has_room: bool = False) -> Any:
    """Run a chain from the step that has reached its entry.

    Python keeps frames in chunks of 16 kB, and maps and unmaps one each time that the stack crosses into it. If that
    happens between two unwindings, it takes longer than the calls do. So a chain that proves slow or long
    goes on from a frame that is too large for a chunk, and so starts a larger one, with room to spare.
    """
    start, decide_at = perf_counter(), -1 if has_room else _TIMED_UNWINDINGS
    try:
        while type(step) is Step:
            if chain.unwindings == decide_at:
                if decide_at == _LONG or perf_counter() - start > _SLOW:
                    waiting, step = [step], None  # Only the window may hold a batch.
                    return _drive_with_room(chain, waiting.pop(), True)
                decide_at = _LONG
            step = chain.advance(step)(step)
    except BaseException as error:
        step = None
        if not has_room:
            chain.let_out(error)
        raise
    if chain.is_dropped:
        step = None
    return step


_drive_with_room = FunctionType(drive.__code__.replace(co_stacksize=2100), globals())


@coroutine
def delegate(chain: Chain, step: Any) -> Generator[Any, Any, Any]:
    """`drive` for generators and coroutines."""
    try:
        while type(step) is Step:
            step = yield from chain.advance(step)(step)
    except BaseException as error:
        step = None
        chain.let_out(error)
        raise
    if chain.is_dropped:
        step = None
    return step
