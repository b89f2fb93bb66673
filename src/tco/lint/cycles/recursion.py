"""The recursion cycles of a set of files: which are certain, which use stack, and what would make them safe."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from enum import Enum
from functools import cached_property
from itertools import filterfalse

from tco.core.cycles import cycles
from tco.core.verdicts import NOT_DECORATED, Reason
from tco.lint.cycles.cover import cover
from tco.lint.cycles.elimination import Elimination
from tco.lint.flows.value_flows import ValueFlow
from tco.lint.graph.call_graph import CallGraph
from tco.lint.graph.links import CallLink, CallNode, Route
from tco.lint.names.resolver import Names
from tco.lint.source.files import SourceFile
from tco.lint.source.outline import DEF, Scope


class StackOutcome(Enum):
    """What deep recursion on a cycle does to the stack, worst first. The values are those of the JSON."""

    NEEDS_STACKSAFE = "needs stacksafe"
    NEEDS_TCO = "needs tco"
    IN_DOUBT = "in doubt"
    """It is safe as far as its certain calls go, but it lies on a possible cycle that isn't."""
    STACKSAFE = "stacksafe"
    CONSTANT = "constant"

    @property
    def overflows(self) -> bool:
        return self in (StackOutcome.NEEDS_STACKSAFE, StackOutcome.NEEDS_TCO)


class Cycle:
    """Functions that can all reach each other, by certain calls alone or by possible ones too."""

    def __init__(self, recursion: Recursion, nodes: list[CallNode], certain: bool) -> None:
        self._recursion = recursion
        self.certain = certain
        self.nodes = dict.fromkeys(nodes)
        self.functions = recursion.in_order({node.function for node in nodes if node.function})
        self._behind: dict[ValueFlow, list[CallNode]] = {}
        self._reasons: dict[Hashable, Reason | None] = {}

    @cached_property
    def links(self) -> list[CallLink]:
        """In source order."""
        graph, order = self._recursion.graph, self._recursion.order
        links = (link for node in self.nodes if not isinstance(node, ValueFlow) for link in graph.links[node])
        inside = [link for link in links if link.target in self.nodes and (link.certain or not self.certain)]
        return sorted(inside, key=lambda link: (order[link.source.function], link.site.end, not link.certain))

    @cached_property
    def decorated(self) -> bool:
        """Whether someone meant @tco for one of its functions."""
        return any(map(self._recursion.graph.decorations.meant_for_tco, self.functions))

    def callees(self, link: CallLink) -> list[CallNode]:
        """The functions of this cycle that a link leads to."""
        start = link.target
        if not isinstance(start, ValueFlow):
            return [start]
        if start not in self._behind:
            seen: set[CallNode] = {start}
            reached: list[CallNode] = [start]
            for node in reached:
                if isinstance(node, ValueFlow):
                    fresh = [each for each in dict.fromkeys(node.targets) if each in self.nodes and each not in seen]
                    seen.update(fresh)
                    reached += fresh
            self._behind[start] = [node for node in reached if node.function]
        return self._behind[start]

    def reason(self, link: CallLink) -> Reason | None:
        """Why a link uses stack, as the functions are decorated now."""
        elimination = self._recursion.elimination
        if obstacle := elimination.call(link).obstacle:
            return obstacle
        key = elimination.circumstances(link)
        if key not in self._reasons:
            self._reasons[key] = elimination.reason(link, self.callees(link))
        return self._reasons[key]

    def fault(self, link: CallLink) -> Reason | None:
        """The same, except that a link between functions that know nothing of @tco is judged as if they had it."""
        reason = self.reason(link)
        return None if reason == NOT_DECORATED and not self._recursion.elimination.is_covered(link.source) else reason

    @cached_property
    def exposed(self) -> list[Cycle]:
        """The cycles within this one that use stack, and don't pass through @stacksafe."""
        is_safe = self._recursion.graph.decorations.under_stacksafe
        bare = [node for node in self.nodes if not (node.function and is_safe(node.function))]
        parts = [self] if len(bare) == len(self.nodes) else self._recursion.cycles_among(bare, self.certain)
        return [part for part in parts if part.grows]

    @cached_property
    def grows(self) -> bool:
        covered = self._recursion.elimination.is_covered
        return not all(covered(node) for node in self.nodes if node.function) or any(map(self.reason, self.links))

    @cached_property
    def wants_only_tco(self) -> bool:
        return all(part.reason(link) in (None, NOT_DECORATED) for part in self.exposed for link in part.links)

    @cached_property
    def without_tco(self) -> list[Scope]:
        """The functions of its exposed parts that have no @tco, in source order."""
        functions = {function for part in self.exposed for function in part.functions}
        return self._recursion.in_order(filterfalse(self._recursion.graph.decorations.under_tco, functions))

    @property
    def widest(self) -> Cycle:
        """The possible cycle that this one lies within, or else itself."""
        return self._recursion.widest[next(iter(self.nodes))]

    @cached_property
    def outcome(self) -> StackOutcome:
        wider = self.widest
        if self.exposed:
            return StackOutcome.NEEDS_TCO if wider.wants_only_tco else StackOutcome.NEEDS_STACKSAFE
        if any(node in part.nodes for part in wider.exposed for node in self.nodes):
            return StackOutcome.IN_DOUBT
        return StackOutcome.STACKSAFE if wider.grows else StackOutcome.CONSTANT


