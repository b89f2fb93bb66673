"""Programs of a few functions that call each other in all the ways that the commands follow.

Each function has one or two calls, and the module's `CHOICE` says which it makes, so a test can drive every loop deep.
"""

import itertools
import random
import sys
import types
from typing import NamedTuple

from support import finish

DEPTH = 1_500
"""Past the recursion limit. A program is run many times."""
HEAD = """\
import functools, sys
from tco import stacksafe, tco
CHOICE = {}
def apply(function, n):
    return function(n)
def listed(function, n):
    return [function(n)][0]
"""


class Shape(NamedTuple):
    """How function `{i}` is defined, called and named. `{define}` is `def` or `async def`."""

    definition: str
    call: str
    name: str = "f{i}"
    can_suspend: bool = True
    is_by_name: bool = False
    """`strict` promises to follow such a call."""


FUNCTION = "{decorator}\n{define} f{i}(n):\n{body}"
METHOD = "{outer}\nclass C{i}:\n {decorator}\n {define} m{i}(self, n):\n{body}\n"
DISPATCHER = "@functools.singledispatch\n{define} d{i}(n): ...\n"
REGISTRY = "R{i} = []\ndef rule{i}(function):\n R{i}.append(function)\n return function\n"
SHAPES = {
    "function": Shape(FUNCTION, "f{i}(n - 1)", is_by_name=True),
    "alias": Shape(FUNCTION + "\nalias{i} = f{i}", "alias{i}(n - 1)"),
    "method": Shape(METHOD + "o{i} = C{i}()", "o{i}.m{i}(n - 1)", "C{i}.m{i}"),
    "inherited": Shape(METHOD + "class D{i}(C{i}): pass\no{i} = D{i}()", "o{i}.m{i}(n - 1)", "C{i}.m{i}"),
    "static": Shape(
        "{outer}\nclass C{i}:\n @staticmethod\n {decorator}\n {define} m{i}(n):\n{body}",
        "C{i}.m{i}(n - 1)",
        "C{i}.m{i}",
        is_by_name=True,
    ),
    "nested class": Shape(
        "{outer}\nclass C{i}:\n class Inner:\n  {decorator}\n  {define} m{i}(self, n):\n{body}\no{i} = C{i}.Inner()",
        "o{i}.m{i}(n - 1)",
        "C{i}.Inner.m{i}",
    ),
    "constructor": Shape(
        "class C{i}:\n {decorator}\n def __new__(cls, n):\n{body}", "C{i}(n - 1)", "C{i}.__new__", False
    ),
    "cached": Shape("@functools.lru_cache(1)\n" + FUNCTION, "f{i}(n - 1)", can_suspend=False),
    "mapped": Shape(FUNCTION, "next(map(f{i}, [n - 1]))"),
    "applied": Shape(FUNCTION, "apply(f{i}, n - 1)"),
    "listed": Shape(FUNCTION, "listed(lambda k: f{i}(k), n - 1)"),
    "table": Shape(FUNCTION + "\nT{i} = {{0: f{i}}}", "T{i}[0](n - 1)"),
    "any object": Shape(METHOD + "L{i} = [C{i}()]", "L{i}[0].m{i}(n - 1)", "C{i}.m{i}"),
    "getattr": Shape(METHOD + "o{i} = C{i}()", "getattr(o{i}, 'm' + str({i}))(n - 1)", "C{i}.m{i}"),
    "instance": Shape(
        "{outer}\nclass C{i}:\n {decorator}\n {define} __call__(self, n):\n{body}\no{i} = C{i}()",
        "o{i}(n - 1)",
        "C{i}.__call__",
    ),
    "partial": Shape("{decorator}\n{define} f{i}(x, n):\n{body}\np{i} = functools.partial(f{i}, 0)", "p{i}(n - 1)"),
    "under register": Shape(DISPATCHER + "@d{i}.register(int)\n" + FUNCTION, "d{i}(n - 1)"),
    "above register": Shape(DISPATCHER + "{decorator}\n@d{i}.register(int)\n{define} f{i}(n):\n{body}", "d{i}(n - 1)"),
    "under a registry": Shape(REGISTRY + "@rule{i}\n" + FUNCTION, "R{i}[0](n - 1)"),
    "above a registry": Shape(REGISTRY + "{decorator}\n@rule{i}\n{define} f{i}(n):\n{body}", "R{i}[0](n - 1)"),
}
TAILS = ["return {}", "return n and {}", "return {} if n else 0", "if n: return {}", "{}", "x = {}; return x"]
NOT_TAILS = ["return [{}]", "x = {}; return [x]", "{}; return 1", "try: return {}\n    finally: pass"]


class Kind(NamedTuple):
    define: str = "def"
    delegation: str = "{}"


PLAIN, COROUTINE, GENERATOR = Kind(), Kind("async def", "(await {})"), Kind("def", "(yield from {})")

