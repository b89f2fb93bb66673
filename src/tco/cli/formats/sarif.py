"""Results as SARIF 2.1.0, which code-scanning services read."""

from __future__ import annotations

import json
import os
from pathlib import Path
from urllib.parse import quote

from tco import __version__
from tco.cli.formats import JsonObject, Results, message
from tco.lint.files import Location
from tco.lint.findings import Finding

_NO_CODE = "tail-call"
RULES = {
    "TCO001": "The result of a call is used",
    "TCO002": "A call is inside `try`",
    "TCO003": "A `with` is open during a call",
    "TCO004": "An exception is being handled during a call",
    "TCO005": "More code runs after a call",
    "TCO006": "The caller is an async generator",
    "TCO007": "A call is not in a function",
    "TCO008": "A decorator wraps the callee of a tail call",
    "TCO009": "The callee is not under @tco",
    "TCO010": "@tco can do nothing",
    _NO_CODE: "A call is in tail position",
}


def write(results: Results) -> None:
    problems = results.scan.problems
    notifications = [
        {"level": "error", "message": _text(text), "locations": [_sarif_location(path, location, Location())]}
        for path, text, location in problems
    ]
    rules = [{"id": code, "shortDescription": {"text": summary}} for code, summary in RULES.items()]
    run = {
        "tool": {"driver": {"name": "tco", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not problems, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, results.level(finding)) for finding in results.findings],
    }
    print(json.dumps({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}))


def _result(finding: Finding, level: str) -> JsonObject:
    start = finding.start
    location = _sarif_location(finding.file.path, start, finding.end)
    location["logicalLocations"] = [{"fullyQualifiedName": finding.function.qualified_name, "kind": "function"}]
    return {
        "ruleId": finding.reason.code if finding.reason else _NO_CODE,
        "level": level,
        "message": _text((f"Cell {start.cell}, line {start.line}: " if start.cell else "") + message(finding)),
        "locations": [location],
        "suppressions": [{"kind": "inSource"}] if finding.ignored else [],
        "properties": {"recursion": finding.recursion, "tail": finding.tail},
    }


def _sarif_location(path: str, start: Location, end: Location) -> JsonObject:
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(Path(path).as_posix()))
    physical: JsonObject = {"artifactLocation": {"uri": uri}}
    if start.cell:  # A region would count the lines of the notebook's JSON.
        physical["properties"] = start._asdict()
    elif start.line:
        region = {"startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column}
        physical["region"] = {key: value for key, value in region.items() if value}
    return {"physicalLocation": physical}


def _text(text: str) -> JsonObject:
    """In a message, square brackets make a link and braces a placeholder."""
    return {"text": text.translate({ord("["): "\\[", ord("]"): "\\]", ord("{"): "{{", ord("}"): "}}"})}
