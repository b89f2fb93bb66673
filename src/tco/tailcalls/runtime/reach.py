"""Whether a call may reach an undecorated function of its module that itself makes a tail call.

Such functions don't count their open calls, so they could fill the stack unseen, and a site that may reach one always
looks for a private copy. The answer comes from names and arity alone, and is yes when unsure.
"""

from __future__ import annotations

import dis
import gc
import weakref
from collections.abc import Iterator
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from tco.analysis.leftovers import TailCall
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS, KIND
from tco.core.frames import frames_from
from tco.core.marks import original_code
from tco.core.memo import ByCode
from tco.core.resolution import class_namespaces, looks_built_in
from tco.core.verdicts import Shape
from tco.tailcalls.runtime.conventions import Setting
from tco.tailcalls.runtime.partners import names_an_end
from tco.tailcalls.runtime.plans import decoration_of, has_entry, is_written_function

_DISPATCHERS = {"singledispatch", "singledispatchmethod", "partialmethod"}


class _Module:
    """The code of one module's functions: those that exist, and those that they or a running frame may yet define."""

    def __init__(self, frame: FrameType) -> None:
        namespace = frame.f_globals
        self.size = len(namespace)
        holders = gc.get_referrers(namespace)
        existing = [held.__code__ for held in holders if type(held) is FunctionType and held.__globals__ is namespace]
        running = [caller.f_code for caller in frames_from(frame) if caller.f_globals is namespace]
        nested = {id(code): code for code in _nested_in(existing + running)}
        codes = nested | {id(code): code for code in existing}
        # Weak, since this is reached from some of that code, through which the collector can't see.
        self._codes = [weakref.ref(code) for code in codes.values()]
        undecorated = [code for code in nested.values() if not has_entry(code)] + existing
        self._undecorated = [weakref.ref(code) for code in undecorated if not decoration_of(code)]
        self.is_whole = any(original_code(code) == original_code(frame.f_code) for code in codes.values())
        """False if the collector doesn't list the functions, as after `gc.freeze`."""
        self.names = {*namespace}.union(*(code.co_names for code in [*codes.values(), *running]))
        self.functions = {code.co_name for code in codes.values()}

    def codes(self) -> list[CodeType]:
        return [code for reference in self._codes if (code := reference())]

    def undecorated(self) -> list[CodeType]:
        return [code for reference in self._undecorated if (code := reference()) and is_written_function(code)]


_modules: ByCode[_Module] = ByCode()
"""By the code of each of its functions, so that the collector is asked once."""


def may_reach_undecorated(site: TailCall, frame: FrameType, setting: Setting) -> bool:
    """The answer for a call that is no global's name, in a frame that is about to make it."""
    namespace = frame.f_globals
    if namespace.get("__name__") == "__main__" and "__file__" not in namespace:  # More may be typed in at any time.
        return True
    module = _modules.get(frame.f_code)
    if not module or module.size != len(namespace):
        module = _Module(frame)
        for code in module.codes():
            _modules.set(code, module)
    if not module.is_whole or not module.names.isdisjoint(_DISPATCHERS):
        return True
    candidates = [code for code in module.undecorated() if code.co_flags & KIND == setting.kind]
    attribute = site.call.callee.attribute
    if attribute and _is_only_a_method(attribute, module, namespace):
        candidates = [code for code in candidates if _is_named(code, attribute)]
    else:
        candidates = [code for code in candidates if _could_take(code, site.shape)]
    return any(_leads_on(code, module, namespace, setting) for code in candidates)


def _nested_in(codes: list[CodeType]) -> Iterator[CodeType]:
    waiting = codes[:]
    while waiting:
        inner = [constant for constant in waiting.pop().co_consts if type(constant) is CodeType]
        waiting += inner
        yield from inner


def _is_named(code: CodeType, attribute: str) -> bool:
    return code.co_name == attribute or (code.co_name.startswith("__") and attribute.endswith(code.co_name))


def _is_only_a_method(attribute: str, module: _Module, namespace: dict[str, Any]) -> bool:
    """Whether the module has functions of that name, and keeps nothing else under it."""
    codes = module.codes()
    if not any(_is_named(code, attribute) for code in codes):
        return False
    for code in codes:
        if any(type(constant) is str and constant == attribute for constant in code.co_consts):  # As for `setattr`.
            return False
        instructions = dis.get_instructions(original_code(code)) if attribute in code.co_names else ()
        if any(store.opname == "STORE_ATTR" and store.argval == attribute for store in instructions):
            return False
    classes = [value for value in [*namespace.values()] if issubclass(type(value), type)]
    members = [names[attribute] for cls in classes if attribute in (names := class_namespaces(cls)[0])]
    functions = [member.__func__ if type(member) in (staticmethod, classmethod) else member for member in members]
    return all(type(function) is FunctionType and _is_named(function.__code__, attribute) for function in functions)


def _could_take(code: CodeType, shape: Shape | None) -> bool:
    """Whether a function has room for a call's arguments. A receiver, defaults or a `partial` may fill the rest."""
    if code.co_name.startswith("__") and code.co_name.endswith("__") and code.co_name != "__call__":
        return False  # Python calls these, and not through a tail call.
    if not shape or code.co_flags & (CO_VARARGS | CO_VARKEYWORDS):
        return True
    return shape.positional <= code.co_argcount and {*shape.keywords} <= {*code.co_varnames}


def _leads_on(code: CodeType, module: _Module, namespace: dict[str, Any], setting: Setting) -> bool:
    """Whether a function has a tail call that may reach another Python function."""
    plan = setting.options.plan_for(code)
    if not plan:
        return False
    function = FunctionType(plan.code, namespace, closure=tuple(CellType() for _ in plan.code.co_freevars))
    callees = [site.call.callee for site in plan.tail_calls]
    callees = [callee for callee in callees if not looks_built_in(callee) or callee.attribute in module.functions]
    return not all(names_an_end(function, callee) for callee in callees)
