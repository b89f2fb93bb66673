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


class Use(NamedTuple):
    """What is done with a value on its way to being the callee."""

    items: int = 0
    """How many times an item is taken from it first."""
    result: Use | None = None
    """If calling it only gives a further value, as `make` does in `make()(x)`, what is done with that."""
    reach: Reach = Reach.ANYWHERE

    def indexed(self) -> Use:
        return Use(min(self.items + 1, _MOST_ITEMS), self.result, self._narrowed())

    def entered(self) -> Use:
        """The use of a container's items."""
        return Use(self.items - 1, self.result, self.reach)

    def handed_on(self) -> Use:
        return Use(self.items, self.result, Reach.HANDED_ON) if self.reach is Reach.ANYWHERE else self

    def passed(self) -> Use:
        """A container is followed through one parameter only."""
        return Use(self.items, self.result, Reach.HOME if self.items else Reach.HANDED_ON)

    def of_callee(self) -> Use:
        return Use(0, Use(self.items, self.result, self._narrowed()), Reach.HOME)

    def _narrowed(self) -> Reach:
        return Reach.HOME if self.reach is Reach.HANDED_ON else self.reach


CALLED = Use()
