"""Findings as text, JSON or GitHub annotations."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator
from unicodedata import combining, east_asian_width

from tco.cli.scan import Problem
from tco.cli.terminal import Line, printable, show
from tco.lint.recursion import NOTHING_TO_DO, Finding

_RECURSION = {
    "self": "self recursion",
    "mutual": "mutual recursion",
    "none": "not recursive",
    "unknown": "recursion unknown",
}
_LONGEST_EXCERPT = 160  # Characters, on each side of where a call starts.
_LONGEST_CALLEE = 60
_GUTTER = "bold blue"


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=["text", "json", "github"], default="text", help="default: text")


def write(form: str, findings: list[Finding], problems: list[Problem], summary: Iterable[Line], fail: bool) -> None:
    """Write to standard output. Only text has the summary. With `fail`, findings are errors rather than remarks."""
    if form == "json":
        _write_json(findings, problems)
    elif form == "github":
        sys.stdout.writelines(_annotations(findings, problems, fail))
    else:
        show(line for finding in findings for line in _diagnostic(finding, fail))
        show(summary)


def place(finding: Finding) -> str:
    return "{}:{}:{}".format(finding.file.path, *_extent(finding)[:2])


def _extent(finding: Finding) -> tuple[int, int, int, int]:
    """The line and column of a call's first character, and of the one past its last."""
    span, column = finding.call.span, finding.file.column
    return span.line, column(span.line, span.offset), span.end_line, column(span.end_line, span.end_offset)


def _headline(finding: Finding) -> str:
    if finding.reason and finding.reason.code == NOTHING_TO_DO.code:
        return "@tco can do nothing here"
    callee = " ".join(str(finding.call.callee).split()).replace(" .", ".")
    if len(callee) > _LONGEST_CALLEE:
        callee = "..." + callee[3 - _LONGEST_CALLEE :]
    if not finding.call.tail:
        verdict = "not a tail call"
    else:
        verdict = "a tail call that still uses stack" if finding.reason else "a tail call"
    remarks = _RECURSION[finding.recursion] + (", marked as intended" if finding.ignored else "")
    return f"`{callee}` in `{finding.function.qualified_name}` is {verdict} ({remarks})"


def _needs_fixing(finding: Finding) -> bool:
    return bool(finding.reason) and finding.recursion in ("self", "mutual") and not finding.ignored


def _diagnostic(finding: Finding, fail: bool) -> Iterator[Line]:
    reason = finding.reason
    colour = "red" if fail else "yellow" if _needs_fixing(finding) else "cyan" if reason else "green"
    style = f"bold {colour}"
    code = f"{reason.code} " if reason else ""
    yield [(f"{place(finding)}: ", "bold"), (code, style), (_headline(finding), "")]
    line, column, end_line, end_column = _extent(finding)
    margin = " " * len(str(end_line))
    yield [(f"{margin} |", _GUTTER)]
    for number in sorted({line, end_line}):  # Of a call on several lines, the first and the last.
        if number > line + 1:
            yield [(f"{margin} :", _GUTTER)]
        source = finding.file.lines[number - 1]
        start = column - 1 if number == line else len(source) - len(source.lstrip())
        before, inside, after = _excerpt(source, start, end_column - 1 if number == end_line else len(source))
        yield [(f"{number:{len(margin)}} | ", _GUTTER), (before + inside + after, "")]
        label = f" {reason.cause}" if reason and number == end_line else ""
        yield [(f"{margin} | ", _GUTTER), (" " * _width(before), ""), ("^" * _width(inside) + label, style)]
    if reason and not finding.ignored:
        yield [(f"{margin} = ", _GUTTER), ("fix", "bold"), (f": {reason.fix}", "")]
    yield []


def _excerpt(source: str, start: int, end: int) -> list[str]:
    """A line's text before, inside and after a span, as it will be shown."""
    left, right = max(0, start - _LONGEST_EXCERPT), start + _LONGEST_EXCERPT
    end = min(end, right)
    before = ("..." if left else "") + source[left:start]
    after = source[end:right].rstrip() + ("..." if len(source) > right else "")
    return [printable(part.replace("\t", "    ")) for part in (before, source[start:end], after)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def _write_json(findings: list[Finding], problems: list[Problem]) -> None:
    import json

    def array(entries: Iterable[dict[str, object]]) -> str:
        rows = ",\n".join(f"    {json.dumps(entry)}" for entry in entries)
        return f"[\n{rows}\n  ]" if rows else "[]"

    calls, errors = array(map(_as_data, findings)), array(problem._asdict() for problem in problems)
    print(f'{{\n  "calls": {calls},\n  "errors": {errors}\n}}')


def _as_data(finding: Finding) -> dict[str, object]:
    line, column, end_line, end_column = _extent(finding)
    code, cause, fix = finding.reason or (None, None, None)
    return {
        "path": finding.file.path,
        "line": line,
        "column": column,
        "end_line": end_line,
        "end_column": end_column,
        "function": finding.function.qualified_name,
        "callee": str(finding.call.callee),
        "tail": finding.call.tail,
        "recursion": finding.recursion,
        "code": code,
        "reason": cause,
        "fix": fix,
        "ignored": finding.ignored,
    }


def _annotations(findings: list[Finding], problems: list[Problem], fail: bool) -> Iterator[str]:
    for finding in findings:
        line, column, end_line, end_column = _extent(finding)
        where = {"file": finding.file.path, "line": line, "col": column, "endLine": end_line}
        if line == end_line:  # GitHub takes a range of columns within one line only.
            where["endColumn"] = end_column
        level = "error" if fail else "warning" if _needs_fixing(finding) else "notice"
        message = _headline(finding)
        if reason := finding.reason:
            message = f"{reason.code} {message}: {reason.cause}. Fix: {reason.fix}."
        yield _annotation(level, {**where, "title": reason.code if reason else "Tail call"}, message)
    for problem in problems:
        yield _annotation("error", {"file": problem.path, "line": problem.line, "col": problem.column}, problem.message)


def _annotation(level: str, properties: dict[str, object], message: str) -> str:
    def escaped(text: str) -> str:
        return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))

    values = {key: escaped(str(value)) for key, value in properties.items() if value}
    listed = ",".join(f"{key}={value.replace(':', '%3A').replace(',', '%2C')}" for key, value in values.items())
    return f"::{level} {listed}::{escaped(message)}\n"
