"""Boil expressions down to those of an outline, noting the calls and bindings within them on the way.

This is the scan's inner loop, and is written for speed. It recurs only from Python to Python, which takes no C stack.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Any

from tco.lint.source.outline import (
    ARGUMENT,
    COMPREHENSION,
    DATA,
    DEF,
    FALSE,
    GENERATOR_EXPRESSION,
    LAMBDA,
    NONE,
    OPAQUE,
    UNPACKED,
    WHOLE_BODY,
    WILDCARD,
    Attribute,
    Binding,
    Call,
    Display,
    Either,
    Expression,
    Item,
    ItemStore,
    Keyword,
    Lambda,
    Operator,
    Outline,
    Scope,
    ScopeKind,
    Signature,
    Site,
    Store,
    Text,
    Within,
)
from tco.lint.source.places import FILE_START, LINE, Place, end_of, start_of

_A_PARAMETER = (Binding(FILE_START, WHOLE_BODY, ARGUMENT),)
_ANY_TEXT = Text(WILDCARD)
_LONGEST_NAME = 60  # A longer string names no attribute, and isn't kept.
_PLACEHOLDER = re.compile(r"%[sr]|\{[^{}]*\}")
_SPECIAL_METHODS = {
    getattr(ast, operator): f"__{method}__"
    for operator, method in {
        "Add": "add", "Sub": "sub", "Mult": "mul", "MatMult": "matmul", "Div": "truediv", "FloorDiv": "floordiv",
        "Mod": "mod", "Pow": "pow", "LShift": "lshift", "RShift": "rshift", "BitOr": "or", "BitXor": "xor",
        "BitAnd": "and", "UAdd": "pos", "USub": "neg", "Invert": "invert", "Not": "bool", "Eq": "eq", "NotEq": "ne",
        "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "In": "contains", "NotIn": "contains",
    }.items()
}  # fmt: skip
OPERATOR_METHODS = {
    *_SPECIAL_METHODS.values(), "__str__", "__repr__", "__format__", "__iter__", "__getitem__", "__setitem__",
    "__missing__", "__hash__",
}  # fmt: skip


class ExpressionReader:
    """Adds a module's expressions to its outline. `scope` and `block` say where the one that is being read stands."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.scope = outline.top
        self.block = WHOLE_BODY
        self.notes_operators = False
        """Operators are too many to note them all: only those on `self`, in special methods, or near a promise."""

    def value(self, node: Any) -> Expression:
        """Read any expression. The four commonest kinds are read here, and names in place, to save calls."""
        kind = type(node)
        if kind is ast.Name:
            name: str = node.id
            return name
        if kind is ast.Constant:
            constant = node.value
            if type(constant) is str:
                return Text(constant) if len(constant) < _LONGEST_NAME else _ANY_TEXT
            return NONE if constant is None else FALSE if constant is False else DATA
        if kind is ast.Call:
            callee = node.func
            if type(callee) is ast.Name:
                callee = callee.id
            elif type(callee) is ast.Attribute:
                holder = callee.value
                callee = Attribute(holder.id if type(holder) is ast.Name else self.value(holder), callee.attr)
            else:
                callee = self.value(callee)
            arguments = tuple([given.id if type(given) is ast.Name else self.value(given) for given in node.args])
            call = Call(callee, arguments, self._keywords(node.keywords) if node.keywords else ())
            start, end = node.lineno * LINE + node.col_offset, node.end_lineno * LINE + node.end_col_offset
            self.scope.function.calls.append(Site(self.scope, call, start, end))
            return call
        if kind is ast.Attribute:
            holder = node.value
            attribute = Attribute(holder.id if type(holder) is ast.Name else self.value(holder), node.attr)
            start, end = node.lineno * LINE + node.col_offset, node.end_lineno * LINE + node.end_col_offset
            self.scope.function.attribute_reads.append(Site(self.scope, attribute, start, end))
            return attribute
        return _READERS.get(kind, ExpressionReader._other)(self, node)

    def assign(self, target: Any, value: Expression, place: Place, annotation: Expression | None = None) -> None:
        """Note that `target` is given `value`, with effect from `place`."""
        kind, scope = type(target), self.scope
        if kind is ast.Name:
            scope.bind(target.id, Binding(place, self.block, value))
        elif kind is ast.Attribute:
            self.store(Attribute(self.value(target.value), target.attr), value, target, annotation)
        elif kind is ast.Subscript:
            item = self._subscript(target, "__setitem__")
            self.outline.item_stores.append(ItemStore(Site(scope, item, start_of(target), end_of(target)), value))
        elif kind is ast.Starred:
            self.assign(target.value, Display((value,)), place)
        elif type(value) is Display and len(value.items) == len(target.elts) > 1 and UNPACKED not in value.items:
            for element, paired in zip(target.elts, value.items, strict=True):
                self.assign(element, paired, place)
        else:
            for element in target.elts:
                self.assign(element, Item(value, DATA), place)

    def store(self, target: Attribute, value: Expression, node: Any, annotation: Expression | None = None) -> None:
        scope = self.scope
        self.outline.stores.append(Store(Site(scope, target, start_of(node), end_of(node)), value, annotation))
        if (owner := scope.owner) and owner.instance_names is not None and target.holder == scope.first_parameter:
            owner.instance_names.add(target.name)

    def iterated(self, node: Any) -> Expression:
        """An item of the iterable `node`."""
        return Item(self.operand(node, "__iter__", node), DATA)

    def open_scope(self, kind: ScopeKind, name: str, node: Any) -> Scope:
        scope = Scope(self.outline, self.scope, kind, name, start_of(node))
        scope.end = end_of(node)
        self.outline.scopes.append(scope)
        return scope

    def bind_parameters(self, function: Scope, parameters: ast.arguments) -> None:
        positional = parameters.posonlyargs + parameters.args
        names = []
        for parameter in positional + parameters.kwonlyargs:
            names.append(parameter.arg)
            if parameter.annotation:
                function.annotations[parameter.arg] = annotation_of(parameter.annotation)
        required = len(positional) - len(parameters.defaults)
        function.signature = Signature(
            tuple(names[: len(positional)]),
            required,
            tuple(names[len(positional) :]),
            parameters.vararg is not None,
            parameters.kwarg is not None,
        )
        if required < len(names):
            defaults = zip(names[required:], parameters.defaults + parameters.kw_defaults, strict=True)
            function.defaults = tuple([Keyword(name, self.value(default)) for name, default in defaults if default])
        names += [starred.arg for starred in (parameters.vararg, parameters.kwarg) if starred]
        function.bindings = dict.fromkeys(names, _A_PARAMETER)
        if len(function.bindings) < len(names):
            self.outline.may_not_compile = True

    def _keywords(self, keywords: list[ast.keyword]) -> tuple[Keyword, ...]:
        if len(keywords) > 1:
            names = [keyword.arg for keyword in keywords if keyword.arg]
            if len(set(names)) < len(names):
                self.outline.may_not_compile = True
        return tuple([Keyword(keyword.arg, self.value(keyword.value)) for keyword in keywords])

    def operand(self, node: Any, method: str | None, operation: Any) -> Expression:
        """Read `node`, on which `operation` calls a special method."""
        operand = self.value(node)
        if method and (self.notes_operators or operand == "self"):
            self.note_operator(operand, method, operation)
        return operand

    def note_operator(self, operand: Expression, method: str, operation: Any) -> None:
        site = Site(self.scope, Operator(operand, method), start_of(operation), end_of(operation))
        self.scope.function.operators.append(site)

    def _subscript(self, node: Any, method: str = "__getitem__") -> Expression:
        container = self.operand(node.value, method, node)
        index = self.value(node.slice)
        return container if type(node.slice) is ast.Slice and method == "__getitem__" else Item(container, index)

    def _sequence(self, node: Any) -> Expression:
        return self._display(node.elts)

    def _dict(self, node: ast.Dict) -> Expression:
        for key in node.keys:
            if key:
                self.value(key)
        return self._display(node.values)

    def _display(self, nodes: list[ast.expr]) -> Expression:
        items, scope = tuple([self.value(node) for node in nodes]), self.scope
        if scope.function is self.outline.top:
            self.outline.table_entries += [Within(scope, item) for item in items if type(item) in _MAY_NAME_A_FUNCTION]
        return Display(items)

    def _starred(self, node: ast.Starred) -> Expression:
        self.iterated(node.value)
        return UNPACKED

    def _binary(self, node: ast.BinOp) -> Expression:
        operator = type(node.op)
        left = self.operand(node.left, _SPECIAL_METHODS[operator], node)
        if operator is ast.Mod and type(left) is Text:
            only_reprs = "%r" in left.pattern and "%s" not in left.pattern
            self.operand(node.right, "__repr__" if only_reprs else "__str__", node)
            return Text(with_wildcards(left.pattern))
        right = self.value(node.right)
        if operator is ast.Add and (type(left) is Text or type(right) is Text):
            return _joined([left, right])
        return OPAQUE

    def _unary(self, node: ast.UnaryOp) -> Expression:
        self.operand(node.operand, _SPECIAL_METHODS[type(node.op)], node)
        return DATA if type(node.op) is ast.Not else OPAQUE

    def _comparison(self, node: ast.Compare) -> Expression:
        method = _SPECIAL_METHODS.get(type(node.ops[0]))
        receiver, other = node.left, node.comparators[0]
        if method == "__contains__":
            receiver, other = other, receiver
        self.operand(receiver, method, node)
        self.value(other)
        for further in node.comparators[1:]:
            self.value(further)
        return DATA

    def _boolean(self, node: ast.BoolOp) -> Expression:
        return Either(tuple([self.value(option) for option in node.values]))

    def _conditional(self, node: ast.IfExp) -> Expression:
        self.value(node.test)
        return Either((self.value(node.body), self.value(node.orelse)))

    def _formatted_string(self, node: ast.JoinedStr) -> Expression:
        return _joined([self.value(part) for part in node.values])

    def _formatted_value(self, node: ast.FormattedValue) -> Expression:
        self.operand(node.value, "__repr__" if node.conversion == ord("r") else "__format__", node.value)
        if node.format_spec:
            self.value(node.format_spec)
        return _ANY_TEXT

    def _lambda(self, node: ast.Lambda) -> Expression:
        function = self.open_scope(LAMBDA, "<lambda>", node)
        self.bind_parameters(function, node.args)
        outer_scope, outer_block = self.scope, self.block
        self.scope, self.block = function, WHOLE_BODY
        function.returns.append(self.value(node.body))
        self.scope, self.block = outer_scope, outer_block
        return Lambda(function)

    def _comprehension(self, node: Any) -> Expression:
        first = node.generators[0]
        first_item = Within(self.scope, self.iterated(first.iter))
        outer_scope, outer_block = self.scope, self.block
        name = GENERATOR_EXPRESSION if type(node) is ast.GeneratorExp else "<comprehension>"
        inside = self.open_scope(COMPREHENSION, name, node)
        self.scope, self.block = inside, WHOLE_BODY
        for clause in node.generators:
            self.assign(clause.target, first_item if clause is first else self.iterated(clause.iter), FILE_START)
            for condition in clause.ifs:
                self.value(condition)
        if type(node) is ast.DictComp:
            element = self.value(node.key)
            if node.value:  # From 3.15, `{**table for table in tables}` has none.
                element = self.value(node.value)
        else:
            element = self.value(node.elt)
        self.scope, self.block = outer_scope, outer_block
        return Display((Within(inside, element),))

    def _named(self, node: ast.NamedExpr) -> Expression:
        value, scope = self.value(node.value), self.scope
        while scope.kind is COMPREHENSION and scope.parent:
            scope = scope.parent
        # It may not be evaluated, so it never hides an earlier binding for certain.
        bound = Either((value if scope is self.scope else Within(self.scope, value), OPAQUE))
        scope.bind(node.target.id, Binding(end_of(node), self.block, bound))
        return value

    def _await(self, node: ast.Await) -> Expression:
        if not (self.scope.is_async and self.scope.kind is DEF):
            self.outline.may_not_compile = True
        return Either((self.value(node.value),))

    def _yield(self, node: ast.Yield | ast.YieldFrom) -> Expression:
        if self.scope.kind is not DEF and self.scope.kind is not LAMBDA:
            self.outline.may_not_compile = True
        self.scope.yields = True
        if node.value:
            item = self.iterated(node.value) if type(node) is ast.YieldFrom else self.value(node.value)
            self.scope.returns.append(Display((item,)))
        return OPAQUE

    def _other(self, node: Any) -> Expression:
        """Read a rare kind of expression, a simple statement, or a pattern."""
        if isinstance(node, ast.pattern) and (name := getattr(node, "name", None) or getattr(node, "rest", None)):
            self.scope.bind(name, Binding(start_of(node), self.block, OPAQUE))
        for field in node._fields:
            children = getattr(node, field)
            for child in children if type(children) is list else (children,):
                if isinstance(child, ast.AST):
                    self.value(child)
        return OPAQUE


