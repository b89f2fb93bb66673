"""When an entry makes a tail call as it is written.

A frame that waits for such a call holds a token, so the token's reference count says how many are open. That needs no
handler. At most counts a call is ordinary. But a long chain counts up one by one, and so soon meets a *checkpoint*,
where it turns to private copies. Recursion of other kinds also raises the count, with many short chains, so a
checkpoint first looks at the last few frames to tell which it is.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from functools import cache
from gc import get_referents
from itertools import groupby, islice
from sys import _getframe
from types import CodeType, FrameType, FunctionType, MethodDescriptorType
from typing import Any, TypeGuard

from tco.analysis.ownership import TailCall
from tco.core.callees import Callee
from tco.core.cycles import cycles
from tco.core.discovery import functions_in
from tco.core.flags import KIND
from tco.core.frames import frames_from, is_ours, position_in, variables_of
from tco.core.marks import original_code
from tco.core.memo import ByCode
from tco.core.resolution import class_namespaces, entries_of, looks_built_in, resolve_callee, special_method
from tco.core.verdicts import Shape
from tco.tailcalls.runtime.partners import is_decorated, is_dispatcher
from tco.tailcalls.runtime.plans import Options, member_running

MOST_FRAMES = 24
"""How many frames a chain takes between checkpoints. It is what keeps a traceback short."""
MOST_SUSPENDED = 6
"""The same for generators and coroutines, where each item passes through every frame."""
_DENSE_FROM, COUNTS = 256, 1024
"""Other threads change the count too, so a chain might step over checkpoints. They get denser, and then fill it."""
_PRIME_SPACING = 7
_NARROW = 6
_MOST_DETOURS = 200
_PASSES_BEFORE_A_MOVE = 200
_SAMPLED = 1, 2, 3, 5, 10, 99
_LARGE = 100_000
"""A frame that holds this many bytes is not kept for the sake of speed."""
_MOST_WEIGHED, _ITEMS_WEIGHED = 40, 8

# Without the GIL, threads would fight over one count.
_Shared: Any = object if getattr(sys, "_is_gil_enabled", lambda: True)() else threading.local


class OpenCalls(_Shared):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        self.token, self._name = object(), name

    def __reduce__(self) -> str:
        return self._name


PLAIN_CALLS, SUSPENDED_CALLS = OpenCalls("PLAIN_CALLS"), OpenCalls("SUSPENDED_CALLS")
_NONE_OPEN = 3  # The token's holder, the variable of the frame that asks, and the argument of `getrefcount`.


def open_calls(caller: CodeType) -> OpenCalls:
    return SUSPENDED_CALLS if caller.co_flags & KIND else PLAIN_CALLS


def open_count(caller: CodeType) -> int:
    return sys.getrefcount(open_calls(caller).token)


def all_tokens() -> list[object]:
    """While this list is held, every tail call is at a checkpoint."""
    return [PLAIN_CALLS.token, SUSPENDED_CALLS.token] * COUNTS


class Checkpoints:
    """The counts at which chains are looked at. Each spacing divides the wider ones, so no chain can miss them all.

    Recursion that branches spends most of its time near one depth, so checkpoints that many short chains pass move on.

    Mutable state: `_tables`, whose lists call sites hold; `_phase`; and `_passes`, those since the last move.
    """

    def __init__(self) -> None:
        self._tables: dict[int, list[bool | None]] = {}
        self._phase = self._passes = 0

    def table(self, most_frames: int, frames_a_call: float) -> list[bool | None]:
        """For each reference count of the token, True if a call is ordinary, and None at a checkpoint."""
        spacing = next((each for each in (most_frames, 12, _NARROW) if 0 < each * frames_a_call <= most_frames), 1)
        return self._tables.get(spacing) or self._tables.setdefault(spacing, [*_ordinary_counts(spacing, self._phase)])

    def lets_pass(self, depth: int, most_frames: int, options: Options) -> bool:
        """Whether the chain that has led to the frame at `depth` is short. A sample of frames can only err to no."""
        longest = most_frames * 5 // 12
        for distance in _SAMPLED:
            if distance > longest:
                if self._phase and open_count(_getframe(depth).f_code) < MOST_FRAMES:
                    self._move_to(0)  # The first checkpoint should leave room for any ordinary chain.
                return False
            try:
                caller = _getframe(depth + distance)
            except ValueError:
                break
            known = _known_offsets(id(caller.f_code))
            is_in_chain = known[0].get(caller.f_lasti) if known else None
            if not (_may_be_in_chain(caller, options) if is_in_chain is None else is_in_chain):
                break
        self._passes += 1
        if self._passes > _PASSES_BEFORE_A_MOVE:
            self._passes = 0
            # A chain that is on its way to a checkpoint must find it there.
            callers = islice(frames_from(_getframe(depth).f_back), 2 * MOST_FRAMES)
            runs = groupby(callers, lambda each: _may_be_in_chain(each, options))
            if all(sum(1 for _ in run) < longest for is_chain, run in runs if is_chain):
                self._move_to((self._phase + _NARROW) % 24)
        return True

    def _move_to(self, phase: int) -> None:
        self._phase = phase
        for spacing, table in [*self._tables.items()]:
            table[:] = _ordinary_counts(spacing, self._phase)


CHECKPOINTS = Checkpoints()


@cache
def _ordinary_counts(spacing: int, phase: int) -> tuple[bool | None, ...]:
    spacings = [spacing] * _DENSE_FROM + [_PRIME_SPACING if spacing > 1 else 1] * (COUNTS - _DENSE_FROM - _NONE_OPEN)
    counts = [
        bool((count - phase * (count < _DENSE_FROM)) % each or count < min(each - 1, 1)) or None
        for count, each in enumerate(spacings)
    ]
    return (*counts[:1] * _NONE_OPEN, *counts)


_offsets_in_chain: ByCode[dict[int, bool]] = ByCode()
_known_offsets = _offsets_in_chain.entries.get


def _may_be_in_chain(frame: FrameType, options: Options) -> bool:
    """False if a frame certainly waits for a call that is no tail call."""
    code, offset = frame.f_code, frame.f_lasti
    known = _offsets_in_chain.get(code) or _offsets_in_chain.set(code, {})
    if offset not in known:
        plan = None if is_ours(code) else options.plan_for(member_running(code, offset))
        call = plan and plan.call_at(position_in(code, offset))
        known[offset] = not call or call.tail
    return known[offset]


def holds_much(frame: FrameType, names: list[str]) -> bool:
    """Whether some of a frame's variables, with what they own, are large. A few items stand for a container's all."""
    variables = variables_of(frame) if names else {}
    weights = {id(variables[name]): (variables[name], 1.0) for name in names if name in variables}
    reached = [*weights.values()]
    for value, weight in islice(reached, _MOST_WEIGHED):
        if not callable(value) and _size(value) < _LARGE and sys.getrefcount(value) < 12:
            held = get_referents(value)
            share = weight * max(len(held) / _ITEMS_WEIGHED, 1)
            for each in held[:_ITEMS_WEIGHED]:
                if id(each) not in weights and (len(held) <= _ITEMS_WEIGHED or sys.getrefcount(each) < 5):
                    reached.append(weights.setdefault(id(each), (each, share)))
    return sum(_size(value) * weight for value, weight in reached) > _LARGE


def _size(value: object) -> int:
    measure = special_method(type(value), "__sizeof__")
    return int(measure(value)) if type(measure) is MethodDescriptorType and not _is_class(value) else 0


class Detours:
    """The undecorated functions through which a chain may come back to decorated ones. They hold no token."""

    def __init__(self, caller: CodeType, home: dict[str, Any], options: Options) -> None:
        self._caller, self._home, self._options = caller, home, options

    def frames_a_call(self, site: TailCall, sample: object, is_global: bool) -> float:
        """How many frames one counted call can add. It is infinite if they can recur among themselves."""
        is_by_name = is_global or (type(sample) is FunctionType and sample.__name__ == site.call.callee.variable)
        if not is_by_name and not site.call.callee.attribute and any(self._forwarding_closures(site.shape)):
            return float("inf")
        firsts = [sample, *(() if is_global else self._candidates(site.call.callee, site.shape))]
        reached = [*dict.fromkeys(filter(self._is_detour, firsts))]
        roots, edges, leading_back = reached[:], {}, set()
        for function in reached:
            targets = [*self._targets(function, may_call_itself=function is sample)]
            edges[function] = [*dict.fromkeys(filter(self._is_detour, targets))]
            reached += [each for each in edges[function] if each not in reached]
            if len(reached) > len(roots) + _MOST_DETOURS:
                return float("inf")
            if any(each is None or is_decorated(each) for each in targets) or self._is_caller(function):
                leading_back.add(function)
        depths = dict.fromkeys(leading_back, 1.0)
        recurring = {each for cycle in cycles(edges, lambda each: edges.get(each, ())) for each in cycle}
        for _ in range(MOST_FRAMES + 1):
            for function in reversed(edges):
                deepest = max((depths[each] + 1 for each in edges[function] if each in depths), default=0)
                if deepest or function in depths:
                    depths[function] = float("inf") if function in recurring else max(deepest, 1)
        return 1 + max((depths.get(each, 0) for each in roots), default=0)

    def _is_caller(self, function: FunctionType) -> bool:
        return original_code(function.__code__) == self._caller

    def _is_detour(self, callee: Any) -> TypeGuard[FunctionType]:
        if type(callee) is not FunctionType or is_decorated(callee):
            return False
        is_near = callee.__globals__ is self._home or is_dispatcher(callee)
        return is_near and callee.__code__.co_flags & KIND == self._caller.co_flags & KIND

    def _targets(self, function: FunctionType, may_call_itself: bool) -> Iterator[object]:
        """What its tail calls may reach, with None for what can't be told."""
        if is_dispatcher(function):
            yield from (each for each in functions_in(function) if each is not function)
        plan = self._options.plan_for(function.__code__)
        for site in plan.tail_calls if plan else ():
            callee = site.call.callee
            found = resolve_callee(function, callee) or (callee.attribute and self._methods(callee.attribute))
            if found or looks_built_in(callee):
                yield from (None if is_dispatcher(each) else each for each in found or ())
                continue
            yield None
            if may_call_itself and not callee.attribute and site.shape == Shape(function.__code__.co_argcount):
                yield function  # As a handler in threaded code may.

    def _candidates(self, callee: Callee, shape: Shape | None) -> list[FunctionType]:
        """The module's functions that a callee may be, when it isn't the one that was sampled."""
        if callee.attribute:
            return self._methods(callee.attribute)
        given = shape.positional + len(shape.keywords) if shape else None
        return [
            each
            for each in self._functions()
            if not is_decorated(each)
            if given is None or 0 <= each.__code__.co_argcount - given <= 1 + len(each.__defaults__ or ())
        ]

    def _forwarding_closures(self, shape: Shape | None) -> Iterator[bool]:
        """For each closure that the module can make and the call could reach, whether it may call another like it."""
        codes = [each.__code__ for each in self._functions() if not is_decorated(each)]
        for code in codes:
            codes += (each for each in code.co_consts if type(each) is CodeType)
            fits = code.co_freevars and shape == Shape(code.co_argcount)
            if fits and code.co_flags & KIND == self._caller.co_flags & KIND and (plan := self._options.plan_for(code)):
                yield not plan.profile.has_entry and any(
                    each.call.callee.variable in code.co_freevars and each.shape == shape for each in plan.tail_calls
                )

    def _methods(self, name: str) -> list[FunctionType]:
        members = (class_namespaces(each)[0].get(name) for each in [*self._home.values()] if _is_class(each))
        return [*self._own_functions(members)]

    def _functions(self) -> Iterator[FunctionType]:
        for value in [*self._home.values()]:
            members = class_namespaces(value)[0].values() if _is_class(value) else [value, *entries_of(value)]
            yield from self._own_functions(members)

    def _own_functions(self, values: Any) -> Iterator[FunctionType]:
        for value in [*values]:
            function = value.__func__ if type(value) is staticmethod or type(value) is classmethod else value
            if type(function) is FunctionType and function.__globals__ is self._home:
                yield function


def _is_class(value: object) -> bool:
    return issubclass(type(value), type)
