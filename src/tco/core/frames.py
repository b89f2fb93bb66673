"""Reading frames and traceback entries."""

from __future__ import annotations

from itertools import islice
from types import CodeType

Position = tuple[int | None, int | None, int | None, int | None]


def position_in(code: CodeType, offset: int) -> Position:
    return next(islice(code.co_positions(), max(offset, 0) // 2, None))
