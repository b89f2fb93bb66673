"""Each function here runs in one frame once it is deep, and must do just what its plain form does."""

import sys
import textwrap

import pytest
from support import DEEP, stack_depth
from tiers import forced

from tco import stacksafe
from tco.deep.stack.explicit import unroll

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
            for smaller in range(n):
                total += go(smaller)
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
    "defaults": "def go(n, a=1, b=2, *, c=3): return n and (a, b, c, go(n - 1, b=n) if n % 2 else go(n - 1, n, c=a))",
    "a default that the outermost call replaces": """
        @decorate
        def inner(n, a=1): return [a, n and inner(n - 1)]
        def go(n): return inner(n, 7), inner(n)
        """,
    "new defaults": """
        def go(n, a=1, *, b=2):
            if n == 3:
                go.__defaults__ = (10,)
            if n == 2:
                go.__kwdefaults__ = {"b": 20}
            return n and (a, b, go(n - 1))
        """,
    "a keyword default that is changed in place": """
        def go(n, *, b=2):
            go.__kwdefaults__["b"] = n
            return n and (b, go(n - 1))
        """,
    "collectors": "def go(n, *rest, **more): return n and (rest, more.setdefault(n, 1), go(n - 1, n, rest), more)",
    "a parameter that is passed on": "def go(n, seen=[], k=2): return n and (seen.append(n), go(n - 1, seen, k), k)",
    "a temporary in a loop": """
        def go(n):
            for smaller in range(n):
                try:
                    log(below.name)
                except UnboundLocalError as error:
                    log(str(error))
                below = Noisy((n, smaller, go(smaller)))
                if smaller == 2:
                    del below
            return n
        """,
    "leaving a loop": """
        def go(n):
            for smaller in [n - 1, n - 2, -1]:
                if smaller < 0:
                    break
                if go(smaller) > 3:
                    return smaller
            return n + 2
        """,
    "cells": """
        def go(n):
            if n % 2:
                odd = Noisy(n)
            peek = lambda: (n, n % 2 and odd.name)
            inner = n and go(n - 1)
            n += 10
            return inner, peek()
        """,
    "a comprehension": "def go(n, k=9): return n and go(n - 1) + sum([go(k) + k for k in range(n - 1)]) + k",
    "a lambda": "go = lambda n: n and 1 + go(n - 1)",
    "by way of the class": """
        class Tree:
            @staticmethod
            @decorate
            def static(n): return n and 1 + Tree.static(n - 1)
            @classmethod
            @decorate
            def shared(cls, n): return n and 1 + cls.shared(n - 1)
            @decorate
            def plain(self, n): return n and Tree.plain(self, n - 1) + self.plain(n - 1) + max(1, self.plain(n // 2))
        def go(n): return Tree.static(n), Tree.shared(n), Tree().plain(n)
        """,
    "a method that an attribute hides": """
        class Node:
            @decorate
            def size(self, n=0): return n + 1 + self.child.size(*()) if n > 90 else self.child.size(n + 1)
        class Holder:
            def __init__(self): self.size = Node.size
        def go(n):
            nodes = [Node() for _ in range(n)]
            for node, child in zip(nodes, [*nodes[1:], Holder()]): node.child = child
            try:
                return nodes[0].size()
            except AttributeError as error:
                return str(error)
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
def test_the_meaning_is_kept(case, monkeypatch):
    made = []
    monkeypatch.setattr("tco.deep.stack.unrolled.unroll", lambda *given: made.append(unroll(*given)) or made[-1])
    with forced("explicit"):
        assert outcome(CASES[case], stacksafe) == outcome(CASES[case], lambda plain: plain)
    assert any(made)


def test_it_starts_only_past_the_limit():
    @stacksafe
    def go(n):
        return go(n - 1) + 0 if n else stack_depth()

    assert go(800) == stack_depth() + 801
    assert go(10 * DEEP) < 2000


def test_a_function_that_looks_at_frames_keeps_them():
    @stacksafe
    def go(n):
        return n and go(n - 1) + (sys._getframe(1).f_locals.get("n") == n + 1)

    assert go(DEEP) == DEEP - 1


def test_each_of_many_calls_resumes_at_its_own_site():
    lines = "".join(f"    if n and op == {k}: result = {k} + go(n - 1, op)\n" for k in range(300))
    namespace = {"__name__": "case", "depths": [], "stack_depth": stack_depth}
    exec(f"def go(n, op):\n    result = 0\n{lines}    n or depths.append(stack_depth())\n    return result", namespace)
    go = stacksafe(namespace["go"])
    assert [go(2500, op) for op in (0, 5, 257, 299)] == [0, 5 * 2500, 257 * 2500, 299 * 2500]
    assert max(namespace["depths"]) < 2000
