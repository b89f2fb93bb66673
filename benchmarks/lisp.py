"""The interpreter of examples/, under `@stacksafe` over `@tco`: on `evaluate` alone, and on its whole module."""

import re
import sys
import types
from functools import partial
from pathlib import Path

from harness import Prepared, Workload, unlimited_recursion

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "interpreter.py"
FIBONACCI = "(define fib (lambda (n) (if (= n 0) 0 (if (= n 1) 1 (+ (fib (- n 1)) (fib (- n 2)))))))"
PROGRAMS = {
    "shallow calls": (f"{FIBONACCI} (fib 15)", 610),
    "tail calls": ("(even? 5000)", 1),
    "deep recursion": ("(sum 5000)", 12_502_500),
}


def prepare(contestant, program):
    from tco import stacksafe, tco

    source = EXAMPLE.read_text(encoding="utf-8")
    if contestant != "on evaluate":
        source = re.sub(r"(?m)^@(stacksafe|tco)\b.*\n", "", source)
    module = sys.modules["interpreter"] = types.ModuleType("interpreter")
    exec(source, vars(module))
    if contestant == "on the module":
        stacksafe(tco(module))
    run = partial(module.run, module.DEFINITIONS + program)
    return unlimited_recursion(run) if contestant == "raised limit" else run


def workloads():
    for name, (program, answer) in PROGRAMS.items():
        ways = {
            way: Prepared(partial(prepare, way, program)) for way in ("raised limit", "on evaluate", "on the module")
        }
        yield Workload(f"Lisp, {name}", ways, answer)
