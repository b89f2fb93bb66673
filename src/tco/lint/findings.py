"""The calls that `tco report` lists, and those that `tco check` objects to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from tco.core.verdicts import ASYNC_GENERATOR, NOTHING_MARKED, NOTHING_TO_DO, RESULT_USED, Reason, Span
from tco.lint.cycles.recursion import Cycle, Recursion
from tco.lint.graph.links import CallLink
from tco.lint.markers import marked_calls, why_not_eliminated
from tco.lint.source.errors import Location
from tco.lint.source.files import SourceFile
from tco.lint.source.outline import AnySite, Scope

RecursionKind = Literal["self", "mutual", "possible", "none", "unknown"]


class Finding(NamedTuple):
    """One call, or one misplaced decorator or comment, with its verdict."""

    file: SourceFile
    function: Scope
    span: Span
    callee: str
    tail: bool
    recursion: RecursionKind
    reason: Reason | None
    """Why it is no tail call or, for a tail call, why it uses stack all the same."""
    marked: bool = False
    """It fails because of a `# tco:` comment."""

    @property
    def recursive(self) -> bool:
        return self.recursion not in ("none", "unknown")

    @property
    def ignored(self) -> bool:
        return self.reason is not None and self.file.comments.ignores(self.span, self.reason.code)

    @property
    def start(self) -> Location:
        return self.file.location(self.span.line, self.span.offset)

    @property
    def end(self) -> Location:
        """Just past the call's last character."""
        return self.file.location(self.span.end_line, self.span.end_offset)


def finding_of(recursion: Recursion, cycle: Cycle, link: CallLink, reason: Reason | None) -> Finding:
    kind: RecursionKind = "possible"
    if cycle.certain:
        kind = "self" if link.target is link.source.function else "mutual"
    return _finding_at(recursion, link.site, kind, reason and cycle.explained(reason, link))


def findings(recursion: Recursion, everything: bool = False) -> list[Finding]:
    """In source order, each recursive call and each tail call under @tco, or else every call."""
    graph = recursion.graph
    found: dict[AnySite, Finding] = {}
    for cycle in recursion.certain_first:
        for link in cycle.links:
            earlier = found.get(link.site)
            if earlier is None:
                found[link.site] = finding_of(recursion, cycle, link, cycle.fault(link))
            elif cycle.certain:
                later = finding_of(recursion, cycle, link, cycle.fault(link))
                kind = "self" if link.target is link.source else earlier.recursion
                found[link.site] = earlier._replace(recursion=kind, reason=earlier.reason or later.reason)
    for function in graph.functions:
        if function.decorators and function in recursion.widest:
            for site in graph.handovers.wrapper_calls(function):
                found.setdefault(site, _finding_at(recursion, site, "possible"))
    for function in graph.functions:
        if everything or graph.decorations.meant_for_tco(function):
            # A nested function that calls the one around it recurs if that one calls it back.
            around = set(function.outwards())
            open_ended = {link.site for link in graph.links[function] if link.target in around}
            for site in function.calls:
                if site not in found and (everything or recursion.file_of(function).call_at(site).tail):
                    is_known = site in graph.proved and site not in open_ended
                    found[site] = _finding_at(recursion, site, "none" if is_known else "unknown")
    return _in_source_order(recursion, found.values())


def failures(recursion: Recursion, unprotected: bool = False, possible: bool = False) -> list[Finding]:
    """In source order, what `tco check` objects to. The options widen that, as the command's do."""
    found: dict[AnySite, Finding] = {}
    excused: set[Scope] = set()  # Their cycle has a failure or @stacksafe, so @tco isn't called idle as well.
    for cycle in recursion.certain_first:
        if not (cycle.certain or possible) or not (cycle.decorated or unprotected):
            continue
        for part in cycle.exposed:
            if part.decorated or unprotected:
                growing = _growing(recursion, part, unprotected)
                found.update({site: finding for site, finding in growing.items() if site not in found})
                if not all(finding.ignored for finding in growing.values()):
                    excused.update(cycle.functions)
        if cycle.grows and not cycle.exposed:
            excused.update(cycle.functions)
    broken_markers, stray_markers = _failed_markers(recursion)
    objections = [*(found | broken_markers).values(), *stray_markers, *_idle_decorators(recursion, excused)]
    if unprotected and possible:
        objections += _generated_methods(recursion)
    return _in_source_order(recursion, (finding for finding in objections if not finding.ignored))


