"""Recursion in the `__repr__` and `__eq__` that dataclasses and attrs generate, which the call graph doesn't hold.

Such a method runs its namesake on each field. So it may recur where the annotations of fields lead back to its class.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tco.core.cycles import cycles
from tco.lint.flows.receivers import parsed_annotation
from tco.lint.graph.call_graph import CallGraph
from tco.lint.names.meanings import STACKSAFE, ClassOrInstance, External
from tco.lint.names.memo import BoundedMemo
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
_REACH_THEIR_ARGUMENTS = {
    "list", "tuple", "dict", "set", "frozenset", "frozendict", "deque", "defaultdict", "OrderedDict", "Counter",
    "ChainMap", "MappingProxyType", "UserList", "UserDict", "List", "Tuple", "Dict", "Set", "FrozenSet", "Deque",
    "DefaultDict", "Sequence", "MutableSequence", "Mapping", "MutableMapping", "AbstractSet", "MutableSet",
    "Collection", "Iterable", "Reversible", "Optional", "Union", "Annotated", "Final",
}  # fmt: skip
"""The library's generic types whose values show and compare values of their arguments, as a `Queue[Job]` doesn't."""
_DEEPEST_GENERICS = 40
"""Generic classes and aliases that are looked into at once. It keeps this module's recursion shallow."""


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
    found: dict[frozenset[Scope], DataClassCycle] = {}
    for method in _SWITCHES:
        for group in _GeneratedMethods(method, generators, names, graph).cycles():
            classes = {owner: generators[owner] for owner in group}
            found.setdefault(frozenset(group), DataClassCycle(classes, [])).methods.append(method)
    return list(found.values())


def _is_generator(names: Names, decorator: Site[Expression]) -> bool:
    written = decorator.expression
    named = written.callee if type(written) is Call else written
    meaning = names.evaluate(named, decorator.scope, decorator.start)
    return type(meaning) is External and meaning.name in _GENERATORS


_Type = tuple[Expression, Scope]
"""An annotation or a part of one, and the scope in which it is written."""


class _Contents(NamedTuple):
    """What a method may come to in values of some types."""

    classes: list[Scope]
    has_type_variable: bool


class _Annotations:
    """Finds the classes that one method comes to in a class's fields, through containers, aliases and generics."""

    def __init__(self, names: Names, fields_of: Callable[[Scope], list[_Type]]) -> None:
        self._names = names
        self._fields_of = fields_of
        self._memo: BoundedMemo[bool] = BoundedMemo(_DEEPEST_GENERICS)

    def contents(self, types: list[_Type]) -> _Contents:
        classes, has_type_variable = [], False
        pending, aliases = list(types), set()
        for part, scope in pending:
            if type(part) is Text:
                pending.append((parsed_annotation(part.pattern), scope))
            elif type(part) is Either:
                pending += [(option, scope) for option in part.options]
            elif type(part) is Display:
                pending += [(item, scope) for item in part.items]
            elif type(part) is Item:
                pending.append((part.container, scope))
                if self._memo.once(self._reaches_arguments, part.container, scope):
                    pending.append((part.index, scope))
            elif type(meaning := self._names.evaluate(part, scope, NEVER)) is ClassOrInstance:
                classes.append(meaning.owner)
            elif type(meaning) is External and not meaning.called:
                if meaning.name == "typing.Self" and scope.kind is CLASS:
                    classes.append(scope)
            elif type(part) is Call:
                has_type_variable |= last_name(part) in ("TypeVar", "TypeVarTuple")
            elif type(part) is str and (part, scope) not in aliases:
                aliases.add((part, scope))
                values = list(self._aliased(part, scope))
                pending += values
                has_type_variable |= not values  # The outline has no binding for the `T` of `class Box[T]`.
        return _Contents(classes, has_type_variable)

    def _reaches_arguments(self, generic: Expression, scope: Scope) -> bool:
        """Whether the method comes to an `X` in a `generic[X]`."""
        meaning = self._names.evaluate(generic, scope, NEVER)
        if type(meaning) is ClassOrInstance:
            return self.contents(self._fields_of(meaning.owner)).has_type_variable
        if type(meaning) is External:
            return meaning.name.rpartition(".")[2] in _REACH_THEIR_ARGUMENTS
        if type(generic) is str and (values := list(self._aliased(generic, scope))):
            return self.contents(values).has_type_variable
        return last_name(generic) in _REACH_THEIR_ARGUMENTS  # It may come from `import *`.

    def _aliased(self, name: str, scope: Scope) -> Iterator[_Type]:
        holder, bindings = visible(name, scope, NEVER)
        for binding in bindings:
            if isinstance(binding.value, Import):
                if home := self._names.home(scope.outline, binding.value):
                    yield home.name, home.holder
            elif holder and not isinstance(binding.value, Scope):
                yield holder.outline.type_aliases.get(binding.place, binding.value), holder


class _GeneratedMethods:
    """The graph of one method. It leads to the classes in its fields, and a class to its own and its heirs' methods."""

    def __init__(self, name: str, generators: dict[Scope, Site[Expression]], names: Names, graph: CallGraph) -> None:
        self._name = name
        self._generators = generators
        self._annotations = _Annotations(names, self._fields_of)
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
        elif node.parent:
            yield from self._annotations.contents(self._fields_of(node.parent)).classes

    def _fields_of(self, instance_of: Scope) -> list[_Type]:
        """The fields that a class's method goes into, if it is a generated one that @stacksafe doesn't cover."""
        method = self._method_of(instance_of)
        if not (method and method.parent) or self._is_protected(method, method.parent):
            return []
        bases = [base for base in self._names.ancestry(method.parent) if base and base in self._generators]
        declarers = {field: base for base in reversed(bases) for field in base.annotations}
        return [
            (base.annotations[field], base)
            for field, base in declarers.items()
            if not any(self._turns_off(binding.value) for binding in base.bindings.get(field, ()))
        ]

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
