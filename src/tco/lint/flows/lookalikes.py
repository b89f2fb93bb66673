"""Guess what a call reaches when no flow explains it, as when its callee comes from a registry or a factory.

The candidates are the functions that the call's package hands around as values, and the methods of the caller's class
that nothing calls by name. One is taken if it looks like the call.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tco.lint.flows.arguments import Written, call_shape, fits, has_same_names
from tco.lint.flows.handovers import Handovers
from tco.lint.names.meanings import External, KnownFunction
from tco.lint.names.members import Members
from tco.lint.names.resolver import Names
from tco.lint.source.outline import (
    DEF,
    Attribute,
    Call,
    Display,
    Either,
    ItemStore,
    Lambda,
    Outline,
    Scope,
    Site,
    Store,
    is_special,
    last_name,
)
from tco.lint.source.places import NEVER

_TELLING_COUNT = 2
"""From this many arguments, their number alone is a likeness. Half of all functions take one."""
_KEEP_ARGUMENTS = {"partial", "setattr", "dict"}
"""The library functions that hand a function on, and don't just use it."""


class _LooseFunctions:
    """The functions that a package stores, passes or returns."""

    def __init__(self, functions: Iterable[KnownFunction]) -> None:
        self.by_parameter: dict[tuple[int, str], list[KnownFunction]] = defaultdict(list)
        """By the position and name of each parameter that is still to be given."""
        self.by_count: dict[int, list[KnownFunction]] = defaultdict(list)
        for function in dict.fromkeys(functions):
            parameters = function.scope.signature.positional[function.filled :]
            self.by_count[len(parameters)].append(function)
            for position_and_name in enumerate(parameters):
                self.by_parameter[position_and_name].append(function)


class Lookalikes:
    """Matches calls with the functions that a package may have put anywhere."""

    def __init__(self, names: Names, members: Members, handovers: Handovers) -> None:
        self._names = names
        self._members = members
        self._handovers = handovers
        self._loose: dict[Outline, _LooseFunctions] = {}
        self._unnamed: dict[Scope, list[Scope]] = {}
        self._named_attributes: dict[Outline, set[str]] = {}

    def of(self, site: Site[Call], is_looked_up: bool) -> list[Scope]:
        """The likely callees of a call. One that `is_looked_up` takes its callee from a container or another call."""
        call, shape, loose = site.expression, call_shape(site.expression), self._loose_around(site.scope.outline)
        named = (
            loose.by_parameter.get((position, last_name(given)), ()) for position, given in enumerate(call.arguments)
        )
        alike = [
            known for group in named for known in group if has_same_names(call, known.scope.signature, known.filled)
        ]
        if shape and is_looked_up and shape.positional >= _TELLING_COUNT:
            alike += loose.by_count.get(shape.positional, ())
        return list(dict.fromkeys(known.scope for known in alike if fits(known.scope.signature, shape, known.filled)))

    def unnamed_methods(self, site: Site[Call]) -> list[Scope]:
        """The methods of the caller's class that suit a call, of those that only a table could reach."""
        caller, call = site.scope.function, site.expression
        if not caller.owner:
            return []
        methods, shape = self._unnamed_methods_of(caller.owner), call_shape(call)
        if call.arguments[:1] == (caller.first_parameter,):  # As in `handler(self, node)`.
            return [method for method in methods if method is not caller and fits(method.signature, shape, 0)]
        alike = (method for method in methods if method is not caller and has_same_names(call, method.signature, 1))
        return [method for method in alike if fits(method.signature, shape, 1)]

    def _unnamed_methods_of(self, owner: Scope) -> list[Scope]:
        if owner not in self._unnamed:
            named = self._attributes_named_around(owner.outline)
            self._unnamed[owner] = [
                method
                for member in self._members.family(owner)
                for method in member.methods
                if method.name not in named and not is_special(method.name) and method.name not in self._members.getters
            ]
        return self._unnamed[owner]

    def _attributes_named_around(self, outline: Outline) -> set[str]:
        package = self._names.neighbourhoods.package_of(outline)
        if package[0] not in self._named_attributes:
            scopes = [scope for member in package for scope in member.scopes]
            named = {read.expression.name for scope in scopes for read in scope.attribute_reads}
            named.update(last_name(site.expression) for scope in scopes for site in scope.calls)
            self._named_attributes[package[0]] = named
        return self._named_attributes[package[0]]

    def _loose_around(self, outline: Outline) -> _LooseFunctions:
        package = self._names.neighbourhoods.package_of(outline)
        if package[0] not in self._loose:
            function_names = {scope.name for member in package for scope in member.scopes if scope.kind is DEF}
            values = [value for member in package for value in self._handed_on(member, function_names)]
            meanings = (self._names.evaluate(*value) for value in values)
            loose = [meaning for meaning in meanings if type(meaning) is KnownFunction]
            self._loose[package[0]] = _LooseFunctions(loose)
        return self._loose[package[0]]

    def _handed_on(self, outline: Outline, function_names: set[str]) -> Iterator[Written]:
        """The values that a module hands on, of those that may be a function."""
        stores: list[Store | ItemStore] = [*outline.stores, *outline.item_stores]
        pending = [(store.value, store.target.scope, store.target.start) for store in stores]
        pending += [(entry.expression, entry.scope, NEVER) for entry in outline.table_entries]
        for scope in outline.scopes:
            pending += [(result, scope, NEVER) for result in scope.returns]
            for site in scope.calls:
                if type(self._handovers.callees[site]) is not External or last_name(site.expression) in _KEEP_ARGUMENTS:
                    pending += [(argument, site.scope, site.start) for argument in site.expression.all_arguments]
        for value, scope, place in pending:
            if type(value) is Display:
                pending += [(item, scope, place) for item in value.items]
            elif type(value) is Either:
                pending += [(option, scope, place) for option in value.options]
            elif type(value) is Lambda or (value.name if type(value) is Attribute else value) in function_names:
                yield Written(value, scope, place)
