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
_IGNORE = r"#\s*tco:\s*ignore\b(?:\[([^\]]*)\])?"
_ONE_WORD = r"(?i)#(?:(?:.*\s)?tco\s*:\s*|\s*tco[\s=_-]*(?=tail|ignore))([\w-]+)(?:\s*\[.*|\s+[-(].*)?$"
"""The shape of a directive, perhaps with codes or an aside. `# TCO: tail calls come last` is prose."""
_LEAST_LIKENESS = 0.75
"""By difflib's measure, `tial` is this like `tail`, and `total` less so."""
_LIKE_A_CODE = r"(?i)tco.*|[a-z]{2,4}-?\d+|\d{3}"
_CLUE = re.compile(rb"tco[ \t]*(?::|[ \t=_-]*(?:tail|ignore))")
"""Every directive, mistyped or not, holds this, in lower case. Few files do, and the others need no tokenizing."""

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
        if directive := re.search(_IGNORE, token.string):
            comments.ignored[line] = _codes_in(directive)
        stands_alone = not row[:column].strip()
        for remark in re.finditer(_REMARK, token.string):
            if remark.start() and stands_alone:  # The line is commented out.
                break
            text, start = remark[0].rstrip(), len(row[: column + remark.start()].encode())
            span = Span(line, line, start, start + len(text.encode()))
            if not re.match(_TAIL, text):
                comments.mistakes.extend(Mistake(span, reason) for reason in _mistakes_in(text))
            elif not (stands_alone and re.match(rf"{_TAIL}\s+\w", text)):  # That is a sentence.
                comments.tail_markers.append(span)
    return comments


def _codes_in(directive: re.Match[str]) -> list[str]:
    return (directive[1] or "").replace(",", " ").split()


def _mistakes_in(remark: str) -> list[Reason]:
    """What is mistyped in a remark. One that is far from any directive is prose, and has no mistakes."""
    if directive := re.match(_IGNORE, remark):
        unknown = [code for code in _codes_in(directive) if code not in _CODES]
        return [_UNKNOWN_CODE.about(code) for code in unknown if re.fullmatch(_LIKE_A_CODE, code)]
    attempt = re.match(_ONE_WORD, remark)
    return [_UNKNOWN_DIRECTIVE.about(remark)] if attempt and _is_near_a_directive(attempt[1].lower()) else []


def _is_near_a_directive(word: str) -> bool:
    from difflib import get_close_matches

    directives = "tail", "ignore"
    return word.startswith(directives) or bool(get_close_matches(word, directives, cutoff=_LEAST_LIKENESS))
