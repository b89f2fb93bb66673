"""A tail call to the function itself becomes the next round of a loop around its body.

    return go(n - 1, limit)     =>      if go is <itself>:
                                            n = n - 1               # `limit` is not touched
                                            del <each other variable>
                                            continue
                                        <the call, as trampolines.py writes it>

A loop can't make new cells, so a function that has any never jumps. Nor does a call with `*` or `**`.
"""

from __future__ import annotations

import ast
from types import MethodType

from tco.calls import Span
from tco.runtime.binding import CO_VARARGS, CO_VARKEYWORDS, Placement, place
from tco.source.body import Body, shape_of
from tco.source.templates import Templates, call_like, variable

ITSELF = "\U0010ffff"
"""The free variable that holds the function. The compiler sorts those by name, and this one has to come last."""

_MOST_SWAPPED = 3  # The compiler builds a tuple to assign more values than this at once.


def placements(body: Body, call: ast.Call) -> dict[bool, Placement]:
    """Where the arguments go if the callee is a method bound to the function, and if it is the function."""
    shape = shape_of(call)
    ways = [True, False] if isinstance(call.func, ast.Attribute) and body.code.co_argcount else [False]
    placed = {bound: shape and place(body.code, shape._replace(positional=shape.positional + bound)) for bound in ways}
    return {bound: placement for bound, placement in placed.items() if placement}


def write_jumps(
    write: Templates, body: Body, call: ast.Call, callee: ast.expr, restart: list[ast.stmt], otherwise: list[ast.stmt]
) -> list[ast.stmt]:
    """`callee` is a variable that holds the callee, and `restart` is what to do once the parameters are in place."""
    at = body.position(call)
    holes = {"CALLEE": callee, "ITSELF": variable(ITSELF, at), "TYPE": type, "METHOD": MethodType}
    for bound, placement in reversed(placements(body, call).items()):
        guard = "TYPE(CALLEE) is METHOD and CALLEE.__func__ is ITSELF" if bound else "CALLEE is ITSELF"
        receiver = [write.expression("CALLEE.__self__", at, CALLEE=callee)] * bound
        jump = [*_store_parameters(write, body, call, receiver, placement, at), *restart]
        otherwise = write.statements(f"if {guard}: JUMP\nelse: OTHERWISE", at, JUMP=jump, OTHERWISE=otherwise, **holes)
    return otherwise


def _store_parameters(
    write: Templates, body: Body, call: ast.Call, receiver: list[ast.expr], placement: Placement, at: Span
) -> list[ast.stmt]:
    """Every argument is evaluated, in written order, before any parameter changes."""
    code = body.code
    arguments = [*receiver, *call.args, *(keyword.value for keyword in call.keywords)]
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
        statements += _require_defaults(write, body, call, given, placement.missing, at)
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
    template = "ITSELF.__defaults__[FROM_END]" if from_end < 0 else "ITSELF.__kwdefaults__[NAME]"
    return write.expression(template, at, ITSELF=variable(ITSELF, at), FROM_END=from_end, NAME=parameter)


def _require_defaults(
    write: Templates, body: Body, call: ast.Call, given: list[ast.expr], missing: list[str], at: Span
) -> list[ast.stmt]:
    """If a default is lacking, the call is made, so that Python raises its own TypeError."""
    needed = body.code.co_argcount - body.parameters.index(missing[0])
    lacks = [f"LEN(ITSELF.__defaults__ or ()) < {needed}"] * (needed > 0)
    by_name = [name for name in missing if body.parameters.index(name) >= body.code.co_argcount]
    lacks += [f"{name!r} not in (ITSELF.__kwdefaults__ or ())" for name in by_name]
    wrong = call_like(call, variable(ITSELF, at), given, at)
    template = f"if {' or '.join(lacks)}: return WRONG"
    return write.statements(template, at, ITSELF=variable(ITSELF, at), LEN=len, WRONG=wrong)
