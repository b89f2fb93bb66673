"""Any other tail call decides at run time between an ordinary call and a step of the trampoline loop.

The arguments are written out for each way, so that an ordinary call owns them as it did before.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from tco.tailcalls.ast.body import Body, arguments_of
from tco.tailcalls.ast.templates import Templates, call_like, variable
from tco.tailcalls.runtime.sites import Site

Finish = Callable[[ast.expr], list[ast.stmt]]
"""Writes what was to become of a value: it is returned or dropped, perhaps after `await` or `yield from`."""

# Types are compared first, so that no `__hash__`, `__eq__` or `__getattr__` of the user's can run.
# This site shares no steps, so `closures` holds only ordinary callees.
# No arm that falls through may end in another `if`: its jump would have no line, and a debugger would stop twice.
_DIRECT = """
    _callee = CALLEE
    if TYPE(_callee) is FUNCTION:
        _step = SITE.functions.get(_callee, False)
    elif TYPE(_callee) is METHOD and TYPE(_callee.__func__) is FUNCTION:
        _step = SITE.methods.get(_callee.__func__, False)
    else:
        _step = None
    if _step:
        _arguments = (VALUES,) if TYPE(_callee) is FUNCTION else (_callee.__self__, VALUES)
        BOUNCE
    elif _step is None or (SITE.closures and TYPE(_callee) is FUNCTION and ID(_callee.__code__) in SITE.closures):
        ORDINARY
    else:
        _arguments = (VALUES,)
        RESOLVE
"""
_INTERCEPTED = """
    _value = CALL
    if TYPE(_value) is INTERCEPTED:
        _callee, _arguments, _keywords = _value
        del _value
        RESOLVE
    else:
        FINISH
        del _value
"""
_RESOLVE = """
    _step = SITE.resolve(_callee)
    if _step is None:
        ORDINARY
    else:
        _step, _bind = _step
        if _bind is not None:
            _arguments = BOUND
        BOUNCE
"""


def write_direct(
    write: Templates, body: Body, call: ast.Call, callee: ast.expr, site: Site, finish: Finish, bounce: list[ast.stmt]
) -> list[ast.stmt]:
    """For a call without `*` or `**`. `bounce` finds `_step` and `_arguments` set."""
    at = body.position(call)
    values = arguments_of(call)
    # A temporary receiver must die with the call, before this function's variables do.
    taken = write.expression("_callee" if isinstance(call.func, ast.Name) else "(_callee, _callee := None)[0]", at)
    held = [write.expression("_arguments[INDEX]", at, INDEX=index) for index in range(len(values))]
    given_up = [write.expression("_arguments.pop(0)", at)] * len(values)
    resolve = write.statements(
        _RESOLVE,
        at,
        SITE=site,
        ORDINARY=write.statements("_arguments = [*_arguments]", at) + finish(call_like(call, taken, given_up, at)),
        BOUND=call_like(call, variable(".bind", at), held, at),
        BOUNCE=bounce,
    )
    ordinary = finish(call_like(call, taken, values, at))
    constants = {"ID": id, "TYPE": type, "FUNCTION": FunctionType, "METHOD": MethodType}
    return write.statements(
        _DIRECT,
        at,
        CALLEE=callee,
        SITE=site,
        ORDINARY=ordinary,
        VALUES=values,
        RESOLVE=resolve,
        BOUNCE=bounce,
        **constants,
    )


def write_intercepted(
    write: Templates, body: Body, call: ast.Call, callee: ast.expr, site: Site, finish: Finish, bounce: list[ast.stmt]
) -> list[ast.stmt]:
    """For any call. It is slower, but no hidden variable has a value while the callee and arguments are evaluated."""
    at = body.position(call)
    callee = write.expression("INTERCEPT(SITE, CALLEE)", at, INTERCEPT=intercept, SITE=site, CALLEE=callee)
    ordinary = finish(write.expression("_callee(*_arguments, **_keywords)", at))
    bound = write.expression("_bind(*_arguments, **_keywords)", at)
    return write.statements(
        _INTERCEPTED,
        at,
        CALL=call_like(call, callee, arguments_of(call), at),
        TYPE=type,
        INTERCEPTED=Intercepted,
        RESOLVE=write.statements(_RESOLVE, at, SITE=site, ORDINARY=ordinary, BOUND=bound, BOUNCE=bounce),
        FINISH=finish(write.expression("(_value, _value := None)[0]", at)),  # A generator has one owner, as before.
    )


class Intercepted(tuple[Any, ...]):
    """A callee with its positional and keyword arguments. No user's code ever sees one, so none can return one."""

    __slots__ = ()


def intercept(site: Site, callee: Any) -> Any:
    """What to call in the callee's place: itself if the call is known to be ordinary."""
    function, known = (callee.__func__, site.methods) if type(callee) is MethodType else (callee, site.functions)
    if type(function) is not FunctionType or known.get(function, False) is None:
        return callee

    def collect(*arguments: object, **keywords: object) -> Intercepted:
        return Intercepted((callee, arguments, keywords))

    # Python names the callee if `*` or `**` is given something wrong.
    collect.__qualname__, collect.__module__ = function.__qualname__, function.__module__
    return collect
