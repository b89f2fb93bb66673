"""The fallback, for an interpreter whose counters can't be reached or whose bytecode is unknown.

A function's code is replaced by a *stand-in* that is compiled from source. That counts the frames under it, and then
calls a copy of the function: in place, or every so often on a new segment, which starts with the limit's room again.
"""

from __future__ import annotations

import sys
from functools import cache
from types import CodeType, FrameType, FunctionType
from typing import Any

from tco.assembler.locations import on_one_line
from tco.core.binding import parameters
from tco.core.flags import KIND
from tco.core.frames import frames_from
from tco.core.marks import Origin
from tco.deep.check.state import USUAL_LIMIT, is_unchecked
from tco.deep.check.templates import compiled, deep_call, filled, indented, relayed_call, tidied
from tco.deep.install.guard import Guard
from tco.deep.stack.loans import Loan, innermost, segments
from tco.deep.stack.open_calls import Calls

_KEPT = "argcount posonlyargcount kwonlyargcount flags freevars filename name qualname firstlineno"
_FIRST_PART, _LATER_PART = 10, 20
"""The parts of the recursion limit after which the first segment starts, and each later one.

A segment starts with the depth at which the first one did, so both are kept shallow.
"""

_STAND_IN = """\
"docstring"
while True:
    try:
        if "guard".is_deep():
            break
    except "RecursionError":
        pass
{shallow}
    return
{deep}
"""


class SegmentLoan(Loan):
    """A loan that always moves to a segment."""

    __slots__ = ()
    unmeasured_nesting = 0

    def __init__(self, caller: FrameType | None, own: Calls, working_room: int, is_resumable: bool) -> None:
        super().__init__(caller, own, 0, is_resumable)
        self._width = self.instalment = _part_of_limit(_LATER_PART)

    @staticmethod
    def frames_in_use() -> int:
        """The frames of the running segment."""
        return sum(1 for _ in frames_from(sys._getframe()))

    def measure_stack(self, enclosing: Loan | None) -> None:
        self.needs_segment, self._c_allowance = True, 0

    def _arrive(self) -> None:
        pass


class StandInGuard(Guard):
    """The guard of a stand-in, which asks it at every call."""

    loan_class = SegmentLoan
    hides_plain_frames = False

    def is_deep(self) -> bool:
        if is_unchecked():
            return False
        loan = innermost()
        is_due = SegmentLoan.frames_in_use() > (loan.instalment if loan else _part_of_limit(_FIRST_PART))
        return (is_due or (self._is_low and self._is_near_end())) and not isinstance(segments(), str)

    def _take_site(self, arguments: list[Any]) -> FunctionType:
        """A stand-in's lambda has the closure too."""
        site: FunctionType = arguments.pop(0)
        return site

    def _explicit_stack(self, site: FunctionType, arguments: list[Any], loan: Loan) -> None:
        return None


def stand_in(guard: StandInGuard, origin: Origin) -> CodeType:
    """Code with the signature of the guard's body."""
    body = guard.body
    taken = parameters(body)
    template = _template(bool(body.co_flags & KIND), len(taken), len(body.co_freevars))
    docstring = body.co_consts[0] if body.co_consts else None
    return template.replace(
        co_consts=(docstring, *filled(template.co_consts[1:], guard), guard, origin),
        co_varnames=taken + tuple(f".{name}" for name in template.co_varnames[len(taken) :]),
        co_linetable=on_one_line(len(template.co_code) // 2),
        **{f"co_{name}": getattr(body, f"co_{name}") for name in _KEPT.split()},
    )


@cache
def _template(resumable: bool, arity: int, free: int) -> CodeType:
    names = [f"p{number}" for number in range(arity)]
    closure = "".join(f"free{number:06}," for number in range(free))
    site = f"lambda: ({closure})"
    moved = f"[{site}, {','.join(names)}]" + "".join(f", ({name} := None)" for name in names)
    if resumable:
        deep, shallow = relayed_call(moved, is_deep=True), relayed_call(moved, is_deep=False)
    else:
        passed = ",".join(f"({name}, {name} := None)[0]" for name in names)
        deep, shallow = deep_call(moved), tidied(f'return "guard".copy({site})({passed})')
    return compiled(_STAND_IN.format(shallow=indented(shallow), deep=deep), ",".join(names), closure)


def _part_of_limit(part: int) -> int:
    return min(sys.getrecursionlimit(), USUAL_LIMIT) // part
