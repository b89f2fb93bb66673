"""The functions of a cycle that have returned by the time that it recurs, so that `@stacksafe` on them is no help.

Such a function only makes a generator or coroutine. The recursion happens later, when that is run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from tco.lint.graph.links import CallLink, CallNode
from tco.lint.source.outline import GENERATOR_EXPRESSION, Call, Display, Either, Scope, Within, last_name

_LAZY = {"chain", "from_iterable", "map", "filter", "zip", "enumerate", "iter", "islice"}
"""The library functions that return before they take an item from their arguments."""


def makers_among(links: list[CallLink], callees: Callable[[CallLink], list[CallNode]]) -> set[CallNode]:
    """Of the sources of a cycle's links, the plain functions that return a generator or coroutine on the cycle."""
    pending: list[CallNode] = []
    returned_by: dict[CallNode, list[CallNode]] = defaultdict(list)
    results = {function: _results_of(function) for function in {link.source.function for link in links}}
    for link in links:
        returned = results[link.source.function]
        if not returned.isdisjoint(link.site.scope.outwards()):
            pending.append(link.source)
        elif link.site.expression in returned:
            for callee in callees(link):
                returned_by[callee].append(link.source)
    pending += [source for callee, sources in returned_by.items() if _suspends(callee) for source in sources]
    makers: set[CallNode] = set()
    for maker in pending:
        if maker not in makers:
            makers.add(maker)
            pending += returned_by.get(maker, ())
    return makers


def _suspends(node: CallNode) -> bool:
    return node.function is not None and (node.function.is_async or node.function.yields)


def _results_of(function: Scope) -> set[object]:
    """The calls and generator expressions whose values a plain function returns without running them."""
    results: set[object] = set()
    pending = [] if _suspends(function) else list(function.returns)
    for value in pending:
        match value:
            case Either(options=options):
                pending += options
            case Display(items=(Within(scope=scope),)) if scope.name == GENERATOR_EXPRESSION:
                results.add(scope)
            case Call() if last_name(value.callee) in _LAZY:
                pending += value.arguments
            case Call():
                results.add(value)
            case str() if value in function.bindings:
                given = [binding.value for binding in function.bindings[value]]
                pending += [made for made in given if isinstance(made, Call | Display) and made not in pending]
    return results
