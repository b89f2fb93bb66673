"""Each way to recur gets far past the recursion limit."""

import dataclasses
import functools
import itertools
import sys
import threading

import pytest
from support import DEEP, python, room, stack_depth

from tco import original, stacksafe, tco

NESTED = functools.reduce(lambda child, _: [child], range(DEEP), [])


@stacksafe
def count(n, bottom=int):
    return 1 + count(n - 1, bottom) if n else bottom()


def under(frames, function):
    return under(frames - 1, function) if frames > 0 else function()


def wrapped(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Holder:
    def __init__(self, function):
        self.function = function

    def __call__(self, *args):
        return self.function(*args)


@pytest.mark.parametrize(
    "step",
    [
        lambda go, tree: sum(go(child) for child in tree),
        lambda go, tree: sum([go(child) for child in tree]),
        lambda go, tree: sum(map(go, tree)),
        lambda go, tree: len("".join("." * go(child) for child in tree)),
        lambda go, tree: functools.reduce(lambda total, child: total + go(child), tree, 0),
        lambda go, tree: (sizes := [], sorted(tree, key=lambda child: sizes.append(go(child)))) and sum(sizes),
        lambda go, tree: under(10, lambda: sum(map(go, tree))),
    ],
)
def test_through_other_code(step):
    @stacksafe
    def size(tree):
        return 1 + step(size, tree)

    assert size(NESTED) == DEEP + 1


@pytest.mark.parametrize("frames", [25, 300, 495])
def test_one_function_of_a_long_cycle_after_much_shallow_work(frames):
    @stacksafe
    def enter(n):
        return n and 1 + elsewhere(n - 1)

    def elsewhere(n):
        return under(frames, lambda: enter(n))

    @stacksafe
    def passes_a_lambda(n):
        return n and 1 + under(frames, lambda: passes_a_lambda(n - 1))

    @stacksafe
    def passes_itself(n):
        return n and 1 + under(frames, functools.partial(passes_itself, n - 1))

    for go, warm_up in itertools.product([enter, passes_a_lambda, passes_itself], range(100, 106)):
        assert [go(0) for _ in range(warm_up)] == [0] * warm_up
        assert go(1500 // frames) == 1500 // frames


@pytest.mark.parametrize("other", [functools.cache, functools.singledispatch, wrapped, Holder, tco])
@pytest.mark.parametrize("on_top", [True, False])
def test_with_another_decorator(other, on_top):
    outer, inner = (stacksafe, other) if on_top else (other, stacksafe)

    @outer
    @inner
    def go(n, total=0):
        if n % 2:
            return go(n - 1, total + 1)
        return 1 + go(n - 1, total) if n else total

    assert go(DEEP) == DEEP
    assert other is not functools.cache or go.cache_info().currsize == DEEP + 1


def test_every_kind_of_parameter():
    @stacksafe
    def go(a, /, b, *rest, c=3, **more):
        if a == 0:
            return b, rest, (lambda: c)(), more
        return [*go(a - 1, b, *rest, c=c, **more)]

    assert go(DEEP, 2, 7, 8, c=5, a=6) == [2, (7, 8), 5, {"a": 6}]


def test_the_members_of_a_class():
    class Base:
        def size(self):
            return 1 + (self.child.size() if self.child else 0)

    @stacksafe
    @dataclasses.dataclass
    class Node(Base):
        child: object

        def size(self):
            return super().size()

        @functools.cached_property
        def cached(self):
            return 1 + (self.child.cached if self.child else 0)

        @classmethod
        def chain(cls, n):
            return cls(cls.chain(n - 1)) if n else None

        @functools.singledispatchmethod
        def depth(self, value):
            return 0

        @depth.register
        def _(self, value: list):
            return 1 + sum(map(self.depth, value))

        @depth.register
        def _(self, value: str):
            return 0

    node = Node.chain(DEEP)
    assert (node.size(), node.cached, node.depth(NESTED)) == (DEEP, DEEP, DEEP + 1)
    assert node == Node.chain(DEEP)
    assert repr(node).count("child=") == DEEP


def test_a_repr_that_spends_most_of_its_time_in_c():
    class Node:
        def __init__(self, children):
            self.children = children

        @stacksafe
        def __repr__(self):
            return repr({0: self.children})

    node = functools.reduce(lambda child, _: Node([child]), range(DEEP), 1)
    assert repr(node) == "{0: [" * DEEP + "1" + "]}" * DEEP


def test_a_base_class_keeps_its_own_functions_and_limits():
    class Base:
        def free(self, n):
            return n and 1 + self.free(n - 1)

        @stacksafe(max_depth=300)
        def bounded(self, n):
            return n and 1 + self.bounded(n - 1)

    members = dict(vars(Base))
    stacksafe(type("Derived", (Base,), {}), max_depth=10)
    assert vars(Base) == members and Base().free(DEEP) == DEEP and Base().bounded(299) == 299
    with pytest.raises(RecursionError, match="max_depth=300"):
        Base().bounded(300)


def test_a_visitor_that_recurs_in_inherited_methods():
    script = f"""
import ast, functools, tco
@tco.stacksafe
class Names(ast.NodeVisitor):
    def visit_Name(self, node):
        print(node.id)
Names().visit(functools.reduce(lambda tree, _: ast.Await(tree), range({DEEP}), ast.Name("found")))
"""
    assert python("-c", script).stdout == "found\n"


def test_code_that_belongs_to_no_module():
    namespace = {"stacksafe": stacksafe}
    exec("@stacksafe\ndef go(n): return n and 1 + sum(map(go, [n - 1]))", namespace)
    assert {count(1) for _ in range(500)} == {1}
    assert namespace["go"](DEEP) == DEEP


@pytest.mark.parametrize("between", range(6))
def test_a_cycle_through_frames_that_belong_to_no_module(between):
    step = eval("lambda step, k, go, n: step(step, k - 1, go, n) if k else go(n)", {})

    @stacksafe
    def go(n):
        return n and 1 + step(step, between, go, n - 1)

    assert (go(1), go(1000)) == (1, 1000)


def test_original_is_unprotected():
    assert original(count)(10) == 10
    with pytest.raises(RecursionError):
        original(count)(DEEP)


@pytest.mark.parametrize("warm_up", [0, *range(100, 132, 8)])
def test_entered_close_to_the_limit(warm_up):
    @stacksafe
    def size(n):
        return n and 1 + sum(size(child) for child in [n - 1])

    assert count(DEEP) == DEEP
    for go in count, size:
        assert [go(0) for _ in range(warm_up)] + [go(warm_up // 4)] == [0] * warm_up + [warm_up // 4]
        assert under(room() - 30, functools.partial(go, 100)) == 100


def test_a_limit_that_is_lowered_after_shallow_work():
    script = """
import sys, tco
go = tco.stacksafe(lambda n: n and 1 + go(n - 1))
for warm_up in range(60, 92):
    sys.setrecursionlimit(1000)
    go(warm_up)
    sys.setrecursionlimit(32)
    assert go(100) == 100
"""
    assert python("-c", script).stderr == ""


def test_a_function_defined_in_one_that_a_tail_call_reached():
    @stacksafe
    @tco
    def outer(n):
        def inner(k):
            return k and 1 + inner(k - 1)

        return other(n - 1) if n else inner(DEEP) + 0

    @tco
    def other(n):
        return outer(n)

    assert outer(3) == other(3) == DEEP


def test_a_call_that_only_just_fits_still_does():
    def plain(n):
        return n and 1 + plain(n - 1)

    safe = stacksafe(lambda n: n and 1 + safe(n - 1))
    for spare in range(40):
        frames = room() - spare
        try:
            under(frames, lambda: plain(3))
        except RecursionError:
            continue
        assert under(frames, lambda: safe(3)) == 3


@pytest.mark.parametrize("spare", [60, 150, 10**7])
def test_another_recursion_limit(spare):
    @stacksafe
    def go(n):
        return sum(map(go, [n - 1])) if n else sys.getrecursionlimit()

    usual, limit = sys.getrecursionlimit(), 2 * stack_depth() + spare
    assert {count(1) for _ in range(500)} == {1}
    sys.setrecursionlimit(limit)
    try:
        assert go(50_000 if spare > 1000 else DEEP) == limit
    finally:
        sys.setrecursionlimit(usual)


def test_threads_that_take_turns_at_every_level():
    barrier, results = threading.Barrier(2, timeout=20), []

    @stacksafe
    def go(n):
        barrier.wait()
        return n and 1 + sum(map(go, [n - 1]))

    threads = [threading.Thread(target=lambda: results.append(go(1100))) for _ in range(2)]
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, threads))
    assert results == [1100, 1100]


def test_a_thread_that_was_idle_joins_in_step():
    barrier, results = threading.Barrier(2, timeout=20), []

    @stacksafe
    def go(n):
        barrier.wait()
        return n and 1 + go(n - 1)

    thread = threading.Thread(target=lambda: (barrier.wait(), results.append(go(1100))))
    thread.start()
    assert {count(100) for _ in range(300)} == {100}
    barrier.wait()
    assert go(1100) == 1100
    thread.join()
    assert results == [1100]


def test_a_thread_that_was_idle_joins_a_long_cycle_between_busy_calls():
    turn, results = threading.Barrier(2, timeout=20), []

    @stacksafe
    def go(n):
        if n:
            turn.wait()
            turn.wait()
        return n and 1 + under(100, lambda: go(n - 1))

    @stacksafe
    def busy(thread):
        thread.start()
        assert not any(map(go, [0] * 20_000))
        turn.wait()
        for _ in range(30):
            turn.wait()
            assert not any(map(go, [0] * 16))
            turn.wait()
        thread.join()

    busy(threading.Thread(target=lambda: (turn.wait(), results.append(go(30)))))
    assert results == [30]


def test_a_function_that_does_not_recur_always_sees_its_caller():
    @stacksafe
    def caller():
        return sys._getframe(1).f_code.co_name

    @stacksafe
    def go(n, seen):
        seen.add(caller())
        return go(n - 1, seen) if n else seen

    assert go(DEEP, set()) == {"go"}
    assert under(600 - stack_depth(), lambda: set(map(lambda _: caller(), range(500)))) == {"<lambda>"}


def test_a_long_chain_of_different_functions():
    lines = [f"@stacksafe\ndef f{n}(): return 1 + f{n + 1}()" for n in range(1500)]
    namespace = {"stacksafe": stacksafe, "f1500": int}
    exec("\n".join(lines), namespace)
    assert namespace["f0"]() == 1500
