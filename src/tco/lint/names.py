"""What a name stands for, as far as the given files prove it. Where they don't, the answer is None."""

from __future__ import annotations

import ast
import builtins
import os
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from tco.lint.files import SourceFile
from tco.lint.modules import Modules
from tco.lint.scopes import (
    MOST_BINDINGS,
    NEVER,
    NOTHING,
    THIS_MODULE,
    Binding,
    Expression,
    Import,
    Outline,
    Parameter,
    Place,
    Scope,
)


class Function(NamedTuple):
    scope: Scope
    wrapped: bool = False
    """A decorator stands between a caller and the function."""


class Member(NamedTuple):
    """A class, or an instance of it."""

    owner: Scope
    instance: bool = False
    exact: bool = True
    """False for `self` and `cls`, which may belong to a subclass."""
    skip: bool = False
    """As seen through `super()`."""


class Module(NamedTuple):
    path: str


class External(NamedTuple):
    """Something outside the given files, by its dotted name."""

    name: str
    called: bool = False


Value = Function | Member | Module | External | Parameter | None

TCO = External("tco.tco")
STACKSAFE = External("tco.stacksafe")
_OURS = {
    "tco.tco": TCO,
    "tco.tailcalls.decorator.tco": TCO,
    "tco.stacksafe": STACKSAFE,
    "tco.deep.stacksafe": STACKSAFE,
}
_SUPER = External("builtins.super")
_STATIC = External("builtins.staticmethod")
_CLASS = External("builtins.classmethod")
_OVERLOAD = External("typing.overload")
_UNCHANGED = {"builtins.staticmethod", "builtins.classmethod", "abc.abstractmethod", "functools.wraps"} | {
    f"typing.{name}" for name in ("final", "override", "no_type_check")
}
_CACHES = {"functools.cache", "functools.lru_cache"}
_PROPERTIES = {"builtins.property", "functools.cached_property"}
_EMPTY_BASES = {"builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol"}
_IMPLICIT_CLASS_METHODS = {"__new__", "__init_subclass__", "__class_getitem__"}
_LONGEST_CHAIN = 40
"""Of aliases, imports or base classes that are followed at once. It keeps this module's recursion shallow."""


