"""Stopping an endless recursion while there is still memory to unwind it."""

from __future__ import annotations

from operator import call
from time import monotonic
from typing import NamedTuple

from tco.deep import system
from tco.deep.check.state import USUAL_LIMIT, unchecked

_RESERVE = 32 << 20
"""For the C stack, a segment's copy of it, the traceback and the program's handler."""
_FASTEST_GROWTH, _LONGEST_WAIT = 20e9, 0.02
"""In bytes a second, and in seconds."""


class _Reading(NamedTuple):
    free: int
    depth: int
    safe_depth: int
    expires: float


_last = _Reading(0, 0, 0, 0.0)
_free_memory = unchecked(system.free_memory)


def exhausted(depth: int) -> RecursionError:
    return RecursionError(
        f"maximum recursion depth exceeded: at about {depth:,} frames, "
        f"the recursion is close to using up {_free_memory().limit}"
    )


def is_past_limit() -> bool:
    """Whether no more memory can be mapped. A free-threaded build starts with a gigabyte, which may be too much."""
    return system.limits_address_space() and _free_memory().free < 0


def _wide() -> None:
    """Its frame takes 4 kB."""


_wide.__code__ = _wide.__code__.replace(co_stacksize=512)


def frames_fit() -> bool:
    """Whether the interpreter has, or can map, the memory for a few dozen more frames."""
    try:
        call(_wide)  # From C, since 3.11 mishandles this failure in a call from Python.
    except MemoryError:
        return False
    return True


def affordable_frames(depth: int) -> int:
    """How much deeper a recursion may go before it asks again. Raises RecursionError if memory is about to run out.

    The system is asked only when the last reading may have gone stale, by the clock or by the growth for each frame.
    """
    global _last
    last, now = _last, monotonic()
    if depth < last.safe_depth and now < last.expires:
        return last.safe_depth - depth
    free = _free_memory().free
    spare = free - _RESERVE
    per_frame = max(1, (last.free - free) // (depth - last.depth)) if depth > last.depth else 1
    if spare <= 0 and depth > USUAL_LIMIT:
        raise exhausted(depth)
    frames = max(1, min(spare // (4 * per_frame), depth + USUAL_LIMIT)) if spare > 0 else USUAL_LIMIT - depth + 1
    _last = _Reading(free, depth, depth + frames, now + min(abs(spare) / _FASTEST_GROWTH, _LONGEST_WAIT))
    return frames
