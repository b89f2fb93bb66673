"""Where the values in a function's syntax tree come from, for `ownership.py`."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import permutations

from tco.analysis.ownership import COMPUTED, MAKE_ATOMS, NEW, Bindings, Provenance, TailCall, joined
from tco.core.verdicts import Call, Shape

_NEW = (
    *(ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
    *(ast.Await, ast.Yield, ast.YieldFrom),
)
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef


class Values:
    def __init__(self, variables: Collection[str], stored_name: Callable[[str], str]) -> None:
        """`variables` are the function's own, under the names that `stored_name` gives."""
        self._variables, self._stored_name = variables, stored_name

    def bindings(self, nodes: list[ast.AST]) -> Bindings:
        """`nodes` are all that belong to the function's own scope."""
        stored: dict[str, list[Provenance]] = defaultdict(list)
        addressed: list[ast.expr] = []
        operands: list[ast.expr] = []
        altered: list[ast.expr] = []
        outer: set[str] = set()
        for node in nodes:
            for name in names_bound_by(node):
                stored[self._stored_name(name)].append(NEW if isinstance(node, _FUNCTIONS) else Provenance())
            for target, value in self._assignments(node):
                for name in (name for each in ast.walk(target) for name in names_bound_by(each)):
                    stored[self._stored_name(name)].append(value)
            match node:
                case ast.Call(func=ast.Name(id="id"), args=[subject]):
                    addressed.append(_root(subject))
                case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                    altered.append(_root(node))
                case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
                    altered.append(_root(method))
                case ast.Global() | ast.Nonlocal():
                    outer.update(map(self._stored_name, node.names))
                case ast.BinOp():
                    operands += node.left, node.right
                case ast.AugAssign():
                    operands += node.target, node.value
        stores = {name: Provenance.derived(values) for name, values in stored.items() if name in self._variables}
        holders = [node.value for node in nodes if isinstance(node, ast.Attribute)]
        names = self._names_among
        return Bindings(stores, names(addressed), names(operands), names(altered) | outer, names(holders))

    def tail_call(self, node: ast.Call, call: Call) -> TailCall:
        receiver = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        values = [*map(self.provenance, [receiver, *arguments_of(node)])]
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
            values = [each._replace(variable=None) for each in values]  # After `:=`, a variable has another value.
        return TailCall(call, shape_of(node), self.provenance(node.func), values[0], tuple(values[1:]))

    def provenance(self, node: ast.expr) -> Provenance:
        match node:
            case ast.Name() if self._stored_name(node.id) in self._variables:
                return Provenance.of_variable(self._stored_name(node.id))
            case ast.Name():
                return Provenance(sources=frozenset([self._stored_name(node.id)]))
            case ast.Call(func=ast.Name(id=name)) if name in MAKE_ATOMS and name not in self._variables:
                return Provenance()
            case ast.BinOp():
                return self._computed(node.left, node.right)
            case ast.JoinedStr():
                return COMPUTED
            case ast.Subscript(slice=ast.Slice()):
                return Provenance.derived([COMPUTED, self.provenance(node.value)])
            case ast.Attribute() | ast.Subscript() | ast.Starred() | ast.NamedExpr():
                parts = [node.value]
            case ast.IfExp():
                parts = [node.body, node.orelse]
            case ast.BoolOp():
                parts = node.values
            case ast.Tuple():
                parts = node.elts
            case _:
                return NEW if isinstance(node, (ast.Call, *_NEW)) else Provenance()
        return Provenance.derived(map(self.provenance, parts))

    def _computed(self, *operands: ast.expr) -> Provenance:
        for one, other in permutations(operands):
            if isinstance(one, ast.List | ast.Set | ast.Tuple | ast.Dict):
                contents = (self.provenance(each) for each in ast.iter_child_nodes(one) if isinstance(each, ast.expr))
                return joined(Provenance.derived(contents), self.provenance(other))
        return COMPUTED

    def _assignments(self, node: ast.AST) -> Iterator[tuple[ast.AST, Provenance]]:
        match node:
            case ast.Assign():
                value = NEW if isinstance(node.value, ast.Lambda) else self.provenance(node.value)
                yield from ((target, value) for target in node.targets)
            case ast.AnnAssign(value=ast.expr() as written) | ast.NamedExpr(value=written):
                yield node.target, self.provenance(written)
            case ast.AugAssign():
                yield node.target, self._computed(node.target, node.value)
            case ast.For() | ast.AsyncFor():
                yield node.target, self.provenance(node.iter)
            case ast.withitem(optional_vars=ast.expr() as target):
                yield target, NEW
            case ast.Match():
                yield from ((case.pattern, self.provenance(node.subject)) for case in node.cases)

    def _names_among(self, nodes: list[ast.expr]) -> frozenset[str]:
        return frozenset(self._stored_name(node.id) for node in nodes if isinstance(node, ast.Name))


def _root(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node


def names_bound_by(node: ast.AST) -> Iterator[str]:
    """The name that a node itself binds or deletes, if any."""
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            yield node.id
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]
        case ast.AST(name=str(name)) | ast.MatchMapping(rest=str(name)):  # type: ignore[misc]
            yield name


def arguments_of(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def shape_of(call: ast.Call) -> Shape | None:
    """None for a call with `*` or `**`."""
    keywords = tuple(keyword.arg for keyword in call.keywords if keyword.arg)
    if len(keywords) < len(call.keywords) or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    return Shape(len(call.args), keywords)
