"""`# tco: tail`, which says that a call must be eliminated."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator

from tco.core.verdicts import NOT_DECORATED, RESULT_USED, Reason, Span
from tco.lint.cycles.recursion import Recursion
from tco.lint.graph.links import Route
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
_UNKNOWN = NOT_DECORATED._replace(
    cause="the callee can't be found in these files, so it isn't known to be under @tco",
    fix="check its file too, or add `# tco: ignore[TCO009]` to demand only a tail position",
)
_CONDITIONS = [RESULT_USED.about(consumer) for consumer in ("a condition", "a comparison", "`not`", "`and`", "`or`")]


def marked_calls(recursion: Recursion, file: SourceFile) -> Iterator[tuple[Span, list[Site[Call]]]]:
    """Each marker of a file, with the calls that it speaks of.

    Those are the outermost calls that start or end on its line. In `tco(lambda: f())`, `tco` is passed over.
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
        yield marker, _meant_among(recursion, file, outermost)


def _meant_among(recursion: Recursion, file: SourceFile, sites: list[Site[Call]]) -> list[Site[Call]]:
    """Of the calls side by side on a marked line, those that recur, or else the tail calls. No condition is meant."""
    results = [site for site in sites if file.call_at(site).obstacle not in _CONDITIONS]
    recursive = [site for site in results if _holds_recursion(recursion, site)]
    return recursive or [site for site in results if file.call_at(site).tail] or results or sites


def _holds_recursion(recursion: Recursion, site: Site[Call]) -> bool:
    """Whether a call, or one in its callee or arguments, may lead back to its function."""
    caller = site.scope.function
    cycle = recursion.widest.get(caller)
    return cycle is not None and any(
        site.start <= link.site.start < site.end and link.target in cycle.nodes
        for link in recursion.graph.links[caller]
    )


def why_not_eliminated(recursion: Recursion, site: Site[Call]) -> Reason | None:
    """Why a marked call uses stack. @stacksafe would not satisfy the marker, so that advice is left out."""
    reason = _why_it_uses_stack(recursion, site)
    return reason and reason._replace(fix=reason.fix.replace("use @stacksafe", "remove the marker"))


def _why_it_uses_stack(recursion: Recursion, site: Site[Call]) -> Reason | None:
    """Why a call uses stack. The marker asks for a guarantee, so a callee that can't be found is a reason too."""
    caller, graph, elimination = site.scope.function, recursion.graph, recursion.elimination
    if obstacle := recursion.file_of(caller).call_at(site).obstacle:
        return obstacle
    runs = caller, *graph.forwarders.get(caller, ())
    links = [link for run in runs for link in graph.links[run] if link.site is site]
    recurring = [
        cycle.reason(link)
        for link in links
        if (cycle := recursion.widest.get(link.source)) and link.target in cycle.nodes
    ]
    # Of several callees, only those that come back matter: an interpreter's last call may also be to a primitive.
    reason = next(filter(None, recurring), None)
    if not elimination.is_covered(caller) and reason in (None, NOT_DECORATED):
        return recursion.explained(NOT_DECORATED if caller in elimination.bypassed else _CALLER_NOT_DECORATED, caller)
    if recurring:
        return reason
    written = [link for link in links if link.route is not Route.LIBRARY]
    if certain := [link for link in written if link.certain and link.source is caller]:
        return next(filter(None, (elimination.reason(link, [link.target]) for link in certain)), None)
    if reasons := [elimination.reason(link, [callee]) for link in written for callee in graph.callees(link)]:
        return reasons[0] if all(reasons) else None
    return _OUTSIDE if _is_outside(recursion, site) else _UNKNOWN


def _is_outside(recursion: Recursion, site: Site[Call]) -> bool:
    """Whether a call that reaches no function in the files is sure to reach none under @tco."""
    callee = recursion.graph.handovers.callees[site]
    is_standard = type(callee) is External and callee.name.split(".")[0] in sys.stdlib_module_names
    return is_standard or site in recursion.graph.proved
