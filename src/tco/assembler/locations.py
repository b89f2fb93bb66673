"""Writing a code object's table of locations.

The `bytecode` library can too, but it writes columns from 128 to 255 as bytes that CPython takes for the start of an
entry, and it would take a fifth of the time of a decoration.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from tco.core.frames import Position

_LINE_ONLY, _LONG_FORM, _NO_LOCATION = (0x80 | form << 3 for form in (13, 14, 15))
"""The first byte of each form of entry. Its lowest bits say how many code units the entry covers, less one."""
_MOST_UNITS = 8
_CONTINUES = 64
"""A number is written in base 64, lowest digit first, with this added to all but the last."""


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
    """As many entries of one form as cover some units. The first holds `first`, and the others `later`."""
    full_entries, rest = divmod(units - 1, _MOST_UNITS)
    return bytes([form | rest]) + first + (bytes([form | _MOST_UNITS - 1]) + later) * full_entries


def _signed(number: int) -> bytes:
    sign_bit = 1 if number < 0 else 0
    return _number(abs(number) << 1 | sign_bit)


def _number(number: int) -> bytes:
    higher, digit = divmod(number, _CONTINUES)
    return bytes([_CONTINUES + digit]) + _number(higher) if higher else bytes([digit])
