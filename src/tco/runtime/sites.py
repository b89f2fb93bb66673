"""The decision at a tail call: does the object that it has reached get an ordinary call, or a step of the loop?"""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

from tco.calls import Refusal, Shape
from tco.runtime.caches import ByCode, keep_until_collection
from tco.runtime.partners import TailGraph, came_round_to, plan_of, user_frames
from tco.runtime.plans import KIND, Options, Plan
from tco.runtime.steps import Step, step_for

_LONGEST_WAIT = 16  # Calls between two looks at a callee that may yet turn out to be on a cycle.


class Site:
    """One tail call in rewritten code, where it is a constant.

    That code first looks in `functions`, or with a bound method's function in `methods`. A `Step` there takes the
    arguments as they stand, None means an ordinary call, and anything else is for `resolve`.
    """

    __slots__ = ("_arity", "_caller", "_history", "_kind", "_met", "_options", "_shape", "functions", "methods")

    def __init__(self, caller: CodeType, options: Options, history: int, shape: Shape | None) -> None:
        self._caller, self._options, self._history, self._shape = caller, options, history, shape
        self._kind = caller.co_flags & KIND
        self._arity = shape.positional if shape and not shape.keywords else -3
        self._met: ByCode[Plan | _Stranger] = ByCode()
        self.functions: dict[FunctionType, Step | None] = {}
        self.methods: dict[FunctionType, Step | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Site, (self._caller, self._options, self._history, self._shape)

    def resolve(self, callee: Any) -> tuple[Step, Callable[..., tuple[Any, ...]] | None] | None:
        """None for an ordinary call. Otherwise the step, and what to call in the callee's place for its parameters.

        That is None where they are just the arguments. `callee` must be a Python function or a bound method.
        """
        bound = type(callee) is MethodType
        function = callee.__func__ if bound else callee
        if bound and type(function) is not FunctionType:
            return None
        code = function.__code__
        constants = code.co_consts
        plan = constants[-1] if constants else None
        cache = self.methods if bound else self.functions
        try:
            if not isinstance(plan, Plan):
                plan = self._partner(function, code, cache)
                if plan is None:
                    return None
            # A callee with `history` starts a loop that records, and its calls stay in that one.
            elif not code.co_flags & KIND == plan.kind == self._kind or (plan.options.history and not self._history):
                _keep_ordinary(cache, function)
                return None
            step = step_for(function, plan, self._history)
        except (Refusal, RecursionError):  # Close to the limit, an ordinary call may still fit.
            return None

        if plan.arity == self._arity + bound:
            if step.checked is not None and not self._history:
                keep_until_collection(cache, function, step)
            if not bound:
                return step, None
        binder = plan.binder.like(function)
        return step, MethodType(binder, callee.__self__) if bound else binder

    def _partner(self, function: FunctionType, code: CodeType, cache: dict[FunctionType, Step | None]) -> Plan | None:
        """The plan for an undecorated function, if it is the caller's original or on a cycle of tail calls with it."""
        met = self._met.get(code) or self._met.set(code, _Stranger())
        if not isinstance(met, _Stranger):
            return met
        if met.wait:
            met.wait -= 1
            return None
        met.wait, met.looks = min(met.looks, _LONGEST_WAIT), met.looks + 1
        is_near = code.co_flags & KIND == self._kind and function.__globals__ is next(user_frames()).f_globals
        plan = plan_of(function, self._options) if is_near else None
        if plan is None or not plan.tail_calls:
            _keep_ordinary(cache, function)
            return None
        if (
            plan.code == self._caller
            or (met.looks.bit_count() == 1 and TailGraph(function, self._options).reaches(self._caller))
            or came_round_to(function, self._options)
        ):
            self._met.set(code, plan)
            return plan
        return None


class _Stranger:
    """An undecorated callee that is not known to be on a cycle."""

    wait = 0
    looks = 0


def _keep_ordinary(cache: dict[FunctionType, Step | None], function: FunctionType) -> None:
    if "<" not in function.__code__.co_qualname:  # A closure must be freed as soon as it would be anyway.
        keep_until_collection(cache, function, None)
