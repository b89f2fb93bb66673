"""Whether a call is sure to run when its function does, as far as the statements around it show."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from tco.lint.source.places import FILE_START, Place, end_of, start_of

_MAY_BE_SKIPPED: dict[type, tuple[str, ...]] = {
    **dict.fromkeys([ast.If, ast.IfExp, ast.For, ast.AsyncFor, ast.While], ("body", "orelse")),
    **dict.fromkeys([ast.Try, ast.TryStar], ("handlers",)),
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.GeneratorExp], ("elt",)),
    ast.DictComp: ("key", "value"),
    ast.Assert: ("test", "msg"),
    ast.BoolOp: ("values",),
    ast.Match: ("cases",),
}
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
_EXITS = ast.Break, ast.Continue, ast.Return
_DISPLAYS = ast.Tuple, ast.List, ast.Set
_SCRIPT_TESTS = {
    ast.dump(ast.parse(test, mode="eval").body) for test in ("__name__ == '__main__'", "'__main__' == __name__")
}


class Loop(NamedTuple):
    """A `for` statement over a display or a name, that makes a call in every round and that nothing ends early."""

    binds_at: Place
    """Where its variable takes each item."""
    sure_from: Place
    """Once its function gets past this place, the loop runs."""


class CallContext(NamedTuple):
    """What the code around a call does with it."""

    sure_from: Place
    """Once its function gets past this place, the call runs, unless something raises."""
    is_discarded: bool
    """Whether it is a statement by itself."""
    loop: Loop | None


class CallContexts:
    """Finds the contexts of the calls in one module."""

    def __init__(self, module: ast.Module) -> None:
        self._module = module
        self._by_end: dict[Place, CallContext] = {}
        self._return_ends: dict[ast.AST, list[Place]] = {}

    def at(self, call_end: Place) -> CallContext:
        """The context of the call that ends at a place."""
        if call_end not in self._by_end:
            self._by_end[call_end] = self._find(call_end)
        return self._by_end[call_end]

    @cached_property
    def fixed_displays(self) -> set[Place]:
        """Where the assignments end that give a name a tuple, or a list or set that is only ever looped over."""
        nodes = list(ast.walk(self._module))
        looped_over = {node.iter for node in nodes if isinstance(node, ast.For)}
        reads = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
        may_change = {read.id for read in reads if read not in looped_over}
        ends = set()
        for node in nodes:
            match node:
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=value)
                ) if isinstance(value, ast.Tuple if name in may_change else _DISPLAYS):
                    ends.add(end_of(node))
        return ends

    def _find(self, call_end: Place) -> CallContext:
        sure_from, function, loop = FILE_START, None, None
        node: ast.AST = self._module
        parent = node
        while not (isinstance(node, ast.Call) and end_of(node) == call_end):
            field, first, child = _child_around(node, call_end)
            if isinstance(node, _FUNCTIONS) and field == "body":
                sure_from, function, loop = FILE_START, node, None
            elif field in _MAY_BE_SKIPPED.get(type(node), ()) and not _is_script_block(node, field):
                loop = _whole_loop(node, sure_from) if field == "body" else None
                sure_from = _start(first if isinstance(child, ast.stmt) else child)
            parent, node = node, child
        if function:
            if function not in self._return_ends:
                self._return_ends[function] = list(_return_ends(function))
            last_return = max((end for end in self._return_ends[function] if end < call_end), default=FILE_START)
            sure_from = max(sure_from, last_return)
            loop = loop and loop._replace(sure_from=max(loop.sure_from, last_return))
        return CallContext(sure_from, isinstance(parent, ast.Expr), loop)


def _whole_loop(node: ast.AST, sure_from: Place) -> Loop | None:
    if not (isinstance(node, ast.For) and isinstance(node.iter, (ast.Name, *_DISPLAYS))):
        return None
    return None if any(isinstance(part, _EXITS) for part in ast.walk(node)) else Loop(end_of(node.iter), sure_from)


def _child_around(node: ast.AST, place: Place) -> tuple[str, ast.AST, ast.AST]:
    """The field of a node that holds a place, that field's first child, and the child that holds it."""
    for field, value in ast.iter_fields(node):
        children = value if type(value) is list else [value]
        first = children[0] if children else None
        if isinstance(first, ast.stmt):  # A module may have thousands, and a call in each.
            children = children[bisect_left(children, place, key=end_of) :][:1]
        for child in children:
            if isinstance(child, ast.AST) and _start(child) < place <= _end(child):
                return field, first or child, child
    raise AssertionError("a site of the outline is a call in the tree")


def _placed_parts(node: ast.AST) -> list[Any]:
    """What gives a node its extent. One with no position of its own, such as a `case`, goes by what it holds."""
    if hasattr(node, "end_col_offset"):
        return [node, *getattr(node, "decorator_list", ())]
    return [part for part in ast.walk(node) if hasattr(part, "end_col_offset")]


def _start(node: ast.AST) -> Place:
    return min(map(start_of, _placed_parts(node)), default=FILE_START)


def _end(node: ast.AST) -> Place:
    return max(map(end_of, _placed_parts(node)), default=FILE_START)


def _is_script_block(node: ast.AST, field: str) -> bool:
    """Whether a block is that of `if __name__ == "__main__"`, where a program sets itself up."""
    match node:
        case ast.If(test=ast.Compare(left=ast.Name() | ast.Constant(), comparators=[ast.Name() | ast.Constant()])):
            return field == "body" and ast.dump(node.test) in _SCRIPT_TESTS
    return False


def _return_ends(function: ast.AST) -> Iterator[Place]:
    """Where each of a function's own `return` statements ends."""
    pending = list(ast.iter_child_nodes(function))
    for node in pending:
        if isinstance(node, ast.Return):
            yield end_of(node)
        elif not isinstance(node, (ast.expr, *_FUNCTIONS)):
            pending += ast.iter_child_nodes(node)
