"""The recursion cycles of a set of files, and which of their calls still use stack under `@tco`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from tco.core.callees import Callee
from tco.core.cycles import cycles
from tco.core.verdicts import ASYNC_GENERATOR, NOT_DECORATED, OTHER_KIND, WRAPPED, Call, Reason, Span
from tco.lint.files import SourceFile
from tco.lint.names import STACKSAFE, TCO, External, Function, Member, Module, Names, Value
from tco.lint.scopes import LINE, Place, Scope, Site

NOTHING_TO_DO = Reason(
    "TCO010", "`{}` has no tail call that @tco can eliminate", "remove @tco, or use @stacksafe if it recurs"
)
_THROUGH_OBJECT = NOT_DECORATED._replace(
    cause="the callee is a class or an instance, and @tco eliminates calls of functions only",
    fix="call a function or method, or use @stacksafe",
)
_UNDER_WRAPPER = WRAPPED._replace(
    cause="a decorator beneath @tco wraps the callee, so @tco rewrites the wrapper instead",
    fix="put @tco directly on the function, or use @stacksafe",
)


class Link(NamedTuple):
    """One function that a call can reach."""

    caller: Scope
    callee: Scope
    end: Place
    barrier: Reason | None
    """What stands between the two, so that even a tail call can't be eliminated."""


class Finding(NamedTuple):
    file: SourceFile
    function: Scope
    call: Call
    recursion: Literal["self", "mutual", "none", "unknown"]
    reason: Reason | None
    """Why it is no tail call or, for a tail call, why it uses stack all the same."""

    @property
    def ignored(self) -> bool:
        return self.reason is not None and self.file.ignores(self.call.span, self.reason.code)


class Cycle(NamedTuple):
    """Functions that can all reach each other."""

    functions: list[Scope]
    links: list[Link]
    growing: list[Link]
    """The links that would use stack wherever @tco were put, or that do for want of it on their callee."""
    decorated: bool
    stacksafe: bool
    """Every way round passes through @stacksafe, or uses no stack."""
    failing: list[Link]
    """The growing links on a way round that passes through @tco and not through @stacksafe."""


