"""Choose few functions such that every way round a cycle passes through one of them.

The least such set, a minimum feedback vertex set, is NP-hard to find. This applies Levy and Low's reductions, which
lose nothing, and takes the busiest function whenever none applies.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from heapq import heapify, heappop, heappush
from typing import TypeVar

from tco.core.cycles import cycles

Node = TypeVar("Node", bound=Hashable)

_LEFT_BY_A_ROUND = 7 / 8
"""The share of nodes left when cycles are searched for again. Searching after each choice would take quadratic time."""


def cover(nodes: list[Node], successors: Callable[[Node], Iterable[Node]], merit: Callable[[Node], int]) -> list[Node]:
    """Few nodes that break every cycle, in their order. More merit is preferred, and one of none is never chosen."""
    number = {node: position for position, node in enumerate(nodes)}
    after = {number[node]: {number[to] for to in successors(node) if to in number} for node in nodes}
    return [nodes[chosen] for chosen in sorted(_Reduction(after, list(map(merit, nodes))).solve())]


class _Reduction:
    """A graph of numbers that shrinks as nodes are chosen, dropped or merged into a neighbour."""

    def __init__(self, after: dict[int, set[int]], merits: list[int]) -> None:
        self._after = after
        self._before: dict[int, set[int]] = {node: set() for node in after}
        for node, successors in after.items():
            for successor in successors:
                self._before[successor].add(node)
        self._merits = merits
        self._changed = list(after)
        self._chosen: list[int] = []

    def solve(self) -> list[int]:
        self._reduce()
        while self._after:
            self._drop_edges_between_cycles()
            self._reduce()
            enough = int(len(self._after) * _LEFT_BY_A_ROUND)
            queue = [self._priority(node) for node in self._after if self._merits[node]]
            if not queue:
                break
            heapify(queue)
            while queue and len(self._after) > enough:
                *_, node = entry = heappop(queue)
                if node in self._after and entry == self._priority(node):
                    self._chosen.append(node)
                    self._remove(node)
                    self._reduce()
                elif node in self._after:
                    heappush(queue, self._priority(node))
        return self._chosen

    def _priority(self, node: int) -> tuple[int, int, int]:
        return -self._merits[node], -len(self._before[node]) * len(self._after[node]), node

    def _reduce(self) -> None:
        while self._changed:
            node = self._changed.pop()
            if node not in self._after:
                continue
            before, after = self._before[node], self._after[node]
            if node in after and self._merits[node]:
                self._chosen.append(node)
                self._remove(node)
                continue
            before.discard(node)
            after.discard(node)
            if not before or not after:
                self._remove(node)
            elif any(len(side) == 1 and self._merits[min(side)] >= self._merits[node] for side in (before, after)):
                # Whatever passes through this node passes through its one neighbour, which is as good a choice.
                for predecessor in before:
                    self._after[predecessor] |= after
                for successor in after:
                    self._before[successor] |= before
                self._remove(node)

    def _remove(self, node: int) -> None:
        before, after = self._before.pop(node) - {node}, self._after.pop(node) - {node}
        for predecessor in before:
            self._after[predecessor].discard(node)
        for successor in after:
            self._before[successor].discard(node)
        self._changed += before | after

    def _drop_edges_between_cycles(self) -> None:
        groups = {node: group[0] for group in cycles(self._after, self._after.__getitem__) for node in group}
        for edges in self._after, self._before:
            for node, neighbours in edges.items():
                edges[node] = {other for other in neighbours if node in groups and groups.get(other) == groups[node]}
        self._changed += self._after
