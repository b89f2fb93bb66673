"""Copies of a function's code without its depth check, which deep calls run."""

from __future__ import annotations

import sys
from types import CodeType

from tco.assembler.locations import location_table
from tco.core.flags import CO_ASYNC_GENERATOR, CO_GENERATOR, CO_ITERABLE_COROUTINE, CO_VARARGS, CO_VARKEYWORDS

_monitoring = getattr(sys, "monitoring", None)


class Copies:
    """The copies of one function. Each takes one positional argument for each parameter."""

    def __init__(self, body: CodeType, arity: int) -> None:
        self._body, self._arity = body, arity
        self._made: dict[tuple[int, bool, bool], CodeType] = {}

    def code(self, more_flags: int, on_loan: bool) -> CodeType:
        """A copy that runs `on_loan` has code of its own, by which its frame is known."""
        is_apart = on_loan and is_profiled()
        key = more_flags, on_loan, is_apart
        if key not in self._made:
            code = flattened(self._body, self._arity, more_flags)
            self._made[key] = _listed_apart(code) if is_apart else code
        return self._made[key]


def flattened(body: CodeType, arity: int, more_flags: int = 0) -> CodeType:
    """The same code, taking one positional argument for each of its `arity` parameters."""
    flags = body.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS) | more_flags
    if flags & CO_ASYNC_GENERATOR:  # A plain generator passes on both its awaits and its items untouched.
        flags = flags & ~CO_ASYNC_GENERATOR | CO_GENERATOR | CO_ITERABLE_COROUTINE
    return body.replace(co_argcount=arity, co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=flags)


def is_profiled() -> bool:
    return sys.getprofile() is not None or bool(_monitoring and _monitoring.get_tool(_monitoring.PROFILER_ID))


def is_watched() -> bool:
    """Whether a profiler, a debugger or another tracer is running."""
    if sys.gettrace() is not None or is_profiled():
        return True
    return bool(_monitoring and _monitoring.get_tool(_monitoring.DEBUGGER_ID))


def _listed_apart(code: CodeType) -> CodeType:
    """The same code, said to start a line later. `pstats` keeps only one entry for each file, first line and name."""
    first_line = code.co_firstlineno + 1
    table = location_table(((position, 1) for position in code.co_positions()), first_line)
    return code.replace(co_firstlineno=first_line, co_linetable=table)
