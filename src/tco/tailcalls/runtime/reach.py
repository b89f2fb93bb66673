"""How many undecorated frames a call may put on the stack before its chain is back in a decorated function.

Undecorated functions don't count their open calls. Where they could loop among themselves they would fill the stack
unseen, so a site that may reach such a loop always looks for a private copy. The answer comes from names and arity
alone, and is "any number" when unsure.
"""

from __future__ import annotations

from types import CellType, CodeType, FrameType, FunctionType

from tco.analysis.leftovers import TailCall
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS, KIND
from tco.core.resolution import is_class_or_built_in, looks_built_in, resolve_callee
from tco.core.verdicts import Shape
from tco.tailcalls.runtime.dispatchers import is_dispatcher
from tco.tailcalls.runtime.module_code import is_named, module_code
from tco.tailcalls.runtime.plans import Plan, Setting, is_decorated

_MOST_UNCOUNTED = 5
"""With more than this, so few calls could be ordinary that it is no use to count them."""


def uncounted_frames(
    site: TailCall, frame: FrameType, setting: Setting, callee: FunctionType | None = None
) -> int | None:
    """The most uncounted frames that may follow a call which a frame is about to make, or None for any number.

    The call's `callee` may be known.
    """
    search = _Search(frame, setting)
    if not search.module.is_whole or is_dispatcher(callee):
        return None
    frames = search.frames_from([callee.__code__] if callee else search.candidates(site), 0)
    return frames if frames <= _MOST_UNCOUNTED else None


class _Search:
    """A walk along the tail calls that a module's undecorated functions may make to each other."""

    def __init__(self, frame: FrameType, setting: Setting) -> None:
        self.module, self._namespace, self._options = module_code(frame), frame.f_globals, setting.options
        self._undecorated = [code for code in self.module.undecorated() if code.co_flags & KIND == setting.kind]
        self._frames: dict[int, int] = {}

    def frames_from(self, codes: list[CodeType] | None, depth: int) -> int:
        """The longest run of functions that starts with one of these, which may be any if they are None.

        A function that makes no tail call to Python code ends its chain, and isn't counted. The search gives up past
        `_MOST_UNCOUNTED`, which it reaches on any cycle.
        """
        if codes is None or (codes and depth > _MOST_UNCOUNTED):
            return _MOST_UNCOUNTED + 1
        longest = 0
        for code in codes:
            if id(code) not in self._frames:
                self._frames[id(code)] = self._frames_through(code, depth)
            longest = max(longest, self._frames[id(code)])
            if longest > _MOST_UNCOUNTED:
                break
        return longest

    def candidates(self, site: TailCall) -> list[CodeType] | None:
        """The undecorated functions that a call may reach, if its callee is no global's name."""
        attribute = site.call.callee.attribute
        if attribute and self.module.has_only_methods_named(attribute, self._namespace):
            return [code for code in self._undecorated if is_named(code, attribute)]
        if self.module.has_dispatchers:
            return None
        return [code for code in self._undecorated if _could_take(code, site.shape)]

    def _frames_through(self, code: CodeType, depth: int) -> int:
        plan, longest = self._options.plan_for(code), 0
        if not plan:
            return 0
        for site in plan.tail_calls:
            if self._may_reach_python(plan, site):
                longest = max(longest, 1 + self.frames_from(self._callees(plan, site), depth + 1))
            if longest > _MOST_UNCOUNTED:
                break
        return longest

    def _may_reach_python(self, plan: Plan, site: TailCall) -> bool:
        callee = site.call.callee
        if callee.attribute and looks_built_in(callee) and not self.module.has_function_named(callee.attribute):
            return False
        found = self._resolved(plan, site)
        return not found or any(type(value) is FunctionType for value in found)

    def _callees(self, plan: Plan, site: TailCall) -> list[CodeType] | None:
        found = self._resolved(plan, site) if site.call.callee.variable else []
        if not found:
            return self.candidates(site)
        if any(map(is_dispatcher, found)):
            return None
        # Nothing guards the name here, and other code may yet bind it to a function that loops by itself.
        looping = [code for code in self._undecorated if _could_take(code, site.shape) and self._calls_itself(code)]
        functions = [value for value in found if type(value) is FunctionType and not is_decorated(value)]
        return looping + [function.__code__ for function in functions if function.__globals__ is self._namespace]

    def _calls_itself(self, code: CodeType) -> bool:
        plan = self._options.plan_for(code) if code.co_name in code.co_names else None
        return bool(plan and any(site.call.callee.variable == code.co_name for site in plan.tail_calls))

    def _resolved(self, plan: Plan, site: TailCall) -> list[object]:
        """What a callee means now, if names alone lead to a function or a class."""
        callee = site.call.callee
        if callee.root in ("self", "cls") or not all(isinstance(step, str) for step in callee.steps):
            return []
        if callee.root and self.module.rebinds_global(callee.root):
            return []
        closure = tuple(CellType() for _ in plan.code.co_freevars)
        found = resolve_callee(FunctionType(plan.code, self._namespace, closure=closure), callee)
        return found if all(type(value) is FunctionType or is_class_or_built_in(value) for value in found) else []


def _could_take(code: CodeType, shape: Shape | None) -> bool:
    """Whether a function has room for a call's arguments. A receiver, defaults or a `partial` may fill the rest."""
    if code.co_name.startswith("__") and code.co_name.endswith("__") and code.co_name != "__call__":
        return False  # Python calls these, and not through a tail call.
    if not shape or code.co_flags & (CO_VARARGS | CO_VARKEYWORDS):
        return True
    return shape.positional <= code.co_argcount and {*shape.keywords} <= {*code.co_varnames}
