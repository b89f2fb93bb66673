"""Logging the decisions that a deep recursion makes thousands of times, in a few lines for each function."""

from __future__ import annotations

import sys
from contextlib import suppress

from tco.core.log import debug, is_debugging
from tco.deep.check.state import unchecked

LOAN = "%s is deep, so it gets a loan of frames (%d so far)"
SEGMENT = "%s is short of C stack, so it goes on in a new greenlet (%d so far)"
EXPLICIT_STACK = "%s goes on with an explicit stack (%d so far)"

_LOGGED_COUNTS = frozenset(100**power for power in range(5))
"""The first time, and then enough to show the order of magnitude."""

_counts: dict[str, dict[str, int]] = {LOAN: {}, SEGMENT: {}, EXPLICIT_STACK: {}}


def tally(decision: str, function: str) -> None:
    """Count a decision for a function, and now and then log it."""
    counts = _counts[decision]
    count = counts[function] = counts.get(function, 0) + 1
    # At exit, a daemon thread may have stopped for good with one of logging's locks.
    if count in _LOGGED_COUNTS and not sys.is_finalizing():
        _log(decision, function, count)


@unchecked
def _log(decision: str, function: str, count: int) -> None:
    """Log without disturbing the call. It is unchecked, since `logging` or a handler may itself be protected."""
    # Asking first keeps the `suppress` from hiding a signal handler's exception in a program that logs nothing.
    if is_debugging():
        with suppress(RuntimeError):  # The stack has run out, or a signal has interrupted a write to the same stream.
            debug(decision, function, count)
