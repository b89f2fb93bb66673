"""One function's syntax tree, with what the rewrite needs to know about it."""

from __future__ import annotations

import ast
from functools import cached_property

from tco.analysis.leftovers import TailCall, Variables, unread_parameters
from tco.analysis.syntax_calls import tail_calls
from tco.analysis.syntax_names import in_scope, names_bound_by
from tco.core.binding import parameters
from tco.core.callees import Callee
from tco.core.verdicts import FRAME_READERS, Call, Shape, Span
from tco.tailcalls.ast.definitions import Definition, names_in
from tco.tailcalls.runtime.plans import can_eliminate

Catching = ast.Try | ast.TryStar | ast.With | ast.AsyncWith
"""The statements that may catch an exception."""

_FRAME_ATTRIBUTES = ("f_locals", "getargvalues")


class Body:
    """A function's statements, its calls with their verdicts, and what it does with its variables."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.code, node = definition.code, definition.node
        self.parameters = parameters(self.code)
        self.calls: dict[ast.Call, Call] = {
            written: call._replace(callee=self._as_stored(call.callee)) for written, call in tail_calls(node).items()
        }
        self.tail_calls = {
            written: TailCall(call, shape_of(written), None, tuple(map(self._variable, arguments_of(written))))
            for written, call in self.calls.items()
            if can_eliminate(self.code, call)
        }
        self.docstring: list[ast.stmt] = []
        self.statements: list[ast.stmt]
        if isinstance(node, ast.Lambda):
            self.statements = [ast.copy_location(ast.Return(node.body), node.body)]
        elif ast.get_docstring(node, clean=False) is None:
            self.statements = node.body[:]
        else:
            self.docstring, self.statements = node.body[:1], node.body[1:]

    @cached_property
    def reads_frame(self) -> bool:
        """Whether the function could see a variable that the rewrite adds."""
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
        return any(isinstance(node, Catching) for node in self.nodes)

    @cached_property
    def returns_values(self) -> bool:
        values = (node.value for node in self.nodes if isinstance(node, ast.Return) and node.value)
        return any(not isinstance(value, ast.Constant) or value.value is not None for value in values)

    @cached_property
    def locals(self) -> list[str]:
        """The function's variables, but for parameters and cells. The code's list may have comprehensions' too."""
        declared = {name for node in self.nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        bound = {name for node in self.nodes for name in names_bound_by(node)}
        own = set(map(self.definition.stored_name, bound - declared)).difference(self.code.co_cellvars)
        return [name for name in self.code.co_varnames[len(self.parameters) :] if name in own]

    @cached_property
    def assigned(self) -> frozenset[str]:
        """The names that the function's own statements bind or delete."""
        return frozenset(self.definition.stored_name(name) for node in self.nodes for name in names_bound_by(node))

    @cached_property
    def variables(self) -> Variables:
        named = {self.definition.stored_name(node.id) for node in self.nodes if isinstance(node, ast.Name)}
        rebound = self.assigned.union(self.code.co_cellvars)
        return Variables(self.code, rebound, unread=unread_parameters(self.code, named | self.assigned))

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
        """All the nodes that belong to the function's own scope."""
        return in_scope(self.statements)

    def is_global(self, node: ast.expr) -> bool:
        """Whether an expression is a global's name."""
        code, name = self.code, self._variable(node)
        return name is not None and name not in code.co_varnames + code.co_cellvars + code.co_freevars

    def _variable(self, node: ast.expr) -> str | None:
        return self.definition.stored_name(node.id) if isinstance(node, ast.Name) else None

    def _as_stored(self, callee: Callee) -> Callee:
        stored = self.definition.stored_name
        steps = tuple(stored(step) if isinstance(step, str) else step for step in callee.steps)
        return Callee(callee.root and stored(callee.root), steps)


def arguments_of(call: ast.Call) -> list[ast.expr]:
    """The values that a call passes, in written order."""
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def shape_of(call: ast.Call) -> Shape | None:
    """The arguments of a call, or None if it has `*` or `**`."""
    keywords = tuple(keyword.arg for keyword in call.keywords if keyword.arg)
    if len(keywords) < len(call.keywords) or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    return Shape(len(call.args), keywords)
