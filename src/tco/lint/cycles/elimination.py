"""Describe each link of the call graph to the policy, which says whether it uses stack."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from tco.analysis.policy import Standing, Target, UsesStack, judge
from tco.core.cycles import cycles
from tco.core.verdicts import NOT_DECORATED, OTHER_KIND, WRAPPED, Call, Reason
from tco.lint.flows.value_flows import ValueFlow
from tco.lint.graph.call_graph import CallGraph
from tco.lint.graph.links import CallLink, CallNode, Forwarder, Route
from tco.lint.names.meanings import KnownFunction
from tco.lint.names.resolver import Names
from tco.lint.source.outline import AnySite, Scope

_OBSTRUCTED = {Route.WRAPPER: Standing.WRAPPER, Route.CLASS: Standing.OTHER, Route.LIBRARY: Standing.OTHER}
_REWORDED = {
    (Route.CLASS, NOT_DECORATED): NOT_DECORATED._replace(
        cause="the callee is a class, which has work to do after its constructor returns",
        fix="call a function or method, or use @stacksafe",
    ),
    (Route.LIBRARY, NOT_DECORATED): NOT_DECORATED._replace(
        cause="it comes back through code from outside the project, which stays on the stack",
        fix="make the call directly, or use @stacksafe",
    ),
    (Route.DISPATCHER, OTHER_KIND): NOT_DECORATED._replace(
        cause="`await` and `yield from` are not eliminated through `singledispatch`",
        fix="call the function that it would choose, or use @stacksafe",
    ),
}
"""The policy's reasons, where the source tells more than the policy was told."""
_BENEATH_WRAPPER = WRAPPED._replace(
    cause="a decorator beneath @tco wraps the callee, so @tco rewrites the wrapper instead",
    fix="put @tco directly on the function, or use @stacksafe",
)


