"""Which argument of a call goes to which parameter."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tco.core.verdicts import Shape
from tco.lint.meanings import Parameter
from tco.lint.scopes import UNPACKED, Expression, Scope, Signature, SourcePlace, SourceSite

Written = tuple[Expression, Scope, SourcePlace]
"""An expression, and where it is evaluated."""


class Invocation(NamedTuple):
    """A call of a function, of which `filled` parameters had their arguments before."""

    site: SourceSite
    filled: int


def argument_for(parameter: Parameter, invocation: Invocation) -> Expression | None:
    position = position_of(parameter.function.signature, parameter.name, invocation.filled)
    return argument_at(invocation.site[1], position, parameter.name)


def position_of(signature: Signature, name: str, filled: int) -> int:
    """Where a parameter's argument stands in a call. It is negative if it can only be a keyword."""
    return signature.positional.index(name) - filled if name in signature.positional else -1


def argument_at(call: Expression, position: int, name: str) -> Expression | None:
    """The argument that a call gives at a position, or under a name."""
    _, _, arguments, keywords = call
    if 0 <= position < len(arguments) and UNPACKED not in arguments[:position]:
        return arguments[position]
    return next((argument for keyword, argument in keywords if keyword == name), None)


def arguments_for(parameter: Parameter, invocations: Iterable[Invocation]) -> list[Written]:
    given = ((argument_for(parameter, each), each.site) for each in invocations)
    return [(argument, site[0], site[2]) for argument, site in given if argument]


def call_shape(call: Expression) -> Shape | None:
    _, _, arguments, keywords = call
    names = tuple([name for name, _ in keywords]) if keywords else ()
    return None if None in names or UNPACKED in arguments else Shape(len(arguments), names)


def accepts(signature: Signature, shape: Shape | None, may_be_bound: bool = True) -> bool:
    """Whether the arguments fit, with or without a receiver: a method may be static, or got from its class."""
    if shape is None:
        return True
    if not signature.more_keywords and any(
        k not in signature.positional + signature.keyword_only for k in shape.keywords
    ):
        return False
    too_many = shape.positional > len(signature.positional) and not signature.more_positional
    return not too_many and shape.positional + len(shape.keywords) + may_be_bound >= signature.required
