"""Insert ready-made bytes at the start of a function.

Jumps are relative, so the function's own bytes stay as the compiler made them. Only its two tables need mending. That
is some thirty times as quick as decoding it, which matters for a whole package, and no opcode can be refused.
"""

from __future__ import annotations

import re
from functools import cache
from opcode import opmap
from operator import itemgetter
from types import CodeType
from typing import Any, NamedTuple

from tco.assembler.versions import cache_size
from tco.core.flags import KIND

Entry = tuple[int, int, int, int]
"""In the exception table: start, size and target in code units, then the stack depth with its flag."""

_LOCATION = re.compile(rb"[\x80-\xff][\x00-\x7f]*")
_LINE_ONLY = 0x80 | 13 << 3


class Prologue(NamedTuple):
    code: bytes
    """Its last unit is never run."""
    handlers: tuple[Entry, ...]
    constants: tuple[Any, ...]
    names: tuple[str, ...]
    stack_size: int


def splice(
    code: CodeType, prologue: Prologue, units: bytes, constants: tuple[Any, ...], names: tuple[str, ...]
) -> CodeType:
    """`units` are the prologue's bytes for this function.

    A plain function gets them before its RESUME, where its frame is still hidden. A generator's never is.
    """
    own, at = code.co_code, end_of_head(code) if code.co_flags & KIND else start_of_resume(code)
    return code.replace(
        co_code=own[:at] + units + own[at:],
        co_consts=constants,
        co_names=names,
        co_exceptiontable=_exception_table(code, prologue.handlers, len(units) // 2, at // 2),
        co_linetable=_line_table(code, len(units) // 2, at // 2),
        co_stacksize=max(code.co_stacksize, prologue.stack_size),
    )


def start_of_resume(code: CodeType) -> int:
    return 2 * code.co_code[::2].index(opmap["RESUME"])


def end_of_head(code: CodeType) -> int:
    """The byte offset at which the frame is set up."""
    return start_of_resume(code) + 2 * (1 + cache_size("RESUME"))


def handlers_of(code: CodeType) -> list[Entry]:
    numbers, number = [], 0
    for byte in code.co_exceptiontable:
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(number)
            number = 0
    return list(zip(numbers[::4], numbers[1::4], numbers[2::4], numbers[3::4], strict=True))


@cache
def on_one_line(units: int, down: int = 0) -> bytes:
    """Locations for some code units, all `down` lines below the last location."""
    number = abs(down) << 1 | (down < 0)
    distance = bytearray()
    while number >= 64:
        distance.append(64 | number & 63)
        number >>= 6
    eights, rest = divmod(units - 1, 8)
    return bytes([_LINE_ONLY | rest, *distance, number]) + bytes([_LINE_ONLY | 7, 0]) * eights


def _exception_table(code: CodeType, handlers: tuple[Entry, ...], added: int, at: int) -> bytes:
    earlier, later = [], []
    for start, size, target, depth in handlers_of(code):
        before = min(max(at - start, 0), size)
        earlier.append((start, before, target + added, depth))
        later.append((start + before + added, size - before, target + added, depth))
    return _encoded(earlier) + _moved_and_encoded(handlers, at) + _encoded(later)


@cache
def _moved_and_encoded(handlers: tuple[Entry, ...], at: int) -> bytes:
    return _encoded([(start + at, size, target + at, depth) for start, size, target, depth in handlers])


def _encoded(entries: list[Entry]) -> bytes:
    table = bytearray()
    for entry in filter(itemgetter(1), entries):
        first = len(table)
        for number in entry:
            if number >= 64:
                table += bytes(64 | number >> shift & 63 for shift in (24, 18, 12, 6) if number >> shift)
            table.append(number & 63)
        table[first] |= 128
    return bytes(table)


def _line_table(code: CodeType, added: int, at: int) -> bytes:
    """The prologue is on the line of the first statement, so that a debugger or a coverage tool sees no extra line."""
    table, covered, cut = code.co_linetable, 0, 0
    for location in _LOCATION.finditer(table):
        if covered >= at:
            break
        covered, cut = covered + (location[0][0] & 7) + 1, location.end()
    last = first = code.co_firstlineno
    for start, _, line in code.co_lines():
        if line is not None:
            first = line
            if start >= 2 * at:
                break
            last = line
    return table[:cut] + on_one_line(added - 1, first - last) + on_one_line(1, last - first) + table[cut:]