class Elimination:
    """Knows which functions @tco acts on. A partner is an undecorated one that a chain of tail calls takes over."""

    def __init__(self, names: Names, graph: CallGraph) -> None:
        self._names = names
        self._graph = graph
        self._decorations = graph.decorations
        self._rings: dict[CallNode, CallNode] = {}
        """For each function on a cycle of tail calls with a @tco function of its module, that cycle's first member."""
        self._among_partners: dict[Hashable, list[Hashable]] = {}
        """The graph of the tail calls from one partner to another."""
        self.bypassed: set[Scope] = set()
        """The @tco functions that their cycle reaches as they were registered, before they were decorated."""
        self.inner_loops: dict[CallNode, CallNode] = {}
        """For each partner on a cycle of partners alone, that cycle's first member."""
        self.bare_entries: dict[CallNode, AnySite] = {}
        """For some of those, a call that starts their loop without passing through @tco, so that it uses stack."""

    def find_partners(self, steps: dict[CallLink, list[CallNode]]) -> None:
        """Look among the links of one cycle, each with its callees."""
        registered = self._decorations.registered_bare
        for link, callees in steps.items() if registered else ():
            if not link.certain or link.route is Route.DISPATCHER:
                self.bypassed.update(registered.intersection(callees))
        fusable: dict[Hashable, list[Hashable]] = defaultdict(list)
        for link, callees in steps.items():
            module = link.source.function.outline
            shared = self.circumstances(link), module  # One node for all such links keeps the graph small.
            fusable[link.source].append(shared)
            if shared not in fusable:
                near = [callee for callee in callees if callee.function and callee.function.outline is module]
                fusable[shared] = [callee for callee in near if not self._reason(link, callee, Standing.PARTNER)]
        for group in cycles(list(fusable), fusable.__getitem__):
            members = _functions_among(group)
            if any(map(self.is_decorated, members)):
                self._rings.update(dict.fromkeys(members, members[0]))
                bare = set(group) - set(filter(self.is_decorated, members))
                self._among_partners.update({node: [to for to in fusable[node] if to in bare] for node in bare})

    def find_bare_entries(self) -> None:
        """Find the loops of partners that are also started from outside a chain. The partners must be known."""
        for group in cycles(list(self._among_partners), self._among_partners.__getitem__):
            members = _functions_among(group)
            self.inner_loops.update(dict.fromkeys(members, members[0]))
        if not self.inner_loops:
            return
        entries: dict[Hashable, AnySite] = {}
        for link in self._ordinary_links():
            pending: list[Hashable] = [link.target]
            for node in pending:
                if node not in entries:
                    entries[node] = link.site
                    pending += node.targets if isinstance(node, ValueFlow) else self._among_partners.get(node, ())
        self.bare_entries = {node: entries[node] for node in self.inner_loops if node in entries}

    def circumstances(self, link: CallLink) -> Hashable:
        """All that a link's verdict depends on. A thousand calls may each reach a thousand methods."""
        source, call = link.source, self.call(link)
        kind = source.function.is_async, source.function.yields
        standing = self._rings.get(source), self.inner_loops.get(source)
        return link.target, link.certain, link.route, call.obstacle, call.delegated, kind, standing

    def call(self, link: CallLink) -> Call:
        return self._names.files[link.site.scope.outline].call_at(link.site)

    def is_decorated(self, node: CallNode) -> bool:
        function = node.function
        return function is not None and function not in self.bypassed and self._decorations.under_tco(function)

    def is_covered(self, node: CallNode) -> bool:
        """Whether @tco acts on a function's tail calls."""
        return node in self._rings or self.is_decorated(node)

    def reason(self, link: CallLink, callees: Iterable[CallNode]) -> Reason | None:
        """Why a link uses stack on its way to one of `callees`. Want of @tco is given only if that is all."""
        found = None
        for callee in callees:
            found = self._reason(link, callee, self._standing(link, callee)) or found
            if found and found != NOT_DECORATED:
                break
        return found

    def _ordinary_links(self) -> Iterator[CallLink]:
        """The links that are no step of a chain of tail calls under @tco."""
        for source, links in self._graph.links.items():
            if not self.is_covered(source):
                yield from links
                continue
            for link in links:
                callee = link.target.function
                is_elsewhere = callee is not None and callee.outline is not source.function.outline
                if is_elsewhere or link.route in _OBSTRUCTED or not self.call(link).tail:
                    yield link

    def _standing(self, link: CallLink, callee: CallNode) -> Standing:
        if self.is_decorated(callee):
            return Standing.DECORATED
        if callee in self.bare_entries and self.inner_loops[callee] is self.inner_loops.get(link.source):
            return Standing.OTHER
        ring = self._rings.get(link.source)
        if ring and self._rings.get(callee) is ring:
            return Standing.PARTNER if link.certain else Standing.POSSIBLE_PARTNER
        return Standing.OTHER

    def _reason(self, link: CallLink, callee: CallNode, standing: Standing) -> Reason | None:
        """Ask the policy. `standing` is that of the callee itself, whatever stands in front of it."""
        caller, function = link.source.function, callee.function
        assert function, "a flow is followed to its functions first"
        route = self._likely_route(function) if not link.certain and link.route is Route.DIRECT else link.route
        is_same_kind = (caller.is_async, caller.yields) == (function.is_async, function.yields)
        target = Target(_OBSTRUCTED.get(route, standing), is_same_kind and route is not Route.DISPATCHER)
        verdict = judge(self.call(link), target)
        if not isinstance(verdict, UsesStack):
            return None
        if verdict.reason == WRAPPED and function in self._decorations.beneath_wrapper:
            return _BENEATH_WRAPPER
        return _REWORDED.get((route, verdict.reason), verdict.reason)

    def _likely_route(self, function: Scope) -> Route:
        """How a possible call reaches a function, going by the function's definition."""
        defined = self._names.defined(function)
        if type(defined) is KnownFunction and defined.wrapped:
            return Route.WRAPPER
        if function.name in ("__init__", "__new__"):
            return Route.CLASS
        return Route.DISPATCHER if self._graph.handovers.is_dispatched_to(function) else Route.DIRECT


def _functions_among(group: list[Hashable]) -> list[CallNode]:
    return [node for node in group if isinstance(node, Scope | Forwarder)]
