"""Finding the large values among some that calls have left behind, and letting go of them.

A value weighs what the values at hand alone keep alive through it. So a table that the program still uses adds
nothing, however large it is, and takes no time.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable
from gc import get_referents
from itertools import compress, islice, repeat, starmap
from operator import eq, is_
from sys import getrefcount
from typing import Any
from weakref import getweakrefcount, getweakrefs, ref

from tco.tailcalls.lifetimes.kinds import Ending, has_visible_end, kind_of

LARGE = 64 * 1024
"""The bytes from which a value is let go early. A window full of smaller ones takes 64 MB for each variable."""
_LARGE_IN_PIECES = 2 * LARGE
"""The same for a value whose pieces have to be added up. That is slow, so a sample should get there first."""
_OVERHEAD = 32
"""The bytes that an object takes beyond what it reports."""
_MOST_ADDED_UP = 12
"""More items than this are judged by samples, which is quicker."""
_SMALLEST_SAMPLED = 6 * _OVERHEAD
"""An object of fewer bytes can't have so many."""
_SAMPLES = 3
_SAMPLED_LEVELS = 3
"""How deep a sample goes: enough for a record whose fields are lists or records."""
_QUICKER_IN_C = 8
"""How many references C follows in the time that Python takes for one object."""
_FEW = 32
"""A holder of more references than this is a container, which is sifted in C."""
_MOST_ITEMS_COUNTED = 50_000
"""Past so many, containers count for their own size alone. That holds a pause to about a hundredth of a second."""
_LARGE_STRUCTURE = 500
"""So many objects weigh about as much as a large value."""

_SOLE_ITEM = min(map(getrefcount, [object()]))
"""What `map` finds for an object that only one list or dict holds."""


def _count_of_sole_variable() -> int:
    value = [object()].pop()
    return getrefcount(value)


_SOLE_VARIABLE = _count_of_sole_variable()


