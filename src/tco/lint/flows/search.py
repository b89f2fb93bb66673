"""Which functions a call may reach, where names alone don't prove it.

Functions flow through variables, attributes, containers, arguments and results. Each of those is a `ValueFlow`, and
becomes a node of the call graph: the search for cycles then follows each once, and only those that a call leads to.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from fnmatch import fnmatchcase

from tco.core.verdicts import Shape
from tco.lint.flows.arguments import Written, accepts, argument_at, arguments_for, call_shape, position_of
from tco.lint.flows.handovers import ContainerKey, Handovers
from tco.lint.flows.name_patterns import name_patterns
from tco.lint.flows.receivers import Container, Receivers
from tco.lint.flows.uses import CALLED, Reach, Use
from tco.lint.flows.value_flows import Destination, ValueFlow
from tco.lint.names.library import (
    BUILT_IN_METHODS,
    CHOOSERS,
    ITEM_GETTERS,
    PASSED_TO_ITEMS,
    SPECIAL_FALLBACKS,
    TEXT_METHODS,
    VIEWS,
    VISITOR_ENTRIES,
)
from tco.lint.names.meanings import ClassOrInstance, External, KnownFunction, Meaning, Module, Parameter, Variable
from tco.lint.names.members import Members
from tco.lint.names.resolver import Names
from tco.lint.names.visibility import visible
from tco.lint.source.outline import (
    ARGUMENT,
    CLASS,
    DEF,
    WILDCARD,
    Attribute,
    Call,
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
    Within,
    is_private,
    is_special,
)
from tco.lint.source.places import NEVER, Place

_MOST_MEANINGS = 3
"""The result of an unknown object's method is followed only if so few classes have a method of that name."""


