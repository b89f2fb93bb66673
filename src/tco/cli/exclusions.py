"""Patterns that leave files and folders out of a scan, by the rules of `.gitignore`.

pathspec translates each pattern. How patterns combine is decided here, because its versions disagree with git, and with
each other, once a pattern is negated: they let one that matches a folder speak for everything inside it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

from tco.cli.terminal import CommandError

_LAST_NAME = "/\0"
"""No file has this name. With it after both, a pattern matches a path itself, and never just one of its folders."""
_SET = r"\[[!^]?+\]?+[^][\\/]*\]"
_TRANSLATABLE = rf"(?:\\[^/]|[^[\\]|{_SET})*"
"""pathspec reads the other patterns differently from git, such as one with `[[:upper:]]` or an unclosed `[`."""


class Pattern(NamedTuple):
    """One line of a `.gitignore`."""

    regex: re.Pattern[str]
    is_negated: bool
    folders_only: bool


class Exclusion(NamedTuple):
    """Some patterns, and the folder that they are relative to."""

    patterns: list[Pattern]
    base: str

    def verdict(self, relative: str, is_folder: bool) -> bool | None:
        """Whether the last pattern to match a path excludes it, or None if none matches."""
        subject = _bytewise(PurePath(relative).as_posix()) + _LAST_NAME
        for pattern in reversed(self.patterns):
            if (is_folder or not pattern.folders_only) and pattern.regex.match(subject):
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
    glob = line.rstrip(" ")
    if re.search(r"(?<!\\)(?:\\\\)*\\$", glob) and glob != line:  # An escaped space stays.
        glob += " "
    is_negated, folders_only = glob.startswith("!"), glob.endswith("/")
    glob = glob.removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return None
    if not re.fullmatch(_TRANSLATABLE, glob):
        rules = "a `[` must be closed, and hold no `[`, `/` or backslash, and a backslash must escape a character"
        raise CommandError(f"can't exclude `{line}`: {rules}")
    try:
        return Pattern(_regex_for(glob), is_negated, folders_only)
    except (ValueError, re.error):
        raise CommandError(f"can't exclude `{line}`: it is not a pattern that .gitignore allows") from None


def _regex_for(glob: str) -> re.Pattern[str]:
    from pathspec import GitIgnoreSpec

    if glob.startswith("./"):  # As a shell completes it.
        glob = glob.removeprefix(".")
    glob = f"/{glob.removeprefix('/')}" if "/" in glob else f"**/{glob}"
    glob = re.sub(r"(?<=/)\*{3,}(?=/|$)", "**", glob)
    if glob.endswith("/**"):  # That is all inside a folder, without the folder.
        glob += "/*"
    (pattern,) = GitIgnoreSpec.from_lines([_bytewise(glob) + _LAST_NAME]).patterns
    assert pattern.regex, "pathspec discards only what has been refused already"
    # In git a set never matches a slash, so `test[!_]*.py` leaves `test/a.py` alone.
    return re.compile(
        re.sub(rf"\\.|({_SET})", lambda part: f"(?!/){part[0]}" if part[1] else part[0], pattern.regex.pattern)
    )


def _bytewise(text: str) -> str:
    """Text with one character for each byte, since that is what `?` and a set match in git."""
    return text.encode("utf-8", "surrogateescape").decode("latin-1")
