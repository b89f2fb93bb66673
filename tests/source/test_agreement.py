"""The report must not lie: its verdicts are those of the decorator. `scripts/sweep-stdlib` checks more."""

import importlib.util
from pathlib import Path

import pytest
from source.agreement import compare, same_verdict

SAMPLE = "argparse ast asyncio.base_events asyncio.tasks contextlib copy dataclasses json.encoder re._parser tarfile"


@pytest.mark.parametrize("module", SAMPLE.split())
def test_the_two_analyses_agree(module):
    pairs, refused = compare(Path(importlib.util.find_spec(module).origin).read_bytes())
    assert [pair for pair in pairs if not same_verdict(*pair[1:])] == []
    assert {in_source[:3] for _, in_source, _ in pairs} == {"tai", "TCO"}
    assert not refused


def test_a_disagreement_would_be_seen(monkeypatch):
    monkeypatch.setattr("tco.analysis.syntax_calls._only_returns", lambda point: True)
    [(_, in_source, in_bytecode)], _ = compare(b"def f():\n g()\n return 1")
    assert not same_verdict(in_source, in_bytecode)


@pytest.mark.parametrize(
    ("clauses", "expected"),
    [
        ("item for item in items", "tail"),
        ("items for item in items", "TCO001"),
        ("item for row in rows for item in items", "TCO001"),
        ("item for item in (lambda: items)", "TCO001"),
        ("(item for item in items) for row in rows", "TCO001"),
    ],
)
def test_a_generator_expression_does_not_capture_its_first_iterable(clauses, expected):
    pairs, _ = compare(f"def f(items, rows):\n    items = g({clauses})\n    return items")
    assert {(in_source, in_bytecode) for _, in_source, in_bytecode in pairs} == {(expected, expected)}
