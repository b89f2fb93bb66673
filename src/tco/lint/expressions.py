"""Boil expressions down to the tuples of `scopes`, noting the calls and bindings within them on the way.

This is the scan's inner loop, and is written for speed. It recurs only from Python to Python, which takes no C stack.
"""

from __future__ import annotations

import ast
import re
from typing import Any

from tco.lint.scopes import (
    ARGUMENT,
    ATTRIBUTE,
    CALL,
    DATA,
    DISPLAY,
    EITHER,
    ITEM,
    LAMBDA,
    LINE,
    NOTHING,
    OPAQUE,
    OPERATOR,
    TEXT,
    UNPACKED,
    WHOLE_BODY,
    WILDCARD,
    WITHIN,
    Binding,
    Expression,
    Kind,
    Outline,
    Scope,
    Signature,
    SourcePlace,
    Store,
)

_A_PARAMETER: tuple[Binding, ...] = ((0, WHOLE_BODY, ARGUMENT),)
_ANY_TEXT: Expression = (TEXT, WILDCARD)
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
    """Adds to `outline`. The other attributes say where the expression that is being read stands."""

    def __init__(self) -> None:
        self.outline = Outline()
        self.scope = self.outline.top
        self.block = WHOLE_BODY
        self.notes_operators = False
        """Operators are too many to note everywhere. They are noted where they tend to recur, or a promise is made."""

    def value(self, node: Any) -> Expression:
        kind = type(node)
        if kind is ast.Name:
            return node.id
        if kind is ast.Constant:
            constant = node.value
            if type(constant) is str:
                return (TEXT, constant) if len(constant) < _LONGEST_NAME else _ANY_TEXT
            return NOTHING if constant is None else DATA
        expression: Expression
        scope = self.scope
        if kind is ast.Call:
            callee, keywords = node.func, node.keywords
            if type(callee) is ast.Name:
                callee = callee.id
            elif type(callee) is ast.Attribute:
                holder = callee.value
                callee = (ATTRIBUTE, holder.id if type(holder) is ast.Name else self.value(holder), callee.attr)
            else:
                callee = self.value(callee)
            arguments = tuple([each.id if type(each) is ast.Name else self.value(each) for each in node.args])
            expression = (CALL, callee, arguments, self._keywords(keywords) if keywords else ())
            sites = scope.function.calls
        elif kind is ast.Attribute:
            holder = node.value
            expression = (ATTRIBUTE, holder.id if type(holder) is ast.Name else self.value(holder), node.attr)
            sites = scope.function.implicit_calls
        else:
            return _READERS.get(kind, ExpressionReader._other)(self, node)
        start, end = node.lineno * LINE + node.col_offset, node.end_lineno * LINE + node.end_col_offset
        sites.append((scope, expression, start, end))
        return expression

    def assign(self, target: Any, value: Expression, place: SourcePlace, annotation: Expression | None = None) -> None:
        kind, scope = type(target), self.scope
        if kind is ast.Name:
            scope.bind(target.id, (place, self.block, value))
        elif kind is ast.Attribute:
            holder = self.value(target.value)
            site = (scope, (ATTRIBUTE, holder, target.attr), start_of(target), end_of(target))
            self.outline.stores.append(Store(site, value, annotation))
            if (owner := scope.owner) and owner.instance_names is not None and holder in scope.signature.positional[:1]:
                owner.instance_names.add(target.attr)
        elif kind is ast.Subscript:
            item = self._subscript(target, "__setitem__")
            self.outline.stores.append(Store((scope, item, start_of(target), end_of(target)), value))
        elif kind is ast.Starred:
            self.assign(target.value, (DISPLAY, (value,)), place)
        else:
            paired = value[0] is DISPLAY and len(value[1]) == len(target.elts) > 1 and UNPACKED not in value[1]
            for number, element in enumerate(target.elts):
                self.assign(element, value[1][number] if paired else (ITEM, value, DATA), place)

    def iterated(self, node: Any) -> Expression:
        """An item of the iterable `node`."""
        return (ITEM, self._operand(node, "__iter__", node), DATA)

    def open(self, kind: Kind, name: str, node: Any) -> Scope:
        scope = Scope(self.outline, self.scope, kind, name, node.lineno * LINE + node.col_offset)
        scope.end = end_of(node)
        self.outline.scopes.append(scope)
        return scope

    def bind_parameters(self, function: Scope, parameters: ast.arguments) -> None:
        positional = parameters.posonlyargs + parameters.args
        keyword_only, more, more_keywords = parameters.kwonlyargs, parameters.vararg, parameters.kwarg
        names = []
        for each in positional + keyword_only:
            names.append(each.arg)
            if each.annotation:
                function.annotations[each.arg] = annotation_of(each.annotation)
        required = len(positional) - len(parameters.defaults)
        defaults = zip(names[required:], parameters.defaults + parameters.kw_defaults, strict=True)
        function.signature = Signature(
            tuple(names[: len(positional)]),
            required,
            tuple(names[len(positional) :]),
            more is not None,
            more_keywords is not None,
            tuple([(name, self.value(default)) for name, default in defaults if default]),
        )
        names += [each.arg for each in (more, more_keywords) if each]
        function.bindings = dict.fromkeys(names, _A_PARAMETER)
        self.outline.doubtful |= len(function.bindings) < len(names)

    def _keywords(self, keywords: list[ast.keyword]) -> tuple[tuple[str | None, Expression], ...]:
        if len(keywords) > 1:
            names = [keyword.arg for keyword in keywords if keyword.arg]
            self.outline.doubtful |= len(set(names)) < len(names)
        return tuple([(keyword.arg, self.value(keyword.value)) for keyword in keywords])

    def _operand(self, node: Any, method: str | None, operation: Any) -> Expression:
        """Read `node`, on which `operation` calls a special method."""
        operand = self.value(node)
        if self.notes_operators and method:
            site = (self.scope, (OPERATOR, operand, method), start_of(operation), end_of(operation))
            self.scope.function.implicit_calls.append(site)
        return operand

    def _subscript(self, node: Any, method: str = "__getitem__") -> Expression:
        container = self._operand(node.value, method, node)
        index = self.value(node.slice)
        return container if type(node.slice) is ast.Slice and method == "__getitem__" else (ITEM, container, index)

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
            named = [(scope, item) for item in items if type(item) is str or item[0] is ATTRIBUTE or item[0] is LAMBDA]
            self.outline.table_entries += named
        return (DISPLAY, items)

    def _starred(self, node: ast.Starred) -> Expression:
        self.iterated(node.value)
        return UNPACKED

    def _binary(self, node: ast.BinOp) -> Expression:
        operator = type(node.op)
        left = self._operand(node.left, _SPECIAL_METHODS[operator], node)
        if operator is ast.Mod and left[0] is TEXT:
            self._operand(node.right, "__str__" if "%s" in left[1] or "%r" not in left[1] else "__repr__", node)
            return (TEXT, with_wildcards(left[1]))
        right = self.value(node.right)
        if operator is ast.Add and (left[0] is TEXT or right[0] is TEXT):
            return _joined([left, right])
        return OPAQUE

    def _unary(self, node: ast.UnaryOp) -> Expression:
        self._operand(node.operand, _SPECIAL_METHODS[type(node.op)], node)
        return DATA if type(node.op) is ast.Not else OPAQUE

    def _comparison(self, node: ast.Compare) -> Expression:
        method = _SPECIAL_METHODS.get(type(node.ops[0]))
        first, second = node.left, node.comparators[0]
        if method == "__contains__":
            first, second = second, first
        self._operand(first, method, node)
        self.value(second)
        for other in node.comparators[1:]:
            self.value(other)
        return DATA

    def _boolean(self, node: ast.BoolOp) -> Expression:
        return (EITHER, tuple([self.value(option) for option in node.values]))

    def _conditional(self, node: ast.IfExp) -> Expression:
        self.value(node.test)
        return (EITHER, (self.value(node.body), self.value(node.orelse)))

    def _formatted_string(self, node: ast.JoinedStr) -> Expression:
        return _joined([self.value(part) for part in node.values])

    def _formatted_value(self, node: ast.FormattedValue) -> Expression:
        self._operand(node.value, "__repr__" if node.conversion == ord("r") else "__format__", node.value)
        if node.format_spec:
            self.value(node.format_spec)
        return _ANY_TEXT

    def _lambda(self, node: ast.Lambda) -> Expression:
        function = self.open("lambda", "<lambda>", node)
        self.bind_parameters(function, node.args)
        outside = self.scope, self.block
        self.scope, self.block = function, WHOLE_BODY
        function.returns.append(self.value(node.body))
        self.scope, self.block = outside
        return (LAMBDA, function)

    def _comprehension(self, node: Any) -> Expression:
        item = (WITHIN, self.scope, self.iterated(node.generators[0].iter))
        outside = self.scope, self.block
        inside = self.open("comprehension", "<comprehension>", node)
        self.scope, self.block = inside, WHOLE_BODY
        for number, clause in enumerate(node.generators):
            self.assign(clause.target, self.iterated(clause.iter) if number else item, 0)
            for condition in clause.ifs:
                self.value(condition)
        if type(node) is ast.DictComp:
            element = self.value(node.key)
            element = self.value(node.value) if node.value else element
        else:
            element = self.value(node.elt)
        self.scope, self.block = outside
        return (DISPLAY, ((WITHIN, inside, element),))

    def _named(self, node: ast.NamedExpr) -> Expression:
        value, scope = self.value(node.value), self.scope
        while scope.kind == "comprehension" and scope.parent:
            scope = scope.parent
        # It may not be evaluated, so it never hides an earlier binding for certain.
        bound = (EITHER, (value if scope is self.scope else (WITHIN, self.scope, value), OPAQUE))
        scope.bind(node.target.id, (end_of(node), self.block, bound))
        return value

    def _await(self, node: ast.Await) -> Expression:
        self.outline.doubtful |= not (self.scope.is_async and self.scope.kind == "def")
        return (EITHER, (self.value(node.value),))

    def _yield(self, node: ast.Yield | ast.YieldFrom) -> Expression:
        self.outline.doubtful |= self.scope.kind not in ("def", "lambda")
        self.scope.yields = True
        if node.value:
            item = self.iterated(node.value) if type(node) is ast.YieldFrom else self.value(node.value)
            self.scope.returns.append((DISPLAY, (item,)))
        return OPAQUE

    def _other(self, node: Any) -> Expression:
        """A rare kind of expression, a simple statement, or a pattern."""
        if isinstance(node, ast.pattern) and (name := getattr(node, "name", None) or getattr(node, "rest", None)):
            self.scope.bind(name, (start_of(node), self.block, OPAQUE))
        for field in node._fields:
            children = getattr(node, field)
            for child in children if type(children) is list else (children,):
                if isinstance(child, ast.AST):
                    self.value(child)
        return OPAQUE