_MAY_NAME_A_FUNCTION = {str, Attribute, Lambda}
_READERS: dict[type, Callable[[ExpressionReader, Any], Expression]] = {
    ast.Subscript: ExpressionReader._subscript,
    ast.Dict: ExpressionReader._dict,
    ast.Starred: ExpressionReader._starred,
    ast.BinOp: ExpressionReader._binary,
    ast.UnaryOp: ExpressionReader._unary,
    ast.Compare: ExpressionReader._comparison,
    ast.BoolOp: ExpressionReader._boolean,
    ast.IfExp: ExpressionReader._conditional,
    ast.JoinedStr: ExpressionReader._formatted_string,
    ast.FormattedValue: ExpressionReader._formatted_value,
    ast.Lambda: ExpressionReader._lambda,
    ast.NamedExpr: ExpressionReader._named,
    ast.Await: ExpressionReader._await,
    **dict.fromkeys([ast.Yield, ast.YieldFrom], ExpressionReader._yield),
    **dict.fromkeys([ast.Tuple, ast.List, ast.Set], ExpressionReader._sequence),
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp], ExpressionReader._comprehension),
}


def annotation_of(node: Any) -> Expression:
    """A type, as an expression. One in quotes stays text, since few are ever looked at."""
    kind = type(node)
    if kind is ast.Name:
        name: str = node.id
        return name
    if kind is ast.Attribute:
        return Attribute(annotation_of(node.value), node.attr)
    if kind is ast.Subscript:
        arguments = node.slice.elts if type(node.slice) is ast.Tuple else [node.slice]
        return Item(annotation_of(node.value), Display(tuple([annotation_of(argument) for argument in arguments])))
    if kind is ast.BinOp:
        return Either((annotation_of(node.left), annotation_of(node.right)))
    if kind is ast.Constant:
        return Text(node.value) if type(node.value) is str else NONE
    return OPAQUE


def with_wildcards(template: str) -> str:
    """The pattern of the strings that `%` or `format` can make of a template."""
    return _PLACEHOLDER.sub(WILDCARD, template)


def _joined(parts: list[Expression]) -> Expression:
    pattern = "".join([part.pattern if type(part) is Text else WILDCARD for part in parts])
    return Text(pattern) if len(pattern) < _LONGEST_NAME else _ANY_TEXT