def _growing(recursion: Recursion, cycle: Cycle, unprotected: bool) -> dict[AnySite, Finding]:
    """The calls to mend. Where nothing but @tco is lacking, that is all of them."""
    reasons = {link: reason for link in cycle.links if (reason := cycle.fault(link))}
    if not reasons and unprotected:
        reasons = {link: reason for link in cycle.links if (reason := cycle.reason(link))}
    found: dict[AnySite, Finding] = {}
    for link, reason in reasons.items():
        if link.site not in found:
            found[link.site] = finding_of(recursion, cycle, link, reason)
    return found


def _generated_methods(recursion: Recursion) -> Iterator[Finding]:
    """Each data class whose generated methods may recur, at the decorator that makes them."""
    for classes, methods in recursion.data_class_cycles:
        reason = RESULT_USED._replace(
            cause=f"a field can lead back to this class, in the generated `{'` and `'.join(methods)}`",
            fix="put @stacksafe above this decorator",
        )
        for owner, decorator in classes.items():
            yield Finding(recursion.file_of(owner), owner, decorator.span, methods[0], False, "possible", reason)


def _failed_markers(recursion: Recursion) -> tuple[dict[AnySite, Finding], list[Finding]]:
    """The calls with `# tco: tail` that aren't eliminated, and the comments that do nothing."""
    broken: dict[AnySite, Finding] = {}
    stray: list[Finding] = []
    for file in recursion.files:
        stray += (_idle_comment(file, span, reason) for span, reason in file.comments.mistakes)
        for marker, sites in marked_calls(recursion, file):
            if not sites:
                stray.append(_idle_comment(file, marker, NOTHING_MARKED))
            for site in sites:
                if reason := why_not_eliminated(recursion, site):
                    broken[site] = _finding_at(recursion, site, _kind_of(recursion, site), reason)._replace(marked=True)
    return broken, stray


def _idle_comment(file: SourceFile, span: Span, reason: Reason) -> Finding:
    return Finding(file, file.function_at(span.line), span, "", False, "none", reason, marked=True)


def _kind_of(recursion: Recursion, site: AnySite) -> RecursionKind:
    """The kind of recursion that a call is part of."""
    caller = site.scope.function
    links = [link for link in recursion.graph.links[caller] if link.site is site]
    certain, widest = recursion.certain_cycle.get(caller), recursion.widest.get(caller)
    if certain and (callees := [link.target for link in links if link.certain and link.target in certain.nodes]):
        return "self" if caller in callees else "mutual"
    if widest and any(link.target in widest.nodes for link in links):
        return "possible"
    return "none" if site in recursion.graph.proved else "unknown"


def _idle_decorators(recursion: Recursion, excused: set[Scope]) -> Iterator[Finding]:
    """Each use of @tco that eliminates no call, whether made by its function or to it."""
    graph, elimination, decorations = recursion.graph, recursion.elimination, recursion.graph.decorations
    if not decorations.tco_uses:
        return
    useful = excused.union(filter(decorations.under_stacksafe, graph.functions))
    useful.update(filter(decorations.is_kept_undecorated, decorations.tco_uses))
    useful.update(elimination.leaders_of(elimination.inner_loops))
    dispatching = set()  # Modules with an unknown tail call, which may reach any of their functions.
    for node, links in graph.links.items():
        function = node.function
        if decorations.meant_for_tco(function) or elimination.is_covered(node):
            file = recursion.file_of(function)
            if any(site not in graph.proved and file.call_at(site).tail for site in function.calls):
                useful.add(function)
                dispatching.add(function.outline)
            for link in links:
                if (callee := link.target.function) and not elimination.reason(link, [link.target]):
                    useful.update((function, callee))
    useful = {scope for function in useful for scope in function.outwards()}
    for subject, site in decorations.tco_uses.items():
        recurs = subject in recursion.certain_cycle
        if subject not in useful and (subject.outline not in dispatching or recurs or subject.async_generator):
            file = recursion.file_of(site.scope)
            reason = NOTHING_TO_DO.about(subject.qualified_name)
            if subject.async_generator:
                reason = ASYNC_GENERATOR._replace(code=reason.code)
            yield Finding(file, subject, site.span, file.text(site.span).partition("(")[0], False, "none", reason)


def _finding_at(recursion: Recursion, site: AnySite, kind: RecursionKind, reason: Reason | None = None) -> Finding:
    file = recursion.file_of(site.scope)
    call = file.call_at(site)
    return Finding(file, site.scope.function, call.span, file.callee_at(site), call.tail, kind, reason or call.obstacle)


def _in_source_order(recursion: Recursion, found: Iterable[Finding]) -> list[Finding]:
    def order(finding: Finding) -> tuple[int, ...]:
        span = finding.span
        return recursion.order[finding.file.outline.top], span.line, span.offset, span.end_line, span.end_offset

    return sorted(found, key=order)
