"""`# tco: tail`, which says that a call must be eliminated."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator

from tco.core.verdicts import NOT_DECORATED, Reason, Span
from tco.lint.cycles.recursion import Recursion
from tco.lint.graph.links import CallLink, Route
from tco.lint.names.meanings import STACKSAFE, TCO, External
from tco.lint.source.files import SourceFile
from tco.lint.source.outline import Call, Site
from tco.lint.source.places import LINE

_CALLER_NOT_DECORATED = NOT_DECORATED._replace(
    cause="the caller is not under @tco, nor on a cycle of tail calls with a function that is",
    fix="put @tco on the caller",
)
_OUTSIDE = NOT_DECORATED._replace(
    cause="the callee is a class, or is from outside the project, so it gets an ordinary call",
    fix="make the recursive call the outermost one, or move the marker",
)


def marked_calls(recursion: Recursion, file: SourceFile) -> Iterator[tuple[Span, list[Site[Call]]]]:
    """Each marker of a file, with the calls that it speaks of.

    Those are the outermost calls that start or end on its line or, if some of them are tail calls, just those. So
    neither an argument nor a condition is marked. In `tco(lambda: f())`, the call of `tco` is passed over.
    """
    if not file.comments.tail_markers:
        return
    by_line = defaultdict(list)
    for scope in file.outline.scopes:
        for site in scope.calls:
            for line in {site.start // LINE, site.end // LINE}:
                by_line[line].append(site)
    for marker in file.comments.tail_markers:
        outermost: list[Site[Call]] = []
        calls = by_line[marker.line]
        other_calls = [site for site in calls if recursion.graph.handovers.callees[site] not in (TCO, STACKSAFE)]
        for site in sorted(other_calls or calls, key=lambda site: (site.start, -site.end)):
            if not outermost or site.start >= outermost[-1].end:
                outermost.append(site)
        yield marker, [site for site in outermost if file.call_at(site).tail] or outermost


def why_not_eliminated(recursion: Recursion, site: Site[Call]) -> Reason | None:
    """Why a marked call uses stack. @stacksafe would not satisfy the marker, so that advice is left out."""
    reason = _why_it_uses_stack(recursion, site)
    return reason and reason._replace(fix=reason.fix.replace("use @stacksafe", "remove the marker"))


def _why_it_uses_stack(recursion: Recursion, site: Site[Call]) -> Reason | None:
    """Why a call uses stack. One whose callee only running it can tell gets the benefit of the doubt."""
    caller, graph, elimination = site.scope.function, recursion.graph, recursion.elimination
    if obstacle := recursion.file_of(caller).call_at(site).obstacle:
        return obstacle
    links = [link for link in graph.links[caller] if link.site is site]
    cycle = recursion.widest.get(caller)
    recurring = [link for link in links if cycle and link.target in cycle.nodes]
    # Of several callees, only those that come back matter: an interpreter's last call may also be to a primitive.
    reason = next(filter(None, map(cycle.reason, recurring)), None) if cycle else None
    if not elimination.is_covered(caller) and reason in (None, NOT_DECORATED):
        return recursion.explained(_CALLER_NOT_DECORATED, caller)
    if recurring:
        return reason
    reasons = [elimination.reason(link, [link.target]) for link in links if _is_written_callee(link)]
    if reasons:
        return next(filter(None, reasons), None)
    callee = graph.handovers.callees[site]
    is_outside = site in graph.proved or (
        type(callee) is External and callee.name.split(".")[0] in sys.stdlib_module_names
    )
    return _OUTSIDE if is_outside else None


def _is_written_callee(link: CallLink) -> bool:
    return link.certain and link.route is not Route.LIBRARY
