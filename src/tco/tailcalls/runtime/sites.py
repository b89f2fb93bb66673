"""The decision at a tail call: does the object that it has reached get an ordinary call, or a step of the loop?"""

from __future__ import annotations

from collections.abc import Callable
from itertools import cycle
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, Literal

from tco.core.flags import KIND
from tco.core.memo import ByCode, once
from tco.core.resolution import is_class_or_built_in
from tco.core.verdicts import Refusal, Shape
from tco.tailcalls.runtime.caches import keep_until_collection, set_until_collection
from tco.tailcalls.runtime.partners import TailGraph, last_round, leads_nowhere, plan_of, user_frames
from tco.tailcalls.runtime.plans import Options, Plan
from tco.tailcalls.runtime.steps import Step, shared_step, step_for

# A callee may be on a cycle that only the stack shows. A site looks there at its first calls, and then now and again.
_EAGER_LOOKS = 16
_PAUSES = cycle(range(24, 56))  # Of varying length, so that no loop can keep in step with them.
_calls_until_look = 0


class Site:
    """One tail call in rewritten code, where it is a constant.

    That code may look in these caches first, and calls `resolve` for what it doesn't find. In each dict, a `Step` takes
    the arguments as they stand, and None means an ordinary call.
    """

    def __init__(self, caller: CodeType, options: Options, history: int, shape: Shape | None, shares: bool = False):
        """`shares` says that the code can look in `closures`."""
        self._given = caller, options, history, shape, shares
        self._history = history
        self._kind = caller.co_flags & KIND
        self._arity = shape.positional if shape and not shape.keywords else -3
        self.takes_arguments_as_they_stand = self._arity >= 0
        self.shares = shares and self.takes_arguments_as_they_stand
        self._met: ByCode[Plan | Literal[False]] = once(caller, Site, ByCode)
        """For each undecorated callee with tail calls, its plan if it is known to be on a cycle with the caller."""
        self._looks = 0
        self.ordinary: object = None
        """The last callee, or method's function, that got an ordinary call. False if that one mustn't be kept."""
        self.method: object = None
        """The same for a method, as a method load leaves it."""
        self.functions: dict[FunctionType, Step | None] = {}
        self.methods: dict[FunctionType, Step | None] = {}
        """By a bound method's function."""
        self.closures: dict[int, Step | None] = {}
        """By the `id` of a function's code. These are shared steps, so their `globals` must be the function's too."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Site, self._given

    def resolve(self, callee: Any) -> tuple[Step, Callable[..., tuple[Any, ...]] | None] | None:
        """None for an ordinary call. Otherwise the step, and what to call in the callee's place for its parameters.

        That is None where they are just the arguments.
        """
        bound = type(callee) is MethodType
        function = callee.__func__ if bound else callee
        if type(function) is not FunctionType:
            if self.ordinary is None:
                set_until_collection(self, "ordinary", is_class_or_built_in(function) and function)
                set_until_collection(self, "method", _built_in_method(function))
            return None
        code = function.__code__
        constants = code.co_consts
        plan = constants[-1] if constants else None
        cache = self.methods if bound else self.functions
        try:
            if not isinstance(plan, Plan):
                plan = self._met.get(code) or self._partner(function, code, cache)
                if plan is None:
                    return None
            # A callee with `history` starts a loop that records, and its calls stay in that one.
            elif not code.co_flags & KIND == plan.kind == self._kind or (plan.options.history and not self._history):
                self._keep_ordinary(function, cache, is_global=False)
                return None
            is_repeat = plan.lone_step is not None
            step = step_for(function, plan, self._history)
            if plan.arity == self._arity + bound and not self._history:
                if step.checked is not None:
                    keep_until_collection(cache, function, step)
                elif is_repeat and plan.shares and self.shares and not bound and id(code) not in self.closures:
                    self._share(function, plan)
        except (Refusal, RecursionError, ImportError):  # An ordinary call may still work at the limit, or at shutdown.
            return None

        if plan.arity == self._arity and not bound:
            return step, None
        binder = plan.binder.like(function)
        return step, MethodType(binder, callee.__self__) if bound else binder

    def _partner(self, function: FunctionType, code: CodeType, cache: dict[FunctionType, Step | None]) -> Plan | None:
        """The plan for an undecorated function, if it is the caller's original or on a cycle of tail calls with it."""
        global _calls_until_look
        if self._met.get(code) is None:
            return self._meet(function, code, cache)
        if _calls_until_look > 0 and self._looks >= _EAGER_LOOKS:
            _calls_until_look -= 1
            return None
        passed = last_round(*self._given[:2])
        for other, plan in passed:
            self._met.set(other, plan)
        self._looks, _calls_until_look = (0, 0) if passed else (self._looks + 1, next(_PAUSES))
        return self._met.get(code) or None

    def _meet(self, function: FunctionType, code: CodeType, cache: dict[FunctionType, Step | None]) -> Plan | None:
        if cache.get(function, False) is None or id(code) in self.closures:
            return None
        caller, options, *_ = self._given
        home = next(user_frames()).f_globals
        is_near = code.co_flags & KIND == self._kind and function.__globals__ is home
        plan = plan_of(function, options) if is_near else None
        if plan is None or leads_nowhere(function, plan):
            self._keep_ordinary(function, cache, is_global=dict.get(home, function.__name__) is function)
            return None
        if plan.code != caller and caller not in plan.cycle:
            graph = TailGraph(function, options)
            if not graph.reaches(caller):
                self._met.set(code, False)
                return None
            graph.inform_plans()
        self._met.set(code, plan)
        return plan

    def _share(self, function: FunctionType, plan: Plan) -> None:
        if step := shared_step(function, plan):
            keep_until_collection(self.closures, _Identity(function.__code__), step)

    def _keep_ordinary(self, function: FunctionType, cache: dict[FunctionType, Step | None], is_global: bool) -> None:
        if is_global or "<" not in function.__code__.co_qualname:
            keep_until_collection(cache, function, None)
            if self.ordinary is not function:
                set_until_collection(self, "ordinary", function)
                set_until_collection(self, "method", function if cache is self.methods else None)
        elif id(function.__code__) not in self.closures:  # A closure must be freed as soon as it would be anyway.
            keep_until_collection(self.closures, _Identity(function.__code__), None)


def _built_in_method(callee: object) -> MethodDescriptorType | None:
    if type(callee) is not BuiltinFunctionType:
        return None
    inherited = (vars(base).get(callee.__name__) for base in type(callee.__self__).__mro__)
    return next((each for each in inherited if type(each) is MethodDescriptorType), None)


class _Identity(int):
    """The `id` of an object, which it keeps alive so that no other can have that `id`."""

    held: object

    def __new__(cls, held: object) -> _Identity:
        identity = super().__new__(cls, id(held))
        identity.held = held
        return identity
