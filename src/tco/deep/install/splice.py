"""Insert ready-made bytes at the start of a function.

Jumps are relative, so the function's own bytes stay as the compiler made them. Only its two tables need mending. That
is some thirty times as quick as decoding it, which matters for a whole package, and no opcode can be refused.
"""

from __future__ import annotations

import re
from functools import lru_cache
from opcode import opmap
from types import CodeType
from typing import Any, NamedTuple

from tco.assembler.handlers import Protected, exception_table, protected_ranges
from tco.assembler.locations import on_one_line
from tco.assembler.versions import cache_size
from tco.core.flags import KIND

_LOCATION = re.compile(rb"[\x80-\xff][\x00-\x7f]*")


class Prologue(NamedTuple):
    code: bytes
    """Its last unit is never run."""
    handlers: tuple[Protected, ...]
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
        co_exceptiontable=_exception_table(code.co_exceptiontable, prologue.handlers, len(units) // 2, at // 2),
        co_linetable=_line_table(code, len(units) // 2, at // 2),
        co_stacksize=max(code.co_stacksize, prologue.stack_size),
    )


def start_of_resume(code: CodeType) -> int:
    return 2 * code.co_code[::2].index(opmap["RESUME"])


def end_of_head(code: CodeType) -> int:
    """The byte offset at which the frame is set up."""
    return start_of_resume(code) + 2 * (1 + cache_size("RESUME"))


@lru_cache(4096)  # Most functions have no handlers, or only the one that each generator has.
def _exception_table(table: bytes, handlers: tuple[Protected, ...], added: int, at: int) -> bytes:
    ranges = [each.moved(at) for each in handlers]
    for each in protected_ranges(table):
        moved = each.moved(added)
        ranges += (
            moved._replace(start=each.start, end=min(each.end, at)),
            moved._replace(start=max(each.start, at) + added),
        )
    return exception_table(tuple(sorted(each for each in ranges if each.start < each.end)))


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
