"""Find the tail calls of a function in its syntax tree.

Each node hands its children the position that they stand in, so one pass from the top gives every verdict. The pass
keeps its own stack: a tree may be as deep as the compiler allows.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tco.analysis.syntax_names import Function, is_private
from tco.core.callees import Callee, Operation
from tco.core.verdicts import (
    ASYNC_GENERATOR,
    HANDLING_EXCEPTION,
    INSIDE_TRY,
    INSIDE_WITH,
    MORE_WORK,
    NOT_IN_FUNCTION,
    RESULT_USED,
    Call,
    Reason,
    Span,
)

_PRECEDENCE = [
    reason.code
    for reason in (
        NOT_IN_FUNCTION,
        ASYNC_GENERATOR,
        RESULT_USED,
        INSIDE_TRY,
        INSIDE_WITH,
        HANDLING_EXCEPTION,
        MORE_WORK,
    )
]

_SKIPPED = (ast.Name, ast.Constant, ast.stmt)

# By class name, since not every version has every class.
_OPERATORS = {
    "Add": "+", "Sub": "-", "Mult": "*", "MatMult": "@", "Div": "/", "FloorDiv": "//", "Mod": "%", "Pow": "**",
    "LShift": "<<", "RShift": ">>", "BitOr": "|", "BitXor": "^", "BitAnd": "&",
    "UAdd": "+", "USub": "-", "Invert": "~", "Not": "not", "And": "and", "Or": "or",
}  # fmt: skip
_CONSUMERS = {
    name: consumer
    for consumer, names in {
        "a comparison": "Compare",
        "a comprehension": "ListComp SetComp DictComp comprehension",
        "a condition": "If IfExp While match_case",
        "a definition": "FunctionDef AsyncFunctionDef Lambda ClassDef arguments arg",
        "a dict": "Dict",
        "a generator expression": "GeneratorExp",
        "a list": "List",
        "a set": "Set",
        "a string": "FormattedValue Interpolation",
        "a subscript": "Subscript Slice",
        "a tuple": "Tuple",
        "an assignment": "Assign AnnAssign NamedExpr",
        "another call": "Call keyword",
        "`*`": "Starred",
        "`assert`": "Assert",
        "`await`": "Await",
        "`except`": "ExceptHandler",
        "`for`": "For AsyncFor",
        "`match`": "Match",
        "`raise`": "Raise",
        "`with`": "withitem",
        "`yield`": "Yield",
        "`yield from`": "YieldFrom",
    }.items()
    for name in names.split()
}


class _Point(NamedTuple):
    """A statement, with the ways on from it. Where a point is expected, None is the function's end."""

    block: list[ast.stmt]
    place: int
    after_block: _Point | None
    after_loop: _Point | None

    def following(self) -> _Point | None:
        block, place, after_block, after_loop = self
        return _Point(block, place + 1, after_block, after_loop) if place + 1 < len(block) else after_block


class _Position(NamedTuple):
    """What becomes of an expression's value."""

    obstacle: Reason | None
    dropped: bool = False
    delegated: bool = False


def tail_calls(function: Function | ast.Module) -> dict[ast.Call, Call]:
    """A verdict for every call in the body, in no set order.

    The decorators and defaults of nested functions belong to this body, and so do nested classes and comprehensions.
    The bodies of nested functions and lambdas don't.
    """
    pending: list[tuple[ast.AST, _Position]] = []
    if isinstance(function, ast.Lambda):
        pending.append((function.body, _Position(None)))
    else:
        pending.extend(_expressions(function))
    positions: dict[ast.Call, _Position] = {}
    everywhere = None
    while pending:
        node, position = pending.pop()
        if isinstance(node, ast.Call):
            positions[node] = position
        elif isinstance(node, ast.Yield) and isinstance(function, ast.AsyncFunctionDef):
            everywhere = ASYNC_GENERATOR
        pending.extend(_operands(node, position))
    calls = {}
    for node, position in positions.items():
        obstacle = _first(position.obstacle, everywhere)
        dropped = position.dropped and not obstacle
        calls[node] = Call(span_of(node), _callee_of(node.func), obstacle, dropped, position.delegated)
    return calls


def span_of(node: ast.expr) -> Span:
    return Span(node.lineno, node.end_lineno or node.lineno, node.col_offset, node.end_col_offset or 0)


