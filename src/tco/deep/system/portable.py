"""The interface to an operating system, with the answers for one that can't be asked."""

from __future__ import annotations

import sys
from collections import namedtuple

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from collections.abc import Callable

IS_32_BIT = sys.maxsize < 2**32
NO_LIMIT = 1 << 60
USUAL_STACK = 8 << 20
"""What most systems give the main thread. No stack that is smaller is worth making."""

PROBE_DEPTH, PROBE_SIZE = 256 << 10, 4 << 10
"""A large stack has been used deeply once something is written this far down it. No C frame steps over this size."""

_ASSUMED_STACK = 768 << 10
"""CPython's own limits count on more than this, on every system."""


class Stack(namedtuple("Stack", "end size")):
    """The extent of a C stack. It grows downward, so its end is its lowest address."""

    __slots__ = ()
    end: int
    size: int

    def holds(self, position: int) -> bool:
        return 0 <= position - self.end < self.size


class Memory(namedtuple("Memory", "free limit")):
    """How many more bytes the process can take, and the name of what would then run out."""

    __slots__ = ()
    free: int
    limit: str


class LargeStack:
    """A C stack for the thread that made it. It is only reserved: the system provides memory for the part in use."""

    bounds: Stack
    start: int
    """The highest address that it adds. The `bounds` of an extension take in the thread's own stack too."""
    probe: memoryview
    """PROBE_SIZE bytes of it, which are zero until it has been used deeply."""
    is_separate = True
    """Whether the thread has to move to it. If not, it continues the thread's own stack, and calls run into it."""
    leaves_calls_open = False
    """Whether making it left calls waiting on it for good, which the interpreter should not go on counting."""

    def enter(self) -> None:
        """Move to a separate stack, run the `work` that it was made for, and come back."""
        raise NotImplementedError("a thread is on its extension already")

    def trim(self) -> bool:
        """Give back the memory that a deep call took. Returns False if the only way to is to drop the stack."""
        return False


class System:
    def own_stack(self, position: int) -> Stack:
        """The stack that the running thread started with, which holds the address `position`."""
        return Stack(position - _ASSUMED_STACK, _ASSUMED_STACK)

    def reserve_main_stack(self, stack: Stack) -> bool:
        """Have a stack that grows on demand mapped in full, since one that later fails to grow ends the process."""
        return False

    def prepare_large_stacks(self) -> None:
        """Import what `large_stack` needs. That has to be done first, and most programs never need it."""

    def large_stack(self, size: int, own: Stack, work: Callable[[], None]) -> LargeStack | None:
        """A stack of up to `size` bytes for the running thread, or None. It is freed with its last reference.

        `own` is the thread's present stack. `work` must raise nothing.
        """
        return None

    def thread_stack_size(self, wanted: int) -> int:
        """The most, up to `wanted`, that `threading.stack_size` can reserve without taking memory. 0 for the usual."""
        return 0

    def restart(self, stack_size: int, command_for: Callable[[int], list[str]]) -> None:
        """Replace this process by one with a main stack of up to that size, or else return.

        `command_for` is given the number that the new process has to pass to `settle_after_restart`.
        """

    def settle_after_restart(self, stack: Stack, usual_limit: int) -> None:
        """Keep the large main stack, and undo what its size would mean to new threads and child processes."""

    def free_memory(self) -> Memory:
        """How much more the process can take, less an eighth of what it has: a list or a dict grows by such leaps."""
        return Memory(NO_LIMIT, "memory")

    def limits_address_space(self) -> bool:
        """Whether a stack that is only reserved takes from what the program can have."""
        return IS_32_BIT

    def promises_what_is_reserved(self) -> bool:
        """Whether a stack that is only reserved takes from what other processes can have too."""
        return False

    def before_limiting_address_space(self, release: Callable[[], None]) -> None:
        """Have `release` called whenever the program is about to limit its own address space."""


def keep_for_good(value: object) -> None:
    """Never free an object, not even as the interpreter exits."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
