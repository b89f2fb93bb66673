"""The `tco` command: a whole library against compiling it, growth with size, and the wait for one small file."""

import contextlib
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

from harness import Bar, Prepared, Timed, Workload

SMALL = """\
from tco import tco

@tco
def even(n):
    return n == 0 or odd(n - 1)

def odd(n):
    return n != 0 and even(n - 1)

def length(items):
    return 1 + length(items[1:]) if items else 0
"""


def library_files():
    root = Path(sysconfig.get_path("stdlib"))
    left_out = {"test", "tests", "site-packages"}
    return [str(path) for path in sorted(root.rglob("*.py")) if left_out.isdisjoint(path.relative_to(root).parts)]


def report(*words):
    from tco.cli import main

    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        return main(["report", *words])


def on_library(job):
    def prepare():
        paths = library_files()
        warnings.simplefilter("ignore")
        return lambda: job(*paths)

    return Prepared(prepare)


def compile_all(*paths):
    for path in paths:
        compile(Path(path).read_bytes(), path, "exec")
    return 0


def on_source(source, job):
    """`job` on a file that holds `source`. Writing it is not timed."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "subject.py")
        path.write_text(source)
        return job(str(path))


def one_cycle(size):
    """Time per function, for a file whose functions all lie on one cycle, so that every call is reported."""

    def timed(path):
        start = time.process_time()
        return Timed(report(path), (time.process_time() - start) / size)

    functions = (f"def f{n}(x):\n    return 1 + f{(n + 1) % size}(x) if x else f{n // 2}(x)\n" for n in range(size))
    return on_source("".join(functions), timed)


def waited_for(*words):
    start = time.perf_counter()
    status = subprocess.run([sys.executable, *words], stdout=subprocess.DEVNULL).returncode
    return Timed(status, time.perf_counter() - start)


def workloads():
    yield Workload(
        "the standard library",
        contestants={
            "compile()": on_library(compile_all),
            "tco report": on_library(report),
            "as JSON": on_library(partial(report, "--format=json")),
        },
        expected=0,
        bars=[Bar("tco report", 3, of="compile()"), Bar("as JSON", 3, of="compile()")],
    )
    yield Workload(
        "growth, per function on one cycle",
        contestants={"500 functions": lambda: one_cycle(500), "5,000 functions": lambda: one_cycle(5_000)},
        expected=0,
        bars=[Bar("5,000 functions", 1.5, of="500 functions")],
    )
    yield Workload(
        "one small file, elapsed",
        contestants={
            "python -c pass": lambda: waited_for("-c", "pass"),
            "tco report": lambda: on_source(SMALL, lambda path: waited_for("-m", "tco", path)),
        },
        expected=0,
        bars=[Bar("tco report", 0.150)],
    )