def _expressions(scope: ast.FunctionDef | ast.AsyncFunctionDef | ast.Module) -> Iterator[tuple[ast.AST, _Position]]:
    """Whatever the statements hold other than statements, each with its position."""
    blocks: list[tuple[list[ast.stmt], _Point | None, _Point | None, Reason | None]]
    blocks = [(scope.body, None, None, NOT_IN_FUNCTION if isinstance(scope, ast.Module) else None)]
    while blocks:
        block, after_block, after_loop, around = blocks.pop()
        for place, statement in enumerate(block):
            here = _Point(block, place, after_block, after_loop)
            after = here.following()
            match statement:
                case ast.Return(value=ast.expr() as value):
                    yield value, _Position(around)
                    continue
                case ast.Expr(value=ast.Constant()):
                    continue
                case ast.Expr(value=value):
                    yield value, _Position(around or (None if _only_returns(after) else MORE_WORK), dropped=True)
                    continue
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                ) if not around and _returns_variable(after, name) and is_private(name, scope):  # type: ignore[arg-type]
                    yield value, _Position(None)
                    continue
                case ast.If():
                    blocks += (statement.body, after, after_loop, around), (statement.orelse, after, after_loop, around)
                case ast.For() | ast.AsyncFor() | ast.While():
                    blocks += (statement.body, here, after, around), (statement.orelse, after, after_loop, around)
                case ast.Match():
                    blocks += ((case.body, after, after_loop, around) for case in statement.cases)
                case ast.With() | ast.AsyncWith():
                    blocks.append((statement.body, after, after_loop, _first(around, INSIDE_WITH)))
                case ast.Try() | ast.TryStar():
                    protected = _first(around, INSIDE_TRY)
                    handling = _first(around, HANDLING_EXCEPTION)
                    in_handler = protected if statement.finalbody else handling
                    blocks.append((statement.body, after, after_loop, protected))
                    blocks += ((handler.body, after, after_loop, in_handler) for handler in statement.handlers)
                    blocks.append((statement.orelse, after, after_loop, protected if statement.finalbody else around))
                    blocks.append((statement.finalbody, after, after_loop, handling))
                case ast.ClassDef():
                    blocks.append((statement.body, None, None, NOT_IN_FUNCTION))
            yield statement, _Position(around)


def _only_returns(point: _Point | None) -> bool:
    """Whether all that happens from this point on is that None is returned."""
    match _next_with_effect(point):
        case None | ast.Return(value=None | ast.Constant(value=None)):
            return True
    return False


def _returns_variable(point: _Point | None, name: str) -> bool:
    """Whether all that happens from this point on is that a variable is returned."""
    match _next_with_effect(point):
        case ast.Return(value=ast.Name(id=returned)):
            return returned == name
    return False


def _next_with_effect(point: _Point | None) -> ast.stmt | None:
    """The first statement from this point on that does something, or None at the function's end."""
    while point:
        match point.block[point.place]:
            case ast.Break():
                point = point.after_loop
            case (
                ast.Pass()
                | ast.Global()
                | ast.Nonlocal()
                | ast.Expr(value=ast.Constant())
                | ast.AnnAssign(target=ast.Name(), value=None)
            ):
                point = point.following()
            case ast.If(test=ast.Constant(value=condition), body=body, orelse=orelse):
                taken = body if condition else orelse
                point = _Point(taken, 0, point.following(), point.after_loop) if taken else point.following()
            case statement:
                return statement
    return None


def _operands(node: ast.AST, position: _Position) -> Iterator[tuple[ast.AST, _Position]]:
    """The children that may hold calls, statements and a lambda's body aside, each with its position."""
    passed_on: list[ast.expr] = []
    match node:
        case ast.IfExp():
            passed_on = [node.body, node.orelse]
        case ast.BoolOp():
            passed_on = node.values[-1:]
        case ast.Await() | ast.YieldFrom() if not position.delegated:
            yield node.value, position._replace(delegated=True)
            return
    used = None
    for field in ["args"] if isinstance(node, ast.Lambda) else node._fields:
        children = getattr(node, field, None)
        for child in children if isinstance(children, list) else [children]:
            if isinstance(child, ast.AST) and not isinstance(child, _SKIPPED) and child._fields:
                used = used or _used_by(
                    None if position.obstacle is NOT_IN_FUNCTION else _consumer(node),
                    isinstance(node, (ast.Await, ast.YieldFrom)),
                )
                yield child, position if child in passed_on else used


@lru_cache(maxsize=1024)
def _used_by(consumer: str | None, delegated: bool) -> _Position:
    """The position of an operand. Outside a function, no consumer is named."""
    return _Position(RESULT_USED.about(consumer) if consumer else NOT_IN_FUNCTION, delegated=delegated)


def _consumer(node: ast.AST) -> str:
    """What a node does with the value of a child, in words."""
    match node:
        case ast.BinOp() | ast.UnaryOp() | ast.BoolOp():
            return f"`{_OPERATORS[type(node.op).__name__]}`"
        case ast.AugAssign():
            return f"`{_OPERATORS[type(node.op).__name__]}=`"
        case ast.Attribute():
            return f"`.{node.attr}`"
    return _CONSUMERS.get(type(node).__name__, "an expression")


def _first(one: Reason | None, other: Reason | None) -> Reason | None:
    """The reason that is given where two may hold."""
    if one and other:
        return min(one, other, key=lambda reason: _PRECEDENCE.index(reason.code))
    return one or other


def _callee_of(node: ast.expr) -> Callee:
    steps: list[str | Operation] = []
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        if isinstance(node, ast.Call):
            steps.append(Operation.CALL)
            node = node.func
        else:
            steps.append(node.attr if isinstance(node, ast.Attribute) else Operation.SUBSCRIPT)
            node = node.value
    return Callee(node.id if isinstance(node, ast.Name) else None, tuple(reversed(steps)))
