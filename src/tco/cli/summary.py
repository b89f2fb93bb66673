"""The summary of `tco report`: the cycles, worst first, and the functions to decorate."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from tco.cli.formats import MAX_DEPTH_ADVICE, location
from tco.cli.scan import Scan
from tco.cli.terminal import Line, counted
from tco.lint.cycles.recursion import Cycle, Recursion, StackOutcome
from tco.lint.findings import Finding, finding_of
from tco.lint.source.outline import Scope

_MOST_NAMES = 4
_MOST_CYCLES = 12
_WIDTH = 120
_WORDING = {
    StackOutcome.NEEDS_STACKSAFE: ("uses stack, so @stacksafe is the tool", "yellow"),
    StackOutcome.NEEDS_TCO: ("constant stack once @tco is on {}", "cyan"),
    StackOutcome.IN_DOUBT: ("safe by its certain calls, but a possible cycle through it uses stack", "yellow"),
    StackOutcome.STACKSAFE: ("safe under @stacksafe, up to its max_depth", "green"),
    StackOutcome.CONSTANT: ("constant stack under @tco", "green"),
}
_DECORATORS = {StackOutcome.NEEDS_STACKSAFE: "@stacksafe", StackOutcome.NEEDS_TCO: "@tco"}


def summary(scanned: Scan, findings: list[Finding] | None) -> Iterator[Line]:
    """The lines of the summary. Without `findings` it is brief: only the worst cycles, and none of their links."""
    recursion = scanned.recursion
    if scanned.problems and not scanned.file_count:
        return
    cycles = sorted((cycle for cycle in recursion.cycles if cycle.is_news), key=_badness)
    for certain, heading in (True, "Recursion cycles"), (False, "Possible cycles, by calls that names don't prove"):
        if group := [cycle for cycle in cycles if cycle.certain == certain]:
            yield [(heading, "bold")]
            shown = group[:_MOST_CYCLES] if findings is None else group
            for cycle in shown:
                yield _heading(cycle, recursion)
                if findings is not None and certain:
                    yield from _links(cycle, recursion)
            if len(shown) < len(group):
                yield _more(len(group) - len(shown))
            yield []
    yield from _data_classes(recursion, _MOST_CYCLES if findings is None else None)
    if scanned.file_count > 1 or any(len(cycle.functions) > 1 and cycle.outcome.overflows for cycle in cycles):
        yield from _advice(recursion)
    if any(cycle.outcome is StackOutcome.NEEDS_STACKSAFE for cycle in cycles):
        yield [(MAX_DEPTH_ADVICE, "")]
        yield []
    yield [(_totals(scanned, cycles, findings), "bold")]
    if unresolved := len(recursion.graph.unresolved):
        yield [(f"{counted(unresolved, 'call')} could not be resolved, and may hide more.", "")]


def _data_classes(recursion: Recursion, most: int | None) -> Iterator[Line]:
    if not (cycles := recursion.data_class_cycles):
        return
    yield [("Possible cycles in the generated methods of data classes", "bold")]
    for classes, methods in cycles[:most]:
        first = next(iter(classes))
        file = recursion.file_of(first)
        where = file.location_of(first).within(file.path)
        advice = f"deep values overflow {' and '.join(methods)}, so put @stacksafe above each class's decorator"
        yield [(f"  {_names(list(classes))}", "bold"), (f" ({where}): ", ""), (advice, "yellow")]
    if most and len(cycles) > most:
        yield _more(len(cycles) - most)
    yield []


def _more(count: int) -> Line:
    return [(f"  and {count:,} more, which --detail lists", "")]


def _badness(cycle: Cycle) -> tuple[int, bool, int]:
    """A key that sorts the worst first. A larger cycle overflows sooner, and one under @tco surprises its author."""
    return list(StackOutcome).index(cycle.outcome), not cycle.decorated, -len(cycle.functions)


def _heading(cycle: Cycle, recursion: Recursion) -> Line:
    file = recursion.file_of(cycle.functions[0])
    wording, colour = _WORDING[cycle.outcome]
    if cycle.outcome is StackOutcome.NEEDS_TCO:
        wanted = recursion.remedies[cycle] if cycle.widest.certain else cycle.widest.without_tco
        wording = wording.format(_names(wanted))
    elif not cycle.outcome.overflows and cycle.needed_entries:
        wording += f", if it is entered by {_names(cycle.needed_entries)}"
    where = file.location_of(cycle.functions[0]).within(file.path)
    return [(f"  {_names(cycle.functions)}", "bold"), (f" ({where}): ", ""), (wording, colour)]


def _links(cycle: Cycle, recursion: Recursion) -> Iterator[Line]:
    for part in cycle.exposed:
        for link in part.links:
            if (reason := part.fault(link)) and link.target.function:
                finding = finding_of(recursion, part, link, reason)
                step = f"{finding.function.qualified_name} -> {link.target.function.qualified_name}"
                reason = finding.reason or reason
                why = f"{reason.code} {reason.cause}{' (intended)' if finding.ignored else ''}"
                yield [(f"    {step} at {location(finding)}: {why}", "")]


def _advice(recursion: Recursion) -> Iterator[Line]:
    for certain, aim in (True, "To make the certain cycles safe"), (False, "To make the possible cycles safe too"):
        for outcome, decorator in _DECORATORS.items():
            cycles = [cycle for cycle in recursion.remedies if cycle.certain == certain and cycle.outcome is outcome]
            if functions := recursion.in_order(function for cycle in cycles for function in recursion.remedies[cycle]):
                yield [(f"{aim}, put {decorator} on {counted(len(functions), 'function')}:", "bold")]
                yield from _by_file(functions, recursion)
                yield []


def _by_file(functions: list[Scope], recursion: Recursion) -> Iterator[Line]:
    for file, group in groupby(functions, recursion.file_of):
        row = f"  {file.path}:"
        for number, function in enumerate(group):
            entry = f" {function.qualified_name} ({file.location_of(function).within('').lstrip(':')})"
            if number and len(row) + len(entry) >= _WIDTH:
                yield [(f"{row},", "")]
                row = f"   {entry}"
            else:
                row += f",{entry}" if number else entry
        yield [(row, "")]


def _totals(scanned: Scan, cycles: list[Cycle], findings: list[Finding] | None) -> str:
    files = counted(scanned.file_count, "file")
    generated = len(scanned.recursion.data_class_cycles)
    if not cycles and not generated:
        return f"No recursion found in {files}."
    certain = sum(cycle.certain for cycle in cycles)
    counts = (certain, "cycle"), (len(cycles) - certain + generated, "possible cycle")
    listed = " and ".join(counted(number, noun) for number, noun in counts if number)
    if findings is None:
        overflowing = sum(cycle.certain and cycle.outcome.overflows for cycle in cycles)
        verdict = f"; {overflowing:,} can overflow the stack" if certain else ""
        return f"{listed} in {files}{verdict}."
    recursive = [finding for finding in findings if finding.recursive]
    tails = sum(finding.tail for finding in recursive)
    return f"{counted(len(recursive), 'recursive call')} ({tails:,} in tail position) on {listed} in {files}."


def _names(functions: list[Scope]) -> str:
    names = ", ".join(function.qualified_name for function in functions[:_MOST_NAMES])
    return f"{names} and {len(functions) - _MOST_NAMES:,} more" if len(functions) > _MOST_NAMES else names
