"""Read a module's statements into its outline, in one pass that leaves all judgement to later steps."""

from __future__ import annotations

import ast
from typing import Any

from tco.lint.expressions import OPERATOR_METHODS, ExpressionReader, annotation_of, end_of, start_of
from tco.lint.scopes import (
    ATTRIBUTE,
    CALL,
    EITHER,
    NEVER,
    NOTHING,
    OPAQUE,
    WHOLE_BODY,
    WITHIN,
    Block,
    Import,
    Outline,
    Scope,
    SourcePlace,
)

_ANY_TIME: Block = (NEVER, NEVER, 0)


def outline_of(tree: ast.Module, mentions_tco: bool) -> Outline:
    reader = _StatementReader()
    reader.outline.mentions_tco = mentions_tco
    return reader.read(tree)


class _StatementReader(ExpressionReader):
    def __init__(self) -> None:
        super().__init__()
        self._unread: list[tuple[Scope, list[Any], Block]] = []

    def read(self, tree: ast.Module) -> Outline:
        self._unread.append((self.scope, tree.body, WHOLE_BODY))
        while self._unread:
            self.scope, statements, self.block = self._unread.pop()
            self.notes_operators = self.outline.mentions_tco or self.scope.name in OPERATOR_METHODS
            self._read_block(statements)
        for scope in self.outline.scopes:
            if scope.declared:
                self._move_declared(scope, scope.declared)
        return self.outline

    def _read_block(self, statements: list[Any]) -> None:
        """The commonest kinds come first."""
        scope, loop_start = self.scope, self.block[2]
        for statement in statements:
            kind = type(statement)
            if kind is ast.Expr:
                if type(statement.value) is not ast.Constant:
                    self.value(statement.value)
            elif kind is ast.Assign:
                self._read_assignment(statement, statement.targets)
            elif kind is ast.If:
                self.value(statement.test)
                self._unread.append(
                    (scope, statement.body, (end_of(statement.body[-1]), end_of(statement), loop_start))
                )
                self._defer(statement.orelse, loop_start)
            elif kind is ast.Return:
                scope.returns.append(self.value(statement.value) if statement.value else NOTHING)
                if scope.kind != "def":
                    self.outline.doubtful = True
            elif kind is ast.FunctionDef or kind is ast.AsyncFunctionDef or kind is ast.ClassDef:
                self._read_definition(statement)
            elif kind is ast.AnnAssign:
                self._read_annotated(statement)
            else:
                self._read_rare_statement(statement)
                if kind is ast.AsyncFor or kind is ast.AsyncWith:
                    self.outline.doubtful |= not scope.is_async

    def _read_rare_statement(self, statement: Any) -> None:
        kind, scope, block = type(statement), self.scope, self.block
        loop_start = block[2]
        if kind is ast.For or kind is ast.While or kind is ast.AsyncFor:
            if kind is ast.While:
                self.value(statement.test)
            else:
                self.assign(statement.target, self.iterated(statement.iter), end_of(statement.iter))
            self._defer(statement.body, min(loop_start, start_of(statement)))
            self._defer(statement.orelse, loop_start)
        elif kind is ast.AugAssign:
            value = self.value(statement.value)
            self.assign(statement.target, (EITHER, (value, OPAQUE)), end_of(statement))
        elif kind is ast.Try or kind is ast.TryStar:
            for handler in statement.handlers:
                if handler.type:
                    self.value(handler.type)
                self._defer(handler.body, loop_start)
                if handler.name:
                    scope.bind(handler.name, (start_of(handler), self._unread[-1][2], OPAQUE))
            for part in statement.body, statement.orelse, statement.finalbody:
                self._defer(part, loop_start)
        elif kind is ast.With or kind is ast.AsyncWith:
            for item in statement.items:
                entered = (CALL, (ATTRIBUTE, self.value(item.context_expr), "__enter__"), (), ())
                if item.optional_vars:
                    self.assign(
                        item.optional_vars, entered if kind is ast.With else OPAQUE, start_of(item.optional_vars)
                    )
            self._unread.append((scope, statement.body, block))
        elif kind is ast.Import:
            for alias in statement.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                scope.bind(alias.asname or module, (start_of(statement), block, Import(0, module)))
        elif kind is ast.ImportFrom:
            for alias in statement.names:
                if alias.name == "*":
                    self.outline.star_imports.append(Import(statement.level, statement.module or ""))
                    self.outline.doubtful |= scope is not self.outline.top
                else:
                    imported = Import(statement.level, statement.module or "", alias.name)
                    scope.bind(alias.asname or alias.name, (start_of(statement), block, imported))
        elif kind is ast.Match:
            self.value(statement.subject)
            for case in statement.cases:
                self.value(case.pattern)
                if case.guard:
                    self.value(case.guard)
                self._unread.append((scope, case.body, (end_of(case.body[-1]), end_of(statement), loop_start)))
        elif kind is ast.Break or kind is ast.Continue:
            self.outline.doubtful |= loop_start == NEVER
        elif kind is ast.Global or kind is ast.Nonlocal:
            scope.declared = scope.declared or {}
            scope.declared.update(dict.fromkeys(statement.names, statement))
        else:
            self.value(statement)

    def _read_assignment(self, statement: Any, targets: list[Any], annotation: Any = None) -> None:
        value, end = self.value(statement.value), end_of(statement)
        for target in targets:
            if type(target) is not ast.Name:
                self.assign(target, value, end, annotation)
                continue
            self.scope.bind(target.id, (end, self.block, value))
            if target.id == "__all__" and hasattr(statement.value, "elts") and self.scope is self.outline.top:
                self.outline.exports = {str(i.value) for i in statement.value.elts if isinstance(i, ast.Constant)}

    def _read_annotated(self, statement: ast.AnnAssign) -> None:
        target, annotation = statement.target, annotation_of(statement.annotation)
        if type(target) is ast.Name:
            self.scope.annotations[target.id] = annotation
        if statement.value:
            self._read_assignment(statement, [target], annotation)
        elif type(target) is not ast.Name:
            self.assign(target, NOTHING, end_of(statement), annotation)
        elif self.scope.kind == "def":
            self.scope.bindings.setdefault(target.id, ())

    def _read_definition(self, node: Any) -> None:
        if type(node) is ast.ClassDef:
            defined = self.open("class", node.name, node)
            defined.instance_names = set()
            defined.bases = tuple([self.value(b.value if type(b) is ast.Subscript else b) for b in node.bases])
            for keyword in node.keywords:
                self.value(keyword.value)
        else:
            defined = self.open("def", node.name, node)
            defined.is_async = type(node) is ast.AsyncFunctionDef
            self.bind_parameters(defined, node.args)
            if node.returns:
                defined.annotations["return"] = annotation_of(node.returns)
        self.scope.bind(node.name, (defined.place, self.block, defined))
        if node.decorator_list:
            written = reversed(node.decorator_list)
            defined.decorators = tuple([(self.scope, self.value(d), start_of(d), end_of(d)) for d in written])
        self._unread.append((defined, node.body, WHOLE_BODY))

    def _defer(self, statements: list[Any], loop_start: SourcePlace) -> None:
        """Queue a block that has no rival arms."""
        if statements:
            end = end_of(statements[-1])
            self._unread.append((self.scope, statements, (end, end, loop_start)))

    def _move_declared(self, scope: Scope, declared: dict[str, ast.Global | ast.Nonlocal]) -> None:
        """Hand each `global` or `nonlocal` name to the scope that owns it, where it may now change at any time."""
        outline = self.outline
        for name, declaration in declared.items():
            owner = outline.top
            if isinstance(declaration, ast.Nonlocal):
                owner = scope.parent or outline.top
                while owner.parent and (owner.kind == "class" or name not in owner.bindings):
                    owner = owner.parent
                outline.doubtful |= owner is outline.top
            if owner is not scope and (bindings := scope.bindings.pop(name, None)):
                outline.doubtful |= any(binding[0] < start_of(declaration) for binding in bindings)
                values = [(WITHIN, scope, what) for _, _, what in bindings if type(what) in (str, tuple)]
                owner.bind(name, (NEVER, _ANY_TIME, (EITHER, (*values, OPAQUE))))
