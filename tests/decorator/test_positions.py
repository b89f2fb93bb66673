"""Which calls are tail calls."""

import contextlib
import sys

import pytest
from support import DEEP

from tco import tco

TAIL = {
    "return": "return go(n - 1)",
    "first arm": "return go(n - 1) if n else 0",
    "second arm": "return 0 if not n else go(n - 1)",
    "and": "return n and go(n - 1)",
    "or": "return not n or go(n - 1)",
    "conditional argument": "return go(n - 1 if n % 2 else (n - 1 or 0))",
    "walrus": "return go(n := n - 1)",
    "loops": "for _ in 'ab':\n        while n:\n            for _ in range(2):\n                return go(n - 1)",
    "loop else": "for _ in 'ab':\n        pass\n    else:\n        return go(n - 1)",
    "match": "match [n]:\n        case [int(m)] if m:\n            return go(m - 1)",
    "try else": "try:\n        n -= 1\n    except KeyError:\n        pass\n    else:\n        return go(n)",
    "after with": "with memoryview(b''):\n        n -= 1\n    return go(n)",
    "comprehension in an argument": "return go(*[each - 1 for each in [n]])",
    "lambda": "return (lambda: go(n - 1))()",
    "inner function": "def inner(m):\n        return go(m)\n    return inner(n - 1)",
}


@pytest.mark.parametrize("body", TAIL.values(), ids=TAIL)
def test_tail_position(load, body):
    module = load(f"from tco import tco\n@tco\ndef go(n):\n    if n == 0:\n        return 'end'\n    {body}\n")
    assert module.go(DEEP) == "end"


def test_a_last_statement_drops_its_result():
    @tco
    def go(n):
        if n == 0:
            return "end"
        if n % 2:
            return go(n - 1)
        go(n - 1)

    assert [go(0), go(1), go(2), go(DEEP + 1)] == ["end", "end", None, None]


def test_a_result_stays_dropped_through_the_trampoline():
    @tco
    def drops(n, following):
        following(n, drops)

    @tco
    def keeps(n, following):
        return following(n - 1, keeps) if n else "end"

    assert [keeps(0, drops), keeps(DEEP, drops), drops(0, keeps)] == ["end", None, None]


def test_a_result_that_a_partner_drops_stays_dropped():
    @tco
    def first(n):
        return second(n)

    @tco
    def second(n):
        if n == 0:
            return "end"
        second(n - 1)

    assert [first(0), first(2), first(DEEP)] == ["end", None, None]


def test_only_the_exception_table_shows_a_try():
    @tco
    def go(n):
        if n > 2:
            return go(n - 1)
        if n == 0:
            raise KeyError
        try:
            return go(n - 1)
        except KeyError:
            return n

    assert go(DEEP) == 1


def test_finally_and_with_end_after_the_call():
    log = []

    @tco
    def go(n):
        if n > 2:
            return go(n - 1)
        if n == 2:
            try:
                return go(1)
            finally:
                log.append("finally")
        if n == 1:
            with contextlib.ExitStack() as stack:
                stack.callback(log.append, "with")
                return go(0)
        log.append("end")

    go(DEEP)
    assert log == ["end", "with", "finally"]


def test_a_call_in_a_handler_sees_the_exception():
    @tco
    def go(n):
        if n > 1:
            return go(n - 1)
        if n == 0:
            return type(sys.exception())
        try:
            raise OSError
        except OSError:
            return go(0)

    assert go(DEEP) is OSError


def test_pending_work_is_never_reassociated():
    @tco
    def go(n):
        if n > 3:
            return go(n - 1)
        return n - go(n - 1) if n else 0.5

    assert go(DEEP) == 3 - (2 - (1 - 0.5))
