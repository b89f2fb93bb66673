"""Read a module's statements into its outline, in one pass that leaves all judgement to later stages."""

from __future__ import annotations

import ast
from typing import Any

from tco.lint.source.expression_reader import OPERATOR_METHODS, ExpressionReader, annotation_of
from tco.lint.source.outline import (
    CLASS,
    DEF,
    NONE,
    OPAQUE,
    WHOLE_BODY,
    WILDCARD,
    Attribute,
    Binding,
    Block,
    Call,
    Declaration,
    Either,
    Expression,
    Import,
    Outline,
    Scope,
    Site,
    Text,
    Within,
)
from tco.lint.source.places import FILE_START, NEVER, Place, end_of, start_of

_ANY_TIME = Block(NEVER, NEVER, loop_start=FILE_START)
"""The block of a binding that another scope makes, and so may come before or after any use."""


def outline_of(tree: ast.Module, mentions_tco: bool) -> Outline:
    return _StatementReader(Outline(mentions_tco)).read(tree)


class _StatementReader(ExpressionReader):
    """Queues nested blocks instead of recurring into them, as a chain of `elif` may be thousands deep."""

    def __init__(self, outline: Outline) -> None:
        super().__init__(outline)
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
        """Read some statements. The commonest kinds are tested for first."""
        scope, loop_start = self.scope, self.block.loop_start
        for statement in statements:
            kind = type(statement)
            if kind is ast.Expr:
                if type(statement.value) is not ast.Constant:
                    value = self.value(statement.value)
                    if type(value) is Call and value.callee == "setattr":
                        self._read_setattr(value, statement)
            elif kind is ast.Assign:
                self._read_assignment(statement, statement.targets)
            elif kind is ast.If:
                self.value(statement.test)
                self._queue_arm(statement.body, statement)
                self._queue(statement.orelse, loop_start)
            elif kind is ast.Return:
                scope.returns.append(self.value(statement.value) if statement.value else NONE)
                if scope.kind is not DEF:
                    self.outline.may_not_compile = True
            elif kind is ast.FunctionDef or kind is ast.AsyncFunctionDef or kind is ast.ClassDef:
                self._read_definition(statement)
            elif kind is ast.AnnAssign:
                self._read_annotated(statement)
            else:
                self._read_rare_statement(statement)
                if (kind is ast.AsyncFor or kind is ast.AsyncWith) and not scope.is_async:
                    self.outline.may_not_compile = True

    def _read_rare_statement(self, statement: Any) -> None:
        kind = type(statement)
        if kind is ast.For or kind is ast.While or kind is ast.AsyncFor:
            self._read_loop(statement)
        elif kind is ast.AugAssign:
            self.assign(statement.target, Either((self.value(statement.value), OPAQUE)), end_of(statement))
        elif kind is ast.Try or kind is ast.TryStar:
            self._read_try(statement)
        elif kind is ast.With or kind is ast.AsyncWith:
            self._read_with(statement)
        elif kind is ast.Import:
            for alias in statement.names:
                self._note_import(Import(0, alias.name), statement)
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                self.scope.bind(alias.asname or module, Binding(start_of(statement), self.block, Import(0, module)))
        elif kind is ast.ImportFrom:
            self._read_from_import(statement)
        elif kind is ast.Match:
            self._read_match(statement)
        elif kind is ast.Break or kind is ast.Continue:
            if self.block.loop_start == NEVER:
                self.outline.may_not_compile = True
        elif kind is ast.Global or kind is ast.Nonlocal:
            declaration = Declaration(kind is ast.Global, start_of(statement))
            self.scope.declared = (self.scope.declared or {}) | dict.fromkeys(statement.names, declaration)
        elif kind.__name__ == "TypeAlias":  # Python 3.11 has no such class.
            self.assign(statement.name, Either((annotation_of(statement.value),)), end_of(statement))
        else:
            self.value(statement)

    def _read_loop(self, loop: ast.For | ast.AsyncFor | ast.While) -> None:
        if isinstance(loop, ast.While):
            self.value(loop.test)
        else:
            self.assign(loop.target, self.iterated(loop.iter), end_of(loop.iter))
        self._queue(loop.body, min(self.block.loop_start, start_of(loop)))
        self._queue(loop.orelse, self.block.loop_start)

    def _read_try(self, statement: ast.Try) -> None:
        loop_start = self.block.loop_start
        for handler in statement.handlers:
            if handler.type:
                self.value(handler.type)
            self._queue(handler.body, loop_start)
            if handler.name:
                end = end_of(handler)
                self.scope.bind(handler.name, Binding(start_of(handler), Block(end, end, loop_start), OPAQUE))
        for part in statement.body, statement.orelse, statement.finalbody:
            self._queue(part, loop_start)

    def _read_with(self, statement: ast.With | ast.AsyncWith) -> None:
        for item in statement.items:
            manager = self.operand(item.context_expr, "__enter__", item.context_expr)
            if self.notes_operators:
                self.note_operator(manager, "__exit__", item.context_expr)
            if item.optional_vars:
                entered = Call(Attribute(manager, "__enter__"), ()) if isinstance(statement, ast.With) else OPAQUE
                self.assign(item.optional_vars, entered, start_of(item.optional_vars))
        self._unread.append((self.scope, statement.body, self.block))

    def _read_from_import(self, statement: ast.ImportFrom) -> None:
        for alias in statement.names:
            imported = Import(statement.level, statement.module or "", alias.name)
            self._note_import(imported, statement)
            if alias.name == "*":
                self.outline.star_imports.append(imported._replace(name=None))
                if self.scope is not self.outline.top:
                    self.outline.may_not_compile = True
            else:
                self.scope.bind(alias.asname or alias.name, Binding(start_of(statement), self.block, imported))

    def _note_import(self, imported: Import, statement: ast.stmt) -> None:
        self.outline.imports.append(Site(self.scope, imported, start_of(statement), end_of(statement)))

    def _read_match(self, statement: ast.Match) -> None:
        self.value(statement.subject)
        for case in statement.cases:
            self.value(case.pattern)
            if case.guard:
                self.value(case.guard)
            self._queue_arm(case.body, statement)

    def _read_assignment(self, statement: Any, targets: list[Any], annotation: Expression | None = None) -> None:
        value, end = self.value(statement.value), end_of(statement)
        if self.scope is self.outline.top and type(statement.value) in (ast.BinOp, ast.Subscript):
            self.outline.type_aliases[end] = annotation_of(statement.value)
        for target in targets:
            if type(target) is not ast.Name:
                self.assign(target, value, end, annotation)
                continue
            self.scope.bind(target.id, Binding(end, self.block, value))
            if target.id == "__all__" and hasattr(statement.value, "elts") and self.scope is self.outline.top:
                listed = statement.value.elts
                self.outline.exports = {str(name.value) for name in listed if isinstance(name, ast.Constant)}

    def _read_setattr(self, call: Call, statement: ast.Expr) -> None:
        match call.arguments:
            case holder, Text(pattern=name), value if WILDCARD not in name:
                self.store(Attribute(holder, name), value, statement)

    def _read_annotated(self, statement: ast.AnnAssign) -> None:
        target, annotation = statement.target, annotation_of(statement.annotation)
        if type(target) is ast.Name:
            self.scope.annotations[target.id] = annotation
        if statement.value:
            self._read_assignment(statement, [target], annotation)
        elif type(target) is not ast.Name:
            self.assign(target, NONE, end_of(statement), annotation)
        elif self.scope.kind is DEF:
            self.scope.bindings.setdefault(target.id, ())

    def _read_definition(self, node: Any) -> None:
        if type(node) is ast.ClassDef:
            defined = self.open_scope(CLASS, node.name, node)
            defined.instance_names = set()
            bases = [base.value if type(base) is ast.Subscript else base for base in node.bases]
            defined.bases = tuple([self.value(base) for base in bases])
            for keyword in node.keywords:
                self.value(keyword.value)
        else:
            defined = self.open_scope(DEF, node.name, node)
            defined.is_async = type(node) is ast.AsyncFunctionDef
            self.bind_parameters(defined, node.args)
            if node.returns:
                defined.annotations["return"] = annotation_of(node.returns)
        self.scope.bind(node.name, Binding(defined.place, self.block, defined))
        if node.decorator_list:
            defined.decorators = tuple(map(self._decorator, reversed(node.decorator_list)))
        self._unread.append((defined, node.body, WHOLE_BODY))

    def _decorator(self, node: ast.expr) -> Site[Expression]:
        return Site(self.scope, self.value(node), start_of(node), end_of(node))

    def _queue(self, statements: list[Any], loop_start: Place) -> None:
        """Queue a block that has no rival arms."""
        if statements:
            end = end_of(statements[-1])
            self._unread.append((self.scope, statements, Block(end, end, loop_start)))

    def _queue_arm(self, statements: list[Any], choice: ast.If | ast.Match) -> None:
        """Queue a block whose running rules out the later arms of its statement."""
        block = Block(end_of(statements[-1]), end_of(choice), self.block.loop_start)
        self._unread.append((self.scope, statements, block))

    def _move_declared(self, scope: Scope, declared: dict[str, Declaration]) -> None:
        """Hand each `global` or `nonlocal` name to the scope that owns it, where it may now change at any time."""
        outline = self.outline
        for name, declaration in declared.items():
            owner = outline.top
            if not declaration.is_global:
                owner = scope.parent or outline.top
                while owner.parent and (owner.kind is CLASS or name not in owner.bindings):
                    owner = owner.parent
                if owner is outline.top:
                    outline.may_not_compile = True
            if owner is not scope and (bindings := scope.bindings.pop(name, None)):
                if any(binding.place < declaration.place for binding in bindings):
                    outline.may_not_compile = True
                given = [binding.value for binding in bindings]
                values = [Within(scope, value) for value in given if not isinstance(value, Scope | Import)]
                owner.bind(name, Binding(NEVER, _ANY_TIME, Either((*values, OPAQUE))))
