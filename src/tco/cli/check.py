"""`tco check`: fail where `@tco` doesn't give what its user expects."""

from __future__ import annotations

import argparse

from tco.cli import formats
from tco.cli.scan import add_paths, scan
from tco.cli.settings import Settings, settings_for
from tco.cli.terminal import Line, counted
from tco.lint import findings
from tco.lint.cycles.recursion import Recursion


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Fail where a cycle through a @tco function still uses stack and no @stacksafe covers it,\n"
        "where a call that is marked `# tco: tail` isn't known to be eliminated, or where @tco can do nothing."
    )
    parser.epilog = """\
examples:
  tco check src/
  tco check --format github .
  tco check --unprotected src/

A comment says that a call must be eliminated, or that it is meant to use stack:
  return evaluate(body, scope)  # tco: tail
  return ackermann(m - 1, ackermann(m, n - 1))  # tco: ignore[TCO001]

The exit status is 0 if all is well, 1 if not, and 2 if a file could not be read, or none was found."""
    add_paths(parser)
    switch = argparse.BooleanOptionalAction
    parser.add_argument("--unprotected", action=switch, help="fail on any recursion that can overflow, @tco or not")
    parser.add_argument("--possible", action=switch, help="fail on possible recursion too, and not only on certain")
    formats.add_format(parser)


def execute(arguments: argparse.Namespace) -> int:
    settings = settings_for(arguments)
    scanned = scan(arguments.paths, settings)
    failures = findings.failures(scanned.recursion, settings.unprotected, settings.possible)
    unjudged = _unjudged(scanned.recursion, settings)
    files = counted(scanned.file_count, "file")
    summary: list[Line] = []
    if failures:
        summary.append([(f"Found {counted(len(failures), 'problem')} in {files}.", "bold red")])
        if any(failure.reason and "stacksafe" in failure.reason.fix for failure in failures):
            summary.append([(formats.MAX_DEPTH_ADVICE, "")])
        if not all(failure.marked for failure in failures):
            summary.append([("To mark one as intended, end its line with `# tco: ignore`.", "")])
    elif not scanned.problems:
        summary.append([(f"No problems in {files}.", "bold green")])
        if unjudged:
            options = " ".join(f"--{name}" for name in ("unprotected", "possible") if not getattr(settings, name))
            summary.append([(f"{formats.unjudged_remark(unjudged)}; to judge them all, add {options}.", "yellow")])
    results = formats.Results(scanned, failures, are_errors=True, closing=summary, unjudged=unjudged)
    formats.write(arguments.format, results)
    return scanned.finish(1 if failures else 0)


def _unjudged(recursion: Recursion, settings: Settings) -> int:
    """How many possible cycles use stack, if they are real, and are outside what the settings check."""
    generated = 0 if settings.possible and settings.unprotected else len(recursion.data_class_cycles)
    return generated + sum(
        1
        for cycle in recursion.cycles
        if not cycle.certain and not (settings.possible and (settings.unprotected or cycle.decorated)) and cycle.exposed
    )
