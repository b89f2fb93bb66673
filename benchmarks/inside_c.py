"""Recursion inside C, and what `tco run` and protecting a large package cost at start-up."""

import importlib
import io
import operator
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from pathlib import Path

from harness import Bar, Prepared, Workload

DOCUMENT = {"items": [{"id": n, "name": f"item {n}", "tags": ["a", "b"], "price": n * 1.5} for n in range(16)]}
"""About 1 kB as JSON."""
CALLS = 2000
SCRIPT = "import sympy\ndef f(n): return n and 1 + f(n - 1)\nfor _ in range(100): f(500)\n"


class Link:
    def __init__(self, rest):
        self.rest = rest


def covered(target):
    from tco import stacksafe

    return stacksafe(importlib.import_module(target) if isinstance(target, str) else target)


def shallow(library, function, cover):
    module = covered(library) if cover else importlib.import_module(library)
    data, file = module.dumps(DOCUMENT), io.StringIO if library == "json" else io.BytesIO
    call = {
        "dumps": lambda: module.dumps(DOCUMENT),
        "loads": lambda: module.loads(data),
        "dump": lambda: module.dump(DOCUMENT, file()),
        "load": lambda: module.load(file(data)),
    }[function]
    return lambda: len([call() for _ in range(CALLS)])


def in_a_thread(prepare):
    """A thread has to move to its large stack, where the main one has usually had its own extended."""
    run, threads = prepare(), ThreadPoolExecutor(1)
    return lambda: threads.submit(run).result()


def nested(wrap, depth):
    return reduce(lambda inner, _: wrap(inner), range(depth), None)


def listed(depth):
    return nested(lambda inner: [inner], depth)


DEEP_CALLS = {
    "json.dumps": lambda depth: partial(covered("json").dumps, listed(depth)),
    "json.loads": lambda depth: partial(covered("json").loads, "[" * depth + "]" * depth),
    "pickle.dumps": lambda depth: partial(covered("pickle").dumps, nested(Link, depth)),
    "==": lambda depth: partial(covered(operator.eq), listed(depth), listed(depth)),
    "compile": lambda depth: partial(covered(compile), "+".join("x" * depth), "", "eval"),
}


def deep(make, depth):
    call = make(depth)
    return lambda: bool(call())


def started(*words):
    importlib.import_module("sympy")  # So that it is reported as not installed.
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "script.py").write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}  # sympy is installed with the peers.
    return lambda: subprocess.run([sys.executable, *words], cwd=folder.name, env=environment, check=True).returncode


def workloads():
    for library in "json", "pickle":
        for function in "dumps", "loads", "dump", "load":
            plain, cover = (partial(shallow, library, function, cover) for cover in (False, True))
            ways = {
                "plain": Prepared(plain),
                "covered": Prepared(cover),
                "covered, in a thread": Prepared(partial(in_a_thread, cover)),
            }
            yield Workload(f"{library}.{function} of 1 kB", ways, CALLS, [Bar("covered", 1.3, "plain")], CALLS)
    for name, make in DEEP_CALLS.items():
        for depth in 100_000, 1_000_000:
            ways = {"stacksafe": Prepared(partial(deep, make, depth))}
            yield Workload(f"{name}, {depth:,} deep", ways, True, steps=depth, on_request=depth > 100_000)
    commands = {
        "python": ["script.py"],
        "tco run": ["-m", "tco", "run", "script.py"],
        "stacksafe(sympy)": ["-c", "import sympy, tco; tco.stacksafe(sympy)"],
    }
    bars = [Bar("tco run", 1.15, "python"), Bar("stacksafe(sympy)", 3, "python")]
    yield Workload(
        "starting with sympy", {name: Prepared(partial(started, *words)) for name, words in commands.items()}, 0, bars
    )
