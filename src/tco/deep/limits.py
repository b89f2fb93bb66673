"""The default bound on a recursion, and the stack that it may need."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps

from tco.assembler.versions import MEASURES_C_STACK
from tco.deep import system
from tco.deep.system.portable import IS_32_BIT, USUAL_STACK

MAX_DEPTH = 2**20

MOST_LIFT = 1 << 28
"""The most frames that are added to a recursion counter. The compiler multiplies that by three."""

_HIGHEST_LIFTED_LIMIT = 2**31 - 2**16 - MOST_LIFT

BYTES_PER_C_CALL = 3 << 9 if IS_32_BIT else 3 << 10
"""The most C stack that one step of a recursion counter takes. `list.sort`, as it calls a `__lt__`, takes 2.5 kB."""

_C_CALLS_PER_LEVEL = 4
_BYTES_PER_LEVEL = 2 << 10
"""Where the interpreter measures the stack there is no need to allow for the worst case."""
_BYTES_PER_FRAME = 768
"""With its entry in a traceback."""
_LARGEST_STACK = 512 << 20 if IS_32_BIT else 64 << 30


def stack_for(max_depth: int, share: int) -> int:
    """The size of a stack for that many levels through C, but no more than one part in `share` of the free memory."""
    wanted = max_depth * (_BYTES_PER_LEVEL if MEASURES_C_STACK else _C_CALLS_PER_LEVEL * BYTES_PER_C_CALL)
    return max(min(wanted, system.free_memory().free // share, _LARGEST_STACK), USUAL_STACK) >> 20 << 20


def affordable_lift(frames: int) -> int:
    """That many frames, or as many as the free memory holds."""
    return min(frames, system.free_memory().free // _BYTES_PER_FRAME, MOST_LIFT)


def keep_limit_from_overflowing(is_lifted: Callable[[], bool]) -> None:
    """Have `sys.setrecursionlimit` stop short of the highest limits whenever some thread's counter `is_lifted`.

    Raising the limit raises each thread's counter, and one that is above the limit would wrap round below zero.
    """
    set_limit = sys.setrecursionlimit

    @wraps(set_limit)
    def set_safe_limit(limit: int, /) -> None:
        is_too_high = isinstance(limit, int) and _HIGHEST_LIFTED_LIMIT < limit < 2**31 and is_lifted()
        set_limit(_HIGHEST_LIFTED_LIMIT if is_too_high else limit)

    sys.setrecursionlimit = set_safe_limit
