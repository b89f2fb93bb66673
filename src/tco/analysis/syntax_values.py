"""Where the values in a function's syntax tree come from, for `ownership.py`."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from tco.analysis.ownership import COMPUTED, MAKE_ATOMS, NEW, Bindings, Provenance, TailCall
from tco.core.verdicts import Call, Shape

_NEW = (
    *(ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
    *(ast.Await, ast.Yield, ast.YieldFrom),
)


class Values:
    def __init__(self, variables: Collection[str], stored_name: Callable[[str], str]) -> None:
        """`variables` are the function's own, under the names that `stored_name` gives."""
        self._variables, self._stored_name = variables, stored_name

    def bindings(self, nodes: list[ast.AST]) -> Bindings:
        """`nodes` are all that belong to the function's own scope."""
        stored: dict[str, list[Provenance]] = defaultdict(list)
        addressed: list[ast.expr] = []
        operands: list[ast.expr] = []
        for node in nodes:
            for name in names_bound_by(node):
                stored[self._stored_name(name)].append(Provenance())
            for target, value in self._assignments(node):
                for name in (name for each in ast.walk(target) for name in names_bound_by(each)):
                    stored[self._stored_name(name)].append(value)
            match node:
                case ast.Call(func=ast.Name(id="id"), args=[subject]):
                    addressed.append(subject)
                case ast.BinOp():
                    operands += node.left, node.right
                case ast.AugAssign():
                    operands += node.target, node.value
        stores = {name: Provenance.derived(values) for name, values in stored.items() if name in self._variables}
        return Bindings(stores, self._variables_among(addressed), self._variables_among(operands))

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
            case ast.Call(func=ast.Name(id=name)) if name in MAKE_ATOMS and name not in self._variables:
                return Provenance()
            case ast.BinOp():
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

    def _assignments(self, node: ast.AST) -> Iterator[tuple[ast.AST, Provenance]]:
        match node:
            case ast.Assign():
                yield from ((target, self.provenance(node.value)) for target in node.targets)
            case ast.AnnAssign(value=ast.expr() as value) | ast.NamedExpr(value=value):
                yield node.target, self.provenance(value)
            case ast.AugAssign():
                yield node.target, COMPUTED
            case ast.For() | ast.AsyncFor():
                yield node.target, self.provenance(node.iter)
            case ast.withitem(optional_vars=ast.expr() as target):
                yield target, NEW
            case ast.Match():
                yield from ((case.pattern, self.provenance(node.subject)) for case in node.cases)

    def _variables_among(self, nodes: list[ast.expr]) -> frozenset[str]:
        names = (self._stored_name(node.id) for node in nodes if isinstance(node, ast.Name))
        return frozenset(name for name in names if name in self._variables)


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
