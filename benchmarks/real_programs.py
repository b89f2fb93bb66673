"""Whole programs, from programs/. Each has `sample()`, which is not timed, and `run(sample)`."""

import math
from functools import partial
from pathlib import Path

from harness import Bar, Prepared, Workload
from idioms import IDIOMS, load
from shapes import AHEAD_OF_PEERS


def prepare(contestant, file, steps):
    program = load(contestant, (Path(__file__).parent / "programs" / file).read_text(encoding="utf-8"), steps)
    return partial(program.run, program.sample())


def workload(name, file, steps, expected, *bars):
    contestants = {contestant: Prepared(partial(prepare, contestant, file, steps)) for contestant in IDIOMS}
    return Workload(name, contestants, expected, [*bars, *AHEAD_OF_PEERS])


def workloads():
    divisors = sum(math.gcd(a, b) for a in range(1000, 1200) for b in range(1, 101))
    yield workload("gcd, many shallow calls", "gcd.py", "gcd", divisors, Bar("tco", 1, "raised limit"))
    last = [("number", "1250"), ("operator", "+"), ("name", "label")]
    last += [("operator", "("), ("string", r"say \"hi\""), ("operator", ")")]
    yield workload("tokenizer", "tokenizer.py", "between in_number in_name in_string", (25_000, last))
    yield workload("Scheme evaluator", "scheme.py", "evaluate apply lookup", 4000 * 4001 // 2 + 610)
    yield workload("union-find", "union_find.py", "find", 3)
    yield workload("tree walk", "tree_walk.py", "walk", list(range(80_000)))
    yield workload("actor", "actor.py", "active frozen", 14_000)
