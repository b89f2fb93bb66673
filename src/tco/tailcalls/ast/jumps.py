"""A tail call to the function itself becomes the next round of a loop around its body.

    return go(n - 1, limit)     =>      if go is <itself>:
                                            n = n - 1               # `limit` is not touched
                                            del <each other variable>
                                            continue
                                        <the call, as sites.py writes it>

A loop can't make new cells, so a function that has any never jumps.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache
from types import MethodType

from tco.analysis.syntax_values import arguments_of, shape_of
from tco.core.binding import Binder, Placement, place
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.core.verdicts import Span
from tco.tailcalls.ast.body import Body
from tco.tailcalls.ast.templates import Templates, call_like, variable

_MOST_SWAPPED = 3  # The compiler builds a tuple to assign more values than this at once.

# In two calls, since the arguments could assign to the function's defaults.
_AS_PYTHON_BINDS = """
    _arguments, _keywords = COLLECT
    [PARAMETERS] = BINDER.like(ITSELF)(RECEIVER, *_arguments, **_keywords)
    del _arguments, _keywords
"""


class Jumps:
    def __init__(self, write: Templates, body: Body, itself: str, opening: list[ast.stmt]) -> None:
        """`itself` is the variable that holds the function. Each jump starts with `opening`."""
        self._write, self._body, self._itself, self._opening = write, body, itself, opening

    def guarded(
        self,
        call: ast.Call,
        at: Span,
        callee: ast.expr,
        restart: Callable[[bool], list[ast.stmt]],
        otherwise: list[ast.stmt],
    ) -> list[ast.stmt]:
        """`callee` is a variable. `restart(is_bound)` is what to do once the parameters are in place."""
        write, body, shape, itself = self._write, self._body, shape_of(call), variable(self._itself, at)
        holes = {"CALLEE": callee, "ITSELF": itself, "TYPE": type, "METHOD": MethodType}
        for bound in (False, True) if isinstance(call.func, ast.Attribute) else (False,):
            guard = "TYPE(CALLEE) is METHOD and CALLEE.__func__ is ITSELF" if bound else "CALLEE is ITSELF"
            receiver = [write.expression("CALLEE.__self__", at, CALLEE=callee)] * bound
            placement = shape and place(body.code, shape.with_receiver(bound))
            if placement:
                jump = _store_parameters(write, body, call, itself, receiver, placement, at)
            elif not shape or body.code.co_flags & (CO_VARARGS | CO_VARKEYWORDS):
                jump = _store_as_python_binds(write, body, call, itself, receiver, at)
            else:
                continue  # This call can't be right for the function.
            holes |= {"JUMP": self._opening + jump + restart(bound), "OTHERWISE": otherwise}
            otherwise = write.statements(f"if {guard}: JUMP\nelse: OTHERWISE", at, **holes)
        return otherwise


def _store_as_python_binds(
    write: Templates, body: Body, call: ast.Call, itself: ast.expr, receiver: list[ast.expr], at: Span
) -> list[ast.stmt]:
    collect = write.expression("NAMED(ITSELF.__qualname__, ITSELF.__module__)", at, NAMED=collector, ITSELF=itself)
    return write.statements(
        _AS_PYTHON_BINDS,
        at,
        COLLECT=call_like(call, collect, arguments_of(call), at),
        PARAMETERS=[variable(name, at, ast.Store()) for name in body.parameters],
        BINDER=Binder(body.code),
        ITSELF=itself,
        RECEIVER=receiver,
    )


@lru_cache(maxsize=256)
def collector(name: str, module: str) -> Callable[..., object]:
    """A function that returns its arguments. Python names the callee if `*` or `**` is given something wrong."""

    def collect(*arguments: object, **keywords: object) -> object:
        return arguments, keywords

    collect.__qualname__, collect.__module__ = name, module
    return collect


def _store_parameters(
    write: Templates,
    body: Body,
    call: ast.Call,
    itself: ast.expr,
    receiver: list[ast.expr],
    placement: Placement,
    at: Span,
) -> list[ast.stmt]:
    """Every argument is evaluated, in written order, before any parameter changes."""
    code = body.code
    arguments = [*receiver, *arguments_of(call)]
    values = dict(zip(placement.receivers, arguments, strict=False))
    collectors = iter(body.parameters[code.co_argcount + code.co_kwonlyargcount :])
    if code.co_flags & CO_VARARGS:
        values[next(collectors)] = write.expression("(SURPLUS,)", at, SURPLUS=arguments[len(placement.receivers) :])
    if code.co_flags & CO_VARKEYWORDS:
        values[next(collectors)] = write.expression("{}", at)
    if not any(isinstance(node, ast.NamedExpr) for node in ast.walk(call)):
        values = {name: value for name, value in values.items() if not _is_unchanged(body, name, value)}

    # Defaults are read after the arguments, which could assign to them.
    early = list(values) if placement.missing else list(values)[:-_MOST_SWAPPED]
    held = {name: f".{number}" for number, name in enumerate(early)}
    statements = [each for name in early for each in _assign(write, {held[name]: values.pop(name)}, at)]
    if placement.missing:
        given = [variable(held.get(name, name), at) for name in placement.receivers]
        statements += _read_defaults(write, body, call, itself, given, placement.missing, at)
        values = {name: _default(write, body, name, at) for name in placement.missing}
    statements += _assign(write, values, at)
    for name in early:
        statements += _assign(write, {name: variable(held[name], at)}, at)
        statements += write.statements("del HELD", at, HELD=variable(held[name], at, ast.Del()))
    return statements


def _is_unchanged(body: Body, parameter: str, value: ast.expr) -> bool:
    return isinstance(value, ast.Name) and value.id == parameter and parameter not in body.deleted


def _assign(write: Templates, values: dict[str, ast.expr], at: Span) -> list[ast.stmt]:
    template = "pass" if not values else "NAMES = VALUES" if len(values) == 1 else "NAMES, = VALUES,"
    names, given = [variable(name, at, ast.Store()) for name in values], list(values.values())
    return write.statements(template, at, NAMES=names, VALUES=given[0] if len(given) == 1 else given)


def _default(write: Templates, body: Body, parameter: str, at: Span) -> ast.expr:
    from_end = body.parameters.index(parameter) - body.code.co_argcount
    template = "_defaults[FROM_END]" if from_end < 0 else "_named_defaults[NAME]"
    return write.expression(template, at, FROM_END=from_end, NAME=parameter)


def _read_defaults(
    write: Templates, body: Body, call: ast.Call, itself: ast.expr, given: list[ast.expr], missing: list[str], at: Span
) -> list[ast.stmt]:
    """If a default is lacking, the call is made, so that Python raises its own TypeError."""
    needed = body.code.co_argcount - body.parameters.index(missing[0])
    by_name = [name for name in missing if body.parameters.index(name) >= body.code.co_argcount]
    lacks = ["not (_defaults := ITSELF.__defaults__)"] * (needed > 0) + [f"LEN(_defaults) < {needed}"] * (needed > 1)
    lacks += ["not (_named_defaults := ITSELF.__kwdefaults__)"] * bool(by_name)
    lacks += [f"{name!r} not in _named_defaults" for name in by_name]
    wrong = call_like(call, itself, given, at)
    return write.statements(f"if {' or '.join(lacks)}: return WRONG", at, ITSELF=itself, LEN=len, WRONG=wrong)