# Where a decorator is applied by a call: before the definitions, after them, and after `start` has run.
PLACEMENTS = [
    ("", "{}", ""),
    ("", "{}", ""),
    ("", "if CHOICE:\n {}", ""),
    ("", "try:\n {}\nexcept ImportError:\n pass", ""),
    ("", "try:\n pass\nexcept ImportError:\n {}", ""),
    ("", "def enable():\n {}", ""),
    ("def enable():\n {}", "enable()", ""),
    ("def enable():\n if not CHOICE: return\n {}", "enable()", ""),
    ("def enable():\n {}", "CHOICE and enable()", ""),
    ("", "", "{}"),
]
EARLY_PLACEMENTS = [("{}", "", ""), ("def enable():\n {}\nenable()", "", "")]
THIS_MODULE = "sys.modules[__name__]"


class Program(NamedTuple):
    source: str
    kind: Kind
    shapes: list[Shape]
    callees: list[list[int]]
    """For each function, where each of its calls leads."""
    entry: int

    def choices(self):
        """Each way to run it, as the call that each function makes."""
        return (dict(enumerate(chosen)) for chosen in itertools.product(*(range(len(to)) for to in self.callees)))

    def path(self, choice):
        """The functions that a run goes through before its loop, and those on the loop."""
        visited = [self.entry]
        while (following := self.callees[visited[-1]][choice[visited[-1]]]) not in visited:
            visited.append(following)
        return visited[: visited.index(following)], visited[visited.index(following) :]

    def line_of(self, function, call):
        rows = self.source.split("\n")
        return rows.index(f"   if CHOICE[{function}] == {call}:") + 2


def program(seed, only_a_ring=False, decorators=("@tco", "", "@stacksafe"), by_call=True, comment=""):
    choose = random.Random(seed)
    kind = PLAIN if only_a_ring else choose.choices([PLAIN, COROUTINE, GENERATOR], [4, 1, 1])[0]
    allowed = [shape for shape in SHAPES.values() if kind is PLAIN or shape.can_suspend]
    size = choose.randint(1, 3 if only_a_ring else 4)
    by_name_only = not only_a_ring and choose.random() < 0.3
    shapes = [SHAPES["function"] if by_name_only else choose.choice(allowed) for _ in range(size)]
    callees = [[(number + 1) % size] for number in range(size)]
    for calls in callees:
        if not only_a_ring and choose.random() < 0.4:
            calls.append(choose.randrange(size))

    def call_to(number):
        return kind.delegation.format(shapes[number].call.format(i=number))

    definitions = []
    for number, shape in enumerate(shapes):
        body = "   if n <= 0: return 0"
        for position, callee in enumerate(callees[number]):
            statement = choose.choice(choose.choices([TAILS, NOT_TAILS], [15, 1])[0])
            first, newline, rest = statement.format(call_to(callee)).partition("\n")
            body += f"\n   if CHOICE[{number}] == {position}:\n    {first}{comment}{newline}{rest}"
        decorator, outer = choose.choices(decorators, [12, 7, 1][: len(decorators)])[0], ""
        if "{outer}" in shape.definition and choose.random() < 0.3:
            decorator, outer = outer, decorator
        definitions.append(
            shape.definition.format(i=number, define=kind.define, decorator=decorator, outer=outer, body=body)
        )
    before, after, last = _applied_by_call(choose, shapes) if by_call and choose.random() < 0.4 else ("", "", "")
    entry = choose.randrange(size)
    start = f"{kind.define} start(n):\n return {call_to(entry)}"
    run = "drive(start(given_depth))"
    choice = "CHOICE.update(given_choice)"
    source = "\n".join([HEAD, before, *definitions, start, after, choice, run, last, ""])
    return Program(source, kind, shapes, callees, entry)


def _applied_by_call(choose, shapes):
    number = choose.randrange(len(shapes))
    name = shapes[number].name.format(i=number)
    whole = name.partition(".")[0]
    on_module = [f"stacksafe({THIS_MODULE})", f"tco({THIS_MODULE})"]
    on_one = [f"stacksafe({name})", f"stacksafe({whole})"]
    if "lru_cache" not in shapes[number].definition:
        on_one += [f"tco({whole})", f"{whole} = tco({whole})"]
    application = choose.choice(on_module * 2 + on_one)
    placements = PLACEMENTS + EARLY_PLACEMENTS if application in on_module else PLACEMENTS
    if " = " in application:  # In a function, that would make the name a local one.
        placements = [placement for placement in placements if "def " not in "".join(placement)]
    return [part.format(application) for part in choose.choice(placements)]


def run(generated, choice, path):
    """Run a program deep. Return its module, and whether it overflowed."""
    module = types.ModuleType("generated")
    module.given_choice, module.given_depth = choice, DEPTH
    module.drive = {PLAIN: id, COROUTINE: finish, GENERATOR: list}[generated.kind]
    sys.modules["generated"] = module
    try:
        exec(compile(generated.source, str(path), "exec"), vars(module))
    except RecursionError:
        return module, True
    finally:
        del sys.modules["generated"]
    return module, False
