"""Nothing grows, and nothing is kept alive."""

import gc
import tracemalloc
import weakref
from unittest import mock

import pytest
from support import DEEP, Token, collector_off, python

from tco import tco


@mock.patch("tco.tailcalls.lifetimes.window._LONGEST_SEARCH", 500)  # One after a pause would take megabytes.
def test_memory_is_flat():
    @tco
    def ping(n, following):
        return pong(n - 1, following) if n else 0

    def pong(n, following):
        return following(n, following) if n % 2 else ping(n, following)

    for _ in range(2):  # These write the private copies.
        ping(DEEP, ping)
    tracemalloc.start()
    try:
        ping(10 * DEEP, ping)
        # The last 1,000 calls each keep their closure. All of them would take several times as much.
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("options", [{}, {"strict": True}, {"history": 2}], ids=str)
def test_closures_and_defaults_are_collected(options):
    def run(token):
        @tco(**options)
        def ping(n, default=token):
            return pong(n - 1) if n else finish(token)

        def pong(n):
            return ping(*[n])

        def finish(value):
            return value is token

        assert ping(DEEP)
        return weakref.ref(token)

    alive = run(Token())
    gc.collect()
    assert alive() is None


def test_a_module_is_collected(load):
    module = load(
        """
        from tco import tco
        from support import Token

        token = Token()

        class Stop:
            def finish(self, value):
                return str(value)

        @tco
        def total(n, k):
            return k(0) if n == 0 else total(n - 1, lambda below: k(below + n))

        @tco
        def finish(value):
            return Stop().finish(value)
        """
    )
    namespace = {}
    exec(module.__loader__.get_code(module.__name__), namespace)
    assert namespace["total"](9, namespace["finish"]) == "45"
    alive = weakref.ref(namespace["token"])
    del namespace
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "kind", ["closure", "bound method", "built-in method", "callable", "continuation", "decorated"]
)
def test_a_callee_is_freed_without_the_collector(kind):
    class Callable(Token):
        def __call__(self, value):
            return value

    @tco
    def call(callee):
        return callee(0)

    @tco
    def continuation(token):
        return lambda value: token

    def decorated(token):
        @tco
        def count(value):
            return [token].count(value)

        return count

    token = Callable()
    callee = {
        "closure": lambda token: lambda value: token,
        "bound method": lambda token: token.__call__,
        "built-in method": lambda token: [token].count,
        "callable": lambda token: token,
        "continuation": continuation,
        "decorated": decorated,
    }[kind](token)
    alive = weakref.ref(token)
    with collector_off():
        for _ in range(3):
            call(callee)
        del token, callee
        assert alive() is None


def test_a_property_that_lacks_a_setter_costs_none_no_reference():
    """Until 3.12 `None` is counted, and the interpreter aborts when the count runs out."""
    script = """
from tco import explain, tco

def decorate():
    @tco
    class Link:
        last = property(lambda self: self.find())
        first = property(None, lambda self, value: self.put(value))

    explain(Link)
    return Link

for _ in range(300):
    Link = decorate()
print(Link.last.fset, Link.first.fget)
"""
    result = python("-c", script)
    assert (result.returncode, result.stdout, result.stderr) == (0, "None None\n", "")


def test_a_function_that_is_freed_at_the_recursion_limit_is_not_mistaken_for_a_new_one():
    program = """if True:
        import sys
        from tco import tco
        sys.unraisablehook = id
        def define(answer):
            exec(f"def go(n): return abs({answer})", space := {})
            return space.pop("go")
        def free_at_the_limit():
            try:
                free_at_the_limit()
            except RecursionError:
                del old[:]
        old = [define(-1) for _ in range(30)]
        for number in range(30):
            tco(old[number], backend="bytecode")
        free_at_the_limit()
        new = [define(-2) for _ in range(30)]
        print({tco(function, backend="bytecode")(0) for function in new})
        """
    assert python("-c", program).stdout == "{2}\n"
