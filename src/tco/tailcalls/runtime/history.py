"""The last eliminated calls of a chain, for `history=N`."""

from __future__ import annotations

import reprlib
from collections import deque
from contextlib import suppress
from types import CodeType
from typing import Any, NamedTuple

from tco.core.binding import parameters

_HEADING = "Last tail calls (most recent last):"
_LONGEST_VALUE, _CUT = 80, "..."
"""An argument is shown in no more characters than fit on a terminal's line."""


class RecordedCall(NamedTuple):
    code: CodeType
    arguments: tuple[Any, ...]
    """The values are kept, not shown: a `__repr__` is the user's code, and mustn't run while all goes well."""


History = deque[RecordedCall]


def add_note(error: BaseException, history: History) -> None:
    """Show the last calls under an exception, unless it has such a note already."""
    with suppress(Exception):  # An exception may be frozen, or have odd notes. It still has to get out.
        if not any(note.startswith(_HEADING) for note in getattr(error, "__notes__", ())):
            error.add_note("\n  ".join([_HEADING, *(_show(*call) for call in history)]))


def _show(code: CodeType, values: tuple[object, ...]) -> str:
    arguments = ", ".join(f"{name}={_bounded(value)}" for name, value in zip(parameters(code), values, strict=True))
    return f"{code.co_qualname}({arguments})"


def _bounded(value: object) -> str:
    try:
        text = reprlib.repr(value)
    except Exception:  # As for an integer with too many digits.
        text = f"<{type(value).__name__}>"
    text = text if text.isprintable() else ascii(text)[1:-1]
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - len(_CUT)] + _CUT
