"""Large stacks on Windows, as fibers.

A fiber's function must never return, and no Python frame may be left waiting on one stack while another runs. So the
function is a loop made of C callables alone, which takes its steps from a list: the work, and then the switch back.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_size_t, c_void_p
from functools import partial
from operator import call

from tco.deep.system.portable import PROBE_DEPTH, PROBE_SIZE, USUAL_STACK, LargeStack, Stack


class _Library(ctypes.CDLL):
    """Windows' calling convention, with the GIL kept for the work on the other stack."""

    _func_flags_ = vars(ctypes)["_FUNCFLAG_STDCALL"] | vars(ctypes)["_FUNCFLAG_PYTHONAPI"]


_kernel = _Library("kernel32")
_kernel.ConvertThreadToFiberEx.restype = _kernel.CreateFiberEx.restype = c_void_p
_kernel.SwitchToFiber.restype = _kernel.DeleteFiber.restype = None
_Work = ctypes.PYFUNCTYPE(None)

_KEEPS_FLOATING_POINT_STATE = 1
_COMMITTED = PROBE_DEPTH + (64 << 10)
"""The probe can be read only if it is committed."""


class FiberStack(LargeStack):
    """The thread is itself a fiber only while it is away, so that the program remains free to make it one."""

    leaves_calls_open = True
    _delete = _kernel.DeleteFiber  # The module's names may be gone when the last thread ends.

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = _Work(work)
        self._steps: list[Callable[[], object]] = []
        self._loop = partial(any, map(call, iter(self._steps.pop, None)))
        self._home, self._fiber = c_void_p(), c_void_p()
        self._go_home = partial(_kernel.SwitchToFiber, self._home)

    @classmethod
    def if_possible(cls, size: int, work: Callable[[], None], present_stack: Callable[[], Stack]) -> FiberStack | None:
        if _kernel.IsThreadAFiber():  # Only an inline function of C can say which, to come back to.
            return None
        stack, measured = cls(work), list[Stack]()
        while size >= USUAL_STACK and not stack._create(size):
            size >>= 1
        if stack._fiber:
            stack.enter(_Work(lambda: measured.append(present_stack())))
        if not measured:
            return None
        (stack.bounds,) = measured
        stack.start = stack.bounds.end + stack.bounds.size
        probe_start = stack.start - PROBE_DEPTH - PROBE_SIZE
        stack.probe = memoryview((ctypes.c_char * PROBE_SIZE).from_address(probe_start))
        return stack

    def _create(self, size: int) -> bool:
        function, argument = ctypes.pythonapi.PyObject_CallNoArgs, ctypes.py_object(self._loop)
        sizes = c_size_t(_COMMITTED), c_size_t(size)
        self._fiber.value = _kernel.CreateFiberEx(*sizes, _KEEPS_FLOATING_POINT_STATE, function, argument)
        return bool(self._fiber)

    def enter(self, work: Callable[[], None] | None = None) -> None:
        """The work is a ctypes callback, so no exception can end the loop."""
        try:
            self._home.value = _kernel.ConvertThreadToFiberEx(None, _KEEPS_FLOATING_POINT_STATE)
            if not self._home:
                raise MemoryError("Windows could not make this thread a fiber")
            self._steps[:] = self._go_home, work or self._work
            _kernel.SwitchToFiber(self._fiber)
        finally:
            _kernel.ConvertFiberToThread()

    def __del__(self) -> None:
        if self._fiber:
            self._delete(self._fiber)
