"""The nodes of the call graph that stand for places where functions are kept."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from tco.lint.scopes import Scope


class ValueFlow:
    """A place that holds callables, such as a variable, or all the methods of one name."""

    __slots__ = ("_arguments", "_find", "_targets")
    function = None

    def __init__(self, find: Callable[..., Iterable[Destination]], arguments: tuple[Hashable, ...]) -> None:
        self._find = find
        self._arguments = arguments
        self._targets: list[Destination] | None = None

    @property
    def targets(self) -> list[Destination]:
        if self._targets is None:
            self._targets = list(self._find(*self._arguments))
        return self._targets


Destination = Scope | ValueFlow


class FunctionSearch:
    """Tells whether flows lead to any function, and remembers those that it has been through."""

    def __init__(self) -> None:
        self._leads_to_one: dict[ValueFlow, bool] = {}

    def finds_one(self, targets: list[Destination]) -> bool:
        came_from: dict[Destination, ValueFlow | None] = dict.fromkeys(targets)
        pending = list(came_from)
        for target in pending:
            if not isinstance(target, ValueFlow) or self._leads_to_one.get(target):
                while flow := came_from[target]:
                    self._leads_to_one[target := flow] = True
                return True
            for each in target.targets if target not in self._leads_to_one else ():
                if each not in came_from:
                    came_from[each] = target
                    pending.append(each)
        self._leads_to_one.update((each, False) for each in pending if isinstance(each, ValueFlow))
        return False