class Recursion:
    def __init__(self, files: list[SourceFile]) -> None:
        names = Names(files)
        self._files = names.files
        self.graph = CallGraph(names)
        self.order = {function: number for number, function in enumerate(self.graph.functions)}
        roots: list[CallNode] = [function for function in self.graph.functions if function.parent]
        wide = self._as_cycles(cycles(roots, self.graph.successors), certain=False)
        certain = [each for cycle in wide for each in self.cycles_among(cycle.nodes, certain=True)]
        self.certain_cycle = {node: cycle for cycle in certain for node in cycle.nodes}
        possible = [cycle for cycle in wide if self._has_possible_link(cycle)]
        self.widest = {**self.certain_cycle, **{node: cycle for cycle in possible for node in cycle.nodes}}
        """For each function that may recur, the largest cycle that it is on."""
        self.cycles = sorted([*certain, *possible], key=lambda cycle: self.order[cycle.functions[0]])
        """In source order. A certain cycle may lie within a possible one."""
        self.elimination = Elimination(names, self.graph)
        for cycle in wide:
            if cycle.decorated:
                self.elimination.find_partners((link, cycle.callees(link)) for link in cycle.links)

    def file_of(self, function: Scope) -> SourceFile:
        return self._files[function.outline]

    def in_order(self, functions: Iterable[Scope]) -> list[Scope]:
        return sorted(functions, key=self.order.__getitem__)

    def cycles_among(self, nodes: Iterable[CallNode], certain: bool) -> list[Cycle]:
        among = dict.fromkeys(nodes)
        successors = self.graph.certain_successors if certain else self.graph.successors
        return self._as_cycles(cycles(among, lambda node: [n for n in successors(node) if n in among]), certain)

    @cached_property
    def remedies(self) -> dict[Cycle, list[Scope]]:
        """For each cycle that overflows, few functions to decorate, given that the certain cycles get theirs."""
        remedies: dict[Cycle, list[Scope]] = {}
        chosen: set[Scope | None] = set()
        for cycle in sorted(self.cycles, key=lambda each: not each.certain):
            if cycle.outcome.overflows:
                needs_tco = cycle.outcome is StackOutcome.NEEDS_TCO
                found = self._for_tco(cycle) if needs_tco else self._for_stacksafe(cycle, chosen)
                remedies[cycle] = self.in_order(set(found) - chosen)
                chosen.update(remedies[cycle])
        return remedies

    def _for_tco(self, cycle: Cycle) -> Iterator[Scope]:
        """One @tco covers a cycle of tail calls within a module, if names show the cycle."""
        for part in cycle.exposed:
            bare = part.without_tco
            is_plain = cycle.certain and all(type(node) is Scope for node in part.nodes)
            is_plain &= all(link.route is Route.DIRECT for link in part.links)
            one_module = len({function.outline for function in part.functions}) == 1
            yield from sorted(bare, key=_merit, reverse=True)[:1] if is_plain and one_module else bare

    def _for_stacksafe(self, cycle: Cycle, chosen: set[Scope | None]) -> Iterator[Scope]:
        successors = self.graph.certain_successors if cycle.certain else self.graph.successors
        for part in cycle.exposed:
            nodes = [node for node in part.nodes if node.function not in chosen]
            yield from (node.function for node in cover(nodes, successors, _merit) if node.function)

    def _as_cycles(self, groups: list[list[CallNode]], certain: bool) -> list[Cycle]:
        return [Cycle(self, group, certain) for group in groups if any(node.function for node in group)]

    def _has_possible_link(self, cycle: Cycle) -> bool:
        nodes = cycle.nodes
        return any(
            isinstance(node, ValueFlow)
            or any(not link.certain and link.target in nodes for link in self.graph.links[node])
            for node in nodes
        )


def _merit(node: CallNode) -> int:
    """How good a place for a decorator it is: a `def` is better than a lambda, or a function that only forwards."""
    if not node.function:
        return 0
    return 2 if type(node) is Scope and node.kind is DEF else 1
