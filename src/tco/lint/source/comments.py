"""The comments that speak to the commands: `# tco: ignore` and `# tco: tail`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from tco.core import verdicts
from tco.core.verdicts import NOTHING_MARKED, Reason, Span

_CODES = {reason.code for reason in vars(verdicts).values() if isinstance(reason, Reason)}

_REMARK = r"(?<![`'\"])#[^#]*"
"""One comment may hold several, as in `# noqa  # tco: tail`. One that is quoted is prose."""
_TAIL = r"#\s*tco:\s*tail(?![\w-])"
_IGNORE = r"#\s*tco:\s*ignore(?:\s*\[([^\]]*)\]|(?![\w-]|\s*\[|[\s(=:]*TCO\d))"
"""Codes that aren't in square brackets make it no directive, or it would ignore all the other codes too."""
_ATTEMPT = r"#\s*tco\s*:|(?i:#(?:\s*tco[\s:=_-]*|.*\stco:\s*)(?:tail|ignore)(?:\[.*\])?$)"
"""What was meant as a directive. `# TCO: tail` was, and `# TCO: the tail call is last` is prose."""
_CLUE = re.compile(rb"tco[ \t]*(?::|[ \t=_-]*(?:tail|ignore))")
"""Every attempt holds this, in lower case. Few files do, and the others need no tokenizing."""

_UNKNOWN_DIRECTIVE = NOTHING_MARKED._replace(
    cause="`{}` is not a known directive", fix="write `# tco: tail`, `# tco: ignore` or `# tco: ignore[TCO001]`"
)
_UNKNOWN_CODE = NOTHING_MARKED._replace(
    cause="`{}` is not a code", fix=f"give codes from {min(_CODES)} to {max(_CODES)}"
)


class Mistake(NamedTuple):
    """A comment that was meant for the commands, and that they don't understand."""

    span: Span
    reason: Reason


class Comments(NamedTuple):
    ignored: dict[int, list[str]]
    """By line, the codes that are marked as intended. An empty list stands for them all."""
    tail_markers: list[Span]
    mistakes: list[Mistake]

    def ignores(self, span: Span, code: str) -> bool:
        """Whether a `# tco: ignore` on the span's first or last line covers this code."""
        marks = (self.ignored.get(line) for line in (span.line, span.end_line))
        return any(codes is not None and (not codes or code in codes) for codes in marks)


def comments_in(content: bytes, decoded_lines: Callable[[], list[str]]) -> Comments:
    """The directives in a file, which is decoded only if it may have some."""
    comments = Comments({}, [], [])
    if not _CLUE.search(content.lower()):
        return comments
    import tokenize

    lines = decoded_lines()
    for token in tokenize.generate_tokens((f"{row}\n" for row in lines).__next__):
        if token.type != tokenize.COMMENT or "tco" not in token.string.lower():
            continue
        line, column = token.start
        row = lines[line - 1]
        for remark in re.finditer(_REMARK, token.string):
            if remark.start() and not row[:column].strip():  # The line is commented out.
                break
            text, start = remark[0].rstrip(), len(row[: column + remark.start()].encode())
            _note(comments, text, Span(line, line, start, start + len(text.encode())))
    return comments


def _note(comments: Comments, remark: str, span: Span) -> None:
    if re.match(_TAIL, remark):
        comments.tail_markers.append(span)
    elif directive := re.match(_IGNORE, remark):
        codes = comments.ignored[span.line] = (directive[1] or "").replace(",", " ").split()
        comments.mistakes.extend(Mistake(span, _UNKNOWN_CODE.about(code)) for code in codes if code not in _CODES)
    elif re.match(_ATTEMPT, remark):
        comments.mistakes.append(Mistake(span, _UNKNOWN_DIRECTIVE.about(remark)))