_READERS: dict[type, Any] = {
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
    """A type, as an expression. One in quotes stays TEXT, since few are ever looked at."""
    kind = type(node)
    if kind is ast.Name:
        return node.id
    if kind is ast.Attribute:
        return (ATTRIBUTE, annotation_of(node.value), node.attr)
    if kind is ast.Subscript:
        arguments = node.slice.elts if type(node.slice) is ast.Tuple else [node.slice]
        return (ITEM, annotation_of(node.value), (DISPLAY, tuple([annotation_of(each) for each in arguments])))
    if kind is ast.BinOp:
        return (EITHER, (annotation_of(node.left), annotation_of(node.right)))
    if kind is ast.Constant:
        return (TEXT, node.value) if type(node.value) is str else NOTHING
    return OPAQUE


def with_wildcards(template: str) -> str:
    """The pattern of the strings that `%` or `format` can make of a template."""
    return _PLACEHOLDER.sub(WILDCARD, template)


def _joined(parts: list[Expression]) -> Expression:
    pattern = "".join([part[1] if part[0] is TEXT else WILDCARD for part in parts])
    return (TEXT, pattern) if len(pattern) < _LONGEST_NAME else _ANY_TEXT


def start_of(node: Any) -> SourcePlace:
    return node.lineno * LINE + node.col_offset  # type: ignore[no-any-return]


def end_of(node: Any) -> SourcePlace:
    return node.end_lineno * LINE + node.end_col_offset  # type: ignore[no-any-return]
