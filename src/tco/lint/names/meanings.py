"""The things that a name can be proved to stand for."""

from __future__ import annotations

from typing import NamedTuple

from tco.lint.source.outline import AnySite, Scope


class KnownFunction(NamedTuple):
    """A function or lambda of the project."""

    scope: Scope
    wrapped: bool = False
    """A decorator stands between a caller and the function."""
    filled: int = 0
    """How many of its first parameters have their arguments already, as in a bound method or a `partial`."""
    dispatches: bool = False
    """It is under `singledispatch`, and stands for all that is registered with it too."""


class Registrar(NamedTuple):
    """The `register` of a function under `singledispatch`."""

    dispatcher: Scope


class Parameter(NamedTuple):
    """Whatever the caller gave."""

    function: Scope
    name: str


class ClassOrInstance(NamedTuple):
    """A class, or an instance of it."""

    owner: Scope
    instance: bool = False
    exact: bool = True
    """False for `self` and `cls`, which may belong to a subclass."""
    through_super: bool = False


class Module(NamedTuple):
    """One of the given files, or a folder of them."""

    path: str


class External(NamedTuple):
    """Something outside the given files, by its dotted name."""

    name: str
    called: bool = False


class Variable(NamedTuple):
    """A name, and the scope that holds it."""

    holder: Scope
    name: str


Meaning = KnownFunction | ClassOrInstance | Module | External | Parameter | Registrar | None


class DecoratorUse(NamedTuple):
    """A decorator, what it is applied to, and where."""

    decorator: Meaning
    subject: Meaning
    site: AnySite


TCO = External("tco.tco")
STACKSAFE = External("tco.stacksafe")
TRAMPOLINED = External("tco.trampolined")
PARTIAL = External("functools.partial")
