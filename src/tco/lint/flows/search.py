"""Which functions a call may reach, where names alone don't prove it.

Functions flow through variables, attributes, containers, arguments and results. Each of those is a `ValueFlow`, and
becomes a node of the call graph: the search for cycles then follows each once, and only those that a call leads to.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from tco.core.verdicts import Shape
from tco.lint.flows.arguments import (
    Written,
    argument_at,
    argument_names,
    arguments_for,
    call_shape,
    fits_method,
    has_same_names,
    position_of,
)
from tco.lint.flows.handovers import Handovers
from tco.lint.flows.receivers import Container, Receivers, instances_among
from tco.lint.flows.reflection import lookup_by
from tco.lint.flows.uses import CALLED, Reach, Use
from tco.lint.flows.value_flows import Destination, FlowMaker, ValueFlow
from tco.lint.names.library import (
    BUILT_IN_METHODS,
    CHOOSERS,
    ITEM_GETTERS,
    SPECIAL_FALLBACKS,
    VIEWS,
    VISITOR_ENTRIES,
    Slot,
)
from tco.lint.names.meanings import ClassOrInstance, External, KnownFunction, Meaning, Module, Parameter, Variable
from tco.lint.names.members import Members
from tco.lint.names.neighbourhoods import Neighbourhood
from tco.lint.names.resolver import Names
from tco.lint.names.visibility import visible
from tco.lint.source.outline import (
    ARGUMENT,
    CLASS,
    DEF,
    WILDCARD,
    Attribute,
    Call,
    Constant,
    Display,
    Either,
    Expression,
    Import,
    Item,
    Lambda,
    Outline,
    Scope,
    Signature,
    Site,
    Store,
    Text,
    Within,
    is_private,
    is_special,
)
from tco.lint.source.places import NEVER, Place

_PLAIN_DATA = {Constant, Text}
_MOST_MEANINGS = 3
"""The result of an unknown object's method is followed only if so few classes have a method of that name."""


