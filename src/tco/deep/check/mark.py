"""How a protected code object is recognised."""

from __future__ import annotations

from types import CodeType

from tco.core.marks import Protection, protection_of


class Mark(Protection):
    """The constant of protected code that says what it protects."""

    body: CodeType
    """The code without its depth check. The functions defined in it have theirs."""
    max_depth: int


def mark_of(code: CodeType) -> Mark | None:
    mark = protection_of(code)
    return mark if isinstance(mark, Mark) else None
