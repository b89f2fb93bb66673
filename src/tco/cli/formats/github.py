"""Results as the annotations of a GitHub workflow."""

from __future__ import annotations

from tco.cli.formats import Results, message, unjudged_remark
from tco.cli.terminal import printable
from tco.lint.source.errors import Location


def write(results: Results) -> None:
    for finding in results.findings:
        level = results.level(finding).replace("note", "notice")
        code = finding.reason.code if finding.reason else None
        text = f"{code} {message(finding)}" if code else message(finding)
        _annotate(level, finding.file.path, finding.start, finding.end, code or "Tail call", text)
    for path, text, location in results.scan.problems:
        _annotate("error", path, location, Location(), None, text)
    if results.unjudged and not results.findings:
        print(f"::notice::{unjudged_remark(results.unjudged)}")


def _annotate(level: str, path: str, start: Location, end: Location, title: str | None, text: str) -> None:
    """The text repeats the place, since GitHub shows ten annotations and leaves the rest as lines of the log."""
    where: dict[str, object] = {"line": start.line, "col": start.column, "endLine": end.line, "endColumn": end.column}
    if start.cell:  # GitHub counts the lines of a notebook's JSON.
        where = {}
    elif end.line not in (None, start.line):  # It takes columns within one line only.
        del where["col"], where["endColumn"]
    properties = {key: _escaped(str(value)) for key, value in {"file": path, **where, "title": title}.items() if value}
    listed = ",".join(f"{key}={value.replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items())
    print(f"::{level} {listed}::{_escaped(f'{start.within(path)}: {text}')}")


def _escaped(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
