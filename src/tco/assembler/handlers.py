"""Reading and writing a code object's exception table, which the `bytecode` library does.

It is slow to import, so that waits for a table that is not empty.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

from tco.core.verdicts import Refusal

_EMPTY = compile("", "", "exec").replace(co_code=b"", co_linetable=b"")


class Protected(NamedTuple):
    """A range of code units, and where its exceptions go."""

    start: int
    end: int
    target: int
    depth: int
    push_lasti: bool

    def moved(self, units: int) -> Protected:
        return Protected(self.start + units, self.end + units, self.target + units, self.depth, self.push_lasti)


def protected_ranges(table: bytes) -> list[Protected]:
    if not table:
        return []
    with _refusing_on_failure():  # Given instructions too, the library would make an object for each code unit.
        entries = _library().ConcreteBytecode.from_code(_EMPTY.replace(co_exceptiontable=table)).exception_table
    return [Protected(e.start_offset, e.stop_offset + 1, e.target, e.stack_depth, e.push_lasti) for e in entries]


@lru_cache(1024)
def exception_table(ranges: tuple[Protected, ...]) -> bytes:
    if not ranges:
        return b""
    with _refusing_on_failure():
        concrete, entry = _library().ConcreteBytecode(), _library().ExceptionTableEntry
        concrete.exception_table = [entry(start, end - 1, *rest) for start, end, *rest in ranges]
        return bytes(concrete.to_code(stacksize=0, compute_exception_stack_depths=False).co_exceptiontable)


@cache
def _library() -> Any:
    import bytecode.concrete

    return bytecode.concrete


@contextmanager
def _refusing_on_failure() -> Iterator[None]:
    try:
        yield
    except (RecursionError, MemoryError):
        raise
    except Exception as error:  # With a later release, or on a new interpreter, the library may fail in any way.
        raise Refusal(f"the `bytecode` library failed ({type(error).__name__}: {error})") from None
