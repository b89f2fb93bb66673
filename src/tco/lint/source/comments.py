"""The comments that speak to the commands: `# tco: ignore` and `# tco: tail`."""

from __future__ import annotations

import re
from typing import NamedTuple

from tco.core.verdicts import Span

_IGNORE = r"#\s*tco:\s*ignore\b(?:\[([^\]]*)\])?"
_TAIL = r"(?<![`'\"])#\s*tco:\s*tail(?![\w-])"
"""A comment that quotes the marker is prose."""


class Comments(NamedTuple):
    ignored: dict[int, list[str]]
    """By line, the codes that are marked as intended. An empty list stands for them all."""
    tail_markers: list[Span]

    def ignores(self, span: Span, code: str) -> bool:
        """Whether a `# tco: ignore` on the span's first or last line covers this code."""
        marks = (self.ignored.get(line) for line in (span.line, span.end_line))
        return any(codes is not None and (not codes or code in codes) for codes in marks)


def comments_in(lines: list[str]) -> Comments:
    import tokenize

    comments = Comments({}, [])
    for token in tokenize.generate_tokens((f"{row}\n" for row in lines).__next__):
        if token.type != tokenize.COMMENT:
            continue
        line, column = token.start
        if mark := re.search(_IGNORE, token.string):
            comments.ignored[line] = (mark[1] or "").replace(",", " ").split()
        if mark := re.search(_TAIL, token.string):
            if mark.start() and not lines[line - 1][:column].strip():  # It is on a line that is commented out.
                continue
            start, end = (len(lines[line - 1][: column + offset].encode()) for offset in mark.span())
            comments.tail_markers.append(Span(line, line, start, end))
    return comments
