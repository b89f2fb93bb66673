"""Results that are remembered for as long as a code object or a class lives."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any, Generic, TypeVar

from tco.core.verdicts import Refusal

Value = TypeVar("Value")
Result = TypeVar("Result")


class ByIdentity(Generic[Value]):
    """Values by the identity of a key, for as long as that lives. A value must not refer to its key.

    No key is hashed or compared: code from two files may be equal, and a metaclass may run code of the user's.
    """

    def __init__(self) -> None:
        self.entries: dict[int, tuple[Value, weakref.ref[object]]] = {}
        """By a key's `id`: its value, and the weak reference that removes the entry.

        That removal fails if the key is freed at the recursion limit, so a reader checks that the reference lives.
        """

    def get(self, key: object) -> Value | None:
        entry = self.entries.get(id(key))
        if entry is None:
            return None
        value, reference = entry
        return value if reference() is key else None

    def set(self, key: object, value: Value) -> Value:
        self.entries[id(key)] = value, weakref.ref(key, partial(self.entries.pop, id(key)))
        return value


_NOT_MADE: Any = object()
_results: ByIdentity[dict[object, Any]] = ByIdentity()


def once(code: CodeType, key: object, make: Callable[..., Result], *arguments: object) -> Result:
    """`make(*arguments)`, or its refusal, remembered for as long as `code` lives."""
    results = _results.get(code) or _results.set(code, {})
    result: Result = results.get(key, _NOT_MADE)
    if result is _NOT_MADE:
        try:
            result = results[key] = make(*arguments)
        except Refusal as refusal:
            results[key] = Refusal(*refusal.args)  # Without the traceback, which holds `code`.
            raise
    if isinstance(result, Refusal):
        raise Refusal(*result.args)
    return result
