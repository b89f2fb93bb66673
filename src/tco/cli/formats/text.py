"""Results for people, each with the source that it points at."""

from __future__ import annotations

from collections.abc import Iterator
from unicodedata import combining, east_asian_width

from tco.cli.formats import Results, headline, location
from tco.cli.terminal import Line, printable, show
from tco.lint.findings import Finding

_LONGEST_EXCERPT = 160  # Characters, on each side of where a call starts.
_GUTTER = "bold blue"
_COLOURS = {"error": "red", "warning": "yellow"}


def write(results: Results) -> None:
    show(results.opening)
    show(line for finding in results.findings for line in _diagnostic(finding, results.level(finding)))
    show(results.closing)


def _diagnostic(finding: Finding, level: str) -> Iterator[Line]:
    reason, file, span = finding.reason, finding.file, finding.span
    style = f"bold {_COLOURS.get(level, 'cyan' if reason else 'green')}"
    code = f"{reason.code} " if reason else ""
    yield [(f"{location(finding)}: ", "bold"), (code, style), (headline(finding), "")]
    margin = " " * len(str(finding.end.line))
    yield [(f"{margin} |", _GUTTER)]
    for number in sorted({span.line, span.end_line}):  # Of a call on several lines, the first and the last.
        if number > span.line + 1:
            yield [(f"{margin} :", _GUTTER)]
        source = file.lines[number - 1]
        start = file.column(number, span.offset) - 1 if number == span.line else len(source) - len(source.lstrip())
        end = file.column(number, span.end_offset) - 1 if number == span.end_line else len(source)
        before, inside, after = _excerpt(source, start, end)
        yield [(f"{file.location(number, 0).line:{len(margin)}} | ", _GUTTER), (before + inside + after, "")]
        label = f" {reason.cause}" if reason and number == span.end_line else ""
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
