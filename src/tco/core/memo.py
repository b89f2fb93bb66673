"""Results that are remembered for as long as a code object lives."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any, Generic, TypeVar

from tco.core.verdicts import Refusal

Value = TypeVar("Value")
Result = TypeVar("Result")


class ByCode(Generic[Value]):
    """Values by the identity of a code object, for as long as it lives. A value must not refer to its key."""

    def __init__(self) -> None:
        self.entries: dict[int, tuple[Value, weakref.ref[CodeType]]] = {}
        """By a code's `id`: its value, and the weak reference that removes the entry.

        That removal fails if the code is freed at the recursion limit, so a reader checks that the reference lives.
        """

    def get(self, code: CodeType) -> Value | None:
        entry = self.entries.get(id(code))
        if entry is None:
            return None
        value, reference = entry
        return value if reference() is code else None

    def set(self, code: CodeType, value: Value) -> Value:
        self.entries[id(code)] = value, weakref.ref(code, partial(self.entries.pop, id(code)))
        return value


_NOT_MADE: Any = object()
_results: ByCode[dict[object, Any]] = ByCode()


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
