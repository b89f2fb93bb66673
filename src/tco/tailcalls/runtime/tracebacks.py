"""Make a traceback that has passed through private copies short, and read as the user's own code."""

from __future__ import annotations

from types import CodeType, TracebackType

from tco.core.flags import KIND
from tco.core.frames import is_ours, position_in, stand_in_entry, variables_of
from tco.core.marks import origin_of
from tco.tailcalls.runtime.plans import CopyMark


class _Released:
    def __repr__(self) -> str:
        return "<released by a tail call>"

    def __reduce__(self) -> str:
        return "RELEASED"


RELEASED = _Released()
"""What a copy's variables hold during a direct call. `inspect.formatargvalues` would fail on unbound ones."""

_MOST_COPIES = 2
_RETAINED = "<tco>", "[tail calls left out]", (1, 1, None, None)


def tidy(error: BaseException, retained: object) -> None:
    """Drop the entries of the loop and of all but the last copies, and give a guest's entry its own name.

    `retained` then lives as long as the traceback does, as the frames that it came from would.
    """
    first = error.__traceback__
    assert first
    rest = first.tb_next
    while rest and is_ours(rest.tb_frame.f_code):
        rest = rest.tb_next
    copies = []
    while rest and isinstance(mark := origin_of(rest.tb_frame.f_code), CopyMark):
        if member := mark.member_at(rest.tb_lasti):  # Otherwise the call was wrong, which is its caller's error.
            copies.append((rest, member, member is mark.host))
        rest = rest.tb_next
    for entry, member, is_host in copies[: -_MOST_COPIES - 1 : -1]:
        frame = entry.tb_frame
        position = position_in(frame.f_code, entry.tb_lasti)
        if is_host or position[0] is None:
            rest = TracebackType(rest, frame, entry.tb_lasti, entry.tb_lineno or member.co_firstlineno)
        elif not (rest and _stands_in_for(rest.tb_frame.f_code, member)):
            names = member.co_varnames + member.co_freevars
            own = {name: value for name, value in variables_of(frame).items() if name in names}
            rest = stand_in_entry((member.co_filename, member.co_qualname, position), frame.f_globals, own, rest)
    # A plain frame is kept by the one that it called, but a generator's or a coroutine's is not.
    if left_out := [entry.tb_frame for entry, member, _ in copies[:-_MOST_COPIES] if member.co_flags & KIND]:
        retained = [retained, *left_out]
    if retained:
        rest = stand_in_entry(_RETAINED, {}, {"retained": retained}, rest)
    if is_ours(first.tb_frame.f_code):
        BaseException.with_traceback(error, rest)
    else:
        first.tb_next = rest


def _stands_in_for(code: CodeType, guest: CodeType) -> bool:
    """Whether it is the code from which `Guest.call` has made a call, so that the guest has its entry already."""
    return code.co_qualname == guest.co_qualname and code.co_varnames[:1] == (".callee",)
