"""`@stacksafe` against a raised recursion limit, undecorated code and the `trampoline` package."""

import importlib
import time
from functools import partial

from harness import Bar, Prepared, Timed, Workload, raised_limit

SUM = "@decorate\ndef f(n): return n + f(n - 1) if n else 0"
FIBONACCI = "@decorate\ndef f(n): return n if n < 2 else f(n - 1) + f(n - 2)"

# In each, `f(n)` recurs n levels deep and returns n.
SHAPES = {
    "direct": "@decorate\ndef f(n): return n and 1 + f(n - 1)",
    "mutual": "@decorate\ndef f(n): return n and 1 + g(n - 1)\ndef g(n): return n and 1 + f(n - 1)",
    "inside try": "@decorate\ndef f(n):\n try: return n and 1 + f(n - 1)\n except KeyError: return -1",
    "cache": """
import functools
@functools.cache
@decorate
def g(n): return n and 1 + g(n - 1)
def f(n):
    g.cache_clear()
    return g(n)
""",
    "generator expression": "@decorate\ndef f(n): return n and 1 + sum(f(each) for each in [n - 1])",
    "property": """
@decorate
class Node:
    def __init__(self, n): self.n = n
    @property
    def depth(self): return self.n and 1 + Node(self.n - 1).depth
def f(n): return Node(n).depth
""",
    "yield from": """
@decorate
def g(n):
    if n: return 1 + (yield from g(n - 1))
    yield
    return 0
def f(n):
    def outermost(): yield (yield from g(n))
    return list(outermost())[-1]
""",
    "await": """
import asyncio
@decorate
async def g(n): return 1 + await g(n - 1) if n else await asyncio.sleep(0, 0)
def f(n): return asyncio.run(g(n))
""",
}


def defined(source, argument, protect=True):
    from tco import stacksafe

    namespace = {"__name__": "workload", "decorate": stacksafe if protect else lambda function: function}
    exec(source, namespace)
    return partial(namespace["f"], argument)


def with_trampoline(n):
    from trampoline import trampoline

    def fib(n):
        return n if n < 2 else (yield fib(n - 1)) + (yield fib(n - 2))

    return lambda: trampoline(fib(n))


def library(name, protect):
    from tco import stacksafe

    module = importlib.import_module(name)
    if protect:
        stacksafe(module)
    if name == "copy":
        records = [{"id": n, "tags": ["a", n], "at": (1.0, 2.0), "more": {"x": [1, {"y": None}]}} for n in range(2000)]
        return lambda: len(module.deepcopy(records))
    text = "".join(f'[t{n}]\nname = "n{n}"\nv = [1, 2.5, true]\np = {{x = 1, y = "z"}}\n' for n in range(2000))
    return lambda: len(module.loads(text))


def per_level(source, depth):
    """Time is given for each level. The harness takes memory for the whole run, so its bar allows for the depth."""
    run = defined(source, depth)
    defined(source, 2000)()  # Imports are no part of a level's cost.

    def timed():
        start = time.perf_counter()
        return Timed(run() == depth, (time.perf_counter() - start) / depth)

    return timed


def workloads():
    depth = 1_000_000
    yield Workload(
        "n + f(n - 1), 1,000,000 deep",
        {
            "raised limit": Prepared(lambda: raised_limit(defined(SUM, depth, protect=False)).prepare()),
            "stacksafe": Prepared(partial(defined, SUM, depth)),
        },
        depth * (depth + 1) // 2,
        [Bar("stacksafe", 0.5, "raised limit"), Bar("stacksafe", 1, "raised limit", "memory")],
        depth,
    )
    yield Workload(
        "naive Fibonacci",
        {
            "undecorated": Prepared(partial(defined, FIBONACCI, 26, protect=False)),
            "stacksafe": Prepared(partial(defined, FIBONACCI, 26)),
            "trampoline": Prepared(partial(with_trampoline, 26)),
        },
        121_393,
        [Bar("stacksafe", 2, "undecorated"), Bar("stacksafe", 0.25, "trampoline")],
        392_835,
    )
    for title, name in ("deepcopy", "copy"), ("tomllib.loads", "tomllib"):
        contestants = {
            each: Prepared(partial(library, name, each == "stacksafe")) for each in ("undecorated", "stacksafe")
        }
        yield Workload(f"{title}, ordinary work", contestants, 2000, [Bar("stacksafe", 1.2, "undecorated")], 2000)
    for shape, source in SHAPES.items():
        contestants = {f"{depth:,} deep": Prepared(partial(per_level, source, depth)) for depth in (50_000, 500_000)}
        bars = [Bar("500,000 deep", 2, "50,000 deep"), Bar("500,000 deep", 2 * 10, "50,000 deep", "memory")]
        yield Workload(f"cost of a level, {shape}", contestants, True, bars)
