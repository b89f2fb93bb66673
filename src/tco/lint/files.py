"""One source file: its outline at once, and its text and verdicts when they are asked for."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from tco.analysis.syntax_calls import span_of, tail_calls
from tco.core.callees import Callee
from tco.core.verdicts import NOT_DECORATED, Call, Span
from tco.lint.scopes import CALL, LINE, Scope, SourcePlace, SourceSite, span_of_site
from tco.lint.statements import outline_of

_PACKAGE_NAME = re.compile(rb"tco(?<!\wtco)\b")  # Starting with a literal makes the search quick.
_IGNORE = r"#\s*tco:\s*ignore\b(?:\[([^\]]*)\])?"
_IMPLICIT = NOT_DECORATED._replace(
    cause="it runs a property or a special method, and @tco eliminates only calls that are written out",
    fix="call a method, or use @stacksafe",
)
_DEEPEST_TREE = 100_000


class Location(NamedTuple):
    """Somewhere in a file, as an editor counts: from 1, and in characters."""

    line: int | None = None
    column: int | None = None
    cell: int | None = None

    def within(self, path: str) -> str:
        parts = path, self.cell and f"cell {self.cell}", self.line, self.line and self.column
        return ":".join(str(part) for part in parts if part)


class SourceError(Exception):
    """A file can't be analysed. The message gives the cause."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location or Location()


class SourceFile:
    """The source `content`, which is reported under `path`. It is parsed, and never run."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content
        self._verdicts: dict[SourcePlace, tuple[Call, Span]] = {}
        self._offsets: dict[int, list[int]] = {}
        if b"\0" in content:
            raise SourceError("it holds null bytes: it is binary, or saved as UTF-16, which Python doesn't read")
        with compiling():
            tree = ast.parse(content)
        with compiling(headroom=_DEEPEST_TREE):
            self.outline = outline_of(tree, mentions_tco=_PACKAGE_NAME.search(content) is not None)
        if self.outline.doubtful:
            self._check_compiles()

    @cached_property
    def lines(self) -> list[str]:
        import tokenize

        # The compiler lets undecodable bytes pass in a comment, and `tokenize.open` doesn't.
        rows = self.content.splitlines()
        encoding, _ = tokenize.detect_encoding((row.decode(errors="replace").encode() for row in rows).__next__)
        return b"\n".join(rows).decode(encoding, "replace").split("\n")

    def text(self, span: Span) -> str:
        start, end = self.column(span.line, span.offset) - 1, self.column(span.end_line, span.end_offset) - 1
        first, *others = self.lines[span.line - 1 : span.end_line]
        return "\n".join([first[start:], *others[:-1], others[-1][:end]]) if others else first[start:end]

    def column(self, line: int, offset: int) -> int:
        """The column, from 1 and in characters, of a byte offset. A line may hold any number of calls."""
        row = self.lines[line - 1]
        if row.isascii():
            return offset + 1
        if line not in self._offsets:
            self._offsets[line] = list(accumulate(len(character.encode()) for character in row))
        return bisect(self._offsets[line], offset) + 1

    def location(self, line: int, offset: int) -> Location:
        return Location(line, self.column(line, offset))

    def location_of(self, definition: Scope) -> Location:
        return self.location(*divmod(definition.place, LINE))._replace(column=None)

    def call_at(self, site: SourceSite) -> Call:
        """The verdict on a site's position in its function."""
        return self._judged(site)[0]

    def callee_at(self, site: SourceSite) -> str:
        """As it is written."""
        return self.text(self._judged(site)[1])

    def ignores(self, span: Span, code: str) -> bool:
        """Whether a `# tco: ignore` comment on the span's first or last line covers this code."""
        marks = (self._ignore_comments.get(line) for line in (span.line, span.end_line))
        return any(mark is not None and (not mark or code in mark) for mark in marks)

    @cached_property
    def _ignore_comments(self) -> dict[int, list[str]]:
        if b"tco:" not in self.content:
            return {}
        import tokenize

        return {
            token.start[0]: (mark[1] or "").replace(",", " ").split()
            for token in tokenize.generate_tokens((f"{row}\n" for row in self.lines).__next__)
            if token.type == tokenize.COMMENT and (mark := re.search(_IGNORE, token.string))
        }

    def _check_compiles(self) -> None:
        with compiling():
            compile(self.content, "<source>", "exec", dont_inherit=True)

    def _judged(self, site: SourceSite) -> tuple[Call, Span]:
        scope, expression, _, end = site
        if expression[0] is not CALL:
            span = span_of_site(site)
            return Call(span, Callee(None), _IMPLICIT), span
        if end not in self._verdicts:
            body, lines, offset = self._parse_again(scope.function)
            for node, call in tail_calls(body).items():
                span = _moved(call.span, lines, offset)
                judged = Call(span, *call[1:]), _moved(span_of(node.func), lines, offset)
                self._verdicts[span.end_line * LINE + span.end_offset] = judged
        return self._verdicts[end]

    def _parse_again(self, function: Scope) -> tuple[Any, int, int]:
        """A function's tree, from its own text, and the lines and bytes by which that has moved."""
        (line, offset), (end_line, end_offset) = divmod(function.place, LINE), divmod(function.end, LINE)
        with compiling():
            if function.kind == "lambda":
                text = self.text(Span(line, end_line, offset, end_offset))
                return ast.parse(f"(\n{text})", mode="eval").body, line - 2, offset
            if function.kind == "module":
                return ast.parse(self.content), 0, 0
            rows = self.lines[line - 1 : end_line]
            is_indented = rows[0].rpartition("\f")[2][:1].isspace()
            first: Any = ast.parse("\n".join(["if 1:" if is_indented else "", *rows, "", ""])).body[0]
            return first.body[0] if is_indented else first, line - 2, 0


def _moved(span: Span, lines: int, offset: int) -> Span:
    """A span in text that was parsed from line 2, as it stands in the file. Only that line has moved sideways."""
    line, end_line, start, end = span
    return Span(line + lines, end_line + lines, start + offset * (line == 2), end + offset * (end_line == 2))


@contextmanager
def compiling(headroom: int = 100) -> Iterator[None]:
    """Let the compiler go as deep as it would for a script, keep it quiet, and word its failures."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + headroom)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except SyntaxError as error:
        line, column = (number if number and number > 0 else None for number in (error.lineno, error.offset))
        raise SourceError(f"syntax error: {error.msg}", Location(line, column)) from None
    except (RecursionError, MemoryError):
        raise SourceError("it is too deeply nested for Python to compile") from None
    except ValueError as error:
        raise SourceError(str(error)) from None
    finally:
        sys.setrecursionlimit(limit)