class Recursion:
    def __init__(self, files: list[SourceFile]) -> None:
        self._names = Names(files)
        self._files = self._names.files
        self._functions = [s for f in files for s in sorted(f.outline.scopes, key=_place) if s.function is s]
        self._order = {function: number for number, function in enumerate(self._functions)}
        self._asked: dict[Scope, tuple[Scope, Place, Place]] = {}  # Where @tco is applied to each function or class.
        self._missed: set[Scope] = set()  # Those where it lands on a wrapper.
        self._safe: set[Scope] = set()
        self._overriders: dict[tuple[Scope | None, str], list[Scope]] = {}
        self._links: dict[Scope, list[Link]] = {}
        self._resolved: dict[Scope, set[Place]] = {}
        for file in files:
            for scope in file.outline.scopes:
                self._read_definition(scope)
        for function in self._functions:
            self._read_calls(function)

        groups = _groups(filter(self._links.get, self._functions), self._links)
        self._group = {function: group for group in groups for function in group}
        self._recursive = {
            function: [link for link in self._links[function] if self._group.get(link.callee) is group]
            for function, group in self._group.items()
        }
        self._partners = self._find_partners()
        self.cycles = [self._judge(group) for group in sorted(map(self._in_order, groups), key=self._first)]

    def file_of(self, function: Scope) -> SourceFile:
        return self._files[function.outline]

    def under_tco(self, function: Scope) -> bool:
        return any(scope in self._asked and scope not in self._missed for scope in _outwards(function))

    def findings(self, everything: bool = False) -> list[Finding]:
        """In source order, each recursive call and each tail call under @tco, or else every call."""
        wanted = []
        for function in self._functions:
            decorated = self._meant_for_tco(function)
            if everything or decorated or function in self._group:
                links = _by_call(self._links[function])
                recursive = {link.end for link in self._recursive.get(function, ())}
                for _, _, _, end, _ in function.sites:
                    if everything or end in recursive or (decorated and self._verdict(function, end).tail):
                        wanted.append(self._finding(function, end, links.get(end, [])))
        return self._sorted(wanted)

    def finding(self, link: Link) -> Finding:
        return self._finding(link.caller, link.end, [link])

    def failures(self) -> list[Finding]:
        """In source order, what `tco check` objects to."""
        failing = {(link.caller, link.end): self.finding(link) for cycle in self.cycles for link in cycle.failing}
        found = [finding for finding in failing.values() if not finding.ignored]
        excused = {member for cycle in self.cycles if cycle.stacksafe for member in cycle.functions}
        for group in {id(group): group for finding in found if (group := self._group[finding.function])}.values():
            excused.update(group)
        found += (finding for finding in self._idle_decorators(excused) if not finding.ignored)
        return self._sorted(found)

    # Reading the graph.

    def _read_definition(self, scope: Scope) -> None:
        if scope.decorators and scope.parent:
            value: Value = Member(scope) if scope.kind == "class" else Function(scope)
            for decorator, (_, start, end) in zip(self._names.decorators(scope), scope.decorators, strict=True):
                self._note_decoration(decorator, value, (scope.parent, start, end))
                value = self._names.decorated(decorator, value) or Function(scope, wrapped=True)
        if scope.bases:
            for base in self._names.ancestry(scope)[1:]:
                if base:
                    for name in scope.bindings:
                        self._overriders.setdefault((base, name), []).append(scope)

    def _note_decoration(self, decorator: Value, subject: Value, where: tuple[Scope, Place, Place]) -> None:
        scopes = []
        if type(subject) is Function:
            scopes = [subject.scope]
        elif type(subject) is Member:
            scopes = [subject.owner]
        elif type(subject) is Module and decorator == STACKSAFE:
            inside = subject.path + os.sep
            scopes = [o.top for o, path in self._names.modules.paths.items() if (path + os.sep).startswith(inside)]
        if decorator == STACKSAFE:
            self._safe.update(scopes)
        elif decorator == TCO and scopes and scopes[0] not in self._asked:
            self._asked[scopes[0]] = where
            if type(subject) is Function and subject.wrapped:
                self._missed.add(subject.scope)

    def _read_calls(self, function: Scope) -> None:
        names = self._names
        links = self._links[function] = []
        resolved = self._resolved[function] = set()
        for site in function.sites:
            scope, expression, start, end, argument = site
            callee = names.evaluate(expression, scope, start)
            if type(callee) is External:
                if callee is TCO or callee is STACKSAFE:
                    self._note_decoration(callee, names.evaluate(argument, scope, start), (scope, start, end))
                    resolved.add(end)
                elif callee.name.startswith("builtins."):
                    resolved.add(end)
                continue
            if type(callee) is Function:
                links.append(Link(function, callee.scope, end, WRAPPED if callee.wrapped else None))
                resolved.add(end)
            elif type(callee) is Member:
                special = ["__call__"] if callee.instance else ["__new__", "__init__"]
                methods = [names.attribute(callee, name) for name in special]
                links += (Link(function, m.scope, end, _THROUGH_OBJECT) for m in methods if type(m) is Function)
                if all(methods):
                    resolved.add(end)
            if len(expression) == 2 and (function.parent, expression[1]) in self._overriders:
                links += self._overrides(function, site)

    def _overrides(self, function: Scope, site: Site) -> Iterator[Link]:
        """For `self.method()`, the method of each subclass that inherits the caller."""
        scope, (head, name), start, end, _ = site
        receiver = self._names.evaluate((head,), scope, start)
        if type(receiver) is not Member or receiver.exact or (name.startswith("__") and not name.endswith("__")):
            return
        for subclass in self._overriders[function.parent, name]:
            caller = self._names.attribute(Member(subclass), function.name)
            method = self._names.attribute(receiver._replace(owner=subclass), name)
            if type(caller) is Function and caller.scope is function and type(method) is Function:
                yield Link(function, method.scope, end, WRAPPED if method.wrapped else None)

    # Judging it.

    def _find_partners(self) -> dict[Scope, list[Scope]]:
        """For each function on a cycle of tail calls with a @tco function of its module, that cycle."""

        def fusable(link: Link) -> bool:
            same_module = link.caller.outline is link.callee.outline
            return same_module and not self._barrier(link) and self._verdict(link.caller, link.end).tail

        groups = _groups(self._recursive, self._recursive, fusable)
        return {function: group for group in groups if any(map(self.under_tco, group)) for function in group}

    def _judge(self, functions: list[Scope]) -> Cycle:
        links = sorted((link for f in functions for link in self._recursive[f]), key=self._link_order)
        growing = [link for link in links if self._reason(link)]
        unsafe = [function for function in functions if self._safe.isdisjoint(_outwards(function))]
        exposed = set(unsafe)
        stacksafe, failing = len(unsafe) < len(functions), []
        for group in _groups(unsafe, self._recursive, lambda link: link.callee in exposed):
            members = set(group)
            inside = [link for function in group for link in self._recursive[function] if link.callee in members]
            decorated = any(map(self._meant_for_tco, group))
            if decorated or all(function in self._partners for function in group):
                inside = [link for link in inside if self._reason(link)]
            if decorated:
                failing += inside
            stacksafe &= not inside
        return Cycle(functions, links, growing, any(map(self._meant_for_tco, functions)), stacksafe, failing)

    def _reason(self, link: Link) -> Reason | None:
        """Why a link uses stack. One between two undecorated functions is judged as if they had @tco."""
        if obstacle := self._verdict(link.caller, link.end).obstacle:
            return obstacle
        if barrier := self._barrier(link):
            return barrier
        partners = self._partners.get(link.caller)
        if self.under_tco(link.callee) or (partners and self._partners.get(link.callee) is partners):
            return None
        return NOT_DECORATED if partners or self.under_tco(link.caller) else None

    def _barrier(self, link: Link) -> Reason | None:
        caller, callee = link.caller, link.callee
        if link.barrier:
            return _UNDER_WRAPPER if callee in self._missed else link.barrier
        is_alike = (caller.is_async, caller.yields) == (callee.is_async, callee.yields)
        return OTHER_KIND if not is_alike and self._verdict(caller, link.end).delegated else None

    def _finding(self, function: Scope, end: Place, links: list[Link]) -> Finding:
        call = self._verdict(function, end)
        group = self._group.get(function)
        recursive = [link for link in links if group and self._group.get(link.callee) is group]
        recursion: Literal["self", "mutual", "none", "unknown"]
        if recursive:
            recursion = "self" if any(link.callee is function for link in recursive) else "mutual"
        elif end not in self._resolved[function] or any(link.callee in _outwards(function) for link in links):
            recursion = "unknown"  # A nested function that calls the one around it recurs if that one calls it back.
        else:
            recursion = "none"
        reason = call.obstacle or next(filter(None, map(self._reason, recursive)), None)
        return Finding(self.file_of(function), function, call, recursion, reason)

    def _idle_decorators(self, excused: set[Scope]) -> Iterator[Finding]:
        """Each use of @tco that eliminates no call, whether made by its function or to it."""
        useful = set()
        dispatching = set()  # Modules with an unknown tail call, which may reach any of their functions.
        for function in self._functions:
            if function in excused or not self._safe.isdisjoint(_outwards(function)):
                useful.add(function)
            if self._meant_for_tco(function) or function in self._partners:
                for _, _, _, end, _ in function.sites:
                    if end not in self._resolved[function] and self._verdict(function, end).tail:
                        useful.add(function)
                        dispatching.add(function.outline)
                for link in self._links[function]:
                    if not self._reason(link):
                        useful.update((function, link.callee))
        useful = {scope for function in useful for scope in _outwards(function)}
        for subject, (scope, start, end) in self._asked.items():
            reachable = subject.outline in dispatching and subject not in self._group and not subject.async_generator
            if subject not in useful and not reachable:
                file = self.file_of(scope)
                span = Span(start // LINE, end // LINE, start % LINE, end % LINE)
                reason = NOTHING_TO_DO.about(subject.qualified_name)
                if subject.async_generator:
                    reason = ASYNC_GENERATOR._replace(code=reason.code)
                yield Finding(
                    file, subject, Call(span, Callee(file.text(span).partition("(")[0]), reason), "none", reason
                )

    def _meant_for_tco(self, function: Scope) -> bool:
        return bool(self._asked) and not self._asked.keys().isdisjoint(_outwards(function))

    def _verdict(self, function: Scope, end: Place) -> Call:
        return self.file_of(function).verdict(function, end)

    def _in_order(self, functions: list[Scope]) -> list[Scope]:
        return sorted(functions, key=self._order.__getitem__)

    def _first(self, functions: list[Scope]) -> int:
        return self._order[functions[0]]

    def _link_order(self, link: Link) -> tuple[int, Place]:
        return self._order[link.caller], link.end

    def _sorted(self, findings: list[Finding]) -> list[Finding]:
        def order(finding: Finding) -> tuple[int, ...]:
            span = finding.call.span
            return self._order[finding.file.outline.top], span.line, span.offset, span.end_line, span.end_offset

        return sorted(findings, key=order)


def _groups(
    functions: Iterable[Scope], links: dict[Scope, list[Link]], follow: Callable[[Link], bool] = bool
) -> list[list[Scope]]:
    return cycles(functions, lambda function: [link.callee for link in links[function] if follow(link)])


def _by_call(links: list[Link]) -> dict[Place, list[Link]]:
    grouped: dict[Place, list[Link]] = {}
    for link in links:
        grouped.setdefault(link.end, []).append(link)
    return grouped


def _outwards(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        yield scope
        scope = scope.parent


def _place(scope: Scope) -> Place:
    return scope.place
