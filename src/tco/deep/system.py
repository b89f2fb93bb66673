"""All that depends on the operating system: the extent of a thread's stack, and how much memory is left."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

IS_LINUX = sys.platform == "linux"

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


def own_stack(position: int) -> Stack:
    """The C stack of the running thread, which holds the address `position`."""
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
    return Stack(position - _ASSUMED_STACK, _ASSUMED_STACK)


def free_memory() -> Memory:
    """How many more bytes the process can take, less an eighth of what it has: a list or a dict grows by such leaps."""
    found = [Memory(_NO_LIMIT, "memory")]
    if IS_LINUX:
        with suppress(OSError, ValueError):  # /proc may not be mounted.
            found += _free_on_linux()
    return min(found)


def _free_on_linux() -> Iterator[Memory]:
    import resource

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
