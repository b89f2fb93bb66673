"""`tco report`: which calls are tail calls, and what that means for each recursion cycle."""

from __future__ import annotations

import argparse
import os

from tco.cli import formats
from tco.cli.scan import add_paths, scan
from tco.cli.settings import settings_for
from tco.cli.summary import summary
from tco.lint.findings import findings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "For a folder, sum up the recursion cycles, worst first, and name functions to decorate.\n"
        "For a file, first list each recursive call, and each tail call in a @tco function."
    )
    parser.epilog = """\
examples:
  tco src/ tests/
  tco report --detail src/
  tco report --all parser.py
  git show HEAD:parser.py | tco --format json -

The exit status is 0, or 2 if a file could not be read, or none was found."""
    add_paths(parser)
    parser.add_argument("--detail", action="store_true", help="list the calls, and every cycle, for a folder too")
    parser.add_argument("--all", action="store_true", help="list every call, recursive or not")
    formats.add_format(parser)


def execute(arguments: argparse.Namespace) -> int:
    scanned = scan(arguments.paths, settings_for(arguments))
    is_project = scanned.file_count > 1 and any(map(os.path.isdir, arguments.paths))
    detailed = arguments.detail or arguments.all or arguments.format != "text" or not is_project
    listed = findings(scanned.recursion, everything=arguments.all) if detailed else []
    lines = summary(scanned, listed if detailed else None)
    opening, closing = (lines, ()) if is_project else ((), lines)
    formats.write(arguments.format, formats.Results(scanned, listed, False, opening, closing))
    return scanned.finish()
