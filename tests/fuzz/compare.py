"""Run a program plain and in each mode, and say how they differ."""

import gc
import linecache
import re
import warnings
import weakref
from collections import Counter
from functools import partial
from itertools import zip_longest
from operator import sub
from types import FunctionType
from typing import NamedTuple

from fuzz.stack import Watch
from fuzz.thresholds import EAGER, forced, tiers_for
from fuzz.world import World, unraisable_to
from support import collector_off

from tco import TailCallWarning, stacksafe, tco

_BACKENDS = "bytecode", "ast"


def _decorate(mode, target, **options):
    """A mode names its decorators from the outside in."""
    for name in reversed(mode.split("-")):
        if name in _BACKENDS:
            target = tco(target, backend=name, **options)
        elif name != "plain":
            target = stacksafe(target)
    return target


class Difference(AssertionError):
    def __init__(self, mode, kind, details):
        super().__init__(f"{mode}: {kind}: {details}")
        self.mode, self.kind = mode, kind


class Outcome(NamedTuple):
    log: list[str]
    ordered_up_to: int | None
    depths: list[int]
    ways: Counter
    ends: dict[str, int]


def compare(source, path, modes):
    """Raises `Difference`, or returns counts of what ran. The program is saved at `path` first, to outlast a crash."""
    path.write_text(source)
    linecache.cache.pop(str(path), None)
    with warnings.catch_warnings(action="ignore"):
        code = compile(source, str(path), "exec")
    plain = _outcome(source, code, "plain")
    end = plain.ordered_up_to
    tally = Counter({"calls": len(plain.depths), "programs compared only up to a failing finaliser": end is not None})
    tally["objects with finalisers"] = len(plain.ends) + sum(each.startswith("end of") for each in plain.log)
    for mode in modes:
        outcome = _outcome(source, code, mode)
        # A traceback's frames keep their callers alive, but not across a segment or skipped generators.
        ends_may_move = "stacksafe" in mode and re.search("yield|await", source) and re.search("throw|segments", source)
        if ends_may_move and end is None:
            _compare_logs(mode, _with_ends_last(plain.log), _with_ends_last(outcome.log))
        elif ends_may_move:
            expected = [each for each in plain.log[:end] if not each.startswith("end of")]
            _compare_logs(mode, expected, _with_ends_last(outcome.log)[: len(expected)])
        else:
            _compare_logs(mode, plain.log[:end], outcome.log[:end])
        if end is None and mode in _BACKENDS:
            _compare_ends(mode, plain.ends, outcome.ends)
        if mode in _BACKENDS:
            saved = max(map(sub, plain.depths, outcome.depths), default=0)
            tally[f"{mode}: programs that save 3 frames or more"] += saved >= 3
        tally.update({f"{mode}: calls by {way}": count for way, count in outcome.ways.items()})
    return tally


def _with_ends_last(log):
    return sorted(log, key=lambda each: each if each.startswith("end of") else "")


def _compare_logs(mode, expected, log):
    for number, (wanted, found) in enumerate(zip_longest(expected, log, fillvalue="the end")):
        if wanted != found:
            kind = " against ".join(re.match(r"\W*([a-zA-Z_ ]*)", each)[1].strip() for each in (wanted, found))
            before = "".join(f"\n    both: {each}" for each in log[max(0, number - 3) : number])
            raise Difference(mode, f"effects differ ({kind})", f"{before}\n    plain: {wanted}\n    {mode}: {found}")


def _compare_ends(mode, expected, ends):
    for name, place in ends.items():
        if place < expected.get(name, place + 1):
            raise Difference(mode, "an object ends early", f"{name}, at {place} in the log, not {expected.get(name)}")


def _outcome(source, code, mode):
    with warnings.catch_warnings(record=True, action="always") as caught, unraisable_to(lambda report: None):
        with forced(tiers_for(source)), collector_off():  # The collector would end objects at any time.
            outcome, survivor = _run(source, code, mode)
        for warning in caught:
            if warning.category is not TailCallWarning:
                outcome.log.append(f"warning: {warning.message}")
            elif "unchanged" in str(warning.message):
                raise Difference(mode, "refused", warning.message)
        for _ in range(4):  # A finaliser can put off the release of what it touches.
            gc.collect()
            if not survivor():
                return outcome
    raise Difference(mode, "leak", "the program's globals are never freed")


def _run(source, code, mode):
    watch = Watch(source, code.co_filename)
    world = World(code, partial(_decorate, mode), watch)
    try:
        world.load()
        if mode in _BACKENDS and tiers_for(source) == EAGER:
            watch.expect(_functions_of(world))
    except Exception as error:
        if mode == "plain":
            raise
        raise Difference(mode, "decorating fails", repr(error)) from error
    log = world.run()
    if watch.complaint:
        raise Difference(mode, "stack grows", watch.complaint)
    return Outcome(log, world.ordered_up_to, watch.depths[:], watch.ways.copy(), world.ends.copy()), weakref.ref(
        world.names["V"]
    )


def _functions_of(world):
    holders = [world.names, *(vars(world.names[name]) for name in ("Base", "Child", "left") if name in world.names)]
    found = [getattr(each, "__func__", each) for holder in holders for each in holder.values()]
    return [
        each
        for each in found
        if type(each) is FunctionType and each.__code__.co_filename == world.code.co_filename != each.__name__ != "make"
    ]
