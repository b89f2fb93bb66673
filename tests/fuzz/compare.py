"""Run a program plain and in each mode, and say how they differ."""

import gc
import linecache
import warnings
import weakref
from collections import Counter
from itertools import zip_longest
from types import FunctionType

from fuzz.stack import Watch
from fuzz.world import World
from tco import TailCallWarning, tco


def _plain(target, **options):
    return target


def _bytecode(target, **options):
    return tco(target, backend="bytecode", **options)


def _ast(target, **options):
    return tco(target, backend="ast", **options)


def _stacksafe(target, **options):
    from tco import stacksafe

    return stacksafe(target)


def _both(target, **options):
    return _stacksafe(_bytecode(target, **options))


MODES = {"bytecode": _bytecode, "ast": _ast, "stacksafe": _stacksafe, "both": _both}


class Difference(AssertionError):
    def __init__(self, mode, kind, details):
        super().__init__(f"{mode}: {kind}: {details}")
        self.mode, self.kind = mode, kind


def compare(source, path, modes=MODES):
    """Raises `Difference`, or returns counts of what ran. The program is saved at `path` first, to outlast a crash."""
    path.write_text(source)
    linecache.cache.pop(str(path), None)
    with warnings.catch_warnings(action="ignore"):
        code = compile(source, str(path), "exec")
    tally, survivors = Counter(), {}
    expected, plain, _ = _run(source, code, "plain", _plain, tally)
    for mode in modes:
        log, watch, survivors[mode] = _run(source, code, mode, MODES[mode], tally)
        for number, (wanted, found) in enumerate(zip_longest(expected, log)):
            if wanted != found:
                before = "".join(f"\n    both:  {each}" for each in log[max(0, number - 3) : number])
                raise Difference(mode, "effects differ", f"{before}\n    plain: {wanted}\n    {mode}: {found}")
        if watch.complaint:
            raise Difference(mode, "stack grows", watch.complaint)
        if mode in ("bytecode", "ast"):
            saved = max((a - b for a, b in zip(plain.depths, watch.depths, strict=True)), default=0)
            tally[f"{mode}: programs that save 3 frames or more"] += saved >= 3
            tally.update({f"{mode}: calls by {way}": count for way, count in watch.ways.items()})
    tally["calls"] += len(plain.depths)
    gc.collect()
    for mode, survivor in survivors.items():
        if survivor() and (gc.collect(), survivor())[1]:
            raise Difference(mode, "leak", "the program's globals outlive two collections")
    return tally


def _run(source, code, mode, decorator, tally):
    watch, functions = Watch(source, code.co_filename), []
    world = World(code, decorator, watch)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            world.load()
            if mode in ("bytecode", "ast"):
                watch.expect(_functions_of(world))
        except Exception as error:
            if mode == "plain":
                raise
            raise Difference(mode, "decorating fails", repr(error)) from error
        log = world.run()
    for warning in caught:
        if warning.category is not TailCallWarning:
            log.append(f"warning: {warning.message}")
        elif "unchanged" in str(warning.message):
            raise Difference(mode, "refused", warning.message)
    return log, watch, weakref.ref(world.names["V"])


def _functions_of(world):
    holders = [world.names, *(vars(world.names[name]) for name in ("Base", "Child", "left") if name in world.names)]
    found = [getattr(each, "__func__", each) for holder in holders for each in holder.values()]
    return [
        each
        for each in found
        if type(each) is FunctionType and each.__code__.co_filename == world.code.co_filename != each.__name__ != "make"
    ]
