"""A tail call as data, and the loop that makes such calls.

A private copy that is called without fuel returns a `Step` in place of running. No user's code ever sees one, so none
can return one. The copies that wait for it pass it up, each adding what it leaves behind, and so the stack unwinds to
the entry that called the first of them. Only then does that entry start the loop, so a program never needs more frames
than it did.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from types import FunctionType, coroutine
from typing import Any, Protocol

from tco.tailcalls.lifetimes.window import LONGEST_BATCH, Pace, Window
from tco.tailcalls.runtime.conventions import Setting
from tco.tailcalls.runtime.history import History, RecordedCall, add_note
from tco.tailcalls.runtime.tracebacks import tidy

FIRST_FUEL = 12
"""How many copies run before the first unwinding. With the ordinary calls before them, they keep a traceback short."""
MOST_FUEL = 24
"""How many run between two unwindings."""
MOST_SUSPENDED_FUEL = 12
"""Each item of a generator or coroutine passes through every frame that waits, so fewer of those wait."""
_UNWINDINGS_BEFORE_ROOM = 8


class Destination(Protocol):
    """Where a step leads."""

    def target(self, function: Any, by_step: bool) -> Callable[[Step], Any]: ...

    def copy_for_loop(self, step: Step, unwindings: int) -> Callable[[Step], Any]: ...


class Step:
    """A call to a private copy. The copy takes it as its only argument, and empties `arguments` and `function`."""

    __slots__ = ("arguments", "calls", "fuel", "function", "is_dropped", "left", "link")

    def __init__(self, link: Destination, function: Any, arguments: Any) -> None:
        self.link, self.function = link, function
        self.arguments = arguments
        """The value of each of the callee's parameters."""
        self.fuel = 0
        """What the copy gets. With none, the call waits for the loop."""
        self.is_dropped = False
        """Whether some frame on the way would have returned None in place of the result."""
        self.left: list[Any] = []
        """What the frames that it has passed leave behind, in the order of its release."""
        self.calls = 0
        """How many calls have left something."""

    def copy(self) -> Callable[[Step], Any]:
        """What makes the call at once, given this step."""
        return self.link.target(self.function, by_step=True)

    def take(self) -> tuple[Any, ...]:
        """Give a copy its parameters and its function."""
        taken = *self.arguments, self.function
        self.arguments = self.function = None
        return taken

    def inherit(self, trail: list[Any], calls: int) -> None:
        """Take over what a frame's jumps have left behind."""
        window, *batch = trail
        self.left += reversed(batch)
        self.calls += calls
        if window:
            self.left += window.values()
            self.calls += window.calls


class Chain(Window):
    """The state of one run of the loop."""

    __slots__ = ("_fuel", "_history", "_most_fuel", "_pace", "is_dropped", "unwindings")

    def __init__(self, pace: Pace, setting: Setting) -> None:
        Window.__init__(self)
        history = setting.options.history
        self._pace, self._most_fuel = pace, 1 if history else MOST_SUSPENDED_FUEL if setting.kind else MOST_FUEL
        self._history: History | None = deque(maxlen=history) if history else None
        self._fuel = 1
        self.is_dropped, self.unwindings = False, 0

    def advance(self, step: Step) -> Callable[[Step], Any]:
        """Take what a step has brought, give it fuel, and return the copy to call with it."""
        pace, batch = self._pace, step.left
        if batch or self.calls or pace.interval < LONGEST_BATCH:
            pace.look(self, self._fuel)  # First, since the new batch has yet to live through a call.
        if batch:
            batch.reverse()
            self.add(batch, step.calls)
            del step.left
        if step.is_dropped:
            self.is_dropped = True
        if self._history is not None:
            self._history.append(RecordedCall(step.function.__code__, step.arguments))
        step.fuel = self._fuel = pace.interval if pace.interval < self._most_fuel else self._most_fuel
        self.unwindings += 1
        return step.link.copy_for_loop(step, self.unwindings)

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
    happens between two unwindings, it takes longer than the calls do. So a long chain goes on from a frame that is too
    large for a chunk, and so starts a larger one, with room to spare.
    """
    try:
        while type(step) is Step:
            if chain.unwindings == _UNWINDINGS_BEFORE_ROOM and not has_room:
                return _drive_with_room(chain, step, True)
            step = chain.advance(step)(step)
    except BaseException as error:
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
        chain.let_out(error)
        raise
    if chain.is_dropped:
        step = None
    return step
