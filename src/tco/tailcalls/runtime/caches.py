"""Caches that keep nothing alive.

The garbage collector can't see into a code object. So whatever a rewritten function's constants hold is held until that
code is freed, and if it leads back to the function, for ever.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import partial
from itertools import repeat
from operator import call
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


_MOST_ENTRIES = 10_000  # Reached only while the collector is off.
_undoings: list[Callable[[], object]] = []


def keep_until_collection(cache: dict[Key, Value], key: Key, value: Value) -> None:
    """Add to a cache that is emptied just before the next garbage collection.

    A recursive function refers to itself, so only a collection could free it: such an entry doesn't lengthen its life.
    """
    cache[key] = value
    _undo_at_collection(cache.clear)


def set_until_collection(holder: object, attribute: str, value: object) -> None:
    """The same for a cache of one entry, which is None while it is empty."""
    setattr(holder, attribute, value)
    _undo_at_collection(partial(setattr, holder, attribute, None))


def _undo_at_collection(undo: Callable[[], object]) -> None:
    _undoings.append(undo)
    if len(_undoings) > _MOST_ENTRIES:
        empty_caches()


# Each step of this iterator empties one cache. It stops while `_undoings` is empty, and goes on once it isn't.
_emptying = map(call, map(list.pop, map(next, map(filter, repeat(None), repeat([_undoings])))))


def empty_caches() -> None:
    any(_emptying)


class _Phases:
    """`getattr(_Phases(), "start")` is `empty_caches()` without a Python frame, in which Ctrl-C would be lost."""

    __iter__ = staticmethod(_emptying.__iter__)
    start = property(any)


gc.callbacks.append(partial(getattr, _Phases()))
