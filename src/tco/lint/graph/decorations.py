"""Which functions `@tco` and `@stacksafe` cover, and which they are meant for but miss."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from tco.lint.flows.arguments import Written
from tco.lint.flows.handovers import Handovers
from tco.lint.graph.links import Caller, CallLink, CallNode, Route
from tco.lint.graph.timing import Gap, Timing, defined_by
from tco.lint.names.externals import turns_tco_off
from tco.lint.names.meanings import STACKSAFE, TCO, ClassOrInstance, DecoratorUse, KnownFunction, Meaning, Module
from tco.lint.names.members import Members
from tco.lint.names.resolver import Names
from tco.lint.names.visibility import visible
from tco.lint.source.call_context import Loop
from tco.lint.source.files import SourceFile
from tco.lint.source.outline import CLASS, MODULE, AnySite, Binding, Call, Display, Item, Scope, Site, last_name
from tco.lint.source.places import Place


class _Application(NamedTuple):
    site: AnySite
    by_call: bool
    """It is written as a call, and not with `@`."""
    makes_a_copy: bool
    """It leaves its subject as it was, as `@tco` does with a function."""
    loop: Loop | None
    """The loop whose variable it is given."""


class Coverage(NamedTuple):
    """How one decorator stands to one function."""

    is_covered: bool = False
    gap: Gap | None = None
    """Why it isn't, if the decorator is meant for it."""


_UNTOUCHED = Coverage()


class Decorations:
    """Tells which functions each decorator covers."""

    def __init__(
        self, names: Names, members: Members, handovers: Handovers, links: dict[Caller, list[CallLink]]
    ) -> None:
        self._names = names
        self._members = members
        self._handovers = handovers
        self._links = links
        self._timing = Timing(names, links)
        self.tco_uses: dict[Scope, AnySite] = {}
        """Where @tco is first applied to each function, class or module."""
        self.beneath_wrapper: set[Scope] = set()
        """The functions for which it lands on another decorator's wrapper instead."""
        self.registered_bare: set[Scope] = set()
        """The functions that are registered, or given another name, before @tco replaces them."""
        self._applications: dict[Meaning, dict[Scope, list[_Application]]] = defaultdict(dict)
        self._coverages: dict[tuple[Meaning, Scope], Coverage] = {}
        for outline in names.files:
            for scope in outline.scopes:
                for use in names.decorator_uses(scope) if scope.decorators else ():
                    self._note(use, by_call=False)
        for site, callee in handovers.callees.items():
            if (
                (callee is TCO or callee is STACKSAFE)
                and site.expression.arguments
                and not turns_tco_off(site.expression)
            ):
                self._note_call(callee, site)
        places_kept = cache(_places_kept)
        for function, tco_use in self.tco_uses.items():
            is_registered = any(
                _is_applied_first(site, tco_use, function) for site in handovers.registrations_of(function)
            )
            if is_registered or _is_aliased_before(function, tco_use, places_kept):
                self.registered_bare.add(function)

    def meant_for_tco(self, function: Scope) -> bool:
        return bool(self.tco_uses) and not self.tco_uses.keys().isdisjoint(function.outwards())

    def is_kept_undecorated(self, function: Scope) -> bool:
        """Whether @tco makes a second function of this one, and the first is called too."""
        gap = self.coverage(TCO, function).gap
        return gap is not None and gap.is_deliberate

    def under_tco(self, function: Scope) -> bool:
        return self.coverage(TCO, function).is_covered

    def under_stacksafe(self, function: Scope) -> bool:
        return self.coverage(STACKSAFE, function).is_covered

    def coverage(self, decorator: Meaning, function: Scope) -> Coverage:
        if decorator not in self._applications:
            return _UNTOUCHED
        key = decorator, function
        if key not in self._coverages:
            gaps = list(self._gaps(decorator, function))
            self._coverages[key] = (
                Coverage(is_covered=True) if None in gaps else Coverage(False, next(iter(gaps), None))
            )
        return self._coverages[key]

    def _gaps(self, decorator: Meaning, function: Scope) -> Iterator[Gap | None]:
        """For each application of a decorator to the function, or to what holds it, why it misses, if it does."""
        inner = None
        for subject in function.outwards():
            # @tco on a class passes over the classes within it.
            is_passed_over = decorator == TCO and subject.kind is CLASS and inner and inner.kind is CLASS
            for application in self._applications[decorator].get(subject, ()):
                if is_passed_over:
                    yield Gap(application.site, "doesn't reach into a nested class", "put @tco on that class too")
                elif decorator == STACKSAFE and self._protects_only_the_copy(application, subject):
                    yield Gap(
                        application.site, "covers what @tco made, not what was registered", "move both beneath that"
                    )
                else:
                    yield self._gap(application, subject, function)
            inner = subject

    def _protects_only_the_copy(self, application: _Application, subject: Scope) -> bool:
        return subject in self.registered_bare and _is_applied_first(self.tco_uses[subject], application.site, subject)

    def _gap(self, application: _Application, subject: Scope, function: Scope) -> Gap | None:
        site = application.site
        if not application.by_call:
            return None
        if application.makes_a_copy:
            if self._names.files[site.scope.outline].context_of(site).is_discarded:
                return Gap(site, "makes a new function, which is thrown away", "assign it to the function's name")
            if subject is function and not self._is_rebound(subject) and (call := self._timing.direct_call(subject)):
                where = self._names.files[call.scope.outline].line_of(call.start)
                cause = f"makes a new function, but {where} calls the old one"
                return Gap(site, cause, "assign it to the function's name", is_deliberate=True)
            if not defined_by(site.scope.function, subject):  # The copy is for whoever makes it.
                return None
        maker = function.parent and function.parent.function
        if maker and subject.kind is not MODULE and subject in maker.outwards():
            # Only on a module does a decorator reach the closures that have been made already.
            return self._timing.gap(site, maker, application.loop)
        return self._timing.gap(site, function, application.loop)

    def _is_rebound(self, function: Scope) -> bool:
        """Whether a function's name may be given another value."""
        bindings = function.parent.bindings.get(function.name, ()) if function.parent else ()
        return len(bindings) != 1 or (function.owner is not None and function.name in self._members.stores)

    def _note_call(self, decorator: Meaning, site: Site[Call]) -> None:
        """Note a call of a decorator, whose argument is one subject or, as in `for f in (a, b)`, each of several."""
        argument, scope = site.expression.arguments[0], site.scope
        if subject := self._names.evaluate(argument, scope, site.start):
            self._note(DecoratorUse(decorator, subject, site), by_call=True)
        elif type(argument) is str and (loop := self._names.files[scope.outline].context_of(site).loop):
            for item in _loop_items(argument, site, loop, self._names.files[scope.outline]):
                subject = self._names.evaluate(item.expression, item.scope, item.place)
                self._note(DecoratorUse(decorator, subject, site), by_call=True, loop=loop)

    def _note(self, use: DecoratorUse, by_call: bool, loop: Loop | None = None) -> None:
        decorator, subject, site = use
        if decorator not in (TCO, STACKSAFE):
            return
        for scope in self._scopes_of(subject, decorator):
            if decorator == TCO:
                self.tco_uses.setdefault(scope, site)
            if decorator == TCO and type(subject) is KnownFunction and subject.wrapped:
                self.beneath_wrapper.add(scope)
            else:
                makes_a_copy = decorator == TCO and type(subject) is KnownFunction
                application = _Application(site, by_call, makes_a_copy, loop)
                self._applications[decorator].setdefault(scope, []).append(application)

    def _scopes_of(self, subject: Meaning, decorator: Meaning) -> list[Scope]:
        """What a decorator acts on. Only @stacksafe goes on to a class's bases, and to the modules of a package."""
        modules = self._names.modules
        if type(subject) is KnownFunction:
            return [subject.scope, *(self._behind_dispatcher(subject) if decorator == STACKSAFE else ())]
        if type(subject) is ClassOrInstance and not subject.instance:
            ancestry = self._names.ancestry(subject.owner) if decorator == STACKSAFE else [subject.owner]
            return [owner for owner in ancestry if owner]
        if type(subject) is Module:
            outlines = modules.under(subject.path) if decorator == STACKSAFE else [modules.outlines[subject.path]]
            return [outline.top for outline in outlines if outline]
        return []

    def _behind_dispatcher(self, subject: KnownFunction) -> Iterator[Scope]:
        """The functions that run only while a `singledispatch` is on the stack. A method's is made anew."""
        if subject.dispatches and subject.scope.owner is None:
            for registered in self._handovers.registered.get(subject.scope, ()):
                function = registered.scope
                if not (function.yields or function.is_async or function in self._called_directly):
                    yield function

    @cached_property
    def _called_directly(self) -> set[CallNode]:
        """The functions that some call names, without a dispatcher between."""
        links = (link for links in self._links.values() for link in links)
        return {link.target for link in links if link.certain and link.route is not Route.DISPATCHER}


