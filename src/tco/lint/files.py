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
from typing import NamedTuple

from tco.analysis.syntax_calls import Function, span_of, tail_calls
from tco.core.verdicts import NOT_DECORATED, Call, Span
from tco.lint.scopes import CALL, LINE, Place, Scope, Site, span_of_site
from tco.lint.statements import outline_of

_IGNORE = r"#\s*tco:\s*ignore\b(?:\[([^\]]*)\])?"
_IMPLICIT = NOT_DECORATED._replace(
    cause="it runs a property or a special method, and @tco eliminates only calls that are written out",
    fix="call a method, or use @stacksafe",
)
_DEEPEST_TREE = 100_000


class Position(NamedTuple):
    """Somewhere in a file, as an editor counts: from 1, and in characters."""

    line: int | None = None
    column: int | None = None
    cell: int | None = None

    def within(self, path: str) -> str:
        parts = path, self.cell and f"cell {self.cell}", self.line, self.line and self.column
        return ":".join(str(part) for part in parts if part)


class SourceError(Exception):
    """A file can't be analysed. The message gives the cause."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        super().__init__(message)
        self.position = position or Position()


class SourceFile:
    """The source `content`, which is reported under `path`. It is parsed, and never run."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content
        self._verdicts: dict[Place, Call] = {}
        self._offsets: dict[int, list[int]] = {}
        if b"\0" in content:
            raise SourceError("it holds null bytes: it is binary, or saved as UTF-16, which Python doesn't read")
        with compiling():
            tree = ast.parse(content)
        with compiling(headroom=_DEEPEST_TREE):
            self.outline = outline_of(tree)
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

    def position(self, line: int, offset: int) -> Position:
        return Position(line, self.column(line, offset))

    def position_of(self, definition: Scope) -> Position:
        return self.position(*divmod(definition.place, LINE))._replace(column=None)

    def call_at(self, site: Site) -> Call:
        """The verdict on a site's position in its function, with its callee as written."""
        scope, expression, _, end = site
        if expression[0] is not CALL:
            span = span_of_site(site)
            return Call(span, self.text(span), _IMPLICIT)
        if end not in self._verdicts:
            with compiling():
                self._judge(scope.function)
        return self._verdicts[end]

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

    def _judge(self, function: Scope) -> None:
        """Parse again as little as holds `function`: a `def` has its lines to itself."""
        bodies: list[Function | ast.Module]
        is_lambda = function.kind == "lambda"
        place = function.place
        function = next(s for s in function.outwards() if s.kind == "module" or (s.kind == "def" and s.place <= place))
        if function.kind == "def":
            first = function.place // LINE
            rows = self.lines[first - 1 : function.end_line]
            indented = rows[0].rpartition("\f")[2][:1].isspace()
            tree = ast.parse("\n".join(["if 1:" if indented else "", *rows, "", ""]))
            shift = first - 2
            bodies = [next(node for node in ast.walk(tree) if isinstance(node, Function))]
        else:
            tree = ast.parse(self.content)
            shift = 0
            bodies = [tree]
        if is_lambda:
            bodies = [node for node in ast.walk(tree) if isinstance(node, ast.Lambda)]
        for body in bodies:
            for node, call in tail_calls(body).items():
                span, callee = _shifted(call.span, shift), _shifted(span_of(node.func), shift)
                self._verdicts[span.end_line * LINE + span.end_offset] = call._replace(
                    span=span, callee=self.text(callee)
                )


def _shifted(span: Span, lines: int) -> Span:
    return Span(span.line + lines, span.end_line + lines, span.offset, span.end_offset)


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
        raise SourceError(f"syntax error: {error.msg}", Position(line, column)) from None
    except (RecursionError, MemoryError):
        raise SourceError("it is too deeply nested for Python to compile") from None
    except ValueError as error:
        raise SourceError(str(error)) from None
    finally:
        sys.setrecursionlimit(limit)
