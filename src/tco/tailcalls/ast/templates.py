"""Write syntax trees from templates, which may hold any object as a constant.

In a template, `_name` is a hidden variable, which no source can spell, and `NAME` is a hole. A hole takes a node, a
list of nodes to splice in, or any other object, which becomes a constant of the code.
"""

from __future__ import annotations

import ast
from functools import lru_cache
from textwrap import dedent
from types import CodeType
from typing import Any

from tco.core.verdicts import Span

NOWHERE = Span(-1, -1, -1, -1)
"""The span of statements that tracers must not see, and that can't raise."""

_PLACEHOLDER = "\0tco constant \0"
_LITERALS = (str, int, bool, type(None))


class Templates:
    """Fills the templates of one rewrite, and remembers the constants that the compiler can't take."""

    def __init__(self) -> None:
        self._constants: dict[str, object] = {}

    def statements(self, template: str, at: Span, **holes: object) -> list[ast.stmt]:
        filled: list[ast.stmt] = self._fill(_parsed(template), at, holes)
        return filled

    def expression(self, template: str, at: Span, **holes: object) -> ast.expr:
        (statement,) = self.statements(f"({template},)", at, **holes)
        assert isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Tuple)
        return statement.value.elts[0]

    def assignment(self, name: str, value: object, at: Span) -> list[ast.stmt]:
        return self.statements("NAME = VALUE", at, NAME=variable(name, at, ast.Store()), VALUE=value)

    def with_constants(self, code: CodeType) -> CodeType:
        """Compiled code with each constant in place of the string that stood for it, as it was no literal."""
        constants = (self._constants.get(value, value) if type(value) is str else value for value in code.co_consts)
        return code.replace(co_consts=tuple(constants))

    def _fill(self, node: Any, at: Span, holes: dict[str, object]) -> Any:
        kind = type(node)
        if kind is list:
            items: list[Any] = []
            for child in node:
                filled = self._fill(child, at, holes)
                items += filled if type(filled) is list else [filled]
            return items
        if kind is ast.Name:
            if node.id.startswith("_"):
                return variable(f".{node.id[1:]}", at, node.ctx)
            return self._hole(holes[node.id], at)
        if kind is ast.Expr and type(node.value) is ast.Name:
            return holes[node.value.id]
        if not isinstance(node, ast.AST) or not (node._fields or node._attributes):
            return node
        return located(kind(*[self._fill(getattr(node, field), at, holes) for field in node._fields]), at)

    def _hole(self, value: Any, at: Span) -> Any:
        if isinstance(value, ast.AST) or type(value) is list:
            return value
        if type(value) not in _LITERALS:
            placeholder = f"{_PLACEHOLDER}{id(value)}"
            self._constants[placeholder], value = value, placeholder
        return located(ast.Constant(value), at)


def variable(name: str, at: Span, context: ast.expr_context | None = None) -> ast.expr:
    node: ast.expr = located(ast.Name(name, context or ast.Load()), at)
    return node


def call_like(call: ast.Call, callee: ast.expr, values: list[ast.expr], at: Span) -> ast.expr:
    """A call that passes the last of `values` by the keywords of `call`, and the others by position."""
    positional = len(values) - len(call.keywords)
    named = zip(call.keywords, values[positional:], strict=True)
    keywords = [located(ast.keyword(keyword.arg, value), at) for keyword, value in named]
    node: ast.expr = located(ast.Call(callee, values[:positional], keywords), at)
    return node


def located(node: Any, at: Span) -> Any:
    node.lineno, node.end_lineno, node.col_offset, node.end_col_offset = at
    if type(node) is ast.Attribute and at.line != at.end_line:  # It would be counted as on its last line.
        node.end_lineno, node.end_col_offset = at.line, at.offset
    return node


@lru_cache(maxsize=256)
def _parsed(template: str) -> list[ast.stmt]:
    return ast.parse(dedent(template)).body
