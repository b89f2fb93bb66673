"""The one policy of which calls are eliminated. The runtime, `strict`, `explain` and the commands all ask it.

Each finds out in its own way what a call reaches, and describes that as a `Target`. Bound methods, `partial`, an
instance's `__call__` and `singledispatch` are looked through first: the target is the function behind them.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from tco.core import verdicts
from tco.core.verdicts import Call, Reason


class Standing(Enum):
    """How the object that a call reaches stands to `@tco` and to the caller."""

    DECORATED = auto()
    """It is under `@tco`, or defined inside a function that is, or it is the caller as it was before decoration."""
    PARTNER = auto()
    """An undecorated function of the caller's module, on a cycle of tail calls with the caller."""
    POSSIBLE_PARTNER = auto()
    """An undecorated function of that module, with a tail call whose callee only running it can tell."""
    WRAPPER = auto()
    """An outer decorator's wrapper around a function under `@tco`, which is no partner."""
    OTHER = auto()
    """Any other function, class or object."""


class Target(NamedTuple):
    standing: Standing
    is_same_kind: bool = True
    """Whether it and the caller are both plain functions, both generators or both coroutines."""


class Eliminated(NamedTuple):
    """The call runs in constant stack."""


class UsesStack(NamedTuple):
    reason: Reason


class DecidedAtRunTime(NamedTuple):
    """A tail call that is eliminated if it turns out to reach a function under `@tco`, or a cycle through one."""


Verdict = Eliminated | UsesStack | DecidedAtRunTime


def judge(call: Call, target: Target | None) -> Verdict:
    """The verdict on a call in a function that `@tco` covers. `target` is None where it can't be told.

    A plain call to a generator or coroutine function only makes an object, so it never recurs: don't ask about one.
    """
    if call.obstacle:
        return UsesStack(call.obstacle)
    if target is None:
        return DecidedAtRunTime()
    if call.delegated and not target.is_same_kind:
        return UsesStack(verdicts.OTHER_KIND)
    match target.standing:
        case Standing.DECORATED | Standing.PARTNER:
            return Eliminated()
        case Standing.POSSIBLE_PARTNER:
            return DecidedAtRunTime()
        case Standing.WRAPPER:
            return UsesStack(verdicts.WRAPPED)
        case Standing.OTHER:
            return UsesStack(verdicts.NOT_DECORATED)
