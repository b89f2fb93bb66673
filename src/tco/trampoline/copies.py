"""The private copy of a generator function, which runs in its place for as long as the function stays as it was."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, NoneType
from typing import Any

from tco.core.functions import FunctionMaker
from tco.core.marks import origin_of
from tco.core.verdicts import Refusal

_MAKERS: dict[int, FunctionMaker | None] = {}  # By the id of a live code object.


class QuickBody:
    """A `copy` of `function` with `shortcuts`, and what it was made from, which each call compares with `function`."""

    __slots__ = ("arity", "code", "copy", "defaults", "function", "kwdefaults")

    def __init__(self, function: FunctionType, copy: FunctionType) -> None:
        self.function, self.copy = function, copy
        self.code, self.defaults, self.kwdefaults = function.__code__, function.__defaults__, function.__kwdefaults__
        self.arity = None if self.code.co_kwonlyargcount else self.code.co_argcount
        """A call with this many positional arguments uses no default."""

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled as None, which leaves the function itself to run."""
        return NoneType, ()


def quick_body(function: Callable[..., Any], describer: CodeType) -> QuickBody | None:
    """None where there can be no copy. `describer` is the code of what `@trampolined` returns."""
    if type(function) is not FunctionType or origin_of(code := function.__code__):
        return None
    if os.environ.get("TCO_BACKEND") in ("off", "ast"):
        return None
    if id(code) not in _MAKERS:
        _MAKERS[id(code)] = _maker(code, describer)
        weakref.finalize(code, _MAKERS.pop, id(code), None).atexit = False
    maker = _MAKERS[id(code)]
    return QuickBody(function, maker.like(function, function.__closure__ or ())) if maker else None


def _maker(code: CodeType, describer: CodeType) -> FunctionMaker | None:
    try:
        from tco.trampoline.shortcuts import with_shortcuts
    except Exception:  # On a new interpreter, the `bytecode` library may fail in any way.
        return None
    try:
        return FunctionMaker(with_shortcuts(code, describer))
    except Refusal:
        return None
