"""Why a file can't be analysed, and where."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_OWN_FRAMES = 100
"""More than the analysis has on the stack when it compiles, which a script's compiler wouldn't have beneath it."""


class Location(NamedTuple):
    """Somewhere in a file, as an editor counts: from 1, and in characters."""

    line: int | None = None
    column: int | None = None
    cell: int | None = None

    def within(self, path: str) -> str:
        parts = path, self.cell and f"cell {self.cell}", self.line, self.line and self.column
        return ":".join(str(part) for part in parts if part)


class SourceError(Exception):
    """A file can't be analysed. The message gives the cause."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location or Location()


@contextmanager
def compiling(headroom: int = _OWN_FRAMES) -> Iterator[None]:
    """Let the compiler go as deep as it would for a script, keep it quiet, and word its failures."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + headroom)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except SyntaxError as error:
        line, column = (number if number and number > 0 else None for number in (error.lineno, error.offset))
        raise SourceError(f"syntax error: {error.msg}", Location(line, column)) from None
    except (RecursionError, MemoryError):
        raise SourceError("it is too deeply nested for Python to compile") from None
    except ValueError as error:
        raise SourceError(str(error)) from None
    finally:
        sys.setrecursionlimit(limit)
