"""`assert_equivalent`: run a function and its reference on the same inputs, and compare all that can be seen."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import TYPE_CHECKING, Any

from tco.testing.outcomes import Arguments, Outcome, observe
from tco.testing.running import clear_of_event_loop
from tco.testing.unoptimised import original
from tco.testing.values import ValueRules

if TYPE_CHECKING:
    from hypothesis import settings as Settings
    from hypothesis.strategies import SearchStrategy

_REFERENCE_SECONDS = 1.0
_WASTE_PER_EXAMPLE = 0.04  # The share of that time that discarded inputs may take, for each input asked for.
_GRACE_SECONDS = 5.0
_GRACE_WHILE_SHRINKING = 0.1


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
    """
    __tracebackhide__ = True
    Comparison(function, reference).run(strategies, keyword_strategies)


def require_hypothesis() -> None:
    try:
        import hypothesis  # noqa: F401
    except ImportError:
        advice = "comparing functions needs hypothesis: pip install 'tco-bytecode[testing]'"
        raise ModuleNotFoundError(advice, name="hypothesis") from None


class Comparison:
    def __init__(self, function: Callable[..., Any], reference: Callable[..., Any] | None = None) -> None:
        for each in function, function if reference is None else reference:
            if not callable(each):
                raise TypeError(f"assert_equivalent compares functions, not {type(each).__name__!r}")
        self.function = function
        self.reference = original(function) if reference is None else reference
        self.against_original = reference is None
        self.compared = self.raised = self.discarded = 0
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._values = ValueRules(function, self.reference)
        self._patience = _REFERENCE_SECONDS
        self._timeouts = 0
        self._wasted = 0.0
        self._failure: AssertionError | None = None

    def run(
        self, positional: tuple[SearchStrategy[Any], ...], keywords: dict[str, Any], settings: Settings | None = None
    ) -> None:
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
            why = "every input was too deep or too slow for the reference" if self.discarded else "no input was drawn"
            raise Inconclusive(f"nothing was compared for `{self._name}`: {why}")

    def _reference_takes_the_same(self) -> bool:
        with suppress(ValueError):
            names = [list(inspect.signature(each).parameters) for each in (self.function, self.reference)]
            return names[0] == names[1]
        return False

    def _search(self, strategy: SearchStrategy[Arguments], settings: Settings | None) -> None:
        """Leave the smallest failure, if there is one, in `_failure`."""
        import hypothesis
        from hypothesis import HealthCheck, Phase, Verbosity
        from hypothesis.errors import Flaky, Unsatisfiable

        settings = hypothesis.settings(settings)
        if settings.deadline:
            self._patience = max(self._patience, settings.deadline.total_seconds())
        allowance = self._patience * (1 + _WASTE_PER_EXAMPLE * settings.max_examples)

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
            if self._failure or not self.compared or self._wasted < allowance:
                hypothesis.assume(clear_of_event_loop(self.function, lambda: self._compare(arguments)))

        try:
            holds()
        except (_Failed, Unsatisfiable):
            pass
        except Flaky:  # A failure that doesn't come again has still been seen.
            if not self._failure:
                raise

    def _compare(self, arguments: Arguments) -> bool:
        """False if the input is of no use. The reference goes first: where it overflows, the other may never end."""
        # Each wait is shorter than the last, so a thousand slow inputs take seconds in all.
        seconds = self._patience / (1 + self._timeouts)
        expected = self._observe(self.reference, arguments, seconds)
        if expected.overflowed:
            self._timeouts += expected.ending is None
            self._wasted += expected.seconds
            self.discarded += 1
            return False
        grace = _GRACE_WHILE_SHRINKING if self._failure else _GRACE_SECONDS
        actual = self._observe(self.function, arguments, grace + 10 * expected.seconds)
        self.compared += 1
        if actual.matches(expected, self._values):
            self.raised += expected.ending is not None and expected.ending[0] == "raised"
            return True

        label = "original" if self.against_original else "reference"
        again = self._observe(self.reference, arguments, grace + 10 * expected.seconds)
        if again.overflowed or again.matches(expected, self._values):
            outcomes = self._side_by_side({label: expected, "under test": actual})
            self._failure = Difference(f"{self._name}{arguments!r} differs from its {label}\n{outcomes}")
        elif not isinstance(self._failure, Difference):
            outcomes = self._side_by_side({"first": expected, "then": again})
            heading = f"{self._name}{arguments!r} can't be compared, as its {label} behaves differently each time"
            self._failure = Inconclusive(f"{heading}\n{outcomes}")
        raise _Failed

    def _observe(self, function: Callable[..., Any], arguments: Arguments, seconds: float) -> Outcome:
        """Each run has its own copy of the arguments, and of a bound method's object."""
        try:
            arguments = self._values.copy(arguments)
        except RecursionError as error:
            return Outcome(0, ("raised", error))
        except Exception as error:
            raise Inconclusive(f"the arguments {arguments!r} can't be copied for each run: {error}") from None
        if isinstance(function, MethodType):
            function = MethodType(function.__func__, self._values.snapshot(function.__self__))
        outcome = observe(function, arguments, seconds, self._values)
        if self.against_original and isinstance(function, MethodType):
            outcome.effects["left its object as"] = function.__self__
        return outcome

    def _side_by_side(self, outcomes: dict[str, Outcome]) -> str:
        width = max(map(len, outcomes)) + 1
        one, other = outcomes.values()
        rows = []
        for (label, outcome), opposite in zip(outcomes.items(), (other, one), strict=True):
            for number, line in enumerate(outcome.contrast(opposite, self._values)):
                rows.append(f"  {'' if number else label + ':':{width}} {line}")
        return "\n".join(rows)


class _Failed(Exception):
    """Tells hypothesis to shrink."""
