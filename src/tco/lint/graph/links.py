"""The nodes and links of the call graph."""

from __future__ import annotations

from enum import Enum, auto

from tco.lint.flows.value_flows import ValueFlow
from tco.lint.source.outline import AnySite, Scope


class Route(Enum):
    """How a call reaches a function."""

    DIRECT = auto()
    DISPATCHER = auto()
    """By way of `singledispatch`."""
    WRAPPER = auto()
    CLASS = auto()
    LIBRARY = auto()
    """The callee is from outside the files, and calls the function in turn."""


class Forwarder:
    """A function that calls its parameter, as it runs for one call of it.

    Without these, `a` calling `apply(b)` and `b` calling `apply(c)` would make a cycle of `apply` and `b`.
    """

    __slots__ = ("function",)

    def __init__(self, function: Scope) -> None:
        self.function = function


Caller = Scope | Forwarder
CallNode = Caller | ValueFlow


class CallLink:
    """Somewhere that a call can lead. It is certain where names prove it, and otherwise possible."""

    __slots__ = ("certain", "route", "site", "source", "target")

    def __init__(self, site: AnySite, source: Caller, target: CallNode, certain: bool, route: Route) -> None:
        self.site = site
        self.source = source
        self.target = target
        self.certain = certain
        self.route = route
