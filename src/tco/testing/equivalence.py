"""`assert_equivalent`: run a function and its reference on the same inputs, and compare all that can be seen."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import TYPE_CHECKING, Any

from tco.core.log import debug
from tco.testing.budget import Budget
from tco.testing.outcomes import Arguments, Ending, Outcome, observe, shown
from tco.testing.room import MemoryWatch, with_room
from tco.testing.running import clear_of_event_loop
from tco.testing.unoptimised import original
from tco.testing.values import ValueRules

if TYPE_CHECKING:
    from hypothesis import settings as Settings
    from hypothesis.strategies import SearchStrategy


class Difference(AssertionError):
    """The two functions differ on some input."""


class Inconclusive(AssertionError):
    """Nothing can be said about whether they differ. The message says why."""


def assert_equivalent(
    function: Callable[..., Any],
    /,
    *strategies: SearchStrategy[Any],
    reference: Callable[..., Any] | None = None,
    **keyword_strategies: SearchStrategy[Any],
) -> None:
    """Fail, showing a smallest input, if `function` behaves otherwise than `reference`, or than its original.

    Each hypothesis strategy gives one argument. Without any, arguments are drawn from the type hints.
    With strategies, whose depth is the caller's choice, it also fails if `function` overflows the stack on an input
    that the other finishes when it is given room.
    """
    __tracebackhide__ = True
    comparison = Comparison(function, reference)
    comparison.run(strategies, keyword_strategies)
    if comparison.first_overflow and (strategies or keyword_strategies):
        raise AssertionError(comparison.first_overflow)


def require_hypothesis() -> None:
    try:
        import hypothesis  # noqa: F401
    except ImportError:
        advice = "comparing functions needs hypothesis: pip install 'tco-bytecode[testing]'"
        raise ModuleNotFoundError(advice, name="hypothesis") from None


class Comparison:
    """A search for an input on which a function and its reference differ, with counts of the inputs tried."""

    def __init__(self, function: Callable[..., Any], reference: Callable[..., Any] | None = None) -> None:
        for given in function, function if reference is None else reference:
            if not callable(given):
                raise TypeError(f"assert_equivalent compares functions, not {type(given).__name__!r}")
        self.function = function
        self.reference = original(function) if reference is None else reference
        self.against_original = reference is None
        self.compared = self.raised = self.discarded = 0
        self.overflowed = 0
        """The discarded inputs that the reference finishes when it has room, and on which the function overflows."""
        self.first_overflow: str | None = None
        """What to say of the first of those."""
        self._label = "original" if self.against_original else "reference"
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._values = ValueRules(function, self.reference)
        self._failure: AssertionError | None = None

    def run(
        self, positional: tuple[SearchStrategy[Any], ...], keywords: dict[str, Any], settings: Settings | None = None
    ) -> None:
        """Search, with these strategies or else the type hints. Raises `Difference` or `Inconclusive`."""
        __tracebackhide__ = True
        require_hypothesis()
        from tco.testing import inputs

        if positional or keywords:
            strategy = inputs.from_strategies(self.function, positional, keywords)
        else:
            strategy = inputs.from_hints(self.function, not self._reference_takes_the_same(), self._values)
        self._search(strategy, settings)
        if self._failure:
            raise self._failure
        if not self.compared:
            why = "no input was drawn"
            if self.discarded:
                why = f"every input was too deep or too slow for its {self._label}, so draw smaller ones"
            raise Inconclusive(f"nothing was compared for `{self._name}`: {self.first_overflow or why}")

    def _reference_takes_the_same(self) -> bool:
        with suppress(ValueError):
            names = [list(inspect.signature(side).parameters) for side in (self.function, self.reference)]
            return names[0] == names[1]
        return False

    def _search(self, strategy: SearchStrategy[Arguments], settings: Settings | None) -> None:
        """Leave the smallest failure, if there is one, in `_failure`."""
        import hypothesis
        from hypothesis import HealthCheck, Phase, Verbosity
        from hypothesis.errors import Flaky, Unsatisfiable

        settings = hypothesis.settings(settings)
        budget = Budget(settings.max_examples, settings.deadline.total_seconds() if settings.deadline else 0)

        @hypothesis.settings(
            settings,
            database=None,
            deadline=None,
            phases=[Phase.generate, Phase.shrink],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        @hypothesis.given(strategy)
        def holds(arguments: Arguments) -> None:
            if not budget.is_spent:  # Otherwise the remaining inputs pass untried, and the search soon ends.
                hypothesis.assume(clear_of_event_loop(self.function, lambda: self._is_of_use(arguments, budget)))

        try:
            holds()
        except (_Failed, Unsatisfiable):
            pass
        except Flaky:
            # A failure that doesn't come again has still been seen. A discarded input may come again, and pass untried.
            if not self._failure and not budget.is_spent:
                raise

    def _is_of_use(self, arguments: Arguments, budget: Budget) -> bool:
        """Compare the two on one input, or else charge for it. Raises `_Failed` if they differ."""
        start = time.perf_counter()
        unfinished = self._compare(arguments, budget)
        if unfinished is None:
            return True
        unfinished.release()  # Freeing a deep traceback is part of the cost.
        debug("discarded an input of %s, with room for %s frames", self._name, budget.frames or "the usual")
        budget.discard(time.perf_counter() - start, unfinished)
        self.discarded += 1
        return False

    def _compare(self, arguments: Arguments, budget: Budget) -> Outcome | None:
        """Return None if the two agree, or the unfinished run that makes the input useless, or raise `_Failed`.

        The reference goes first: where it overflows, the other may never end. Only the reference is given room, so that
        the function under test goes deep as it would in use.
        """
        expected = self._observe(self.reference, arguments, budget.reference_seconds(), budget.frames)
        if expected.overflowed:
            return expected
        seconds = budget.seconds_after(expected)
        actual = self._observe(self.function, arguments, seconds)
        if not actual.matches(expected, self._values):
            # To be no better than the reference is under the same limit is no difference.
            cramped = self._observe(self.reference, arguments, seconds)
            if actual.ending is not None and actual.overflowed and cramped.overflowed:
                self.overflowed += 1
                self.first_overflow = self.first_overflow or (
                    f"{self._name}{arguments!r} overflows the stack, though its {self._label} finishes when it is "
                    "given room. Use @stacksafe, or draw shallower inputs."
                )
                return actual
            if cramped.overflowed or not actual.matches(cramped, self._values):
                again = self._observe(self.reference, arguments, seconds, budget.frames)
                self._note_failure(arguments, expected, actual, again)
                budget.start_shrinking()
                raise _Failed
        self.compared += 1
        if actual.error is not None:
            self.raised += 1
        return None

    def _note_failure(self, arguments: Arguments, expected: Outcome, actual: Outcome, again: Outcome) -> None:
        """Word a failure. `again` is a second run of the reference, which shows whether it agrees with itself."""
        label = self._label
        if again.overflowed or again.matches(expected, self._values):
            outcomes = self._side_by_side({label: expected, "under test": actual})
            self._failure = Difference(f"{self._name}{arguments!r} differs from its {label}\n{outcomes}")
        elif not isinstance(self._failure, Difference):
            outcomes = self._side_by_side({"first": expected, "then": again})
            heading = f"{self._name}{arguments!r} can't be compared, as its {label} behaves differently each time"
            self._failure = Inconclusive(f"{heading}\n{outcomes}")

    def _observe(
        self, function: Callable[..., Any], arguments: Arguments, seconds: float, frames: int | None = None
    ) -> Outcome:
        """Run a function on its own copy of the arguments, and of its object if it is a bound method."""
        memory = MemoryWatch() if function is self.reference else None
        try:
            arguments = self._values.copy(arguments)
        except RecursionError as error:
            return Outcome(0, Ending("raised", error))
        except Exception as error:
            raise Inconclusive(f"the arguments {arguments!r} can't be copied for each run: {error}") from None
        if isinstance(function, MethodType):
            function = MethodType(function.__func__, self._values.snapshot(function.__self__))
        outcome = with_room(lambda: observe(function, arguments, seconds, self._values, memory), frames)
        if self.against_original and isinstance(function, MethodType):
            outcome.effects["left its object as"] = function.__self__
        return outcome

    def _side_by_side(self, outcomes: dict[str, Outcome]) -> str:
        width = max(map(len, outcomes)) + 1
        one, other = outcomes.values()
        accounts = [list(one.contrast(other, self._values)), list(other.contrast(one, self._values))]
        if accounts[0] == accounts[1]:  # Values are shown only in part, and these differ further in.
            for account, part in zip(accounts, one.difference(other, self._values) or (), strict=False):
                account.append(f"which, further in, has {shown(part)}")
        rows = []
        for label, account in zip(outcomes, accounts, strict=True):
            for number, line in enumerate(account):
                rows.append(f"  {'' if number else label + ':':{width}} {line}")
        return "\n".join(rows)


class _Failed(Exception):
    """Tells hypothesis to shrink."""
