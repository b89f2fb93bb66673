"""One source file: its outline at once, and its text and verdicts when they are asked for."""

from __future__ import annotations

import ast
import re
from bisect import bisect
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from tco.analysis.syntax_calls import span_of, tail_calls
from tco.core import verdicts
from tco.core.callees import Callee
from tco.core.verdicts import NOT_DECORATED, Span
from tco.lint.source.call_context import CallContext, CallContexts
from tco.lint.source.comments import Comments, comments_in
from tco.lint.source.errors import Location, SourceError, compiling
from tco.lint.source.hand_offs import HandOffs
from tco.lint.source.outline import LAMBDA, MODULE, AnySite, Call, Scope, Site
from tco.lint.source.places import LINE, Place, place_at, span_between
from tco.lint.source.statement_reader import outline_of

_PACKAGE_NAME = re.compile(rb"tco(?<!\wtco)\b")  # Starting with a literal makes the search quick.
_IMPLICIT = NOT_DECORATED._replace(
    cause="it runs a property or a special method, and @tco eliminates only calls that are written out",
    fix="call a method, or use @stacksafe",
)
_DEEPEST_TREE = 100_000
"""More levels than the parser of any supported version accepts."""


class _Judged(NamedTuple):
    verdict: verdicts.Call
    callee: Span


class _Excerpt(NamedTuple):
    """A function that was parsed by itself, from the second line of a text of its own."""

    tree: Any
    lines_moved: int = 0
    first_line_moved: int = 0
    """By how many bytes sideways. The later lines keep their columns."""

    def in_file(self, span: Span) -> Span:
        start, end = span.offset, span.end_offset
        if span.line == _EXCERPT_LINE:
            start += self.first_line_moved
        if span.end_line == _EXCERPT_LINE:
            end += self.first_line_moved
        return Span(span.line + self.lines_moved, span.end_line + self.lines_moved, start, end)


_EXCERPT_LINE = 2


class SourceFile:
    """The source `content`, which is reported under `path`. It is parsed, and never run."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content
        self._judged_by_end: dict[Place, _Judged] = {}
        self._character_ends: dict[int, list[int]] = {}
        if b"\0" in content:
            raise SourceError("it holds null bytes: it is binary, or saved as UTF-16, which Python doesn't read")
        with compiling():
            tree = ast.parse(content)
        with compiling(headroom=_DEEPEST_TREE):
            self.outline = outline_of(tree, mentions_tco=_PACKAGE_NAME.search(content) is not None)
        if self.outline.may_not_compile:
            self._check_compiles()

    @cached_property
    def lines(self) -> list[str]:
        import tokenize

        # The compiler lets undecodable bytes pass in a comment, and `tokenize.open` doesn't.
        rows = self.content.splitlines()
        encoding, _ = tokenize.detect_encoding((row.decode(errors="replace").encode() for row in rows).__next__)
        return b"\n".join(rows).decode(encoding, "replace").split("\n")

    @cached_property
    def comments(self) -> Comments:
        return comments_in(self.content, lambda: self.lines)

    def text(self, span: Span) -> str:
        start, end = self.column(span.line, span.offset) - 1, self.column(span.end_line, span.end_offset) - 1
        first, *others = self.lines[span.line - 1 : span.end_line]
        return "\n".join([first[start:], *others[:-1], others[-1][:end]]) if others else first[start:end]

    def column(self, line: int, offset: int) -> int:
        """The column, from 1 and in characters, of a byte offset. A line may hold any number of calls."""
        row = self.lines[line - 1]
        if row.isascii():
            return offset + 1
        if line not in self._character_ends:
            self._character_ends[line] = list(accumulate(len(character.encode()) for character in row))
        return bisect(self._character_ends[line], offset) + 1

    def location(self, line: int, offset: int) -> Location:
        return Location(line, self.column(line, offset))

    def location_of(self, definition: Scope) -> Location:
        return self.location(*divmod(definition.place, LINE))._replace(column=None)

    def line_of(self, place: Place) -> str:
        """A place's line, for a message, as in `walk.py:12`."""
        return self.location(*divmod(place, LINE))._replace(column=None).within(self.path)

    def function_at(self, line: int) -> Scope:
        """The innermost function that a line is part of, or else the module."""
        begun = bisect(self._scopes_in_order, line, key=lambda scope: scope.place // LINE)
        latest = self._scopes_in_order[begun - 1]
        return next((scope for scope in latest.outwards() if line <= scope.end // LINE), self.outline.top).function

    @cached_property
    def _scopes_in_order(self) -> list[Scope]:
        return sorted(self.outline.scopes, key=lambda scope: scope.place)

    def call_at(self, site: AnySite) -> verdicts.Call:
        """The verdict on a site's position in its function."""
        return self._judged(site).verdict

    def callee_at(self, site: AnySite) -> str:
        """A site's callee, as it is written."""
        return self.text(self._judged(site).callee)

    def calls_handed_to(self, receivers: list[Site[Call]]) -> set[Place]:
        """Where those calls end whose results go only to `receivers`, which are calls in one function."""
        excerpt = self._parse_again(receivers[0].scope.function)

        def end_in_file(call: ast.Call) -> Place:
            span = excerpt.in_file(span_of(call))
            return place_at(span.end_line, span.end_offset)

        ends = {site.end for site in receivers}
        return set(map(end_in_file, HandOffs(excerpt.tree, lambda call: end_in_file(call) in ends).calls()))

    def binds_fixed_display(self, place: Place) -> bool:
        """Whether the binding at a place is of a display whose items are sure to stay as they are written."""
        return place in self._contexts.fixed_displays

    def context_of(self, call: AnySite) -> CallContext:
        return self._contexts.at(call.end)

    @cached_property
    def _contexts(self) -> CallContexts:
        return CallContexts(self._tree)

    @cached_property
    def _tree(self) -> ast.Module:
        """The whole tree again, which few files are asked for."""
        with compiling():
            return ast.parse(self.content)

    def _check_compiles(self) -> None:
        with compiling():
            compile(self.content, "<source>", "exec", dont_inherit=True)

    def _judged(self, site: AnySite) -> _Judged:
        if type(site.expression) is not Call:
            return _Judged(verdicts.Call(site.span, Callee(None), _IMPLICIT), site.span)
        if site.end not in self._judged_by_end:
            excerpt = self._parse_again(site.scope.function)
            for node, call in tail_calls(excerpt.tree).items():
                span = excerpt.in_file(call.span)
                judged = _Judged(call._replace(span=span), excerpt.in_file(span_of(node.func)))
                self._judged_by_end[place_at(span.end_line, span.end_offset)] = judged
        return self._judged_by_end[site.end]

    def _parse_again(self, function: Scope) -> _Excerpt:
        span = span_between(function.place, function.end)
        lines_moved = span.line - _EXCERPT_LINE
        with compiling():
            if function.kind is LAMBDA:
                return _Excerpt(ast.parse(f"(\n{self.text(span)})", mode="eval").body, lines_moved, span.offset)
            if function.kind is MODULE:
                return _Excerpt(self._tree)
            rows = self.lines[span.line - 1 : span.end_line]
            is_indented = rows[0].rpartition("\f")[2][:1].isspace()
            first: Any = ast.parse("\n".join(["if 1:" if is_indented else "", *rows, "", ""])).body[0]
            return _Excerpt(first.body[0] if is_indented else first, lines_moved)
