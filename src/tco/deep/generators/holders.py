"""Whether anything but one suspended generator can reach another."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from types import AsyncGeneratorType
from weakref import getweakrefcount

_FARTHEST = 4
"""How many references may lead from a frame to its generator: as from `closing.__exit__` to the instance's dict."""


def _other_references(holder: list[object]) -> list[int]:
    """For each item of a list that holds it once, how many references it has besides."""
    *counts, unshared = map(sys.getrefcount, [*holder, object()])
    return [count - unshared - 1 for count in counts]


def is_held_only_by(owner: object, inner: list[object]) -> bool:
    """Whether each reference to a generator is in `owner`'s frame, or in something that only that frame leads to.

    The generator is given in a list, which is the caller's only reference to it. When in doubt, the answer is no.
    """
    if type(inner[0]) is not AsyncGeneratorType and getweakrefcount(inner[0]):  # An event loop has one to those.
        return False
    target, (wanted,) = id(inner[0]), _other_references(inner)
    found: Counter[int] = Counter()
    owned = [owner]
    for _ in range(_FARTHEST):
        reached = gc.get_referents(*owned)
        found.update(map(id, reached))
        if found[target] == wanted:
            return True
        reached = list({id(referent): referent for referent in reached if id(referent) != target}.values())
        counts = _other_references(reached)
        owned = [referent for referent, count in zip(reached, counts, strict=True) if found[id(referent)] == count]
    return False
