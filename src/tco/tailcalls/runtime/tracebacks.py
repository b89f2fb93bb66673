"""Make a traceback that has passed through the loop short, and read as the user's own code."""

from __future__ import annotations

from types import CodeType, TracebackType

from tco.core.frames import entries_from, is_ours, position_in, stand_in_entry, variables_of
from tco.core.marks import origin_of
from tco.tailcalls.runtime.plans import CopyMark

_MOST_COPIES = 4
"""So many of the last copies keep their entries. The rest would only repeat the cycle."""
STAND_IN_CALLEE = ".callee"
"""The first variable of a frame from which a guest of a fused copy makes a call."""


def tidy(error: BaseException) -> None:
    """Drop the entries of the loop and of all but the last copies, and give a guest's entry its own name."""
    left_out = []
    copies: list[tuple[TracebackType, CopyMark]] = []
    rest = None
    for entry in entries_from(error.__traceback__):
        mark = origin_of(entry.tb_frame.f_code)
        if isinstance(mark, CopyMark):
            copies.append((entry, mark))
        elif copies or not is_ours(entry.tb_frame.f_code):
            rest = entry
            break
        left_out.append(entry.tb_frame)
    if not copies:  # The loop's own entry has to stay, to hold what the chain has kept.
        return
    for entry, mark in reversed(copies[-_MOST_COPIES:]):
        shown = _shown_entry(entry, mark, rest)
        if shown and shown.tb_frame is entry.tb_frame:
            left_out.remove(entry.tb_frame)
        rest = shown
    if rest:
        # What those frames hold must live as long as the traceback does. One that has ended has no use for a tracer.
        rest.tb_frame.f_trace = left_out  # type: ignore[assignment]
    BaseException.with_traceback(error, rest)


def blame_caller(error: BaseException) -> None:
    """Drop the entries of a copy that has failed to take its arguments, as the function would never have started."""
    entries = entries_from(error.__traceback__)
    next(entries, None)
    BaseException.with_traceback(error, next((entry for entry in entries if not is_ours(entry.tb_frame.f_code)), None))


def _shown_entry(entry: TracebackType, mark: CopyMark, rest: TracebackType | None) -> TracebackType | None:
    """What stands for a copy's entry, in front of the rest of a traceback."""
    frame, member = entry.tb_frame, mark.member_at(entry.tb_lasti)
    position = position_in(frame.f_code, entry.tb_lasti)
    line, _, _, _ = position
    if member is mark.host or line is None:
        return TracebackType(rest, frame, entry.tb_lasti, entry.tb_lineno or member.co_firstlineno)
    if rest and _stands_in_for(rest.tb_frame.f_code, member):
        return rest
    names = member.co_varnames + member.co_freevars
    own = {name: value for name, value in variables_of(frame).items() if name in names}
    return stand_in_entry((member.co_filename, member.co_qualname, position), frame.f_globals, own, rest)


def _stands_in_for(code: CodeType, guest: CodeType) -> bool:
    return code.co_qualname == guest.co_qualname and code.co_varnames[:1] == (STAND_IN_CALLEE,)
