"""Each function here runs in one frame once it is deep, and must do just what its plain form does."""

import sys
import textwrap

import pytest
from support import DEEP, stack_depth

from tco import stacksafe
from tco.deep import gauge
from tco.deep.explicit import unroll

CASES = {
    "two calls": "def go(n): return n if n < 2 else go(n - 1) + go(n - 2)",
    "under another call": "def go(n): return n and max(n, 1, go(n - 1), *[go(n - 1)], key=abs)",
    "under a method call": "def go(n): return '-'.join([str(n), go(n - 1)]) if n else ''",
    "nested": "def go(n, m=2): return n + 1 if m == 0 else go(go(n - 1, m) if n else 1, m=m - 1)",
    "keywords": "def go(n, *, a=1, b=2): return [(a, b), *go(b=a, n=n - 1, a=b)] if n else []",
    "a parameter that changes": "def go(n): return n and (n, (n := n - 1), go(n), n)",
    "no variables": """
        items = [1, 2, 3]
        def go(n): return inner()
        @decorate
        def inner(): return [items.pop(), inner()] if items else 0
        """,
    "a stale variable": """
        def go(n):
            if n % 2:
                odd = n
                return go(n - 1), odd
            try:
                log(odd)
            except UnboundLocalError:
                log("unbound")
            return n
        """,
    "a deleted variable": """
        def go(n):
            m = n - 1
            del n
            inner = m and go(m)
            try:
                return n
            except UnboundLocalError:
                return inner, m
        """,
    "handlers": """
        def go(n):
            if n % 2:
                return 1 + go(n - 1)
            try:
                return go(n - 1) if n else 1 / 0
            except ZeroDivisionError:
                log(n)
                if n < 4:
                    raise
                return 0
        """,
    "rebinding": """
        def go(n):
            global go
            if n == 2:
                go = lambda n: 100
            return 1 + go(n - 1)
        """,
    "new code": """
        def go(n):
            if n == 2:
                go.__code__ = (lambda n: 100).__code__
            return 1 + go(n - 1)
        """,
    "order of release": """
        def go(n, given=None):
            first = Noisy(("first", n))
            second = Noisy(("second", n))
            return n and len([Noisy(("operand", n)), go(n - 1, Noisy(("given", n)))]) + (log(n) or 0)
        """,
    "order of release under an exception": """
        def go(n, given=None):
            first = Noisy(("first", n))
            1 / n
            return [Noisy(("lower", n)), Noisy(("upper", n)), go(n - 1, Noisy(("given", n)))]
        """,
    "loops": """
        def go(n):
            total = n and go(n - 1)
            for each in range(n):
                total += go(each)
            return total + 1
        """,
    "methods": """
        class Node:
            def __init__(self, child): self.child = child
            @decorate
            def size(self, step): return step + self.child.size(step + 1)
        class Leaf:
            size = staticmethod(abs)
        def go(n): return Node(Node(Node(Leaf()))).size(n)
        """,
    "closures": """
        def make(step):
            @decorate
            def inner(n): return n and step + inner(n - 1) + (others.pop()(n) if others else 0)
            return inner
        others = [make(100)]
        def go(n): return make(1)(n)
        """,
}


def outcome(source, decorate):
    log = []

    class Noisy:
        def __init__(self, name):
            self.name = name

        def __del__(self):
            log.append(self.name)

    namespace = {"__name__": "case", "log": log.append, "Noisy": Noisy, "decorate": decorate}
    exec(textwrap.dedent(source), namespace)
    try:
        log.append(decorate(namespace["go"])(5))
    except ZeroDivisionError:
        log.append("caught")
    return log


@pytest.mark.parametrize("case", CASES)
def test_the_meaning_is_kept(case, tiny_segments, monkeypatch):
    made = []
    monkeypatch.setattr("tco.deep.explicit.unroll", lambda code: made.append(unroll(code)) or made[-1])
    assert outcome(CASES[case], stacksafe) == outcome(CASES[case], lambda plain: plain)
    assert any(made)


def test_it_takes_no_more_segments():
    @stacksafe
    def go(n):
        return go(n - 1) + 0 if n else stack_depth() + sum(gauge.current().depths.values())

    assert go(DEEP) < 400


def test_a_function_that_looks_at_frames_keeps_them(tiny_segments):
    def go(n):
        return n and go(n - 1) + len(sys._getframe().f_locals)

    assert unroll(go.__code__) is None
    assert stacksafe(go)(3) == 6
