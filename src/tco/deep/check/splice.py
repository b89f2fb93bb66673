"""Inserting the depth check at the start of a function.

Jumps are relative, so the function's own bytes stay as the compiler made them. Only its two tables need mending. That
is some thirty times as quick as decoding it, which matters for a whole package, and no opcode can be refused.
"""

from __future__ import annotations

from functools import cache, lru_cache
from types import CodeType
from typing import Any

from tco.assembler.handlers import Protected, exception_table, protected_ranges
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
    constants, names = _padded(body.co_consts, None), _padded(body.co_names, "")
    prologue = prologue_for(body, len(constants), len(names))
    own, at = body.co_code, end_of_head(body) if body.co_flags & KIND else start_of_resume(body)
    added = len(prologue.code) // 2
    checked = body.replace(
        co_code=own[:at] + prologue.code + own[at:],
        co_consts=(*constants, *filled(prologue.constants, guard), guard, origin),
        co_names=names + prologue.names,
        co_exceptiontable=_head_of_table(body.co_exceptiontable if at else b"", prologue.handlers, added, at // 2)
        + _rest_of_table(body.co_exceptiontable, len(own) // 2, prologue.last_resort, added, at // 2),
        co_linetable=_line_table(body, prologue.last_resort, added, at // 2),
        co_stacksize=max(body.co_stacksize, prologue.stack_size),
    )
    return ready_for_tracers(checked)


def filled(constants: tuple[Any, ...], guard: Mark) -> list[Any]:
    """A template's constants, with each string replaced by what it stands for."""
    meanings = {"guard": guard, "RecursionError": RecursionError}
    return [meanings.get(constant, constant) if type(constant) is str else constant for constant in constants]


def _padded(items: tuple[Any, ...], filler: object) -> tuple[Any, ...]:
    return items + (filler,) * (rounded_up(len(items), FEWEST_SLOTS) - len(items))


@lru_cache(1024)
def _head_of_table(table: bytes, handlers: tuple[Protected, ...], added: int, at: int) -> bytes:
    """The exception table up to the end of a prologue of `added` units, which is put in at unit `at`."""
    head = [
        covered._replace(end=min(covered.end, at), target=covered.target + added)
        for covered in protected_ranges(table)
        if covered.start < at
    ]
    return exception_table((*head, *(covered.moved(at) for covered in handlers)))


@lru_cache(4096)  # Most functions have no handlers, or only the one that each generator has.
def _rest_of_table(table: bytes, length: int, last_resort: int, added: int, at: int) -> bytes:
    """The exception table from there on. Whatever the function doesn't handle goes to the prologue's last resort."""
    ranges, reached = [], at + added
    for covered in protected_ranges(table):
        if covered.end > at:
            covered = covered.moved(added)
            ranges.append(Protected(reached, covered.start, at + last_resort, 0, True))
            ranges.append(covered._replace(start=max(covered.start, reached)))
            reached = covered.end
    ranges.append(Protected(reached, length + added, at + last_resort, 0, True))
    return exception_table(tuple([covered for covered in ranges if covered.start < covered.end]))


def _line_table(code: CodeType, last_resort: int, added: int, at: int) -> bytes:
    """The check is on the line of the first statement, so that a debugger or a coverage tool sees no extra line."""
    table = code.co_linetable
    cut = _end_of_locations(table, at) if at else 0
    last = first = code.co_firstlineno
    for start, _, line in code.co_lines():
        if line is not None:
            first = line
            if start >= 2 * at:
                break
            last = line
    return table[:cut] + _locations(last_resort, added, first - last) + table[cut:]


def _end_of_locations(table: bytes, units: int) -> int:
    """Where the locations of a function's first few code units end."""
    for index, byte in enumerate(table):
        if byte & _STARTS_A_LOCATION:
            if units <= 0:
                return index
            units -= (byte & _UNITS_OF_A_LOCATION) + 1
    return len(table)


@cache
def _locations(last_resort: int, added: int, down: int) -> bytes:
    """The last resort has no line. The unit after it goes back to the line from which the rest of the table counts."""
    nowhere = location_table([(NOWHERE, added - last_resort - 1)], 0)
    return on_one_line(last_resort, down) + nowhere + on_one_line(1, -down)
