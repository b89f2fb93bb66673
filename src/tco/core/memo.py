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
        self.entries: dict[int, tuple[Value, object]] = {}

    def get(self, code: CodeType) -> Value | None:
        entry = self.entries.get(id(code))
        return entry[0] if entry else None

    def set(self, code: CodeType, value: Value) -> Value:
        self.entries[id(code)] = value, weakref.ref(code, partial(self.entries.pop, id(code)))
        return value


_results: ByCode[dict[object, Any]] = ByCode()


def once(code: CodeType, key: object, make: Callable[..., Result], *arguments: object) -> Result:
    """`make(*arguments)`, or its refusal, remembered for as long as `code` lives."""
    results = _results.get(code) or _results.set(code, {})
    result: Result = results.get(key, results)
    if result is results:
        try:
            result = results[key] = make(*arguments)
        except Refusal as refusal:
            results[key] = Refusal(*refusal.args)  # Without the traceback, which holds `code`.
            raise
    if isinstance(result, Refusal):
        raise Refusal(*result.args)
    return result
