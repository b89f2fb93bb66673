"""All that depends on the operating system: the size and extent of stacks, and how much memory is left."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

IS_LINUX = sys.platform == "linux"
if IS_LINUX:
    import mmap
    import resource

LARGEST_STACK = (64 << 30 if sys.maxsize > 2**32 else 512 << 20) if IS_LINUX else 255 << 20
"""Windows refuses a thread 256 MB."""

_ASSUMED_STACK = 768 << 10
"""Where the system can't be asked. CPython's own limits count on more than this, on every system."""
_NO_LIMIT = 1 << 60


class Stack(NamedTuple):
    end: int
    """The lowest address."""
    size: int


class Memory(NamedTuple):
    free: int
    limit: str
    """What it is that would run out."""


def own_stack(position: int, believed_size: int | None = None) -> Stack:
    """The C stack of the running thread, which holds the address `position`. `believed_size` is for a new thread."""
    if IS_LINUX:
        import ctypes

        libc, attributes = ctypes.CDLL(None), (ctypes.c_uint64 * 32)()
        libc.pthread_self.restype = ctypes.c_void_p
        if not libc.pthread_getattr_np(ctypes.c_void_p(libc.pthread_self()), attributes):
            end, size = ctypes.c_size_t(), ctypes.c_size_t()
            libc.pthread_attr_getstack(attributes, ctypes.byref(end), ctypes.byref(size))
            libc.pthread_attr_destroy(attributes)
            if end.value < position < end.value + size.value:
                return Stack(end.value, size.value)
    size_left = max(_ASSUMED_STACK, (believed_size or 0) - _ASSUMED_STACK)
    return Stack(position - size_left, size_left)


def reservable(size: int) -> int:
    """`size`, halved until the system would grant that much to a thread's stack. 0 stands for the usual size."""
    while IS_LINUX and size >= _ASSUMED_STACK:
        try:
            mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
            break
        except OSError:
            size >>= 1
    return size if size >= _ASSUMED_STACK else 0


def limits_address_space() -> bool:
    """Whether a stack that is only reserved takes from what the program can have."""
    kinds = (resource.RLIMIT_AS, resource.RLIMIT_DATA) if IS_LINUX else ()
    return any(resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in kinds)


def main_stack_limit() -> int:
    """Negative for none."""
    return resource.getrlimit(resource.RLIMIT_STACK)[0] if IS_LINUX else 0


def largest_main_stack() -> int:
    """What a new process can be given. 0 where that is fixed when the interpreter is built."""
    most = resource.getrlimit(resource.RLIMIT_STACK)[1] if IS_LINUX else 0
    return LARGEST_STACK if most < 0 else most


@contextmanager
def main_stacks_of(size: int) -> Iterator[None]:
    """Processes that are started meanwhile have a main stack of that size, if it isn't 0."""
    usual = main_stack_limit()
    try:
        _limit_main_stack(size)
        yield
    finally:
        _limit_main_stack(size and usual)


def settle_main_stack(position: int, usual_limit: int) -> None:
    """Reserve all of an enlarged main stack, and put the limit back for the program's threads and child processes."""
    import ctypes

    libc, attributes = ctypes.CDLL(None), (ctypes.c_uint64 * 32)()
    libc.pthread_attr_init(attributes)  # glibc has taken the enlarged limit as its size for every thread.
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(usual_limit if usual_limit > 0 else 8 << 20))
    if hasattr(libc, "pthread_setattr_default_np"):
        libc.pthread_setattr_default_np(attributes)
    libc.pthread_attr_destroy(attributes)
    if reserve_main_stack(own_stack(position)):
        _limit_main_stack(usual_limit)


def reserve_main_stack(stack: Stack) -> bool:
    """Have all of it mapped now, since a stack that later fails to grow ends the process.

    Linux extends a stack to any address within its limit that is written to, and provides only the page that is. A
    system call does the writing, so that a refusal is an error and not a crash.
    """
    import ctypes

    far_end = ctypes.c_void_p(stack.end + mmap.PAGESIZE) if IS_LINUX else None
    return far_end is not None and ctypes.CDLL(None).getrlimit(resource.RLIMIT_STACK, far_end) == 0


def starting_environment() -> Mapping[bytes, bytes]:
    """As it was before Python changed it. In the C locale it sets LC_CTYPE, which would change its flags next time."""
    try:
        with open("/proc/self/environ", "rb") as file:
            pairs = (entry.partition(b"=") for entry in file.read().split(b"\0"))
        return {name: value for name, _, value in pairs if name}
    except OSError:
        return os.environb


def _limit_main_stack(size: int) -> None:
    if size:
        resource.setrlimit(resource.RLIMIT_STACK, (size, resource.getrlimit(resource.RLIMIT_STACK)[1]))


def free_memory() -> Memory:
    """How many more bytes the process can take, less an eighth of what it has: a list or a dict grows by such leaps."""
    found = [Memory(_NO_LIMIT, "memory")]
    if IS_LINUX:
        with suppress(OSError, ValueError):  # /proc may not be mounted.
            found += _free_on_linux()
    return min(found)


def _free_on_linux() -> Iterator[Memory]:
    size, resident, _, _, _, data, _ = (int(pages) * resource.getpagesize() for pages in _read("/proc/self/statm"))
    leap = resident // 8
    for kind, used, name in (resource.RLIMIT_AS, size, "address space"), (resource.RLIMIT_DATA, data, "data size"):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield Memory(limit - used - leap, f"the process's limit on its {name}")
    for folder, limit in _limited_cgroups():
        held = _field(f"{folder}/memory.stat", b"anon", b"total_rss")  # The rest is mostly cache, which can be dropped.
        yield Memory(limit - held - leap, "the memory limit of the process's cgroup")
    yield Memory(1024 * _field("/proc/meminfo", b"MemAvailable:") - leap, "the machine's memory")


@cache
def _limited_cgroups(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> list[tuple[str, int]]:
    """The folder and the limit of each cgroup, of either version, that bounds this process's memory."""
    found = []
    for line in _read(membership) if os.path.exists(membership) else ():
        controllers, _, path = os.fsdecode(line).partition(":")[2].partition(":")
        mount, name = (f"{root}/memory", "memory.limit_in_bytes") if controllers else (root, "memory.max")
        parts = path.rstrip("/").split("/") if controllers in ("", "memory") else []
        for folder in (mount + "/".join(parts[: count + 1]) for count in range(len(parts))):
            with suppress(OSError, ValueError):  # A container sees only its own part of the tree. No limit is "max".
                found.append((folder, int(_read(f"{folder}/{name}")[0])))
    return [(folder, limit) for folder, limit in found if limit < _NO_LIMIT]


def _field(path: str, *names: bytes) -> int:
    words = _read(path)
    return int(words[words.index(names[0] if names[0] in words else names[-1]) + 1])


def _read(path: str) -> list[bytes]:
    """Without `open`, which the program's tests may have mocked."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 8192).split()
    finally:
        os.close(descriptor)
