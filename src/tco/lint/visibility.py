"""Python's scope rules: which bindings of a name a use of it may see."""

from __future__ import annotations

import ast
from bisect import bisect
from collections.abc import Sequence
from operator import itemgetter

from tco.lint.scopes import MOST_BINDINGS, NEVER, OPAQUE, Binding, Scope, SourcePlace


def visible(name: str, scope: Scope, place: SourcePlace) -> tuple[Scope | None, Sequence[Binding]]:
    """The scope that holds a variable, if any does, and those of its bindings that a use at `place` may see."""
    later = False  # Whether the use is in a function, which may run at any time after it is defined.
    current: Scope | None = scope
    while current:
        if name in current.bindings and (current is scope or current.kind != "class"):
            bindings = current.bindings[name]
            if len(bindings) == 1 and (later or bindings[0][0] < place):  # Nearly always.
                return current, bindings
            reaching = reaching_bindings(_up_to_cell(bindings, current.outline.cell_ends, place), place, later)
            if reaching or current.kind not in ("class", "module"):
                return current, reaching
        if current.declared and type(current.declared.get(name)) is ast.Global and current.parent:
            current, later = current.outline.top, True
            continue
        later = later or current.function is current
        current = current.parent
    return None, ()


def _up_to_cell(bindings: tuple[Binding, ...], cell_ends: list[SourcePlace], place: SourcePlace) -> tuple[Binding, ...]:
    """A notebook's cells run one by one, so a later cell that defines a name again is a new attempt."""
    cell = bisect(cell_ends, place)
    if cell == len(cell_ends):
        return bindings
    return tuple(binding for binding in bindings if binding[0] <= cell_ends[cell]) or bindings


def reaching_bindings(bindings: tuple[Binding, ...], place: SourcePlace, later: bool) -> Sequence[Binding]:
    """The bindings of a name that a use at `place` may see."""
    if len(bindings) >= MOST_BINDINGS:
        return [(-1, bindings[0][1], OPAQUE)]
    reaching: list[Binding] = []
    rivals = range(0)
    for binding in sorted(bindings, key=itemgetter(0)):
        bound_at, (end, rivals_end, loop_start), _ = binding
        if bound_at < place <= end:
            reaching, rivals = [binding], range(end + 1, rivals_end + 1)
        elif bound_at < place:
            if place > rivals_end or loop_start < NEVER:
                reaching.append(binding)
        elif loop_start <= place or (later and bound_at not in rivals):
            reaching.append(binding)
    return reaching
