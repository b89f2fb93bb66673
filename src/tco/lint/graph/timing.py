"""Whether a decorator that is applied by a call, as in `stacksafe(module)`, has taken effect when a function runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from tco.core.cycles import cycles
from tco.lint.flows.value_flows import ValueFlow
from tco.lint.graph.links import Caller, CallLink, CallNode
from tco.lint.names.resolver import Names
from tco.lint.source.call_context import Loop
from tco.lint.source.outline import MODULE, AnySite, Call, Expression, Outline, Scope, Site, last_name
from tco.lint.source.places import FILE_START, Place


class Gap(NamedTuple):
    """Why a decorator that is meant for a function doesn't cover it."""

    site: AnySite
    """Where the decorator is applied."""
    cause: str
    fix: str
    is_deliberate: bool = False
    """The user keeps the undecorated function beside the decorated one, as to compare them."""


class Timing:
    """Follows a call of a decorator back to a module's own code, which alone is sure to run."""

    def __init__(self, names: Names, links: dict[Caller, list[CallLink]]) -> None:
        self._names = names
        self._links = links
        self._first_runs: dict[Scope, dict[CallNode, AnySite]] = {}

    def gap(self, application: AnySite, function: Scope, loop: Loop | None) -> Gap | None:
        """Why the call at `application` may leave `function` as it was. One way to the call that is in time will do.

        `loop` is the one that gives the call its argument, if any does.
        """
        gap = None
        sites, seen = [application], {application}
        for site in sites:
            runner = site.scope.function
            context = loop if loop and site is application else self._names.files[runner.outline].context_of(site)
            if found := self._gap_within(site, context.sure_from, application, function):
                gap = gap or found
            elif runner.kind is MODULE or defined_by(runner, function):
                return None
            elif not runner.yields:
                fresh = [caller for caller in self._callers.get(runner, ()) if caller not in seen]
                seen.update(fresh)
                sites += (caller for caller in fresh if not (runner.is_async and self._is_discarded(caller)))
        return gap or Gap(application, "is in a function that nothing is sure to call", "move it to the module's end")

    def direct_call(self, function: Scope) -> AnySite | None:
        """A call of a function by its own name, from code that the function doesn't lead to."""
        named = (site for site in self._callers.get(function, ()) if last_name(site.expression) == function.name)
        cycle = self._cycles.get(function, ())
        return next((site for site in named if site.scope.function not in cycle), None)

    def _is_discarded(self, call: AnySite) -> bool:
        return self._names.files[call.scope.outline].context_of(call).is_discarded

    def _gap_within(self, site: AnySite, sure_from: Place, application: AnySite, function: Scope) -> Gap | None:
        """What is amiss in one function or module, whose call at `site` leads to the application."""
        runner = site.scope.function
        definition = defined_by(runner, function)
        file = self._names.files[runner.outline]
        if definition and definition.place > site.end:
            return Gap(application, "comes before the definition", "move it below")
        if sure_from > (definition.place if definition else FILE_START):
            return Gap(application, "may be skipped", "make it run always")
        earlier = self._first_runs_from(runner).get(function)
        if earlier and earlier.end <= site.start:
            return Gap(
                application,
                f"comes after {file.line_of(earlier.start)}, which runs the recursion",
                "move it above that",
            )
        if runner.kind is MODULE and not definition and self._is_imported_before(runner.outline, function):
            return Gap(application, "runs on an import that comes before the definition", "move that import below")
        return None

    @cached_property
    def _callers(self) -> dict[Scope, list[Site[Expression]]]:
        """For each function, the written calls that are certain to reach it."""
        callers: dict[Scope, list[Site[Any]]] = defaultdict(list)
        for links in self._links.values():
            for link in links:
                if link.certain and type(link.target) is Scope and type(link.site.expression) is Call:
                    callers[link.target].append(link.site)
        return callers

    def _first_runs_from(self, runner: Scope) -> dict[CallNode, AnySite]:
        """For each function that a function or module may lead to, the first call that does."""
        if runner not in self._first_runs:
            first_runs = self._first_runs[runner] = {}
            for first in sorted(self._links[runner], key=lambda link: link.site.end):
                pending = [first.target]
                for node in pending:
                    if node not in first_runs:
                        first_runs[node] = first.site
                        pending += self._successors(node)
        return self._first_runs[runner]

    @cached_property
    def _cycles(self) -> dict[CallNode, set[CallNode]]:
        """For each function that may recur, the nodes that it leads to and that lead back."""
        roots: list[CallNode] = list(self._links)
        return {node: cycle for cycle in map(set, cycles(roots, self._successors)) for node in cycle}

    def _successors(self, node: CallNode) -> Iterable[CallNode]:
        return node.targets if isinstance(node, ValueFlow) else [link.target for link in self._links[node]]

    def _is_imported_before(self, imported: Outline, function: Scope) -> bool:
        """Whether a function's module starts `imported`, by way of any others, before it defines the function."""
        modules = self._names.modules
        started = {function.outline, *modules.packages_around(function.outline)}
        pending = [site for site in function.outline.imports if site.start < function.place]
        for site in pending:
            if site.scope.function.kind is not MODULE:
                continue
            for outline in modules.run_by(site.scope.outline, site.expression):
                if outline not in started:
                    if outline is imported:
                        return True
                    started.add(outline)
                    pending += outline.imports
        return False


def defined_by(runner: Scope, function: Scope) -> Scope | None:
    """The function, or the one around it, whose definition is part of the code of `runner`."""
    for scope in function.outwards():
        if scope.function is scope and scope.parent and scope.parent.function is runner:
            return scope
    return None
