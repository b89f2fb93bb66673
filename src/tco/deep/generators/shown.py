"""What a relayed generator's `gi_yieldfrom` gives, so that a walk down the chain finds each level once."""

from __future__ import annotations

from itertools import starmap
from typing import Any, NoReturn

from tco.deep.generators.delegation import delegate_reader


class ShownDelegate(starmap):  # type: ignore[type-arg]
    """An iterator of one item that has the class and the attributes of what a copy is waiting for.

    The relayed generator can't wait for that delegate itself, or for its copy: `throw` and `close` would go straight
    there, past the relay. This has neither method, so the interpreter raises in the relayed generator.
    """

    __slots__ = ("copy",)
    copy: Any

    def send(self, value: object) -> NoReturn:
        raise StopIteration(value)

    def _delegate(self) -> Any:
        return delegate_reader(self.copy)(self.copy)

    def __getattr__(self, name: str) -> Any:
        if name in ("throw", "close"):
            raise AttributeError(name)
        return getattr(self._delegate(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._delegate())

    def __repr__(self) -> str:
        return repr(self._delegate())
