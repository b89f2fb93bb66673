"""Which attributes a library function looks up by a computed name, as in `getattr(self, "visit_" + kind)`."""

from __future__ import annotations

from typing import NamedTuple

from tco.lint.names.visibility import assigned_to
from tco.lint.source.expression_reader import with_wildcards
from tco.lint.source.outline import OPAQUE, WILDCARD, Attribute, Call, Expression, Scope, Text
from tco.lint.source.places import Place

_LISTERS = {"builtins.vars", "inspect.getmembers"}
"""The library functions that give all the attributes of an object."""


class Lookup(NamedTuple):
    """Some attributes of an object."""

    subject: Expression
    patterns: list[str]
    """Their names, with a wildcard for each part that is unknown."""


def lookup_by(callee: str, arguments: tuple[Expression, ...], scope: Scope, place: Place) -> Lookup | None:
    """What a call of a library function looks up, or None if it is no such function."""
    match arguments:
        case (subject,) if callee == "builtins.type":
            return Lookup(subject, ["__class__"])
        case subject, *_ if callee in _LISTERS:
            return Lookup(subject, [WILDCARD])
        case name, *_ if callee == "operator.methodcaller":
            return Lookup(OPAQUE, _name_patterns(name, scope, place))
        case subject, name, *_ if callee.endswith(("builtins.getattr", ".__getattribute__")):
            return Lookup(subject, _name_patterns(name, scope, place))
    return None


def _name_patterns(expression: Expression, scope: Scope, place: Place) -> list[str]:
    """The strings that an expression may give, with a wildcard for each part that is unknown."""
    options = [expression]
    if type(expression) is str:
        options = assigned_to(expression, scope, place) or options
    return list(dict.fromkeys(map(_pattern, options)))


def _pattern(expression: Expression) -> str:
    match expression:
        case Call(callee=Attribute(holder=Text(pattern=template), name="format")):
            return with_wildcards(template)
        case Text(pattern=pattern):
            return pattern
    return WILDCARD
