"""`Trampoline` against pfun's trampoline, and generator notation against the `trampoline` package."""

from functools import partial, reduce

from harness import Bar, Prepared, Workload
from idioms import import_pfun

DEEP = 200_000

# Text, so that each library gets its own method name with no indirection in the timed code.
COMPOSED = """
def countdown(n):
    return done(0) if n == 0 else done(n).flat_map(lambda _: countdown(n - 1))

def chain(n):
    step = done(0)
    for _ in range(n):
        step = step.flat_map(lambda total: done(total + 1))
    return step

def depth(n):
    return done(0) if n == 0 else defer(lambda: depth(n - 1)).flat_map(lambda d: done(d + 1))

def fib(n):
    return done(n) if n < 2 else defer(lambda: fib(n - 1)).flat_map(lambda a: fib(n - 2).map(lambda b: a + b))
"""


def composed(library, name, n, times):
    if library == "pfun":
        namespace = dict(zip(["done", "defer"], import_pfun(), strict=True))
        exec(COMPOSED.replace("flat_map", "and_then"), namespace)
    else:
        from tco import Trampoline

        namespace = {"done": Trampoline.done, "defer": Trampoline.defer}
        exec(COMPOSED, namespace)
    return lambda: {namespace[name](n).run() for _ in range(times)}


def generators(decorate, tail=None):
    @decorate
    def depth(n):
        return 0 if n == 0 else 1 + (yield depth(n - 1))

    @decorate
    def fib(n):
        return n if n < 2 else (yield fib(n - 1)) + (yield fib(n - 2))

    @decorate
    def countdown(n):
        if n == 0:
            return 0
        if tail:
            raise tail(countdown(n - 1))
        return countdown(n - 1)
        yield

    @decorate
    def size(tree):
        total = 1
        for branch in tree:
            total += yield size(branch)
        return total

    class Sum:
        def __init__(self, n):
            self.operands = n and (Sum(n - 1), Sum(n - 1))

        @decorate
        def value(self, *, leaf):
            if not self.operands:
                return leaf
            left, right = self.operands
            return (yield left.value(leaf=leaf)) + (yield right.value(leaf=leaf))

    @decorate
    def ackermann(m, n):
        if m == 0:
            return n + 1
        return (yield ackermann(m - 1, (yield ackermann(m, n - 1)) if n else 1))

    expression, tree = Sum(13), reduce(lambda branch, _: [branch] * 3, range(9), [])
    return {
        "depth": depth,
        "fib": fib,
        "countdown": countdown,
        "size": lambda _: size(tree),
        "value": lambda leaf: expression.value(leaf=leaf),
        "ackermann": partial(ackermann, 2),
    }


def every_call_decorated(name, n, times):
    from tco import trampolined

    function = generators(trampolined)[name]
    return lambda: {function(n).run() for _ in range(times)}


def entry_decorated(name, n, times):
    from tco import trampolined

    function = trampolined(generators(lambda plain: plain)[name])
    return lambda: {function(n).run() for _ in range(times)}


def package(name, n, times):
    from trampoline import TailCall, trampoline

    function = generators(lambda plain: plain, TailCall)[name]
    return lambda: {trampoline(function(n)) for _ in range(times)}


def workloads():
    for title, name, n, times, steps, answer in [
        ("nested to the right, 200,000 deep", "countdown", DEEP, 1, DEEP, 0),
        ("nested to the right, 3 deep", "countdown", 3, 10_000, 3, 0),
        ("nested to the left, 200 deep", "chain", 200, 100, 200, 200),
        ("nested to the left, 200,000 deep", "chain", DEEP, 1, DEEP, DEEP),
        ("non-tail recursion, 200,000 deep", "depth", DEEP, 1, DEEP, DEEP),
        ("naive Fibonacci", "fib", 19, 1, 13_529, 4181),
    ]:
        contestants = {lib: Prepared(partial(composed, lib, name, n, times)) for lib in ("Trampoline", "pfun")}
        yield Workload(f"flat_map, {title}", contestants, {answer}, [Bar("Trampoline", 0.5, "pfun")], steps * times)

    for title, name, n, times, steps, answer in [
        ("non-tail recursion, 200,000 deep", "depth", DEEP, 1, DEEP, DEEP),
        ("non-tail recursion, 100 deep", "depth", 100, 300, 100, 100),
        ("non-tail recursion, 3 deep", "depth", 3, 6_000, 3, 3),
        ("a tree of lists", "size", 0, 1, 29_524, 29_524),
        ("methods with a keyword", "value", 1, 1, 16_383, 8_192),
        ("Ackermann, by `return (yield step)`", "ackermann", 120, 1, 29_645, 243),
        ("naive Fibonacci", "fib", 21, 1, 35_421, 10_946),
        ("tail steps, 50,000 deep", "countdown", 50_000, 1, 50_000, 0),
    ]:
        ours = {"trampolined": every_call_decorated}
        if name in ("depth", "fib"):
            ours["trampolined entry"] = entry_decorated
        contestants = {c: Prepared(partial(f, name, n, times)) for c, f in {"trampoline": package, **ours}.items()}
        bars = [Bar(contestant, 1, "trampoline") for contestant in ours]
        yield Workload(f"generator notation, {title}", contestants, {answer}, bars, steps * times)
