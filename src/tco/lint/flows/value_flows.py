"""The nodes of the call graph that stand for places where functions are kept."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from tco.lint.source.outline import Scope


class ValueFlow:
    """A place that holds callables, such as a variable, or all the methods of one name."""

    __slots__ = ("_arguments", "_find", "_targets")
    function = None
    """Every node of the graph has this attribute, and a flow runs no function itself."""

    def __init__(self, find: Callable[..., Iterable[Destination]], arguments: tuple[Hashable, ...]) -> None:
        self._find = find
        self._arguments = arguments
        self._targets: list[Destination] | None = None

    @property
    def targets(self) -> list[Destination]:
        """What it holds, which is looked for only if some call leads here."""
        if self._targets is None:
            self._targets = list(self._find(*self._arguments))
        return self._targets


Destination = Scope | ValueFlow


class FlowMaker:
    """Makes each flow once, so that calls which reach the same functions share one node."""

    def __init__(self) -> None:
        self._flows: dict[Hashable, ValueFlow] = {}

    def flow(self, find: Callable[..., Iterable[Destination]], *arguments: Hashable) -> ValueFlow:
        """The flow whose targets are `find(*arguments)`."""
        key = (find.__name__, *arguments)
        flow = self._flows.get(key)
        if flow is None:
            flow = self._flows[key] = ValueFlow(find, arguments)
        return flow


class FunctionSearch:
    """Tells whether flows lead to any function, and remembers those that it has been through."""

    def __init__(self) -> None:
        self._leads_to_one: dict[ValueFlow, bool] = {}

    def finds_one(self, targets: list[Destination]) -> bool:
        came_from: dict[Destination, ValueFlow | None] = dict.fromkeys(targets)
        pending = list(came_from)
        for target in pending:
            if not isinstance(target, ValueFlow) or self._leads_to_one.get(target):
                flow = came_from[target]
                while flow:
                    self._leads_to_one[flow] = True
                    flow = came_from[flow]
                return True
            if target in self._leads_to_one:
                continue
            for held in target.targets:
                if held not in came_from:
                    came_from[held] = target
                    pending.append(held)
        self._leads_to_one.update((flow, False) for flow in pending if isinstance(flow, ValueFlow))
        return False
