"""Run a program of `long_programs.py` plain and decorated, and say how they differ.

Nothing is patched, and only the contract is checked: the results, the lives of objects, and the depth of the stack.
"""

import ctypes
import gc
import sys
import warnings
import weakref
from array import array
from collections import Counter
from contextlib import contextmanager
from functools import partial
from types import CoroutineType, GeneratorType

from fuzz.modes import BACKENDS, Difference, compare_logs, decorate
from fuzz.world import Box, Oops, Pause, names_in
from support import collector_off

from tco import stacksafe

_MOST_FRAMES = 80
"""Constant stack for one chain: its first two dozen frames, and room for a few dozen between unwindings."""

_LOW_LIMIT, _USUAL_LIMIT, _PLAIN_LIMIT = 300, 1000, 20_000
"""Recursion limits. The low one lets a chain that is quick to run be too deep for the stack."""


class Resource:
    """An object with a finaliser."""

    def __init__(self, n, ended):
        self._n, self._ended = n, ended

    def __del__(self):
        self._ended(self._n)


class Part:
    def __init__(self, resource):
        self.resource = resource


class Cyclic(Part):
    def __init__(self, resource):
        self.resource, self.itself = resource, self


class Large:
    def __init__(self):
        self.data = bytes(70_000)


def sharing(resource, owners):
    return [Part(resource) for _ in range(owners)]


def yielding(resource):
    yield


class Chain:
    """What one chain of calls makes, each thing known by the `n` of the call that made it."""

    def __init__(self, run, raises=False, outer=None):
        self._run, self._raises = run, raises
        self._most_frames = _MOST_FRAMES + (outer._most_frames if outer else 0)
        self._made, self._ended, self._references, self._ids, self._addresses = [], [], [], [], {}

    def inner(self):
        """A chain that starts in the middle of this one."""
        return Chain(self._run, outer=self)

    def resource(self, n):
        self._made.append(n)
        return Resource(n, self._ended.append)

    __truediv__ = __getitem__ = resource

    def weakly_watched(self, n):
        self._made.append(n)
        watched, ended = Part(None), self._ended
        self._references.append(weakref.ref(watched, lambda _: ended.append(n)))
        return watched

    def note_id(self, n, value):
        if n < self._run.window:
            self._ids.append(id(value))

    def note_address(self, n, address):
        if n < self._run.window:
            self._addresses[n] = address

    def measure_stack(self):
        frame, frames = sys._getframe(1), 0
        while frame:
            frames += frame.f_code.co_filename == self._run.filename
            frame = frame.f_back
        if frames > self._most_frames:
            self._run.too_many_frames = frames

    def finish(self, total):
        """Log what has gone by the chain's last call. Undecorated, nothing has."""
        self.measure_stack()
        gc.collect(0)  # The collector is off, so the chain's objects are all young.
        changed = [n for n, address in self._addresses.items() if ctypes.c_int64.from_address(address).value != n]
        self._run.log += [
            f"ended before the last call {self._ended_in_window()}",
            f"ids used again {len(self._ids) - len(set(self._ids))}",
            f"buffers overwritten {changed}",
        ]
        self._run.objects += len(self._made) + len(self._ids) + len(self._addresses)
        if self._raises:
            raise Oops(total)
        return total

    def note_order(self):
        """Log the order in which the chain's return has released its objects."""
        if not self._raises:  # Otherwise the traceback releases them.
            self._run.log.append(f"released in the order {[n for n in self._ended_in_window() if n > 0]}")

    def note_survivors(self):
        self._run.log.append(f"never released {sorted(set(self._made) - set(self._ended))}")

    def _ended_in_window(self):
        return [n for n in self._ended if abs(n) < self._run.window]


class Run:
    """One run of one program, in one mode."""

    def __init__(self, code, mode):
        self.filename, self.log, self.objects, self.too_many_frames = code.co_filename, [], 0, None
        self._is_plain = mode == "plain"
        names = {"__name__": "program", "optimise": partial(decorate, mode)}
        names["protect"] = names["optimise"] if self._is_plain else stacksafe
        names |= {tool.__name__: tool for tool in (Box, Cyclic, Large, Pause, array, partial, sharing, yielding)}
        exec(code, names)
        self.window, self.promises_constant_stack = names["WINDOW"], names["CONSTANT_STACK"]
        # Objects on a cycle end when the collector runs, and so in its order.
        self._is_ordered = not {"Cyclic", "append"} & names_in(code)
        for start in names["STARTS"]:
            self._start(names["TABLE"][0], **start)

    def _start(self, function, lengths, under, raises):
        """Run a chain of each length, `under` other frames. Those that suspend take turns."""
        chains = [Chain(self, raises) for _ in lengths]
        limit = _USUAL_LIMIT if max(lengths) > _USUAL_LIMIT else _LOW_LIMIT
        with _recursion_limit(_PLAIN_LIMIT if self._is_plain else limit):
            turns = [partial(function, length, chain, 0, None) for length, chain in zip(lengths, chains, strict=True)]
            while turns:
                turns += self._take_turn(turns.pop(0), under)
        if self._is_ordered:
            for chain in chains:
                chain.note_order()
        gc.collect()
        for chain in chains:
            chain.note_survivors()

    def _take_turn(self, turn, under):
        """Start or resume a chain, and return its next turn, if it has one, in a list."""
        if under:
            return self._take_turn(turn, under - 1)
        try:
            result = turn()
        except (StopIteration, Oops) as end:
            self.log.append(f"ended by {end!r}")
            return []
        if type(result) in (GeneratorType, CoroutineType):
            return [partial(result.send, None)]
        self.log.append(f"gave {result}")
        return [turn] if turn.args == (None,) else []


@contextmanager
def _recursion_limit(limit):
    previous = sys.getrecursionlimit()
    sys.setrecursionlimit(limit)
    try:
        yield
    finally:
        sys.setrecursionlimit(previous)


def compare(code, modes):
    """Raise a `Difference`, or return counts of what ran. Only the modes' backends matter."""
    with collector_off(), warnings.catch_warnings(action="ignore"):
        try:
            plain = Run(code, "plain")
        except RecursionError:  # CPython 3.12 has a limit of its own on calls through C.
            return Counter({"long programs too deep to run plain": 1})
        for backend in BACKENDS:
            if any(backend in mode for mode in modes):
                _compare_run(code, backend, plain)
    return Counter({"long programs": 1, "objects left behind in long chains": plain.objects})


def _compare_run(code, backend, plain):
    try:
        run = Run(code, backend)
    except RecursionError as error:
        raise Difference(backend, "stack grows", repr(error)) from None
    if run.promises_constant_stack and run.too_many_frames:
        raise Difference(backend, "stack grows", f"to {run.too_many_frames} frames")
    compare_logs(backend, plain.log, run.log)