def _loop_items(variable: str, site: AnySite, loop: Loop, file: SourceFile) -> list[Written]:
    """What a variable holds in turn, if a loop takes it from a display, or from a name for one that stays whole."""
    match visible(variable, site.scope, site.start):
        case Scope() as scope, [Binding(place=loop.binds_at as place, value=Item(container=container))]:
            if type(container) is Display:
                return [Written(item, scope, place) for item in container.items]
            match type(container) is str and visible(container, scope, place):
                case Scope() as holder, [Binding(place=place, value=Display(items=items))] if file.binds_fixed_display(
                    place
                ):
                    return [Written(item, holder, place) for item in items]
    return []


def _is_aliased_before(
    function: Scope, tco_use: AnySite, places_kept: Callable[[Scope], dict[str, list[Place]]]
) -> bool:
    """Whether a function is given a second name, or put in a table, between its definition and a call of `tco`."""
    scope = tco_use.scope
    if scope is not function.parent or tco_use in function.decorators:
        return False
    return any(function.place < place <= tco_use.start for place in places_kept(scope).get(function.name, ()))


def _places_kept(scope: Scope) -> dict[str, list[Place]]:
    """For each variable, where a scope binds its value to another, alone or within a display or a `partial`."""
    places = defaultdict(list)
    for bindings in scope.bindings.values():
        for binding in bindings:
            pending = [binding.value]
            for value in pending:
                if type(value) is str:
                    places[value].append(binding.place)
                elif type(value) is Display:
                    pending += value.items
                elif type(value) is Call and last_name(value) == "partial":
                    pending += value.arguments
    return places


def _is_applied_first(one: AnySite, other: AnySite, function: Scope) -> bool:
    """Whether one site acts on a function before another. Its decorators do, innermost first, and then any calls."""
    if one in function.decorators:
        return other not in function.decorators or one.start > other.start
    return other not in function.decorators and one.scope.outline is other.scope.outline and one.end <= other.start
