"""`original` is unoptimised by every road, and changes nothing else."""

import asyncio
import copy
import functools
import gc
import inspect
import json
import sys
import threading
import types
import weakref

import pytest
from support import python

from tco import original, stacksafe, tco
from tco.core.verdicts import Refusal

DEEP = 20_000


@pytest.fixture(autouse=True, params=["bytecode", "source"])
def rewriter(request, monkeypatch):
    """Each test runs again as on an interpreter whose bytecode is unknown."""

    def refuse(code, route):
        raise Refusal("unknown")

    monkeypatch.setattr("tco.core.memo._results.entries", {})
    if request.param == "source":
        monkeypatch.setattr("tco.tailcalls.bytecode.routing.route_calls", refuse)


def depth():
    return len(inspect.stack(0))


@tco
def down(n):
    return down(n - 1) if n else depth()


def levels(function):
    """How many frames ten more calls take."""
    return function(10) - function(0)


@tco
def ping(n):
    return pong(n - 1) if n else depth()


def pong(n):
    return ping(n - 1) if n else depth()


@tco
def dispatch(n):
    return TABLE[bool(n)](n - 1)


TABLE = {True: dispatch, False: lambda _: depth()}


@tco
def continued(n, then=depth):
    return continued(n - 1, lambda: then()) if n else then()


@tco
class Walker:
    def walk(self, n):
        return self.walk(n - 1) if n else depth()

    @classmethod
    def by_class(cls, n):
        return cls.by_class(n - 1) if n else depth()

    @staticmethod
    def by_name(n):
        return Walker.by_name(n - 1) if n else depth()

    def __call__(self, n):
        return self.__hidden(n=n)

    def __hidden(self, *, n):
        return self.__hidden(n=n - 1) if n else depth()


class Child(Walker):
    def __init__(self, n):
        super().__init__()
        self.found = super().walk(n)


def make_closure():
    @tco
    def inner(n):
        return inner(*[n - 1]) if n else depth()

    return inner


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


elsewhere = types.ModuleType("elsewhere")
elsewhere.relay = types.FunctionType((lambda n: down(n)).__code__, {"down": down})
closure = make_closure()
single = functools.singledispatch(down)

ROADS = {
    "itself": down,
    "partner": ping,
    "undecorated partner": pong,
    "table": dispatch,
    "closure": closure,
    "method": Walker().walk,
    "class method": Walker.by_class,
    "static method": Walker.by_name,
    "callable object": Walker(),
    "wrapper": passing_on(down),
    "partial": functools.partial(down),
    "decorated in the call": lambda n: make_closure()(n),
    "other module": lambda n: elsewhere.relay(n),
    "constructor and super": lambda n: Child(n).found,
    "singledispatch": lambda n: single(n),
    "map": lambda n: next(map(down, [n])),
    "generator expression": lambda n: sum(down(depth) for depth in [n]),
    "comprehension": lambda n: [down(depth) for depth in [n]].pop(),
    "reduce": lambda n: functools.reduce(Walker.walk, [n], Walker()),
}


@pytest.mark.parametrize("road", ROADS)
def test_each_call_takes_exactly_one_frame(road):
    function = ROADS[road]
    assert levels(original(function)) == 10
    assert function(DEEP) < depth() + 60


def test_continuations():
    assert levels(original(continued)) == 20


def test_a_sort_key():
    def ordered(n):
        return sorted([n], key=down), max([n], key=down), [n].sort(key=down)

    assert original(ordered)(3) == ordered(3)
    with pytest.raises(RecursionError):
        original(ordered)(DEEP)


def test_generators_and_coroutines_stay_unoptimised_once_the_call_has_returned():
    @tco
    def items(n):
        yield depth()
        if n:
            yield from items(n - 1)

    @tco
    async def waits(n):
        await asyncio.sleep(0)
        return await waits(n - 1) if n else depth()

    first, *_, last = original(items)(10)
    assert last - first == 10
    assert levels(lambda n: asyncio.run(original(waits)(n))) == 10


