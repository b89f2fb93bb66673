"""The recursion cycles of a set of files: which are certain, which use stack, and what would make them safe."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Iterator
from enum import Enum
from functools import cached_property

from tco.core.cycles import cycles
from tco.core.verdicts import NOT_DECORATED, Reason
from tco.lint.cycles.cover import cover
from tco.lint.cycles.data_classes import DataClassCycle, data_class_cycles
from tco.lint.cycles.elimination import Elimination
from tco.lint.cycles.laziness import makers_among
from tco.lint.flows.value_flows import ValueFlow
from tco.lint.graph.call_graph import CallGraph
from tco.lint.graph.links import CallLink, CallNode, Route
from tco.lint.names.meanings import STACKSAFE, TCO
from tco.lint.names.resolver import Names
from tco.lint.source.files import SourceFile
from tco.lint.source.outline import DEF, AnySite, Scope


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
        self._decorations = recursion.graph.decorations
        self._elimination = recursion.elimination
        self.certain = certain
        self.nodes = dict.fromkeys(nodes)
        self.functions = recursion.in_order({node.function for node in nodes if node.function})
        self._callees: dict[CallNode, list[CallNode]] = {}
        self._reasons: dict[Hashable, Reason | None] = {}

    @cached_property
    def links(self) -> list[CallLink]:
        """The links from one of its nodes to another, in source order."""
        graph, order = self._recursion.graph, self._recursion.order
        links = (link for node in self.nodes if not isinstance(node, ValueFlow) for link in graph.links[node])
        inside = [link for link in links if link.target in self.nodes and (link.certain or not self.certain)]
        return sorted(inside, key=lambda link: (order[link.source.function], link.site.end, not link.certain))

    @cached_property
    def decorated(self) -> bool:
        """Whether someone meant @tco for one of its functions."""
        return any(map(self._decorations.meant_for_tco, self.functions))

    def callees(self, link: CallLink) -> list[CallNode]:
        """The functions of this cycle that a link leads to."""
        if link.target not in self._callees:
            self._callees[link.target] = list(self._recursion.graph.callees(link, self.nodes))
        return self._callees[link.target]

    def reason(self, link: CallLink) -> Reason | None:
        """Why a link uses stack, as the functions are decorated now."""
        if obstacle := self._elimination.call(link).obstacle:
            return obstacle
        key = self._elimination.circumstances(link)
        if key not in self._reasons:
            self._reasons[key] = self._elimination.reason(link, self.callees(link))
        return self._reasons[key]

    def fault(self, link: CallLink) -> Reason | None:
        """Why a link uses stack, except that one between functions that know nothing of @tco is judged as under it."""
        reason, caller = self.reason(link), link.source.function
        if reason != NOT_DECORATED or self._elimination.is_covered(link.source):
            return reason
        is_let_down = self._decorations.meant_for_tco(caller) and not self._decorations.is_kept_undecorated(caller)
        return reason if is_let_down else None

    def explained(self, reason: Reason, link: CallLink) -> Reason:
        """A link's reason, with the fix that is due if a decorator was meant to cover the link and doesn't."""
        if maker := self._protected_maker:
            advice = "put @stacksafe on a generator or `async def`"
            return reason._replace(fix=f"{advice}, as `{maker.qualified_name}` has returned by the time that it recurs")
        callee = self.callees(link)[0].function if reason == NOT_DECORATED and self.decorated else None
        reason = self._recursion.explained(reason, callee or link.source.function)
        return self._lack_of_tco(link) if reason == NOT_DECORATED else reason

    def _lack_of_tco(self, link: CallLink) -> Reason:
        """The reason for a tail call whose callee lacks @tco. The usual wording takes the caller to have it."""
        if self._elimination.is_covered(link.source):
            return NOT_DECORATED
        if link.source in self.callees(link):
            name = link.source.function.qualified_name
            return NOT_DECORATED._replace(cause=f"`{name}` is not under @tco", fix=f"put @tco on `{name}`")
        return NOT_DECORATED._replace(cause="the caller is not under @tco", fix="put @tco on the caller and the callee")

    @cached_property
    def exposed(self) -> list[Cycle]:
        """The cycles within this one that use stack, and don't pass through @stacksafe."""
        protected = {node for node in self.nodes if node.function and self._decorations.under_stacksafe(node.function)}
        bare = [node for node in self.nodes if node not in protected or node in self.widest.makers]
        parts = [self] if len(bare) == len(self.nodes) else self._recursion.cycles_among(bare, self.certain)
        return [part for part in parts if part.grows]

    @cached_property
    def makers(self) -> set[CallNode]:
        """Its functions that only make a generator or coroutine, and so are not on the stack as that recurs."""
        return makers_among(self.links, self.callees)

    @cached_property
    def _protected_maker(self) -> Scope | None:
        protected = [node for node in self.nodes if node.function and self._decorations.under_stacksafe(node.function)]
        return next((node.function for node in protected if node in self.widest.makers), None)

    @cached_property
    def grows(self) -> bool:
        is_covered = all(self._elimination.is_covered(node) for node in self.nodes if node.function)
        return not is_covered or any(map(self.reason, self.links))

    @cached_property
    def wants_only_tco(self) -> bool:
        return all(part.reason(link) in (None, NOT_DECORATED) for part in self.exposed for link in part.links)

    @cached_property
    def without_tco(self) -> list[Scope]:
        """The functions of its exposed parts that @tco isn't on, in source order."""
        functions = {function for part in self.exposed for function in part.functions}
        return self._recursion.in_order(
            function for function in functions if not self._elimination.is_decorated(function)
        )

    @property
    def needed_entries(self) -> list[Scope]:
        """The functions to start by, if some of the others loop among themselves and have no @tco of their own."""
        looping = [node for node in self.nodes if node in self._elimination.inner_loops]
        return self._recursion.in_order(self._elimination.leaders_of(looping))

    @property
    def widest(self) -> Cycle:
        """The possible cycle that this one lies within, or else itself."""
        return self._recursion.widest[next(iter(self.nodes))]

    @property
    def is_news(self) -> bool:
        """Whether it is worth a mention. A possible cycle isn't, if a certain one has its functions and outcome."""
        twin = None if self.certain else self._recursion.certain_cycle.get(self.functions[0])
        return not (twin and twin.functions == self.functions and twin.outcome is self.outcome)

    @cached_property
    def outcome(self) -> StackOutcome:
        wider = self.widest
        if self.exposed:
            return StackOutcome.NEEDS_TCO if wider.wants_only_tco else StackOutcome.NEEDS_STACKSAFE
        if any(node in part.nodes for part in wider.exposed for node in self.nodes):
            return StackOutcome.IN_DOUBT
        return StackOutcome.STACKSAFE if wider.grows else StackOutcome.CONSTANT


