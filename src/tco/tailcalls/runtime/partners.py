"""Which functions get a private copy, and which of those may lose their callers.

A chain runs through copies of decorated functions, and of the undecorated ones of its module that make tail calls.
The stack may unwind under a decorated one at any time. An undecorated one finds its caller in place until it is known
to be a *partner*: a function on a cycle of tail calls.
"""

from __future__ import annotations

from types import FrameType, FunctionType
from typing import Any

from tco.core.callees import Callee
from tco.core.flags import KIND
from tco.core.frames import frames_from
from tco.core.log import debug
from tco.core.marks import origin_of
from tco.core.resolution import is_class_or_built_in, resolve_callee
from tco.tailcalls.runtime.call_graph import CallGraph
from tco.tailcalls.runtime.dispatchers import is_dispatcher, is_home_of_dispatchers
from tco.tailcalls.runtime.plans import CopyMark, Plan, Setting, is_decorated

_MOST_WAITING = 36
"""So many copies in a row are taken for a cycle that is too long to have come round."""


def plan_for_copy(function: FunctionType, home: dict[str, Any], setting: Setting) -> Plan | None:
    """The plan of a function's copy, for a caller whose globals are `home`. None means an ordinary call."""
    code, options = function.__code__, setting.options
    # A dispatcher stands for a call in its own caller's module, whichever that was.
    is_near = function.__globals__ is home or is_home_of_dispatchers(home) or is_dispatcher(function)
    if code.co_flags & KIND != setting.kind or not (is_near or is_decorated(function)):
        return None
    plan = options.plan_for(code)
    if not plan or plan.kind != setting.kind:  # `types.coroutine` may have changed its kind.
        return None
    if plan.options.history and not options.history:  # Its entry starts a chain that records.
        return None
    if options.history and is_decorated(function):
        return plan
    return None if leads_nowhere(function, plan) else plan


def leads_nowhere(function: FunctionType, plan: Plan) -> bool:
    """Whether each tail call names a class or a built-in function. A variable that only holds one may be rebound."""
    return all(names_an_end(function, site.call.callee) for site in plan.tail_calls)


def names_an_end(function: FunctionType, callee: Callee) -> bool:
    found: list[Any] = resolve_callee(function, callee)
    return bool(found) and all(is_class_or_built_in(value) and value.__name__ == callee.name for value in found)


def is_partner(function: FunctionType, plan: Plan, caller: FrameType | None) -> bool:
    """Whether names show an undecorated function on a cycle, or the copies that wait from `caller` up do."""
    profile = plan.profile
    if profile.is_on_cycle is None:
        graph = CallGraph(function, plan.options, tail_only=True)
        on_cycles = {member for cycle in graph.cycles() for member in cycle}
        for reached in graph.edges:  # This spares each a walk of its own.
            if reached_plan := plan.options.plan_for(reached.__code__):
                reached_plan.profile.is_on_cycle = reached_plan.profile.is_on_cycle or reached in on_cycles
    if profile.is_on_cycle:
        return True
    for waiting, frame in enumerate(frames_from(caller), 1):
        mark = origin_of(frame.f_code)
        if not isinstance(mark, CopyMark):
            return False
        # By identity: at the recursion limit, `==` on code leaves 3.11 with an exception set.
        if mark.member_at(frame.f_lasti) is plan.code:
            debug("%s: a chain has come round to it, so it is a partner", plan.code.co_qualname)
            profile.is_on_cycle = True
        if profile.is_on_cycle or waiting >= _MOST_WAITING:
            return True
    return False
