"""What is done with a value between where it is kept and the call of it, which steers the search for it."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

_MOST_ITEMS = 3
"""Tables of functions are seldom nested deeper, and a loop that takes an item of an item must come to an end."""


class Reach(IntEnum):
    """How far a search for functions may still go.

    Nearly all values are data, and following those would take many times as long as the rest of a scan. A function that
    is handed on is seldom taken from a container or a result as well, so a search that has done both stops.
    """

    HOME = 0
    """It follows no parameter, and no attribute of an unknown object."""
    HANDED_ON = 1
    """It has followed one of those."""
    ANYWHERE = 2
    UNBOUNDED = 3
    """It never stops. This is the second try, for the few calls that the first search doesn't explain."""


class Use(NamedTuple):
    """What is done with a value on its way to being the callee."""

    items: int = 0
    """How many times an item is taken from it first."""
    result: Use | None = None
    """If calling it only gives a further value, as `make` does in `make()(x)`, what is done with that."""
    reach: Reach = Reach.ANYWHERE
    method: str = "__call__"
    """The special method that is run on it in the end. An operator runs another one than a call does."""

    def indexed(self) -> Use:
        return Use(min(self.items + 1, _MOST_ITEMS), self.result, self._narrowed(), self.method)

    def entered(self) -> Use:
        """The use of a container's items."""
        return Use(self.items - 1, self.result, self.reach, self.method)

    def handed_on(self) -> Use:
        return Use(self.items, self.result, Reach.HANDED_ON, self.method) if self.reach is Reach.ANYWHERE else self

    def passed(self) -> Use:
        """The use of a parameter's arguments. A container is followed through one parameter only."""
        if self.reach is Reach.UNBOUNDED:
            return self
        return Use(self.items, self.result, Reach.HOME if self.items else Reach.HANDED_ON, self.method)

    def of_callee(self) -> Use:
        return Use(0, Use(self.items, self.result, self._narrowed(), self.method), Reach.HOME)

    @property
    def is_call(self) -> bool:
        return self.method == "__call__"

    def _narrowed(self) -> Reach:
        return Reach.HOME if self.reach is Reach.HANDED_ON else self.reach


CALLED = Use()
