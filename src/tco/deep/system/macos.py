"""macOS."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable

from tco.deep.system.portable import LargeStack, Memory, Stack
from tco.deep.system.posix import Posix


class MacOS(Posix):
    def __init__(self) -> None:
        super().__init__()
        libc = self._libc
        libc.pthread_self.restype = ctypes.c_void_p
        libc.pthread_get_stackaddr_np.restype = libc.pthread_get_stacksize_np.restype = ctypes.c_size_t

    def own_stack(self, position: int) -> Stack:
        thread = ctypes.c_void_p(self._libc.pthread_self())
        top, size = self._libc.pthread_get_stackaddr_np(thread), self._libc.pthread_get_stacksize_np(thread)
        return Stack(top - size, size)

    def large_stack(self, size: int, own: Stack, work: Callable[[], None]) -> LargeStack | None:
        mapped_stacks = self._mapped_stacks
        memory = mapped_stacks.reserve(size, under=own.end)
        return mapped_stacks.ContextStack(memory, work, mapped_stacks.DarwinContext) if memory else None

    def free_memory(self) -> Memory:
        """The kernel gives the percentage that it could provide without coming under pressure."""
        percent = ctypes.c_int()
        size = ctypes.c_size_t(ctypes.sizeof(percent))
        query = b"kern.memorystatus_level", ctypes.byref(percent), ctypes.byref(size), None, ctypes.c_size_t()
        if self._libc.sysctlbyname(*query):
            return super().free_memory()
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return Memory(total * percent.value // 100, "the machine's memory")
