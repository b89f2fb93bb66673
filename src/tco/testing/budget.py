"""How much time and stack a comparison spends on inputs that may be endless."""

from __future__ import annotations

import time

from tco.testing.outcomes import Outcome

_REFERENCE_SECONDS = 1.0
_WASTE_PER_EXAMPLE = 0.04
"""The share of the reference's time that discarded inputs may take, for each input asked for."""
_GRACE_SECONDS = 5.0
_GRACE_WHILE_SHRINKING = 0.1
_SLOWDOWN = 10
"""How many times as long as the reference the function under test may take, beyond its grace."""
_SHRINKING_SECONDS = 10.0

_MOST_FRAMES = 2**18
"""Enough for 100,000 levels of two calls each, and few enough for an endless recursion to fill within a second."""
_FEWEST_FRAMES = 2**15
"""Enough for three calls at each level of the largest integer that a type hint draws."""
_SHARE_FOR_DEPTH = 0.5
"""Once discarded inputs have used this much of their time, the rest is left for finding shallow inputs."""


class Budget:
    """The limits of one comparison. They tighten as inputs are discarded, so that all of those take seconds."""

    def __init__(self, examples: int, deadline: float) -> None:
        self._patience = max(_REFERENCE_SECONDS, deadline)
        self._allowance = self._patience * (1 + _WASTE_PER_EXAMPLE * examples)
        self._wasted = 0.0
        self._timeouts = 0
        self._shrinks_until: float | None = None
        self.frames: int | None = _MOST_FRAMES
        """The room for the reference, or None for the usual recursion limit."""

    @property
    def is_spent(self) -> bool:
        if self._shrinks_until is None:
            return self._wasted >= self._allowance
        return time.monotonic() >= self._shrinks_until

    def reference_seconds(self) -> float:
        return self._patience / (1 + self._timeouts)

    def seconds_after(self, expected: Outcome) -> float:
        """The time for another run on an input that the reference has finished."""
        grace = _GRACE_SECONDS if self._shrinks_until is None else _GRACE_WHILE_SHRINKING
        return grace + _SLOWDOWN * expected.seconds

    def discard(self, seconds: float, last: Outcome) -> None:
        """Charge for an input that was of no use, whose `last` run ran out of time, stack or memory."""
        self._wasted += seconds
        if last.ending is None:
            self._timeouts += 1
        if self.frames is None or self._shrinks_until is not None:  # A failure keeps the room in which it was found.
            return
        if self._wasted < _SHARE_FOR_DEPTH * self._allowance:
            self.frames = max(self.frames // 2, _FEWEST_FRAMES)
        else:  # However long the last deep run took, shallow inputs get their whole share.
            self.frames, self._wasted = None, _SHARE_FOR_DEPTH * self._allowance

    def start_shrinking(self) -> None:
        if self._shrinks_until is None:
            self._shrinks_until = time.monotonic() + _SHRINKING_SECONDS
