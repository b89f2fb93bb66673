"""The calls that can be followed by name from one function, as names are bound now.

This one walk serves the runtime, `strict` and `explain`. It runs none of the user's code.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tco.core.callees import Callee
from tco.core.cycles import cycles
from tco.core.discovery import functions_in
from tco.core.flags import KIND
from tco.core.functions import contents_of
from tco.core.marks import original_code
from tco.core.resolution import looks_built_in, resolve_callee
from tco.core.verdicts import Call
from tco.tailcalls.runtime.dispatchers import is_dispatcher
from tco.tailcalls.runtime.plans import Options, can_eliminate, is_decorated


class Edge(NamedTuple):
    """One call, from one function to another that it may reach."""

    caller: Any
    call: Call
    target: Any
    """The function that is reached. Typed as functions, it and `caller` would be taken for methods."""
    callee: object
    """The target, or the object that wraps it."""


class CallGraph:
    """The functions of the root's module, and any decorated ones, that it may reach.

    With `tail_only`, it follows just the calls that a chain can make: tail calls that names resolve, straight to a
    function of the same kind. Otherwise it follows every call, also through wrappers and by spelling.
    `owner` is the class of a root whose class has no name yet. Until the root `is_defined`, its own name is unbound or
    means an older function.
    """

    def __init__(
        self, root: FunctionType, options: Options, tail_only: bool, owner: type | None = None, is_defined: bool = True
    ) -> None:
        self._root, self._options, self._tail_only = root, options, tail_only
        self._owner, self._is_defined = owner, is_defined
        self.edges: dict[FunctionType, list[Edge]] = {}
        self.has_unknown_callee = False
        by_code = {id(root.__code__): root}  # One closure of each code, or a chain of continuations has no end.
        reached = [root]
        for caller in reached:
            self.edges[caller] = []
            for edge in self._edges_from(caller):
                if id(edge.target.__code__) not in by_code:
                    by_code[id(edge.target.__code__)] = edge.target
                    reached.append(edge.target)
                if by_code[id(edge.target.__code__)] is edge.target:
                    self.edges[caller].append(edge)
                else:
                    self.has_unknown_callee = True

    def cycles(self, among: Collection[FunctionType] | None = None) -> list[list[FunctionType]]:
        """The groups of functions in which each can reach all, by way of any function or only of some."""
        allowed = self.edges if among is None else among
        return cycles(
            [self._root], lambda caller: (edge.target for edge in self.edges[caller] if edge.target in allowed)
        )

    def cycle_through_root(self, among: Collection[FunctionType] | None = None) -> list[FunctionType]:
        return next((cycle for cycle in self.cycles(among) if self._root in cycle), [])

    def recursive_calls(self) -> list[Edge]:
        """The calls on a cycle through the root."""
        cycle = dict.fromkeys(self.cycle_through_root())
        return [edge for caller in cycle for edge in self.edges[caller] if edge.target in cycle]

    def reaches(self, code: CodeType) -> bool:
        """Whether some call leads to a function with this code, decorated or not."""
        return any(original_code(edge.target.__code__) == code for edges in self.edges.values() for edge in edges)

    def _edges_from(self, caller: FunctionType) -> Iterator[Edge]:
        for call in self._calls_within(caller):
            callees = resolve_callee(caller, call.callee, self._owner)
            if any(map(is_dispatcher, callees)) or not (callees or looks_built_in(call.callee)):
                self.has_unknown_callee = True
            if self._tail_only:
                yield from (Edge(caller, call, callee, callee) for callee in callees if _can_chain(caller, callee))
            elif not (self._is_defined and callees) and self._names_root(caller, call.callee):
                yield Edge(caller, call, self._root, self._root)
            else:
                yield from (edge for callee in callees for edge in self._edges_through(caller, call, callee))

    def _calls_within(self, function: FunctionType) -> Iterator[Call]:
        """A function's calls, and the non-tail ones of its comprehensions and inner functions to outside names."""
        plan = self._options.plan_for(function.__code__)
        if self._tail_only:
            yield from (call for call in plan.calls if can_eliminate(plan.code, call)) if plan else ()
            return
        yield from plan.calls if plan else ()
        waiting = [(constant, frozenset[str]()) for constant in original_code(function.__code__).co_consts]
        while waiting:
            code, hidden = waiting.pop()
            if isinstance(code, CodeType):
                hidden = hidden.union(code.co_varnames, code.co_cellvars)
                waiting += ((constant, hidden) for constant in code.co_consts)
                if inner := self._options.plan_for(code):
                    yield from (call for call in inner.calls if not call.tail and call.callee.variable not in hidden)

    def _names_root(self, caller: FunctionType, callee: Callee) -> bool:
        is_beside_root = caller.__globals__ is self._root.__globals__ and len(callee.steps) <= (1 if self._owner else 0)
        return (caller is self._root or is_beside_root) and is_self_call(self._root, callee)

    def _edges_through(self, caller: FunctionType, call: Call, callee: object) -> Iterator[Edge]:
        functions = [] if isinstance(callee, type) else functions_in(callee)
        if is_dispatcher(callee):
            targets = [Edge(caller, call, function, function) for function in functions[1:]]
        else:
            targets = [Edge(caller, call, function, callee) for function in functions[:1]]
        for edge in targets:
            if original_code(edge.target.__code__) == original_code(self._root.__code__):
                yield edge._replace(target=self._root)
            elif is_dispatcher(callee) or (_is_near(caller, edge.target) and not self._is_outdated(edge.target)):
                yield edge

    def _is_outdated(self, function: FunctionType) -> bool:
        """Whether a function is left from before a reload, and will be defined again after the root."""
        if self._is_defined or self._owner:
            return False
        code, root = function.__code__, self._root.__code__
        return code.co_filename == root.co_filename and code.co_firstlineno >= root.co_firstlineno


def _can_chain(caller: FunctionType, callee: Any) -> bool:
    if type(callee) is not FunctionType or callee.__code__.co_flags & KIND != caller.__code__.co_flags & KIND:
        return False
    return callee.__globals__ is caller.__globals__


def _is_near(caller: FunctionType, target: FunctionType) -> bool:
    return target.__globals__ is caller.__globals__ or is_decorated(target) or caller in enclosed_functions(target)


def is_self_call(function: FunctionType, callee: Callee) -> bool:
    """Whether a callee is spelled as the function itself, for when its name isn't bound or its receiver is unknown."""
    code = function.__code__
    *scopes, _ = code.co_qualname.split(".")
    if not scopes or scopes[-1] == "<locals>":
        return callee.variable == code.co_name and code.co_name not in code.co_varnames + code.co_cellvars
    if callee.attribute not in (code.co_name, f"_{scopes[-1].lstrip('_')}{code.co_name}"):
        return False
    if callee.holder.variable in ("self", "cls", scopes[-1]):
        return True
    return not (callee.root == "super" or looks_built_in(callee) or resolve_callee(function, callee))


def enclosed_functions(callee: object) -> list[FunctionType]:
    """What a closure holds under another name than its own, as a decorator's wrapper does."""
    found: list[FunctionType] = []
    if type(callee) is FunctionType:
        for name, cell in zip(callee.__code__.co_freevars, callee.__closure__ or (), strict=True):
            found += (value for value in contents_of(cell) if type(value) is FunctionType and value.__name__ != name)
    return found
