"""The output formats of `report` and `check`. Each is a module here with `write(results)`, and is listed in FORMATS."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from importlib import import_module
from typing import NamedTuple

from tco.cli.scan import Scan
from tco.cli.terminal import Line, counted, write_for_programs
from tco.core.verdicts import NOTHING_MARKED, NOTHING_TO_DO
from tco.lint.findings import Finding

FORMATS = ("text", "json", "github", "sarif")

MAX_DEPTH_ADVICE = (
    "For input that isn't trusted, bound the memory that it can take, as in @stacksafe(max_depth=10_000)."
)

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
    unjudged: int = 0
    """How many possible cycles a check passed over."""

    def level(self, finding: Finding) -> str:
        """How grave a finding is, as SARIF names it."""
        if self.are_errors:
            return "error"
        is_certain = finding.recursion in ("self", "mutual")
        return "warning" if finding.reason and is_certain and not finding.ignored else "note"


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="text", help="default: text")


def write(form: str, results: Results) -> None:
    if form != "text":
        write_for_programs()
    import_module(f"{__name__}.{form}").write(results)


def unjudged_remark(count: int) -> str:
    return f"{counted(count, 'possible cycle')} that may use stack {'was' if count == 1 else 'were'} not judged"


def location(finding: Finding) -> str:
    return finding.start.within(finding.file.path)


def headline(finding: Finding) -> str:
    if finding.reason and finding.reason.code == NOTHING_TO_DO.code:
        return "@tco can do nothing here"
    if finding.reason == NOTHING_MARKED:
        return "`# tco: tail` marks nothing"
    if finding.reason and finding.reason.code == NOTHING_MARKED.code:
        return "this comment isn't understood"
    callee = " ".join(finding.callee.split()).replace(" .", ".")
    if len(callee) > _LONGEST_CALLEE:
        callee = "..." + callee[3 - _LONGEST_CALLEE :]
    if not finding.tail:
        verdict = "not a tail call"
    else:
        verdict = "a tail call that still uses stack" if finding.reason else "a tail call"
    remarks = _RECURSION[finding.recursion]
    if finding.ignored:
        remarks += ", marked as intended"
    if finding.marked:
        remarks += ", marked `tco: tail`"
    return f"`{callee}` in `{finding.function.qualified_name}` is {verdict} ({remarks})"


def message(finding: Finding) -> str:
    """All that is said of a finding, on one line."""
    reason = finding.reason
    return f"{headline(finding)}: {reason.cause}. Fix: {reason.fix}." if reason else headline(finding)
