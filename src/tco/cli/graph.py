"""`tco graph`: the recursion cycles as DOT or Mermaid."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from tco.cli.scan import add_paths, scan
from tco.cli.settings import settings_for
from tco.cli.terminal import printable, write_for_programs
from tco.lint.cycles.recursion import Recursion
from tco.lint.source.outline import Scope


class _Node(NamedTuple):
    name: str
    place: str
    decorated: bool


class _Edge(NamedTuple):
    caller: int
    callee: int
    tail: bool
    code: str | None
    certain: bool

    @property
    def label(self) -> str:
        parts = None if self.certain else "possible", "tail" if self.tail else "not tail", self.code
        return ", ".join(filter(None, parts))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Draw the recursion cycles. A tail call is a solid arrow, and any other call a dashed one.\n"
        "A function under @tco has a double border."
    )
    parser.epilog = "examples:\n  tco graph src/ | dot -Tsvg > cycles.svg\n  tco graph --format mermaid parser.py"
    add_paths(parser)
    parser.add_argument("--format", choices=["dot", "mermaid"], default="dot", help="default: dot")
    parser.add_argument("--possible", action=argparse.BooleanOptionalAction, help="draw the possible cycles too")


def execute(arguments: argparse.Namespace) -> int:
    settings = settings_for(arguments)
    scanned = scan(arguments.paths, settings)
    draw = _dot if arguments.format == "dot" else _mermaid
    write_for_programs()
    sys.stdout.writelines(f"{line}\n" for line in draw(*_graph(scanned.recursion, settings.possible)))
    return scanned.finish()


def _graph(recursion: Recursion, possible: bool) -> tuple[list[_Node], list[_Edge]]:
    cycles = [cycle for cycle in recursion.cycles if cycle.certain or possible]
    functions = dict.fromkeys(function for cycle in cycles for function in cycle.functions)
    numbers: dict[Scope | None, int] = {function: number for number, function in enumerate(functions)}
    nodes = []
    for function in functions:
        file, decorated = recursion.file_of(function), recursion.graph.decorations.under_tco(function)
        nodes.append(_Node(function.qualified_name, file.location_of(function).within(file.path), decorated))
    edges = []
    for cycle in cycles:
        for link in cycle.links:
            reason, tail = cycle.fault(link), recursion.elimination.call(link).tail
            for callee in cycle.callees(link):
                ends = numbers[link.source.function], numbers[callee.function]
                edges.append(_Edge(*ends, tail, reason.code if reason else None, link.certain))
    return nodes, list(dict.fromkeys(edges))


def _dot(nodes: list[_Node], edges: list[_Edge]) -> Iterator[str]:
    def quoted(text: str) -> str:
        return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

    yield "digraph recursion {"
    yield "  node [shape=box];"
    for number, node in enumerate(nodes):
        border = ", peripheries=2" if node.decorated else ""
        yield f'  n{number} [label="{quoted(node.name)}\\n{quoted(node.place)}"{border}];'
    for edge in edges:
        style = ("" if edge.tail else ", style=dashed") + (", color=red" if edge.code else "")
        yield f'  n{edge.caller} -> n{edge.callee} [label="{edge.label}"{style}];'
    yield "}"


def _mermaid(nodes: list[_Node], edges: list[_Edge]) -> Iterator[str]:
    def quoted(text: str) -> str:
        # A label is read as HTML and Markdown. One underscore within a word is neither, and two make bold type.
        plain = "".join(c if c.isalnum() or c in " ./-_" else f"#{ord(c)};" for c in printable(text))
        return re.sub(r"(?<![^\W_])_|_(?![^\W_])", "#95;", plain)

    yield "flowchart TD"
    for number, node in enumerate(nodes):
        label = f'"{quoted(node.name)}<br>{quoted(node.place)}"'
        yield f"  n{number}[[{label}]]" if node.decorated else f"  n{number}[{label}]"
    for edge in edges:
        yield f'  n{edge.caller} {"-->" if edge.tail else "-.->"}|"{edge.label}"| n{edge.callee}'
