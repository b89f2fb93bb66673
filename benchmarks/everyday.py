"""Programs as people write them, against no decorator and the peers that take them unchanged."""

from functools import partial

from elimination import require_elimination
from harness import Bar, Prepared, Workload, unlimited_recursion
from idioms import PEERS, import_saved, save
from programs.by_kind import (
    INDIRECT_CHAINS,
    LARGE_VALUES,
    LONG_CHAINS,
    LONGEST_FORMS,
    LOOPS,
    NEW_OBJECTS,
    ONE_CHAIN,
    SHORT_CHAINS,
)

NO_DECORATOR = "def D(target): return target"
HEADERS = {
    "raised limit": NO_DECORATOR,
    "tco": "from tco import tco as D",
    "tacopy": "from tacopy import tacopy",
    "Coconut": NO_DECORATOR,
}
KINDS = {
    "Loops written as self calls": (LOOPS, 2.5),
    "Short chains: interpreters, visitors, parsers": (SHORT_CHAINS, 1.8),
    "Chains of 300 or more, by name, method or table": (LONG_CHAINS, 1),
    "A new object in each round": (NEW_OBJECTS, 1.3),
    "A value of over 64 kB in each round": (LARGE_VALUES, 1.3),
    "Long chains through wrappers or `await`": (INDIRECT_CHAINS, 3),
}
"""The programs of each kind, and their bar."""
LENGTHS = 3, 6, 10, 20, 24, 30, 34, 40, 60, 100, 300, 1000, 10_000
"""Closest around two dozen calls, where a chain stops being ordinary calls."""
CHAIN_BAR = 2.5


def run_of(contestant, source):
    if contestant == "tacopy":  # It looks for its own name in the source.
        source = source.replace("@D\n", "@tacopy\n")
    return import_saved(save(contestant, f"{HEADERS[contestant]}\n{source}")).run


def prepare(contestant, name, source):
    """Give a function that runs the program, and says whether the result is the undecorated program's."""
    undecorated = unlimited_recursion(run_of("raised limit", source))
    expected = undecorated()
    run = undecorated if contestant == "raised limit" else run_of(contestant, source)
    if contestant in PEERS:
        trial = LONGEST_FORMS.get(name, source)
        require_elimination(run_of(contestant, trial), unlimited_recursion(run_of("raised limit", trial)))
    return lambda: run() == expected


def workload(name, source, contestants, bar, kind):
    ways = {contestant: Prepared(partial(prepare, contestant, name, source)) for contestant in contestants}
    return Workload(name, ways, True, [Bar("tco", bar, "raised limit")], kind=kind)


def chain_name(spelling, length):
    return f"{spelling}, {length:,} calls"


def workloads():
    for kind, (programs, bar) in KINDS.items():
        for name, source in programs.items():
            yield workload(name, source, HEADERS, bar, kind)
    for spelling, source in ONE_CHAIN.items():
        for length in LENGTHS:
            name, kind = chain_name(spelling, length), "One chain of nearly empty calls, at any length"
            yield workload(name, source.format(length), ["raised limit", "tco"], CHAIN_BAR, kind)
