"""Which names the nodes of a syntax tree bind, and which a function shares with other scopes."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_WITH_BODIES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def names_bound_by(node: ast.AST) -> Iterator[str]:
    """The name that a node itself binds or deletes, if any."""
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            yield node.id
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]
        case ast.AST(name=str(name)) | ast.MatchMapping(rest=str(name)):  # type: ignore[misc]
            yield name


def in_scope(roots: Iterable[ast.AST]) -> list[ast.AST]:
    """Some nodes, and all under them that belongs to the same scope. A comprehension does, but for its variables."""
    nodes = [*roots]
    for node in nodes:
        for field, value in ast.iter_fields(node):
            is_inner = field in ("body", "type_params") and isinstance(node, _WITH_BODIES)
            if not is_inner and not (field == "target" and isinstance(node, ast.comprehension)):
                nodes += (
                    child for child in (value if isinstance(value, list) else [value]) if isinstance(child, ast.AST)
                )
    return nodes


def is_private(name: str, function: Function) -> bool:
    """Whether a name that a function assigns to is its own variable, which no nested scope can see."""
    own = _nodes_of(function)
    if any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in own):
        return False
    nested = [node for node in own if isinstance(node, _WITH_BODIES + _COMPREHENSIONS)]
    for scope in nested:
        nodes = _nodes_of(scope)
        if isinstance(scope, ast.ClassDef) or not _hides(name, scope, nodes):
            if any(_mentions(name, node) for node in nodes):
                return False
            nested += (node for node in nodes if isinstance(node, _WITH_BODIES))
    return True


def _nodes_of(scope: ast.AST) -> list[ast.AST]:
    if isinstance(scope, _COMPREHENSIONS):
        outside = {*in_scope([scope.generators[0].iter])}  # The enclosing scope evaluates the first iterable.
        return [node for node in in_scope(ast.iter_child_nodes(scope)) if node not in outside]
    body = getattr(scope, "body", None) or [*ast.iter_child_nodes(scope)]
    return in_scope(body if isinstance(body, list) else [body])


def _hides(name: str, scope: ast.AST, nodes: list[ast.AST]) -> bool:
    """Whether a nested function has a variable of that name itself."""
    if not isinstance(scope, Function) or any(isinstance(node, ast.Nonlocal) and name in node.names for node in nodes):
        return False
    is_parameter = any(isinstance(node, ast.arg) and node.arg == name for node in ast.walk(scope.args))
    return is_parameter or any(name in names_bound_by(node) for node in nodes)


def _mentions(name: str, node: ast.AST) -> bool:
    return (isinstance(node, ast.Name) and node.id == name) or (isinstance(node, ast.Nonlocal) and name in node.names)
