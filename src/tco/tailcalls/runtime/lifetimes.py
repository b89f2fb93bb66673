"""Keeping alive what an eliminated call's frame would have kept, where the program could see it end.

An object is *observable* if it has a finaliser or weak references, or is a foreign buffer whose address may have been
taken. Anything else is released at once. Looking at an object runs none of the user's code.
"""

from __future__ import annotations

import io
import os
import weakref
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from functools import partial
from gc import get_referents, is_tracked
from itertools import chain
from sys import getrefcount, gettrace
from types import CodeType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any
from weakref import getweakrefcount, getweakrefs

from tco.assembler.versions import COPIES_VARIABLES
from tco.core.resolution import class_namespaces

WINDOW = 1000
"""How many calls' objects are kept."""
_FILE_WINDOW = 64
_FEW = 16
"""A container with more items than this is sifted in C."""
_MANY_OWNERS = 5
"""An object with more is part of a lasting structure, so what it holds is not looked at."""
_FOREIGN_BUFFERS = ("_CData", "_CDataBase")  # The base classes of ctypes and cffi.


class _Ending(Enum):
    """What happens when an object of some type is freed."""

    NOTHING = auto()
    """It holds nothing, or only the collector can free it."""
    RELEASES = auto()
    """It lets go of what it holds."""
    CONTAINS = auto()
    """The same for a list, tuple or dict. One that others own too is no more than a structure that is walked."""
    FINALISES = auto()
    CLOSES = auto()
    """It is a bare file or socket."""
    RESUMES = auto()
    """It is a generator, which runs any handler that is in force."""


_NOTHING, _RELEASES, _CONTAINS, _RESUMES = _Ending.NOTHING, _Ending.RELEASES, _Ending.CONTAINS, _Ending.RESUMES
_FINALISES = _Ending.FINALISES
PLAIN_CONTAINERS = dict, list, tuple
_CONTAINERS = frozenset(map(id, (list, tuple, dict, set, frozenset, deque)))
_endings = {id(kind): _NOTHING for kind in (type(None), bool, int, float, complex, str, bytes, CodeType, FrameType)}
_endings |= {id(kind): _CONTAINS for kind in PLAIN_CONTAINERS}
_endings |= {id(kind): _RELEASES for kind in (io.BytesIO, io.StringIO)} | {id(GeneratorType): _RESUMES}
"""By the `id` of a type, since its metaclass may hash it with code of its own."""
_has_computed_attributes: dict[int, bool] = {}
_type_watches: dict[int, object] = {}


class Addressed:
    """Stands for an object whose `id` was taken. Were it freed, another could get the same."""

    __slots__ = ("_value",)

    def __init__(self, value: object) -> None:
        self._value = value


_endings[id(Addressed)] = _Ending.FINALISES


def _learn_ending(kind: type) -> _Ending:
    namespaces = class_namespaces(kind)
    finaliser = next((each["__del__"] for each in namespaces if "__del__" in each), None)
    names = {vars(type)["__name__"].__get__(base) for base in vars(type)["__mro__"].__get__(kind)}
    if issubclass(kind, type | ModuleType):
        ending = _NOTHING
    elif finaliser is None:
        ending = _RELEASES if names.isdisjoint(_FOREIGN_BUFFERS) else _Ending.FINALISES
    else:
        is_bare = type(finaliser) is not FunctionType and not names.isdisjoint(("_IOBase", "socket"))
        ending = _Ending.CLOSES if is_bare else _Ending.FINALISES
    tables = _endings, _has_computed_attributes, _type_watches
    _type_watches[id(kind)] = weakref.ref(kind, partial(_forget_type, tables, id(kind)))
    return _endings.setdefault(id(kind), ending)


def _ending(kind: type) -> _Ending:
    return _endings.get(id(kind)) or _learn_ending(kind)


def _forget_type(tables: tuple[dict[int, Any], ...], key: int, _: object) -> None:
    for table in tables:
        table.pop(key, None)


def _references_made_by_looking() -> int:
    """What `getrefcount` adds for an item of a list that a loop has reached. That differs between versions."""
    for each in [object()]:
        count = getrefcount(each)
    return count


_LOOKING = _references_made_by_looking()
_SOLE_ITEM = 1 + min(map(getrefcount, [object()]))


def observable(values: list[Any], *others: list[Any]) -> list[Any]:
    """The observable objects that the values of some variables are, or that would be freed with them.

    `others` have the values of more variables that end at the same time.
    """
    found: list[Any] = []
    for value in values:
        kind = type(value)
        ending = _endings.get(id(kind))
        if ending is _NOTHING:
            continue
        if ending is _RELEASES and not getweakrefcount(value):
            for each in get_referents(value):
                if each is not kind and is_tracked(each):
                    break
            else:
                continue  # A record of numbers and strings is the commonest of all.
            each = None
        owners = getrefcount(value) - _LOOKING
        is_certain = owners == 1 or (owners == 2 and COPIES_VARIABLES and gettrace() is not None)
        if 2 < owners <= _MANY_OWNERS and (others or len(values) > 1):  # Each alias is in a list too.
            is_certain = owners == 2 * [*map(id, chain(values, *others))].count(id(value)) - 1
        if ending is _CONTAINS and not is_certain and (owners > _MANY_OWNERS or len(value) > _FEW) and not others:
            continue
        # Most values are done with here, at a fraction of the cost: nothing that they might own is observable.
        waiting = [value]
        for holder in waiting:
            if holder is not value:
                kind = type(holder)
                ending = _endings.get(id(kind))
            if ending is _CONTAINS:
                if len(holder) > _FEW:
                    break
            elif ending is _NOTHING:
                continue
            elif ending is not _RELEASES or getweakrefcount(holder) or len(waiting) > _FEW:
                break
            elif owners > _MANY_OWNERS if holder is value else not is_certain:
                continue
            for each in get_referents(holder):
                if each is not kind and is_tracked(each) and getrefcount(each) <= _LOOKING + 3:
                    waiting.append(each)
            if len(waiting) > 2 * _FEW:
                break
        else:
            continue
        waiting = holder = each = None  # type: ignore[assignment]
        ending_too = [id(each) for each in chain(values, *others) if each is not value and is_tracked(each)]
        _search([value], found, is_certain, Counter(ending_too) if ending_too else {})
    return found


