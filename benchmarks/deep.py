"""`@stacksafe` against a raised recursion limit, undecorated code and the `trampoline` package."""

import importlib
import threading
import time
from functools import partial

from harness import Bar, Prepared, Timed, Workload, raised_limit

DEPTH = 300_000

# Each defines `run()`.
SELF_RECURSION = {
    "a default left out": """
@decorate
def total(n, empty=0): return n + total(n - 1) if n else empty
def run(): return total(DEPTH)
""",
    "keywords": """
@decorate
def total(n, *, scale=1): return n * scale + total(n=n - 1, scale=scale) if n else 0
def run(): return total(DEPTH)
""",
    "a method": """
class Node:
    def __init__(self, rest): self.rest = rest
    @decorate
    def length(self): return 1 + self.rest.length() if self.rest else 1
HEAD = None
for _ in range(DEPTH): HEAD = Node(HEAD)
def run(): return HEAD.length()
""",
    "a closure that searches a graph": """
EDGES = [[k + 1] for k in range(DEPTH)] + [[]]
def run():
    seen, order = set(), []
    @decorate
    def visit(node):
        seen.add(node)
        for other in EDGES[node]:
            if other not in seen: visit(other)
        order.append(node)
    visit(0)
    return len(order)
""",
    "a temporary in a loop": """
CHILDREN = [[k + 1] for k in range(DEPTH)] + [[]]
@decorate
def height(node):
    best = 0
    for child in CHILDREN[node]:
        below = height(child) + 1
        best = max(best, below)
    return best
def run(): return height(0)
""",
    "inside try": """
@decorate
def count(n):
    try: return n and 1 + count(n - 1)
    except KeyError: return 0
def run(): return count(DEPTH)
""",
}
OTHER_RECURSION = {
    "two functions": """
@decorate
def odd(n): return n and n + even(n - 1)
@decorate
def even(n): return n and n - odd(n - 1)
def run(): return odd(DEPTH)
""",
    "two classes": """
@decorate
class Negate:
    def __init__(self, inner): self.inner = inner
    def value(self): return -self.inner.value()
@decorate
class Increment:
    def __init__(self, inner): self.inner = inner
    def value(self): return 1 + self.inner.value() if self.inner else 0
TREE = None
for _ in range(DEPTH // 2): TREE = Negate(Increment(TREE))
def run(): return TREE.value()
""",
}
PASSING = {"yield from": "yield from {}", "for": "for x in {}: yield x"}
ITEMS_FROM_THE_BOTTOM = """
@decorate
def items(n):
    {}
def run(): return sum(items(800))
"""
AN_ITEM_FROM_EACH_LEVEL = """
@decorate
def items(n):
    if n:
        {}
        yield n
def run(): return sum(items(10_000))
"""
FIBONACCI = "@decorate\ndef f(n): return n if n < 2 else f(n - 1) + f(n - 2)"
FIBONACCI_BAR = Bar("stacksafe", 3.2, "undecorated")
FIVE_DEEP = "@decorate\ndef f(n): return n and n + f(n - 1)\ndef run():\n for _ in range(20_000): f(5)"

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


def names_in(source, protect=True):
    from tco import stacksafe

    namespace = {"__name__": "workload", "DEPTH": DEPTH, "decorate": stacksafe if protect else lambda plain: plain}
    exec(source, namespace)
    return namespace


def defined(source, argument, protect=True):
    return partial(names_in(source, protect)["f"], argument)


def against_a_raised_limit(name, source, expected, time, memory=None):
    def protected():
        defined(SHAPES["direct"], 2000)()  # Imports are no part of the recursion's memory.
        return names_in(source)["run"]

    contestants = {
        "raised limit": Prepared(lambda: raised_limit(names_in(source, protect=False)["run"]).prepare()),
        "stacksafe": Prepared(protected),
    }
    bars = [Bar("stacksafe", time, "raised limit")]
    return Workload(
        name, contestants, expected, bars + [Bar("stacksafe", memory, "raised limit", "memory")] * bool(memory)
    )


def with_trampoline(n):
    from trampoline import trampoline

    def fib(n):
        return n if n < 2 else (yield fib(n - 1)) + (yield fib(n - 2))

    return lambda: trampoline(fib(n))


def beside_a_thread(protect):
    """As in any notebook or server."""
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    return defined(FIBONACCI, 26, protect)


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
    triangle = DEPTH * (DEPTH + 1) // 2
    answers = triangle, triangle, DEPTH, DEPTH + 1, DEPTH, DEPTH
    for (name, source), answer in zip(SELF_RECURSION.items(), answers, strict=True):
        yield against_a_raised_limit(f"self recursion, {name}", source, answer, 0.6, 1)
    for (name, source), answer in zip(OTHER_RECURSION.items(), (DEPTH, -1), strict=True):
        yield against_a_raised_limit(f"recursion between {name}", source, answer, 1.3, 1.2)
    for name, line in PASSING.items():
        source = ITEMS_FROM_THE_BOTTOM.format(line.format("items(n - 1) if n else range(1000)"))
        yield against_a_raised_limit(f"a generator 800 deep, {name}", source, 499_500, 1.3)
        source = AN_ITEM_FROM_EACH_LEVEL.format(line.format("items(n - 1)"))
        yield against_a_raised_limit(f"an item from each of 10,000 levels, {name}", source, 50_005_000, 0.1)
    yield against_a_raised_limit("many recursions 5 deep", FIVE_DEEP, None, 2)
    yield Workload(
        "naive Fibonacci",
        {
            "undecorated": Prepared(partial(defined, FIBONACCI, 26, protect=False)),
            "stacksafe": Prepared(partial(defined, FIBONACCI, 26)),
            "trampoline": Prepared(partial(with_trampoline, 26)),
        },
        121_393,
        [FIBONACCI_BAR, Bar("stacksafe", 0.25, "trampoline")],
        392_835,
    )
    contestants = {"undecorated": Prepared(partial(beside_a_thread, False))}
    contestants["stacksafe"] = Prepared(partial(beside_a_thread, True))
    yield Workload("naive Fibonacci, with a second thread", contestants, 121_393, [FIBONACCI_BAR], 392_835)
    for title, name in ("deepcopy", "copy"), ("tomllib.loads", "tomllib"):
        contestants = {
            way: Prepared(partial(library, name, way == "stacksafe")) for way in ("undecorated", "stacksafe")
        }
        yield Workload(f"{title}, ordinary work", contestants, 2000, [Bar("stacksafe", 1.2, "undecorated")], 2000)
    for shape, source in SHAPES.items():
        contestants = {f"{depth:,} deep": Prepared(partial(per_level, source, depth)) for depth in (50_000, 500_000)}
        bars = [Bar("500,000 deep", 2, "50,000 deep"), Bar("500,000 deep", 2 * 10, "50,000 deep", "memory")]
        yield Workload(f"cost of a level, {shape}", contestants, True, bars)
