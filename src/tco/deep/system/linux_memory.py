"""How much memory a Linux process can still take, under its own limits, its cgroups' and the machine's."""

from __future__ import annotations

import os
import resource
from collections import namedtuple

from tco.deep.system.portable import IS_32_BIT, NO_LIMIT, Memory

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from collections.abc import Iterator

_ADDRESSES_IN_32_BITS = 3 << 30
"""A 32-bit kernel keeps the fourth gigabyte."""
_CHUNK = 1 << 12
"""Small, since these files are also read when no more memory can be mapped."""


class _Version(namedtuple("_Version", "mount limit usage unfreeable")):
    """A version of cgroups: where its memory controller is, two of its files, and fields of its `memory.stat`."""


_VERSION_1 = _Version("/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", (b"total_rss", b"total_shmem"))
_VERSION_2 = _Version("", "memory.max", "memory.current", (b"anon", b"shmem"))


class Cgroup:
    """One that bounds the process's memory."""

    def __init__(self, folder: str, version: _Version, limit: int) -> None:
        self._folder, self._version, self._limit = folder, version, limit

    def free(self) -> int:
        """Cached files can be dropped, so they count as free where the kernel says how many there are."""
        fields = _fields(f"{self._folder}/memory.stat")
        if held := sum(fields.get(name, 0) for name in self._version.unfreeable):
            return self._limit - held
        return self._limit - (_number_in(f"{self._folder}/{self._version.usage}") or 0)


def limited_cgroups(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> list[Cgroup]:
    """The process's cgroups and their ancestors. A container sees only its own part of the tree."""
    found = []
    for line in read(membership).splitlines():
        _, controllers, path = os.fsdecode(line).split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        version = _VERSION_1 if controllers else _VERSION_2
        folder = root + version.mount
        for part in path.rstrip("/").split("/"):
            folder = os.path.join(folder, part)
            limit = _number_in(f"{folder}/{version.limit}")
            if limit is not None and limit < NO_LIMIT:
                found.append(Cgroup(folder, version, limit))
    return found


_cgroups: list[Cgroup] | None = None


def free_under_each_limit() -> Iterator[Memory]:
    global _cgroups
    usage = [int(pages) * resource.getpagesize() for pages in read("/proc/self/statm").split()]
    if not usage:  # /proc is not mounted.
        return
    size, resident, _, _, _, data, _ = usage
    leap = resident // 8
    if IS_32_BIT:
        yield Memory(_free_addresses() - leap, "the address space of a 32-bit process")
    for kind, used, name in (resource.RLIMIT_AS, size, "address space"), (resource.RLIMIT_DATA, data, "data size"):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield Memory(limit - used - leap, f"the process's limit on its {name}")
    if _cgroups is None:
        _cgroups = limited_cgroups()
    for cgroup in _cgroups:
        yield Memory(cgroup.free() - leap, "the memory limit of the process's cgroup")
    _, found, rest = read("/proc/meminfo").partition(b"MemAvailable:")
    if found:
        yield Memory(1024 * int(rest.split(maxsplit=1)[0]) - leap, "the machine's memory")


def _free_addresses() -> int:
    """For a 32-bit process. Under an emulator, `statm` describes the emulator, and only the map is the program's."""
    regions = list(mapped_regions())
    top = max((region.stop for region, line in regions if line.endswith(b"[stack]")), default=0)
    return max(top, _ADDRESSES_IN_32_BITS) - sum(region.stop - region.start for region, _ in regions)


def mapped_regions() -> Iterator[tuple[range, bytes]]:
    """The addresses of each of the process's mappings, from the lowest, with its line of the kernel's map."""
    for line in read("/proc/self/maps").splitlines():
        start, stop = line.partition(b" ")[0].split(b"-")
        yield range(int(start, 16), int(stop, 16)), line


def _fields(path: str) -> dict[bytes, int]:
    words = read(path).split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=False))


def _number_in(path: str) -> int | None:
    """None for a file that is missing, or says "max"."""
    text = read(path).strip()
    return int(text) if text.isdigit() else None


def read(path: str) -> bytes:
    """A file of the kernel's, or nothing if it is missing. It avoids `open`, which the program's tests may mock."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        if error.filename != path:  # It comes from a signal handler, as a TimeoutError may.
            raise
        return b""
    try:
        return b"".join(iter(lambda: os.read(descriptor, _CHUNK), b""))
    finally:
        os.close(descriptor)