def _search(reached: list[Any], found: list[Any], is_certain: bool, variables: Mapping[int, int]) -> None:
    """Follow the references that alone keep an object alive. Each object is freed once, which pays for the visit.

    Unless the first object is certain to be freed, only what it holds directly or in small containers is followed.
    `variables` says by `id` how many of the variables that end have an object. Each of those is in a list too.
    """
    references: dict[int, int] = {}
    weakly_held = []
    for holder in reached:
        kind = type(holder)
        ending = _ending(kind)
        if ending not in (_RELEASES, _CONTAINS) and not (ending is _RESUMES and _ends_silently(holder)):
            found += [holder] * (ending is not _NOTHING)
            continue
        if getweakrefcount(holder):
            weakly_held.append(holder)
        is_large = id(kind) in _CONTAINERS and len(holder) > _FEW
        if not is_certain and (is_large or len(reached) > _FEW or not (holder is reached[0] or ending is _CONTAINS)):
            continue
        referents = get_referents(holder)
        if is_large:
            referents = [*filter(is_tracked, referents)]
            if min(map(getrefcount, referents), default=0) > _SOLE_ITEM and variables.keys().isdisjoint(
                map(id, referents) if variables else ()
            ):
                continue
        for each in referents:
            if each is not kind and is_tracked(each):
                owners = getrefcount(each) - _LOOKING - 2 * variables.get(id(each), 0)
                if owners > 1:
                    references[id(each)] = met = references.get(id(each), 0) + 1
                    owners -= met - 1
                # What a container shares with one other may be an item that a slice passes on.
                if owners == 1 or (owners == 2 and ending is _CONTAINS and _ending(type(each)) is _FINALISES):
                    reached.append(each)
    if weakly_held:
        # A weak reference that is freed along with its object sees nothing. Each pandas frame has one to itself.
        freed = set(map(id, reached)) if is_certain else ()
        found += (each for each in weakly_held if not all(id(ref) in freed for ref in getweakrefs(each)))


def _ends_silently(generator: GeneratorType[Any, Any, Any]) -> bool:
    """From 3.12, each generator has one entry in its exception table. `try` and `with` take at least two."""
    entries = sum(byte >> 7 for byte in generator.gi_code.co_exceptiontable)
    return not generator.gi_suspended or (entries <= 1 and generator.gi_yieldfrom is None)


def first_of_walk(value: Any) -> Any:
    """What to hold of a first argument that nothing else owns, while a loop of jumps walks on from it.

    One that computes its attributes may be the head of a lazy stream, which must not be kept.
    """
    kind = type(value)
    if id(kind) not in _has_computed_attributes:
        _learn_ending(kind)
        _has_computed_attributes[id(kind)] = any(map(_computes_attributes, class_namespaces(kind)))
    if not _has_computed_attributes[id(kind)]:
        return value
    found: list[Any] = []
    _search([value], found, False, {})
    return found


def _computes_attributes(namespace: Any) -> bool:
    kinds = {type(member).__name__ for member in namespace.values()}
    return "__getattr__" in namespace or any(name.lower().endswith("property") for name in kinds)


class Retained:
    """The observable objects of a chain's last calls. They are released innermost first, as frames would do it.

    Mutable state: `_calls`, newest first, and `_files`, which lists each bare file's place in those, oldest first.
    """

    def __init__(self) -> None:
        self._files: deque[tuple[list[Any], int]] = deque()  # It is first so that it is the first to be freed.
        self._calls: deque[list[Any]] = deque()

    def add(self, calls: Iterable[list[Any]]) -> None:
        """Take the objects of some calls, outermost first. Each list is released from its end."""
        may_hold_descriptors = False
        for objects in calls:
            if len(self._calls) == WINDOW:
                self._calls.pop().clear()
            self._calls.appendleft(objects)
            for number, each in enumerate(objects):
                ending = _endings.get(id(type(each)))
                may_hold_descriptors |= ending is not _RELEASES and type(each) is not Addressed
                if ending is _Ending.CLOSES:
                    self._files.append((objects, number))
        while len(self._files) > _FILE_WINDOW:
            objects, number = self._files.popleft()
            if objects:
                objects[number] = None
        if may_hold_descriptors and len(self._calls) > 1 and _descriptors_are_scarce():
            for _ in range(len(self._calls) // 2):
                self._calls.pop().clear()


_open, _close = os.open, os.close  # A test may patch them.


def _descriptors_are_scarce() -> bool:
    """Any object may hold a descriptor, as a temporary file or a connection does. A new one gets the lowest number."""
    try:
        lowest_free = _open(os.devnull, os.O_RDONLY)
    except OSError:
        return True
    _close(lowest_free)
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 8192  # That of the C runtime on Windows.
    return 0 < limit < lowest_free + 32
