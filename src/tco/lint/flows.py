"""Which functions a call may reach, where names alone don't prove it.

Functions flow through variables, attributes, containers, arguments and results. Each of those is a `ValueFlow`, and
becomes a node of the call graph: the search for cycles then follows each once, and only those that a call leads to.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from fnmatch import fnmatchcase

from tco.core.verdicts import Shape
from tco.lint.arguments import Invocation, Written, accepts, argument_at, arguments_for, call_shape, position_of
from tco.lint.library import (
    BUILT_IN_METHODS,
    CHOOSERS,
    ITEM_GETTERS,
    PASSED_TO_ITEMS,
    SPECIAL_FALLBACKS,
    TEXT_METHODS,
    VIEWS,
    VISITOR_ENTRIES,
)
from tco.lint.meanings import ClassOrInstance, External, KnownFunction, Meaning, Module, Parameter
from tco.lint.members import Members
from tco.lint.name_patterns import name_patterns
from tco.lint.names import Names
from tco.lint.receivers import Container, Receivers
from tco.lint.scopes import (
    ARGUMENT,
    ATTRIBUTE,
    CALL,
    CONSTANT,
    DISPLAY,
    EITHER,
    ITEM,
    LAMBDA,
    NEVER,
    TEXT,
    WILDCARD,
    WITHIN,
    Expression,
    Import,
    Outline,
    Scope,
    Signature,
    SourcePlace,
    SourceSite,
    is_private,
    is_special,
)
from tco.lint.uses import CALLED, Reach, Use
from tco.lint.value_flows import Destination, ValueFlow
from tco.lint.visibility import visible

_PLAIN_VALUES = (TEXT, CONSTANT)
_MOST_MEANINGS = 3
"""The result of an unknown object's method is followed only if so few classes have a method of that name."""


