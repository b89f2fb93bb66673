"""The names that a computed string may spell, as in `getattr(self, "visit_" + kind)`."""

from __future__ import annotations

from tco.lint.names.visibility import assigned_to
from tco.lint.source.expression_reader import with_wildcards
from tco.lint.source.outline import WILDCARD, Attribute, Call, Expression, Scope, Text
from tco.lint.source.places import Place


def name_patterns(expression: Expression, scope: Scope, place: Place) -> list[str]:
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
