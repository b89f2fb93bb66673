"""`tco report`: which calls are tail calls, and what that means for each recursion cycle."""

from __future__ import annotations

import argparse
import os
from itertools import chain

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
    is_project = scanned.file_count > 1 or any(map(os.path.isdir, arguments.paths))
    detailed = arguments.detail or arguments.all or arguments.format != "text" or scanned.file_count == 1
    listed = findings(scanned.recursion, everything=arguments.all) if detailed else []
    results = formats.Results(scanned, listed, are_errors=False)
    lines = summary(scanned, listed if detailed else None)
    if is_project:
        results = results._replace(opening=chain(lines, [[]] if listed else []))
    else:
        results = results._replace(closing=lines)
    formats.write(arguments.format, results)
    return scanned.finish()
