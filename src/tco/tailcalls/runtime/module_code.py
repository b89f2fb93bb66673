"""The code of all of a module's functions: those that exist, and those that it may yet define."""

from __future__ import annotations

import dis
import gc
import weakref
from collections import Counter
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from tco.core.frames import frames_from
from tco.core.functions import nested_in
from tco.core.marks import origin_of, original_code
from tco.core.memo import ByIdentity, once
from tco.core.resolution import class_namespaces
from tco.tailcalls.runtime.dispatchers import may_make_dispatchers
from tco.tailcalls.runtime.plans import CopyMark, decoration_of, has_entry, is_written_function

_STORES = {"STORE_GLOBAL", "STORE_NAME", "STORE_ATTR"}


class ModuleCode:
    """The code of the module that a frame runs in. It is held weakly, since some of it leads back here."""

    def __init__(self, frame: FrameType) -> None:
        namespace = frame.f_globals
        self.size = len(namespace)
        holders = gc.get_referrers(namespace)
        existing = [held.__code__ for held in holders if type(held) is FunctionType and held.__globals__ is namespace]
        existing = [code for code in existing if not isinstance(origin_of(code), CopyMark)]
        running = [caller.f_code for caller in frames_from(frame) if caller.f_globals is namespace]
        nested = {id(code): code for code in _all_nested_in(existing + running)}
        codes = [*(nested | {id(code): code for code in existing}).values()]
        self._codes = [*map(weakref.ref, codes + running)]
        undecorated = {id(code): code for code in [*nested.values(), *existing] if not decoration_of(code)}
        for key in nested.keys() - map(id, existing):
            if has_entry(nested[key]):  # It is decorated as soon as it is defined.
                undecorated.pop(key, None)
        self._undecorated = [weakref.ref(code) for code in undecorated.values() if is_written_function(code)]
        is_interactive = namespace.get("__name__") == "__main__" and "__file__" not in namespace
        is_listed = any(original_code(code) == original_code(frame.f_code) for code in codes)
        self.is_whole = is_listed and not is_interactive
        """False if more may be typed in at any time, or if `gc.freeze` has hidden the functions."""
        names = {*namespace}.union(*(code.co_names for code in codes + running))
        self.has_dispatchers = may_make_dispatchers(names)
        constants = [constant for code in codes + running for constant in code.co_consts]
        constants += [item for constant in constants if type(constant) is tuple for item in constant]
        self._strings = {constant for constant in constants if type(constant) is str}
        self._is_only_defined: dict[str, bool] = {}

    def codes(self) -> list[CodeType]:
        return [code for reference in self._codes if (code := reference())]

    def undecorated(self) -> list[CodeType]:
        return [code for reference in self._undecorated if (code := reference())]

    def has_function_named(self, attribute: str) -> bool:
        return any(is_named(code, attribute) for code in self.codes())

    def rebinds_global(self, name: str) -> bool:
        """Whether a function assigns to a global, or the module's own statements do so more than once."""
        return any(
            stores["STORE_GLOBAL", name] or stores["STORE_NAME", name] > 1 for _, stores in self._stores_to(name)
        )

    def has_only_methods_named(self, attribute: str, namespace: dict[str, Any]) -> bool:
        """Whether the module has functions of that name, and keeps nothing else in an attribute of that name."""
        if attribute not in self._is_only_defined:
            self._is_only_defined[attribute] = self.has_function_named(attribute) and not self._may_assign(attribute)
        if not self._is_only_defined[attribute]:
            return False
        classes = [value for value in [*namespace.values()] if issubclass(type(value), type)]
        members = [names[attribute] for cls in classes if attribute in (names := class_namespaces(cls)[0])]
        functions = [member.__func__ if type(member) in (staticmethod, classmethod) else member for member in members]
        return all(type(function) is FunctionType and is_named(function.__code__, attribute) for function in functions)

    def _may_assign(self, attribute: str) -> bool:
        """Whether the code may set an attribute other than by defining a function of that name."""
        for code, stores in self._stores_to(attribute):
            definitions = [inner for inner in nested_in(code) if is_named(inner, attribute)]
            if stores["STORE_ATTR", attribute] or stores["STORE_NAME", attribute] > len(definitions):
                return True
        return attribute in self._strings  # It may go to `setattr`, as in a frozen dataclass, or be a call's keyword.

    def _stores_to(self, name: str) -> Iterator[tuple[CodeType, Counter[tuple[str, str]]]]:
        """Each code that mentions a name, with its stores."""
        for code in {id(code): original_code(code) for code in self.codes() if name in code.co_names}.values():
            yield code, once(code, _count_stores, _count_stores, code)


def _count_stores(code: CodeType) -> Counter[tuple[str, str]]:
    """Count a code's stores by instruction and name. Disassembling is slow, so the answer serves for every name."""
    return Counter((store.opname, store.argval) for store in dis.get_instructions(code) if store.opname in _STORES)


_modules: ByIdentity[ModuleCode] = ByIdentity()
"""Each module's code by that of each of its functions, so that the collector is asked once."""


def module_code(frame: FrameType) -> ModuleCode:
    module = _modules.get(frame.f_code)
    if not module or module.size != len(frame.f_globals):
        module = ModuleCode(frame)
        for code in module.codes():
            _modules.set(code, module)
    return module


def is_named(code: CodeType, attribute: str) -> bool:
    """Whether a method's code has the name of an attribute, which for a private one starts with its class's."""
    return code.co_name == attribute or (code.co_name.startswith("__") and attribute.endswith(code.co_name))


def _all_nested_in(codes: list[CodeType]) -> Iterator[CodeType]:
    waiting = codes[:]
    while waiting:
        inner = nested_in(waiting.pop())
        waiting += inner
        yield from inner
