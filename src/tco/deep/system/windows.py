"""Windows.

`threading.stack_size` commits a whole stack, and stops at 256 MB. So threads keep their usual stacks, and a large one
is a fiber's, which can be reserved.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p, sizeof

from tco.deep.system.portable import LargeStack, Memory, Stack, System

_OVERFLOW_ROOM = 64 << 10
"""The end of a stack holds its guard pages, and room to report an overflow."""
_THIS_PROCESS = c_void_p(-1)
_EXTENDED_LIMITS, _LIMITS_PROCESS_MEMORY, _LIMITS_JOB_MEMORY = 9, 0x100, 0x200

_kernel = vars(ctypes)["WinDLL"]("kernel32")


def _structure(*groups: tuple[type, str]) -> type[ctypes.Structure]:
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


_MemoryStatus = _structure(
    (c_uint32, "length load"),
    (c_uint64, "physical free_physical commit free_commit addresses free_addresses extended"),
)
_ProcessMemory = _structure(
    (c_uint32, "length faults"),
    (c_size_t, "peak_resident resident peak_paged paged peak_unpaged unpaged committed peak_committed"),
)
_JobLimits = _structure(
    (c_uint64, "process_time job_time"),
    (c_uint32, "flags"),
    (c_size_t, "least_resident most_resident"),
    (c_uint32, "processes"),
    (c_size_t, "affinity"),
    (c_uint32, "priority scheduling"),
    (c_uint64 * 6, "input_and_output"),
    (c_size_t, "process_memory job_memory peak_process_memory peak_job_memory"),
)


def present_stack() -> Stack:
    """That of the running thread or fiber."""
    low, high = c_size_t(), c_size_t()
    _kernel.GetCurrentThreadStackLimits(byref(low), byref(high))
    end = low.value + _OVERFLOW_ROOM
    return Stack(end, high.value - end)


class Windows(System):
    def own_stack(self, position: int) -> Stack:
        return present_stack()

    def prepare_large_stacks(self) -> None:
        from tco.deep.system.fibers import FiberStack

        self._fiber_stack = FiberStack

    def large_stack(self, size: int, own: Stack, work: Callable[[], None]) -> LargeStack | None:
        return self._fiber_stack.if_possible(size, work, present_stack)

    def free_memory(self) -> Memory:
        process = _ProcessMemory(sizeof(_ProcessMemory))
        _kernel.K32GetProcessMemoryInfo(_THIS_PROCESS, byref(process), sizeof(process))
        least = min(_free_under_each_limit(process.committed), default=super().free_memory())
        return Memory(least.free - process.resident // 8, least.limit)


def _free_under_each_limit(committed: int) -> Iterator[Memory]:
    status, job = _MemoryStatus(sizeof(_MemoryStatus)), _JobLimits()
    if _kernel.GlobalMemoryStatusEx(byref(status)):
        yield Memory(min(status.free_physical, status.free_commit), "the machine's memory")
        yield Memory(status.free_addresses, "the process's address space")
    if _kernel.QueryInformationJobObject(None, _EXTENDED_LIMITS, byref(job), sizeof(job), None):
        for flag, limit in (_LIMITS_PROCESS_MEMORY, job.process_memory), (_LIMITS_JOB_MEMORY, job.job_memory):
            if job.flags & flag:
                yield Memory(limit - committed, "the memory limit of the process's job")
