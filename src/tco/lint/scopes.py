"""Boil a module's syntax tree down to its scopes, with the names that each binds and the calls that each makes.

Trees are too large to keep for a whole project, and parsing them takes half of the time that a scan is allowed. So this
is one pass, written for speed, which keeps plain tuples and leaves all judgement to later steps.
"""

from __future__ import annotations

import ast
from typing import Any, Literal, NamedTuple

Place = int
"""A line and a byte offset, packed so that places compare in source order."""
LINE = 1 << 32
NEVER: Place = LINE * LINE

Expression = tuple[Any, ...]
"""A head and its steps: ``a.b(c).d()`` is ``("a", "b", (("c",),), "d", ())``.

The head is a name, or the place of a lambda. A step is an attribute's name, or a call: empty without positional
arguments, else holding the only one. An expression of any other shape is OPAQUE.
"""
OPAQUE: Expression = ()
THIS_MODULE: Expression = ("<this module>",)
NOTHING: Expression = ("None",)

# Past these a callee is unknown, which keeps the work for each call bounded.
_MOST_STEPS = 12
_MOST_NESTING = 3
MOST_BINDINGS = 64


Block = tuple[Place, Place, Place]
"""A run of statements: its end, the end of the `elif` and `else` arms that don't run if it does, and the start of the
outermost loop around it. What one of the statements binds holds up to the block's end, unless it is bound again."""


class Import(NamedTuple):
    level: int
    module: str
    name: str | None = None


class Parameter(NamedTuple):
    """A function's first parameter, which is the receiver of a method and the subject of a decorator."""

    function: Scope


Binding = tuple[Place, Block, "Scope | Import | Parameter | Expression"]
Site = tuple["Scope", Expression, Place, Place, Expression]
"""A call: the scope that it is written in, its callee, its start and end, and its only argument."""

_WHOLE_BODY = (NEVER, NEVER, NEVER)
_A_PARAMETER: tuple[Binding, ...] = ((0, _WHOLE_BODY, OPAQUE),)
_FROM_ELSEWHERE: Binding = (NEVER, (NEVER, NEVER, 0), OPAQUE)

Kind = Literal["module", "class", "def", "lambda", "comprehension"]


class Scope:
    """A module, class, function, lambda or comprehension."""

    __slots__ = (
        "bases", "bindings", "declared", "decorators", "end_line", "function", "instance_names", "is_async", "kind",
        "name", "outline", "parent", "place", "receiver", "returns", "sites", "yields",
    )  # fmt: skip

    def __init__(self, outline: Outline, parent: Scope | None, kind: Kind, name: str, place: Place) -> None:
        self.outline = outline
        self.parent = parent
        self.kind = kind
        self.name = name
        self.place = place
        self.end_line = 0
        self.is_async = self.yields = False
        self.function: Scope = parent.function if parent and kind in ("class", "comprehension") else self
        """The function, or else the module, that is running while this scope does."""
        self.bindings: dict[str, tuple[Binding, ...]] = {}
        self.declared: dict[str, ast.Global | ast.Nonlocal] | None = None
        self.sites: list[Site] = []
        self.decorators: tuple[tuple[Expression, Place, Place], ...] = ()
        self.bases: tuple[Expression, ...] = ()
        self.returns: list[Expression] = []
        """Left empty for methods: it serves to see through decorators."""
        self.receiver: str | None = None
        self.instance_names: set[str] | None = None
        """For a class, the attributes that its methods assign on their receiver."""

    @property
    def async_generator(self) -> bool:
        return self.is_async and self.yields

    @property
    def qualified_name(self) -> str:
        name, scope = self.name, self.parent
        while scope and scope.parent:
            if scope.kind != "comprehension":
                name = f"{scope.name}.{name}" if scope.kind == "class" else f"{scope.name}.<locals>.{name}"
            scope = scope.parent
        return name

    def bind(self, name: str, binding: Binding) -> None:
        earlier = self.bindings.get(name, ())
        if len(earlier) < MOST_BINDINGS:
            self.bindings[name] = (*earlier, binding)


