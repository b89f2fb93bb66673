"""The two addresses at which CPython, from 3.14, takes a thread's C stack to be full.

At the soft limit it raises RecursionError, and at the hard one it gives up. `PyUnstable_ThreadState_SetStackProtection`
sets both, but early 3.14 lacks it, and calling it twice would take longer than the rest of a short call.
"""

from __future__ import annotations

import struct

from tco.deep.system import Stack

try:
    import ctypes
except ImportError:  # The thread's state is then out of reach, and nothing is looked for.
    ctypes = None  # type: ignore[assignment]

_WORD = struct.calcsize("N")
_MOST_WORDS = 256
"""How far into a thread's state to look. The search ends at the limits, which come sooner in every version."""
_MARGINS = [1 << bits for bits in range(12, 20)]
"""The possible distances between the two limits, which depend on the build."""
_SLACK = 1 << 20
"""Where the interpreter can't ask the system, the top that it records is only near the true one."""


def find(state: int, position: int, own: Stack) -> memoryview | None:
    """The bytes of a thread's state that hold its limits. They follow the top of its stack, which holds `position`."""
    for address in range(state, state + _MOST_WORDS * _WORD, _WORD):
        top, soft, hard = (ctypes.c_size_t * 3).from_address(address)
        is_top = position - _SLACK < top < own.end + own.size + _SLACK
        # With `hard` at 0, a thread's identifier would pass for the top, and its number for the soft limit.
        if is_top and 0 < hard < soft < position and soft - hard in _MARGINS:
            return memoryview((ctypes.c_char * (2 * _WORD)).from_address(address + _WORD)).cast("B")
    return None


def for_stack(stack: Stack, usual: bytes) -> bytes:
    """The limits for another stack, with the same margins as the `usual` ones."""
    soft, hard = struct.unpack("NN", usual)
    margin = soft - hard
    return struct.pack("NN", stack.end + 2 * margin, stack.end + margin)
