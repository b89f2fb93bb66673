"""Results as SARIF 2.1.0, which code-scanning services read.

GitHub opens an alert for every result, even a suppressed one, so only calls that need mending are results.
"""

from __future__ import annotations

import json
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tco import __version__
from tco.cli.formats import JsonObject, Results, message
from tco.cli.formats.notebook_json import NotebookJson
from tco.cli.scan import Problem
from tco.cli.terminal import decoded
from tco.lint.findings import Finding
from tco.lint.source.errors import Location
from tco.lint.source.notebooks import Notebook


class Rule(NamedTuple):
    """What a code-scanning service shows about one TCO code."""

    title: str
    description: str
    advice: str


RULES = {
    "TCO001": Rule(
        "The result of a call is used",
        "The caller waits for the call's result, so each level of the recursion uses stack.",
        "Carry the pending work in an argument, or use @stacksafe.",
    ),
    "TCO002": Rule(
        "A call is inside `try`",
        "The handlers of a `try` stay in force during the call, so the caller stays on the stack.",
        "Move the call to `else:` or after the `try`, or use @stacksafe.",
    ),
    "TCO003": Rule(
        "A `with` is open during a call",
        "The context manager exits after the call returns, so the caller stays on the stack.",
        "Move the call after the `with`, or use @stacksafe.",
    ),
    "TCO004": Rule(
        "An exception is being handled during a call",
        "The callee can see the exception that its caller is handling, so the caller stays on the stack.",
        "Move the call after the `except` or `finally` block, or use @stacksafe.",
    ),
    "TCO005": Rule(
        "More code runs after a call",
        "The call's result is dropped, but the caller has more to do, so it stays on the stack.",
        "Make the call the last thing done, or use @stacksafe.",
    ),
    "TCO006": Rule(
        "The caller is an async generator",
        "An async generator can neither return a value nor use `yield from`, so it has no tail calls.",
        "Write a loop, or recur in a coroutine that the generator awaits.",
    ),
    "TCO007": Rule(
        "A call is not in a function",
        "The body of a module or class returns nothing, so no call in it is a tail call.",
        "Move the call into a function.",
    ),
    "TCO008": Rule(
        "A decorator wraps the callee of a tail call",
        "An outer decorator's wrapper must see every call, so the call uses stack.",
        "Put @tco on the wrapper too, or use @stacksafe.",
    ),
    "TCO009": Rule(
        "The callee is not under @tco",
        "The call is in tail position, but @tco doesn't cover what it reaches, so it uses stack.",
        "Put @tco on the callee, or use @stacksafe.",
    ),
    "TCO010": Rule(
        "@tco can do nothing",
        "The function neither makes nor receives a tail call that @tco can eliminate.",
        "Remove @tco, or use @stacksafe if the function recurs.",
    ),
    "TCO011": Rule(
        "A `# tco:` comment does nothing",
        "The comment is mistyped, or is `# tco: tail` on a line where no call starts or ends.",
        "Write `# tco: tail` or `# tco: ignore[CODE]`, on the first or last line of the call.",
    ),
}

_MESSAGE_ESCAPES = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})
"""In a message, square brackets make a link and braces a placeholder."""


def write(results: Results) -> None:
    problems = results.scan.problems
    notifications = [_notification(problem) for problem in problems]
    json_of = cache(NotebookJson)
    alerts = []
    for finding in results.findings:
        if finding.reason and not finding.ignored:
            start, end = finding.start, finding.end
            if isinstance(finding.file, Notebook):
                start, end = json_of(finding.file.document).string_at(start)
            alerts.append(_result(finding, finding.reason.code, results.level(finding), _region(start, end)))
    rules = [_descriptor(code, rule) for code, rule in RULES.items()]
    run = {
        "tool": {"driver": {"name": "tco", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not problems, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": alerts,
    }
    print(json.dumps({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}))


def _descriptor(code: str, rule: Rule) -> JsonObject:
    return {
        "id": code,
        "shortDescription": {"text": rule.title},
        "fullDescription": {"text": rule.description},
        "help": {"text": rule.advice},
    }


def _result(finding: Finding, code: str, level: str, region: JsonObject) -> JsonObject:
    location = {
        "physicalLocation": _physical_location(finding.file.path, finding.start, region),
        "logicalLocations": [{"fullyQualifiedName": finding.function.qualified_name, "kind": "function"}],
    }
    return {
        "ruleId": code,
        "level": level,
        "message": _message(finding.start, message(finding)),
        "locations": [location],
        "suppressions": [],
        "properties": {"recursion": finding.recursion, "tail": finding.tail},
    }


def _notification(problem: Problem) -> JsonObject:
    start = problem.location
    region = {} if start.cell else _region(start, Location())  # The lines of a cell are not those of the file.
    location = {"physicalLocation": _physical_location(problem.path, start, region)}
    return {"level": "error", "message": _message(start, problem.message), "locations": [location]}


def _physical_location(path: str, start: Location, region: JsonObject) -> JsonObject:
    uri = Path(path).as_uri() if Path(path).is_absolute() else quote(os.fsencode(Path(path).as_posix()))
    physical: JsonObject = {"artifactLocation": {"uri": uri}}
    if "startLine" in region:
        physical["region"] = region
    if start.cell:
        physical["properties"] = start._asdict()
    return physical


def _region(start: Location, end: Location) -> JsonObject:
    region = {"startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column}
    return {key: value for key, value in region.items() if value}


def _message(start: Location, text: str) -> JsonObject:
    if start.cell:
        text = f"Cell {start.cell}, line {start.line or 1}: {text}"
    return {"text": decoded(text).translate(_MESSAGE_ESCAPES)}
