"""How the clock decides the fate of an object that doesn't tell its size. These go with `lifetimes/window.py`."""

import tracemalloc
import zlib
from unittest import mock

import pytest

greenlet = pytest.importorskip("greenlet")

MEGABYTE = 1_000_000


class Opaque(greenlet.greenlet):
    """Its base is an extension's class that doesn't tell its size."""

    def __init__(self, size):
        self.data = bytearray(size)

    def __bool__(self):
        return True


class Tensor(Opaque):
    def __dlpack__(self): ...


class Clock:
    """Time passes only when the program says so."""

    now = 1.0

    def spend(self, seconds):
        self.now += seconds


@pytest.fixture
def clock():
    clock = Clock()
    # Without the GIL, a thread that another test has left would make weighings rarer.
    with mock.patch.multiple("tco.tailcalls.lifetimes.window", perf_counter=lambda: clock.now, other_threads=lambda: 0):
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


@pytest.mark.parametrize("pauses", [(), (700, 699, 400, 100)], ids=["steady", "with pauses"])
def test_opaque_objects_that_are_made_quickly_are_all_kept(clock, loop, pauses):
    addresses = set()

    def round_(n):
        clock.spend(0.01 if n in pauses else 5e-6)
        addresses.add(id(value := Opaque(8)))
        return value

    loop(round_, 800)
    assert len(addresses) == 801


def most_alive(loop, round_, calls):
    """How many megabytes a loop's values take at most."""
    tracemalloc.start()
    try:
        loop(round_, calls)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak / MEGABYTE


@pytest.mark.parametrize(("quick_calls", "most"), [(0, 10), (500, 120)])
def test_opaque_objects_that_take_time_to_make_are_not_piled_up(clock, loop, quick_calls, most):
    def round_(n):
        clock.spend(1e-6 if n > 300 else 100e-6)
        return [n] if n > 300 else Opaque(MEGABYTE)

    assert 2 < most_alive(loop, round_, 300 + quick_calls) < most


def test_opaque_objects_between_quick_calls_are_not_piled_up(clock, loop):
    def round_(n):
        clock.spend(4e-6 if n % 10 else 500e-6)
        return [n] if n % 10 else Opaque(MEGABYTE)

    assert 1 < most_alive(loop, round_, 1000) < 25


@pytest.mark.parametrize("make", [lambda: Tensor(MEGABYTE), zlib.compressobj], ids=["tensor", "compressor"])
def test_what_can_take_memory_in_no_time_is_not_piled_up(clock, loop, make):
    def round_(n):
        clock.spend(1e-6)
        return make()

    assert 0.5 < most_alive(loop, round_, 300) < 6
