"""The output formats of `report` and `check`. Each is a module here with `write(results)`, and is listed in FORMATS."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from importlib import import_module
from typing import NamedTuple

from tco.cli.scan import Scan
from tco.cli.terminal import Line, write_for_programs
from tco.lint.findings import NOTHING_TO_DO, Finding

FORMATS = ("text", "json", "github", "sarif")

JsonObject = dict[str, object]

_RECURSION = {
    "self": "self recursion",
    "mutual": "mutual recursion",
    "possible": "possible recursion",
    "none": "not recursive",
    "unknown": "recursion unknown",
}
_LONGEST_CALLEE = 60


class Results(NamedTuple):
    scan: Scan
    findings: list[Finding]
    are_errors: bool
    """The findings fail a check, rather than being remarks."""
    opening: Iterable[Line] = ()
    closing: Iterable[Line] = ()
    """What text, and no other format, has before and after the findings."""

    def level(self, finding: Finding) -> str:
        """As SARIF names it."""
        if self.are_errors:
            return "error"
        return (
            "warning" if finding.reason and finding.recursion in ("self", "mutual") and not finding.ignored else "note"
        )


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="text", help="default: text")


def write(form: str, results: Results) -> None:
    if form != "text":
        write_for_programs()
    import_module(f"{__name__}.{form}").write(results)


def location(finding: Finding) -> str:
    return finding.start.within(finding.file.path)


def headline(finding: Finding) -> str:
    if finding.reason and finding.reason.code == NOTHING_TO_DO.code:
        return "@tco can do nothing here"
    callee = " ".join(finding.callee.split()).replace(" .", ".")
    if len(callee) > _LONGEST_CALLEE:
        callee = "..." + callee[3 - _LONGEST_CALLEE :]
    if not finding.tail:
        verdict = "not a tail call"
    else:
        verdict = "a tail call that still uses stack" if finding.reason else "a tail call"
    remarks = _RECURSION[finding.recursion] + (", marked as intended" if finding.ignored else "")
    return f"`{callee}` in `{finding.function.qualified_name}` is {verdict} ({remarks})"


def message(finding: Finding) -> str:
    """All that is said of a finding, on one line."""
    reason = finding.reason
    return f"{headline(finding)}: {reason.cause}. Fix: {reason.fix}." if reason else headline(finding)
