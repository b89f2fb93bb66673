"""What a relayed generator's `gi_yieldfrom` gives, so that a walk down the chain finds each level once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class ShownDelegate:
    """Has the class and the attributes of what a copy is waiting for, and resumes that when it is resumed.

    The relayed generator can't wait for that delegate itself, or for its copy: `throw` and `close` would go straight
    there, past the relay. This has neither method, so the interpreter raises in the relayed generator.
    """

    __slots__ = ("_found", "find")
    _found: Any
    find: Callable[[], Any]
    """Gives the delegate, or None while it is running. Holding it from the start would count as sharing it."""

    def _delegate(self) -> Any:
        if getattr(self, "_found", None) is None:
            self._found = self.find()
        return self._found

    def __iter__(self) -> ShownDelegate:
        return self

    def __next__(self) -> Any:
        return next(self._resumable())

    def send(self, value: object) -> Any:
        return self._resumable().send(value)

    def _resumable(self) -> Any:
        if self._delegate() is None:
            raise ValueError("generator already executing")
        return self._found

    def __getattr__(self, name: str) -> Any:
        if name in ("throw", "close", "_found"):
            raise AttributeError(name)
        return getattr(self._delegate(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._delegate())

    def __repr__(self) -> str:
        return repr(self._delegate())
