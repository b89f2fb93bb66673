"""Describe a link of the call graph to the policy, which says whether it uses stack."""

from __future__ import annotations

from collections.abc import Hashable

from tco.analysis.policy import Standing, Target, UsesStack, judge
from tco.core.verdicts import NOT_DECORATED, OTHER_KIND, WRAPPED, Call, Reason
from tco.lint.graph.call_graph import CallGraph
from tco.lint.graph.links import CallLink, CallNode, Route
from tco.lint.names.library import AFTER_GENERATED_INIT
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


class LinkPolicy:
    """Asks the policy about links."""

    def __init__(self, names: Names, graph: CallGraph) -> None:
        self._names = names
        self._graph = graph

    def call(self, link: CallLink) -> Call:
        return self._names.files[link.site.scope.outline].call_at(link.site)

    def circumstances(self, link: CallLink) -> Hashable:
        """All that the policy is told of a link. A thousand calls may each reach a thousand methods."""
        caller, call = link.source.function, self.call(link)
        kind = caller.is_async, caller.yields
        return link.target, link.certain, link.route, call.obstacle, call.delegated, kind, caller.outline

    def reason(self, link: CallLink, callee: CallNode, standing: Standing) -> Reason | None:
        """Ask the policy. `standing` is that of the callee itself, whatever stands in front of it."""
        caller, function = link.source.function, callee.function
        assert function, "a flow is followed to its functions first"
        route = self._likely_route(function) if not link.certain and link.route is Route.DIRECT else link.route
        is_same_kind = (caller.is_async, caller.yields) == (function.is_async, function.yields)
        target = Target(_OBSTRUCTED.get(route, standing), is_same_kind and route is not Route.DISPATCHER)
        verdict = judge(self.call(link), target)
        if not isinstance(verdict, UsesStack):
            return None
        if verdict.reason == WRAPPED and function in self._graph.decorations.beneath_wrapper:
            return _BENEATH_WRAPPER
        return _REWORDED.get((route, verdict.reason), verdict.reason)

    def _likely_route(self, function: Scope) -> Route:
        """How a possible call reaches a function, going by the function's definition."""
        defined = self._names.defined(function)
        if type(defined) is KnownFunction and defined.wrapped:
            return Route.WRAPPER
        if function.name in ("__init__", "__new__", *AFTER_GENERATED_INIT):
            return Route.CLASS
        return Route.DISPATCHER if self._graph.handovers.is_dispatched_to(function) else Route.DIRECT