class Names:
    def __init__(self, files: Iterable[SourceFile]) -> None:
        self.files = {file.outline: file for file in files}
        self.modules = Modules(self.files.values())
        self._known: dict[Hashable, Value] = {}
        self._depth = 0
        self._orders: dict[Scope, list[object]] = {}

    def evaluate(self, expression: Expression, scope: Scope, place: Place) -> Value:
        if not expression:
            return None
        head = expression[0]
        value: Value
        if type(head) is int:
            value = Function(scope.outline.lambdas[head])
        elif head == THIS_MODULE[0]:
            value = Module(self.modules.paths[scope.outline])
        else:
            value = self._look_up(head, scope, place)
        for step in expression[1:]:
            if value is None:
                break
            value = self.attribute(value, step) if type(step) is str else self._result(value, step, scope, place)
        return value

    def attribute(self, value: Value, name: str) -> Value:
        if type(value) is Member:
            return self._once(self._inherited, value, name)
        if type(value) is Module:
            return self._once(self._exported, value.path, name)
        if type(value) is External and not value.called:
            return _external(value.name, name)
        return None

    def decorators(self, scope: Scope) -> list[Value]:
        """Innermost first."""
        around = scope.parent or scope
        return [self.evaluate(expression, around, start) for expression, start, _ in scope.decorators]

    def decorated(self, decorator: Value, subject: Value) -> Value:
        """What a decorator makes of a function or class."""
        if type(subject) is not Function:
            return subject if type(subject) is Member else None
        if decorator in (TCO, STACKSAFE):
            return subject
        if type(decorator) is External:
            if decorator.name in _PROPERTIES:
                return None
            if decorator.name in _UNCHANGED:
                return subject
        if type(decorator) is Function and self._passes_calls_on(decorator.scope):
            return subject
        return subject._replace(wrapped=True)

    def ancestry(self, owner: Scope) -> list[Scope | None]:
        """A class's method resolution order, with None for each base that is unknown."""
        return [each if type(each) is Scope else None for each in self._linearised(owner)]

    def _look_up(self, name: str, scope: Scope, place: Place) -> Value:
        later = False  # Whether the use is in a function, which may run at any time after it is defined.
        current: Scope | None = scope
        while current:
            if name in current.bindings and (current is scope or current.kind != "class"):
                bindings = current.bindings[name]
                if len(bindings) == 1 and (later or bindings[0][0] < place):  # Nearly always.
                    return self._once(self._meaning, bindings[0], current) if bindings[0][2] else None
                reaching = _reaching(bindings, place, later)
                if reaching or current.kind not in ("class", "module"):
                    return self._agreed(reaching, current)
            if current.declared and type(current.declared.get(name)) is ast.Global and current.parent:
                current, later = current.outline.top, True
                continue
            later = later or current.function is current
            current = current.parent
        return self._once(self._unbound, scope.outline, name)

    def _unbound(self, outline: Outline, name: str) -> Value:
        if found := self._star_imported(outline, name):
            return found
        if ours := _OURS.get(f"tco.{name}"):
            return ours
        foreign = (i for i in outline.star_imports if i.module != "tco" and not self.modules.find(outline, i))
        return External(f"builtins.{name}") if hasattr(builtins, name) and not any(foreign) else None

    def _star_imported(self, outline: Outline, name: str) -> Value:
        for imported in reversed(outline.star_imports):
            module = self._imported(outline, imported)
            if module == External("tco") and f"tco.{name}" in _OURS:
                return self.attribute(module, name)
            if type(module) is Module and (source := self.modules.outlines[module.path]):
                public = name in source.exports if source.exports is not None else not name.startswith("_")
                if public and (found := self.attribute(module, name)):
                    return found
        return None

    def _agreed(self, bindings: Iterable[Binding], scope: Scope) -> Value:
        """The one thing that all these bindings stand for."""
        values = [self._once(self._meaning, b, scope) if b[2] else None for b in bindings if b[2] is not NOTHING]
        if len(values) == 1:
            return values[0]
        values = [value for value in values if value is not _OVERLOAD]
        for ours in TCO, STACKSAFE:
            if ours in values:  # The others are stand-ins for when tco isn't installed.
                return ours
        meanings = {value.scope if type(value) is Function else value for value in values}
        return values[-1] if len(meanings) == 1 else None

    def _meaning(self, binding: Binding, scope: Scope) -> Value:
        place, _, what = binding
        if isinstance(what, Scope):
            value: Value = Member(what) if what.kind == "class" else Function(what)
            for decorator in self.decorators(what):
                if decorator == _OVERLOAD:
                    return _OVERLOAD
                value = self.decorated(decorator, value)
            return value
        if isinstance(what, Import):
            return self._imported(scope.outline, what)
        if isinstance(what, Parameter):
            return self._receiver(what)
        return self.evaluate(what, scope, place)

    def _receiver(self, parameter: Parameter) -> Value:
        method = parameter.function
        if not method.parent or method.parent.kind != "class":
            return parameter
        decorators = self.decorators(method)
        if _STATIC in decorators:
            return parameter
        instance = _CLASS not in decorators and method.name not in _IMPLICIT_CLASS_METHODS
        return Member(method.parent, instance, exact=False)

    def _imported(self, outline: Outline, imported: Import) -> Value:
        module: Value
        if imported.module.partition(".")[0] == "tco" and not imported.level:
            module = External(imported.module)
        elif path := self.modules.find(outline, imported):
            module = Module(path)
            submodule = os.path.join(path, imported.name or "")
            if self.modules.outlines[path] is outline and submodule in self.modules.outlines:
                return Module(submodule)  # `from . import name`, in the package itself.
        else:
            module = None if imported.level else External(imported.module)
        return self.attribute(module, imported.name) if imported.name else module

    def _exported(self, path: str, name: str) -> Value:
        if outline := self.modules.outlines[path]:
            if bindings := outline.top.bindings.get(name):
                return self._agreed(_reaching(bindings, NEVER, later=True), outline.top)
            if found := self._star_imported(outline, name):
                return found
        submodule = os.path.join(path, name)
        return Module(submodule) if submodule in self.modules.outlines else None

    def _inherited(self, member: Member, name: str) -> Value:
        private = name.startswith("__") and not name.endswith("__")
        ancestry = [member.owner] if private else self.ancestry(member.owner)[member.skip :]
        if member.instance and any(owner and name in (owner.instance_names or ()) for owner in ancestry):
            return None
        for owner in ancestry:
            if owner is None:
                return None
            if bindings := owner.bindings.get(name):
                return self._agreed(_reaching(bindings, NEVER, later=True), owner)
        return External(f"builtins.object.{name}") if hasattr(object, name) else None

    def _linearised(self, owner: Scope) -> list[object]:
        """The C3 order of a class, in which any other object stands for an unknown base."""
        if owner not in self._orders:
            self._orders[owner] = [owner, object()]
            if self._depth < _LONGEST_CHAIN:
                self._depth += 1
                orders = []
                for expression in owner.bases:
                    base = self.evaluate(expression, owner.parent or owner, owner.place)
                    if type(base) is Member and not base.instance:
                        orders.append(self._linearised(base.owner))
                    elif type(base) is not External or base.name not in _EMPTY_BASES:
                        orders.append([base or object()])
                self._depth -= 1
                self._orders[owner] = [owner, *_merged(orders)]
        return self._orders[owner]

    def _result(self, callee: Value, arguments: tuple[Expression, ...], scope: Scope, place: Place) -> Value:
        """What a call returns: an instance, a configured decorator or a decorated function."""
        if type(callee) is Member:
            return None if callee.instance else callee._replace(instance=True)
        if callee == _SUPER:
            method = scope.function
            in_class = not arguments and method.parent and method.parent.kind == "class"
            return Member(method.parent, skip=True) if in_class and method.parent else None
        if callee in (TCO, STACKSAFE) and not arguments:
            return callee
        if type(callee) is External and callee.name in ("functools.wraps", "functools.lru_cache") and not callee.called:
            configures = callee.name == "functools.wraps" or not arguments or arguments[0] in ((), NOTHING)
            if configures:
                return callee._replace(called=True)
        subject = self.evaluate(arguments[0], scope, place) if arguments else None
        if callee in (TCO, STACKSAFE) or (type(callee) is External and callee.name in _UNCHANGED | _CACHES):
            return self.decorated(callee, subject)
        if type(callee) is Function and not callee.wrapped:
            returned = self._once(self._returned, callee.scope)
            inner = type(returned) is Function and returned.scope.parent is callee.scope
            if type(subject) is Function and (inner or returned == Parameter(callee.scope)):
                return self.decorated(callee, subject)
            if inner or returned in (TCO, STACKSAFE):
                return returned
        return None

    def _returned(self, function: Scope) -> Value:
        values = {self.evaluate(expression, function, NEVER) for expression in function.returns}
        return values.pop() if len(values) == 1 else None

    def _passes_calls_on(self, decorator: Scope) -> bool:
        """Whether a decorator returns its subject, or a wrapper under @tco that only tail-calls its subject."""
        returned = self._once(self._returned, decorator)
        if type(returned) is not Function:
            return returned == Parameter(decorator)
        wrapper = returned.scope
        if returned.wrapped or TCO not in self.decorators(wrapper):
            return False
        return all(
            self.files[wrapper.outline].verdict(wrapper, end).tail
            for scope, callee, start, end, _ in wrapper.sites
            if self.evaluate(callee, scope, start) == Parameter(decorator)
        )

    def _once(self, work: Callable[..., Value], *arguments: Hashable) -> Value:
        """The remembered result of `work`. Whatever is defined in terms of itself is unknown."""
        key = (work.__name__, arguments)
        try:
            return self._known[key]
        except KeyError:
            if self._depth >= _LONGEST_CHAIN:
                return None
        self._known[key] = None
        self._depth += 1
        value = self._known[key] = work(*arguments)
        self._depth -= 1
        return value


