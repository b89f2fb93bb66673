"""Each shape of tail call, at each depth, on both backends, against a hand-written loop and the peers."""

from dataclasses import dataclass
from functools import partial

from elimination import require_elimination
from harness import Bar, Prepared, Workload, unlimited_recursion
from idioms import IDIOMS, PEERS, import_saved, load, write

DEEP = 200_000
DEPTHS = {3: 15_000, DEEP: 1}  # how many times each is run
TRIAL_DEPTH = 2000  # Past the recursion limit.
AHEAD_OF_PEERS = [Bar("tco", 0.5, tuple(PEERS), unless_near="loop"), Bar("tco", 1, "Coconut")]
AST_AHEAD_OF_COCONUT = Bar("tco ast", 0.5, "Coconut")

DRIVER = """
def run(n, times):
    for _ in range(times):
        answer = {call}
    return answer
"""


@dataclass(frozen=True)
class Shape:
    """A program in which `call` gives 1 + 2 + ... + n, after `calls` tail calls for each unit of n."""

    name: str
    steps: str
    call: str
    bars: list[Bar]  # These hold for the deepest run.
    source: str
    calls: int = 1


SHAPES = [
    Shape(
        "self call",
        "total",
        "total(n, 0)",
        [Bar("tco", 1, "loop")],
        """
@tco
def total(n, acc):
    if n == 0:
        return acc
    return total(n - 1, acc + n)

def total_loop(n, acc):
    while n != 0:
        n, acc = n - 1, acc + n
    return acc
""",
    ),
    Shape(
        "keyword call",
        "total",
        "total(n)",
        [Bar("tco", 1.25, "loop")],
        """
@tco
def total(n, acc=0, by=1):
    if n == 0:
        return acc
    return total(acc=acc + n, n=n - by)

def total_loop(n, acc=0, by=1):
    while n != 0:
        acc, n = acc + n, n - by
    return acc
""",
    ),
    Shape(
        "star call",
        "total",
        "total(n, 0, by=1)",
        [],
        """
@tco
def total(*state, **options):
    n, acc = state
    if n == 0:
        return acc
    following = n - options["by"], acc + n
    return total(*following, **options)

def total_loop(*state, **options):
    while True:
        n, acc = state
        if n == 0:
            return acc
        state = n - options["by"], acc + n
""",
    ),
    Shape(
        "method call",
        "total",
        "adder.total(n, 0)",
        [Bar("tco", 1.5, "loop")],
        """
class Adder:
    @tco
    def total(self, n, acc):
        if n == 0:
            return acc
        return self.total(n - 1, acc + n)

    def total_loop(self, n, acc):
        while n != 0:
            n, acc = n - 1, acc + n
        return acc

adder = Adder()
""",
    ),
    Shape(
        "closure",
        "total",
        "total(n, 0)",
        [Bar("tco", 1.25, "loop")],
        """
def make(by):
    @tco
    def total(n, acc):
        if n == 0:
            return acc
        return total(n - by, acc + n)

    def total_loop(n, acc):
        while n != 0:
            n, acc = n - by, acc + n
        return acc

    return total

total = make(1)
""",
    ),
    BOUNCE := Shape(
        "named cycle",
        "countdown bounce_one bounce_two",
        "countdown(n, 0)",
        [Bar("tco", 1.6, "loop"), AST_AHEAD_OF_COCONUT],
        """
@tco
def countdown(n, acc):
    if n == 0:
        return acc
    return bounce_one(n - 1, acc)

def bounce_one(n, acc):
    return bounce_two(n, acc + n)

def bounce_two(n, acc):
    return countdown(n, acc + 1)

def countdown_loop(n, acc):
    while n != 0:
        n -= 1
        acc += n
        acc += 1
    return acc
""",
        calls=3,
    ),
    Shape(
        "dispatch table",
        "table even odd",
        "table[n % 2](n, 0)",
        [Bar("tco", 0.8, "raised limit"), AST_AHEAD_OF_COCONUT],
        """
@tco
def even(n, acc):
    if n == 0:
        return acc
    return table[(n - 1) % 2](n - 1, acc + n)

@tco
def odd(n, acc):
    return table[(n - 1) % 2](n - 1, acc + n)

def even_loop(n, acc):
    while n != 0:
        if n % 2 == 0:
            n, acc = n - 1, acc + n
        else:
            n, acc = n - 1, acc + n
    return acc

def odd_loop(n, acc):
    return even(n - 1, acc + n)

table = {0: even, 1: odd}
""",
    ),
    Shape(
        "continuations",
        "total k finish",
        "total(n, finish)",
        [Bar("tco", 1.2, "raised limit")],
        """
@tco
def total(n, k):
    if n == 0:
        return k(0)
    return total(n - 1, lambda below: k(below + n))

def finish(value):
    return value

def total_loop(n, k):
    pending = []
    while n != 0:
        pending.append(n)
        n -= 1
    below = 0
    while pending:
        below += pending.pop()
    return k(below)
""",
        calls=2,
    ),
    Shape(
        "async self call",
        "total",
        "wait_for(total(n, 0))",
        [Bar("tco", 1.3, "loop")],
        """
@tco
async def total(n, acc):
    if n == 0:
        return acc
    return await total(n - 1, acc + n)

async def total_loop(n, acc):
    while n != 0:
        n, acc = n - 1, acc + n
    return acc

def wait_for(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
""",
    ),
    GENERATOR := Shape(
        "generator self call",
        "down",
        "sum(down(n))",
        [Bar("tco", 1.3, "loop")],
        """
@tco
def down(n):
    if n != 0:
        yield n
        yield from down(n - 1)

def down_loop(n):
    while n != 0:
        yield n
        n -= 1
""",
    ),
]


def prepare(contestant, shape, n, times):
    source = shape.source + DRIVER.format(call=shape.call)
    run = load(contestant, source, shape.steps).run
    if contestant in PEERS:
        undecorated = import_saved(write("raised limit", source, shape.steps)).run
        require_elimination(partial(run, TRIAL_DEPTH, 1), unlimited_recursion(partial(undecorated, TRIAL_DEPTH, 1)))
    run(TRIAL_DEPTH, 1)
    return partial(run, n, times)


def workload(shape, depth, times, contestants, bars):
    n = -(-depth // shape.calls)
    return Workload(
        f"{shape.name}, {depth:,} deep",
        {name: Prepared(partial(prepare, name, shape, n, times)) for name in contestants},
        n * (n + 1) // 2,
        bars,
        max(n * shape.calls, 1) * times,
    )


def workloads():
    for shape in SHAPES:
        for depth, times in DEPTHS.items():
            contestants, bars = list(IDIOMS), AHEAD_OF_PEERS
            if times == 1:
                bars = shape.bars + bars
                if shape is GENERATOR:  # Each item would pass through every level: 20 billion steps.
                    contestants.remove("raised limit")
            yield workload(shape, depth, times, contestants, bars)

    yield workload(BOUNCE, 100_000_000, 1, ["tco"], [Bar("tco", 2e6, measure="memory")])
