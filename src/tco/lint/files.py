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

from tco.analysis.syntax_calls import Function, span_of, tail_calls
from tco.core.callees import Callee
from tco.core.verdicts import Call, Span
from tco.lint.scopes import LINE, Outline, Place, Scope

_IGNORE = r"#\s*tco:\s*ignore\b(?:\[([^\]]*)\])?"


class SourceError(Exception):
    """A file can't be analysed. The message gives the cause."""

    def __init__(self, message: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


class SourceFile:
    """The source `content`, which is reported under `path`. It is parsed, and never run."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content
        self._verdicts: dict[Place, Call] = {}
        self._offsets: dict[int, list[int]] = {}
        if b"\0" in content:
            raise SourceError("it holds null bytes: it is binary, or saved as UTF-16, which Python doesn't read")
        with _compiling():
            self.outline = Outline(ast.parse(content))
            if self.outline.doubtful:
                compile(content, "<source>", "exec", dont_inherit=True)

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

    def verdict(self, function: Scope, end: Place) -> Call:
        """The verdict on the call that ends at `end`, in `function`, with its callee as written."""
        if end not in self._verdicts:
            with _compiling():
                self._judge(function)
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

    def _judge(self, function: Scope) -> None:
        """Parse again as little as holds `function`: a `def` has its lines to itself."""
        bodies: list[Function | ast.Module]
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
            bodies = [tree, *(node for node in ast.walk(tree) if isinstance(node, ast.Lambda))]
        for body in bodies:
            for node, call in tail_calls(body).items():
                span, callee = _shifted(call.span, shift), _shifted(span_of(node.func), shift)
                self._verdicts[span.end_line * LINE + span.end_offset] = call._replace(
                    span=span, callee=Callee(self.text(callee))
                )


def _shifted(span: Span, lines: int) -> Span:
    return Span(span.line + lines, span.end_line + lines, span.offset, span.end_offset)


@contextmanager
def _compiling() -> Iterator[None]:
    """Let the compiler go as deep as it would for a script, keep it quiet, and word its failures."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 100)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except SyntaxError as error:
        raise SourceError(f"syntax error: {error.msg}", error.lineno, error.offset) from None
    except (RecursionError, MemoryError):
        raise SourceError("it is too deeply nested for Python to compile") from None
    except ValueError as error:
        raise SourceError(str(error)) from None
    finally:
        sys.setrecursionlimit(limit)
