"""Pass the callee of every call through a function, for `original`, where the bytecode can't be rewritten."""

from __future__ import annotations

import ast
from collections.abc import Callable
from copy import deepcopy
from types import CodeType
from typing import Any

from tco.analysis.syntax_calls import span_of
from tco.tailcalls.ast.locate import locate
from tco.tailcalls.ast.templates import Templates


def route_calls(code: CodeType, route: Callable[[Any], Any]) -> CodeType:
    """The same code with each callee passed through `route`.

    Nested code is rewritten too, since a generator expression can't be compiled alone.
    """
    definition, write = locate(code), Templates()
    function = deepcopy(definition.node)
    for call in [node for node in ast.walk(function) if isinstance(node, ast.Call)]:
        call.func = write.expression("ROUTE(CALLEE)", span_of(call.func), ROUTE=route, CALLEE=call.func)
    if isinstance(function, ast.Lambda):
        body = write.statements("return VALUE", span_of(function.body), VALUE=function.body)
    else:
        body = function.body

    def completed(code: CodeType) -> CodeType:
        constants = (completed(value) if isinstance(value, CodeType) else value for value in code.co_consts)
        return write.with_constants(code.replace(co_consts=tuple(constants)))

    return completed(definition.compile(body, None, ())).replace(co_qualname=code.co_qualname, co_flags=code.co_flags)
