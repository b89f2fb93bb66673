"""The decorators and functions from outside the project whose effect on a function is understood."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from tco.lint.names.meanings import PARTIAL, STACKSAFE, TCO, TRAMPOLINED, External
from tco.lint.source.outline import DATA, NONE, Call, Expression, Text

OURS = {
    "tco.tco": TCO,
    "tco.tailcalls.decorator.tco": TCO,
    "tco.stacksafe": STACKSAFE,
    "tco.trampolined": TRAMPOLINED,
    "tco.trampoline.trampolined": TRAMPOLINED,
    "tco.deep.install.decorator.stacksafe": STACKSAFE,
}
DESCRIBER = External("tco.Trampoline", called=True)
"""A `@trampolined` function. Calling it only makes a description, so it never recurs on the stack."""
TCO_OFF = External("tco.off", called=True)
TYPE = External("builtins.type")
SYS_MODULES = External("sys.modules")
SUPER = External("builtins.super")
STATIC_METHOD = External("builtins.staticmethod")
CLASS_METHOD = External("builtins.classmethod")
OVERLOAD = External("typing.overload")
ADD_NO_WRAPPER = {
    "builtins.staticmethod",
    "builtins.classmethod",
    "abc.abstractmethod",
    "functools.wraps",
    TCO_OFF.name,
} | {f"typing.{name}" for name in ("final", "override", "no_type_check")}
CACHES = {"functools.cache", "functools.lru_cache"}
DISPATCHERS = {"functools.singledispatch", "functools.singledispatchmethod"}
PROPERTIES = {"builtins.property", "functools.cached_property"}
EMPTY_BASES = {"builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol"}
UNDERSTOOD = {*ADD_NO_WRAPPER, *CACHES, *DISPATCHERS, *OURS, PARTIAL.name, SUPER.name, TYPE.name}
"""The library functions whose result is followed."""


def turns_tco_off(call: Call) -> bool:
    """Whether a call of `tco` has `backend="off"`."""
    return any(name == "backend" and type(value) is Text and value.pattern == "off" for name, value in call.keywords)


def configures(callee: External, arguments: Sequence[Expression]) -> bool:
    """Whether a call gives a decorator, rather than being the use of one."""
    if callee.name == "functools.lru_cache":
        return not arguments or arguments[0] is DATA or arguments[0] is NONE
    return callee.name == "functools.wraps" or (callee in (TCO, STACKSAFE) and not arguments)


@cache
def attribute_of(owner: str, name: str) -> External:
    dotted = f"{owner}.{name}".replace("typing_extensions.", "typing.")
    return OURS.get(dotted) or External(dotted)
