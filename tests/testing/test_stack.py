"""`assert_constant_stack` passes what runs in constant stack, and names the call in what doesn't."""

import functools
import sys

import pytest

from tco import tco
from tco.core.verdicts import RESULT_USED
from tco.testing import assert_constant_stack


@tco
def even(n):
    return n == 0 or odd(n - 1)


def odd(n):
    return n != 0 and even(n - 1)


@tco
def through_a_table(n):
    return STEPS[n % 3](n - 1) if n else "done"


STEPS = [through_a_table, lambda n: through_a_table(n), lambda n: STEPS[1](n)]


@tco
def continued(n, then=lambda total: total):
    return continued(n - 1, lambda total: then(total + 1)) if n else then(0)


@tco
def items(n):
    yield n
    return (yield from items(n - 1)) if n else "done"


@tco
async def waits(n):
    return await waits(n - 1) if n else "done"


@pytest.mark.parametrize(
    ("function", "result"),
    [(even, True), (through_a_table, "done"), (continued, 2000), (items, "done"), (waits, "done")],
)
def test_constant(function, result):
    assert assert_constant_stack(function, n=2000) == result


@tco
def ping(n):
    return n and pong(n - 1)


@tco
def pong(n):
    return 1 + ping(n) if n else ping(n)


def plain(n):
    return n and plain(n - 1)


@functools.cache
@tco
def cached(n):
    return n and cached(n - 1)


def nested_items(n):
    if n:
        yield from nested_items(n - 1)


async def nested_waits(n):
    return n and 1 + await nested_waits(n - 1)


def swallows(n):
    try:
        return n and swallows(n - 1)
    except BaseException:
        return 0


@pytest.mark.parametrize("depth", [20, 100_000])
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (plain, "TCO009 the call to `plain`"),
        (cached, "TCO008 the call to `cached`"),
        (nested_items, "yield from nested_items(n - 1)"),
        (nested_waits, "in nested_waits"),
        (swallows, "TCO002"),
    ],
)
def test_growing(function, words, depth):
    with pytest.raises(AssertionError) as caught:
        assert_constant_stack(function, depth)
    assert words in str(caught.value)


def test_only_the_call_that_grows_the_stack_is_named():
    with pytest.raises(AssertionError) as caught:
        assert_constant_stack(ping, 50)
    assert str(caught.value).splitlines() == [
        "the stack grows under `ping`, at:",
        f'  File "{__file__}", line {pong.__code__.co_firstlineno + 2}, in pong',
        "    return 1 + ping(n) if n else ping(n)",
        f"  TCO001 the call to `ping`: its result feeds `+`. Fix: {RESULT_USED.fix}.",
    ]


def test_an_exception_gets_out_and_the_profiler_is_put_back():
    def profiler(*_):
        pass

    sys.setprofile(profiler)
    try:
        with pytest.raises(TypeError, match="unsupported operand"):
            assert_constant_stack(even, "text")
        assert sys.getprofile() is profiler
    finally:
        sys.setprofile(None)
