"""One function's syntax tree, with what the rewrite needs to know about it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property

from tco.analysis.syntax_calls import tail_calls
from tco.analysis.syntax_values import Values, names_bound_by, shape_of
from tco.core.binding import parameters
from tco.core.callees import Callee
from tco.core.verdicts import FRAME_READERS, Call, Shape, Span
from tco.tailcalls.ast.definitions import Definition, names_in
from tco.tailcalls.runtime.plans import can_eliminate

_FRAME_ATTRIBUTES = ("f_locals", "getargvalues")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


class Body:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.code, node = definition.code, definition.node
        self.parameters = parameters(self.code)
        self.calls: dict[ast.Call, Call] = {
            each: call._replace(callee=self._as_stored(call.callee)) for each, call in tail_calls(node).items()
        }
        self.values = Values({*self.code.co_varnames, *self.code.co_cellvars}, definition.stored_name)
        self.tail_calls = {
            each: self.values.tail_call(each, call)
            for each, call in self.calls.items()
            if can_eliminate(self.code, call)
        }
        self.docstring: list[ast.stmt] = []
        self.statements: list[ast.stmt]
        if isinstance(node, ast.Lambda):
            self.statements = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            start = int(ast.get_docstring(node, clean=False) is not None)
            self.docstring, self.statements = node.body[:start], node.body[start:]

    @cached_property
    def reads_frame(self) -> bool:
        """Whether it could see a variable that the rewrite adds."""
        if names_in(self.code).isdisjoint((*FRAME_READERS, *_FRAME_ATTRIBUTES)):
            return False
        own = {*self.locals, *self.parameters, *self.definition.module_functions}
        given_an_object = {
            node.func
            for node, call in self.calls.items()
            if call.callee.variable in ("vars", "dir") and shape_of(node) == Shape(1)
        }
        for node in ast.walk(self.definition.node):
            match node:
                case ast.Name(id=name) if name in FRAME_READERS and name not in own and node not in given_an_object:
                    return True
                case ast.Attribute(value=ast.Name(id="builtins"), attr=name) if name in FRAME_READERS:
                    return True
                case ast.Attribute(attr=name) | ast.Name(id=name) if name in _FRAME_ATTRIBUTES:
                    return True
        return False

    @cached_property
    def catches(self) -> bool:
        return any(isinstance(node, ast.Try | ast.TryStar | ast.With | ast.AsyncWith) for node in self.nodes)

    @cached_property
    def returns_values(self) -> bool:
        values = (node.value for node in self.nodes if isinstance(node, ast.Return) and node.value)
        return any(not isinstance(value, ast.Constant) or value.value is not None for value in values)

    @cached_property
    def locals(self) -> list[str]:
        """Its variables, but for parameters and cells. The code's own list may have those of comprehensions too."""
        declared = {name for node in self.nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        bound = {name for node in self.nodes for name in names_bound_by(node)}
        own = set(map(self.definition.stored_name, bound - declared)).difference(self.code.co_cellvars)
        return [name for name in self.code.co_varnames[len(self.parameters) :] if name in own]

    @cached_property
    def deleted(self) -> set[str]:
        """The variables that may lose their value."""
        names = [node.id for node in self.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del)]
        names += [node.name for node in self.nodes if isinstance(node, ast.ExceptHandler) and node.name]
        return set(map(self.definition.stored_name, names))

    def position(self, call: ast.Call) -> Span:
        """Where the compiler puts a call. In a chain over several lines, that may be at the method's name."""
        span = self.calls[call].span
        if call.func.end_lineno == span.line:
            return span
        starts = [
            (line, offset)
            for line, end_line, offset, end_offset in self.code.co_positions()
            if (end_line, end_offset) == (span.end_line, span.end_offset) and line and offset is not None
            if (line, offset) < (call.func.end_lineno, call.func.end_col_offset)
        ]
        line, offset = max([(span.line, span.offset), *starts])
        return span._replace(line=line, offset=offset)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """All that belongs to the function's own scope."""
        return in_scope(self.statements)

    def _as_stored(self, callee: Callee) -> Callee:
        stored = self.definition.stored_name
        steps = tuple(stored(step) if isinstance(step, str) else step for step in callee.steps)
        return Callee(callee.root and stored(callee.root), steps)


def in_scope(roots: Iterable[ast.AST]) -> list[ast.AST]:
    """Some nodes, and all under them that belongs to the same scope."""
    nodes = [*roots]
    for node in nodes:
        nodes += _in_same_scope(node)
    return nodes


def _in_same_scope(node: ast.AST) -> Iterator[ast.AST]:
    foreign = (
        ("body", "type_params") if isinstance(node, _SCOPES) else ("target",) * isinstance(node, ast.comprehension)
    )
    for field, value in ast.iter_fields(node):
        if field not in foreign:
            yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, ast.AST))
