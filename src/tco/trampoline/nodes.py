"""What a step is made of: a kind, and the fields that the kind uses.

A description is a tree of these nodes. It holds no state of a run, so it can be run again and by several threads.
"""

from __future__ import annotations

from enum import Enum
from typing import Any


class Kind(Enum):
    """What a step does. The values are the names by which users know them."""

    DONE = "done"
    """Gives `_value`."""
    FAIL = "fail"
    """Raises the error of `_value`, which is a `Failure`."""
    DELAY = "delay"
    """Gives `_function()`."""
    DEFER = "defer"
    """Goes on with the step `_function()`."""
    MEMOIZE = "memoize"
    """Does the same. Its `_function` has a `source`, which it runs only once."""
    MAP = "map"
    """Runs `_source`, and gives `_function(value)`."""
    FLAT_MAP = "flat_map"
    """Runs `_source`, and goes on with the step `_function(value)`."""
    RECOVER = "recover"
    """Runs `_source`, and if that raises, goes on with the step `_function(error)`."""
    CALL = "call"
    """Runs the generator `_function(*_args, **_kwargs)`. It holds the arguments, as a generator serves only one run."""
    LOOPING_CALL = "looping call"
    """Does the same, for a function with a `return (yield step)`. Only these calls pay for finding tail steps."""


# A global is several times quicker to read than an attribute of an enum.
DONE, FAIL, DELAY, DEFER, MEMOIZE = Kind.DONE, Kind.FAIL, Kind.DELAY, Kind.DEFER, Kind.MEMOIZE
MAP, FLAT_MAP, RECOVER, CALL, LOOPING_CALL = Kind.MAP, Kind.FLAT_MAP, Kind.RECOVER, Kind.CALL, Kind.LOOPING_CALL


class Node:
    """One step. The fields have private names because `Trampoline` inherits them.

    All steps are of one subclass, so that the loop can recognise a step by its exact type without importing that class.
    Makers fill the fields themselves, which saves each step a call of `__init__`.
    """

    __slots__ = ("_args", "_function", "_kind", "_kwargs", "_source", "_value")

    _kind: Kind
    _value: Any
    _function: Any
    _source: Node
    _args: tuple[Any, ...]
    _kwargs: dict[str, Any]


class Failure:
    """An error that a step raises in each run."""

    def __init__(self, error: BaseException) -> None:
        self.error, self._traceback = error, error.__traceback__

    def afresh(self) -> BaseException:
        """The error with its first traceback, which would otherwise grow with every run."""
        return self.error.with_traceback(self._traceback)
