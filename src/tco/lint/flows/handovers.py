"""What the project's calls, decorators and assignments hand to whom. The search for functions reads this backwards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tco.lint.flows.arguments import Invocation, Written
from tco.lint.names.library import ADDERS, AFTER_GENERATED_INIT
from tco.lint.names.meanings import PARTIAL, ClassOrInstance, KnownFunction, Meaning, Parameter, Registrar, Variable
from tco.lint.names.members import Members
from tco.lint.names.resolver import Names
from tco.lint.names.visibility import visible
from tco.lint.source.outline import (
    OPAQUE,
    AnySite,
    Attribute,
    Call,
    Expression,
    Import,
    Item,
    ItemStore,
    Lambda,
    Scope,
    Site,
    Store,
)
from tco.lint.source.places import NEVER, Place

ContainerKey = Variable | str
"""A container that is kept in a variable, or in any attribute of that name."""


class Handovers:
    """An index of the values that are passed, registered or put in containers, made in one pass over the project."""

    def __init__(self, names: Names, members: Members) -> None:
        self._names = names
        self._members = members
        self.callees: dict[Site[Call], Meaning] = {}
        """What each call is proved to reach."""
        self.invocations: dict[Scope, list[Invocation]] = defaultdict(list)
        """For each function or class, the calls with arguments that are proved to reach it."""
        self.applications: dict[Scope, list[Invocation]] = defaultdict(list)
        """For each function, its uses as a decorator or in a `partial`, which give it arguments too."""
        self.method_calls: dict[str, list[Site[Call]]] = defaultdict(list)
        """By name, the calls with arguments of a method of an object whose class isn't proved."""
        self.parameter_calls: dict[Scope, dict[Parameter, list[Site[Call]]]] = defaultdict(dict)
        """For each function, the calls of its parameters, by it or by the functions within it."""
        self.registered: dict[Scope, list[KnownFunction]] = defaultdict(list)
        """For each function under `singledispatch`, the others that it stands for."""
        self._registrations: dict[Scope, list[AnySite]] = defaultdict(list)
        self.additions: dict[ContainerKey, list[Written]] = defaultdict(list)
        """What is put in each container after it is made."""
        for outline in names.files:
            for scope in outline.scopes:
                if scope.decorators:
                    self._note_decorators(scope)
                for site in scope.calls:
                    self._note_call(site)
            for target, value in outline.item_stores:
                self._note_addition(target.expression, [value], target)

    def methods_run_by(self, callee: ClassOrInstance) -> list[Meaning]:
        """The special methods that calling a class or an instance runs."""
        if callee.instance:
            return [self._names.attribute(callee, "__call__")]
        methods = [self._names.attribute(callee, name) for name in ("__new__", "__init__")]
        if "__init__" not in callee.owner.bindings:
            hooks = (self._names.attribute(callee, name) for name in AFTER_GENERATED_INIT)
            methods += (hook for hook in hooks if type(hook) is KnownFunction)
        return methods

    def wrapper_calls(self, function: Scope) -> Iterator[Site[Call]]:
        """The calls by which the wrappers of the project's decorators pass a call on to `function`."""
        for decorator in self._decorator_functions(function):
            for name in decorator.scope.signature.positional[decorator.filled :][:1]:
                sites = self.parameter_calls.get(decorator.scope, {}).get(Parameter(decorator.scope, name), ())
                yield from (site for site in sites if site.scope.function is not decorator.scope)

    def registrations_of(self, function: Scope) -> list[AnySite]:
        """Where a function is given to `register`, or to a decorator of the project that keeps it."""
        decorators = zip(function.decorators, self._names.decorators(function), strict=True)
        keeping = [site for site, decorator in decorators if type(decorator) is KnownFunction and _keeps(decorator)]
        return [*self._registrations.get(function, ()), *keeping]

    def is_dispatched_to(self, function: Scope) -> bool:
        """Whether a function is under `singledispatch`, or registered with one that is."""
        defined = self._names.defined(function)
        return function in self._registrations or (type(defined) is KnownFunction and defined.dispatches)

    def _register(self, registrar: Registrar, subject: Meaning, site: AnySite) -> None:
        if type(subject) is KnownFunction:
            self.registered[registrar.dispatcher].append(subject)
            self._registrations[subject.scope].append(site)

    def _note_decorators(self, scope: Scope) -> None:
        for decorator, subject, site in self._names.decorator_uses(scope):
            if type(decorator) is Registrar:
                self._register(decorator, subject, site)
        innermost = scope.decorators[0]
        application = Site(innermost.scope, Call(OPAQUE, (Lambda(scope),)), innermost.start, innermost.end)
        for function in self._decorator_functions(scope):
            self._note(self.applications, function.scope, Invocation(application, function.filled))

    def _decorator_functions(self, scope: Scope) -> Iterator[KnownFunction]:
        """The project's functions that are given `scope` to decorate, a factory's among them."""
        for site, decorator in zip(scope.decorators, self._names.decorators(scope), strict=True):
            candidates = [decorator]
            if type(decorator) is ClassOrInstance:
                methods = self.methods_run_by(decorator)
                candidates = [method._replace(filled=1) for method in methods if type(method) is KnownFunction]
            if decorator is None and type(site.expression) is Call:
                factory = self._names.evaluate(site.expression.callee, site.scope, site.start)
                if type(factory) is KnownFunction:
                    candidates = [self._names.evaluate(made, factory.scope, NEVER) for made in factory.scope.returns]
            yield from (candidate for candidate in candidates if type(candidate) is KnownFunction)

    def _note_call(self, site: Site[Call]) -> None:
        call = site.expression
        callee = self.callees[site] = self._names.evaluate(call.callee, site.scope, site.start)
        if type(callee) is Parameter:
            self.parameter_calls[callee.function].setdefault(callee, []).append(site)
        elif not call.arguments and not call.keywords:
            return
        elif callee is None:
            if type(call.callee) is Attribute:
                self._note_method_call(site, call.callee)
        elif type(callee) is KnownFunction:
            self._note(self.invocations, callee.scope, Invocation(site, callee.filled))
        elif type(callee) is ClassOrInstance:
            self._note(self.invocations, callee.owner, Invocation(site, 0))
            for method in self.methods_run_by(callee):
                if type(method) is KnownFunction:
                    self._note(self.invocations, method.scope, Invocation(site, 1))
        elif type(callee) is Registrar and call.arguments:
            self._register(callee, self._names.evaluate(call.arguments[-1], site.scope, site.start), site)
        elif callee == PARTIAL and call.arguments:
            subject = self._names.evaluate(call.arguments[0], site.scope, site.start)
            if type(subject) is KnownFunction:
                rest = Site(site.scope, Call(OPAQUE, call.arguments[1:], call.keywords), site.start, site.end)
                self._note(self.applications, subject.scope, Invocation(rest, subject.filled))

    def _note(self, index: dict[Scope, list[Invocation]], callee: Scope, invocation: Invocation) -> None:
        """Index a call, unless its callee is a separate library's, which would join all the users of that library."""
        if invocation.site.scope.outline in self._names.neighbourhoods.of(callee.outline):
            index[callee].append(invocation)

    def _note_method_call(self, site: Site[Call], method: Attribute) -> None:
        call = site.expression
        if method.name in self._members.definers:
            self.method_calls[method.name].append(site)
        if method.name in ADDERS:
            added = list(call.arguments[-1:])
            if method.name in ("extend", "update"):
                added = [Item(container, OPAQUE) for container in added]
            self._note_addition(method.holder, [*added, *[keyword.value for keyword in call.keywords]], site)

    def _note_addition(self, container: Expression, items: Iterable[Expression], site: AnySite) -> None:
        """Note that `items` are put in a container. An inner one, as in `table[key]`, counts as the outer."""
        while True:
            if type(container) is Item:
                container = container.container
            elif type(container) is Call and type(container.callee) is Attribute:
                container = container.callee.holder
            else:
                break
        key: ContainerKey
        if type(container) is str:
            key = self._variable(container, site.scope, site.start)
        elif type(container) is Attribute:
            key = container.name
        else:
            return
        self.additions[key] += [Written(item, site.scope, site.start) for item in items]

    def _variable(self, name: str, scope: Scope, place: Place) -> Variable:
        """The variable that a name stands for, in the module that it is imported from."""
        holder, bindings = visible(name, scope, place)
        imported = bindings[0].value if bindings else None
        home = self._names.home(scope.outline, imported) if type(imported) is Import else None
        return home or Variable(holder or scope.outline.top, name)


def _keeps(decorator: KnownFunction) -> bool:
    """Whether a decorator stores its subject, or passes it on."""
    scope, subjects = decorator.scope, decorator.scope.signature.positional[decorator.filled :][:1]
    stores: list[Store | ItemStore] = [*scope.outline.stores, *scope.outline.item_stores]
    stored = [store.value for store in stores if store.target.scope is scope]
    passed = [argument for site in scope.calls for argument in site.expression.all_arguments]
    return any(subject in stored or subject in passed for subject in subjects)
