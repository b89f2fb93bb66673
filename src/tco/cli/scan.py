"""From the paths on the command line to their recursion, for `report`, `check` and `graph`."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from tco.cli.exclusions import is_excluded
from tco.cli.settings import Settings
from tco.cli.terminal import CommandError, complain, with_progress
from tco.lint.cycles.recursion import Recursion
from tco.lint.source.errors import Location, SourceError
from tco.lint.source.files import SourceFile

_NOT_THE_USERS = {"__pycache__", "node_modules", "site-packages"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class Problem(NamedTuple):
    """Why a file could not be analysed."""

    path: str
    message: str
    location: Location = Location()


class Scan(NamedTuple):
    recursion: Recursion
    file_count: int
    problems: list[Problem]

    def finish(self, status: int = 0) -> int:
        """Name the files that could not be read, last so that they are seen, and give the exit status."""
        sys.stdout.flush()
        for problem in self.problems:
            complain(f"{problem.location.within(problem.path)}: {problem.message}")
        return 2 if self.problems else status


def add_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a file, a folder, or - for standard input; nothing is imported or run"
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="in a folder, leave out what matches, as in .gitignore; adds to `exclude` of [tool.tco]",
    )


def scan(arguments: list[str], settings: Settings) -> Scan:
    problems: list[Problem] = []
    paths: dict[str, str] = {}
    for argument in arguments:
        is_folder = argument != "-" and os.path.isdir(argument)
        for path in _source_files(argument, settings, problems) if is_folder else [argument]:
            paths.setdefault(path if path == "-" else os.path.realpath(path), path)
    if not paths and not problems:
        left_out = " that isn't excluded" if settings.exclusions else ""
        raise CommandError(f"found no Python file or notebook{left_out} in {', '.join(arguments)}")
    files = []
    collecting = gc.isenabled()
    gc.disable()  # Syntax trees hold no cycles, and looking for some takes a third of the time.
    try:
        for path in with_progress(list(paths.values())):
            name = "<stdin>" if path == "-" else path
            try:
                with open(0 if path == "-" else path, "rb", closefd=path != "-") as stream:
                    files.append(_read(name, stream.read()))
            except OSError as error:
                problems.append(_unreadable(name, error))
            except SourceError as error:
                problems.append(Problem(name, str(error), error.location))
        return Scan(Recursion(files), len(files), problems)
    finally:
        gc.freeze()  # All that was built is needed to the end.
        if collecting:
            gc.enable()


def _read(path: str, content: bytes) -> SourceFile:
    if not path.endswith(".ipynb"):
        return SourceFile(path, content)
    from tco.lint.source.notebooks import Notebook

    return Notebook(path, content)


def _source_files(top: str, settings: Settings, problems: list[Problem]) -> Iterator[str]:
    exclusions = [exclusion.for_search_of(top) for exclusion in settings.exclusions]
    for folder, folders, names in os.walk(
        top, onerror=lambda error: problems.append(_unreadable(error.filename, error))
    ):
        kept = (name for name in folders if not is_excluded(os.path.join(folder, name), exclusions, is_folder=True))
        folders[:] = sorted(name for name in kept if not _skipped(folder, name))
        for name in sorted(names):
            path = os.path.join(folder, name).removeprefix(os.curdir + os.sep)
            is_source = name.endswith((".py", ".pyw", ".ipynb")) and not name.startswith(".")
            # Opening a named pipe would wait for ever.
            if is_source and not is_excluded(path, exclusions) and (os.path.isfile(path) or not os.path.exists(path)):
                yield path


def _skipped(parent: str, name: str) -> bool:
    marks = (os.path.join(parent, name, mark) for mark in _ENVIRONMENT_MARKS)
    return name.startswith(".") or name in _NOT_THE_USERS or any(map(os.path.exists, marks))


def _unreadable(path: str, error: OSError) -> Problem:
    return Problem(path, (error.strerror or str(error)).lower())
