"""Which links of the call graph use stack under `@tco`."""

from __future__ import annotations

from collections.abc import Iterable

from tco.core.cycles import cycles
from tco.core.verdicts import NOT_DECORATED, OTHER_KIND, WRAPPED, Call, Reason
from tco.lint.calls import CallGraph, Link, Node, Route
from tco.lint.flows import Flow
from tco.lint.names import Function, Names

_BARRIERS = {
    Route.WRAPPER: WRAPPED,
    Route.CLASS: NOT_DECORATED._replace(
        cause="the callee is a class, which has work to do after its constructor returns",
        fix="call a function or method, or use @stacksafe",
    ),
    Route.LIBRARY: NOT_DECORATED._replace(
        cause="it comes back through code from outside the project, which stays on the stack",
        fix="make the call directly, or use @stacksafe",
    ),
}
_BENEATH_WRAPPER = WRAPPED._replace(
    cause="a decorator beneath @tco wraps the callee, so @tco rewrites the wrapper instead",
    fix="put @tco directly on the function, or use @stacksafe",
)


class Elimination:
    def __init__(self, names: Names, graph: CallGraph, certain_cycles: Iterable[list[Node]]) -> None:
        self._names = names
        self._graph = graph
        self._decorations = graph.decorations
        self._partners: dict[Node, list[Node]] = {}
        """For each function on a cycle of tail calls with a @tco function of its module, that cycle."""
        for cycle in certain_cycles:
            if self._has_tco(cycle):
                self._find_partners(cycle)

    def call(self, link: Link) -> Call:
        return self._names.files[link.site[0].outline].call_at(link.site)

    def is_covered(self, node: Node) -> bool:
        """Whether @tco acts on a function's tail calls."""
        return node in self._partners or bool(node.function and self._decorations.under_tco(node.function))

    def reason(self, link: Link, callees: Iterable[Node]) -> Reason | None:
        """Why a link uses stack on its way to one of `callees`, if it does."""
        if obstacle := self.call(link).obstacle:
            return obstacle
        missing = None
        for callee in callees:
            if barrier := self._barrier(link, callee):
                return barrier
            assert callee.function
            partners = self._partners.get(link.source)
            shares_a_cycle = partners and self._partners.get(callee) is partners
            if not (shares_a_cycle or self._decorations.under_tco(callee.function)):
                missing = NOT_DECORATED
        return missing

    def _barrier(self, link: Link, callee: Node) -> Reason | None:
        """What stands between a call and its callee, so that even a tail call can't be eliminated."""
        caller, function, route = link.source.function, callee.function, link.route
        assert function
        if not link.certain and route is Route.DIRECT:
            defined = self._names.defined(function)
            if type(defined) is Function and defined.wrapped:
                route = Route.WRAPPER
            elif function.name in ("__init__", "__new__"):
                route = Route.CLASS
        if route is not Route.DIRECT:
            return _BENEATH_WRAPPER if function in self._decorations.beneath_wrapper else _BARRIERS[route]
        is_alike = (caller.is_async, caller.yields) == (function.is_async, function.yields)
        return OTHER_KIND if not is_alike and self.call(link).delegated else None

    def _find_partners(self, cycle: list[Node]) -> None:
        members = set(cycle)

        def fusable(node: Node) -> list[Node]:
            assert not isinstance(node, Flow)
            return [
                link.target
                for link in self._graph.links[node]
                if link.certain and link.target in members and link.target.function
                if link.target.function.outline is node.function.outline
                if self.call(link).tail and not self._barrier(link, link.target)
            ]

        for group in cycles(cycle, fusable):
            if self._has_tco(group):
                self._partners.update(dict.fromkeys(group, group))

    def _has_tco(self, nodes: list[Node]) -> bool:
        return any(node.function and self._decorations.under_tco(node.function) for node in nodes)
