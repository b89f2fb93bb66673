"""How the clock decides the fate of an object that doesn't tell its size. These go with `lifetimes/window.py`."""

import tracemalloc
import zlib
from unittest import mock

import pytest


class Clock:
    """Time passes only when the program says so."""

    now = 1.0

    def spend(self, seconds):
        self.now += seconds


@pytest.fixture
def clock():
    clock = Clock()
    with mock.patch("tco.tailcalls.lifetimes.window.perf_counter", lambda: clock.now):
        yield clock


@pytest.fixture(params=["go", "[go][0]"])
def loop(request, load):
    """A function that keeps what each round returns in a variable. It is new, since its pace remembers the clock."""
    source = f"""
        from tco import tco
        @tco
        def go(round_, n):
            value = round_(n)
            return {request.param}(round_, n - bool(value)) if n else 0
        """
    return load(source).go


def test_opaque_objects_that_are_made_quickly_are_all_kept(clock, loop):
    addresses = set()

    def round_(n):
        clock.spend(1e-6)
        addresses.add(id(value := zlib.decompressobj()))
        return value

    loop(round_, 800)
    assert len(addresses) == 801


@pytest.mark.parametrize(("quick_calls", "most_alive"), [(0, 8), (500, 120)])
def test_opaque_objects_that_take_time_to_make_are_not_piled_up(clock, loop, quick_calls, most_alive):
    def round_(n):
        clock.spend(1e-6 if n > 300 else 20e-6)
        return [n] if n > 300 else zlib.compressobj()

    tracemalloc.start()
    try:
        zlib.compressobj()
        _, one = tracemalloc.get_traced_memory()
        loop(round_, 300 + quick_calls)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 2 * one < peak < most_alive * one
