"""Which functions `@tco` acts on, and so which links are eliminated.

A chain of tail calls starts at a decorated function, and takes over the undecorated ones of the same module that it
reaches. Such a function is a partner if it is on a cycle of tail calls, and its caller then leaves the stack.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from tco.analysis.policy import Standing
from tco.core import verdicts
from tco.core.cycles import cycles
from tco.core.verdicts import NOT_DECORATED, Reason
from tco.lint.cycles.link_policy import LinkPolicy
from tco.lint.flows.value_flows import ValueFlow
from tco.lint.graph.call_graph import CallGraph
from tco.lint.graph.links import Caller, CallLink, CallNode, Forwarder, Route
from tco.lint.names.resolver import Names
from tco.lint.source.outline import AnySite, Call, Scope, last_name


class Elimination:
    """Follows the chains of tail calls in a call graph."""

    def __init__(self, names: Names, graph: CallGraph) -> None:
        self._graph = graph
        self._policy = LinkPolicy(names, graph)
        self._steps: dict[Hashable, list[Hashable]] = {}
        """The graph of the chains. All the links that are alike share one node between callers and callees."""
        self._steps_back: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._partners: set[CallNode] = set()
        self.bypassed: set[Scope] = set()
        """The @tco functions that their cycle reaches as they were registered, before they were decorated."""
        self.inner_loops: dict[CallNode, CallNode] = {}
        """For each partner on a cycle of partners alone, that cycle's first member."""
        self.bare_entries: dict[CallNode, AnySite] = {}
        """For some of those, a call that starts their loop without passing through @tco, so that it uses stack."""

    def note_bypasses(self, link: CallLink, callees: list[CallNode]) -> None:
        """Note the functions that a link on a cycle reaches by way of a registry or another name."""
        written = link.site.expression
        is_direct = link.certain and link.route is not Route.DISPATCHER
        name = last_name(written) if is_direct and type(written) is Call else None
        registered = self._graph.decorations.registered_bare.intersection(callees)
        self.bypassed.update(function for function in registered if function.name != name)

    def follow_chains(self) -> None:
        """Find the partners. The bypasses must have been noted."""
        if not self._graph.decorations.tco_uses:
            return
        self._add_steps(list(filter(self.is_decorated, self._graph.links)))
        for group in cycles(list(self._steps), self._steps.__getitem__):
            self._partners.update(_functions_among(group))
        for group in cycles(list(self._steps), self._undecorated_steps):
            members = _functions_among(group)
            self.inner_loops.update(dict.fromkeys(members, members[0]))
        if self.inner_loops:
            self._find_bare_entries()

    def leaders_of(self, partners: Iterable[CallNode]) -> set[Scope]:
        """The decorated functions from which a chain comes to some partners, through undecorated ones alone."""
        reached: list[Hashable] = list(partners)
        seen, leaders = set(reached), set()
        for node in reached:
            for earlier in self._steps_back.get(node, ()):
                if isinstance(earlier, Scope | Forwarder) and self.is_decorated(earlier):
                    leaders.add(earlier.function)
                elif earlier not in seen:
                    seen.add(earlier)
                    reached.append(earlier)
        return leaders

    def circumstances(self, link: CallLink) -> Hashable:
        """All that a link's verdict depends on."""
        return self._policy.circumstances(link), link.source in self._steps, self.inner_loops.get(link.source)

    def call(self, link: CallLink) -> verdicts.Call:
        return self._policy.call(link)

    def is_decorated(self, node: CallNode) -> bool:
        function = node.function
        return function is not None and function not in self.bypassed and self._graph.decorations.under_tco(function)

    def is_covered(self, node: CallNode) -> bool:
        """Whether @tco acts on a function's tail calls."""
        return node in self._partners or self.is_decorated(node)

    def reason(self, link: CallLink, callees: Iterable[CallNode]) -> Reason | None:
        """Why a link uses stack on its way to one of `callees`. Want of @tco is given only if that is all."""
        found = None
        for callee in callees:
            found = self._policy.reason(link, callee, self._standing(link, callee)) or found
            if found and found != NOT_DECORATED:
                break
        return found

    def _standing(self, link: CallLink, callee: CallNode) -> Standing:
        if self.is_decorated(callee):
            return Standing.DECORATED
        if callee in self.bare_entries and self.inner_loops[callee] is self.inner_loops.get(link.source):
            return Standing.OTHER
        if callee in self._partners and link.source in self._steps and _is_in_callers_module(link, callee):
            return Standing.PARTNER if link.certain else Standing.POSSIBLE_PARTNER
        return Standing.OTHER

    def _add_steps(self, pending: list[Caller]) -> None:
        for caller in pending:
            if caller in self._steps:
                continue
            self._steps[caller] = []
            for link in self._graph.links[caller]:
                if self.call(link).tail:
                    shared = self._policy.circumstances(link)
                    self._steps[caller].append(shared)
                    if shared not in self._steps:
                        callees = [callee for callee in self._graph.callees(link) if self._can_step(link, callee)]
                        self._steps[shared] = list(callees)
                        pending += callees
        for node, following in self._steps.items():
            for later in following:
                self._steps_back[later].append(node)

    def _can_step(self, link: CallLink, callee: Caller) -> bool:
        is_in_reach = _is_in_callers_module(link, callee) or self.is_decorated(callee)
        return is_in_reach and not self._policy.reason(link, callee, Standing.PARTNER)

    def _undecorated_steps(self, node: Hashable) -> list[Hashable]:
        is_decorated = isinstance(node, Scope | Forwarder) and self.is_decorated(node)
        return [] if is_decorated else self._steps.get(node, [])

    def _find_bare_entries(self) -> None:
        entries: dict[Hashable, AnySite] = {}
        for site, callee in self._ordinary_calls():
            pending: list[Hashable] = [callee]
            for node in pending:
                if node not in entries:
                    entries[node] = site
                    pending += node.targets if isinstance(node, ValueFlow) else self._undecorated_steps(node)
        self.bare_entries = {node: entries[node] for node in self.inner_loops if node in entries}

    def _ordinary_calls(self) -> Iterator[tuple[AnySite, CallNode]]:
        """Each call that is no step of a chain, with what it reaches."""
        yield from ((link.site, link.target) for link in self._graph.scheduled)
        seen = set()
        for source, links in self._graph.links.items():
            for link in links:
                if source not in self._steps or not self.call(link).tail:
                    yield link.site, link.target
                elif (shared := self._policy.circumstances(link)) not in seen:
                    seen.add(shared)
                    stepped_to = set(self._steps[shared])
                    yield from ((link.site, callee) for callee in self._graph.callees(link) if callee not in stepped_to)


def _is_in_callers_module(link: CallLink, callee: CallNode) -> bool:
    return callee.function is not None and callee.function.outline is link.source.function.outline


def _functions_among(group: list[Hashable]) -> list[CallNode]:
    return [node for node in group if isinstance(node, Scope | Forwarder)]
