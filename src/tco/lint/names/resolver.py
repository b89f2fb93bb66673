"""What a name stands for, as far as the given files prove it. Where they don't, the answer is None."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable, Iterator, Sequence

from tco.lint.names import externals
from tco.lint.names.class_order import merged
from tco.lint.names.meanings import (
    PARTIAL,
    STACKSAFE,
    TCO,
    TRAMPOLINED,
    ClassOrInstance,
    DecoratorUse,
    External,
    KnownFunction,
    Meaning,
    Module,
    Parameter,
    Registrar,
    Variable,
)
from tco.lint.names.memo import BoundedMemo
from tco.lint.names.modules import Modules
from tco.lint.names.neighbourhoods import Neighbourhoods
from tco.lint.names.visibility import final_bindings, visible
from tco.lint.source.files import SourceFile
from tco.lint.source.outline import (
    ARGUMENT,
    CLASS,
    NONE,
    UNPACKED,
    Attribute,
    Binding,
    Call,
    Display,
    Either,
    Expression,
    Import,
    Item,
    Lambda,
    Outline,
    Scope,
    Text,
    Within,
    is_private,
)
from tco.lint.source.places import NEVER, Place

_IMPLICIT_CLASS_METHODS = {"__new__", "__init_subclass__", "__class_getitem__"}
_NEVER_PROVED = {Display, Text, Either, Within}
_LONGEST_EXPRESSION = 12
"""Attributes and calls in a row. Each call of a longer chain is evaluated too, which would take quadratic time."""
_LONGEST_CHAIN = 40
"""Aliases, imports or base classes that are followed at once. It keeps this module's recursion shallow."""


