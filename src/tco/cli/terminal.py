"""Writing for people: colour on a terminal, plain text in a pipe, and users' text kept as text."""

from __future__ import annotations

import io
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TextIO

Line = list[tuple[str, str]]
"""Pieces of text, each with its style: "", "bold", a colour, or both, as in "bold red"."""

_PATIENCE = 0.5
"""The seconds of work after which a progress bar is worth its import."""


class CommandError(Exception):
    """Bad input. The command prints the message, with no traceback, and exits with status 2."""


def decoded(text: str) -> str:
    """`text` without the lone surrogates that stand for bytes of a path which the locale couldn't decode."""
    if text.isascii():
        return text
    return re.sub(
        "[\udc80-\udcff]+", lambda run: run[0].encode(errors="surrogateescape").decode(errors="backslashreplace"), text
    )


def printable(text: str) -> str:
    """`text` on one line, with escapes in place of whatever a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in decoded(text))


def interactive(stream: TextIO | None) -> bool:
    """Whether `stream` is a terminal that can show colour and redraw a line."""
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def show(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    """Write lines, to standard output by default. Their text needs no escaping by the caller."""
    stream = stream or sys.stdout
    if not interactive(stream) or os.environ.get("NO_COLOR"):
        stream.writelines(printable("".join([text for text, _ in line])) + "\n" for line in lines)
        return
    if sys.platform == "win32":
        from colorama import just_fix_windows_console

        just_fix_windows_console()  # Its older console obeys colour codes only when it is asked to.
    for line in lines:
        stream.write("".join(_styled(printable(text), style) for text, style in line) + "\n")


def _styled(text: str, style: str) -> str:
    from termcolor import colored

    if not style:
        return text
    words = style.split()
    colour = next((word for word in words if word != "bold"), None)
    # termcolor would ask whether standard output is a terminal, whichever stream the text is for.
    return colored(text, colour, attrs=["bold"] if "bold" in words else None, force_color=True)


def with_progress(paths: list[str]) -> Iterator[str]:
    """Yield each path, and show a progress bar on a terminal once reading them has taken a while."""
    deadline = time.monotonic() + _PATIENCE
    for done, path in enumerate(paths):
        if time.monotonic() > deadline and interactive(sys.stderr):
            from tqdm import tqdm

            yield from tqdm(paths[done:], "Reading", total=len(paths), initial=done, unit=" files", leave=False)
            return
        yield path


def write_for_programs() -> None:
    """Make standard output UTF-8, as readers of JSON, DOT and annotations expect whatever the locale is."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def complain(message: str) -> None:
    """Write an error to standard error. If that is closed or full, the exit status must speak alone."""
    try:
        if sys.stderr:
            show([[("error", "bold red"), (f": {message}", "")]], sys.stderr)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Give up on a stream that can't be written, which Python would flush again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 file" and "2,000 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