class Flows:
    """The public attributes are filled in by the caller, before any `ValueFlow` is followed."""

    def __init__(self, names: Names, members: Members) -> None:
        self._names = names
        self._members = members
        self._receivers = Receivers(names, members)
        self._flows: dict[Hashable, ValueFlow] = {}
        self.invocations: dict[Scope, list[Invocation]] = defaultdict(list)
        """For each function or class, the calls that are proved to reach it."""
        self.method_calls: dict[str, list[SourceSite]] = defaultdict(list)
        """By name, the calls of a method of an object whose class isn't proved."""
        self.handovers: dict[Scope, list[Invocation]] = defaultdict(list)
        """For each function, its uses as a decorator or in a `partial`, which give it arguments too."""
        self.registered: dict[Scope, list[KnownFunction]] = defaultdict(list)
        """For each function under `singledispatch`, the others that it stands for."""
        self._additions: dict[Hashable, list[Written]] = defaultdict(list)

    def note_addition(
        self, container: Expression, items: Iterable[Expression], scope: Scope, place: SourcePlace
    ) -> None:
        """Note that `items` are put in a container."""
        while container[0] is ITEM or (container[0] is CALL and container[1][0] is ATTRIBUTE):
            container = container[1] if container[0] is ITEM else container[1][1]
        if type(container) is str:
            key: Hashable = self._variable_key(container, scope, place)
        elif container[0] is ATTRIBUTE:
            key = container[2]
        else:
            return
        self._additions[key] += [(item, scope, place) for item in items]

    def held_by(self, expression: Expression, scope: Scope, place: SourcePlace, use: Use = CALLED) -> list[Destination]:
        """What calling the value of an expression may run."""
        found: list[Destination] = []
        pending = [(expression, scope, place, use)]
        for expression, scope, place, use in pending:
            form = expression[0]
            if type(expression) is str:
                found += self._named(expression, scope, place, use)
            elif form is ATTRIBUTE:
                found += self.attribute(expression[1], expression[2], scope, place, use) or ()
            elif form is LAMBDA:
                found += self._value(self._names.defined(expression[1]), use)
            elif form is ITEM:
                pending.append((expression[1], scope, place, use.indexed()))
            elif form is EITHER or (form is DISPLAY and use.items):
                inner = use if form is EITHER else use.entered()
                pending += [(each, scope, place, inner) for each in expression[1] if each[0] not in _PLAIN_VALUES]
            elif form is WITHIN:
                pending.append((expression[2], expression[1], place or scope.place, use))
            elif form is CALL:
                found += self._returned_by(expression, scope, place, use, pending)
        return found

    def attribute(
        self,
        holder: Expression,
        name: str,
        scope: Scope,
        place: SourcePlace,
        use: Use = CALLED,
        call: Expression | None = None,
    ) -> list[Destination] | None:
        """What calling an attribute may run, as in `call`. None if its object is known to be from outside."""
        types = self._receivers.types(holder, scope, place)
        if types:
            found: list[Destination] = []
            for each in types:
                if type(each) is ClassOrInstance:
                    found.append(self._flow(self._member, each, name, use))
                elif type(each) is Module:
                    found.append(self._flow(self._global, each, name, use))
            return found or None
        if name in ("__init__", "__new__"):  # Of a base class that is unknown.
            return []
        if is_private(name):
            owner = next((each for each in scope.outwards() if each.kind == "class"), None)
            return [self._flow(self._member, ClassOrInstance(owner, True), name, use)] if owner else []
        # Most calls of `get` or `append` are to built-in objects. Those that aren't tend to be near the class.
        near = scope.outline if name in BUILT_IN_METHODS and name != scope.function.name else None
        return [self._flow(self._any_member, name, use, call and call_shape(call), near)]

    def accessors(self, site: SourceSite, accessors: dict[Scope, Scope]) -> list[Destination]:
        """Those of a property's `accessors`, by class, that an attribute may run."""
        scope, (_, holder, name), start, _ = site
        types = self._receivers.types(holder, scope, start)
        if not types:
            return [self._flow(self._all_accessors, name, accessors is self._members.getters.get(name))]
        receivers = (each for each in types if type(each) is ClassOrInstance and each.instance)
        return [accessors[o] for each in receivers for o in self._members.definers_for(each, name) if o in accessors]

    def special_methods(self, operand: Expression, method: str, scope: Scope, place: SourcePlace) -> list[Destination]:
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

    def tabled(self, call: Expression, outline: Outline) -> ValueFlow:
        """The functions that fit a call, of those that the tables of a module's package hold."""
        return self._flow(self._tabled, self._names.modules.package_of(outline), call_shape(call))

    def callable_instances(self, call: Expression, near: Outline | None) -> ValueFlow:
        """The `__call__` methods that fit a call, of one module or of all."""
        return self._flow(self._any_member, "__call__", Use(reach=Reach.HOME), call_shape(call), near)

    def visitor_methods(self, visitor: ClassOrInstance) -> list[Destination]:
        """What a base class from outside may call back."""
        visitor = ClassOrInstance(visitor.owner, True, exact=False)
        return [self._flow(self._matching, visitor, each, CALLED) for each in (*sorted(VISITOR_ENTRIES), "visit_*")]

    def passed_elsewhere(self, parameter: Parameter) -> ValueFlow:
        """What a parameter is given other than by the calls in `invocations`."""
        return self._flow(self._passed_loosely, parameter, CALLED.handed_on())

    def _flow(self, find: Callable[..., Iterable[Destination]], *arguments: Hashable) -> ValueFlow:
        key = (find, arguments)
        flow = self._flows.get(key)
        if flow is None:
            flow = self._flows[key] = ValueFlow(find, arguments)
        return flow

    def _returned_by(
        self,
        call: Expression,
        scope: Scope,
        place: SourcePlace,
        use: Use,
        pending: list[tuple[Expression, Scope, SourcePlace, Use]],
    ) -> list[Destination]:
        """What the result of a call may run, apart from what the expressions that this adds to `pending` do."""
        _, written, arguments, keywords = call
        callee = self._names.evaluate(written, scope, place)
        if type(callee) is not External:
            if callee is None and written[0] is ATTRIBUTE and written[2] in ITEM_GETTERS:
                pending.append((written[1], scope, place, use.indexed()))
                pending += [(default, scope, place, use) for default in arguments[1:]]
            elif callee is None and written[0] is ATTRIBUTE and written[2] in VIEWS:
                pending.append((written[1], scope, place, use))
            is_curried = use.result and use.result.result
            if not is_curried and (callee or self._has_few_meanings(written)):
                pending.append((written, scope, place, use.of_callee()))
            return []
        looked_up = self._reflected(callee.name, arguments, scope, place, use)
        name = callee.name.rpartition(".")[2]
        if looked_up is not None:
            pending += [(default, scope, place, use) for default in arguments[2:]]
        elif name in CHOOSERS or (use.items and not name.startswith("partial")):
            inner = use.indexed() if name in CHOOSERS else use
            pending += [(each, scope, place, inner) for each in (*arguments, *[each for _, each in keywords])]
        elif arguments and name != "__new__":  # It may wrap a function, as `partial` and `cache` do.
            pending.append((arguments[0], scope, place, use))
        return looked_up or []

    def _has_few_meanings(self, callee: Expression) -> bool:
        return callee[0] is ATTRIBUTE and 0 < len(self._members.definers.get(callee[2], ())) <= _MOST_MEANINGS

    def _all_held_by(self, written: Iterable[Written], use: Use) -> list[Destination]:
        return [each for expression, scope, place in written for each in self.held_by(expression, scope, place, use)]

    def _value(self, value: Meaning, use: Use) -> list[Destination]:
        if type(value) is KnownFunction:
            scopes = [value.scope, *[each.scope for each in self.registered.get(value.scope, ())]]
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
            return [each for each in everything if type(each) is Scope and accepts(each.signature, shape, False)]
        outlines = (each for each in self._names.files if self._names.modules.package_of(each) == package)
        values = (self._names.evaluate(item, scope, NEVER) for each in outlines for scope, item in each.table_entries)
        return list(dict.fromkeys(each.scope for each in values if type(each) is KnownFunction))

    def _result(self, function: Scope, use: Use) -> list[Destination]:
        """Not an argument that it hands back, as that would mix up all its callers' values."""
        returned = (each for each in function.returns if each not in function.signature.positional)
        return self._all_held_by(((each, function, NEVER) for each in returned), use)

    # Variables.

    def _named(self, name: str, scope: Scope, place: SourcePlace, use: Use) -> list[Destination]:
        holder, bindings = visible(name, scope, place)
        if holder is None:
            return self._value(self._names.evaluate(name, scope, place), use)
        found: list[Destination] = [self._flow(self._bound, holder, name, binding[0], use) for binding in bindings]
        if use.items and (holder, name) in self._additions:
            found.append(self._flow(self._added, (holder, name), use))
        return found

    def _bound(self, scope: Scope, name: str, place: SourcePlace, use: Use) -> list[Destination]:
        what = scope.bound_at(name, place)
        if what is ARGUMENT:
            return self._value(self._names.given(scope, name), use)
        if type(what) is Scope:
            if what.kind == "def" and not what.decorators and not use.result:  # Nearly always.
                return [what]
            is_property = what is self._members.getters.get(name, {}).get(scope)
            return [self._flow(self._result, what, use)] if is_property else self._value(self._names.defined(what), use)
        if type(what) is not Import:
            return self.held_by(what, scope, place, use)
        home = self._names.home(scope.outline, what)
        return self._named(home[1], home[0], NEVER, use) if home else []

    def _global(self, module: Module, name: str, use: Use) -> list[Destination]:
        outline = self._names.modules.outlines[module.path]
        return self._named(name, outline.top, NEVER, use) if outline else []

    def _added(self, key: Hashable, use: Use) -> list[Destination]:
        return self._all_held_by(self._additions.get(key, ()), use.entered())

    def _variable_key(self, name: str, scope: Scope, place: SourcePlace) -> tuple[Scope | None, str]:
        holder, bindings = visible(name, scope, place)
        imported = bindings[0][2] if bindings else None
        return (self._names.home(scope.outline, imported) if type(imported) is Import else None) or (holder, name)

    # Parameters.

    def _passed(self, parameter: Parameter, use: Use) -> list[Destination]:
        given = arguments_for(parameter, self.invocations.get(parameter.function, ()))
        return [self._flow(self._passed_loosely, parameter, use), *self._all_held_by(given, use)]

    def _passed_loosely(self, parameter: Parameter, use: Use) -> list[Destination]:
        function, name = parameter
        given = arguments_for(parameter, self.handovers.get(function, ()))
        given += [
            (each, function.parent or function, function.place) for n, each in function.signature.defaults if n == name
        ]
        found = self._all_held_by(given, use)
        if function.owner and not is_special(function.name):
            signature = function.signature._replace(defaults=())
            position = position_of(signature, name, self._names.implicit_arguments(function))
            found.append(self._flow(self._passed_by_name, function.name, signature, position, name, use))
            for base in self._names.ancestry(function.owner)[1:]:  # A call of the method that it overrides.
                if base and function.name in base.bindings:
                    overridden = base.bindings[function.name][-1][2]
                    invocations = self.invocations.get(overridden, ()) if type(overridden) is Scope else ()
                    found += self._all_held_by(arguments_for(parameter, invocations), use)
        return found

    def _passed_by_name(
        self, method: str, signature: Signature, position: int, name: str, use: Use
    ) -> list[Destination]:
        given = ((argument_at(site[1], position, name), site) for site in self.method_calls.get(method, ()))
        fitting = [(each, site[0], site[2]) for each, site in given if each and accepts(signature, call_shape(site[1]))]
        return self._all_held_by(fitting, use)

    # Attributes.

    def _member(self, receiver: ClassOrInstance, name: str, use: Use) -> Iterator[Destination]:
        if name == "__class__":
            yield from self._value(receiver._replace(instance=False), use)
        for owner in self._members.definers_for(receiver, name):
            yield from self._in_body(owner, name, use)
        if name in self._members.stores:
            stores = self._members.stores_for(receiver, name)
            yield from self._all_held_by(((value, site[0], site[2]) for site, value, _ in stores), use.handed_on())
        if use.items and name in self._additions:
            yield self._flow(self._added, name, use)

    def _any_member(self, name: str, use: Use, shape: Shape | None, near: Outline | None) -> list[Destination]:
        if shape:
            unfiltered = self._flow(self._any_member, name, use, None, near).targets
            return [each for each in unfiltered if type(each) is not Scope or accepts(each.signature, shape)]
        owners = [owner for owner in self._members.definers.get(name, ()) if near is None or near is owner.outline]
        found = [target for owner in owners for target in self._in_body(owner, name, use)]
        # Where some class has a method of the name, it is taken to mean a method, and not a stored value.
        is_a_method = name in BUILT_IN_METHODS or any(type(each) is Scope for each in found)
        return [*found, self._flow(self._stored, name, use)] if use.reach and (use.items or not is_a_method) else found

    def _stored(self, name: str, use: Use) -> Iterator[Destination]:
        stores = self._members.stores.get(name, ())
        yield from self._all_held_by(((value, site[0], site[2]) for site, value, _ in stores), use.handed_on())
        if use.items:
            yield from self._added(name, use)

    def _in_body(self, owner: Scope, name: str, use: Use) -> Iterator[Destination]:
        """What a class's body binds to a name or, for a field of a data class, what its constructor is given."""
        for place, _, what in owner.bindings.get(name, ()):
            if type(what) is Scope:
                yield from self._bound(owner, name, place, use)
            else:
                yield self._flow(self._bound, owner, name, place, use)
        if use.items and (owner, name) in self._additions:
            yield self._flow(self._added, (owner, name), use)
        if use.reach and name in owner.annotations:
            position = list(owner.annotations).index(name)
            for site, _ in self.invocations.get(owner, ()):
                if argument := argument_at(site[1], position, name):
                    yield from self.held_by(argument, site[0], site[2], use.handed_on())

    def _all_accessors(self, name: str, reading: bool) -> Iterable[Destination]:
        return (self._members.getters if reading else self._members.setters)[name].values()

    # Names that are computed.

    def _reflected(
        self, callee: str, arguments: tuple[Expression, ...], scope: Scope, place: SourcePlace, use: Use
    ) -> list[Destination] | None:
        """What a built-in that looks things up may give. None for any other function."""
        if callee == "builtins.globals":
            return [self._flow(self._matching, Module(self._names.modules.paths[scope.outline]), WILDCARD, use)]
        if callee == "builtins.type" and len(arguments) == 1:
            types = self._receivers.types(arguments[0], scope, place)
            return [
                self._flow(self._member, each, "__class__", use)
                for each in types or ()
                if type(each) is ClassOrInstance
            ]
        if callee == "operator.methodcaller" and arguments:
            return [self._flow(self._matching, None, each, use) for each in name_patterns(arguments[0], scope, place)]
        if not callee.endswith(("builtins.getattr", ".__getattribute__")) or len(arguments) < 2:
            return None
        types = self._receivers.types(arguments[0], scope, place)
        holders = [each for each in types if type(each) in (ClassOrInstance, Module)] if types else [None]
        patterns = name_patterns(arguments[1], scope, place)
        return [self._flow(self._matching, holder, pattern, use) for holder in holders for pattern in patterns]

    def _matching(self, holder: ClassOrInstance | Module | None, pattern: str, use: Use) -> Iterator[Destination]:
        """A name that may be anything is taken for a method's, and only of an object whose class is known."""
        anything = not pattern.strip(WILDCARD + "_")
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
        elif not anything:
            names = [n for n in self._members.definers if fnmatchcase(n, pattern)] if WILDCARD in pattern else [pattern]
            yield from (self._flow(self._any_member, name, use, None, None) for name in names)
