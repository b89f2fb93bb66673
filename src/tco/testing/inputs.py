"""Strategies for a function's arguments: those that the user gave, or ones from its type hints."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from inspect import Parameter
from types import FunctionType
from typing import Any

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from tco.testing.outcomes import Arguments
from tco.testing.values import ValueRules

Strategy = st.SearchStrategy[Any]

# An integer often says how deep to go or how much to build, and `2**n` with a huge one can't even be interrupted.
# The arguments of one call share a range, since one large argument is enough to make it too deep.
_RANGES = st.shared(st.sampled_from([(0, 4), (-3, 20), (-10_000, 10_000)]))
_INTEGERS = _RANGES.flatmap(lambda ends: st.integers(*ends))


class NoInputs(TypeError):
    """Arguments can't be made for a function. The message says why."""


def from_strategies(
    function: Callable[..., Any], positional: tuple[Strategy, ...], keywords: dict[str, Strategy]
) -> st.SearchStrategy[Arguments]:
    for given in (*positional, *keywords.values()):
        if not isinstance(given, st.SearchStrategy):
            raise NoInputs(f"{given!r} is not a hypothesis strategy: for one fixed value, use `just`")
    try:  # Two functions that both reject every call would pass as equivalent.
        with suppress(ValueError):  # A builtin may have no signature.
            inspect.signature(function, follow_wrapped=False).bind(*positional, **keywords)
    except TypeError as error:
        raise NoInputs(f"the strategies don't fit its parameters: {error}") from None
    return st.builds(Arguments, st.tuples(*positional), st.fixed_dictionaries(keywords))


def from_hints(function: Callable[..., Any], required_only: bool, values: ValueRules) -> st.SearchStrategy[Arguments]:
    """A parameter that has a hint and a default is sometimes drawn and sometimes left out."""
    try:
        signature, hints = inspect.signature(function), _hints(function)
    except Exception as error:
        raise NoInputs(f"its type hints can't be read: {error}") from None
    parameters = signature.parameters.values()
    spreads = any(parameter.kind is Parameter.VAR_POSITIONAL and parameter.name in hints for parameter in parameters)
    required: dict[str, Strategy] = {}
    optional: dict[str, Strategy] = {}
    for parameter in parameters:
        name, has_default = parameter.name, parameter.default is not Parameter.empty
        collects = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        by_place = parameter.kind is Parameter.POSITIONAL_ONLY or (
            spreads and parameter.kind is Parameter.POSITIONAL_OR_KEYWORD
        )
        if name not in hints or (has_default and required_only):
            if not (has_default or collects):
                raise NoInputs(f"`{name}` has no type hint")
            if by_place:
                required[name] = st.just(parameter.default)
            continue
        drawn = _from_hint(name, hints[name], values)
        if parameter.kind is Parameter.VAR_POSITIONAL:
            drawn = st.lists(drawn).map(tuple)
        elif parameter.kind is Parameter.VAR_KEYWORD:
            drawn = st.dictionaries(st.sampled_from([key for key in "abcxyz" if key not in hints] or ["key"]), drawn)
        (optional if has_default and not by_place else required)[name] = drawn

    def as_arguments(drawn: Any) -> Arguments:
        bound = inspect.BoundArguments(signature, drawn)
        return Arguments(bound.args, bound.kwargs)

    return st.fixed_dictionaries(required, optional=optional).map(as_arguments)


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    """With the class of a method standing in for the hint that `self` never has."""
    written = inspect.unwrap(function.func if isinstance(function, partial) else function)
    if not inspect.isroutine(written):
        written = type(written).__call__
    hints = typing.get_type_hints(written, include_extras=True)
    if type(written) is FunctionType and "self" not in hints and "." in written.__qualname__:
        outermost, *inner, _ = written.__qualname__.split(".")
        with suppress(KeyError, AttributeError):
            hints["self"] = reduce(getattr, inner, written.__globals__[outermost])
    return hints


def _from_hint(name: str, hint: Any, values: ValueRules) -> Strategy:
    try:
        strategy: Strategy = _INTEGERS if hint is int else st.from_type(hint)
        strategy.validate()
    except InvalidArgument as error:
        raise NoInputs(f"no values can be made for `{name}`: {error}") from None
    return strategy.map(lambda value: _repeatable(value, values) if type(value) is FunctionType else value)


def _repeatable(function: Callable[..., Any], values: ValueRules) -> Callable[..., Any]:
    """A function that hypothesis makes up draws a new result at each call, and both runs must get the same."""
    answers: list[tuple[Arguments, object]] = []

    def callback(*args: Any, **kwargs: Any) -> object:
        asked = Arguments(args, kwargs)
        for question, answer in answers:
            if values.same(question, asked):
                return values.snapshot(answer)
        answers.append((values.snapshot(asked), function(*args, **kwargs)))
        return values.snapshot(answers[-1][1])

    return callback
