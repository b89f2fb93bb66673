"""Copy values, and tell whether two runs made the same one."""

from __future__ import annotations

import copy
import copyreg
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from tco.core.discovery import functions_in
from tco.core.functions import contents_of
from tco.core.marks import original_code

Value = TypeVar("Value")
Pairs = Iterable[tuple[Any, Any]]

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class ValueRules:
    """The values around some functions. An empty object that those can name is a sentinel: only itself will do."""

    def __init__(self, *functions: Callable[..., Any]) -> None:
        named: list[object] = []
        for outer in functions:
            for function in functions_in(outer):
                named += function.__globals__.values()
                named += _defaults(function)
                named += (value for cell in function.__closure__ or () for value in contents_of(cell))
        self._sentinels = {id(value): value for value in named if _is_empty(value)}

    def copy(self, value: Value) -> Value:
        return copy.deepcopy(value, dict(self._sentinels))

    def snapshot(self, value: Value) -> Value:
        """A copy, or the value itself if it can't be copied."""
        try:
            return self.copy(value)
        except Exception:
            return value

    def same(self, one: object, other: object) -> bool:
        """Equal and of one type, at any depth. NaN is NaN, and objects without `==` are compared by what they hold."""
        return self._same(one, other, {})

    def _same(self, one: object, other: object, assumed: dict[tuple[int, int], object]) -> bool:
        waiting = [(one, other)]
        while waiting:
            one, other = pair = waiting.pop()
            if one is other or (id(one), id(other)) in assumed:
                continue
            assumed[id(one), id(other)] = pair  # This ends cycles, and keeps both alive so that no id is used again.
            if id(one) in self._sentinels or id(other) in self._sentinels or not _same_class(type(one), type(other)):
                return False
            parts = self._parts(one, other, assumed)
            if parts is None:
                return False
            waiting += parts
        return True

    def _parts(self, one: Any, other: Any, assumed: dict[tuple[int, int], object]) -> Pairs | None:
        """What must be the same for these two to be, or None if they differ already."""
        kind: Any = type(one)
        if kind is list or kind is tuple:
            return zip(one, other, strict=True) if len(one) == len(other) else None
        if kind is dict or kind is set or kind is frozenset:
            ours, theirs = (each if kind is dict else dict.fromkeys(each) for each in (one, other))
            return self._entries(ours, theirs, assumed)
        if kind is str:
            return () if one == other or _ADDRESS.sub("", one) == _ADDRESS.sub("", other) else None
        if kind is int or kind is bytes:
            return () if one == other else None
        if kind is float or kind is complex:
            return () if repr(one) == repr(other) else None
        if isinstance(one, type):
            return () if _same_class(one, other) else None
        if kind is ModuleType:
            return None
        with suppress(Exception):  # An array has no truth value, and a deep structure overflows.
            if (one == other) is True:
                return ()
        try:
            return [(_state(one), _state(other))]
        except Exception:  # Nothing but its type can be seen of a lock or a generator.
            return () if kind.__eq__ is object.__eq__ else None

    def _entries(
        self, one: dict[Any, Any], other: dict[Any, Any], assumed: dict[tuple[int, int], object]
    ) -> Pairs | None:
        """Keys are paired by hash where they can be, and the rest, such as NaN or copied objects, by trial."""
        if len(one) != len(other):
            return None
        theirs = {entry[0]: entry for entry in other.items()}
        pairs = [(entry, theirs.pop(entry[0], None)) for entry in one.items()]
        unpaired = list(theirs.values())
        for entry in (entry for entry, partner in pairs if partner is None):
            place = next((n for n, each in enumerate(unpaired) if self._same(entry, each, dict(assumed))), None)
            if place is None:
                return None
            del unpaired[place]
        return [pair for pair in pairs if pair[1] is not None]


def _same_class(one: type, other: type) -> bool:
    """A class that is defined in a function is a new one in each run."""
    names = [(each.__module__, each.__qualname__) for each in (one, other)]
    return one is other or (names[0] == names[1] and "<locals>" in one.__qualname__)


def _state(value: Any) -> object:
    if type(value) is FunctionType:
        code = original_code(value.__code__)
        cells = (value.__closure__ or ())[: len(code.co_freevars)]
        return code, _defaults(value), [contents_of(cell) for cell in cells]
    if type(value) is MethodType:
        return value.__func__, value.__self__
    if isinstance(value, BaseException):  # Tracebacks and `history` notes are meant to differ.
        attributes = {name: each for name, each in vars(value).items() if name != "__notes__"}
        context = None if value.__suppress_context__ else value.__context__
        return value.args, attributes, getattr(value, "filename", None), value.__cause__, context
    with warnings.catch_warnings(action="ignore"):  # Some types have deprecated pickling.
        reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    maker, arguments, state, items, entries = (*reduced, None, None, None)[:5]
    return maker, arguments, state, list(items or ()), list(entries or ())


def _defaults(function: FunctionType) -> list[object]:
    return [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _is_empty(value: object) -> bool:
    kind = type(value)
    if kind.__eq__ is not object.__eq__ or kind.__reduce_ex__ is not object.__reduce_ex__ or callable(value):
        return False
    try:
        return _state(value) == (copyreg.__newobj__, (kind,), None, [], [])  # type: ignore[attr-defined]
    except Exception:
        return False
