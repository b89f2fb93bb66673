"""Copy values, and tell whether two runs made the same one."""

from __future__ import annotations

import copy
import copyreg
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from tco.core.discovery import functions_in
from tco.core.functions import contents_of
from tco.core.marks import original_code
from tco.testing.room import with_room

Value = TypeVar("Value")
Pair = tuple[Any, Any]
Pairs = Iterable[Pair]
Assumed = dict[tuple[int, int], Pair]
"""The pairs that are taken to be the same, by their ids."""

_PLAIN = {list, tuple, deque, dict, set, frozenset, str, int, bytes, float, complex, ModuleType}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_MOST_REFUSALS = 16
"""Inside this many objects that `==` has refused, it is not asked again. Each asking may walk all that lies below."""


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
        """A deep copy that shares the sentinels."""
        return with_room(lambda: copy.deepcopy(value, dict(self._sentinels)))

    def snapshot(self, value: Value) -> Value:
        """A copy, or the value itself if it can't be copied."""
        try:
            return self.copy(value)
        except Exception:
            return value

    def same(self, one: object, other: object) -> bool:
        """Equal and of one type, at any depth. NaN is NaN, and objects without `==` are compared by what they hold."""
        return self.difference(one, other) is None

    def difference(self, one: object, other: object) -> Pair | None:
        """Two innermost parts that keep the values from being the same, or None if they are."""
        return with_room(lambda: self._difference(one, other, {}))  # The values' own `==` and `hash` may recur.

    def _difference(self, one: object, other: object, assumed: Assumed) -> Pair | None:
        waiting = [((one, other), 0)]
        while waiting:
            pair, refusals = waiting.pop()
            one, other = pair
            if one is other or (id(one), id(other)) in assumed:
                continue
            assumed[id(one), id(other)] = pair  # This ends cycles, and keeps both alive so that no id is used again.
            if id(one) in self._sentinels or id(other) in self._sentinels or not _same_class(type(one), type(other)):
                return pair
            kind = type(one)
            if kind in _PLAIN or isinstance(one, type):
                parts = self._plain_parts(one, other, assumed)
            else:
                parts = _object_parts(one, other, asks=refusals < _MOST_REFUSALS)
                if _has_equality(kind):
                    refusals += 1
            if parts is None:
                return pair
            waiting += ((part, refusals) for part in parts)
        return None

    def _plain_parts(self, one: Any, other: Any, assumed: Assumed) -> Pairs | None:
        """What must be the same for two built-in values to be, or None if they differ already."""
        kind: Any = type(one)
        if kind in (list, tuple, deque):  # `==` on nested deques that differ takes exponential time.
            return zip(one, other, strict=True) if len(one) == len(other) else None
        if kind is dict or kind is set or kind is frozenset:
            ours, theirs = (side if kind is dict else dict.fromkeys(side) for side in (one, other))
            return self._entries(ours, theirs, assumed)
        if kind is str:
            return () if one == other or _ADDRESS.sub("", one) == _ADDRESS.sub("", other) else None
        if kind is int or kind is bytes:
            return () if one == other else None
        if kind is float or kind is complex:
            return () if repr(one) == repr(other) else None
        if isinstance(one, type):
            return () if _same_class(one, other) else None
        return None  # Two modules.

    def _entries(self, one: dict[Any, Any], other: dict[Any, Any], assumed: Assumed) -> Pairs | None:
        """Keys are paired by hash where they can be, and the rest, such as NaN or copied objects, by trial."""
        if len(one) != len(other):
            return None
        theirs = {key: (key, value) for key, value in other.items()}
        pairs = [((key, value), theirs.pop(key, None)) for key, value in one.items()]
        unpaired = list(theirs.values())
        for entry in (entry for entry, partner in pairs if partner is None):
            for place, candidate in enumerate(unpaired):
                if self._difference(entry, candidate, dict(assumed)) is None:
                    del unpaired[place]
                    break
            else:
                return None
        return [(entry, partner) for entry, partner in pairs if partner is not None]


def _object_parts(one: Any, other: Any, asks: bool) -> Pairs | None:
    """What must be the same for two objects to be, or None if they differ. `==` goes first only if it `asks`."""
    if asks and _are_equal(one, other):
        return ()
    try:
        return [(_state(one), _state(other))]
    except Exception:  # Nothing but its type can be seen of a lock or a generator.
        return () if not _has_equality(type(one)) or _are_equal(one, other) else None


def _has_equality(kind: Any) -> bool:
    return kind.__eq__ is not object.__eq__


def _are_equal(one: Any, other: Any) -> bool:
    try:
        return (one == other) is True
    except Exception:  # As where the parts of an array are compared, and have no truth value.
        return False


def _same_class(one: type, other: type) -> bool:
    """Whether two classes are one, or come from the same statement in a function, which makes a new one in each run."""
    is_namesake = (one.__module__, one.__qualname__) == (other.__module__, other.__qualname__)
    return one is other or (is_namesake and "<locals>" in one.__qualname__)


def _state(value: Any) -> object:
    """What an object holds, as plain containers. Raises if that can't be seen."""
    if type(value) is FunctionType:
        code = original_code(value.__code__)
        cells = (value.__closure__ or ())[: len(code.co_freevars)]
        return code, _defaults(value), [contents_of(cell) for cell in cells]
    if type(value) is MethodType:
        return value.__func__, value.__self__
    if isinstance(value, BaseException):  # Tracebacks and `history` notes are meant to differ.
        attributes = {name: part for name, part in vars(value).items() if name != "__notes__"}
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
    if _has_equality(kind) or kind.__reduce_ex__ is not object.__reduce_ex__ or callable(value):
        return False
    try:
        return _state(value) == (copyreg.__newobj__, (kind,), None, [], [])  # type: ignore[attr-defined]
    except Exception:
        return False
