"""Python's scope rules: which bindings of a name a use of it may see."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence
from operator import attrgetter

from tco.lint.source.outline import CLASS, MODULE, MOST_BINDINGS, OPAQUE, WHOLE_BODY, Binding, Expression, Import, Scope
from tco.lint.source.places import NEVER, Place

_TOO_MANY = (Binding(-1, WHOLE_BODY, OPAQUE),)
"""It stands where no real binding does."""
_place_of = attrgetter("place")


def visible(name: str, scope: Scope, place: Place) -> tuple[Scope | None, Sequence[Binding]]:
    """The scope that holds a variable, if any does, and those of its bindings that a use at `place` may see."""
    runs_later = False  # Whether the use is in a function, which may run at any time after it is defined.
    current: Scope | None = scope
    while current:
        if name in current.bindings and (current is scope or current.kind is not CLASS):
            bindings = current.bindings[name]
            if len(bindings) == 1 and (runs_later or bindings[0].place < place):  # Nearly always.
                return current, bindings
            reaching = _reaching(_up_to_cell(bindings, current.outline.cell_ends, place), place, runs_later)
            if reaching or (current.kind is not CLASS and current.kind is not MODULE):
                return current, reaching
        if current.declared and name in current.declared and current.declared[name].is_global and current.parent:
            current, runs_later = current.outline.top, True
            continue
        runs_later = runs_later or current.function is current
        current = current.parent
    return None, ()


def assigned_to(name: str, scope: Scope, place: Place) -> list[Expression]:
    """The expressions that a variable may have been given, leaving out definitions and imports."""
    _, bindings = visible(name, scope, place)
    return [binding.value for binding in bindings if not isinstance(binding.value, Scope | Import)]


def final_bindings(bindings: tuple[Binding, ...]) -> Sequence[Binding]:
    """The bindings of a name that may hold once its module or class has run."""
    return _reaching(bindings, NEVER, runs_later=True)


def _up_to_cell(bindings: tuple[Binding, ...], cell_ends: list[Place], place: Place) -> tuple[Binding, ...]:
    """Leave out the bindings of a notebook's later cells: one that defines a name again is a new attempt."""
    cell = bisect(cell_ends, place)
    if cell == len(cell_ends):
        return bindings
    return tuple(binding for binding in bindings if binding.place <= cell_ends[cell]) or bindings


def _reaching(bindings: tuple[Binding, ...], place: Place, runs_later: bool) -> Sequence[Binding]:
    """The bindings of a name that a use at `place` may see."""
    if len(bindings) >= MOST_BINDINGS:
        return _TOO_MANY
    reaching: list[Binding] = []
    rivals = range(0)
    for binding in sorted(bindings, key=_place_of):
        block = binding.block
        if binding.place < place <= block.end:
            reaching, rivals = [binding], range(block.end + 1, block.rivals_end + 1)
        elif binding.place < place:
            if place > block.rivals_end or block.loop_start < NEVER:
                reaching.append(binding)
        elif block.loop_start <= place or (runs_later and binding.place not in rivals):
            reaching.append(binding)
    return reaching
