"""The names that a computed string may spell, as in `getattr(self, "visit_" + kind)`."""

from __future__ import annotations

from tco.lint.expressions import with_wildcards
from tco.lint.scopes import ATTRIBUTE, CALL, TEXT, WILDCARD, Expression, Scope, SourcePlace
from tco.lint.visibility import visible


def name_patterns(expression: Expression, scope: Scope, place: SourcePlace) -> list[str]:
    """The strings that an expression may give, with a wildcard for each part that is unknown."""
    options = [expression]
    if type(expression) is str:
        options = [what for _, _, what in visible(expression, scope, place)[1] if type(what) is tuple] or options
    return list(dict.fromkeys(map(_pattern, options)))


def _pattern(expression: Expression) -> str:
    if expression[0] is CALL and expression[1][0] is ATTRIBUTE and expression[1][2] == "format":
        template = expression[1][1]
        return with_wildcards(template[1]) if template[0] is TEXT else WILDCARD
    return str(expression[1]) if expression[0] is TEXT else WILDCARD
