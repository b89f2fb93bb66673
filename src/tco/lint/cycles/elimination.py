"""Describe each link of the call graph to the policy, which says whether it uses stack."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from tco.analysis.policy import Standing, Target, UsesStack, judge
from tco.core.cycles import cycles
from tco.core.verdicts import NOT_DECORATED, WRAPPED, Call, Reason
from tco.lint.graph.call_graph import CallGraph
from tco.lint.graph.links import CallLink, CallNode, Forwarder, Route
from tco.lint.names.meanings import KnownFunction
from tco.lint.names.resolver import Names
from tco.lint.source.outline import Scope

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
}
"""The policy's reasons, where the source tells more than the policy was told."""
_BENEATH_WRAPPER = WRAPPED._replace(
    cause="a decorator beneath @tco wraps the callee, so @tco rewrites the wrapper instead",
    fix="put @tco directly on the function, or use @stacksafe",
)


class Elimination:
    def __init__(self, names: Names, graph: CallGraph) -> None:
        self._names = names
        self._decorations = graph.decorations
        self._partners: dict[CallNode, CallNode] = {}
        """For each function on a cycle of tail calls with a @tco function of its module, that cycle's first member."""

    def find_partners(self, steps: Iterable[tuple[CallLink, list[CallNode]]]) -> None:
        """Look among the links of one cycle, each with its callees."""
        fusable: dict[Hashable, list[Hashable]] = defaultdict(list)
        for link, callees in steps:
            module = link.source.function.outline
            shared = self.circumstances(link), module  # One node for all such links keeps the graph small.
            fusable[link.source].append(shared)
            if shared not in fusable:
                near = [callee for callee in callees if callee.function and callee.function.outline is module]
                fusable[shared] = [each for each in near if not self._reason(link, each, Standing.PARTNER)]
        for group in cycles(list(fusable), fusable.__getitem__):
            members: list[CallNode] = [each for each in group if isinstance(each, Scope | Forwarder)]
            if any(map(self._is_decorated, members)):
                self._partners.update(dict.fromkeys(members, members[0]))

    def circumstances(self, link: CallLink) -> Hashable:
        """All that a link's verdict depends on. A thousand calls may each reach a thousand methods."""
        caller, call = link.source.function, self.call(link)
        kind = caller.is_async, caller.yields
        return (
            link.target,
            link.certain,
            link.route,
            call.obstacle,
            call.delegated,
            kind,
            self._partners.get(link.source),
        )

    def call(self, link: CallLink) -> Call:
        return self._names.files[link.site.scope.outline].call_at(link.site)

    def is_covered(self, node: CallNode) -> bool:
        """Whether @tco acts on a function's tail calls."""
        return node in self._partners or self._is_decorated(node)

    def reason(self, link: CallLink, callees: Iterable[CallNode]) -> Reason | None:
        """Why a link uses stack on its way to one of `callees`. Want of @tco is given only if that is all."""
        found = None
        for callee in callees:
            found = self._reason(link, callee, self._standing(link, callee)) or found
            if found and found != NOT_DECORATED:
                break
        return found

    def _standing(self, link: CallLink, callee: CallNode) -> Standing:
        if self._is_decorated(callee):
            return Standing.DECORATED
        partners = self._partners.get(link.source)
        if partners and self._partners.get(callee) is partners:
            return Standing.PARTNER if link.certain else Standing.POSSIBLE_PARTNER
        return Standing.OTHER

    def _reason(self, link: CallLink, callee: CallNode, standing: Standing) -> Reason | None:
        """`standing` is that of the callee itself, whatever stands in front of it."""
        caller, function, route = link.source.function, callee.function, link.route
        assert function
        if not link.certain and route is Route.DIRECT:
            defined = self._names.defined(function)
            if type(defined) is KnownFunction and defined.wrapped:
                route = Route.WRAPPER
            elif function.name in ("__init__", "__new__"):
                route = Route.CLASS
        is_same_kind = (caller.is_async, caller.yields) == (function.is_async, function.yields)
        verdict = judge(self.call(link), Target(_OBSTRUCTED.get(route, standing), is_same_kind))
        if not isinstance(verdict, UsesStack):
            return None
        if verdict.reason == WRAPPED and function in self._decorations.beneath_wrapper:
            return _BENEATH_WRAPPER
        return _REWORDED.get((route, verdict.reason), verdict.reason)

    def _is_decorated(self, node: CallNode) -> bool:
        return bool(node.function and self._decorations.under_tco(node.function))
