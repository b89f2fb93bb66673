"""Recursion in the `__repr__` and `__eq__` that dataclasses and attrs generate, which the call graph doesn't hold.

Such a method runs its namesake on each field. So it may recur where the annotations of fields lead back to its class.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tco.core.cycles import cycles
from tco.lint.flows.receivers import parsed_annotation
from tco.lint.graph.call_graph import CallGraph
from tco.lint.names.meanings import STACKSAFE, ClassOrInstance, External
from tco.lint.names.resolver import Names
from tco.lint.names.visibility import visible
from tco.lint.source.outline import (
    CLASS,
    DEF,
    FALSE,
    Call,
    Display,
    Either,
    Expression,
    Import,
    Item,
    Scope,
    Site,
    Text,
    last_name,
)
from tco.lint.source.places import NEVER

_GENERATORS = {
    "dataclasses.dataclass",
    "pydantic.dataclasses.dataclass",
    "attr.dataclass",
    *(f"{package}.{name}" for package in ("attr", "attrs") for name in ("define", "frozen", "mutable")),
}
_SWITCHES = {"__repr__": {"repr"}, "__eq__": {"eq", "compare"}}
"""For each method, the keywords that turn it off for a class or a field."""
_HOLD_NO_INSTANCE = {"Callable", "type", "Type", "Literal", "ClassVar", "InitVar", "ref", "ReferenceType"}
"""The generic types whose arguments say nothing of what a field shows or compares."""


class DataClassCycle(NamedTuple):
    """Data classes whose fields may hold each other, with no @stacksafe on the way round."""

    classes: dict[Scope, Site[Expression]]
    """Each with the decorator that generates its methods."""
    methods: list[str]


def data_class_cycles(names: Names, graph: CallGraph) -> list[DataClassCycle]:
    generators = {
        scope: site
        for outline in names.files
        for scope in outline.scopes
        if scope.kind is CLASS
        for site in scope.decorators
        if _is_generator(names, site)
    }
    fields = _Fields(names)
    found: dict[frozenset[Scope], DataClassCycle] = {}
    for method in _SWITCHES:
        for group in _GeneratedMethods(method, generators, fields, names, graph).cycles():
            classes = {owner: generators[owner] for owner in group}
            found.setdefault(frozenset(group), DataClassCycle(classes, [])).methods.append(method)
    return list(found.values())


def _is_generator(names: Names, decorator: Site[Expression]) -> bool:
    written = decorator.expression
    named = written.callee if type(written) is Call else written
    meaning = names.evaluate(named, decorator.scope, decorator.start)
    return type(meaning) is External and meaning.name in _GENERATORS


class _Fields:
    """Finds the classes that the annotation of a field mentions, through any aliases."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._mentioned: dict[tuple[Scope, str], list[Scope]] = {}

    def classes_in(self, owner: Scope, field: str) -> list[Scope]:
        if (owner, field) not in self._mentioned:
            self._mentioned[owner, field] = list(self._search(owner.annotations[field], owner))
        return self._mentioned[owner, field]

    def _search(self, annotation: Expression, owner: Scope) -> Iterator[Scope]:
        pending, aliases = [(annotation, owner)], set()
        for part, scope in pending:
            if type(part) is Text:
                pending.append((parsed_annotation(part.pattern), scope))
            elif type(part) is Either:
                pending += [(option, scope) for option in part.options]
            elif type(part) is Display:
                pending += [(item, scope) for item in part.items]
            elif type(part) is Item:
                if last_name(part.container) not in _HOLD_NO_INSTANCE:
                    pending += [(part.container, scope), (part.index, scope)]
            elif type(meaning := self._names.evaluate(part, scope, NEVER)) is ClassOrInstance:
                yield meaning.owner
            elif type(meaning) is External:
                if meaning.name == "typing.Self":
                    yield owner
            elif type(part) is str and (part, scope) not in aliases:
                aliases.add((part, scope))
                pending += self._aliased(part, scope)

    def _aliased(self, name: str, scope: Scope) -> Iterator[tuple[Expression, Scope]]:
        holder, bindings = visible(name, scope, NEVER)
        for binding in bindings:
            if isinstance(binding.value, Import):
                if home := self._names.home(scope.outline, binding.value):
                    yield home.name, home.holder
            elif holder and not isinstance(binding.value, Scope):
                yield binding.value, holder


class _GeneratedMethods:
    """The graph of one method. It leads to the classes in its fields, and a class to its own and its heirs' methods."""

    def __init__(
        self, name: str, generators: dict[Scope, Site[Expression]], fields: _Fields, names: Names, graph: CallGraph
    ) -> None:
        self._name = name
        self._generators = generators
        self._fields = fields
        self._names = names
        self._graph = graph
        self._methods = {
            owner: Scope(owner.outline, owner, DEF, name, owner.place)
            for owner, decorator in generators.items()
            if name not in owner.bindings and not self._turns_off(decorator.expression)
        }

    def cycles(self) -> Iterator[list[Scope]]:
        """The classes of each cycle, in source order."""
        for group in cycles(self._methods.values(), self._successors):
            owners = [node.parent for node in group if node.kind is DEF and node.parent]
            yield sorted(owners, key=lambda owner: (self._names.files[owner.outline].path, owner.place))

    def _successors(self, node: Scope) -> Iterator[Scope]:
        if node.kind is CLASS:
            yield from filter(None, map(self._method_of, [node, *self._graph.members.heirs(node)]))
        elif node.parent and not self._is_protected(node, node.parent):
            bases = [base for base in self._names.ancestry(node.parent) if base and base in self._generators]
            declarers = {field: base for base in reversed(bases) for field in base.annotations}
            for field, base in declarers.items():
                if not any(self._turns_off(binding.value) for binding in base.bindings.get(field, ())):
                    yield from self._fields.classes_in(base, field)

    def _method_of(self, owner: Scope) -> Scope | None:
        """The generated method that a class has or inherits, unless a written one comes first."""
        for base in filter(None, self._names.ancestry(owner)):
            if base in self._methods or self._name in base.bindings:
                return self._methods.get(base)
        return None

    def _is_protected(self, method: Scope, owner: Scope) -> bool:
        """Whether @stacksafe covers a method. Beneath the generating decorator, it comes too early for that."""
        beneath = self._names.decorators(owner)[: owner.decorators.index(self._generators[owner])]
        return STACKSAFE not in beneath and self._graph.decorations.under_stacksafe(method)

    def _turns_off(self, options: object) -> bool:
        keywords = options.keywords if type(options) is Call else ()
        return any(name in _SWITCHES[self._name] and value is FALSE for name, value in keywords)
