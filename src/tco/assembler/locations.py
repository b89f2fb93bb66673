"""Writing a code object's table of locations.

The `bytecode` library can too, but it writes columns from 128 to 255 as bytes that CPython takes for the start of an
entry, and it would take a fifth of the time of a decoration.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from tco.core.frames import Position

_LINE_ONLY, _LONG_FORM, _NO_LOCATION = (0x80 | form << 3 for form in (13, 14, 15))


def location_table(runs: Iterable[tuple[Position, int]], first_line: int) -> bytes:
    """The table for some positions, each with how many code units it covers."""
    parts, last = [], first_line
    for (line, end_line, column, end_column), units in runs:
        if line is None:
            parts.append(_entries(_NO_LOCATION, units, b"", b""))
            continue
        if end_line is None or column is None or end_column is None:
            parts.append(on_one_line(units, line - last))
        else:
            parts.append(_in_full(units, line - last, end_line - line, column, end_column))
        last = line
    return b"".join(parts)


@lru_cache(4096)
def on_one_line(units: int, down: int = 0) -> bytes:
    """Locations for some code units, all `down` lines below the last location."""
    return _entries(_LINE_ONLY, units, _signed(down), _signed(0))


@lru_cache(4096)
def _in_full(units: int, down: int, more_lines: int, column: int, end_column: int) -> bytes:
    rest = _number(more_lines) + _number(column + 1) + _number(end_column + 1)
    return _entries(_LONG_FORM, units, _signed(down) + rest, _signed(0) + rest)


def _entries(form: int, units: int, first: bytes, later: bytes) -> bytes:
    """An entry covers at most eight units."""
    eights, rest = divmod(units - 1, 8)
    return bytes([form | rest]) + first + (bytes([form | 7]) + later) * eights


def _signed(number: int) -> bytes:
    return _number(abs(number) << 1 | (number < 0))


def _number(number: int) -> bytes:
    return bytes([number]) if number < 64 else bytes([64 | number & 63]) + _number(number >> 6)
