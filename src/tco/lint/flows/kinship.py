"""Which fields of a class hold objects of its own kind, going by the recursion that passes through them.

`f"{self.left}"` in `__repr__` may run any object's method. If `size` calls `self.left.size()`, it is likely its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tco.lint.flows.handovers import Handovers
from tco.lint.names.library import BUILT_IN_METHODS, COPIERS, VIEWS, VISITOR_ENTRIES
from tco.lint.names.meanings import KnownFunction
from tco.lint.names.members import Members
from tco.lint.names.resolver import Names
from tco.lint.names.visibility import assigned_to
from tco.lint.source.outline import (
    Attribute,
    Call,
    Display,
    Either,
    Expression,
    Item,
    Outline,
    Scope,
    Site,
    Within,
    last_name,
)
from tco.lint.source.places import Place


class Field(NamedTuple):
    """An attribute, or the items of the container that it holds."""

    name: str
    by_item: bool


_OWN_ITEMS = Field("", by_item=True)
"""It stands for a field where a method takes an item of its receiver, as in a subclass of `list`."""
_PASS_ITEMS_ON = {*COPIERS, "zip", "enumerate", "chain"}
_MOST_STEPS = 24
"""Of variables, items and arguments between a field and its use. It ends the search where a variable feeds itself."""


class Kinship:
    """Finds the recursive fields of the classes that it is asked about."""

    def __init__(self, names: Names, members: Members, handovers: Handovers) -> None:
        self._names = names
        self._members = members
        self._handovers = handovers
        self._by_class: dict[Scope, set[Field]] = {}
        self._by_module: dict[Outline, set[Field]] = {}

    def is_own_kind(self, expression: Expression, scope: Scope, place: Place, or_its_items: bool) -> bool:
        """Whether an expression in a method takes its value from a recursive field of the method's class."""
        owner = scope.function.owner
        fields = set(self._fields_behind(expression, scope, place)) if owner else None
        if not owner or not fields:
            return False
        if or_its_items:
            fields |= {field._replace(by_item=True) for field in fields}
        if any(not fields.isdisjoint(self._recursive_in_class(member)) for member in self._members.family(owner)):
            return True
        return not fields.isdisjoint(self._recursive_in_module(owner.outline))

    def _recursive_in_class(self, owner: Scope) -> set[Field]:
        """The fields on which a class's methods call themselves, or which they test for being of the class."""
        if owner not in self._by_class:
            inherited = (base.methods for base in self._names.ancestry(owner) if base)
            own = {method.name for methods in inherited for method in methods} - BUILT_IN_METHODS
            uses = (use for method in owner.methods for use in self._uses_as_kin(method, owner, own))
            fields = (field for use in uses for field in self._fields_behind(use.expression, use.scope, use.start))
            self._by_class[owner] = set(fields)
        return self._by_class[owner]

    def _uses_as_kin(self, method: Scope, owner: Scope, own: set[str]) -> Iterator[Site[Expression]]:
        """The values that a method treats as being of its class, whose methods have the names in `own`."""
        for read in method.attribute_reads if owner in self._members.getters.get(method.name, ()) else ():
            if read.expression.name == method.name:
                yield Site(read.scope, read.expression.holder, read.start, read.end)
        for site in method.calls:
            callee, arguments = site.expression.callee, site.expression.arguments
            if type(callee) is Attribute and callee.name in own:
                if callee.holder != method.first_parameter:
                    yield Site(site.scope, callee.holder, site.start, site.end)
            elif callee == "isinstance" and arguments:
                if last_name(arguments[-1]) in [base.name for base in self._names.ancestry(owner) if base]:
                    yield Site(site.scope, arguments[0], site.start, site.end)
            elif "__call__" in own and self._handovers.callees[site] is None:
                yield Site(site.scope, callee, site.start, site.end)

    def _recursive_in_module(self, outline: Outline) -> set[Field]:
        """The fields that a module's functions pass to themselves, or its visitors to `visit`."""
        if outline not in self._by_module:
            self._by_module[outline] = {
                field
                for function in outline.scopes
                for site in function.calls
                if self._is_recursive(site)
                for argument in site.expression.arguments
                for field in self._fields_behind(argument, site.scope, site.start)
            }
        return self._by_module[outline]

    def _is_recursive(self, site: Site[Call]) -> bool:
        callee = self._handovers.callees[site]
        calls_itself = type(callee) is KnownFunction and callee.scope is site.scope.function
        return calls_itself or last_name(site.expression.callee) in VISITOR_ENTRIES

    def _fields_behind(self, expression: Expression, scope: Scope, place: Place) -> Iterator[Field]:
        """The attributes that an expression's value is, or is an item of."""
        pending = [(expression, scope, place, 0)]
        for expression, scope, place, items_taken in islice(pending, _MOST_STEPS):
            parts: Sequence[Expression] = ()
            match expression:
                case Attribute(name=name):
                    yield Field(name, by_item=items_taken > 0)
                case str():
                    parts = assigned_to(expression, scope, place)
                case Item(container=container) if container == scope.function.first_parameter:
                    yield _OWN_ITEMS
                case Item(container=container):
                    parts, items_taken = (container,), items_taken + 1
                case Display(items=items):
                    parts, items_taken = items, items_taken - 1
                case Either(options=options):
                    parts = options
                case Within():
                    parts, scope, place = (expression.expression,), expression.scope, place or scope.place
                case Call(callee=Attribute(holder=holder, name=name)) if name in VIEWS:
                    parts = (holder,)
                case Call() if last_name(expression) in _PASS_ITEMS_ON:
                    parts = expression.arguments
            pending += [(part, scope, place, items_taken) for part in parts]
