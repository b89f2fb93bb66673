"""Results as JSON, with one entry on each line."""

from __future__ import annotations

import json
from collections.abc import Iterable

from tco.cli.formats import JsonObject, Results
from tco.cli.scan import Problem
from tco.cli.terminal import decoded
from tco.lint.cycles.recursion import Cycle, Recursion
from tco.lint.findings import Finding
from tco.lint.source.outline import Scope


def write(results: Results) -> None:
    recursion = results.scan.recursion
    fields = {"calls": _array(map(_call, results.findings)), "errors": _array(map(_error, results.scan.problems))}
    if not results.are_errors:
        fields["cycles"] = _array(_cycle(cycle, recursion) for cycle in recursion.cycles)
        fields["unresolved"] = str(len(recursion.graph.unresolved))
    else:
        fields["unjudged"] = str(results.unjudged)
    print("{\n" + ",\n".join(f'  "{name}": {value}' for name, value in fields.items()) + "\n}")


def _array(entries: Iterable[JsonObject]) -> str:
    rows = ",\n".join(f"    {json.dumps(entry)}" for entry in entries)
    return f"[\n{rows}\n  ]" if rows else "[]"


def _call(finding: Finding) -> JsonObject:
    start, end = finding.start, finding.end
    code, cause, fix = finding.reason or (None, None, None)
    return {
        "path": decoded(finding.file.path),
        "cell": start.cell,
        "line": start.line,
        "column": start.column,
        "end_line": end.line,
        "end_column": end.column,
        "function": finding.function.qualified_name,
        "callee": finding.callee,
        "tail": finding.tail,
        "recursion": finding.recursion,
        "code": code,
        "reason": cause and decoded(cause),
        "fix": fix and decoded(fix),
        "ignored": finding.ignored,
    }


def _error(problem: Problem) -> JsonObject:
    return {"path": decoded(problem.path), "message": decoded(problem.message), **problem.location._asdict()}


def _cycle(cycle: Cycle, recursion: Recursion) -> JsonObject:
    def described(function: Scope) -> JsonObject:
        file = recursion.file_of(function)
        line, _, cell = file.location_of(function)
        return {"path": decoded(file.path), "cell": cell, "line": line, "function": function.qualified_name}

    return {
        "certain": cycle.certain,
        "outcome": cycle.outcome.value,
        "functions": list(map(described, cycle.functions)),
        "decorate": list(map(described, recursion.remedies.get(cycle, ()))),
    }
