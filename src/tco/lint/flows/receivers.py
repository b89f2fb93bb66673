"""Which of the project's classes an object may belong to, by its annotation or by what it was given."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from tco.lint.names.library import COPIERS, FACTORIES, ITEM_GETTERS, VIEWS
from tco.lint.names.meanings import ClassOrInstance, External, KnownFunction, Meaning, Module
from tco.lint.names.members import Members
from tco.lint.names.memo import BoundedMemo
from tco.lint.names.resolver import Names
from tco.lint.names.visibility import visible
from tco.lint.source.errors import SourceError, compiling
from tco.lint.source.expression_reader import annotation_of
from tco.lint.source.outline import (
    ARGUMENT,
    CLASS,
    DATA,
    DEF,
    FALSE,
    NONE,
    OPAQUE,
    Attribute,
    Call,
    Display,
    Either,
    Expression,
    Import,
    Item,
    Lambda,
    Scope,
    Store,
    Text,
    Within,
    last_name,
)
from tco.lint.source.places import NEVER, Place


class Container(NamedTuple):
    """A built-in container."""

    items: Types


class Foreign(NamedTuple):
    """An object of a class from outside the project."""


Type = ClassOrInstance | Module | Container | Foreign
Types = tuple[Type, ...] | None
"""None where it may be anything. It is empty where only `None` has been seen."""

_FOREIGN: Types = (Foreign(),)
_ANY_CONTAINER: Types = (Container(None),)
_DEEPEST = 16  # Steps that are followed at once. It keeps this module's recursion shallow.

_PLAIN_BUILT_INS = {name for name, value in vars(builtins).items() if isinstance(value, type)} | {"open", "repr", "len"}
_SAME_LIBRARY = {"__enter__", "cursor"}
"""The methods of an outside object, besides those of `str`, that give another such object."""
_OPEN_TYPES = {"object", "type", "super"}
_ABSTRACT_MODULES = ("typing.", "collections.abc.")
_UNIONS = {"Optional", "Union"}
_QUALIFIERS = {"Final", "ClassVar", "Annotated", "Required", "NotRequired"}
_CONTAINERS = COPIERS | {
    "dict", "defaultdict", "ordereddict", "iterable", "iterator", "sequence", "mutablesequence", "collection",
    "mapping", "mutablemapping", "abstractset", "mutableset",
}  # fmt: skip


class Receivers:
    """Infers the types of expressions, and remembers those of variables, attributes and results."""

    def __init__(self, names: Names, members: Members) -> None:
        self._names = names
        self._members = members
        self._memo: BoundedMemo[Types] = BoundedMemo(_DEEPEST)
        self._once = self._memo.once

    def types(self, expression: Expression, scope: Scope, place: Place) -> Types:
        if type(expression) is str:
            holder, bindings = visible(expression, scope, place)
            if holder is None:
                return _as_types(self._names.evaluate(expression, scope, place))
            if len(bindings) == 1:
                return self._once(self._bound, holder, expression, bindings[0].place)
            return _union(self._once(self._bound, holder, expression, binding.place) for binding in bindings)
        if type(expression) is Text or type(expression) is Lambda or expression is DATA or expression is FALSE:
            return _FOREIGN
        if type(expression) is Display:
            return _ANY_CONTAINER  # Anything may be added to it later.
        if expression is NONE:
            return ()
        if not self._memo.has_room:
            return None
        self._memo.depth += 1
        found = self._compound(expression, scope, place)
        self._memo.depth -= 1
        return found

    def _compound(self, expression: Expression, scope: Scope, place: Place) -> Types:
        if type(expression) is Attribute:
            if holders := self.types(expression.holder, scope, place):
                return _union(self._once(self._attribute, holder, expression.name) for holder in holders)
            return self._once(self._attribute_of_any, expression.name)
        if type(expression) is Call:
            return self._result(expression, scope, place)
        if type(expression) is Item:
            return _items(self.types(expression.container, scope, place))
        if type(expression) is Either:
            return _union(self.types(option, scope, place) for option in expression.options)
        if type(expression) is Within:
            return self.types(expression.expression, expression.scope, place or scope.place)
        return None

    def _bound(self, scope: Scope, name: str, place: Place) -> Types:
        if name in scope.annotations and (declared := self._annotated(scope.annotations[name], scope)):
            return declared
        value = scope.bound_at(name, place)
        if value is ARGUMENT:
            is_starred = name not in scope.signature.positional and name not in scope.signature.keyword_only
            return _ANY_CONTAINER if is_starred else _as_types(self._names.given(scope, name))
        if isinstance(value, Scope):
            return (ClassOrInstance(value),) if value.kind is CLASS else _FOREIGN
        if not isinstance(value, Import):
            return self.types(value, scope, place)
        if meaning := self._names.imported(scope.outline, value):
            return _as_types(meaning)
        home = self._names.home(scope.outline, value)
        return self.types(home.name, home.holder, NEVER) if home else None

    def _attribute(self, holder: Type, name: str) -> Types:
        if type(holder) is Module:
            outline = self._names.modules.outlines[holder.path]
            named = _as_types(self._names.attribute(holder, name))
            return self.types(name, outline.top, NEVER) if outline and not named else named
        if type(holder) is not ClassOrInstance:
            return None
        if name == "__class__":
            return (holder._replace(instance=False),)
        return self._given(self._members.definers_for(holder, name), self._members.stores_for(holder, name), name)

    def _attribute_of_any(self, name: str) -> Types:
        """What every attribute of this name in the project holds."""
        return self._given(list(self._members.definers.get(name, ())), self._members.stores.get(name, []), name, True)

    def _given(self, definers: list[Scope], stores: list[Store], name: str, unrelated: bool = False) -> Types:
        """Within a family of classes, an annotation speaks for the assignments that have none."""
        getters = self._members.getters.get(name, {})
        declared = [self._annotated(owner.annotations[name], owner) for owner in definers if name in owner.annotations]
        declared += (self._annotated(store.annotation, store.target.scope) for store in stores if store.annotation)
        declared += (self._once(self._returned, getters[owner]) for owner in definers if owner in getters)
        if declared and not unrelated:
            return _union(declared) or None
        in_bodies = (
            self.types(name, owner, NEVER) for owner in definers if name in owner.bindings and owner not in getters
        )
        assigned = (self.types(value, site.scope, site.start) for site, value, annotation in stores if not annotation)
        return _union(chain(declared, in_bodies, assigned)) or None

    def _result(self, call: Call, scope: Scope, place: Place) -> Types:
        written, arguments = call.callee, call.arguments
        callee = self._names.evaluate(written, scope, place)
        if type(callee) is KnownFunction:
            return self._once(self._returned, callee.scope)
        if type(callee) is ClassOrInstance:
            return None if callee.instance else (ClassOrInstance(callee.owner, True, callee.exact),)
        if type(callee) is External:
            name = callee.name.rpartition(".")[2]
            if name in COPIERS:
                return (Container(_items(self.types(arguments[0], scope, place)) if arguments else None),)
            if name == "super":
                return _as_types(self._names.evaluate(call, scope, place))
            if name == "cast" and arguments:
                return self._annotated(arguments[0], scope)
            is_class = name[:1].isupper() or name in _PLAIN_BUILT_INS - _OPEN_TYPES or callee.name in FACTORIES
            return _FOREIGN if is_class else None
        if type(written) is not Attribute or not (holders := self.types(written.holder, scope, place)):
            return None
        return _union(self._once(self._method_result, holder, written.name) for holder in holders)

    def _method_result(self, holder: Type, name: str) -> Types:
        if type(holder) is Container:
            return (holder,) if name in VIEWS else holder.items if name in ITEM_GETTERS else None
        if type(holder) is ClassOrInstance and type(method := self._names.attribute(holder, name)) is KnownFunction:
            return self._once(self._returned, method.scope)
        return _FOREIGN if type(holder) is Foreign and (hasattr(str, name) or name in _SAME_LIBRARY) else None

    def _returned(self, function: Scope) -> Types:
        if "return" in function.annotations:
            return self._annotated(function.annotations["return"], function)
        return _union(self.types(result, function, NEVER) for result in function.returns) or None

    def _annotated(self, annotation: Expression, scope: Scope, budget: int = _DEEPEST) -> Types:
        """The objects of a type. A parameter may have a class's name, so the type is looked up around a function."""
        if annotation is NONE:
            return ()
        if not budget:
            return None
        if type(annotation) is Text:
            return self._annotated(parsed_annotation(annotation.pattern), scope, budget - 1)
        if type(annotation) is Either:
            return _union(self._annotated(option, scope, budget // 2) for option in annotation.options)
        if type(annotation) is Item:
            name = last_name(annotation.container)
            arguments = annotation.index.items if type(annotation.index) is Display else (annotation.index,)
            types = (self._annotated(argument, scope, budget // 2) for argument in arguments)
            if name in _UNIONS:
                return _union(types)
            if name in _QUALIFIERS:
                return next(types, None)
            if name.lower() in _CONTAINERS:
                return (Container(_union(types)),)
            return self._annotated(annotation.container, scope, budget - 1)
        around = scope.parent if scope.kind is DEF and scope.parent else scope
        named = self._names.evaluate(annotation, around, NEVER)
        if named is None and around.kind is CLASS and around.parent:
            named = self._names.evaluate(annotation, around.parent, NEVER)
        if type(named) is ClassOrInstance:
            is_protocol = any(last_name(base) == "Protocol" for base in named.owner.bases)
            return None if is_protocol or named.instance else (ClassOrInstance(named.owner, True, exact=False),)
        if type(named) is not External:
            return None
        name = named.name.rpartition(".")[2]
        if name.lower() in _CONTAINERS:
            return _ANY_CONTAINER
        if name == "Self" and (owner := scope if scope.kind is CLASS else scope.owner):
            return (ClassOrInstance(owner, True, exact=False),)
        return None if name in _OPEN_TYPES or named.name.startswith(_ABSTRACT_MODULES) else _FOREIGN


def instances_among(types: Types, with_items: bool) -> list[ClassOrInstance] | None:
    """The project's instances that an object may be, or hold too if `with_items`. None if that isn't known."""
    if not types:
        return None
    instances = []
    for kind in types:
        if type(kind) is ClassOrInstance and kind.instance:
            instances.append(kind)
        elif type(kind) is Container and with_items:
            if (held := instances_among(kind.items, with_items)) is None:
                return None
            instances += held
    return instances


def _as_types(value: Meaning) -> Types:
    if type(value) is ClassOrInstance or type(value) is Module:
        return (value,)
    return _FOREIGN if type(value) is External or type(value) is KnownFunction else None


def _items(containers: Types) -> Types:
    if not containers:
        return None
    return _union(container.items if type(container) is Container else None for container in containers)


def _union(options: Iterable[Types]) -> Types:
    union: Types = ()
    for option in options:
        if option is None:
            return None
        union = tuple(dict.fromkeys(union + option)) if union else option
    return union


def parsed_annotation(quoted: str) -> Expression:
    try:
        with compiling():
            return annotation_of(ast.parse(quoted, mode="eval").body)
    except SourceError:
        return OPAQUE