class Flows:
    """Makes the flows of a project, each once."""

    def __init__(self, names: Names, members: Members, handovers: Handovers) -> None:
        self._names = names
        self._members = members
        self._handovers = handovers
        self._receivers = Receivers(names, members)
        self._flows: dict[Hashable, ValueFlow] = {}

    def held_by(self, expression: Expression, scope: Scope, place: Place, use: Use = CALLED) -> list[Destination]:
        """What calling the value of an expression may run."""
        found: list[Destination] = []
        pending = [(expression, scope, place, use)]
        for expression, scope, place, use in pending:
            if type(expression) is str:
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
                pending += [(item, scope, place, item_use) for item in expression.items]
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
        if holders := self._receivers.types(attribute.holder, scope, place):
            found: list[Destination] = []
            for holder in holders:
                if type(holder) is ClassOrInstance:
                    found.append(self._flow(self._member, holder, name, use))
                elif type(holder) is Module:
                    found.append(self._flow(self._global, holder, name, use))
            return found or None
        if name in ("__init__", "__new__"):  # Of a base class that is unknown.
            return []
        if is_private(name):
            owner = next((around for around in scope.outwards() if around.kind is CLASS), None)
            return [self._flow(self._member, ClassOrInstance(owner, True), name, use)] if owner else []
        # Most calls of `get` or `append` are to built-in objects. Those that aren't tend to be near the class.
        near = scope.outline if name in BUILT_IN_METHODS and name != scope.function.name else None
        return [self._flow(self._any_member, name, use, call and call_shape(call), near)]

    def accessors(self, site: Site[Attribute], accessors: dict[Scope, Scope]) -> list[Destination]:
        """Those of a property's `accessors`, by class, that an attribute may run."""
        name = site.expression.name
        holders = self._receivers.types(site.expression.holder, site.scope, site.start)
        if not holders:
            return [self._flow(self._all_accessors, name, accessors is self._members.getters.get(name))]
        instances = (holder for holder in holders if type(holder) is ClassOrInstance and holder.instance)
        owners = (owner for instance in instances for owner in self._members.definers_for(instance, name))
        return [accessors[owner] for owner in owners if owner in accessors]

    def special_methods(self, operand: Expression, method: str, scope: Scope, place: Place) -> list[Destination]:
        """What an operator or a built-in function may run by a special method, of `operand` or of what it holds."""
        wanted = [name for name in (method, *SPECIAL_FALLBACKS.get(method, ())) if name in self._members.definers]
        if not wanted:
            return []
        types = self._receivers.types(operand, scope, place)
        if types and not any(type(each) is Container for each in types):
            receivers = [each for each in types if type(each) is ClassOrInstance and each.instance]
            return [self._flow(self._member, each, name, CALLED) for each in receivers for name in wanted]
        if types and PASSED_TO_ITEMS.isdisjoint(wanted):
            return []
        caller = scope.function.name
        if caller in wanted or (caller in TEXT_METHODS and not TEXT_METHODS.isdisjoint(wanted)):
            return [self._flow(self._any_member, name, CALLED, None, None) for name in wanted]
        is_followed = scope.outline.mentions_tco or not PASSED_TO_ITEMS.isdisjoint(wanted)
        return [self._flow(self._any_member, name, CALLED, None, scope.outline) for name in wanted if is_followed]

    def tabled(self, call: Call, outline: Outline) -> ValueFlow:
        """The functions that fit a call, of those that the tables of a module's package hold."""
        return self._flow(self._tabled, self._names.modules.package_of(outline), call_shape(call))

    def callable_instances(self, call: Call, near: Outline | None) -> ValueFlow:
        """The `__call__` methods that fit a call, of one module or of all."""
        return self._flow(self._any_member, "__call__", Use(reach=Reach.HOME), call_shape(call), near)

    def visitor_methods(self, visitor: ClassOrInstance) -> list[Destination]:
        """What a base class from outside may call back."""
        visitor = ClassOrInstance(visitor.owner, True, exact=False)
        patterns = *sorted(VISITOR_ENTRIES), "visit_*"
        return [self._flow(self._matching, visitor, pattern, CALLED) for pattern in patterns]

    def passed_elsewhere(self, parameter: Parameter) -> ValueFlow:
        """What a parameter is given other than by the calls that are proved to reach its function."""
        return self._flow(self._passed_loosely, parameter, CALLED.handed_on())

    def _flow(self, find: Callable[..., Iterable[Destination]], *arguments: Hashable) -> ValueFlow:
        key = (find, arguments)
        flow = self._flows.get(key)
        if flow is None:
            flow = self._flows[key] = ValueFlow(find, arguments)
        return flow

    def _returned_by(
        self, call: Call, scope: Scope, place: Place, use: Use
    ) -> tuple[list[Destination], list[tuple[Expression, Use]]]:
        """What the result of a call may run, and the parts of the call that it may come from, each with its use."""
        written, arguments = call.callee, call.arguments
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
        elif arguments and name != "__new__":  # It may wrap a function, as `partial` and `cache` do.
            parts = [(arguments[0], use)]
        return [], parts

    def _has_few_meanings(self, callee: Expression) -> bool:
        return type(callee) is Attribute and 0 < len(self._members.definers.get(callee.name, ())) <= _MOST_MEANINGS

    def _all_held_by(self, written: Iterable[Written], use: Use) -> list[Destination]:
        return [held for expression, scope, place in written for held in self.held_by(expression, scope, place, use)]

    def _value(self, value: Meaning, use: Use) -> list[Destination]:
        if type(value) is KnownFunction:
            scopes = [value.scope, *[other.scope for other in self._handovers.registered.get(value.scope, ())]]
            return [self._flow(self._result, scope, use.result) if use.result else scope for scope in scopes]
        if type(value) is Parameter:
            return [self._flow(self._passed, value, use.passed())] if use.reach else []
        if type(value) is not ClassOrInstance:
            return []
        if value.instance:
            return [self._flow(self._member, value, "__call__", Use(0, use.result, Reach.HOME))]
        if use.result:
            return self._value(ClassOrInstance(value.owner, True, value.exact), use.result)
        return [self._flow(self._member, value, name, CALLED) for name in ("__new__", "__init__")]

    def _tabled(self, package: str, shape: Shape | None) -> list[Destination]:
        if shape:
            everything = self._flow(self._tabled, package, None).targets
            return [held for held in everything if type(held) is Scope and accepts(held.signature, shape, False)]
        outlines = (outline for outline in self._names.files if self._names.modules.package_of(outline) == package)
        entries = (entry for outline in outlines for entry in outline.table_entries)
        values = (self._names.evaluate(entry.expression, entry.scope, NEVER) for entry in entries)
        return list(dict.fromkeys(value.scope for value in values if type(value) is KnownFunction))

    def _result(self, function: Scope, use: Use) -> list[Destination]:
        """What a function returns. An argument that it hands back is left out, as that would mix up its callers."""
        results = (result for result in function.returns if result not in function.signature.positional)
        return self._all_held_by((Written(result, function, NEVER) for result in results), use)

    # Variables.

    def _named(self, name: str, scope: Scope, place: Place, use: Use) -> list[Destination]:
        holder, bindings = visible(name, scope, place)
        if holder is None:
            return self._value(self._names.evaluate(name, scope, place), use)
        found: list[Destination] = [self._flow(self._bound, holder, name, binding.place, use) for binding in bindings]
        if use.items and (variable := Variable(holder, name)) in self._handovers.additions:
            found.append(self._flow(self._added, variable, use))
        return found

    def _bound(self, scope: Scope, name: str, place: Place, use: Use) -> list[Destination]:
        value = scope.bound_at(name, place)
        if value is ARGUMENT:
            return self._value(self._names.given(scope, name), use)
        if isinstance(value, Scope):
            if value.kind is DEF and not value.decorators and not use.result:  # Nearly always.
                return [value]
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

    def _added(self, container: ContainerKey, use: Use) -> list[Destination]:
        return self._all_held_by(self._handovers.additions.get(container, ()), use.entered())

    # Parameters.

    def _passed(self, parameter: Parameter, use: Use) -> list[Destination]:
        given = arguments_for(parameter, self._handovers.invocations.get(parameter.function, ()))
        return [self._flow(self._passed_loosely, parameter, use), *self._all_held_by(given, use)]

    def _passed_loosely(self, parameter: Parameter, use: Use) -> list[Destination]:
        function, name = parameter
        given = arguments_for(parameter, self._handovers.applications.get(function, ()))
        around = function.parent or function
        given += [
            Written(default.value, around, function.place) for default in function.defaults if default.name == name
        ]
        found = self._all_held_by(given, use)
        if function.owner and not is_special(function.name):
            position = position_of(function.signature, name, self._names.implicit_arguments(function))
            found.append(self._flow(self._passed_by_name, function.name, function.signature, position, name, use))
            for base in self._names.ancestry(function.owner)[1:]:  # A call of the method that it overrides.
                if base and function.name in base.bindings:
                    overridden = base.bindings[function.name][-1].value
                    invocations = self._handovers.invocations.get(overridden, ()) if type(overridden) is Scope else ()
                    found += self._all_held_by(arguments_for(parameter, invocations), use)
        return found

    def _passed_by_name(
        self, method: str, signature: Signature, position: int | None, name: str, use: Use
    ) -> list[Destination]:
        given = [
            Written(argument, site.scope, site.start)
            for site in self._handovers.method_calls.get(method, ())
            if (argument := argument_at(site.expression, position, name))
            and accepts(signature, call_shape(site.expression))
        ]
        return self._all_held_by(given, use)

    # Attributes.

    def _member(self, receiver: ClassOrInstance, name: str, use: Use) -> Iterator[Destination]:
        if name == "__class__":
            yield from self._value(receiver._replace(instance=False), use)
        for owner in self._members.definers_for(receiver, name):
            yield from self._in_body(owner, name, use)
        if name in self._members.stores:
            yield from self._held_by_stores(self._members.stores_for(receiver, name), use)
        if use.items and name in self._handovers.additions:
            yield self._flow(self._added, name, use)

    def _any_member(self, name: str, use: Use, shape: Shape | None, near: Outline | None) -> list[Destination]:
        if shape:
            unfiltered = self._flow(self._any_member, name, use, None, near).targets
            return [held for held in unfiltered if type(held) is not Scope or accepts(held.signature, shape)]
        owners = [owner for owner in self._members.definers.get(name, ()) if near is None or near is owner.outline]
        found = [target for owner in owners for target in self._in_body(owner, name, use)]
        # Where some class has a method of the name, it is taken to mean a method, and not a stored value.
        is_a_method = name in BUILT_IN_METHODS or any(type(target) is Scope for target in found)
        return [*found, self._flow(self._stored, name, use)] if use.reach and (use.items or not is_a_method) else found

    def _stored(self, name: str, use: Use) -> Iterator[Destination]:
        yield from self._held_by_stores(self._members.stores.get(name, ()), use)
        if use.items:
            yield from self._added(name, use)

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

    def _all_accessors(self, name: str, reading: bool) -> Iterable[Destination]:
        return (self._members.getters if reading else self._members.setters)[name].values()

    # Names that are computed.

    def _reflected(
        self, callee: str, arguments: tuple[Expression, ...], scope: Scope, place: Place, use: Use
    ) -> list[Destination] | None:
        """What a built-in that looks things up may give. None for any other function."""
        if callee == "builtins.globals":
            return [self._flow(self._matching, Module(self._names.modules.paths[scope.outline]), WILDCARD, use)]
        if callee == "builtins.type" and len(arguments) == 1:
            types = self._receivers.types(arguments[0], scope, place) or ()
            return [self._flow(self._member, kind, "__class__", use) for kind in types if type(kind) is ClassOrInstance]
        if callee == "operator.methodcaller" and arguments:
            patterns = name_patterns(arguments[0], scope, place)
            return [self._flow(self._matching, None, pattern, use) for pattern in patterns]
        if not callee.endswith(("builtins.getattr", ".__getattribute__")) or len(arguments) < 2:
            return None
        subject, name, *_ = arguments
        known = self._receivers.types(subject, scope, place)
        holders = [holder for holder in known if type(holder) in (ClassOrInstance, Module)] if known else [None]
        patterns = name_patterns(name, scope, place)
        return [self._flow(self._matching, holder, pattern, use) for holder in holders for pattern in patterns]

    def _matching(self, holder: ClassOrInstance | Module | None, pattern: str, use: Use) -> Iterator[Destination]:
        """The attributes whose names fit a pattern.

        A name that may be anything is taken for a method's, and only of an object whose class is known.
        """
        if type(holder) is Module:
            outline = self._names.modules.outlines[holder.path]
            names = list(outline.top.bindings) if outline else []
            yield from (self._flow(self._global, holder, name, use) for name in names if fnmatchcase(name, pattern))
        elif type(holder) is ClassOrInstance and WILDCARD not in pattern:
            yield self._flow(self._member, holder, pattern, use)
        elif type(holder) is ClassOrInstance:
            relatives = () if holder.exact else self._members.relatives(holder.owner)
            for owner in (*filter(None, self._names.ancestry(holder.owner)), *relatives):
                for name in owner.bindings:
                    if fnmatchcase(name, pattern) and not is_special(name):
                        yield from self._in_body(owner, name, use)
        elif pattern.strip(WILDCARD + "_"):
            names = [pattern]
            if WILDCARD in pattern:
                names = [name for name in self._members.definers if fnmatchcase(name, pattern)]
            yield from (self._flow(self._any_member, name, use, None, None) for name in names)
