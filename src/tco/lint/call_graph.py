"""The call graph of a set of files. A link is certain where names prove it, and otherwise possible."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from tco.lint.arguments import Invocation, argument_at, argument_for
from tco.lint.decorations import Decorations
from tco.lint.flows import Flows
from tco.lint.library import (
    ADDERS,
    ATTRIBUTE_READERS,
    BUILT_IN_METHODS,
    HIGHER_ORDER,
    NEVER_CALL_BACK,
    SPECIAL_METHOD_CALLERS,
    TEXT_METHODS,
    VISITOR_ENTRIES,
)
from tco.lint.meanings import (
    PARTIAL,
    STACKSAFE,
    TCO,
    ClassOrInstance,
    External,
    KnownFunction,
    Meaning,
    Parameter,
    Registrar,
)
from tco.lint.members import Members
from tco.lint.names import Names
from tco.lint.scopes import (
    ATTRIBUTE,
    CALL,
    ITEM,
    LAMBDA,
    NEVER,
    OPAQUE,
    TEXT,
    Expression,
    Scope,
    SourceSite,
    is_private,
    last_name,
)
from tco.lint.value_flows import Destination, FunctionSearch, ValueFlow
from tco.lint.visibility import visible


class Route(Enum):
    """How a call reaches a function."""

    DIRECT = auto()
    WRAPPER = auto()
    CLASS = auto()
    LIBRARY = auto()
    """The callee is from outside the files, and calls the function in turn."""


class Forwarder:
    """A function that calls its parameter, as it runs for one call of it.

    Without these, `a` calling `apply(b)` and `b` calling `apply(c)` would make a cycle of `apply` and `b`.
    """

    __slots__ = ("function",)

    def __init__(self, function: Scope) -> None:
        self.function = function


CallNode = Scope | Forwarder | ValueFlow


class CallLink(NamedTuple):
    """Somewhere that a call can lead."""

    site: SourceSite
    source: Scope | Forwarder
    target: CallNode
    certain: bool
    route: Route = Route.DIRECT


class CallGraph:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._members = Members(names)
        self._flows = Flows(names, self._members)
        self.decorations = Decorations(names)
        scopes = [scope for outline in names.files for scope in sorted(outline.scopes, key=lambda each: each.place)]
        self.functions = [scope for scope in scopes if scope.function is scope]
        """In source order, with each module's own code."""
        self.links: dict[Scope | Forwarder, list[CallLink]] = {function: [] for function in self.functions}
        self.proved: set[int] = set()
        """The `id` of each site whose callee is known for certain."""
        self._doubtful: list[tuple[SourceSite, list[Destination]]] = []
        self._function_names = {function.name for function in self.functions}
        self._parameter_calls: dict[Scope, dict[Parameter, list[SourceSite]]] = defaultdict(dict)

        for scope in scopes:
            if scope.decorators:
                self._note_decorators(scope)
        callees = [[self._note_call(site) for site in function.calls] for function in self.functions]
        for outline in names.files:
            for site, value, _ in outline.stores:
                if site[1][0] is ITEM:
                    self._flows.note_addition(site[1], [value], site[0], site[2])
                elif site[1][2] in self._members.setters:
                    self._link_property(site, self._members.setters[site[1][2]])
        for function, values in zip(self.functions, callees, strict=True):
            for site, callee in zip(function.calls, values, strict=True):
                self._link_call(site, callee)
            self._link_implicit_calls(function)
        search = FunctionSearch()
        self.unresolved = [site for site, targets in self._doubtful if not search.finds_one(targets)]
        """The calls that lead neither to a function of the project nor to something known to be outside it."""
        for site in self.unresolved:
            self._link_unresolved(site)

    def successors(self, node: CallNode) -> Iterable[CallNode]:
        return node.targets if isinstance(node, ValueFlow) else [link.target for link in self.links[node]]

    def certain_successors(self, node: CallNode) -> Iterable[CallNode]:
        return () if isinstance(node, ValueFlow) else [link.target for link in self.links[node] if link.certain]

    def wrapper_calls(self, function: Scope) -> Iterator[SourceSite]:
        """The calls by which the wrappers of the project's decorators pass a call on to `function`."""
        for decorator in self._decorator_functions(function):
            for name in decorator.scope.signature.positional[decorator.filled :][:1]:
                sites = self._parameter_calls.get(decorator.scope, {}).get(Parameter(decorator.scope, name), ())
                yield from (site for site in sites if site[0].function is not decorator.scope)

    # The first pass, which notes what is handed to whom.

    def _note_decorators(self, scope: Scope) -> None:
        subject: Meaning = ClassOrInstance(scope) if scope.kind == "class" else KnownFunction(scope)
        for site, decorator in zip(scope.decorators, self._names.decorators(scope), strict=True):
            self._note_use(decorator, subject, site)
            subject = self._names.decorated(decorator, subject) or KnownFunction(scope, wrapped=True)
        around, _, start, end = scope.decorators[0]
        application = (around, (CALL, OPAQUE, ((LAMBDA, scope),), ()), start, end)
        for decorator in self._decorator_functions(scope):
            self._flows.handovers[decorator.scope].append(Invocation(application, decorator.filled))

    def _decorator_functions(self, scope: Scope) -> Iterator[KnownFunction]:
        for (around, written, start, _), value in zip(scope.decorators, self._names.decorators(scope), strict=True):
            values = [value]
            if value is None and written[0] is CALL:
                factory = self._names.evaluate(written[1], around, start)
                if type(factory) is KnownFunction:
                    values = [self._names.evaluate(each, factory.scope, NEVER) for each in factory.scope.returns]
            yield from (each for each in values if type(each) is KnownFunction)

    def _note_use(self, decorator: Meaning, subject: Meaning, site: SourceSite) -> None:
        if type(decorator) is Registrar and type(subject) is KnownFunction:
            self._flows.registered[decorator.dispatcher].append(subject)
        else:
            self.decorations.note(decorator, subject, site)

    def _note_call(self, site: SourceSite) -> Meaning:
        scope, (_, written, arguments, keywords), start, end = site
        callee, flows = self._names.evaluate(written, scope, start), self._flows
        if type(callee) is Parameter:
            self._parameter_calls[callee.function].setdefault(callee, []).append(site)
        if not arguments and not keywords:
            return callee
        if type(callee) is KnownFunction:
            flows.invocations[callee.scope].append(Invocation(site, callee.filled))
        elif type(callee) is ClassOrInstance:
            flows.invocations[callee.owner].append(Invocation(site, 0))
            for method in self._methods_of_call(callee):
                if type(method) is KnownFunction:
                    flows.invocations[method.scope].append(Invocation(site, 1))
        elif arguments and (callee is TCO or callee is STACKSAFE or type(callee) is Registrar):
            self._note_use(callee, self._names.evaluate(arguments[-1], scope, start), site)
        elif arguments and callee == PARTIAL:
            subject = self._names.evaluate(arguments[0], scope, start)
            if type(subject) is KnownFunction:
                rest = (scope, (CALL, OPAQUE, arguments[1:], keywords), start, end)
                flows.handovers[subject.scope].append(Invocation(rest, subject.filled))
        if callee is None and written[0] is ATTRIBUTE:
            name = written[2]
            if name in self._members.definers:
                flows.method_calls[name].append(site)
            if name in ADDERS:
                added = [(ITEM, each, OPAQUE) if name in ("extend", "update") else each for each in arguments[-1:]]
                flows.note_addition(written[1], [*added, *[each for _, each in keywords]], scope, start)
        return callee

    def _methods_of_call(self, callee: ClassOrInstance) -> list[Meaning]:
        special = ["__call__"] if callee.instance else ["__new__", "__init__"]
        return [self._names.attribute(callee, name) for name in special]

    # The second pass, which makes the links.

    def _link_call(self, site: SourceSite, callee: Meaning) -> None:
        scope, call, start, _ = site
        caller, written, flows = scope.function, call[1], self._flows
        if type(callee) is External:
            if callee.name.startswith("builtins.") or callee is TCO or callee is STACKSAFE:
                self.proved.add(id(site))
            if call[2] or call[3]:
                self._link_library_call(site, callee.name)
            return
        if self._link_proved(caller, site, callee, Route.DIRECT):
            self.proved.add(id(site))
            if written[0] is ATTRIBUTE and type(callee) is KnownFunction:
                if callee.scope.owner and len(self._members.definers.get(written[2], ())) > 1:
                    self._link_overrides(site, callee.scope)
            elif type(callee) is ClassOrInstance and not callee.exact:
                self._link_possible(caller, site, flows.held_by(written, scope, start))
            return
        targets: list[Destination] | None
        if type(callee) is Parameter and callee.function is caller:
            targets = [flows.passed_elsewhere(callee)]  # The other calls of this function have their forwarders.
            self._doubtful.append((site, flows.held_by(written, scope, start)))
        elif written[0] is not ATTRIBUTE:
            targets = flows.held_by(written, scope, start)
            self._doubtful.append((site, targets))
        else:
            name = written[2]
            is_ours = name in self._members.definers or name in self._members.stores
            is_built_in = name in BUILT_IN_METHODS
            targets = (
                None if is_built_in and not is_ours else flows.attribute(written[1], name, scope, start, call=call)
            )
            if targets is not None and not is_built_in:
                self._doubtful.append((site, targets))
            if is_ours and written[1] in caller.signature.positional[:1]:
                self._link_overrides(site, None)
            if (call[2] or call[3]) and not (is_ours and targets) and name not in ADDERS and name != "get":
                self._link_callbacks(site)
        self._link_possible(caller, site, targets or ())

    def _link_proved(self, source: Scope | Forwarder, site: SourceSite, callee: Meaning, route: Route) -> bool:
        """Link to what a function, class or instance runs. Return whether all of that is known."""
        if type(callee) is KnownFunction:
            self._link_function(source, site, callee, route)
            if callee.dispatches:
                for each in self._flows.registered.get(callee.scope, ()):
                    wrapped = callee.wrapped or each.wrapped
                    self._link_function(source, site, KnownFunction(each.scope, wrapped, callee.filled), route)
            return True
        if type(callee) is not ClassOrInstance:
            return False
        methods = self._methods_of_call(callee)
        for method in methods:
            if type(method) is KnownFunction:
                how = route if callee.instance or route is Route.LIBRARY else Route.CLASS
                self._link_function(source, site, method._replace(filled=1), how)
        return all(methods)

    def _link_function(self, source: Scope | Forwarder, site: SourceSite, callee: KnownFunction, route: Route) -> None:
        if callee.wrapped and route is Route.DIRECT:
            route = Route.WRAPPER
        function = callee.scope
        self.links[source].append(CallLink(site, source, function, True, route))
        if function in self._parameter_calls and type(source) is Scope and route is not Route.LIBRARY:
            for parameter, sites in self._parameter_calls[function].items():
                own = [each for each in sites if each[0].function is function]
                argument = own and site[1][0] is CALL and argument_for(parameter, Invocation(site, callee.filled))
                if argument:
                    forwarder = Forwarder(function)
                    self.links[source].append(CallLink(site, source, forwarder, True, route))
                    self.links[forwarder] = []
                    for each in own:
                        self._link_argument(forwarder, each, argument, site, Route.DIRECT)

    def _link_argument(
        self, source: Scope | Forwarder, site: SourceSite, argument: Expression, given: SourceSite, route: Route
    ) -> None:
        """Link `site` to the callable that the call `given` passes as `argument`."""
        scope, _, start, _ = given
        value = self._names.evaluate(argument, scope, start)
        if type(value) is External:
            wanted = SPECIAL_METHOD_CALLERS.get(value.name, "")
            self._link_possible(source, site, self._flows.special_methods(OPAQUE, wanted, scope, start), Route.LIBRARY)
        elif not self._link_proved(source, site, value, route) or argument[0] is ATTRIBUTE:
            targets = self._flows.held_by(argument, scope, start)
            self._link_possible(source, site, self._other_than(targets, value), route)

    def _link_possible(
        self, source: Scope | Forwarder, site: SourceSite, targets: Iterable[Destination], route: Route = Route.DIRECT
    ) -> None:
        self.links[source] += [CallLink(site, source, target, False, route) for target in targets]

    def _other_than(self, targets: list[Destination], proved: Meaning) -> list[Destination]:
        """The targets, less the function that has a certain link already."""
        if type(proved) is not KnownFunction:
            return targets
        inner = (each for target in targets for each in (target.targets if type(target) is ValueFlow else [target]))
        return [each for each in inner if each is not proved.scope]

    def _link_overrides(self, site: SourceSite, proved: Scope | None) -> None:
        """`self.method()` is certain to reach the method of each subclass that inherits the caller."""
        scope, (_, (_, holder, name), _, _), start, _ = site
        receiver, caller = self._names.evaluate(holder, scope, start), scope.function
        if type(receiver) is not ClassOrInstance or receiver.exact or is_private(name):
            return
        for owner in self._members.definers_for(receiver, name):
            method = self._names.attribute(receiver._replace(owner=owner), name)
            if type(method) is KnownFunction and method.scope is not proved:
                inherited = self._names.attribute(ClassOrInstance(owner), caller.name)
                if type(inherited) is KnownFunction and inherited.scope is caller:
                    self._link_proved(caller, site, method, Route.DIRECT)
                elif proved:
                    self._link_possible(caller, site, [method.scope])

    def _link_library_call(self, site: SourceSite, callee: str) -> None:
        scope, call, start, _ = site
        if callee in ATTRIBUTE_READERS:
            name = argument_at(call, ATTRIBUTE_READERS[callee], "")
            if name and name[0] is TEXT and name[1] in self._members.getters:
                self._link_possible(scope.function, site, self._members.getters[name[1]].values(), Route.LIBRARY)
        if callee in HIGHER_ORDER:
            if argument := argument_at(call, *HIGHER_ORDER[callee]):
                self._link_argument(scope.function, site, argument, site, Route.LIBRARY)
        elif callee in SPECIAL_METHOD_CALLERS and call[2]:
            methods = self._flows.special_methods(call[2][0], SPECIAL_METHOD_CALLERS[callee], scope, start)
            self._link_possible(scope.function, site, methods, Route.LIBRARY)
        elif not callee.startswith(NEVER_CALL_BACK):
            self._link_callbacks(site)

    def _link_callbacks(self, site: SourceSite) -> None:
        """A callee from outside may call any function that it is given."""
        scope, (_, written, arguments, keywords), start, _ = site
        for argument in (*arguments, *[each for _, each in keywords]) if keywords else arguments:
            if argument[0] is LAMBDA or (name := last_name(argument)) in self._function_names or name == "partial":
                value = self._names.evaluate(argument, scope, start)
                if type(value) is KnownFunction:
                    self._link_possible(scope.function, site, [value.scope], Route.LIBRARY)
        if scope.function.name in TEXT_METHODS and last_name(written) == "format":
            methods = self._flows.special_methods(OPAQUE, "__format__", scope, start)
            self._link_possible(scope.function, site, methods, Route.LIBRARY)

    def _link_unresolved(self, site: SourceSite) -> None:
        """Link a call that no flow explains to what is most likely: a visitor's methods, a table or an instance."""
        scope, call, start, _ = site
        caller, written, flows = scope.function, call[1], self._flows
        origins = [written]
        if type(written) is str:
            origins = [what for _, _, what in visible(written, scope, start)[1] if type(what) is tuple]
        elif written[0] is ATTRIBUTE:
            receiver = self._names.evaluate(written[1], scope, start)
            if type(receiver) is not ClassOrInstance:
                return
            if None in self._names.ancestry(receiver.owner) and written[2] not in self._members.stores:
                if written[2] in VISITOR_ENTRIES:
                    self._link_possible(caller, site, flows.visitor_methods(receiver), Route.LIBRARY)
                return
        if any(origin[0] is ITEM for origin in origins):
            self._link_possible(caller, site, [flows.tabled(call, scope.outline)])
        if origins and "__call__" in self._members.definers:
            near = None if caller.name == "__call__" else scope.outline
            self._link_possible(caller, site, [flows.callable_instances(call, near)])

    def _link_implicit_calls(self, function: Scope) -> None:
        getters = self._members.getters
        for site in function.implicit_calls:
            form, operand, name = site[1]
            if form is not ATTRIBUTE:
                self._link_possible(function, site, self._flows.special_methods(operand, name, site[0], site[2]))
            elif name in getters:
                self._link_property(site, getters[name])

    def _link_property(self, site: SourceSite, accessors: dict[Scope, Scope]) -> None:
        scope, (_, holder, name), start, _ = site
        receiver, caller = self._names.evaluate(holder, scope, start), scope.function
        proved = None
        if type(receiver) is ClassOrInstance and receiver.instance:
            nearest = next(
                (
                    each
                    for each in self._names.ancestry(receiver.owner)[receiver.skip :]
                    if not each or name in each.bindings
                ),
                None,
            )
            if nearest and (proved := accessors.get(nearest)):
                self.links[caller].append(CallLink(site, caller, proved, True))
        self._link_possible(
            caller, site, [each for each in self._flows.accessors(site, accessors) if each is not proved]
        )