class Names:
    """Resolves the names of a set of files, and remembers the answers."""

    def __init__(self, files: Iterable[SourceFile]) -> None:
        self.files = {file.outline: file for file in files}
        self.modules = Modules(self.files.values())
        self.neighbourhoods = Neighbourhoods(self.modules)
        self._memo: BoundedMemo[Meaning] = BoundedMemo(_LONGEST_CHAIN)
        self._once = self._memo.once
        self._parameters: dict[tuple[Scope, str], ClassOrInstance | Parameter] = {}
        self._orders: dict[Scope, list[object]] = {}
        self._ancestries: dict[Scope, list[Scope | None]] = {}
        self._decorators: dict[Scope, list[Meaning]] = {}

    def evaluate(
        self, expression: Expression, scope: Scope, place: Place, budget: int = _LONGEST_EXPRESSION
    ) -> Meaning:
        """What an expression stands for, when it is evaluated at `place`."""
        if type(expression) is str:
            holder, bindings = visible(expression, scope, place)
            if holder is None:
                return self._once(self._unbound, scope.outline, expression)
            if len(bindings) == 1 and bindings[0].value is ARGUMENT:  # The commonest case, with `self`.
                return self.given(holder, expression)
            return self._agreed(bindings, holder, expression)
        if type(expression) is Lambda:
            return KnownFunction(expression.function)
        if not budget:
            return None
        if type(expression) is Attribute:
            value = self.evaluate(expression.holder, scope, place, budget - 1)
            return None if value is None else self.attribute(value, expression.name)
        if type(expression) is Call:
            value = self.evaluate(expression.callee, scope, place, budget - 1)
            return None if value is None else self._result(value, expression, scope, place, budget // 2)
        if type(expression) is Item and expression.index == "__name__":
            is_this_module = self.evaluate(expression.container, scope, place, budget - 1) == externals.SYS_MODULES
            return Module(self.modules.paths[scope.outline]) if is_this_module else None
        return None

    def attribute(self, value: Meaning, name: str) -> Meaning:
        if type(value) is ClassOrInstance:
            return self._once(self._inherited, value, name)
        if type(value) is Module:
            return self._once(self._exported, value.path, name)
        if type(value) is External and not value.called:
            return externals.attribute_of(value.name, name)
        if type(value) is KnownFunction and value.dispatches and name == "register":
            return Registrar(value.scope)
        return None

    def decorators(self, scope: Scope) -> list[Meaning]:
        """What the decorators of a function or class stand for, innermost first."""
        if not scope.decorators:
            return []
        if scope not in self._decorators:
            sites = scope.decorators
            self._decorators[scope] = [self.evaluate(site.expression, site.scope, site.start) for site in sites]
        return self._decorators[scope]

    def decorator_uses(self, scope: Scope) -> Iterator[DecoratorUse]:
        """Each decorator of a function or class, innermost first, with what it is given."""
        subject: Meaning = ClassOrInstance(scope) if scope.kind is CLASS else KnownFunction(scope)
        for site, decorator in zip(scope.decorators, self.decorators(scope), strict=True):
            yield DecoratorUse(decorator, subject, site)
            subject = self.decorated(decorator, subject) or KnownFunction(scope, wrapped=True)

    def defined(self, scope: Scope) -> Meaning:
        """What a `def`, `class` or lambda gives, once its decorators have run."""
        value: Meaning = ClassOrInstance(scope) if scope.kind is CLASS else KnownFunction(scope)
        for decorator in self.decorators(scope):
            if decorator == externals.OVERLOAD:
                return externals.OVERLOAD
            value = self.decorated(decorator, value)
        return value

    def decorated(self, decorator: Meaning, subject: Meaning) -> Meaning:
        """What a decorator makes of a function or class."""
        if type(subject) is not KnownFunction:
            return subject if type(subject) is ClassOrInstance or subject is externals.DESCRIBER else None
        if decorator == TRAMPOLINED:
            return externals.DESCRIBER
        if decorator in (TCO, STACKSAFE) or type(decorator) is Registrar:
            return subject
        if type(decorator) is External:
            if decorator.name in externals.PROPERTIES:
                return None
            if decorator.name in externals.ADD_NO_WRAPPER:
                return subject
            if decorator.name in externals.DISPATCHERS:
                return subject._replace(dispatches=True)
        if type(decorator) is KnownFunction and self._passes_calls_on(decorator.scope):
            return subject
        return subject._replace(wrapped=True)

    def implicit_arguments(self, method: Scope, on_instance: bool = True) -> int:
        """How many parameters Python fills when a method is got from an instance, or else from its class."""
        decorators = self.decorators(method)
        if externals.STATIC_METHOD in decorators or method.name == "__new__":
            return 0
        return 1 if on_instance or externals.CLASS_METHOD in decorators else 0

    def given(self, function: Scope, name: str) -> ClassOrInstance | Parameter:
        """What a parameter holds: the first of a method is its receiver."""
        key = function, name
        meaning = self._parameters.get(key)
        if meaning is None:
            meaning, owner, decorators = Parameter(function, name), function.owner, self.decorators(function)
            if owner and name == function.first_parameter and externals.STATIC_METHOD not in decorators:
                instance = externals.CLASS_METHOD not in decorators and function.name not in _IMPLICIT_CLASS_METHODS
                meaning = ClassOrInstance(owner, instance, exact=False)
            self._parameters[key] = meaning
        return meaning

    def imported(self, outline: Outline, imported: Import) -> Meaning:
        module = self._module(outline, imported)
        if type(module) is Module and imported.name and self.modules.outlines[module.path] is outline:
            submodule = os.path.join(module.path, imported.name)
            if submodule in self.modules.outlines:
                return Module(submodule)  # `from . import name`, in the package itself.
        return self.attribute(module, imported.name) if imported.name else module

    def home(self, outline: Outline, imported: Import) -> Variable | None:
        """The variable, among the files, that an imported name is taken from."""
        module = self._module(outline, imported)
        source = self.modules.outlines[module.path] if type(module) is Module else None
        return Variable(source.top, imported.name) if source and imported.name else None

    def ancestry(self, owner: Scope) -> list[Scope | None]:
        """A class's method resolution order, with None for each base that is unknown."""
        if owner not in self._ancestries:
            self._ancestries[owner] = [base if type(base) is Scope else None for base in self._linearised(owner)]
        return self._ancestries[owner]

    def searched_for(self, receiver: ClassOrInstance) -> list[Scope | None]:
        """The classes in which an attribute of the receiver is looked for, in order."""
        ancestry = self.ancestry(receiver.owner)
        return ancestry[1:] if receiver.through_super else ancestry

    def _unbound(self, outline: Outline, name: str) -> Meaning:
        if found := self._star_imported(outline, name):
            return found
        if ours := externals.OURS.get(f"tco.{name}"):
            return ours
        may_be_hidden = any(
            star.module != "tco" and not self.modules.find(outline, star) for star in outline.star_imports
        )
        return External(f"builtins.{name}") if hasattr(builtins, name) and not may_be_hidden else None

    def _star_imported(self, outline: Outline, name: str) -> Meaning:
        for imported in reversed(outline.star_imports):
            module = self._module(outline, imported)
            if module == External("tco") and f"tco.{name}" in externals.OURS:
                return self.attribute(module, name)
            if type(module) is Module and (source := self.modules.outlines[module.path]):
                public = name in source.exports if source.exports is not None else not name.startswith("_")
                if public and (found := self.attribute(module, name)):
                    return found
        return None

    def _agreed(self, bindings: Sequence[Binding], scope: Scope, name: str) -> Meaning:
        """The one thing that all these bindings of a name stand for."""
        if len(bindings) == 1:
            if type(bindings[0].value) in _NEVER_PROVED:  # Most variables hold data.
                return None
            return self._once(self._meaning, scope, name, bindings[0].place)
        places = [binding.place for binding in bindings if binding.value is not NONE]
        values = [self._once(self._meaning, scope, name, place) for place in places]
        values = [value for value in values if value is not externals.OVERLOAD]
        for ours in TCO, STACKSAFE:
            if ours in values:  # The others are stand-ins for when tco isn't installed.
                return ours
        meanings = {value.scope if type(value) is KnownFunction else value for value in values}
        return values[-1] if len(meanings) == 1 else None

    def _meaning(self, scope: Scope, name: str, place: Place) -> Meaning:
        value = scope.bound_at(name, place)
        if isinstance(value, Scope):
            return self.defined(value)
        if isinstance(value, Import):
            return self.imported(scope.outline, value)
        return self.given(scope, name) if value is ARGUMENT else self.evaluate(value, scope, place)

    def _module(self, outline: Outline, imported: Import) -> Meaning:
        if imported.module.partition(".")[0] == "tco" and not imported.level:
            return External(imported.module)
        if path := self.modules.find(outline, imported):
            return Module(path)
        return None if imported.level else External(imported.module)

    def _exported(self, path: str, name: str) -> Meaning:
        if outline := self.modules.outlines[path]:
            if bindings := outline.top.bindings.get(name):
                return self._agreed(final_bindings(bindings), outline.top, name)
            if found := self._star_imported(outline, name):
                return found
        submodule = os.path.join(path, name)
        return Module(submodule) if submodule in self.modules.outlines else None

    def _inherited(self, receiver: ClassOrInstance, name: str) -> Meaning:
        if name == "__class__" and receiver.instance:
            return receiver._replace(instance=False)
        ancestry = [receiver.owner] if is_private(name) else self.searched_for(receiver)
        if receiver.instance and any(owner and name in (owner.instance_names or ()) for owner in ancestry):
            return None
        for owner in ancestry:
            if owner is None:
                return None
            if bindings := owner.bindings.get(name):
                found = self._agreed(final_bindings(bindings), owner, name)
                if type(found) is KnownFunction and not found.filled:
                    return found._replace(filled=self.implicit_arguments(found.scope, receiver.instance))
                return found
        return External(f"builtins.object.{name}") if hasattr(object, name) else None

    def _linearised(self, owner: Scope) -> list[object]:
        """The C3 order of a class, in which any other object stands for an unknown base."""
        if owner not in self._orders:
            self._orders[owner] = [owner, object()]
            if self._memo.has_room:
                self._memo.depth += 1
                orders = []
                for expression in owner.bases:
                    base = self.evaluate(expression, owner.parent or owner, owner.place)
                    if type(base) is ClassOrInstance and not base.instance:
                        orders.append(self._linearised(base.owner))
                    elif type(base) is not External or base.name not in externals.EMPTY_BASES:
                        orders.append([base or object()])
                self._memo.depth -= 1
                self._orders[owner] = [owner, *merged(orders)]
        return self._orders[owner]

    def _result(self, callee: Meaning, call: Call, scope: Scope, place: Place, budget: int) -> Meaning:
        """What a call returns: an instance, a configured decorator, or a function that is decorated or partial."""
        arguments = call.arguments
        if type(callee) is ClassOrInstance:
            return None if callee.instance else ClassOrInstance(callee.owner, True, callee.exact)
        if type(callee) is Registrar:
            return callee
        if type(callee) is KnownFunction:
            if callee.wrapped or callee.scope.owner:
                return None
            returned = self._once(self._returned, callee.scope)
            is_nested = type(returned) is KnownFunction and returned.scope.parent is callee.scope
            if len(arguments) == 1 and (is_nested or returned == _subject_of(callee.scope)):
                subject = self.evaluate(arguments[0], scope, place, budget)
                if type(subject) is KnownFunction:
                    return self.decorated(callee, subject)
            return returned if is_nested or returned in (TCO, STACKSAFE) else None
        if type(callee) is not External or callee.name not in externals.UNDERSTOOD:
            return None
        subject = self.evaluate(arguments[0], scope, place, budget) if arguments else None
        if callee == TCO and externals.turns_tco_off(call):
            return subject if arguments else externals.TCO_OFF
        return self._library_result(callee, arguments, subject, scope.function.owner)

    def _library_result(
        self, callee: External, arguments: Sequence[Expression], subject: Meaning, owner: Scope | None
    ) -> Meaning:
        """What a library function returns. `subject` is its first argument, and `owner` the caller's class."""
        if callee == externals.SUPER:
            if owner and (not arguments or subject == ClassOrInstance(owner)):
                return ClassOrInstance(owner, True, through_super=True)
            return None
        if not callee.called and externals.configures(callee, arguments):
            return callee if callee in (TCO, STACKSAFE) else callee._replace(called=True)
        if callee == PARTIAL:
            if type(subject) is not KnownFunction or UNPACKED in arguments:
                return None
            return subject._replace(filled=subject.filled + len(arguments) - 1)
        if callee == externals.TYPE:
            return subject._replace(instance=False) if type(subject) is ClassOrInstance and subject.instance else None
        return self.decorated(callee, subject) if len(arguments) == 1 else None

    def _returned(self, function: Scope) -> Meaning:
        """The one thing that a function returns."""
        agreed = None
        for expression in function.returns:
            value = self.evaluate(expression, function, NEVER)
            if value is None or (agreed is not None and value != agreed):
                return None
            agreed = value
        return agreed

    def _passes_calls_on(self, decorator: Scope) -> bool:
        """Whether a decorator returns its subject, or a wrapper under @tco that only tail-calls its subject."""
        returned, subject = self._once(self._returned, decorator), _subject_of(decorator)
        if type(returned) is not KnownFunction:
            return returned == subject
        wrapper = returned.scope
        if returned.wrapped or TCO not in self.decorators(wrapper):
            return False
        return all(
            self.files[wrapper.outline].call_at(site).tail
            for site in wrapper.calls
            if self.evaluate(site.expression.callee, site.scope, site.start) == subject
        )


def _subject_of(decorator: Scope) -> Parameter:
    return Parameter(decorator, decorator.first_parameter or "")