def test_stacksafe():
    @stacksafe
    def total(n):
        return n and n + total(n - 1)

    assert original(total)(10) == 55
    with pytest.raises(RecursionError):
        original(total)(DEEP)
    assert total(DEEP) == DEEP * (DEEP + 1) // 2


@pytest.mark.parametrize(
    "decorate",
    [lambda f: functools.cache(stacksafe(f)), lambda f: stacksafe(functools.cache(f))],
    ids=["over", "under"],
)
def test_a_cache_is_neither_read_nor_filled(decorate):
    @decorate
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert original(fibonacci)(80) == 23416728348467685
    assert fibonacci.cache_info().currsize == 0
    fibonacci(5000)
    with pytest.raises(RecursionError):
        original(fibonacci)(5000)
    original(lambda: fibonacci.cache_clear())()
    assert fibonacci.cache_info().currsize == 5001


def test_the_cache_of_an_undecorated_function_is_shared():
    token = functools.cache(lambda: object())
    assert original(lambda: token())() is token()


def test_globals_and_cells_are_the_real_ones():
    count = 0

    @tco
    def bump(n):
        global BUMPS
        nonlocal count
        BUMPS, count = BUMPS + 1, count + 1
        return bump(n - 1) if n else (globals(), bump, sorted(locals()))

    plain = original(bump)
    globals()["BUMPS"] = 10
    assert plain(2) == (globals(), bump, ["bump", "count", "n"])
    assert (BUMPS, count) == (13, 3)


def test_other_threads_stay_optimised_meanwhile():
    results = []

    @tco
    def pause(n):
        if n:
            return pause(n - 1)
        if threading.current_thread() is threading.main_thread():
            thread = threading.Thread(target=pause, args=[DEEP])
            thread.start()
            thread.join()
        results.append(depth())

    original(pause)(50)
    assert results[0] < 20 < 50 < results[1]


def test_it_looks_like_the_function():
    @tco
    def sample(a: int, /, b=2, *, c: str = "") -> int:
        """Words."""
        return sample(a)

    plain = original(sample)
    assert (inspect.signature(plain), plain.__doc__) == (inspect.signature(sample), "Words.")
    with pytest.raises(TypeError, match=r"sample\(\) missing"):
        plain()
    assert levels(original(original(down))) == 10
    assert tco(original(down))(DEEP) < depth() + 60


def test_library_code_runs_as_ever():
    def work():
        return json.loads(json.dumps(copy.deepcopy({"a": [1, (2.5, None)]}), indent=1))

    assert original(work)() == {"a": [1, [2.5, None]]}


def test_constructors_keep_their_rules():
    class Other:
        def __new__(cls):
            return 7

        def __init__(self):
            raise AssertionError

    class Returns:
        def __init__(self):
            return 1

    assert original(lambda: Other())() == 7
    with pytest.raises(TypeError, match="should return None"):
        original(lambda: Returns())()


def test_the_caller_is_the_users_function():
    def outer():
        return (lambda: sys._getframe(1).f_code.co_name)()

    assert original(outer)() == "outer"


def test_nothing_is_kept_alive():
    function = make_closure()
    original(function)(3)
    alive = weakref.ref(function)
    del function
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(("target", "words"), [(3, "not 'int'"), (Walker, "one of its methods")])
def test_what_is_no_function(target, words):
    with pytest.raises(TypeError, match=words):
        original(target)


def test_deep_tracebacks_through_copies_are_freed_safely():
    program = """if True:
        import sys
        from tco import original
        def function(n): return function(n - 1)
        class Holder:
            def method(self, n): return self.method(n - 1)
        sys.setrecursionlimit(20_000)
        for endless in [function, Holder().method] * 4:
            try:
                original(endless)(0)
            except RecursionError:
                print(end=".")
    """
    assert python("-X", "dev", "-c", program).stdout == "." * 8