@cache
def _external(owner: str, name: str) -> External:
    dotted = f"{owner}.{name}".replace("typing_extensions.", "typing.")
    return _OURS.get(dotted) or External(dotted)


def _merged(orders: list[list[object]]) -> list[object]:
    """The merge step of C3. An order that is cut short, or that Python would refuse, ends in something unknown."""
    if len(orders) == 1 and len(orders[0]) < _LONGEST_CHAIN:
        return orders[0]
    merged: list[object] = []
    orders = [*orders, [order[0] for order in orders]]
    while orders := [order for order in orders if order]:
        free = next((order[0] for order in orders if not any(order[0] in other[1:] for other in orders)), None)
        if free is None or len(merged) == _LONGEST_CHAIN:
            return [*merged, object()]
        merged.append(free)
        orders = [order[order[0] == free :] for order in orders]
    return merged


def _reaching(bindings: tuple[Binding, ...], place: Place, later: bool) -> Iterable[Binding]:
    """The bindings of a name that a use at `place` may see."""
    if len(bindings) >= MOST_BINDINGS:
        return [(0, bindings[0][1], ())]
    reaching: list[Binding] = []
    rivals = range(0)
    for binding in sorted(bindings, key=itemgetter(0)):
        bound_at, (end, rivals_end, loop_start), _ = binding
        if bound_at < place <= end:
            reaching, rivals = [binding], range(end + 1, rivals_end + 1)
        elif bound_at < place:
            if place > rivals_end or loop_start < NEVER:
                reaching.append(binding)
        elif loop_start <= place or (later and bound_at not in rivals):
            reaching.append(binding)
    return reaching
