"""What Linux, macOS and the BSDs share."""

from __future__ import annotations

from tco.deep.system.portable import USUAL_STACK, Stack, System

try:  # Now, since a first deep call may come at exit, when nothing can be imported.
    import ctypes

    _libc: Any = ctypes.CDLL(None)
except (ImportError, OSError):  # Python has no ctypes, or is linked statically.
    _libc = None  # The counters are then out of reach too, and nothing asks about stacks.

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from typing import Any

_WORDS_OF_ATTRIBUTES = 32
"""More than any C library's `pthread_attr_t` takes."""


class Posix(System):
    _GET_ATTRIBUTES = "pthread_attr_get_np"

    def __init__(self) -> None:
        self._libc = _libc

    def own_stack(self, position: int) -> Stack:
        libc, attributes = self._libc, (ctypes.c_uint64 * _WORDS_OF_ATTRIBUTES)()
        end, size = ctypes.c_size_t(), ctypes.c_size_t()
        libc.pthread_self.restype = ctypes.c_void_p
        libc.pthread_attr_init(attributes)
        if not libc[self._GET_ATTRIBUTES](ctypes.c_void_p(libc.pthread_self()), attributes):
            libc.pthread_attr_getstack(attributes, ctypes.byref(end), ctypes.byref(size))
        libc.pthread_attr_destroy(attributes)
        stack = Stack(end.value, size.value)
        return stack if stack.holds(position) else super().own_stack(position)

    def prepare_large_stacks(self) -> None:
        from tco.deep.system import mapped_stacks

        self._mapped_stacks = mapped_stacks

    def thread_stack_size(self, wanted: int) -> int:
        import mmap

        while wanted >= USUAL_STACK:
            try:
                mmap.mmap(-1, wanted, mmap.MAP_PRIVATE).close()
            except OSError:
                wanted >>= 1
            else:
                return wanted - wanted % mmap.PAGESIZE
        return 0

    def _write_at(self, address: int) -> bool:
        """Have a system call write a few bytes, so that a refusal is an error and not a crash."""
        return bool(self._libc.getrlimit(0, ctypes.c_void_p(address)) == 0)

    def _set_default_thread_stack(self, size: int) -> None:
        """For threads that C code starts with no size of their own."""
        libc, attributes = self._libc, (ctypes.c_uint64 * _WORDS_OF_ATTRIBUTES)()
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(size))
        libc.pthread_setattr_default_np(attributes)
        libc.pthread_attr_destroy(attributes)
