"""What users pay without recursing: imports, decoration, and calls that are not eliminated."""

import functools
import itertools
import os
import subprocess
import sys
from functools import partial
from time import perf_counter

from harness import Bar, Prepared, Timed, Workload
from idioms import FOLDER, load, write
from shapes import DRIVER

CALLS = 100_000
DECORATORS = ["tco", "tco ast", "tacopy", "tail-recursive"]

# 20 lines. `settle0(60, 0)` is 120.
FUNCTION = """
@tco
def settle{number}(amount, fees, rate=2, notes=None):
    if notes is None:
        notes = []
    if amount < 0:
        raise ValueError(f"negative amount {{amount}} in account {number}")
    if amount == 0:
        return fees + len(notes)
    for limit in (1000, 100):
        if amount > limit:
            notes.append(limit)
            return settle{number}(amount - limit, fees + rate, rate, notes)
    try:
        share = amount // rate
    except ZeroDivisionError:
        share = amount
    if share % 2 and not notes:
        notes.append(share)
    fees += min(amount, 20) * rate
    amount = max(amount - 20, 0)
    return settle{number}(amount, fees, rate, notes)
"""

NO_RECURSION = {
    "a tail call to an ordinary function": """
def double(n):
    return n + n

@tco
def work(n):
    if n < 0:
        return work(-n)
    return double(n)
""",
    "a tail call to a builtin": """
@tco
def work(n):
    if n < 0:
        return work(-n)
    return abs(n + n)
""",
    "a tail call to an ordinary method": """
class Doubler:
    def double(self, n):
        return n + n

doubler = Doubler()

@tco
def work(n):
    return doubler.double(n)
""",
    "a decorated function that doesn't recur": """
@tco
def work(n):
    return n + n
""",
}

NESTED = """
def total(limit):
    @tco
    def go(n, acc):
        return acc if n > limit else go(n + 1, acc + n)

    return go
"""


def in_new_process(statement, answer):
    """Time a statement in a new interpreter, start-up aside."""
    program = f"from time import perf_counter as now\nstart = now()\n{statement}\nprint(now() - start, {answer})"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([*sys.path, str(FOLDER)])}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def run():
        child = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
        if child.returncode:
            error = child.stderr.splitlines()[-1]
            raise (ModuleNotFoundError if error.startswith("ModuleNotFoundError") else RuntimeError)(error)
        seconds, result = child.stdout.split()
        return Timed(int(result), float(seconds))

    run()  # This writes the .pyc files.
    return run


def functions(count):
    return "".join(FUNCTION.format(number=n) for n in range(count)), " ".join(f"settle{n}" for n in range(count))


def import_module(contestant, count):
    """Each function is called too, in case its decorator leaves work for the first call."""
    name = write(contestant.replace("undecorated", "raised limit"), *functions(count))
    calls = f"answers = {{getattr({name}, f'settle{{n}}')(60, 0) for n in range({count})}}"
    return in_new_process(f"import {name}\n{calls}", "*answers")


def first_decoration(backend):
    from tco import tco

    module = load("raised limit", *functions(20))
    numbers = itertools.cycle(range(20))  # A run takes a function that has not been decorated yet.

    def run():
        name = f"settle{next(numbers)}"
        start = perf_counter()
        setattr(module, name, tco(backend=backend)(getattr(module, name)))
        return Timed(getattr(module, name)(60, 0), perf_counter() - start)

    run()  # This does the imports.
    return run


def redecorate(contestant):
    def wraps(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)

        return wrapper

    if contestant == "functools.wraps":
        namespace = {"tco": wraps}
        exec(NESTED, namespace)
        total = namespace["total"]
    else:
        total = load(contestant, NESTED, "go").total

    def run():
        for _ in range(5000):
            go = total(10)
        return go(0, 0)

    total(10)(0, 0)
    return run


def call(contestant, source):
    run = load(contestant.replace("undecorated", "raised limit"), source + DRIVER.format(call="work(n)"), "work").run
    run(21, 1)
    return partial(run, 21, CALLS)


def for_all(prepare, contestants, *arguments):
    return {name: Prepared(partial(prepare, name, *arguments)) for name in contestants}


def workloads():
    imports = for_all(in_new_process, ["import inspect", "import tco", "from tco import tco"], 0)
    yield Workload("import", imports, 0, [Bar("import tco", 0.010), Bar("import tco", 1, "import inspect")])
    for name, count in ("first decoration in a process, with imports", 1), ("a module of 200 functions", 200):
        yield Workload(name, for_all(import_module, ["undecorated", *DECORATORS], count), 120)

    backends = {"tco": "auto", "tco ast": "ast"}
    contestants = {name: Prepared(partial(first_decoration, backend)) for name, backend in backends.items()}
    yield Workload("first decoration and call of a 20-line function", contestants, 120, [Bar("tco", 0.005)])

    contestants = for_all(redecorate, ["functools.wraps", *DECORATORS])
    yield Workload("decorating a nested function again", contestants, 55, [Bar("tco", 2, "functools.wraps")], 5000)

    for name, source in NO_RECURSION.items():
        contestants = for_all(call, ["undecorated", "tco", "tco ast", "tacopy", "Coconut"], source)
        yield Workload(name, contestants, 42, [Bar("tco", 1.15, "undecorated")], CALLS)
