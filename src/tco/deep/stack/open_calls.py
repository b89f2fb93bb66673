"""Counting the protected calls that are open, for `max_depth`. It is done only where a loan is taken."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FrameType

from tco.deep.check.mark import mark_of
from tco.deep.stack.memory import affordable_frames

Calls = dict[int, int]
"""For each value of `max_depth`, how many calls to functions with that setting are open."""


class OpenCalls:
    """The calls that are open at one loan. Walking over frames makes an object for each, so counting is put off."""

    __slots__ = ("_caller", "_counted", "_own", "_parent", "first_code", "on_explicit_stack")

    def __init__(self, parent: OpenCalls | None, caller: FrameType | None, own: Calls) -> None:
        """`own` is the call that takes the loan, unless that is `caller` itself."""
        self._parent, self._caller, self._own = parent, caller, own
        self._counted: Calls | None = None
        self.first_code: CodeType | None = None
        """That of the first frame which runs on the loan. A count from the next loan stops there."""
        self.on_explicit_stack: Callable[[], Calls] = dict
        """The callers of that frame which are not frames."""

    def count(self, depth: int) -> Calls:
        """Count them, once. `depth` is that of the loan."""
        uncounted = []
        calls: OpenCalls | None = self
        while calls and calls._counted is None:
            uncounted.append(calls)
            calls = calls._parent
        for calls in reversed(uncounted):
            affordable_frames(depth)  # The frame objects take memory too.
            calls._count_from_parent()
        assert self._counted is not None, "the loop ends with this loan"
        return self._counted

    def _count_from_parent(self) -> None:
        parent, frame, counted = self._parent, self._caller, self._own.copy()
        if parent:
            assert parent._counted is not None, "loans are counted from the outermost"
            for max_depth, count in (*parent._counted.items(), *parent.on_explicit_stack().items()):
                counted[max_depth] = counted.get(max_depth, 0) + count
        code, mark = None, None
        while frame:
            if frame.f_code is not code:
                code = frame.f_code
                if parent and code is parent.first_code:
                    break
                mark = mark_of(code)
            if mark:
                counted[mark.max_depth] = counted.get(mark.max_depth, 0) + 1
            frame = frame.f_back
        self._counted, self._parent, self._caller = counted, None, None
