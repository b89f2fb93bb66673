"""`tco report`: which calls are tail calls, and what that means for each recursion cycle."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from tco.cli import formats
from tco.cli.scan import Scan, add_paths, scan
from tco.cli.terminal import Line, counted
from tco.core.verdicts import NOT_DECORATED
from tco.lint.recursion import Cycle, Finding, Recursion
from tco.lint.scopes import LINE, Scope

_MOST_NAMES = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = "List each recursive call, and each tail call in a @tco function, then sum up each cycle."
    parser.epilog = """\
examples:
  tco src/ tests/
  tco report --all parser.py
  git show HEAD:parser.py | tco --format json -

The exit status is 0, or 2 if a file could not be read."""
    add_paths(parser)
    parser.add_argument("--all", action="store_true", help="list every call")
    formats.add_format(parser)


def execute(arguments: argparse.Namespace) -> int:
    scanned = scan(arguments.paths)
    findings = scanned.recursion.findings(everything=arguments.all)
    formats.write(arguments.format, findings, scanned.problems, _summary(scanned, findings), fail=False)
    return scanned.finish()


def _summary(scanned: Scan, findings: list[Finding]) -> Iterator[Line]:
    recursion = scanned.recursion
    files = counted(scanned.file_count, "file")
    if not recursion.cycles:
        if scanned.file_count or not scanned.problems:
            yield [(f"No recursion found in {files}.", "bold")]
        return
    yield [("Recursion cycles", "bold")]
    for cycle in recursion.cycles:
        first = cycle.functions[0]
        place = f"{recursion.file_of(first).path}:{first.place // LINE}"
        yield [(f"  {_names(cycle.functions)}", "bold"), (f" ({place}): ", ""), _outcome(cycle, recursion)]
        if not cycle.stacksafe:
            for link in cycle.growing:
                finding = recursion.finding(link)
                assert finding.reason
                step = f"{link.caller.qualified_name} -> {link.callee.qualified_name}"
                why = f"{finding.reason.code} {finding.reason.cause}{' (intended)' if finding.ignored else ''}"
                yield [(f"    {step} at {formats.place(finding)}: {why}", "")]
    recursive = [finding for finding in findings if finding.recursion in ("self", "mutual")]
    calls, tails = counted(len(recursive), "recursive call"), sum(finding.call.tail for finding in recursive)
    yield []
    yield [(f"{calls} ({tails:,} in tail position) on {counted(len(recursion.cycles), 'cycle')} in {files}.", "bold")]


def _outcome(cycle: Cycle, recursion: Recursion) -> tuple[str, str]:
    if cycle.decorated and not cycle.growing:
        return "constant stack under @tco", "green"
    if cycle.stacksafe:
        return "safe at any depth under @stacksafe", "green"
    if any(recursion.finding(link).reason != NOT_DECORATED for link in cycle.growing):
        return "uses stack, so @stacksafe is the tool", "yellow"
    one_module = len({function.outline for function in cycle.functions}) == 1
    bare = [function for function in cycle.functions if not recursion.under_tco(function)]
    return f"constant stack once @tco is on {_names(bare[:1] if one_module else bare)}", "cyan"


def _names(functions: list[Scope]) -> str:
    names = ", ".join(function.qualified_name for function in functions[:_MOST_NAMES])
    return f"{names} and {len(functions) - _MOST_NAMES:,} more" if len(functions) > _MOST_NAMES else names
