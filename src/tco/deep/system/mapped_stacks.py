"""Large stacks in memory from `mmap`, and three ways for a thread to get onto one."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import ctypes
import mmap
import sys
from collections.abc import Callable
from ctypes import c_int, c_size_t, c_void_p
from functools import partial
from itertools import repeat
from operator import call

from tco.deep.system.portable import PROBE_DEPTH, PROBE_SIZE, USUAL_STACK, LargeStack, Stack

_libc = ctypes.PyDLL(None)
"""Its functions keep the GIL, which the work on the other stack needs."""
_Work = ctypes.PYFUNCTYPE(None)

_map = getattr(_libc, "mmap64", _libc.mmap)  # Either way its offset has 64 bits, on a 32-bit system too.
_protect, _unmap = _libc.mprotect, _libc.munmap
_map.restype = ctypes.c_ssize_t
_map.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, ctypes.c_int64
_protect.argtypes = c_void_p, c_size_t, c_int
_unmap.argtypes = c_void_p, c_size_t

_MAP_FAILED, _MAP_FIXED, _PROT_NONE = -1, 0x10, 0
_LINUX_NORESERVE, _LINUX_STACK = 0x4000, 0x20000
"""With these, Linux counts none of it as promised, and provides small pages."""
_LINUX_FIXED_NOREPLACE = 0x100000
"""Without it, Linux keeps a new mapping at a distance from a stack. Kernels before 4.17 ignore it."""
_FLAGS = mmap.MAP_PRIVATE | mmap.MAP_ANON | (_LINUX_NORESERVE | _LINUX_STACK if sys.platform == "linux" else 0)
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_GUARD = 1 << 20
_PLACES_TO_TRY = 64


class Mapping:
    """Memory for a stack, with a guard under it. The last reference unmaps it."""

    _unmap = _unmap  # The module's names may be gone when the last thread ends.

    def __init__(self, start: int, length: int) -> None:
        self._start, self._length = start, length
        self.bounds = Stack(start + _GUARD, length - _GUARD)
        self.top = start + length
        _protect(start, _GUARD, _PROT_NONE)

    @classmethod
    def near(cls, top: int, size: int, flags: int = 0) -> Mapping | None:
        """One whose highest address is `top`, if that place is free, and otherwise one that the system places."""
        length = size + _GUARD
        start = _map(max(top - length, 0), length, _READ_WRITE, _FLAGS | flags, -1, 0)
        return None if start == _MAP_FAILED else cls(c_size_t(start).value, length)

    def view(self, depth: int) -> memoryview:
        return memoryview((ctypes.c_char * PROBE_SIZE).from_address(self.top - depth - PROBE_SIZE))

    def clear(self) -> None:
        _map(self.bounds.end, self.bounds.size, _READ_WRITE, _FLAGS | _MAP_FIXED, -1, 0)

    def __del__(self) -> None:
        self._unmap(self._start, self._length)


def reserve(size: int, under: int) -> Mapping | None:
    """Up to `size` bytes. They are under an address if there is room there, which is where greenlet can use them."""
    while size >= USUAL_STACK:
        size -= size % mmap.PAGESIZE
        memory = Mapping.near(0, size)
        for place in range(1, _PLACES_TO_TRY):
            if memory is None or memory.top <= under or under < (place + 1) * size:
                break
            memory = Mapping.near(under - place * size, size) or memory
        if memory:
            return memory
        size >>= 1
    return None


class _MappedStack(LargeStack):
    def __init__(self, memory: Mapping) -> None:
        self._memory = memory
        self.bounds, self.start, self.probe = memory.bounds, memory.top, memory.view(PROBE_DEPTH)

    def trim(self) -> bool:
        """The addresses stay, since a greenlet that began there will come back to them."""
        self._memory.clear()
        return True


class Extension(_MappedStack):
    """Memory that adjoins the end of the thread's own stack, so that the two are one."""

    is_separate = False

    @classmethod
    def if_possible(cls, own: Stack, size: int) -> Extension | None:
        memory = Mapping.near(own.end, size, _LINUX_FIXED_NOREPLACE)
        if memory is None or memory.top != own.end:
            return None
        extension = cls(memory)
        extension.bounds = Stack(memory.bounds.end, memory.bounds.size + own.size)
        return extension


_REGISTERS = "registers", ctypes.c_uint64 * 1024
"""More than any processor's part of a `ucontext_t` takes."""


class GlibcContext(ctypes.Structure):
    _fields_ = (
        *(("flags", ctypes.c_ulong), ("link", c_void_p)),
        *(("stack", c_void_p), ("stack_flags", c_int), ("stack_size", c_size_t)),
        _REGISTERS,
    )