class Weighing:
    """One look at some values, each of which stands for one reference that a window or a frame has.

    It follows references as the collector does: an object is *owned* once all the references to it have been found.
    That misses cycles, so for up to `search` more references it also looks inside what seems to be shared.
    Objects are known by their `id`, and only `_objects` refers to them, which keeps their counts simple.
    """

    def __init__(self, values: list[Any], search: int, opaque_size: int = LARGE) -> None:
        """`values` is emptied. An opaque object is taken to have `opaque_size`."""
        self._opaque_size = opaque_size
        self.work = 0
        """About how many objects it has looked at."""
        self._objects: dict[int, Any] = {}
        self._found: Counter[int] = Counter()
        self._sizes: dict[int, int] = {}
        """Of each owned object."""
        self._opened: set[int] = set()
        self._items_counted = 0
        self._unfathomed: set[int] = set()
        """What was met of cyclic structures that were too large to walk."""
        roots = Counter(map(id, reversed(values)))
        owned = self._count(values)
        while owned:
            owned = self._count(self._open(owned, LARGE))
        off_cycles = {*self._sizes}
        is_cut_short = self._search_for_cycles(search)
        if len(self._sizes) > len(off_cycles) or (is_cut_short and len(self._objects) >= _LARGE_STRUCTURE):
            self._settle_cycles({key: count for key, count in roots.items() if key not in off_cycles}, is_cut_short)
        self._on_cycles = self._sizes.keys() - off_cycles
        """The objects that are owned by way of a cycle."""
        self.large = self._large_among(roots)
        self._objects.clear()

    def _count(self, referents: list[Any]) -> list[int]:
        """Take note of some references, emptying their list, and return the objects that are now known to be owned."""
        self._found.update(map(id, referents))
        met = dict(zip(map(id, referents), referents, strict=True))
        self._objects |= met
        self.work += len(met) + len(referents) // _QUICKER_IN_C
        keys = [key for key in met if key not in self._sizes]
        referents.clear()
        met.clear()
        counts = map(getrefcount, map(self._objects.__getitem__, keys))
        owned = [key for key, count in zip(keys, counts, strict=True) if count - _SOLE_ITEM <= self._found[key]]
        self._sizes.update((key, self._size_of(self._objects[key])) for key in owned)
        return owned

    def _open(self, keys: Iterable[int], largest: int) -> list[Any]:
        """What some objects refer to, unless they have been opened before or are larger than `largest`."""
        holders, items = [], []
        for key in keys:
            holder = self._objects[key]
            kind = kind_of(holder)
            if key in self._opened or kind.ending is Ending.NOTHING or has_visible_end(holder, kind):
                continue
            if not kind.measure or (kind.is_slow_to_measure and key not in self._sizes):
                continue
            size = self._sizes.get(key) or self._size_of(holder)
            if size >= largest:
                continue
            is_container = size >= _FEW * _OVERHEAD
            if is_container and self._items_counted > _MOST_ITEMS_COUNTED:
                continue
            self._opened.add(key)
            if kind.base_of:
                items.append(kind.base_of(holder))
            if size < _SMALLEST_SAMPLED:
                holders.append(holder)
                continue
            own_items = get_referents(holder)
            self.work += len(own_items) // _QUICKER_IN_C
            is_sampled = key in self._sizes and len(own_items) > _MOST_ADDED_UP
            if is_sampled and size + self._least_weight_of(own_items, _SAMPLED_LEVELS) >= LARGE:
                self._sizes[key] = LARGE
                continue
            items += own_items
            if is_container:
                self._items_counted += len(own_items)
        return get_referents(*holders) + items if holders else items

    def _size_of(self, value: object) -> int:
        kind = kind_of(value)
        if kind.ending is Ending.VISIBLE:  # It has to stay, so its size is of no use.
            return _OVERHEAD
        return (kind.measure(value) if kind.measure else self._opaque_size) + _OVERHEAD

    def _least_weight_of(self, items: list[Any], levels: int) -> int:
        """About how much those of a holder's items weigh that it alone holds. Of many, the lightest sample counts."""
        own = [*compress(items, [*map(eq, map(getrefcount, items), repeat(_SOLE_ITEM + 1))])]
        if len(own) <= _MOST_ADDED_UP:
            return self._weight_of(own, levels)
        # A sample is two neighbours, since a dict's keys and values take turns.
        starts = range(0, len(own) - 1, len(own) // _SAMPLES + 1)
        return len(own) * min(self._weight_of(own[start : start + 2], levels) for start in starts) // 2

    def _weight_of(self, values: list[Any], levels: int) -> int:
        """About how much some values weigh, with so many levels of their parts."""
        weight = 0
        self.work += len(values)
        for value in values:
            weight += (size := self._size_of(value))
            kind = kind_of(value)
            if levels and size < LARGE and kind.measure and kind.ending is Ending.RELEASES:
                weight += self._least_weight_of(get_referents(value), levels - 1)
        return weight

    def _search_for_cycles(self, search: int) -> bool:
        """Open what has been met, nearest first. Return whether there was more to open than `search` allowed."""
        limit, seen = self.work + search, 0
        waiting: deque[int] = deque()
        while True:
            just_met = islice(reversed(self._objects), len(self._objects) - seen)
            waiting += reversed([*filter(self._can_open, just_met)])
            seen = len(self._objects)
            allowance = limit - self.work
            if not waiting or allowance <= 0:
                return bool(waiting)
            keys = [waiting.popleft() for _ in range(min(len(waiting), allowance // 2 + 1))]
            self._count(self._open(keys, min(LARGE, (allowance + _FEW) * _OVERHEAD)))
            self.work += 1

    def _can_open(self, key: int) -> bool:
        return key not in self._opened and kind_of(self._objects[key]).ending is not Ending.NOTHING

    def _settle_cycles(self, roots: dict[int, int], is_cut_short: bool) -> None:
        """Decide what is owned under some roots, each given with how many of the values it is.

        What a value in use leads to is in use too, such as the tail of a growing list. A document whose every node
        refers to it can't be proved unused in the time allowed. It is presumed so, if only one call had it.
        """
        cyclic = [root for root, count in roots.items() if is_cut_short and count == 1 < self._found[root]]
        seen = self._met_under(roots.keys() - self._sizes.keys() - {*cyclic}, set())
        for key in seen:
            self._sizes.pop(key, None)
        for root in cyclic:
            structure = self._met_under({root} - seen, seen)
            seen |= structure
            if len(structure) >= _LARGE_STRUCTURE:
                self._unfathomed |= structure
        self._sizes = dict.fromkeys(self._unfathomed, _OVERHEAD) | self._sizes

    def _met_under(self, keys: set[int], excepted: set[int]) -> set[int]:
        met, level = {*keys}, keys
        while level:
            level = (self._referents(level) & self._objects.keys()) - met - excepted
            met |= level
        return met

    def _large_among(self, roots: Iterable[int]) -> set[int]:
        """Roots come newest first, and what several hold is charged to the first that is small."""
        if sum(self._sizes.values()) < LARGE and not self._unfathomed:
            return set()
        large: set[int] = set()
        charged: set[int] = set()
        for root in roots:
            is_small_leaf = root not in self._opened and self._sizes.get(root, 0) < LARGE and not self._unfathomed
            if root in self._sizes and root not in charged and not is_small_leaf:
                held, weight, level = {root}, 0, {root}
                while level and weight < _LARGE_IN_PIECES:
                    sizes = [*map(self._sizes.__getitem__, level)]
                    weight += sum(sizes) if max(sizes) < LARGE and level.isdisjoint(large) else _LARGE_IN_PIECES
                    level = (self._referents(level) & self._sizes.keys()) - held - charged
                    held |= level
                is_large = weight >= _LARGE_IN_PIECES or root in self._unfathomed
                if is_large and not self._is_watched(self._objects[root]):
                    large.add(root)
                else:
                    charged |= held
        return large

    def _referents(self, keys: set[int]) -> set[int]:
        holders = [self._objects[key] for key in keys if key in self._opened and self._sizes.get(key, 0) < LARGE]
        bases = [base_of(holder) for holder in holders if (base_of := kind_of(holder).base_of)]
        referents = get_referents(*holders) + bases
        self.work += len(keys) + len(referents) // _QUICKER_IN_C
        return set(map(id, referents))

    def lighten(self, values: list[Any]) -> None:
        """Replace each large one among some of the values that were weighed by what must stay of it."""
        places = [place for place, key in enumerate(map(id, values)) if key in self.large]
        opened: set[int] = set()  # Several of them may lead into one structure.
        for place in reversed(places):
            key, taken = id(values[place]), [values.pop(place)]
            staying = self.take_apart(taken, opened, keeps_shared=key not in self._unfathomed)
            values[place:place] = reversed(staying)

    def take_apart(self, waiting: list[Any], opened: set[int], keeps_shared: bool) -> list[Any]:
        """Free some values piece by piece, as Python would. Return the pieces whose end a program could see.

        What others hold too costs no memory, and may yet come to end here, so with `keeps_shared` a few of those stay.
        `opened` gathers the pieces that have been seen but not freed.
        """
        visible: list[Any] = []
        shared: list[Any] = []
        while waiting:
            part = waiting.pop()
            if id(part) in opened:
                continue
            is_last_reference = getrefcount(part) <= _SOLE_VARIABLE
            if not is_last_reference and id(part) not in self._sizes:
                if keeps_shared and kind_of(part).ending is not Ending.NOTHING:
                    shared.append(part)
                if len(shared) > _FEW:  # They are a container's items. Some may have had their other references here.
                    keeps_shared = False
                    waiting += shared
                    shared.clear()
                continue
            kind = kind_of(part)
            if kind.ending is Ending.NOTHING:
                continue
            if not is_last_reference:
                opened.add(id(part))
            if has_visible_end(part, kind) or self._is_watched(part):
                visible.append(part)
                continue
            parts = get_referents(part)
            may_hold_cycles = bool(self._on_cycles) and self._sizes.get(id(part), LARGE) < LARGE
            del part  # Its references to its parts go with it.
            waiting += parts if may_hold_cycles else _free_in_bulk(parts)
            parts.clear()
        return visible + shared

    def _is_watched(self, value: object) -> bool:
        """Whether a weak reference would see an object end.

        One that is freed along with the object doesn't, as a pandas frame's to itself. Nor does one in the books of an
        opaque part, which is how each of its blocks knows who shares its data.
        """
        if not getweakrefcount(value):
            return False
        references = {id(reference) for reference in getweakrefs(value) if not self._is_private(reference)}
        parts = get_referents(value)
        parts += get_referents(*(part for part in parts if type(part) is dict))
        books = get_referents(*(part for part in parts if not kind_of(part).measure))
        books = get_referents(*(entries for entries in books if type(entries) is list))
        return not references.issubset(map(id, books))

    def _is_private(self, reference: Any) -> bool:
        """Whether only the weighed values can use a weak reference. A search for cycles may have met it anywhere."""
        is_owned = id(reference) in self._sizes and id(reference) not in self._on_cycles
        return is_owned and type(reference) is ref and reference.__callback__ is None


def _free_in_bulk(parts: list[Any]) -> list[Any]:
    """Free a container's items a level at a time, while there are many and none could be seen to end.

    `parts` may be emptied. Return what is left to take apart.
    """
    while len(parts) > _FEW:
        if kind_of(parts[0]).ending is Ending.NOTHING and all(map(is_, map(type, parts), repeat(type(parts[0])))):
            return []
        # One at a time, so that the last of several references to an item is seen to be the last.
        popped = starmap(parts.pop, repeat((), len(parts)))
        parts = [part for part in popped if getrefcount(part) <= _SOLE_VARIABLE][::-1]
        if _may_be_seen_to_end(parts):
            break
        parts = get_referents(*parts)
    return parts


def _may_be_seen_to_end(values: list[Any]) -> bool:
    examples = dict(zip(map(id, map(type, values)), values, strict=True)).values()
    endings = {kind_of(example).ending for example in examples}
    return not endings <= {Ending.NOTHING, Ending.RELEASES} or any(map(getweakrefcount, values))
