"""Running a function on an explicit stack, in the form that `explicit.py` writes."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from operator import is_
from types import CellType, FunctionType
from typing import Any

from tco.core.binding import parameters
from tco.core.log import debug
from tco.core.marks import origin_of
from tco.core.resolution import class_namespaces
from tco.core.verdicts import Refusal
from tco.deep.check.hidden import caller, hidden
from tco.deep.check.mark import Mark, mark_of
from tco.deep.check.state import WIDEST_BAND, unchecked
from tco.deep.stack import tracebacks
from tco.deep.stack.explicit import Given, Unrolled, unroll
from tco.deep.stack.loans import Loan
from tco.deep.stack.memory import affordable_frames
from tco.deep.stack.open_calls import Calls
from tco.deep.stack.self_calls import Spelling

_MOST_FUEL = 8192
"""How many calls may be pushed between two looks at the memory."""
_FEWEST_CALLS_LEFT = 2 * WIDEST_BAND
"""Nearer to `max_depth` than this, a stack would get little fuel: the last band of calls is always real."""


class Unroller:
    """Finds the function that is running some code, and keeps the code's unrolled forms."""

    def __init__(self, guard: Mark) -> None:
        self._guard, self._body = guard, guard.body
        self._forms: dict[Spelling, Unrolled | None] = {}
        self._is_hopeless = origin_of(guard.body) is not None

    def prepare(self, site: FunctionType, arguments: list[Any], loan: Loan) -> ExplicitStack | None:
        """An explicit stack for a call, or None if it has to run on the real one."""
        if self._is_hopeless:
            return None
        if loan.calls_left(self._guard.max_depth, _FEWEST_CALLS_LEFT) < _FEWEST_CALLS_LEFT:
            return None
        found = {name: value for name, value in self._candidates(site, arguments) if self._is_running(value, site)}
        function = next(iter(found.values()), None)
        unrolled = function and self._form(function, frozenset(found), arguments)
        if not function or not unrolled:
            self._is_hopeless = not any(self._forms.values())
            return None
        return ExplicitStack(unrolled, function, loan, self._guard.max_depth)

    @unchecked
    def _form(self, function: FunctionType, names: frozenset[str], arguments: list[Any]) -> Unrolled | None:
        positional = self._body.co_varnames[: self._body.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        given = zip(positional, arguments, strict=False)
        at_default = frozenset(name for name, value in given if name in defaults and value is defaults[name])
        is_method = bool(arguments) and any(member is function for member in self._members(type(arguments[0])))
        spelling = Spelling(names, frozenset([*defaults, *(function.__kwdefaults__ or ())]), at_default, is_method)
        if spelling not in self._forms:
            try:
                self._forms[spelling] = unroll(self._body, spelling)
            except Refusal as refusal:
                debug("%s gets no explicit stack: %s", self._body.co_qualname, refusal)
                self._forms[spelling] = None
        return self._forms[spelling]

    def _candidates(self, site: FunctionType, arguments: list[Any]) -> Iterator[tuple[str, Any]]:
        """What the code's names lead to: its variables, and its own name on them. This runs none of the user's code."""
        body = self._body
        cells = zip(body.co_freevars, site.__closure__ or (), strict=True)
        variables = [(name, dict.get(site.__globals__, name)) for name in body.co_names]
        variables += [(name, value) for name, cell in cells for value in gc.get_referents(cell)]  # It may be empty.
        variables += zip(parameters(body), arguments, strict=True)
        yield from variables
        for _, holder in variables if body.co_name in body.co_names else ():
            for member in self._members(holder if issubclass(type(holder), type) else type(holder)):
                yield body.co_name, member.__func__ if type(member) in (staticmethod, classmethod) else member

    def _members(self, owner: Any) -> Iterator[Any]:
        """What each base of a class has under the function's name."""
        return (namespace.get(self._body.co_name) for namespace in class_namespaces(owner))

    def _is_running(self, function: Any, site: FunctionType) -> bool:
        return (
            type(function) is FunctionType
            and mark_of(function.__code__) is self._guard
            and function.__globals__ is site.__globals__
            and all(map(is_, site.__closure__ or (), function.__closure__ or ()))
        )


class ExplicitStack:
    """The callers of one frame. `items` has a record of the same width for each."""

    def __init__(self, unrolled: Unrolled, function: FunctionType, loan: Loan, max_depth: int) -> None:
        self.function = function
        self.items: list[Any] = []
        self._unrolled, self._loan, self._max_depth = unrolled, loan, max_depth
        loan.open_calls.first_code = unrolled.code

    def calls(self) -> Calls:
        return {self._max_depth: len(self.items) // self._unrolled.width}

    def refuel(self) -> Iterator[None] | None:
        """An item for each call that may be pushed. The last before `max_depth` are real, to be counted exactly."""
        count = len(self.items) // self._unrolled.width
        wanted = min(affordable_frames(self._loan.depth + count), _MOST_FUEL) + count + WIDEST_BAND
        fuel = self._loan.calls_left(self._max_depth, wanted) - count - WIDEST_BAND
        return iter((None,) * fuel) if fuel > 0 else None

    @hidden
    def run(self, function: FunctionType, arguments: list[Any]) -> Any:
        giver = CellType(Given(function, function.__code__, function.__defaults__, self.items, iter(()), self.refuel))
        closure = (*(function.__closure__ or ()), giver)
        copy = FunctionType(self._unrolled.code, function.__globals__, None, None, closure)
        self._loan.open_calls.on_explicit_stack = self.calls
        try:
            return caller(len(arguments))(copy, arguments)
        except BaseException as error:
            self._unwind(error)
            raise
        finally:
            self._loan.open_calls.on_explicit_stack = dict
            giver.cell_contents = None  # Without the GIL, the copy lingers until a collection.

    def _unwind(self, error: BaseException) -> None:
        """Release each caller's operands as a passing exception would, and leave the variables to the traceback."""
        items, width, operands = self.items, self._unrolled.width, self._unrolled.operands
        count = len(items) // width
        if any(operands):
            for start in reversed(range(0, count * width, width)):
                site = items[start + width - 1] if len(operands) > 1 else 0
                for index in operands[site]:
                    items[start + index] = None
        tracebacks.add_callers(error, count, items[:] if count <= tracebacks.MOST_HELD else None)
        items.clear()
