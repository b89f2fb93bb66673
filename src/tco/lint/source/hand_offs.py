"""The calls whose results go nowhere but to certain other calls, as `f(x)` does in `gather(*[f(x) for x in xs])`."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator

_HOLDS_ITS_PARTS = ast.Starred, ast.List, ast.Tuple, ast.Set, ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.IfExp


class HandOffs:
    """Follows values through the displays and variables of one function, to the calls that `is_receiver` picks."""

    def __init__(self, function: ast.AST, is_receiver: Callable[[ast.Call], bool]) -> None:
        self._is_receiver = is_receiver
        self._parents = {child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)}
        self._reads: dict[str, list[ast.Name]] = defaultdict(list)
        for node in self._parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._reads[node.id].append(node)

    def calls(self) -> Iterator[ast.Call]:
        return (node for node in self._parents if isinstance(node, ast.Call) and self._is_handed_off(node))

    def _is_handed_off(self, call: ast.Call) -> bool:
        """Whether a call's result reaches a receiver, and nothing else that could use it."""
        is_received = False
        holders: list[ast.AST] = [call]
        variables = set()
        for holder in holders:
            match user := self._parents[holder]:
                case ast.Call() if holder is not user.func and self._is_receiver(user):
                    is_received = True
                case (
                    ast.Assign(targets=[ast.Name(id=variable)])
                    | ast.AnnAssign(target=ast.Name(id=variable))
                    | ast.AugAssign(target=ast.Name(id=variable))
                    | ast.Call(func=ast.Attribute(value=ast.Name(id=variable), attr="append" | "extend" | "add"))
                ):
                    if variable not in variables:
                        variables.add(variable)
                        holders += self._reads[variable]
                case ast.Attribute(attr="append" | "extend" | "add"):
                    pass
                case ast.If() | ast.UnaryOp(op=ast.Not()):  # It is only tested for being empty.
                    pass
                case _ if isinstance(user, _HOLDS_ITS_PARTS):
                    holders.append(user)
                case _:
                    return False
        return is_received
