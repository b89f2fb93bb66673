"""Guess what a call reaches when no flow explains it, as when its callee comes from a registry or a factory.

The candidates are the functions that the call's package hands around as values, and the methods of the caller's class
that nothing calls by name. One is taken if it looks like the call.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tco.core.verdicts import Shape
from tco.lint.flows.arguments import Written, argument_names, call_shape, fits, has_same_names
from tco.lint.flows.handovers import Handovers
from tco.lint.flows.value_flows import Destination, FlowMaker, ValueFlow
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
_MOST_OWN_LINKS = 64
"""Past this many callees, calls share a node. A link from each to each would take quadratic time."""
_COMPOUND = {Attribute, Display, Either, Lambda}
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
        self._flow = FlowMaker().flow
        self._loose: dict[Outline, _LooseFunctions] = {}
        self._unnamed: dict[Scope, list[Scope]] = {}
        self._named_attributes: dict[Outline, set[str]] = {}

    def of(self, site: Site[Call], is_looked_up: bool) -> list[ValueFlow]:
        """The likely callees of a call. One that `is_looked_up` takes its callee from a container or another call."""
        call, shape, loose = site.expression, call_shape(site.expression), self._loose_around(site.scope.outline)
        found = [self._flow(self._with_same_names, loose, shape, argument_names(call))]
        if shape and is_looked_up and shape.positional >= _TELLING_COUNT:
            found.append(self._flow(self._with_same_count, loose, shape))
        return found

    def unnamed_methods(self, site: Site[Call]) -> list[Destination]:
        """The methods of the caller's class that suit a call, of those that only a table could reach."""
        caller, call = site.scope.function, site.expression
        if not caller.owner:
            return []
        passes_itself = call.arguments[:1] == (caller.first_parameter,)  # As in `handler(self, node)`.
        arguments = None if passes_itself else argument_names(call)
        methods = self._flow(self._unnamed_that_suit, caller.owner, call_shape(call), arguments)
        if len(methods.targets) > _MOST_OWN_LINKS:
            return [methods]
        return [method for method in methods.targets if method is not caller]  # That is more likely the way in.

    def _with_same_names(self, loose: _LooseFunctions, shape: Shape | None, arguments: tuple[str, ...]) -> list[Scope]:
        sharing_one = (
            function for argument in enumerate(arguments) for function in loose.by_parameter.get(argument, ())
        )
        alike = (
            function for function in sharing_one if has_same_names(arguments, function.scope.signature, function.filled)
        )
        return _that_fit(alike, shape)

    def _with_same_count(self, loose: _LooseFunctions, shape: Shape) -> list[Scope]:
        return _that_fit(loose.by_count.get(shape.positional, ()), shape)

    def _unnamed_that_suit(self, owner: Scope, shape: Shape | None, arguments: tuple[str, ...] | None) -> list[Scope]:
        """Those that fit as plain functions if there are no `arguments`, and else those that are alike once bound."""
        methods = self._unnamed_methods_of(owner)
        if arguments is None:
            return _that_fit(map(KnownFunction, methods), shape)
        alike = (method for method in methods if has_same_names(arguments, method.signature, filled=1))
        return _that_fit((KnownFunction(method, filled=1) for method in alike), shape)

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
                for argument in site.expression.all_arguments:
                    may_be_one = argument in function_names if type(argument) is str else type(argument) in _COMPOUND
                    if may_be_one and self._keeps_arguments(site):
                        pending.append((argument, site.scope, site.start))
        for value, scope, place in pending:
            if type(value) is Display:
                pending += [(item, scope, place) for item in value.items]
            elif type(value) is Either:
                pending += [(option, scope, place) for option in value.options]
            elif type(value) is Lambda or (value.name if type(value) is Attribute else value) in function_names:
                yield Written(value, scope, place)

    def _keeps_arguments(self, site: Site[Call]) -> bool:
        return type(self._handovers.callees[site]) is not External or last_name(site.expression) in _KEEP_ARGUMENTS


def _that_fit(functions: Iterable[KnownFunction], shape: Shape | None) -> list[Scope]:
    fitting = (function.scope for function in functions if fits(function.scope.signature, shape, function.filled))
    return list(dict.fromkeys(fitting))
