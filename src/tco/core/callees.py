"""The expression in front of a call's parentheses, as a value.

For what a callee reaches when it runs, see `resolution.py`.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Operation(Enum):
    """A step that is no attribute. Its operands are left out."""

    SUBSCRIPT = "[...]"
    CALL = "(...)"


class Callee(NamedTuple):
    """A root, and the steps from it: `self.table[key]` is ``Callee("self", ("table", Operation.SUBSCRIPT))``."""

    root: str | None
    """The variable that it starts from, or None for any other expression."""
    steps: tuple[str | Operation, ...] = ()
    """Each is an attribute's name or an operation."""

    def __str__(self) -> str:
        steps = (f".{step}" if isinstance(step, str) else step.value for step in self.steps)
        return (self.root or "(...)") + "".join(steps)

    @property
    def variable(self) -> str | None:
        """The callee's name, if it is a bare one."""
        return None if self.steps else self.root

    @property
    def attribute(self) -> str | None:
        """The attribute that the callee ends with, if it ends with one."""
        return self.steps[-1] if self.steps and isinstance(self.steps[-1], str) else None

    @property
    def name(self) -> str | None:
        """The name that the callee ends with, be it a variable's or an attribute's."""
        return self.variable or self.attribute

    @property
    def holder(self) -> Callee:
        """The callee without its last step: `self.table` for `self.table[key]`."""
        return Callee(self.root, self.steps[:-1])
