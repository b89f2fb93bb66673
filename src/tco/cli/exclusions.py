"""Patterns that leave files and folders out of a scan, by the rules of `.gitignore`.

pathspec translates each pattern. How patterns combine is decided here, because its versions disagree with git, and with
each other, once a pattern is negated: they let one that matches a folder speak for everything inside it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import NamedTuple

from tco.cli.terminal import CommandError

_LAST_NAME = "/\0"
"""No file has this name. With it after both, a pattern matches a path itself, and never just one of its folders."""


class Pattern(NamedTuple):
    """One line of a `.gitignore`."""

    matches: Callable[[str], bool]
    is_negated: bool
    folders_only: bool


class Exclusion(NamedTuple):
    """Some patterns, and the folder that they are relative to."""

    patterns: list[Pattern]
    base: str

    def verdict(self, relative: str, is_folder: bool) -> bool | None:
        """Whether the last pattern to match a path excludes it, or None if none matches."""
        subject = PurePath(relative).as_posix() + _LAST_NAME
        for pattern in reversed(self.patterns):
            if (is_folder or not pattern.folders_only) and pattern.matches(subject):
                return not pattern.is_negated
        return None

    def for_search_of(self, folder: str) -> Exclusion:
        """A folder that is asked for is read even if it lies outside the base, or in something that is excluded.

        The patterns are then relative to that folder.
        """
        base, inside = PurePath(os.path.abspath(self.base)), PurePath(os.path.abspath(folder))
        if inside.is_relative_to(base):
            relative = inside.relative_to(base)
            steps = [step for step in (relative, *relative.parents) if step.name]
            if not any(self.verdict(str(step), is_folder=True) for step in steps):
                return self
        return self._replace(base=folder)


def is_excluded(path: str, exclusions: list[Exclusion], is_folder: bool = False) -> bool:
    """Whether to leave out a path whose folder is searched. A later exclusion overrules an earlier one."""
    verdicts = (rules.verdict(os.path.relpath(path, rules.base), is_folder) for rules in reversed(exclusions))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def exclusion_of(lines: Iterable[str], base: str) -> Exclusion:
    return Exclusion([pattern for line in lines if (pattern := _pattern_of(line))], base)


def _pattern_of(line: str) -> Pattern | None:
    """The pattern on a line, or None for a comment or a blank one."""
    from pathspec import GitIgnoreSpec

    glob = line.rstrip(" ")
    if glob.endswith("\\") and glob != line:  # An escaped space stays.
        glob += " "
    is_negated, folders_only = glob.startswith("!"), glob.endswith("/")
    glob = glob.removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return None
    if glob.startswith("./"):  # As a shell completes it.
        glob = glob.removeprefix(".")
    glob = f"/{glob.removeprefix('/')}" if "/" in glob else f"**/{glob}"
    if glob.endswith("/**"):  # That is all inside a folder, without the folder.
        glob += "/*"
    try:
        return Pattern(GitIgnoreSpec.from_lines([glob + _LAST_NAME]).match_file, is_negated, folders_only)
    except (ValueError, re.error):
        raise CommandError(f"can't exclude `{line}`: it is not a pattern that .gitignore allows") from None
