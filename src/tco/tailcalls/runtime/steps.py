"""A tail call as data, and the loop that makes such calls.

A private copy that is out of fuel returns a `Step` in place of making its call. No user's code ever sees one, so none
can return one. The copies that wait for it pass it up untouched, and so the stack unwinds to the entry that called the
first of them. Only then does that entry start the loop, so a program never needs more frames than it did.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Generator
from time import perf_counter
from types import FunctionType, coroutine
from typing import TYPE_CHECKING, Any, NoReturn

from tco.assembler.versions import RELEASES_LAST_FIRST
from tco.core.flags import CO_COROUTINE
from tco.tailcalls.runtime.history import History, add_note
from tco.tailcalls.runtime.lifetimes import Retained, observable
from tco.tailcalls.runtime.tracebacks import tidy

if TYPE_CHECKING:
    from tco.core.binding import Binder
    from tco.tailcalls.runtime.linker import Linker

FULL_FUEL = 24
"""How many direct calls are made between two unwindings."""
NO_FUEL = -1
"""A copy with this unwinds at once. Zero is what a direct call passes when it has used up the fuel."""
_SLOW = 16e-6
"""Seconds, for two stretches of direct calls."""
_NEVER, _LONG = -1, 64
"""Counts of unwindings."""
_ATOMS = frozenset(map(id, (int, float, str, type(None))))


class Run(int):
    """`NO_FUEL` for a whole chain, with its state: for generators, coroutines, `history`, and large variables."""

    pending: Step | None = None
    """The step that is on its way to the loop. `close` drops what a generator returns, so it is left here too."""
    history: History | None = None


def new_run(history: int) -> Run:
    run = Run(NO_FUEL)
    if history:
        run.history = deque(maxlen=history)
    return run


class Step:
    """A call to a private copy. `copy(step)` makes it, and empties `arguments` and `function`.

    Mutable state: a call site fills it in, each frame that passes it up may set `is_dropped` and add to `lifetimes`,
    and the loop sets `fuel`. The first step of a chain also gathers what the later ones bring.
    """

    copy: Callable[[Step], Any]
    first_copy: Callable[[Step], Any]
    function: Any
    arguments: tuple[Any, ...] | None
    """The value of each of the callee's parameters."""
    fuel: int
    """What the copy gets."""
    linker: Linker
    site: Any = None
    """The call site that made it, or None if a copy did, for want of fuel."""
    binder: Binder
    is_direct: bool
    """Whether the call site makes the call itself, and so keeps its frame."""
    is_dropped = False
    """Whether some frame on the way would have returned None in place of the result."""
    lifetimes: list[list[Any]] | None = None
    """The observable objects of each frame that it has left, innermost first."""
    retained: Retained | None = None

    def accept(self, /, *arguments: Any) -> Step:
        """Take arguments that are the callee's parameters as they stand."""
        self.arguments = arguments
        return self

    def bind(self, /, *arguments: Any, **keywords: Any) -> Step:
        """Take any arguments. A wrong call raises Python's own TypeError, in the caller's frame."""
        try:
            self.arguments = self.binder.like(self.function)(*arguments, **keywords)
        except TypeError as error:
            error.__traceback__ = None
            raise
        if type(self.fuel) is Run and self.fuel.history is not None:
            self.fuel.history.append((self.function.__code__, self.arguments))
        return self

    def take(self) -> tuple[Any, ...]:
        """Give the copy its parameters, its function and its fuel."""
        taken = *self.arguments, self.function, self.fuel  # type: ignore[misc]
        self.arguments = self.function = None
        return taken

    def keep(self, loops: list[Any], variables: list[Any], borrowed: list[Any]) -> None:
        """Take over what the program could see the end of, from a frame that ends.

        Its iterators go first, then its own variables, and last those whose values an outer frame had too.
        """
        if not loops and _ATOMS.issuperset(map(id, map(type, variables + borrowed))):
            return
        order = -1 if RELEASES_LAST_FIRST else 1
        objects = observable(loops, variables, borrowed)[::-1] + observable(variables, loops, borrowed)[::order]
        objects += observable(borrowed, loops, variables)[::order]
        if objects:
            self.lifetimes = [*(self.lifetimes or ()), objects[::-1]]

    def run_chain(self) -> Any:
        """Do what an entry does with a first step, whose own copy is in `first_copy`."""
        result = self.first_copy(self)
        return self.drive(result) if type(result) is Step else result

    def drive(self, step: Any, has_room: bool = False) -> Any:
        """Run the chain that this step began, from the step that it returned.

        Python keeps frames in chunks of 16 kB, and maps and unmaps one each time that the stack crosses into it. If
        that happens between two unwindings, it takes longer than the calls do. So a chain that proves slow or long
        goes on from a frame that is too large for a chunk, and so starts a larger one, with room to spare.
        """
        fuel, move_at = self.fuel, _NEVER
        if type(fuel) is not Run:
            self.linker.check_sources()
            fuel = NO_FUEL if sys.gettrace() else FULL_FUEL  # A debugger would stop at each miss of an inline cache.
        unwindings, start = 0, perf_counter()
        try:
            while type(step) is Step:
                if step.is_dropped or step.lifetimes:
                    self._gather(step)
                if unwindings == 2 and fuel > 0 and not has_room:
                    if step.site is None:
                        self.site.expect_long_chains(1)
                    move_at = 2 if perf_counter() - start > _SLOW else _LONG
                if unwindings == _LONG:
                    self.linker.fuse_closures()
                if unwindings == move_at:
                    return _drive_with_room(self, step, True)
                unwindings += 1
                step.fuel = fuel
                step = step.copy(step)
        except BaseException as error:
            if not has_room:
                _retained = self.let_out(error)  # An inner frame that outlives the traceback still has this one.
            raise
        if self.is_dropped:
            step = None
        self.retained = None
        return step

    @coroutine
    def delegate(self, step: Any) -> Generator[Any, Any, Any]:
        """`drive` for generators and coroutines."""
        run: Any = self.fuel
        try:
            while type(step) is Step:
                run.pending = None
                if step.is_dropped or step.lifetimes:
                    self._gather(step)
                step = yield from step.copy(step)
        except GeneratorExit:
            if not run.pending:
                self.retained = None
                raise
        except BaseException as error:
            _retained = self.let_out(error)
            raise
        if run.pending:
            self.finish_closing()
        if self.is_dropped:
            step = None
        self.retained = None
        return step

    def let_out(self, error: BaseException) -> Retained | None:
        """Called with an exception that has left a copy, from the frame that called the copy."""
        run = self.fuel if type(self.fuel) is Run else Run(NO_FUEL)
        if type(error) is GeneratorExit and run.pending:
            self.finish_closing()
        retained, self.retained = self.retained, None
        try:
            if run.history:
                add_note(error, run.history)
            tidy(error, retained)
        except (RecursionError, ImportError):  # At the limit or at shutdown, the user's exception must still get out.
            pass
        return retained

    def finish_closing(self) -> NoReturn:
        """A copy has caught GeneratorExit and gone on to a tail call, which `close` would have run."""
        step = self.fuel.pending  # type: ignore[attr-defined]
        kind = "coroutine" if step.copy.__code__.co_flags & CO_COROUTINE else "generator"
        for _ in self.delegate(step):
            raise RuntimeError(f"{kind} ignored GeneratorExit")
        raise GeneratorExit

    def _gather(self, step: Step) -> None:
        self.is_dropped |= step.is_dropped
        if step.lifetimes:
            self.retained = self.retained or Retained()
            self.retained.add(reversed(step.lifetimes))
            step.lifetimes = None


_drive_with_room = FunctionType(Step.drive.__code__.replace(co_stacksize=2100), globals())


def unwinding(copy: Callable[[Step], Any], function: Any, *arguments: Any) -> Step:
    """What a copy returns when a direct call has brought it no fuel: that same call, for the loop to make."""
    step = Step()
    step.copy, step.function, step.arguments = copy, function, arguments
    return step