class Outline:
    """The scopes of one module."""

    def __init__(self, tree: ast.Module) -> None:
        self.top = Scope(self, None, "module", "<module>", 0)
        self.scopes = [self.top]
        self.lambdas: dict[Place, Scope] = {}
        self.star_imports: list[Import] = []
        self.exports: set[str] | None = None
        self.doubtful = False
        """Whether it holds something that parses but may not compile, such as `return` outside a function."""
        self._unread: list[tuple[Scope, Any]] = [(self.top, tree)]
        while self._unread:
            self._read(*self._unread.pop())
        for scope in self.scopes:
            if scope.declared:
                self._move_declared(scope, scope.declared)

    def _read(self, scope: Scope, root: Any) -> None:
        nodes: list[Any] = []
        scope.is_async = type(root) is ast.AsyncFunctionDef
        if scope.kind == "lambda":
            self._read_expressions(scope, _WHOLE_BODY, [root.body], root)
            return
        if scope.kind == "comprehension":
            nodes += (root.key, root.value) if type(root) is ast.DictComp else (root.elt,)
            for number, clause in enumerate(root.generators):
                nodes += (clause.target, *clause.ifs, clause.iter if number else None)
            self._read_expressions(scope, _WHOLE_BODY, nodes, root)
            return
        blocks: list[tuple[list[Any], Block]] = [(root.body, _WHOLE_BODY)]
        while blocks:
            statements, block = blocks.pop()
            loop_start = block[2]
            for statement in statements:
                kind = type(statement)
                if kind is ast.Expr:
                    if type(statement.value) is not ast.Constant:
                        nodes.append(statement.value)
                elif kind is ast.Assign:
                    self._assign(scope, block, statement, statement.targets, nodes)
                elif kind is ast.If:
                    nodes.append(statement.test)
                    blocks.append((statement.body, (_end(statement.body[-1]), _end(statement), loop_start)))
                    if statement.orelse:
                        blocks.append(_block(statement.orelse, loop_start))
                elif kind is ast.Return:
                    nodes.append(statement.value)
                    if scope.kind != "def":
                        self.doubtful = True
                    elif scope.parent and scope.parent.kind != "class":
                        scope.returns.append(_expression(statement.value))
                elif kind is ast.FunctionDef or kind is ast.AsyncFunctionDef or kind is ast.ClassDef:
                    self._define(scope, block, statement, nodes)
                else:
                    self._read_rare_statement(scope, block, statement, nodes, blocks)
                    if kind is ast.AsyncFor or kind is ast.AsyncWith:
                        self.doubtful |= type(root) is not ast.AsyncFunctionDef
            if nodes:
                self._read_expressions(scope, block, nodes, root)

    def _read_rare_statement(
        self, scope: Scope, block: Block, statement: Any, nodes: list[Any], blocks: list[tuple[list[Any], Block]]
    ) -> None:
        kind, loop_start = type(statement), block[2]
        if kind is ast.For or kind is ast.While or kind is ast.AsyncFor:
            nodes += (statement.test,) if kind is ast.While else (statement.target, statement.iter)
            blocks.append(_block(statement.body, min(loop_start, _start(statement))))
            if statement.orelse:
                blocks.append(_block(statement.orelse, loop_start))
        elif kind is ast.Try or kind is ast.TryStar:
            for handler in statement.handlers:
                nodes.append(handler.type)
                blocks.append(_block(handler.body, loop_start))
                if handler.name:
                    scope.bind(handler.name, (_start(handler), blocks[-1][1], OPAQUE))
            parts = statement.body, statement.orelse, statement.finalbody
            blocks += (_block(part, loop_start) for part in parts if part)
        elif kind is ast.With or kind is ast.AsyncWith:
            nodes += statement.items
            blocks.append((statement.body, block))
        elif kind is ast.Import:
            for alias in statement.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                scope.bind(alias.asname or module, (_start(statement), block, Import(0, module)))
        elif kind is ast.ImportFrom:
            for alias in statement.names:
                imported = Import(statement.level, statement.module or "", alias.name)
                if alias.name == "*":
                    self.star_imports.append(imported._replace(name=None))
                    self.doubtful |= scope is not self.top
                else:
                    scope.bind(alias.asname or alias.name, (_start(statement), block, imported))
        elif kind is ast.AnnAssign:
            if statement.value:
                self._assign(scope, block, statement, [statement.target], nodes)
            elif type(statement.target) is not ast.Name:
                nodes.append(statement.target)
            elif scope.kind == "def":
                scope.bindings.setdefault(statement.target.id, ())
        elif kind is ast.Match:
            nodes.append(statement.subject)
            for case in statement.cases:
                nodes += case.pattern, case.guard
                blocks.append((case.body, (_end(case.body[-1]), _end(statement), loop_start)))
        elif kind is ast.Break or kind is ast.Continue:
            self.doubtful |= loop_start == NEVER
        elif kind is ast.Global or kind is ast.Nonlocal:
            scope.declared = scope.declared or {}
            scope.declared.update(dict.fromkeys(statement.names, statement))
        else:
            nodes.append(statement)

    def _read_expressions(self, scope: Scope, block: Block, nodes: list[Any], root: ast.AST) -> None:
        """Empty `nodes`. This is the scan's inner loop: the commonest kinds come first."""
        add = nodes.append
        sites = scope.function.sites
        for node in nodes:
            kind = type(node)
            if kind is ast.Name:
                if type(node.ctx) is ast.Store:
                    scope.bind(node.id, (node.lineno * LINE + node.col_offset, block, OPAQUE))
            elif kind is ast.Constant or node is None:
                pass
            elif kind is ast.Call:
                callee, arguments = node.func, node.args
                if type(callee) is ast.Name:
                    written: Expression = (callee.id,)
                elif type(callee) is ast.Attribute and type(callee.value) is ast.Name:
                    written = (callee.value.id, callee.attr)
                else:
                    written = _expression(callee)
                    add(callee)
                start = node.lineno * LINE + node.col_offset
                end = node.end_lineno * LINE + node.end_col_offset
                sites.append((scope, written, start, end, _expression(arguments[0]) if len(arguments) == 1 else OPAQUE))
                nodes += arguments
                if keywords := node.keywords:
                    nodes += [keyword.value for keyword in keywords]
                    if len(keywords) > 1:
                        names = [keyword.arg for keyword in keywords if keyword.arg]
                        self.doubtful |= len(set(names)) < len(names)
            elif kind is ast.Attribute:
                if type(node.value) is not ast.Name:
                    add(node.value)
                elif type(node.ctx) is ast.Store and node.value.id == scope.receiver:
                    owner = scope.parent
                    if owner and owner.instance_names is not None:
                        owner.instance_names.add(node.attr)
            elif kind is ast.Tuple or kind is ast.List:
                nodes += node.elts
            elif kind is ast.BinOp:
                nodes += node.left, node.right
            elif kind is ast.Compare:
                add(node.left)
                nodes += node.comparators
            elif kind is ast.Subscript:
                nodes += node.value, node.slice
            elif kind in _NOTEWORTHY:
                self._read_rare_expression(scope, block, node, nodes, root)
            else:
                for field in node._fields:
                    child = getattr(node, field)
                    if type(child) is list:
                        nodes += child
                    elif isinstance(child, ast.expr):
                        add(child)
        nodes.clear()

    def _read_rare_expression(self, scope: Scope, block: Block, node: Any, nodes: list[Any], root: ast.AST) -> None:
        match node:
            case ast.Lambda():
                function = self.lambdas[_start(node)] = self._open(scope, "lambda", "<lambda>", node)
                function.returns.append(_expression(node.body))
                self._bind_parameters(function, node.args, nodes)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                self._open(scope, "comprehension", "<comprehension>", node)
                nodes.append(node.generators[0].iter)
            case ast.NamedExpr():
                while scope.kind == "comprehension" and scope.parent:
                    scope = scope.parent
                scope.bind(node.target.id, (_end(node), block, OPAQUE))
                nodes.append(node.value)
            case ast.Await():
                self.doubtful |= type(root) is not ast.AsyncFunctionDef
                nodes.append(node.value)
            case ast.Yield() | ast.YieldFrom():
                self.doubtful |= scope.kind not in ("def", "lambda")
                scope.yields = True
                nodes.append(node.value)
            case _:  # A pattern that can capture, or that holds plain strings.
                if name := getattr(node, "name", None) or getattr(node, "rest", None):
                    scope.bind(name, (_start(node), block, OPAQUE))
                nodes += ast.iter_child_nodes(node)

    def _assign(self, scope: Scope, block: Block, statement: Any, targets: list[Any], nodes: list[Any]) -> None:
        value = statement.value
        nodes.append(value)
        for target in targets:
            if type(target) is not ast.Name:
                nodes.append(target)
                continue
            scope.bind(target.id, (_end(statement), block, _expression(value)))
            if target.id == "__all__" and isinstance(value, (ast.List, ast.Tuple)) and scope is self.top:
                self.exports = {str(item.value) for item in value.elts if isinstance(item, ast.Constant)}

    def _define(self, scope: Scope, block: Block, node: Any, nodes: list[Any]) -> None:
        if type(node) is ast.ClassDef:
            defined = self._open(scope, "class", node.name, node)
            defined.instance_names = set()
            defined.bases = tuple(_expression(b.value if type(b) is ast.Subscript else b) for b in node.bases)
            nodes += *node.bases, *node.keywords
        else:
            defined = self._open(scope, "def", node.name, node)
            self._bind_parameters(defined, node.args, nodes)
        scope.bind(node.name, (defined.place, block, defined))
        if node.decorator_list:
            defined.decorators = tuple((_expression(d), _start(d), _end(d)) for d in reversed(node.decorator_list))
            nodes += node.decorator_list

    def _open(self, parent: Scope, kind: Kind, name: str, node: Any) -> Scope:
        scope = Scope(self, parent, kind, name, _start(node))
        scope.end_line = node.end_lineno
        self.scopes.append(scope)
        self._unread.append((scope, node))
        return scope

    def _bind_parameters(self, function: Scope, parameters: ast.arguments, nodes: list[Any]) -> None:
        positional = parameters.posonlyargs + parameters.args
        names = [
            each.arg for each in (*positional, *parameters.kwonlyargs, parameters.vararg, parameters.kwarg) if each
        ]
        function.bindings = dict.fromkeys(names, _A_PARAMETER)
        self.doubtful |= len(function.bindings) < len(names)
        if positional:
            function.receiver = names[0]
            function.bindings[names[0]] = ((0, _WHOLE_BODY, Parameter(function)),)
        nodes += parameters.defaults
        nodes += parameters.kw_defaults

    def _move_declared(self, scope: Scope, declared: dict[str, ast.Global | ast.Nonlocal]) -> None:
        """Hand each `global` or `nonlocal` name to the scope that owns it, where it may now change at any time."""
        for name, declaration in declared.items():
            owner = self.top
            if isinstance(declaration, ast.Nonlocal):
                owner = scope.parent or self.top
                while owner.parent and (owner.kind == "class" or name not in owner.bindings):
                    owner = owner.parent
                self.doubtful |= owner is self.top
            if owner is not scope and (bindings := scope.bindings.pop(name, None)):
                self.doubtful |= any(binding[0] < _start(declaration) for binding in bindings)
                owner.bind(name, _FROM_ELSEWHERE)


