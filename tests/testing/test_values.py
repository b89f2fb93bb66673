"""The comparer: each value is the same as its like, and as no other in the list."""

import threading
from collections import Counter, OrderedDict, deque, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tco.testing.values import ValueRules

Point = namedtuple("Point", "x y")
MISSING, FOUND = object(), object()


@dataclass
class Record:
    value: object


class Plain:
    def __init__(self, value):
        self.value = value

    def method(self):
        pass


class Slotted:
    __slots__ = ("value",)
    __init__ = Plain.__init__


class NoTruth(Plain):
    def __eq__(self, other):
        raise ValueError("as an array would")


def adder(n):
    return lambda x: x + n


def ring(value):
    items = [value]
    items.append(items)
    return items


def caused(cause):
    error = ValueError("x")
    error.__cause__ = cause
    return error


def local_instance(value):
    class Local(Plain):
        pass

    return Local(value)


def samples():
    nan = lambda: float("nan")  # noqa: E731
    yield from (None, 0, False, 0.0, -0.0, 1, True, 1.0, nan(), complex(nan(), 1), complex(nan(), 2), Decimal("NaN"))
    yield from ("", b"", "a", "b", [], (), {}, set(), frozenset(), deque(), deque([nan()]), bytearray(b"a"), range(2))
    yield from ([1], [True], [1, 2], [2, 1], (1, 2), Point(1, 2), Point(1, nan()), [[nan()]], {1}, {1.0}, {nan()})
    yield from ({1: 2}, {1: 3}, {True: 2}, {nan(): 1}, {nan(): 2}, Counter({1: 2}), {Plain(1)}, {Plain(2)})
    yield from (OrderedDict(a=1, b=2), OrderedDict(b=2, a=1), {1: 2}.keys(), {2: 2}.keys())
    for kind in Record, Plain, Slotted, NoTruth, adder, ring, ValueError, KeyError, local_instance:
        yield from (kind(1), kind(2), kind(nan()))
    yield from (caused(None), caused(KeyError()), OSError(2, "x", "a"), OSError(2, "x", "b"))
    yield from (Plain(1).method, Plain(2).method, Plain, Record, lambda: 1, lambda: 2, len, threading.Lock())
    yield from (MISSING, FOUND, object(), threading, pytest, iter([1]), iter([2]), f"{Plain(1)}")


values = ValueRules(adder)


def test_each_is_the_same_as_its_like():
    assert [
        one for one, other in zip(list(samples()), list(samples()), strict=True) if not values.same(one, other)
    ] == []


def test_no_two_are_the_same():
    assert [pair for pair in combinations(samples(), 2) if values.same(*pair) or values.same(*pair[::-1])] == []


def test_the_order_of_a_dict_and_the_notes_of_an_error_do_not_count():
    noted = ValueError(1)
    noted.add_note("history")
    assert values.same(({1: 1, 2: 2}, noted), ({2: 2, 1: 1}, ValueError(1)))


@pytest.mark.parametrize("link", [lambda rest: (0, rest), Plain])
def test_depth_uses_no_stack(link):
    def chain(end):
        for _ in range(3000):
            end = link(end)
        return end

    assert values.same(chain(1), chain(1))
    assert not values.same(chain(1), chain(2))


def test_a_sentinel_is_not_copied():
    assert values.copy([MISSING])[0] is MISSING


atoms = st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from([0.0, -0.0, 1.0, "nan"]).map(float)
data = st.recursive(atoms, lambda inner: st.lists(inner, max_size=2) | st.tuples(inner), max_leaves=3)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(data, data)
def test_plain_data_is_the_same_when_it_prints_the_same(one, other):
    assert values.same(one, other) == (repr(one) == repr(other))


def test_nested_deques_that_differ_are_told_apart_quickly():
    one, other = deque([0]), deque([1])
    for _ in range(100):
        one, other = deque([one]), deque([other])
    assert ValueRules().difference(one, other) == (0, 1)
