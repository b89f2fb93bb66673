"""What a type says about its objects: how to tell their size, and whether a program can see them end."""

from __future__ import annotations

import builtins
import io
import sys
import types
from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import partial
from types import (
    BuiltinFunctionType,
    CodeType,
    GeneratorType,
    GetSetDescriptorType,
    MethodDescriptorType,
    ModuleType,
)
from typing import Any, NamedTuple

from tco.core.memo import ByIdentity
from tco.core.resolution import class_namespaces

_HOLD_NOTHING = (type(None), bool, int, float, complex, str, bytes, bytearray, range, CodeType)
_IN_MEMORY_FILES = (io.BytesIO, io.StringIO)
_WITH_HIDDEN_BUFFERS = {"zlib", "_bz2", "_lzma", "compression", "_zstd", "_ssl", "pyexpat"}
"""The standard library's modules whose types don't count their data in their size."""
_FOREIGN_BUFFERS = {"_CData", "_CDataBase"}  # The base classes of ctypes and cffi, which exist to have addresses.
_IMMUTABLE_TYPE, _HEAP_TYPE, _BASE_TYPE, _HAS_GC = 1 << 8, 1 << 9, 1 << 10, 1 << 14


class Ending(Enum):
    """What happens when an object is freed."""

    NOTHING = auto()
    """It holds nothing, or only the collector can free it."""
    RELEASES = auto()
    """It lets go of what it holds."""
    VISIBLE = auto()
    """It runs a finaliser, closes a descriptor, or frees memory that C code may be using."""
    RESUMES = auto()
    """It is a generator, which runs any handler that is in force."""


class Kind(NamedTuple):
    ending: Ending
    measure: Callable[[Any], int] | None
    """Gives an object's own size in bytes. It is None for an opaque one, such as an image or a persistent map."""
    base_of: Callable[[Any], object] | None = None
    """For an array that may be a view, gives the one that has the data, which the collector is not told of."""
    is_slow_to_measure: bool = False
    """Whether that takes time in proportion to the size, so that it is worth doing only for one that may go."""


_kinds: ByIdentity[Kind] = ByIdentity()


def kind_of(value: object) -> Kind:
    return _kinds.get(type(value)) or _kinds.set(type(value), _describe(type(value)))


def has_visible_end(value: Any, kind: Kind) -> bool:
    """Whether a program could tell that an object was freed, other than by a weak reference or its `id`."""
    if kind.ending is not Ending.RESUMES:
        return kind.ending is Ending.VISIBLE
    # From 3.12, each generator has one entry in its exception table. `try` and `with` take at least two.
    entries = sum(byte >> 7 for byte in value.gi_code.co_exceptiontable)
    return bool(value.gi_suspended) and (entries > 1 or value.gi_yieldfrom is not None)


def _describe(cls: type) -> Kind:
    bases = _type_attribute(cls, "__mro__")
    in_c = [(base, names) for base, names in zip(bases, class_namespaces(cls), strict=True) if _is_in_c(base, names)]
    in_c_namespaces = [names for _, names in in_c]
    measures = [names["__sizeof__"] for names in in_c_namespaces if "__sizeof__" in names]
    measure = next(method for method in measures if type(method) is MethodDescriptorType)
    ending = _ending_of(cls, in_c_namespaces)
    modules = {_package_of(base) for base, _ in in_c}
    if issubclass(cls, io.StringIO):
        return Kind(ending, _size_of_text, is_slow_to_measure=True)
    if "mmap" in modules:
        return Kind(ending, partial(_size_of_mapping, sys.modules["mmap"].mmap))
    if modules <= sys.stdlib_module_names - _WITH_HIDDEN_BUFFERS:
        return Kind(ending, measure)
    base = next((names["base"] for names in in_c_namespaces if "base" in names), None)
    if measure is object.__sizeof__:
        is_tensor = any("__dlpack__" in names for names in class_namespaces(cls))
        return Kind(ending, _any_size if is_tensor or modules & _WITH_HIDDEN_BUFFERS else None)
    return Kind(ending, measure, base.__get__ if type(base) is GetSetDescriptorType else None)


def _ending_of(cls: type, in_c_namespaces: list[Mapping[str, Any]]) -> Ending:
    if any(cls is plain for plain in _HOLD_NOTHING) or issubclass(cls, type | ModuleType):
        return Ending.NOTHING
    if cls is GeneratorType:
        return Ending.RESUMES
    if any(cls is file for file in _IN_MEMORY_FILES):
        return Ending.RELEASES
    has_finaliser = any("__del__" in names for names in class_namespaces(cls))
    has_descriptor = any("fileno" in names for names in in_c_namespaces)
    names = {_type_attribute(base, "__name__") for base in _type_attribute(cls, "__mro__")}
    return Ending.VISIBLE if has_finaliser or has_descriptor or names & _FOREIGN_BUFFERS else Ending.RELEASES


def _is_in_c(cls: type, namespace: Mapping[str, Any]) -> bool:
    """Whether a class may keep data of its own outside Python objects. A `class` statement makes none of these."""
    flags = _type_attribute(cls, "__flags__") & (_IMMUTABLE_TYPE | _HEAP_TYPE | _BASE_TYPE)
    return flags != _HEAP_TYPE | _BASE_TYPE or type(namespace.get("__new__")) is BuiltinFunctionType


def _package_of(cls: type) -> str:
    """The top of the name of a class's module, or nothing where that isn't told."""
    is_on_heap = _type_attribute(cls, "__flags__") & _HEAP_TYPE
    module = class_namespaces(cls)[0].get("__module__") if is_on_heap else _type_attribute(cls, "__module__")
    is_nameless = module == "builtins" and not _is_built_in(cls)  # As some extensions' classes are.
    return module.partition(".")[0] if type(module) is str and not is_nameless else ""


def _is_built_in(cls: type) -> bool:
    """The interpreter's types that no module names are iterators, views and the like, which the collector knows."""
    name, flags = _type_attribute(cls, "__name__"), _type_attribute(cls, "__flags__")
    is_named = any(cls is value for module in (builtins, types) for value in [*vars(module).values()])
    return is_named or name.endswith("iterator") or flags & (_HEAP_TYPE | _HAS_GC) == _HAS_GC


def _any_size(value: object) -> int:
    """For an object that may have taken much memory in no time: on a GPU, or without touching it."""
    return sys.maxsize


def _size_of_text(file: io.StringIO) -> int:
    """It takes up to four bytes for each character."""
    return 0 if vars(io.StringIO)["closed"].__get__(file) else 4 * len(io.StringIO.getvalue(file))


def _size_of_mapping(mmap: Any, mapping: object) -> int:
    return 0 if mmap.closed.__get__(mapping) else int(mmap.__len__(mapping))


def _type_attribute(cls: type, name: str) -> Any:
    """An attribute that every class has, whatever its metaclass would answer."""
    return vars(type)[name].__get__(cls)