_NOTEWORTHY = frozenset({
    ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.NamedExpr, ast.Await, ast.Yield,
    ast.YieldFrom, ast.MatchAs, ast.MatchStar, ast.MatchMapping, ast.MatchClass,
})  # fmt: skip


def _expression(node: Any, nesting: int = 0) -> Expression:
    kind = type(node)
    if kind is ast.Name:
        return (node.id,)
    if kind is ast.Constant:
        return NOTHING if node.value is None else OPAQUE
    steps: Expression = ()
    while len(steps) < _MOST_STEPS:
        if kind is ast.Attribute:
            steps = (node.attr, *steps)
            node = node.value
        elif kind is ast.Call:
            arguments = node.args
            followed = len(arguments) == 1 and nesting < _MOST_NESTING
            steps = ((_expression(arguments[0], nesting + 1) if followed else OPAQUE,) if arguments else (), *steps)
            node = node.func
        elif kind is ast.Name:
            return (node.id, *steps)
        elif kind is ast.Lambda:
            return (_start(node), *steps)
        elif kind is ast.Subscript and getattr(node.slice, "id", None) == "__name__":
            return (*THIS_MODULE, *steps) if getattr(node.value, "attr", None) == "modules" else OPAQUE
        else:
            break
        kind = type(node)
    return OPAQUE


def _block(statements: list[Any], loop_start: Place) -> tuple[list[Any], Block]:
    end = _end(statements[-1])
    return statements, (end, end, loop_start)


def _start(node: Any) -> Place:
    return node.lineno * LINE + node.col_offset  # type: ignore[no-any-return]


def _end(node: Any) -> Place:
    return node.end_lineno * LINE + node.end_col_offset  # type: ignore[no-any-return]
