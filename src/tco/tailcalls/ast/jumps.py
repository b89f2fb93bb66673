"""A tail call to the function itself becomes the next round of a loop around its body.

    return go(n - 1, limit)     =>      if go is <itself>:
                                            next_n = n - 1          # `limit` is not touched
                                            <keep what the frame holds>
                                            n = next_n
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

from tco.core.binding import Binder, Placement, place
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.core.verdicts import Span
from tco.tailcalls.ast.body import Body, arguments_of, shape_of
from tco.tailcalls.ast.templates import Templates, call_like, variable

# In two calls, since the arguments could assign to the function's defaults.
_AS_PYTHON_BINDS = """
    _arguments, _keywords = COLLECT
    KEEP
    [PARAMETERS] = BINDER.like(ITSELF)(RECEIVER, *_arguments, **_keywords)
    del _arguments, _keywords
"""


class Jumps:
    """Writes the jumps for one call. `itself` is the variable that holds the function."""

    def __init__(self, write: Templates, body: Body, itself: str, at: Span) -> None:
        self._write, self._body, self._itself, self._at = write, body, variable(itself, at), at

    def guarded(
        self,
        call: ast.Call,
        callee: ast.expr,
        keep: Callable[[bool], list[ast.stmt]],
        restart: list[ast.stmt],
        otherwise: list[ast.stmt],
    ) -> list[ast.stmt]:
        """The statements that jump if `callee`, a variable, is the function itself, and else run `otherwise`.

        `keep(is_bound)` comes before the parameters change, and `restart` after.
        """
        write, code, shape, at = self._write, self._body.code, shape_of(call), self._at
        holes = {"CALLEE": callee, "ITSELF": self._itself, "TYPE": type, "METHOD": MethodType}
        for is_bound in (False, True) if isinstance(call.func, ast.Attribute) else (False,):
            guard = "TYPE(CALLEE) is METHOD and CALLEE.__func__ is ITSELF" if is_bound else "CALLEE is ITSELF"
            receiver = [write.expression("CALLEE.__self__", at, CALLEE=callee)] if is_bound else []
            placement = shape and place(code, shape.with_receiver(is_bound))
            if placement:
                jump = self._store_parameters(call, receiver, placement, keep(is_bound))
            elif not shape or code.co_flags & (CO_VARARGS | CO_VARKEYWORDS):
                jump = self._store_as_python_binds(call, receiver, keep(is_bound))
            else:
                continue  # This call can't be right for the function.
            if callee is not call.func:
                jump += write.statements("del _callee", at)
            template = f"if {guard}: JUMP\nelse: OTHERWISE"
            otherwise = write.statements(template, at, JUMP=jump + restart, OTHERWISE=otherwise, **holes)
        return otherwise

    def _store_as_python_binds(self, call: ast.Call, receiver: list[ast.expr], keep: list[ast.stmt]) -> list[ast.stmt]:
        write, at, itself = self._write, self._at, self._itself
        collect = write.expression("NAMED(ITSELF.__qualname__, ITSELF.__module__)", at, NAMED=collector, ITSELF=itself)
        return write.statements(
            _AS_PYTHON_BINDS,
            at,
            COLLECT=call_like(call, collect, arguments_of(call), at),
            KEEP=keep,
            PARAMETERS=[variable(name, at, ast.Store()) for name in self._body.parameters],
            BINDER=Binder(self._body.code),
            ITSELF=itself,
            RECEIVER=receiver,
        )

    def _store_parameters(
        self, call: ast.Call, receiver: list[ast.expr], placement: Placement, keep: list[ast.stmt]
    ) -> list[ast.stmt]:
        """The statements that give the parameters their next values.

        Every argument is evaluated, in written order, before any parameter changes or any default is read.
        """
        write, at, body, code = self._write, self._at, self._body, self._body.code
        arguments = [*receiver, *arguments_of(call)]
        values = dict(zip(placement.receivers, arguments, strict=False))
        collectors = body.parameters[code.co_argcount + code.co_kwonlyargcount :]
        if code.co_flags & CO_VARARGS:
            values[collectors[0]] = write.expression("(SURPLUS,)", at, SURPLUS=arguments[len(placement.receivers) :])
        if code.co_flags & CO_VARKEYWORDS:
            values[collectors[-1]] = write.expression("{}", at)
        if not any(isinstance(node, ast.NamedExpr) for node in ast.walk(call)):
            values = {name: value for name, value in values.items() if not self._is_unchanged(name, value)}

        held = {name: f".{number}" for number, name in enumerate(values)}
        statements = [store for name, value in values.items() for store in write.assignment(held[name], value, at)]
        statements += keep
        if placement.missing:
            given = [variable(held.get(name, name), at) for name in placement.receivers]
            statements += self._read_defaults(call, given, placement.missing)
        for name in placement.missing:
            statements += write.assignment(name, self._default(name), at)
        for name, holder in held.items():
            statements += write.assignment(name, variable(holder, at), at)
            statements += write.statements("del HOLDER", at, HOLDER=variable(holder, at, ast.Del()))
        return statements

    def _is_unchanged(self, parameter: str, value: ast.expr) -> bool:
        return isinstance(value, ast.Name) and value.id == parameter and parameter not in self._body.deleted

    def _default(self, parameter: str) -> ast.expr:
        from_end = self._body.parameters.index(parameter) - self._body.code.co_argcount
        template = "_defaults[FROM_END]" if from_end < 0 else "_named_defaults[NAME]"
        return self._write.expression(template, self._at, FROM_END=from_end, NAME=parameter)

    def _read_defaults(self, call: ast.Call, given: list[ast.expr], missing: list[str]) -> list[ast.stmt]:
        """The statements that read the defaults. If one is lacking they make the call, for Python's own TypeError."""
        parameters, positional = self._body.parameters, self._body.code.co_argcount
        needed = positional - parameters.index(missing[0])
        by_name = [name for name in missing if parameters.index(name) >= positional]
        lacks = []
        if needed > 0:
            lacks.append(f"LEN(_defaults := ITSELF.__defaults__ or ()) < {needed}")
        if by_name:
            lacks.append("not (_named_defaults := ITSELF.__kwdefaults__)")
            lacks += (f"{name!r} not in _named_defaults" for name in by_name)
        holes = {"ITSELF": self._itself, "LEN": len, "WRONG": call_like(call, self._itself, given, self._at)}
        return self._write.statements(f"if {' or '.join(lacks)}: return WRONG", self._at, **holes)


@lru_cache(maxsize=256)
def collector(name: str, module: str) -> Callable[..., object]:
    """A function that returns its arguments. Python names the callee if `*` or `**` is given something wrong."""

    def collect(*arguments: object, **keywords: object) -> object:
        return arguments, keywords

    collect.__qualname__, collect.__module__ = name, module
    return collect
