"""Running the form of a function that `explicit.py` writes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from itertools import repeat
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tco.deep import tracebacks


class Unrolled(NamedTuple):
    code: CodeType
    width: int
    """How many items each caller takes on the list. With several call sites, the last is the number of its site."""
    operands: list[range]
    """For each site, which of those items are operands of an unfinished expression."""

    def arguments(self, function: FunctionType, stack: list[Any], most_calls: int, too_deep: str) -> list[Any]:
        def refuel() -> Iterator[None]:
            calls_left = most_calls - len(stack) // self.width
            if calls_left <= 0:
                raise RecursionError(too_deep)
            return repeat(None, min(calls_left, sys.maxsize))

        return [function, function.__code__, stack, stack.pop, repeat(None, 0), refuel]

    def run(self, call: Callable[[], Any], stack: list[Any]) -> Any:
        try:
            return call()
        except BaseException as error:
            tracebacks.add_callers(error, len(stack) // self.width, self._unwind(stack))
            raise

    def _unwind(self, stack: list[Any]) -> list[Any]:
        """An exception releases each caller's operands as it passes, and leaves the variables to the traceback."""
        if any(self.operands):
            for start in reversed(range(0, len(stack) - self.width + 1, self.width)):
                site = stack[start + self.width - 1] if len(self.operands) > 1 else 0
                for index in self.operands[site]:
                    stack[start + index] = None
        variables = stack[:]
        stack.clear()
        return variables
