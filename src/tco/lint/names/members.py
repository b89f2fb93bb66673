"""The attributes of the project's classes, by name: who defines each, and what is assigned to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import TypeVar

from tco.lint.names.meanings import ClassOrInstance, KnownFunction
from tco.lint.names.neighbourhoods import Neighbourhood
from tco.lint.names.resolver import Names
from tco.lint.source.outline import CLASS, Call, Outline, Scope, Store, is_private, last_name
from tco.lint.source.places import NEVER

T = TypeVar("T")


class Members:
    """An index of the attributes of every class in a set of files."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self.definers: dict[str, dict[Scope, None]] = defaultdict(dict)
        """By name, the classes whose bodies bind or annotate it."""
        self.stores: dict[str, list[Store]] = defaultdict(list)
        self.getters: dict[str, dict[Scope, Scope]] = defaultdict(dict)
        """By name and class, the function that reading a property runs."""
        self.setters: dict[str, dict[Scope, Scope]] = defaultdict(dict)
        self._known_near: dict[tuple[Neighbourhood, str], bool] = {}
        self._heirs: dict[Scope, list[Scope]] = defaultdict(list)
        self._relatives: dict[Scope, dict[Scope, None]] = {}
        self._stores_by_owner: dict[str, dict[Scope, list[Store]]] = {}
        for outline in names.files:
            for store in outline.stores:
                self.stores[store.target.expression.name].append(store)
            for scope in outline.scopes:
                if scope.kind is CLASS:
                    self._add_class(scope)
        self._getter_modules = {name: {owner.outline for owner in owners} for name, owners in self.getters.items()}

    def is_known(self, name: str) -> bool:
        """Whether any class defines an attribute of this name, or any code assigns to one."""
        return name in self.definers or name in self.stores

    def is_known_near(self, outline: Outline, name: str) -> bool:
        """Whether a name is known in a module's neighbourhood."""
        near = self._names.neighbourhoods.of(outline)
        if (near, name) not in self._known_near:
            scopes = [*self.definers.get(name, ()), *[store.target.scope for store in self.stores.get(name, ())]]
            self._known_near[near, name] = any(scope.outline in near for scope in scopes)
        return self._known_near[near, name]

    def has_property_near(self, outline: Outline, name: str) -> bool:
        return not self._names.neighbourhoods.of(outline).isdisjoint(self._getter_modules[name])

    def definers_for(self, receiver: ClassOrInstance, name: str) -> list[Scope]:
        """The classes whose definition of `name` the receiver may have."""
        definers = self.definers.get(name, {})
        if is_private(name):
            return [receiver.owner] if receiver.owner in definers else []
        found = []
        for owner in self._names.searched_for(receiver):
            if owner and owner in definers:
                found.append(owner)
                if name in owner.bindings:  # An annotation alone hides nothing.
                    break
        return found if receiver.exact else found + _in_both(definers, self.relatives(receiver.owner))

    def stores_for(self, receiver: ClassOrInstance, name: str) -> list[Store]:
        """The assignments to this attribute of the receiver's family, and of unknown objects in its module."""
        if name not in self._stores_by_owner:
            self._stores_by_owner[name] = defaultdict(list)
            for store in self.stores.get(name, ()):
                target = store.target
                holder = self._names.evaluate(target.expression.holder, target.scope, target.start)
                owner = holder.owner if type(holder) is ClassOrInstance else target.scope.outline.top
                self._stores_by_owner[name][owner].append(store)
        grouped = self._stores_by_owner[name]
        owners = [*filter(None, self._names.ancestry(receiver.owner)), receiver.owner.outline.top]
        if not receiver.exact:
            owners += _in_both(grouped, self.relatives(receiver.owner))
        return [store for owner in owners for store in grouped.get(owner, ())]

    def family(self, owner: Scope) -> list[Scope]:
        """A class, its known ancestors, and its relatives."""
        return [*filter(None, self._names.ancestry(owner)), *self.relatives(owner)]

    def heirs(self, owner: Scope) -> list[Scope]:
        """The subclasses of a class, at any distance."""
        return self._heirs.get(owner, [])

    def relatives(self, owner: Scope) -> dict[Scope, None]:
        """The subclasses of a class, and the other classes that they mix in."""
        if owner not in self._relatives:
            own = set(self._names.ancestry(owner))
            ancestries = map(self._names.ancestry, self.heirs(owner))
            self._relatives[owner] = {base: None for order in ancestries for base in order if base and base not in own}
        return self._relatives[owner]

    def _add_class(self, owner: Scope) -> None:
        for base in self._names.ancestry(owner)[1:]:
            if base:
                self._heirs[base].append(owner)
        for name in owner.annotations:
            self.definers[name][owner] = None
        for name, bindings in owner.bindings.items():
            self.definers[name][owner] = None
            for binding in bindings:
                value = binding.value
                if type(value) is Scope and value.decorators:
                    self._add_decorated(owner, name, value)
                elif type(value) is Call and last_name(value) == "property":
                    for accessors, argument in zip((self.getters, self.setters), value.arguments, strict=False):
                        if type(accessor := self._names.evaluate(argument, owner, NEVER)) is KnownFunction:
                            accessors[name][owner] = accessor.scope

    def _add_decorated(self, owner: Scope, name: str, method: Scope) -> None:
        for site, decorator in zip(method.decorators, self._names.decorators(method), strict=True):
            is_descriptor = type(decorator) is ClassOrInstance and self._names.attribute(decorator, "__get__")
            if last_name(site.expression) == "setter":
                self.setters[name][owner] = method
            elif is_descriptor or "property" in last_name(site.expression).lower():
                self.getters[name][owner] = method


def _in_both(one: Collection[T], other: Collection[T]) -> list[T]:
    few, many = (one, other) if len(one) < len(other) else (other, one)
    return [member for member in few if member in many]