class Flows:
    """Searches backwards from a call, for the functions that flow to it."""

    def __init__(self, names: Names, members: Members, handovers: Handovers) -> None:
        self._names = names
        self._members = members
        self._handovers = handovers
        self.receivers = Receivers(names, members)
        self._flow = FlowMaker().flow

    def held_by(self, expression: Expression, scope: Scope, place: Place, use: Use = CALLED) -> list[Destination]:
        """What calling the value of an expression may run."""
        found: list[Destination] = []
        pending = [(expression, scope, place, use)]
        for expression, scope, place, use in pending:
            if not use.is_call and (known := self._known_instances(expression, scope, place, use)) is not None:
                found += [target for instance in known for target in self.method_of(instance, use.method)]
            elif type(expression) is str:
                found += self._named(expression, scope, place, use)
            elif type(expression) is Attribute:
                found += self.attribute(expression, scope, place, use) or ()
            elif type(expression) is Call:
                targets, parts = self._returned_by(expression, scope, place, use)
                found += targets
                pending += [(part, scope, place, its_use) for part, its_use in parts]
            elif type(expression) is Item:
                pending.append((expression.container, scope, place, use.indexed()))
            elif type(expression) is Either:
                pending += [(option, scope, place, use) for option in expression.options]
            elif type(expression) is Display and use.items:
                item_use = use.entered()
                pending += [
                    (item, scope, place, item_use) for item in expression.items if type(item) not in _PLAIN_DATA
                ]
            elif type(expression) is Lambda:
                found += self._value(self._names.defined(expression.function), use)
            elif type(expression) is Within:
                pending.append((expression.expression, expression.scope, place or scope.place, use))
        return found

    def attribute(
        self, attribute: Attribute, scope: Scope, place: Place, use: Use = CALLED, call: Call | None = None
    ) -> list[Destination] | None:
        """What calling an attribute may run, as in `call`. None if its object is known to be from outside."""
        name = attribute.name
        if holders := self.receivers.types(attribute.holder, scope, place):
            found: list[Destination] = []
            for holder in holders:
                if type(holder) is ClassOrInstance:
                    found.append(self._flow(self._member, holder, name, use))
                elif type(holder) is Module:
                    found.append(self._flow(self._global, holder, name, use))
            return found or None
        if name in ("__init__", "__new__") or not self._members.is_known(name):  # It is of an unknown class or base.
            return []
        if is_private(name):
            owner = next((around for around in scope.outwards() if around.kind is CLASS), None)
            return [self._flow(self._member, ClassOrInstance(owner, True), name, use)] if owner else []
        shape, near = call and call_shape(call), self._names.neighbourhoods.of(scope.outline)
        if use.is_call and (name not in BUILT_IN_METHODS or name == scope.function.name):
            return [self._flow(self._any_member, name, use, shape, near)]
        # Most calls of `get` or `read` are to built-in objects. Others tend to be near the class, or to look like it.
        found = [self._flow(self._any_member, name, use, shape, frozenset([scope.outline]))]
        if call and call.arguments:
            found.append(
                self._flow(self._alike, self._flow(self._any_member, name, use, shape, near), argument_names(call))
            )
        return found

    def accessors(self, site: Site[Attribute], accessors: dict[Scope, Scope]) -> list[Destination]:
        """Those of a property's `accessors`, by class, that an attribute may run."""
        name = site.expression.name
        holders = self.receivers.types(site.expression.holder, site.scope, site.start)
        if not holders:
            near = self._names.neighbourhoods.of(site.scope.outline)
            return [self._flow(self._all_accessors, name, accessors is self._members.getters.get(name), near)]
        instances = (holder for holder in holders if type(holder) is ClassOrInstance and holder.instance)
        owners = (owner for instance in instances for owner in self._members.definers_for(instance, name))
        return [accessors[owner] for owner in owners if owner in accessors]

    def method_of(self, instance: ClassOrInstance, method: str) -> list[Destination]:
        """An instance's method, and the special ones that Python turns to if its class may lack that."""
        found: list[Destination] = []
        for name in (method, *SPECIAL_FALLBACKS.get(method, ())):
            if name in self._members.definers:
                found.append(self._flow(self._member, instance, name, CALLED))
                if type(self._names.attribute(instance, name)) is KnownFunction:
                    break
        return found

    def any_method(self, name: str, outline: Outline) -> ValueFlow:
        """The methods of one name in a module."""
        return self._flow(self._any_member, name, CALLED, None, frozenset([outline]))

    def callable_instances(self, call: Call, near: Neighbourhood) -> ValueFlow:
        """The `__call__` methods that fit a call."""
        return self._flow(self._any_member, "__call__", Use(reach=Reach.HOME), call_shape(call), near)

    def visitor_methods(self, visitor: ClassOrInstance) -> list[Destination]:
        """What a base class from outside may call back."""
        visitor = ClassOrInstance(visitor.owner, True, exact=False)
        patterns = *sorted(VISITOR_ENTRIES), "visit_*"
        return [self._flow(self._matching, visitor, pattern, CALLED) for pattern in patterns]

    def passed_elsewhere(self, parameter: Parameter) -> ValueFlow:
        """What a parameter is given other than by the calls that are proved to reach its function."""
        return self._flow(self._passed_loosely, parameter, CALLED.handed_on())

    def _known_instances(
        self, expression: Expression, scope: Scope, place: Place, use: Use
    ) -> list[ClassOrInstance] | None:
        """The instances that a variable or attribute gives for a use, if its type is known."""
        if use.result or (type(expression) is not str and type(expression) is not Attribute):
            return None
        types = self.receivers.types(expression, scope, place)
        if types and use.items:
            containers = tuple(kind for kind in types if type(kind) is Container)
            return instances_among(containers, with_items=True) if containers else []
        return instances_among(types, with_items=False)

    def _returned_by(
        self, call: Call, scope: Scope, place: Place, use: Use
    ) -> tuple[list[Destination], list[tuple[Expression, Use]]]:
        """What the result of a call may run, and the parts of the call that it may come from, each with its use."""
        written, arguments = call.callee, call.arguments
        if type(written) is Attribute and written.name == "__subclasses__" and use.items:
            kinds = self.receivers.types(written.holder, scope, place) or ()
            bases = [kind._replace(exact=False) for kind in kinds if type(kind) is ClassOrInstance]
            return [target for base in bases for target in self._value(base, use.entered())], []
        callee = self._names.evaluate(written, scope, place)
        parts: list[tuple[Expression, Use]] = []
        if type(callee) is not External:
            if callee is None and type(written) is Attribute:
                if written.name in ITEM_GETTERS:
                    parts = [(written.holder, use.indexed()), *[(default, use) for default in arguments[1:]]]
                elif written.name in VIEWS:
                    parts = [(written.holder, use)]
            is_curried = use.result and use.result.result
            if not is_curried and (callee or self._has_few_meanings(written)):
                parts.append((written, use.of_callee()))
            return [], parts
        looked_up = self._reflected(callee.name, arguments, scope, place, use)
        if looked_up is not None:
            return looked_up, [(default, use) for default in arguments[2:]]
        name = callee.name.rpartition(".")[2]
        if name in CHOOSERS:
            parts = [(argument, use.indexed()) for argument in call.all_arguments]
        elif use.items and not name.startswith("partial"):
            parts = [(argument, use) for argument in call.all_arguments]
        elif arguments and name != "__new__" and use.is_call:  # It may wrap a function, as `partial` and `cache` do.
            parts = [(arguments[0], use)]
        return [], parts

    def _has_few_meanings(self, callee: Expression) -> bool:
        return type(callee) is Attribute and 0 < len(self._members.definers.get(callee.name, ())) <= _MOST_MEANINGS

    def _all_held_by(self, written: Iterable[Written], use: Use) -> list[Destination]:
        return [held for expression, scope, place in written for held in self.held_by(expression, scope, place, use)]

    def _value(self, value: Meaning, use: Use) -> list[Destination]:
        if type(value) is KnownFunction and use.is_call:
            scopes = [value.scope, *[other.scope for other in self._handovers.registered.get(value.scope, ())]]
            return [self._flow(self._result, scope, use.result) if use.result else scope for scope in scopes]
        if type(value) is Parameter:
            return [self._flow(self._passed, value, use.passed())] if use.reach else []
        if type(value) is not ClassOrInstance:
            return []
        if not use.is_call:
            return self.method_of(value, use.method) if value.instance and not use.items else []
        if value.instance:
            return [self._flow(self._member, value, "__call__", Use(0, use.result, Reach.HOME))]
        if use.result:
            return self._value(ClassOrInstance(value.owner, True, value.exact), use.result)
        return [self._flow(self._member, value, name, CALLED) for name in ("__new__", "__init__")]

    def _result(self, function: Scope, use: Use) -> list[Destination]:
        """What a function returns. An argument that it hands back is left out, as that would mix up its callers."""
        results = (result for result in function.returns if result not in function.signature.positional)
        return self._all_held_by((Written(result, function, NEVER) for result in results), use)

    # Variables.

    def _named(self, name: str, scope: Scope, place: Place, use: Use) -> list[Destination]:
        holder, bindings = visible(name, scope, place)
        if holder is None:
            return self._value(self._names.evaluate(name, scope, place), use)
        found: list[Destination] = [
            self._flow(self._bound, holder, name, binding.place, use)
            for binding in bindings
            if type(binding.value) not in _PLAIN_DATA or (binding.value is ARGUMENT and (use.reach or holder.owner))
        ]
        if use.items and (variable := Variable(holder, name)) in self._handovers.additions:
            found.append(self._flow(self._added, variable, use))
        return found

    def _bound(self, scope: Scope, name: str, place: Place, use: Use) -> list[Destination]:
        value = scope.bound_at(name, place)
        if value is ARGUMENT:
            return self._value(self._names.given(scope, name), use)
        if isinstance(value, Scope):
            if value.kind is DEF and not value.decorators and not use.result:  # Nearly always.
                return [value] if use.is_call else []
            if value is self._members.getters.get(name, {}).get(scope):
                return [self._flow(self._result, value, use)]
            return self._value(self._names.defined(value), use)
        if not isinstance(value, Import):
            return self.held_by(value, scope, place, use)
        home = self._names.home(scope.outline, value)
        return self._named(home.name, home.holder, NEVER, use) if home else []

    def _global(self, module: Module, name: str, use: Use) -> list[Destination]:
        outline = self._names.modules.outlines[module.path]
        return self._named(name, outline.top, NEVER, use) if outline else []

    def _added(self, container: Variable, use: Use) -> list[Destination]:
        return self._all_held_by(self._handovers.additions.get(container, ()), use.entered())

    # Parameters.

    def _passed(self, parameter: Parameter, use: Use) -> list[Destination]:
        given = arguments_for(parameter, self._handovers.invocations.get(parameter.function, ()))
        return self._passed_loosely(parameter, use) + self._all_held_by(given, use)

    def _passed_loosely(self, parameter: Parameter, use: Use) -> list[Destination]:
        function, name = parameter
        given = arguments_for(parameter, self._handovers.applications.get(function, ()))
        around = function.parent or function
        given += [
            Written(default.value, around, function.place) for default in function.defaults if default.name == name
        ]
        found = self._all_held_by(given, use)
        if function.owner and not is_special(function.name):
            slot = Slot(position_of(function.signature, name, self._names.implicit_arguments(function)), name)
            near = self._names.neighbourhoods.of(function.outline)
            found.append(self._flow(self._passed_by_name, function.name, function.signature, slot, use, near))
            for base in self._names.ancestry(function.owner)[1:]:  # A call of the method that it overrides.
                if base and function.name in base.bindings:
                    overridden = base.bindings[function.name][-1].value
                    invocations = self._handovers.invocations.get(overridden, ()) if type(overridden) is Scope else ()
                    found += self._all_held_by(arguments_for(parameter, invocations), use)
        return found

    def _passed_by_name(
        self, method: str, signature: Signature, slot: Slot, use: Use, near: Neighbourhood
    ) -> list[Destination]:
        given = [
            Written(argument, site.scope, site.start)
            for site in self._handovers.method_calls.get(method, ())
            if site.scope.outline in near
            and (argument := argument_at(site.expression, *slot))
            and fits_method(signature, call_shape(site.expression))
        ]
        return self._all_held_by(given, use)

    # Attributes.

    def _member(self, receiver: ClassOrInstance, name: str, use: Use) -> Iterator[Destination]:
        if name == "__dict__" and use.items and not receiver.instance:
            yield self._flow(self._matching, receiver, WILDCARD, use)
        if name == "__class__":
            yield from self._value(receiver._replace(instance=False), use)
        for owner in self._members.definers_for(receiver, name):
            yield from self._in_body(owner, name, use)
        if name in self._members.stores:
            yield from self._held_by_stores(self._members.stores_for(receiver, name), use)
        if use.items and name in self._handovers.additions:
            yield self._flow(self._added_to_attribute, name, use, self._names.neighbourhoods.of(receiver.owner.outline))

    def _any_member(self, name: str, use: Use, shape: Shape | None, near: Neighbourhood) -> list[Destination]:
        if shape:
            unfiltered = self._flow(self._any_member, name, use, None, near).targets
            return [held for held in unfiltered if type(held) is not Scope or fits_method(held.signature, shape)]
        owners = [owner for owner in self._members.definers.get(name, ()) if owner.outline in near]
        found = [target for owner in owners for target in self._in_body(owner, name, use)]
        # Where some class has a method of the name, it is taken to mean a method, and not a stored value.
        is_a_method = name in BUILT_IN_METHODS or any(type(target) is Scope for target in found)
        if use.reach and (use.items or not is_a_method):
            stores = [store for store in self._members.stores.get(name, ()) if store.target.scope.outline in near]
            found += self._held_by_stores(stores, use)
            if use.items and name in self._handovers.additions:
                found.append(self._flow(self._added_to_attribute, name, use, near))
        return found

    def _alike(self, methods: ValueFlow, arguments: tuple[str, ...]) -> list[Destination]:
        return [
            held for held in methods.targets if type(held) is Scope and has_same_names(arguments, held.signature, 1)
        ]

    def _added_to_attribute(self, name: str, use: Use, near: Neighbourhood) -> list[Destination]:
        added = [item for item in self._handovers.additions[name] if item.scope.outline in near]
        return self._all_held_by(added, use.entered())

    def _held_by_stores(self, stores: Iterable[Store], use: Use) -> list[Destination]:
        stored = (Written(store.value, store.target.scope, store.target.start) for store in stores)
        return self._all_held_by(stored, use.handed_on())

    def _in_body(self, owner: Scope, name: str, use: Use) -> Iterator[Destination]:
        """What a class's body binds to a name or, for a field of a data class, what its constructor is given."""
        for binding in owner.bindings.get(name, ()):
            if type(binding.value) is Scope:
                yield from self._bound(owner, name, binding.place, use)
            else:
                yield self._flow(self._bound, owner, name, binding.place, use)
        if use.items and (variable := Variable(owner, name)) in self._handovers.additions:
            yield self._flow(self._added, variable, use)
        if use.reach and name in owner.annotations:
            position = list(owner.annotations).index(name)
            for site, _ in self._handovers.invocations.get(owner, ()):
                if argument := argument_at(site.expression, position, name):
                    yield from self.held_by(argument, site.scope, site.start, use.handed_on())

    def _all_accessors(self, name: str, reading: bool, near: Neighbourhood) -> list[Destination]:
        accessors = (self._members.getters if reading else self._members.setters)[name]
        return [accessor for owner, accessor in accessors.items() if owner.outline in near]

    # Names that are computed.

    def _reflected(
        self, callee: str, arguments: tuple[Expression, ...], scope: Scope, place: Place, use: Use
    ) -> list[Destination] | None:
        """What a library function that looks things up may give. None for any other function."""
        if callee == "builtins.globals":
            return [self._flow(self._matching, Module(self._names.modules.paths[scope.outline]), WILDCARD, use)]
        if not (lookup := lookup_by(callee, arguments, scope, place)):
            return None
        holders = self.receivers.types(lookup.subject, scope, place)
        if not holders:
            near = self._names.neighbourhoods.of(scope.outline)
            return [self._flow(self._any_matching, pattern, use, near) for pattern in lookup.patterns]
        known = [holder for holder in holders if type(holder) in (ClassOrInstance, Module)]
        return [self._flow(self._matching, holder, pattern, use) for holder in known for pattern in lookup.patterns]

    def _matching(self, holder: ClassOrInstance | Module, pattern: str, use: Use) -> Iterator[Destination]:
        """The attributes of an object whose names fit a pattern. A name that is computed is taken for a method's."""
        if isinstance(holder, Module):
            outline = self._names.modules.outlines[holder.path]
            names = list(outline.top.bindings) if outline else []
            yield from (self._flow(self._global, holder, name, use) for name in names if fnmatchcase(name, pattern))
        elif WILDCARD not in pattern:
            yield self._flow(self._member, holder, pattern, use)
        else:
            near = self._names.neighbourhoods.of(holder.owner.outline)
            relatives = (
                [] if holder.exact else [kin for kin in self._members.relatives(holder.owner) if kin.outline in near]
            )
            for owner in (*filter(None, self._names.ancestry(holder.owner)), *relatives):
                for name in owner.bindings:
                    if fnmatchcase(name, pattern) and not is_special(name):
                        yield from self._in_body(owner, name, use)

    def _any_matching(self, pattern: str, use: Use, near: Neighbourhood) -> list[Destination]:
        """The attributes of any class whose names fit a pattern, unless every name would."""
        names = [pattern]
        if WILDCARD in pattern:
            names = list(self._members.definers) if pattern.strip(WILDCARD + "_") else []
            names = [name for name in names if fnmatchcase(name, pattern)]
        return [self._flow(self._any_member, name, use, None, near) for name in names]
