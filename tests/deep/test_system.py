"""What the operating system is asked."""

import ctypes
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import python

from tco.deep import system
from tco.deep.c_calls import stack_limits
from tco.deep.check import counters

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's own files")


def test_a_threads_real_stack():
    def measure():
        position = counters.stack_position()
        stack = system.own_stack(position)
        return stack.holds(position), stack.size

    usual = threading.stack_size(24 << 20)
    try:
        with ThreadPoolExecutor() as threads:
            holds, size = threads.submit(measure).result()
    finally:
        threading.stack_size(usual)
    assert holds and 23 << 20 < size < 26 << 20


def test_free_memory_is_known():
    free, limit = system.free_memory()
    assert 0 < free < 1 << 50 and limit != "memory"


@on_linux
def test_the_main_stack_from_the_kernels_map_is_the_one_that_glibc_reports():
    """With musl, the map is all that there is."""
    script = """
from tco.deep.c_calls import stack_limits
from tco.deep.check import counters
from tco.deep.system import linux, own_stack
print(abs(linux.main_stack().end - own_stack(counters.stack_position()).end) <= 1 << 20)
"""
    assert python("-c", script).stdout == "True\n"


@pytest.mark.skipif(sys.platform != "linux" or os.uname().machine != "x86_64", reason="needs free addresses")
def test_the_main_threads_large_stack_is_an_extension_of_its_own():
    """The kernel leaves a gap of at least 16 GB there, when it places things at random."""
    if Path("/proc/sys/kernel/randomize_va_space").read_text() == "0\n":
        pytest.skip("addresses are not random")
    script = "import logging, tco; logging.basicConfig(level=logging.DEBUG); tco.stacksafe(repr)(0)"
    assert "as Extension" in python("-c", script).stderr


SEPARATE_STACK = "from tco.deep import system; system._system._extension = lambda *_: None"


@on_linux
def test_a_call_comes_back_though_getcontext_clears_the_link():
    """It does so on macOS. A context with no link ends the process, with a status of 0."""
    script = f"""{SEPARATE_STACK}
from tco import stacksafe
from tco.deep.system.mapped_stacks import _libc
deep_repr, get_context = stacksafe(repr), _libc.getcontext
_libc.getcontext = lambda context: (get_context(context), setattr(context._obj, "link", None))
print(deep_repr(1), deep_repr(2))
"""
    assert python("-c", script).stdout == "1 2\n"


@on_linux
@pytest.mark.parametrize("first", ["", "system._system._is_glibc = False"], ids=["as it is", "as with musl"])
def test_an_interrupt_is_not_lost_on_the_way_to_a_separate_stack(first):
    script = f"""{SEPARATE_STACK}; {first}
import signal
from tco import stacksafe
deep_repr, caught = stacksafe(repr), 0
deep_repr(0)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for _ in range(100):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.0002)
        for number in range(100_000):
            deep_repr(number)
    except KeyboardInterrupt:
        caught += 1
print(caught)
"""
    result = python("-c", script)
    assert (result.stdout, result.stderr) == ("100\n", "")


@on_linux
def test_a_python_that_is_linked_statically():
    """As in python-build-standalone's static builds, where ctypes can be imported but opens no library."""
    script = """
import ctypes
def refuse(*_): raise OSError("Dynamic loading not supported")
ctypes.pythonapi, ctypes._dlopen = None, refuse
from tco import stacksafe
@stacksafe
def total(n): return n and n + total(n - 1)
print(total(10_000), stacksafe(repr)([]))
"""
    assert python("-c", script).stdout == "50005000 []\n"


def test_a_threads_number_is_not_taken_for_a_stack_limit():
    own = system.Stack(1 << 30, 8 << 20)
    top, soft, hard = own.end + own.size, own.end + 2 * 16384, own.end + 16384
    state = (ctypes.c_size_t * 300)(top - 64, 8192, 0, top, soft, hard)
    assert list(stack_limits.find(ctypes.addressof(state), top - 4096, own).cast("N")) == [soft, hard]


MB = 1 << 20
CGROUPS = {
    "version 2": ("0::/a/b", "", "memory.max", "memory.stat", f"anon {60 * MB}\nfile {200 * MB}\nshmem {40 * MB}"),
    "version 1": ("4:memory:/a/b", "memory", "memory.limit_in_bytes", "memory.stat", f"total_rss {100 * MB}"),
    "no memory.stat": ("0::/a/b", "", "memory.max", "memory.current", f"{100 * MB}"),
}


@on_linux
@pytest.mark.parametrize("kind", CGROUPS)
def test_a_cgroups_limit_counts(tmp_path, monkeypatch, kind):
    from tco.deep.system import linux_memory

    membership, mount, limit, usage_file, usage = CGROUPS[kind]
    (tmp_path / mount / "a" / "b").mkdir(parents=True)
    (tmp_path / "cgroup").write_text(f"5:cpu:/c\n{membership}\n")
    (tmp_path / mount / "a" / "b" / limit).write_text("max\n")
    (tmp_path / mount / "a" / limit).write_text(f"{400 * MB}\n")
    (tmp_path / mount / "a" / usage_file).write_text(f"{usage}\n")
    cgroups = linux_memory.limited_cgroups(str(tmp_path / "cgroup"), str(tmp_path))
    assert [cgroup.free() for cgroup in cgroups] == [300 * MB]
    monkeypatch.setattr(linux_memory, "_cgroups", cgroups)
    free, cause = system.free_memory()
    assert free <= 300 * MB and "cgroup" in cause
