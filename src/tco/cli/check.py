"""`tco check`: fail where `@tco` doesn't give what its user expects."""

from __future__ import annotations

import argparse

from tco.cli import formats
from tco.cli.scan import add_paths, scan
from tco.cli.settings import settings_for
from tco.cli.terminal import Line, counted
from tco.lint import findings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Fail where a cycle through a @tco function still uses stack and no @stacksafe covers it,\n"
        "or where @tco can do nothing."
    )
    parser.epilog = """\
examples:
  tco check src/
  tco check --format github .
  tco check --unprotected src/

A comment marks a call as intended:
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
    files = counted(scanned.file_count, "file")
    summary: list[Line] = []
    if failures:
        summary.append([(f"Found {counted(len(failures), 'problem')} in {files}.", "bold red")])
        summary.append([("To mark one as intended, end its line with `# tco: ignore`.", "")])
    elif not scanned.problems:
        summary.append([(f"No problems in {files}.", "bold green")])
    formats.write(arguments.format, formats.Results(scanned, failures, are_errors=True, closing=summary))
    return scanned.finish(1 if failures else 0)