class DarwinContext(ctypes.Structure):
    _fields_ = (
        *(("is_on_stack", c_int), ("signal_mask", ctypes.c_uint32)),
        *(("stack", c_void_p), ("stack_size", c_size_t), ("stack_flags", c_int)),
        ("link", c_void_p),
        _REGISTERS,
    )


class ContextStack(_MappedStack):
    """One that is entered by `swapcontext`."""

    _DECLARED_SIZE = 32 << 10
    """The least that macOS takes. Its `makecontext` zeroes all that it is told of, and only the top matters."""
    _LAST_FRAME_RECORD = 16
    """On arm64, macOS points the frame pointer just above the declared stack. Zeros there end a walk of the frames."""

    def __init__(self, memory: Mapping, work: Callable[[], None], layout: type[ctypes.Structure]) -> None:
        super().__init__(memory)
        self._work, self._context, self._return = _Work(work), layout(), layout()
        self._pointers = ctypes.byref(self._context), ctypes.byref(self._return)
        self._link = ctypes.addressof(self._return)
        self._start = memory.top - self._LAST_FRAME_RECORD - self._DECLARED_SIZE

    def enter(self) -> None:
        there, back = self._pointers
        _libc.getcontext(there)  # For the thread's present signal mask.
        self._context.link = self._link  # On macOS `getcontext` clears it, and the process would exit after the work.
        self._context.stack, self._context.stack_size = self._start, self._DECLARED_SIZE
        _libc.makecontext(there, self._work, 0)
        _libc.swapcontext(back, there)


class _AlternateStack(ctypes.Structure):
    _fields_ = ("start", c_void_p), ("flags", c_int), ("size", c_size_t)


class _Action(ctypes.Structure):
    _fields_ = ("handler", _Work), ("mask", ctypes.c_char * 128), ("flags", c_int), ("restorer", c_void_p)


class SignalStack(_MappedStack):
    """One that is entered as the stack of a signal handler. musl has no other way to move a thread."""

    _ON_STACK, _NO_DEFER = 0x08000000, 0x40000000
    _AUTO_DISARM = -(2**31)
    """While the handler runs, the thread counts as having no alternate stack, so `faulthandler` can set its own."""

    _signal = 0
    _pending: dict[int, Callable[[], None]] = {}  # noqa: RUF012
    """The work of each thread that has raised the signal."""
    _work_of_thread = map(_pending.pop, iter(_thread.get_ident, None), repeat(int))
    _handler = _Work(partial(next, map(call, _work_of_thread)))
    """Made of C callables alone. In a Python function Ctrl-C could raise, and a callback's exception is lost."""

    def __init__(self, memory: Mapping, work: Callable[[], None]) -> None:
        super().__init__(memory)
        self._work = work
        self._alternate = _AlternateStack(memory.bounds.end, self._AUTO_DISARM, memory.bounds.size)

    @classmethod
    def if_possible(cls, memory: Mapping, work: Callable[[], None]) -> SignalStack | None:
        if hasattr(sys, "getandroidapilevel"):  # It passes for Linux before 3.13, but lays out an `_Action` otherwise.
            return None
        stack, previous = cls(memory, work), _AlternateStack()
        if _libc.sigaltstack(ctypes.byref(stack._alternate), ctypes.byref(previous)):
            return None
        _libc.sigaltstack(ctypes.byref(previous), None)
        cls._signal = cls._signal or cls._claim_a_signal()
        return stack if cls._signal else None

    @classmethod
    def _claim_a_signal(cls) -> int:
        """Programs take real-time signals from the lowest upward, and emulators keep the highest few."""
        action, present = _Action(cls._handler, b"", cls._ON_STACK | cls._NO_DEFER), _Action()
        for number in range(_signal.SIGRTMAX - 8, _signal.SIGRTMIN, -1):
            is_free = not _libc.sigaction(number, None, ctypes.byref(present)) and not present.handler
            if is_free and not _libc.sigaction(number, ctypes.byref(action), None):
                return number
        return 0

    def enter(self) -> None:
        previous = ctypes.byref(_AlternateStack())
        self._pending[_thread.get_ident()] = self._work
        blocked = _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [self._signal])
        try:
            _libc.sigaltstack(ctypes.byref(self._alternate), previous)
            _signal.raise_signal(self._signal)
        finally:
            _libc.sigaltstack(previous, None)
            if self._signal in blocked:
                _signal.pthread_sigmask(_signal.SIG_BLOCK, [self._signal])
