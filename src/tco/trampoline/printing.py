"""Steps as text, and the errors that show them."""

from __future__ import annotations

import reprlib
from types import GeneratorType
from typing import Any

from tco.trampoline.nodes import CALL, DEFER, DELAY, DONE, FAIL, FLAT_MAP, LOOPING_CALL, MEMOIZE, RECOVER, Node

_FOR_PLAIN_VALUES = {FLAT_MAP: "map", DEFER: "delay", RECOVER: "Trampoline.done"}


class _Printer(reprlib.Repr):
    """Shows the last few steps of a description, however deep it is."""

    def repr1(self, x: Any, level: int) -> str:
        if isinstance(x, Node):
            return self._step(x, level) if level > 0 else "(...)"
        return str(x.__name__) if callable(x) and hasattr(x, "__name__") else super().repr1(x, level)

    def _step(self, step: Node, level: int) -> str:
        def inner(part: Any) -> str:
            return self.repr1(part, level - 1)

        kind = step._kind
        if kind is DONE:
            return f"Trampoline.done({inner(step._value)})"
        if kind is FAIL:
            return f"Trampoline.fail({inner(step._value.error)})"
        if kind is MEMOIZE:
            return f"{inner(step._function.source)}.memoize()"
        if kind in (CALL, LOOPING_CALL):
            arguments = [*map(inner, step._args), *(f"{key}={inner(value)}" for key, value in step._kwargs.items())]
            return f"{inner(step._function)}({', '.join(arguments)})"
        receiver = "Trampoline" if kind in (DELAY, DEFER) else inner(step._source)
        return f"{receiver}.{kind.value}({inner(step._function)})"


brief_repr = _Printer().repr


def not_callable(name: str, given: object) -> TypeError:
    """The error for a method or decorator that was given no function."""
    return TypeError(f"{name} takes a function, not {brief_repr(given)}")


def not_a_step(given: object, maker: Node | GeneratorType[Any, Any, Any]) -> TypeError:
    """The error for a generator, or a step's function, that gave something else where a step was due."""
    if isinstance(maker, GeneratorType):
        return TypeError(f"{maker.__qualname__} must yield a Trampoline or a generator, not {brief_repr(given)}")
    culprit = f"{maker._kind.value}'s function {brief_repr(maker._function)}"
    fix = _FOR_PLAIN_VALUES[maker._kind]
    return TypeError(f"{culprit} must return a Trampoline, not {brief_repr(given)}: for a plain value, use {fix}")