class Recursion:
    """All the cycles of a set of files."""

    def __init__(self, files: list[SourceFile]) -> None:
        names = Names(files)
        self.files = files
        self._names = names
        self.graph = CallGraph(names)
        self.elimination = Elimination(names, self.graph)
        self.order = {function: number for number, function in enumerate(self.graph.functions)}
        roots: list[CallNode] = [
            function for function in self.graph.functions if function.parent and self.graph.links[function]
        ]
        wide = self._as_cycles(cycles(roots, self.graph.successors), certain=False)
        certain = [inner for cycle in wide for inner in self.cycles_among(cycle.nodes, certain=True)]
        self.certain_cycle = {node: cycle for cycle in certain for node in cycle.nodes}
        possible = [cycle for cycle in wide if self._has_possible_link(cycle)]
        self.widest = {**self.certain_cycle, **{node: cycle for cycle in possible for node in cycle.nodes}}
        """For each function that may recur, the largest cycle that it is on."""
        self.cycles = sorted([*certain, *possible], key=lambda cycle: self.order[cycle.functions[0]])
        """In source order. A certain cycle may lie within a possible one."""
        self.certain_first = sorted(self.cycles, key=lambda cycle: not cycle.certain)
        for cycle in wide if self.graph.decorations.registered_bare else ():
            for link in cycle.links:
                self.elimination.note_bypasses(link, cycle.callees(link))
        self.elimination.follow_chains()

    @cached_property
    def data_class_cycles(self) -> list[DataClassCycle]:
        """The possible cycles that are not among `cycles`, as their methods have no source."""
        return data_class_cycles(self._names, self.graph)

    def file_of(self, function: Scope) -> SourceFile:
        return self._names.files[function.outline]

    def in_order(self, functions: Iterable[Scope]) -> list[Scope]:
        return sorted(functions, key=self.order.__getitem__)

    def cycles_among(self, nodes: Iterable[CallNode], certain: bool) -> list[Cycle]:
        among = dict.fromkeys(nodes)
        successors = self.graph.certain_successors if certain else self.graph.successors
        return self._as_cycles(cycles(among, lambda node: [to for to in successors(node) if to in among]), certain)

    def explained(self, reason: Reason, function: Scope) -> Reason:
        """A reason, reworded if a decorator is meant for the function and misses it."""
        decorations, lacks_tco = self.graph.decorations, reason.code == NOT_DECORATED.code
        if lacks_tco and (gap := decorations.coverage(TCO, function).gap):
            return reason._replace(cause=f"`tco` at {self._where(gap.site)} {gap.cause}", fix=gap.fix)
        if gap := decorations.coverage(STACKSAFE, function).gap:
            return reason._replace(fix=f"`stacksafe` at {self._where(gap.site)} {gap.cause}: {gap.fix}")
        if reason == NOT_DECORATED and function in self.elimination.bypassed:
            return reason._replace(
                cause=f"`{function.qualified_name}` is registered or stored before @tco replaces it",
                fix="put @tco directly on the `def`",
            )
        if reason == NOT_DECORATED and (entry := self.elimination.bare_entries.get(function)):
            return reason._replace(
                cause=f"the callee has no @tco, and {self._where(entry)} starts its loop without one"
            )
        return reason

    @cached_property
    def remedies(self) -> dict[Cycle, list[Scope]]:
        """For each cycle that overflows, few functions to decorate, given that the certain cycles get theirs."""
        remedies: dict[Cycle, list[Scope]] = {}
        chosen: set[Scope | None] = set()
        for cycle in self.certain_first:
            if cycle.outcome.overflows:
                needs_tco = cycle.outcome is StackOutcome.NEEDS_TCO
                found = self._for_tco(cycle) if needs_tco else self._for_stacksafe(cycle, chosen)
                remedies[cycle] = self.in_order(set(found) - chosen)
                chosen.update(remedies[cycle])
        return remedies

    def _for_tco(self, cycle: Cycle) -> Iterator[Scope]:
        """Where names show a cycle of tail calls within a module, one @tco on each way round will do."""
        for part in cycle.exposed:
            is_plain = cycle.certain and all(type(node) is Scope for node in part.nodes)
            is_plain &= all(link.route is Route.DIRECT for link in part.links)
            if is_plain and len({function.outline for function in part.functions}) == 1:
                yield from self._cover(list(part.without_tco), certain=True)
            else:
                yield from part.without_tco

    def _for_stacksafe(self, cycle: Cycle, chosen: set[Scope | None]) -> Iterator[Scope]:
        for part in cycle.exposed:
            nodes = [node for node in part.nodes if node.function not in chosen]
            yield from self._cover(nodes, cycle.certain, poor=cycle.widest.makers)

    def _cover(self, nodes: list[CallNode], certain: bool, poor: Container[CallNode] = ()) -> list[Scope]:
        """Few functions that break every cycle among some nodes. One that is `poor` is a last resort."""
        successors = self.graph.certain_successors if certain else self.graph.successors
        return [node.function for node in cover(nodes, successors, lambda node: _merit(node, poor)) if node.function]

    def _where(self, site: AnySite) -> str:
        return self.file_of(site.scope).line_of(site.start)

    def _as_cycles(self, groups: list[list[CallNode]], certain: bool) -> list[Cycle]:
        return [Cycle(self, group, certain) for group in groups if any(node.function for node in group)]

    def _has_possible_link(self, cycle: Cycle) -> bool:
        nodes = cycle.nodes
        return any(
            isinstance(node, ValueFlow)
            or any(not link.certain and link.target in nodes for link in self.graph.links[node])
            for node in nodes
        )


def _merit(node: CallNode, poor: Container[CallNode]) -> int:
    """How good a place for a decorator it is: a `def` is better than a lambda, or a function that only forwards."""
    if not node.function:
        return 0
    if node in poor:
        return 1
    return 3 if type(node) is Scope and node.kind is DEF else 2
