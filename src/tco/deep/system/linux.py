"""Linux, with glibc or musl."""

from __future__ import annotations

import _thread
import os
import resource

from tco.deep.system import linux_memory
from tco.deep.system.portable import IS_32_BIT, USUAL_STACK, LargeStack, Memory, Stack
from tco.deep.system.posix import Posix

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from collections.abc import Callable

_GUARD_GAP = 1 << 20
"""The kernel lets a stack grow no nearer than this to another mapping."""
_NEVER_OVERCOMMIT = b"2"
_ADDRESS_LIMITS = resource.RLIMIT_AS, resource.RLIMIT_DATA


class Linux(Posix):
    _GET_ATTRIBUTES = "pthread_getattr_np"

    def __init__(self) -> None:
        super().__init__()
        self._is_glibc = hasattr(self._libc, "gnu_get_libc_version")

    def own_stack(self, position: int) -> Stack:
        """For the main thread, musl reports only the part that is mapped so far."""
        stack = main_stack() if _is_main_thread() and not self._is_glibc else None
        return stack if stack and stack.holds(position) else super().own_stack(position)

    def reserve_main_stack(self, stack: Stack) -> bool:
        """Linux extends a stack to any address within its limit that is written to, and provides only that page."""
        return self._write_at(stack.end)

    def large_stack(self, size: int, own: Stack, work: Callable[[], None]) -> LargeStack | None:
        if _is_main_thread() and (extension := self._extension(size, own)):
            return extension
        memory = self._mapped_stacks.reserve(size, under=own.end)
        if memory is None:
            return None
        separate: LargeStack | None = (
            self._mapped_stacks.ContextStack(memory, work, self._mapped_stacks.GlibcContext)
            if self._is_glibc
            else self._mapped_stacks.SignalStack.if_possible(memory, work)
        )
        return separate

    def _extension(self, size: int, own: Stack) -> LargeStack | None:
        """On x86-64 there are usually many gigabytes of free addresses under the main thread's stack."""
        if own.size > size:  # As under `ulimit -s unlimited`. The extension then replaces its far part.
            own = Stack(own.end + own.size - USUAL_STACK, USUAL_STACK)
        return self._mapped_stacks.Extension.if_possible(own, size) if self.reserve_main_stack(own) else None

    def restart(self, stack_size: int, command_for: Callable[[int], list[str]]) -> None:
        """Linux lays out a process's memory around the stack limit that it starts with."""
        usual, highest = resource.getrlimit(resource.RLIMIT_STACK)
        if highest != resource.RLIM_INFINITY and highest < stack_size:
            return
        if usual == resource.RLIM_INFINITY or usual >= stack_size:
            return
        resource.setrlimit(resource.RLIMIT_STACK, (stack_size, highest))
        try:
            if resource.getrlimit(resource.RLIMIT_STACK)[0] == stack_size:  # qemu-user only says that it has set it.
                command = command_for(usual)
                os.execve(command[0], command, _starting_environment())
        finally:
            resource.setrlimit(resource.RLIMIT_STACK, (usual, highest))

    def settle_after_restart(self, stack: Stack, usual_limit: int) -> None:
        if self._is_glibc:  # glibc has taken the enlarged limit as its size for every thread.
            self._set_default_thread_stack(usual_limit)
        if self.reserve_main_stack(stack):
            resource.setrlimit(resource.RLIMIT_STACK, (usual_limit, resource.getrlimit(resource.RLIMIT_STACK)[1]))

    def free_memory(self) -> Memory:
        return min(linux_memory.free_under_each_limit(), default=super().free_memory())

    def limits_address_space(self) -> bool:
        return IS_32_BIT or any(resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in _ADDRESS_LIMITS)

    def promises_what_is_reserved(self) -> bool:
        return linux_memory.read("/proc/sys/vm/overcommit_memory").strip() == _NEVER_OVERCOMMIT

    def before_limiting_address_space(self, release: Callable[[], None]) -> None:
        from functools import wraps

        set_limit = resource.setrlimit

        @wraps(set_limit)
        def release_and_set_limit(kind: int, limits: tuple[int, int], /) -> None:
            if kind in _ADDRESS_LIMITS:
                release()
            set_limit(kind, limits)

        resource.setrlimit = release_and_set_limit


def main_stack() -> Stack | None:
    """As far as the main thread's stack can grow, going by the kernel's map of the process."""
    limit, previous_stop = resource.getrlimit(resource.RLIMIT_STACK)[0], 0
    for region, line in linux_memory.mapped_regions():
        if line.endswith(b" [stack]"):
            end = min(previous_stop + _GUARD_GAP, region.start)
            if limit != resource.RLIM_INFINITY:
                end = max(end, region.stop - limit + limit % resource.getpagesize())
            return Stack(end, region.stop - end)
        previous_stop = region.stop
    return None


def _is_main_thread() -> bool:
    return _thread.get_native_id() == os.getpid()


def _starting_environment() -> dict[bytes, bytes]:
    """As it was before Python changed it. In the C locale it sets LC_CTYPE, which would change its flags next time."""
    entries = (entry.partition(b"=") for entry in linux_memory.read("/proc/self/environ").split(b"\0"))
    return {name: value for name, _, value in entries if name} or dict(os.environb)
