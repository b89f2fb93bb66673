"""Whole programs, from programs/. Each has `sample()`, which is not timed, and `run(sample)`."""

import math
from functools import partial
from pathlib import Path

from elimination import require_elimination
from harness import Bar, Prepared, Workload, unlimited_recursion
from idioms import IDIOMS, PEERS, import_saved, load, write
from shapes import AHEAD_OF_PEERS


def prepare(contestant, file, steps):
    source = (Path(__file__).parent / "programs" / file).read_text(encoding="utf-8")
    run = on_its_sample(load(contestant, source, steps))
    if contestant in PEERS:
        undecorated = on_its_sample(import_saved(write("raised limit", source, steps)))
        require_elimination(run, unlimited_recursion(undecorated))
    return run


def on_its_sample(program):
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
    yield workload("Scheme with dataclasses and `match`", "scheme_records.py", "evaluate apply", 2000 * 2001 // 2)
    yield workload("union-find", "union_find.py", "find", 3)
    yield workload("tree walk", "tree_walk.py", "walk", list(range(80_000)))
    yield workload("actor", "actor.py", "active frozen", 14_000)
