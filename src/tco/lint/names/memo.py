"""Remembered answers to questions that ask each other, and that may do so in a circle."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Answer = TypeVar("Answer")


class BoundedMemo(Generic[Answer]):
    """Asks each question once. The answer is None for one that depends on itself, or that lies too deep."""

    def __init__(self, deepest: int) -> None:
        self._deepest = deepest
        self._answers: dict[Hashable, Answer | None] = {}
        self.depth = 0
        """How many questions are open. A caller that recurs by itself counts its own steps here too."""

    @property
    def has_room(self) -> bool:
        return self.depth < self._deepest

    def once(self, work: Callable[..., Answer | None], *arguments: Hashable) -> Answer | None:
        key = (work.__name__, *arguments)
        known = self._answers.get(key, self)
        if known is not self:
            return known  # type: ignore[return-value]
        if self.depth >= self._deepest:
            return None
        self._answers[key] = None
        self.depth += 1
        answer = self._answers[key] = work(*arguments)
        self.depth -= 1
        return answer
