"""Programs as people write them, against no decorator and against Coconut, the one peer that takes them unchanged."""

import sys
from functools import partial

from harness import Bar, Prepared, Workload
from idioms import load
from programs.by_kind import CHAIN_OF_ANY_LENGTH, LONG_CHAINS, LOOPS, SHORT_CHAINS

from tco import tco

SPELLINGS = "cycle with keywords", "cycle with stars", "cycle with a default"
GOALS = dict.fromkeys(SHORT_CHAINS, 1.6) | dict.fromkeys(LONG_CHAINS, 1) | dict.fromkeys(SPELLINGS, 1.5)
GOALS |= {"inner helper": 2.5}


def prepare(contestant, source):
    """The answer is whether the result is the undecorated program's."""
    plain = f"def D(target): return target\n{source}"
    limit = sys.getrecursionlimit()
    run = load("raised limit", plain, "").run
    expected = run()
    if contestant == "Coconut":
        run = load("Coconut", plain, "").run
    elif contestant == "tco":
        sys.setrecursionlimit(limit)
        exec(source, names := {"D": tco, "__name__": "program"})
        run = names["run"]
    return lambda: run() == expected


def workloads():
    lengths = {f"chain of {length}": CHAIN_OF_ANY_LENGTH.format(length) for length in (3, 10, 30, 100, 1000, 30_000)}
    for name, source in (SHORT_CHAINS | LONG_CHAINS | LOOPS | lengths).items():
        contestants = {each: Prepared(partial(prepare, each, source)) for each in ("raised limit", "tco", "Coconut")}
        bars = [Bar("tco", GOALS[name], "raised limit")] if name in GOALS else []
        yield Workload(name, contestants, True, [*bars, Bar("tco", 0.5, "Coconut", unless_near="raised limit")])
