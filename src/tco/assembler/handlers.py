"""Reading and writing a code object's exception table.

The `bytecode` library reads it, and is imported at the first table that is not empty, since that takes a third of a
small program's start-up. Its only public way to write one builds a whole code object.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

from tco.core.verdicts import Refusal

_GROUP_SIZE = 6
_LOW_BITS, _CONTINUES, _STARTS_AN_ENTRY = 0x3F, 0x40, 0x80
"""Each byte of a table has a group of a number's bits, and two flags above it."""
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


@lru_cache(1024)
def protected_ranges(table: bytes) -> tuple[Protected, ...]:
    if not table:
        return ()
    with _refusing_on_failure():  # Given instructions too, the library would make an object for each code unit.
        entries = _library().from_code(_EMPTY.replace(co_exceptiontable=table)).exception_table
    return tuple(
        [
            Protected(entry.start_offset, entry.stop_offset + 1, entry.target, entry.stack_depth, entry.push_lasti)
            for entry in entries
        ]
    )


def exception_table(ranges: Iterable[tuple[int, int, int, int, bool]]) -> bytes:
    """The table for some ranges, each as in `Protected`."""
    parts: list[bytes] = []
    for start, end, target, depth, push_lasti in ranges:
        parts += _encoded(start, True), _encoded(end - start), _encoded(target), _encoded(depth << 1 | push_lasti)
    return b"".join(parts)


@lru_cache(8192)
def _encoded(number: int, starts_an_entry: bool = False) -> bytes:
    """One number of a table: six bits to a byte, the highest first."""
    groups = [number & _LOW_BITS]
    while number := number >> _GROUP_SIZE:
        groups.append(number & _LOW_BITS | _CONTINUES)
    if starts_an_entry:
        groups[-1] |= _STARTS_AN_ENTRY
    return bytes(reversed(groups))


@cache
def _library() -> Any:
    from bytecode import ConcreteBytecode

    return ConcreteBytecode


@contextmanager
def _refusing_on_failure() -> Iterator[None]:
    try:
        yield
    except (RecursionError, MemoryError):
        raise
    except Exception as error:  # With a later release, or on a new interpreter, the library may fail in any way.
        raise Refusal(f"the `bytecode` library failed ({type(error).__name__}: {error})") from None
