"""Which argument of a call goes to which parameter."""

from __future__ import annotations

from collections.abc import Iterable
from operator import eq
from typing import NamedTuple

from tco.core.verdicts import Shape
from tco.lint.names.meanings import Parameter
from tco.lint.source.outline import UNPACKED, Call, Expression, Scope, Signature, Site, last_name
from tco.lint.source.places import Place


class Written(NamedTuple):
    """An expression, and where it is evaluated."""

    expression: Expression
    scope: Scope
    place: Place


class Invocation(NamedTuple):
    """A call of a function, of which `filled` parameters had their arguments before."""

    site: Site[Call]
    filled: int


def argument_for(parameter: Parameter, invocation: Invocation) -> Expression | None:
    position = position_of(parameter.function.signature, parameter.name, invocation.filled)
    return argument_at(invocation.site.expression, position, parameter.name)


def position_of(signature: Signature, name: str, filled: int) -> int | None:
    """Where a parameter's argument stands in a call, or None if it can only be a keyword."""
    return signature.positional.index(name) - filled if name in signature.positional[filled:] else None


def argument_at(call: Call, position: int | None, name: str | None = None) -> Expression | None:
    """The argument that a call gives at a position, or under a name."""
    arguments = call.arguments
    if position is not None and position < len(arguments) and UNPACKED not in arguments[:position]:
        return arguments[position]
    for keyword in call.keywords:
        if keyword.name and keyword.name == name:
            return keyword.value
    return None


def arguments_for(parameter: Parameter, invocations: Iterable[Invocation]) -> list[Written]:
    return [
        Written(argument, invocation.site.scope, invocation.site.start)
        for invocation in invocations
        if (argument := argument_for(parameter, invocation))
    ]


def call_shape(call: Call) -> Shape | None:
    """The number and names of a call's arguments, or None if it unpacks some."""
    names = tuple([keyword.name for keyword in call.keywords if keyword.name]) if call.keywords else ()
    return None if len(names) < len(call.keywords) or UNPACKED in call.arguments else Shape(len(call.arguments), names)


def fits(signature: Signature, shape: Shape | None, filled: int) -> bool:
    """Whether a call's arguments suit a function, of which `filled` parameters had theirs before."""
    if shape is None:
        return True
    if shape.keywords and not signature.more_keywords:
        named = signature.positional + signature.keyword_only
        if any(keyword not in named for keyword in shape.keywords):
            return False
    given = filled + shape.positional
    is_too_many = given > len(signature.positional) and not signature.more_positional
    return not is_too_many and given + len(shape.keywords) >= signature.required


def fits_method(signature: Signature, shape: Shape | None) -> bool:
    """Whether the arguments suit a method with or without a receiver: it may be static, or got from its class."""
    return fits(signature, shape, filled=1) or fits(signature, shape, filled=0)


def argument_names(call: Call) -> tuple[str, ...]:
    """The name of each positional argument that is a variable or an attribute, and an empty string for any other."""
    return tuple(["" if type(argument) is Call else last_name(argument) for argument in call.arguments])


def has_same_names(arguments: tuple[str, ...], signature: Signature, filled: int) -> bool:
    """Whether half of a call's arguments, or more, are named like the parameters that they would go to."""
    same = sum(map(eq, arguments, signature.positional[filled:]))
    return same > 0 and 2 * same >= len(arguments)
