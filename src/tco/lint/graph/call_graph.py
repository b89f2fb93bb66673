"""The call graph of a set of files: for each call, the functions that it is proved to reach, and those that it may."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable
from operator import attrgetter

from tco.lint.flows.arguments import Invocation, argument_at, argument_for
from tco.lint.flows.handovers import Handovers
from tco.lint.flows.lookalikes import Lookalikes
from tco.lint.flows.search import Flows
from tco.lint.flows.special_methods import SpecialMethods
from tco.lint.flows.uses import Reach, Use
from tco.lint.flows.value_flows import Destination, FunctionSearch, ValueFlow
from tco.lint.graph.decorations import Decorations
from tco.lint.graph.links import Caller, CallLink, CallNode, Forwarder, Route
from tco.lint.graph.scheduling import mention_eager_factory, scheduled_among
from tco.lint.names.library import (
    ADDERS,
    ATTRIBUTE_READERS,
    BUILT_IN_METHODS,
    HIGHER_ORDER,
    NEVER_CALL_BACK,
    SCHEDULERS,
    SCHEDULING_METHODS,
    SPECIAL_METHOD_CALLERS,
    TEXT_METHODS,
    VISITOR_ENTRIES,
)
from tco.lint.names.meanings import STACKSAFE, TCO, ClassOrInstance, External, KnownFunction, Meaning, Parameter
from tco.lint.names.members import Members
from tco.lint.names.resolver import Names
from tco.lint.names.visibility import assigned_to
from tco.lint.source.outline import (
    OPAQUE,
    AnySite,
    Attribute,
    Call,
    Either,
    Expression,
    Item,
    Lambda,
    Scope,
    Site,
    Text,
    is_private,
    last_name,
)


class CallGraph:
    """Links each function of a project to what its calls reach."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self.members = Members(names)
        self.handovers = Handovers(names, self.members)
        self._flows = Flows(names, self.members, self.handovers)
        self._special_methods = SpecialMethods(names, self.members, self.handovers, self._flows)
        self._lookalikes = Lookalikes(names, self.members, self.handovers)
        scopes = (scope for outline in names.files for scope in sorted(outline.scopes, key=attrgetter("place")))
        self.functions = [scope for scope in scopes if scope.function is scope]
        """In source order, with each module's own code."""
        self.links: dict[Caller, list[CallLink]] = {function: [] for function in self.functions}
        self.forwarders: dict[Scope, list[Forwarder]] = defaultdict(list)
        self.proved: set[AnySite] = set()
        """The sites whose callee is known for certain."""
        self._unproved: dict[Site[Call], list[Destination]] = {}
        self._schedulers: dict[Scope, list[Site[Call]]] = defaultdict(list)
        self._function_names = {function.name for function in self.functions}

        for name, setters in self.members.setters.items():
            for store in self.members.stores.get(name, ()):
                self._link_property(store.target, setters)
        for site, callee in self.handovers.callees.items():
            self._link_call(site, callee)
        for function in self.functions:
            self._link_implicit_calls(function)
        self.unresolved = self._link_guesses()
        """The calls that lead neither to a function of the project nor to something known to be outside it."""
        self.decorations = Decorations(names, self.members, self.handovers, dict(self.links))
        self.scheduled = self._take_scheduled()
        """The links that start a task or a thread. They use none of their caller's stack, and aren't among `links`."""

    def successors(self, node: CallNode) -> Iterable[CallNode]:
        return node.targets if isinstance(node, ValueFlow) else [link.target for link in self.links[node]]

    def certain_successors(self, node: CallNode) -> Iterable[CallNode]:
        return () if isinstance(node, ValueFlow) else [link.target for link in self.links[node] if link.certain]

    def callees(self, link: CallLink, within: Container[CallNode] | None = None) -> list[Caller]:
        """The functions that a link leads to through any flows, by way of the nodes `within` if those are given."""
        reached: list[CallNode] = [link.target]
        seen = {link.target}
        for node in reached:
            for held in node.targets if isinstance(node, ValueFlow) else ():
                if held not in seen and (within is None or held in within):
                    seen.add(held)
                    reached.append(held)
        return [node for node in reached if not isinstance(node, ValueFlow)]

    def _take_scheduled(self) -> list[CallLink]:
        taken = []
        tasks_are_eager = bool(self._schedulers) and mention_eager_factory(self._names.files.values())
        for function, schedulers in self._schedulers.items():
            links, file = self.links[function], self._names.files[function.outline]
            scheduled = scheduled_among(links, schedulers, file, self.callees, tasks_are_eager)
            self.links[function] = [link for link in links if link not in scheduled]
            taken += [link for link in links if link in scheduled]
        return taken

    def _link_call(self, site: Site[Call], callee: Meaning) -> None:
        written, caller = site.expression.callee, site.scope.function
        if type(callee) is External:
            self._link_library_call(site, callee)
        elif callee is not None and self._link_proved(caller, site, callee, Route.DIRECT):
            self.proved.add(site)
            if type(written) is Attribute and type(callee) is KnownFunction:
                if callee.scope.owner and len(self.members.definers.get(written.name, ())) > 1:
                    self._link_overrides(site, written, callee.scope)
            elif type(callee) is ClassOrInstance and not callee.exact:
                self._link_possible(caller, site, self._flows.held_by(written, site.scope, site.start))
        elif type(callee) is Parameter and callee.function is caller:
            self._unproved[site] = self._flows.held_by(written, site.scope, site.start)
            # The calls that are proved to reach this function have their forwarders.
            self._link_possible(caller, site, [self._flows.passed_elsewhere(callee)])
        elif type(written) is Attribute:
            self._link_method_call(site, written)
        else:
            targets = self._unproved[site] = self._flows.held_by(written, site.scope, site.start)
            self._link_possible(caller, site, targets)

    def _link_method_call(self, site: Site[Call], method: Attribute) -> None:
        """Link a call of an attribute that names don't prove."""
        call, caller, name = site.expression, site.scope.function, method.name
        is_built_in = name in BUILT_IN_METHODS
        is_ours = self.members.is_known_near(caller.outline, name) if is_built_in else self.members.is_known(name)
        targets = (
            self._flows.attribute(method, site.scope, site.start, call=call) if is_ours or not is_built_in else None
        )
        if targets and is_built_in and name == caller.name and type(method.holder) is Attribute:
            # Most often this is a wrapper, as with `self.file.write(text)` in `write`.
            targets = self._special_methods.run_on(method.holder, name, site)
        if targets is not None and not is_built_in:
            self._unproved[site] = targets
        if is_ours and method.holder == caller.first_parameter:
            self._link_overrides(site, method, None)
        if (call.arguments or call.keywords) and not (is_ours and targets) and name not in ADDERS and name != "get":
            self._link_callbacks(site)
        if targets:
            self._link_possible(caller, site, targets)
        elif name in SCHEDULING_METHODS:
            self._schedulers[caller].append(site)

    def _link_proved(self, source: Caller, site: Site[Call], callee: Meaning, route: Route) -> bool:
        """Link to what a function, class or instance runs. Return whether all of that is known."""
        if type(callee) is KnownFunction:
            if callee.dispatches and route is Route.DIRECT:
                route = Route.DISPATCHER
            self._link_function(source, site, callee, route)
            if callee.dispatches:
                for registered in self.handovers.registered.get(callee.scope, ()):
                    wrapped = callee.wrapped or registered.wrapped
                    self._link_function(source, site, KnownFunction(registered.scope, wrapped, callee.filled), route)
            return True
        if type(callee) is not ClassOrInstance:
            return False
        if not callee.instance and route is not Route.LIBRARY:
            route = Route.CLASS
        methods = self.handovers.methods_run_by(callee)
        for method in methods:
            if type(method) is KnownFunction:
                self._link_function(source, site, method._replace(filled=1), route)
        return all(methods)

    def _link_function(self, source: Caller, site: Site[Call], callee: KnownFunction, route: Route) -> None:
        if callee.wrapped and route in (Route.DIRECT, Route.DISPATCHER):
            route = Route.WRAPPER
        function = callee.scope
        self.links[source].append(CallLink(site, source, function, True, route))
        if function in self.handovers.parameter_calls and type(source) is Scope and route is not Route.LIBRARY:
            self._link_forwarders(source, Invocation(site, callee.filled), function, route)

    def _link_forwarders(self, source: Scope, invocation: Invocation, function: Scope, route: Route) -> None:
        """Link a call of a function that calls its parameters to the callables that it passes for them."""
        for parameter, sites in self.handovers.parameter_calls[function].items():
            own_sites = [site for site in sites if site.scope.function is function]
            if own_sites and (argument := argument_for(parameter, invocation)):
                forwarder = Forwarder(function)
                self.links[source].append(CallLink(invocation.site, source, forwarder, True, route))
                self.links[forwarder] = []
                self.forwarders[function].append(forwarder)
                for site in own_sites:
                    self._link_argument(forwarder, site, argument, invocation.site, Route.DIRECT)

    def _link_argument(
        self, source: Caller, site: Site[Call], argument: Expression, given: Site[Call], route: Route
    ) -> None:
        """Link `site` to the callable that the call `given` passes as `argument`."""
        value = self._names.evaluate(argument, given.scope, given.start)
        if type(value) is External:
            if method := SPECIAL_METHOD_CALLERS.get(value.name):  # As in `map(repr, items)`.
                items = Item(
                    Either(tuple(other for other in given.expression.arguments if other is not argument)), OPAQUE
                )
                self._link_possible(source, site, self._special_methods.run_on(items, method, given), Route.LIBRARY)
        elif not self._link_proved(source, site, value, route) or type(argument) is Attribute:
            targets = self._flows.held_by(argument, given.scope, given.start)
            self._link_possible(source, site, _other_than(targets, value), route)

    def _link_possible(
        self, source: Caller, site: AnySite, targets: Iterable[Destination], route: Route = Route.DIRECT
    ) -> None:
        for target in targets:
            self.links[source].append(CallLink(site, source, target, False, route))

    def _link_overrides(self, site: Site[Call], method: Attribute, proved: Scope | None) -> None:
        """Link `self.method()` to its overrides. It is certain to reach that of a subclass that inherits the caller."""
        receiver, caller = self._names.evaluate(method.holder, site.scope, site.start), site.scope.function
        if type(receiver) is not ClassOrInstance or receiver.exact or is_private(method.name):
            return
        for owner in self.members.definers_for(receiver, method.name):
            override = self._names.attribute(receiver._replace(owner=owner), method.name)
            if type(override) is KnownFunction and override.scope is not proved:
                inherited = self._names.attribute(ClassOrInstance(owner), caller.name)
                if type(inherited) is KnownFunction and inherited.scope is caller:
                    self._link_proved(caller, site, override, Route.DIRECT)
                elif proved:
                    self._link_possible(caller, site, [override.scope])

    def _link_library_call(self, site: Site[Call], callee: External) -> None:
        call, caller, name = site.expression, site.scope.function, callee.name
        if name.startswith("builtins.") or callee is TCO or callee is STACKSAFE:
            self.proved.add(site)
        if not call.arguments and not call.keywords:
            return
        if name in SCHEDULERS:
            self._schedulers[caller].append(site)
        if name in ATTRIBUTE_READERS:
            read = argument_at(call, ATTRIBUTE_READERS[name])
            if type(read) is Text and read.pattern in self.members.getters:
                self._link_possible(caller, site, self.members.getters[read.pattern].values(), Route.LIBRARY)
        if name in HIGHER_ORDER:
            if argument := argument_at(call, *HIGHER_ORDER[name]):
                self._link_argument(caller, site, argument, site, Route.LIBRARY)
        elif name in SPECIAL_METHOD_CALLERS and call.arguments:
            operand = call.arguments[0]
            methods = self._special_methods.run_on(operand, SPECIAL_METHOD_CALLERS[name], site)
            self._link_possible(caller, site, methods, Route.LIBRARY)
        elif not name.startswith(NEVER_CALL_BACK):
            self._link_callbacks(site)

    def _link_callbacks(self, site: Site[Call]) -> None:
        """Link a callee from outside to the functions that it is given, any of which it may call."""
        scope, call = site.scope, site.expression
        for argument in call.all_arguments:
            if type(argument) is Lambda or (name := last_name(argument)) in self._function_names or name == "partial":
                value = self._names.evaluate(argument, scope, site.start)
                if type(value) is KnownFunction:
                    self._link_possible(scope.function, site, [value.scope], Route.LIBRARY)
        if scope.function.name in TEXT_METHODS and last_name(call.callee) == "format":
            methods = self._special_methods.run_on(Either(call.all_arguments), "__format__", site)
            self._link_possible(scope.function, site, methods, Route.LIBRARY)

    def _link_guesses(self) -> list[Site[Call]]:
        """Link the calls that their flows may not explain to what is likely. Return those that no flow explains."""
        search, unresolved = FunctionSearch(), []
        for site, targets in self._unproved.items():
            written = site.expression.callee
            origins = assigned_to(written, site.scope, site.start) if type(written) is str else [written]
            is_looked_up = any(type(origin) is Item or type(origin) is Call for origin in origins)
            if is_looked_up:  # Its flows may have found only a default.
                self._link_possible(site.scope.function, site, self._lookalikes.unnamed_methods(site))
            if not search.finds_one(targets):
                unresolved.append(site)
                if origins:
                    self._link_unresolved(site, is_looked_up)
        return unresolved

    def _link_unresolved(self, site: Site[Call], is_looked_up: bool) -> None:
        call, caller, scope, flows = site.expression, site.scope.function, site.scope, self._flows
        if type(call.callee) is Attribute:
            receiver = self._names.evaluate(call.callee.holder, scope, site.start)
            if type(receiver) is not ClassOrInstance:
                return
            if None in self._names.ancestry(receiver.owner) and call.callee.name not in self.members.stores:
                if call.callee.name in VISITOR_ENTRIES:  # It is inherited from outside.
                    self._link_possible(caller, site, flows.visitor_methods(receiver), Route.LIBRARY)
                return
        self._link_possible(caller, site, flows.held_by(call.callee, scope, site.start, Use(reach=Reach.UNBOUNDED)))
        self._link_possible(caller, site, self._lookalikes.of(site, is_looked_up))
        if "__call__" in self.members.definers:
            is_instance = caller.name == "__call__"
            near = self._names.neighbourhoods.of(scope.outline) if is_instance else frozenset([scope.outline])
            self._link_possible(caller, site, [flows.callable_instances(call, near)])

    def _link_implicit_calls(self, function: Scope) -> None:
        getters = self.members.getters
        for read in function.attribute_reads:
            if read.expression.name in getters and self.members.has_property_near(
                function.outline, read.expression.name
            ):
                self._link_property(read, getters[read.expression.name])
        for site in function.operators:
            operand, method = site.expression
            self._link_possible(function, site, self._special_methods.run_on(operand, method, site))

    def _link_property(self, site: Site[Attribute], accessors: dict[Scope, Scope]) -> None:
        """Link an attribute to those of a property's `accessors`, by class, that it runs."""
        caller, name = site.scope.function, site.expression.name
        receiver = self._names.evaluate(site.expression.holder, site.scope, site.start)
        proved = None
        if type(receiver) is ClassOrInstance and receiver.instance:
            searched = self._names.searched_for(receiver)
            nearest = next((owner for owner in searched if not owner or name in owner.bindings), None)
            if nearest and (proved := accessors.get(nearest)):
                self.links[caller].append(CallLink(site, caller, proved, True, Route.DIRECT))
        possible = self._flows.accessors(site, accessors)
        self._link_possible(caller, site, [accessor for accessor in possible if accessor is not proved])


def _other_than(targets: list[Destination], proved: Meaning) -> list[Destination]:
    """The targets, less the function that has a certain link already."""
    if type(proved) is not KnownFunction:
        return targets
    held = (held for target in targets for held in (target.targets if type(target) is ValueFlow else [target]))
    return [target for target in held if target is not proved.scope]
