"""Places in a file, each packed into one number so that they are cheap to keep and compare in source order."""

from __future__ import annotations

from typing import Any

from tco.core.verdicts import Span

Place = int
"""A line and a byte offset within it."""
LINE = 1 << 32
"""What one line adds to a place. No line has this many bytes."""
FILE_START: Place = 0
NEVER: Place = LINE * LINE
"""Past the end of any file."""


def place_at(line: int, offset: int) -> Place:
    return line * LINE + offset


def start_of(node: Any) -> Place:
    start: Place = node.lineno * LINE + node.col_offset
    return start


def end_of(node: Any) -> Place:
    end: Place = node.end_lineno * LINE + node.end_col_offset
    return end


def span_between(start: Place, end: Place) -> Span:
    return Span(start // LINE, end // LINE, start % LINE, end % LINE)
