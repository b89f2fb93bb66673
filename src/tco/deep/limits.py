"""The default bound on a recursion, and the stack that it may need."""

from tco.assembler.versions import MEASURES_C_STACK
from tco.deep import system

MAX_DEPTH = 2**20

BYTES_PER_C_CALL = 3 << 10
"""The most C stack that one step of a recursion counter takes. `list.sort`, as it calls a `__lt__`, takes 2.5 kB."""

_C_CALLS_PER_LEVEL = 4
_BYTES_PER_LEVEL = 2 << 10
"""Where the interpreter measures the stack there is no need to allow for the worst case."""
_USUAL_STACK = 8 << 20


def stack_for(max_depth: int, share: int) -> int:
    """The size of a stack for that many levels through C, but no more than one part in `share` of the free memory."""
    wanted = max_depth * (_BYTES_PER_LEVEL if MEASURES_C_STACK else _C_CALLS_PER_LEVEL * BYTES_PER_C_CALL)
    return max(min(wanted, system.free_memory().free // share, system.LARGEST_STACK), _USUAL_STACK) >> 20 << 20
