"""Run a program plain and in each mode, and say how they differ."""

import gc
import linecache
import re
import warnings
import weakref
from collections import Counter
from contextlib import contextmanager
from functools import partial
from operator import sub
from types import FunctionType
from typing import NamedTuple
from unittest.mock import patch

from fuzz import long_programs, long_runs
from fuzz.modes import BACKENDS, Difference, compare_logs, decorate
from fuzz.stack import Watch
from fuzz.thresholds import EAGER, forced, tiers_for
from fuzz.world import World, is_end, unraisable_to, with_ends_sorted
from support import collector_off

from tco import TailCallWarning
from tco.assembler import verify
from tco.core.verdicts import Refusal

_FREED_IN_ORDER = 45
"""Python puts off freeing what is nested 50 deep, so a longer traceback's frames end in no natural order."""
_MOST_COLLECTIONS = 40
"""A finaliser can put off the release of what it touches, and can start another generator that has one."""


class Outcome(NamedTuple):
    log: list[str]
    ordered_up_to: int | None
    depths: list[int]
    ways: Counter
    ends: dict[str, int]
    longest_traceback: int


def compare(source, path, modes):
    """Raises `Difference`, or returns counts of what ran. The program is saved at `path` first, to outlast a crash."""
    path.write_text(source)
    linecache.cache.pop(str(path), None)
    with warnings.catch_warnings(action="ignore"):
        code = compile(source, str(path), "exec")
    if source.startswith(long_programs.HEADING):
        return long_runs.compare(code, modes)
    plain = _outcome(source, code, "plain")
    tally = Counter({"calls": len(plain.depths)})
    tally["objects with finalisers"] = len(plain.ends) + sum(map(is_end, plain.log))
    for mode in modes:
        outcome = _outcome(source, code, mode)
        try:
            _compare_outcomes(source, mode, plain, outcome, plain.ordered_up_to)
        except Difference:
            ignored_at = _place_of_ignored_exit(code)
            if ignored_at is None or (plain.ordered_up_to is not None and plain.ordered_up_to <= ignored_at):
                raise
            _compare_outcomes(source, mode, plain, outcome, ignored_at)
            tally["runs compared only until a delegate ignored GeneratorExit"] += 1
        if mode in BACKENDS:
            saved = max(map(sub, plain.depths, outcome.depths), default=0)
            tally[f"{mode}: programs that save 3 frames or more"] += saved >= 3
        tally[f"{mode}: programs"] += 1
        tally.update({f"{mode}: calls by {way}": count for way, count in outcome.ways.items()})
    return tally


def _place_of_ignored_exit(code):
    """How many effects the plain program has before a delegate ignores GeneratorExit, or None if none does.

    From there on the contract lets runs differ. Python raises RuntimeError in the delegate's caller, whose unwinding
    finalises the delegate and whose traceback keeps its variables, and that caller may have been eliminated.
    This takes a run of its own, because tracing makes objects live longer.
    """
    with warnings.catch_warnings(action="ignore"), unraisable_to(lambda report: None), collector_off():
        world = World(code, partial(decorate, "plain"), seeks_ignored_exit=True)
        world.load()
        world.run()
    return world.ignored_exit_at


def _compare_outcomes(source, mode, plain, outcome, effects):
    """Compare two runs up to a number of effects, or to their ends if that is None."""
    expected, log = _up_to(effects, plain.log), _up_to(effects, outcome.log)
    # A traceback's frames keep their callers alive, but not across a segment or skipped generators.
    ends_may_move = "stacksafe" in mode and re.search("yield|await", source) and re.search("throw|segments", source)
    if ends_may_move:
        if effects is None:
            compare_logs(mode, sorted(filter(is_end, expected)), sorted(filter(is_end, log)))
        expected, log = ([entry for entry in entries if not is_end(entry)] for entries in (expected, log))
    else:  # Under @stacksafe, or where two tracebacks share them, frames may be released in another order.
        is_any_error = "stacksafe" in mode or plain.longest_traceback > _FREED_IN_ORDER
        error = " raised " if is_any_error else " raised StopIteration'"
        expected, log = (with_ends_sorted(entries, after=error) for entries in (expected, log))
    compare_logs(mode, expected, log)
    if mode in BACKENDS:
        for name, place in outcome.ends.items():
            is_compared = effects is None or place < effects
            if is_compared and place < plain.ends.get(name, place + 1):
                details = f"{name}, at {place} in the log, not {plain.ends.get(name)}"
                raise Difference(mode, "an object ends early", details)


def _up_to(effects, log):
    """The start of a log, through a number of entries that are not objects' ends."""
    if effects is None:
        return log
    lengths = [0, *(index + 1 for index, entry in enumerate(log) if not is_end(entry))]
    return log[: lengths[effects]] if effects < len(lengths) else log


def _outcome(source, code, mode):
    with warnings.catch_warnings(record=True, action="always") as caught, unraisable_to(lambda report: None):
        # The collector would end objects at any time.
        with forced(tiers_for(source)), collector_off(), _no_rejections(mode):
            outcome, survivor = _run(source, code, mode)
        outcome.log.extend(_warnings_among(caught, mode))
        for _ in range(_MOST_COLLECTIONS):
            caught.clear()  # A warning that a coroutine was never awaited holds it.
            gc.collect()
            if not survivor():
                return outcome
    raise Difference(mode, "leak", "the program's globals are never freed")


@contextmanager
def _no_rejections(mode):
    """When the verifier rejects a private copy, the program goes on by a slower way, or one that uses stack."""
    rejections, stack_size = [], verify._stack_size

    def noting_rejections(*arguments):
        try:
            return stack_size(*arguments)
        except Refusal as refusal:
            rejections.append(str(refusal))
            raise

    with patch.object(verify, "_stack_size", noting_rejections):
        yield
    if rejections:
        raise Difference(mode, "refused", rejections[0])


def _warnings_among(caught, mode):
    """The program's own warnings, as entries of its log."""
    for warning in caught:
        if warning.category is not TailCallWarning:
            yield f"warning: {warning.message}"
        elif "unchanged" in str(warning.message):
            raise Difference(mode, "refused", warning.message)


def _run(source, code, mode):
    watch = Watch(source, code.co_filename)
    world = World(code, partial(decorate, mode), watch)
    try:
        world.load()
        if mode in BACKENDS and tiers_for(source) == EAGER:
            watch.expect(_functions_of(world))
    except Exception as error:
        if mode == "plain":
            raise
        raise Difference(mode, "decorating fails", repr(error)) from error
    log = world.run()
    if watch.complaint:
        raise Difference(mode, "stack grows", watch.complaint)
    outcome = Outcome(
        log, world.ordered_up_to, watch.depths[:], watch.ways.copy(), world.ends.copy(), world.longest_traceback
    )
    return outcome, weakref.ref(world.names["V"])


def _functions_of(world):
    holders = [world.names, *(vars(world.names[name]) for name in ("Base", "Child", "left") if name in world.names)]
    members = [getattr(member, "__func__", member) for holder in holders for member in holder.values()]
    functions = [member for member in members if type(member) is FunctionType and member.__name__ != "make"]
    return [function for function in functions if function.__code__.co_filename == world.code.co_filename]
