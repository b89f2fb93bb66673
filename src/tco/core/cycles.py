"""Recursion cycles of a call graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def cycles(roots: Iterable[Node], callees: Callable[[Node], Iterable[Node]]) -> list[list[Node]]:
    """The groups of nodes, reachable from `roots`, in which each can reach itself and all the others.

    This is Tarjan's algorithm, on a stack of its own. `callees` is asked once for each node, and a group lists its
    nodes in the order that they were reached.
    """
    found: list[list[Node]] = []
    seen: set[Node] = set()
    calls_itself: set[Node] = set()
    ungrouped: list[Node] = []
    lowest: dict[Node, int] = {}  # For each ungrouped node, the first place in `ungrouped` that it is known to reach.
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        lowest[root] = 0
        ungrouped.append(root)
        path = [(root, 0, iter(callees(root)))]
        while path:
            node, place, remaining = path[-1]
            for callee in remaining:
                if callee not in seen:
                    seen.add(callee)
                    lowest[callee] = len(ungrouped)
                    path.append((callee, len(ungrouped), iter(callees(callee))))
                    ungrouped.append(callee)
                    break
                if callee == node:
                    calls_itself.add(node)
                elif callee in lowest:
                    lowest[node] = min(lowest[node], lowest[callee])
            else:
                path.pop()
                if lowest[node] < place:
                    caller = path[-1][0]
                    lowest[caller] = min(lowest[caller], lowest[node])
                    continue
                group = ungrouped[place:]
                del ungrouped[place:]
                for member in group:
                    del lowest[member]
                if len(group) > 1 or node in calls_itself:
                    found.append(group)
    return found
