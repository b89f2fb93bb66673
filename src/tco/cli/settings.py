"""The settings of a scan, from `[tool.tco]` in pyproject.toml and from the command line, which wins."""

from __future__ import annotations

import argparse
import os
from typing import Any, NamedTuple

from tco.cli.exclusions import Exclusion, exclusion_of
from tco.cli.terminal import CommandError

_DEFAULTS: dict[str, Any] = {"exclude": [], "unprotected": False, "possible": False}


class Settings(NamedTuple):
    """What to scan, and what `check` and `graph` take in."""

    exclusions: list[Exclusion]
    unprotected: bool
    possible: bool


def settings_for(arguments: argparse.Namespace) -> Settings:
    path, table = _nearest_table(arguments.paths)
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    chosen = {**_DEFAULTS, **table, **given}
    sources = (table.get("exclude"), os.path.dirname(path)), (arguments.exclude, os.getcwd())
    exclusions = [exclusion_of(lines, base) for lines, base in sources if lines]
    return Settings(exclusions, chosen["unprotected"], chosen["possible"])


def _nearest_table(paths: list[str]) -> tuple[str, dict[str, Any]]:
    """The first `[tool.tco]` in or above the folder that holds all the paths, and its file."""
    folder = os.path.commonpath([os.path.abspath(path) for path in paths])
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path) and (table := _table_in(path)) is not None:
            return path, _checked(table, path)
        if folder == os.path.dirname(folder):
            return "", {}
        folder = os.path.dirname(folder)


def _table_in(path: str) -> Any:
    try:
        with open(path, encoding="utf-8-sig") as stream:
            text = stream.read()
        if "tco" not in text:  # Importing the parser takes a tenth of a small run.
            return None
        import tomllib

        tools = tomllib.loads(text).get("tool")
    except (OSError, ValueError) as error:
        raise CommandError(f"{path}: {error}") from None
    return tools.get("tco") if isinstance(tools, dict) else None


def _checked(table: Any, path: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise CommandError(f"{path}: `tool.tco` must be a table")
    for name, value in table.items():
        if name not in _DEFAULTS:
            raise CommandError(f"{path}: [tool.tco] has no setting `{name}`; it has {', '.join(_DEFAULTS)}")
        if name == "exclude" and not (isinstance(value, list) and all(isinstance(line, str) for line in value)):
            raise CommandError(f"{path}: `exclude` of [tool.tco] must be a list of strings")
        if name != "exclude" and not isinstance(value, bool):
            raise CommandError(f"{path}: `{name}` of [tool.tco] must be true or false")
    return table
