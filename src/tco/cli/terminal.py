"""Writing for people: colour on a terminal, plain text in a pipe, and users' text kept as text."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TextIO

Line = list[tuple[str, str]]
"""Pieces of text, each with a rich style."""


class CommandError(Exception):
    """Bad input. The command prints the message, with no traceback, and exits with status 2."""


def printable(text: str) -> str:
    """`text` on one line, with escapes in place of whatever a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def interactive(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def show(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    """Write lines, to standard output by default. Their text needs no escaping by the caller."""
    stream = stream or sys.stdout
    if not interactive(stream) or os.environ.get("NO_COLOR"):
        stream.writelines(printable("".join([text for text, _ in line])) + "\n" for line in lines)
        return
    from rich.style import Style  # Far quicker, to import and to run, than a console.

    for line in lines:
        pieces = (Style.parse(style).render(printable(text)) for text, style in line)
        stream.write("".join(pieces) + "\n")


def complain(message: str) -> None:
    """If standard error is closed or full, the exit status must speak alone."""
    try:
        if sys.stderr:
            show([[("error", "bold red"), (f": {message}", "")]], sys.stderr)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Give up on a stream that can't be written, which Python would flush again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
