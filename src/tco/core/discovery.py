"""Finding the Python functions that an object, a class or a module holds. This runs none of the user's code."""

from __future__ import annotations

import gc
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FrameType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from tco.core.flags import CO_OPTIMIZED
from tco.core.frames import frames_from
from tco.core.functions import nested_in, with_code
from tco.core.marks import origin_of
from tco.core.verdicts import TailCallWarning

_UNSHARED = 3
"""The reference count of a function with one holder: its reference, a variable's and an argument's."""
_LEAST_MARK = 1 << 30
"""Without the GIL, a reference count may be a huge mark instead."""
_MAKING_A_FUNCTION = "MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE", "EXTENDED_ARG"
_HOLDERS = {
    (MethodType, staticmethod, classmethod): ("__func__",),
    (property,): ("fget", "fset", "fdel"),
    (partial,): ("func",),
}


def functions_in(target: object) -> list[FunctionType]:
    """The Python functions that a callable or descriptor is or wraps, from the outside in."""
    found: list[FunctionType] = []
    seen, waiting = set(), [target]
    while waiting:
        holder = waiting.pop()
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        kind = type(holder)
        marks = ("__get__", "__call__") if holder is target and not issubclass(kind, type) else ("__get__",)
        if type(holder) is FunctionType:
            found.append(holder)
        waiting += (
            getattr(holder, name) for kinds, names in _HOLDERS.items() if issubclass(kind, kinds) for name in names
        )
        if type(holder) is FunctionType and "dispatch" in vars(holder):  # From `functools.singledispatch`.
            waiting += getattr(vars(holder).get("registry"), "values", tuple)()
        if callable(holder) and "__wrapped__" in _attributes(holder):
            waiting.append(_attributes(holder)["__wrapped__"])
        elif kind is not FunctionType and any(name in vars(base) for base in kind.__mro__ for name in marks):
            waiting += filter(callable, _attributes(holder).values())  # Such as `cached_property`, or a memoiser.
    return found


def functions_of_class(owner: type) -> Iterator[FunctionType]:
    """The functions of a class, and of the classes that are defined in it."""
    for name, member in list(vars(owner).items()):
        if not issubclass(type(member), type):
            yield from functions_in(member)
        elif member.__qualname__ == f"{owner.__qualname__}.{name}":
            yield from functions_of_class(member)


def is_generated_method(function: FunctionType) -> bool:
    """Whether `dataclasses` wrote a function."""
    return function.__code__.co_qualname.startswith("__create_fn__.")


def rewrite_modules(modules: list[ModuleType], new_code: Callable[[FunctionType], CodeType]) -> list[FunctionType]:
    """Give new code to every function that was defined in some modules, wherever it is kept now. Return them."""
    namespaces = {id(vars(module)): vars(module) for module in modules}
    for namespace in namespaces.values():
        for name in [name for name, value in list(namespace.items()) if type(value) is FunctionType]:
            if _is_defined_in(namespaces, namespace.get(name)):
                replace_if_unshared(namespace, name, new_code)
    found = {function for function in gc.get_objects() if type(function) is FunctionType}
    if gc.get_freeze_count():  # The collector doesn't list what `gc.freeze` has hidden.
        for namespace in namespaces.values():
            for value in list(namespace.values()):
                found.update(functions_of_class(value) if issubclass(type(value), type) else functions_in(value))
    own = [function for function in found if _is_defined_in(namespaces, function)]
    for function in own:
        if (code := new_code(function)) is not function.__code__:
            function.__code__ = code
    return own


def replace_if_unshared(holder: dict[str, Any], name: str, new_code: Callable[[FunctionType], CodeType]) -> None:
    """Replace a function by a copy with new code, if nothing but `holder` has it and so could tell.

    From 3.13, calls to a function whose code was assigned to are never specialised again.
    """
    function = holder.get(name)
    if type(function) is not FunctionType or origin_of(function.__code__) or weakref.getweakrefcount(function):
        return
    if _UNSHARED < sys.getrefcount(function) < _LEAST_MARK:  # This only saves making the copy.
        return
    code = new_code(function)
    if code is not function.__code__:
        original = weakref.ref(function)
        holder[name] = with_code(function, code, function.__closure__ or ())
        del function
        holder[name] = original() or holder[name]


def warn_if_unfinished(module: ModuleType, decorator: str, stacklevel: int) -> None:
    """Warn if a module, or one under it, is still running and has yet to define a function, which would be left out.

    `stacklevel` is what the caller would give to `warnings.warn`.
    """
    prefix = f"{module.__name__}."
    for frame in frames_from(sys._getframe()):
        namespace = frame.f_globals
        is_covered = namespace is vars(module) or str(namespace.get("__name__")).startswith(prefix)
        if is_covered and frame.f_code.co_name == "<module>" and (later := _next_definition(frame)):
            warnings.warn(
                f"{decorator}({module.__name__}) is called before `{later.co_qualname}` is defined, at "
                f"{later.co_filename}:{later.co_firstlineno}, and so doesn't cover it: call it after the definitions",
                TailCallWarning,
                stacklevel=stacklevel + 1,
            )
            return


def _next_definition(frame: FrameType) -> CodeType | None:
    """The first function after a module's running statement that is not rewritten already, and that gets a name."""
    import dis

    ahead = [instruction for instruction in dis.get_instructions(frame.f_code) if instruction.offset > frame.f_lasti]
    for index, load in enumerate(ahead):
        if type(load.argval) is not CodeType or load.argval.co_firstlineno < frame.f_lineno:
            continue
        use = next(later for later in ahead[index + 1 :] if later.opname not in _MAKING_A_FUNCTION)
        if load.argval.co_name == "<lambda>" and use.opname.startswith("STORE") and not origin_of(load.argval):
            return load.argval
        if found := _first_plain_def(load.argval):
            return found
    return None


def _first_plain_def(code: CodeType) -> CodeType | None:
    """The code itself if it is a `def`'s, or else the first `def` in it, as in a class. None if that is rewritten."""
    if origin_of(code):
        return None
    if code.co_flags & CO_OPTIMIZED and not code.co_name.startswith(("<", "__annotate__")):
        return code
    return next(filter(None, map(_first_plain_def, nested_in(code))), None)


def _is_defined_in(namespaces: dict[int, Any], value: object) -> bool:
    """Whether a value is a function that one of some modules has defined.

    Without the GIL, the function that ran a class's body lingers until a collection. It is none of the module's.
    """
    if type(value) is not FunctionType or id(value.__globals__) not in namespaces:
        return False
    origin = origin_of(value.__code__)
    return bool(value.__code__.co_flags & CO_OPTIMIZED) and not (origin and origin.is_private)


def _attributes(holder: object) -> Any:
    """An object's own `__dict__`, or an empty one for a proxy that would answer with code of its own."""
    descriptor = next((vars(base)["__dict__"] for base in type(holder).__mro__ if "__dict__" in vars(base)), None)
    return descriptor.__get__(holder) if isinstance(descriptor, GetSetDescriptorType | MemberDescriptorType) else {}
