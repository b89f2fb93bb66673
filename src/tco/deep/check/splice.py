"""Inserting the depth check at the start of a function.

Jumps are relative, so the function's own bytes stay as the compiler made them. Only its two tables need mending. That
is some thirty times as quick as decoding it, which matters for a whole package, and no opcode can be refused.
"""

from __future__ import annotations

from functools import cache, lru_cache
from types import CodeType
from typing import NamedTuple

from tco.assembler.handlers import exception_table, protected_ranges
from tco.assembler.instructions import NOWHERE
from tco.assembler.locations import location_table, on_one_line
from tco.core.flags import KIND
from tco.core.marks import Origin
from tco.deep.check.hidden import ready_for_tracers
from tco.deep.check.mark import Mark
from tco.deep.check.prologue import FEWEST_SLOTS, end_of_head, prologue_for, rounded_up, start_of_resume

_STARTS_A_LOCATION = 0x80
_UNITS_OF_A_LOCATION = 0x07
"""The bits of a location's first byte. The low ones hold one less than the number of code units that it covers."""


def with_check(guard: Mark, origin: Origin) -> CodeType:
    """The guard's body, starting with the check.

    A plain function gets it before its RESUME, where its frame is still hidden. A generator's never is.
    """
    body = guard.body
    own, constants, names, table = body.co_code, body.co_consts, body.co_names, body.co_exceptiontable
    slots = rounded_up(max(len(constants), len(names)), FEWEST_SLOTS)
    prologue = prologue_for(body, slots)
    at = end_of_head(body) if body.co_flags & KIND else start_of_resume(body)
    place = _place(at // 2, len(prologue.code) // 2, prologue.last_resort)
    checked = body.replace(
        co_code=own[:at] + prologue.code + own[at:],
        co_consts=constants + (None,) * (slots - len(constants)) + (guard, *prologue.constants, guard, origin),
        co_names=names + ("",) * (slots - len(names)) + prologue.names,
        co_exceptiontable=_head_of_table(table if at else b"", prologue.handlers, place)
        + _rest_of_table(table, len(own) // 2, place),
        co_linetable=_line_table(body, place),
        co_stacksize=max(body.co_stacksize, prologue.stack_size),
    )
    return ready_for_tracers(checked)


class _Place(NamedTuple):
    """Where a prologue goes, in code units."""

    start: int
    length: int
    last_resort: int
    """Counted from its start."""


_place = cache(_Place)


@lru_cache(1024)
def _head_of_table(table: bytes, handlers: bytes, place: _Place) -> bytes:
    """The exception table up to the end of the prologue."""
    head = [
        covered._replace(end=min(covered.end, place.start), target=covered.target + place.length)
        for covered in protected_ranges(table)
        if covered.start < place.start
    ]
    return exception_table([*head, *(covered.moved(place.start) for covered in protected_ranges(handlers))])


def _rest_of_table(table: bytes, length: int, place: _Place) -> bytes:
    """The exception table from there on. Whatever the function doesn't handle goes to the prologue's last resort."""
    added, last_resort = place.length, place.start + place.last_resort
    ranges, reached = [], place.start
    for start, end, target, depth, push_lasti in protected_ranges(table) if table else ():
        if start > reached:
            ranges.append((reached + added, start + added, last_resort, 0, True))
        if end > reached:
            ranges.append((max(start, reached) + added, end + added, target + added, depth, push_lasti))
            reached = end
    if length > reached:
        ranges.append((reached + added, length + added, last_resort, 0, True))
    return exception_table(ranges)


def _line_table(code: CodeType, place: _Place) -> bytes:
    """The check is on the line of the first statement, so that a debugger or a coverage tool sees no extra line."""
    table, at = code.co_linetable, place.start
    cut = _end_of_locations(table, at) if at else 0
    last = first = code.co_firstlineno
    for start, _, line in code.co_lines():
        if line is not None:
            first = line
            if start >= 2 * at:
                break
            last = line
    return table[:cut] + _locations(place, first - last) + table[cut:]


def _end_of_locations(table: bytes, units: int) -> int:
    """Where the locations of a function's first few code units end."""
    for index, byte in enumerate(table):
        if byte & _STARTS_A_LOCATION:
            if units <= 0:
                return index
            units -= (byte & _UNITS_OF_A_LOCATION) + 1
    return len(table)


@cache
def _locations(place: _Place, down: int) -> bytes:
    """The last resort has no line. The unit after it goes back to the line from which the rest of the table counts."""
    nowhere = location_table([(NOWHERE, place.length - place.last_resort - 1)], 0)
    return on_one_line(place.last_resort, down) + nowhere + on_one_line(1, -down)
