"""Make a traceback that has passed through the trampoline loop read as the user's own code."""

from __future__ import annotations

import os
from types import CodeType, FrameType, FunctionType, TracebackType

from tco.core.frames import Position, position_in
from tco.core.marks import origin_of
from tco.core.memo import once
from tco.tailcalls.runtime.plans import Sections

_FOLDER = os.path.dirname(__file__) + os.sep


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_FOLDER)


def tidy(error: BaseException) -> None:
    """Drop the loop's entries, and give a fused function's entry that function's name."""
    first = error.__traceback__
    entry = first and first.tb_next
    while entry and is_ours(entry.tb_frame):
        entry = entry.tb_next
    sections = origin_of(entry.tb_frame.f_code) if entry else None
    if entry and isinstance(sections, Sections) and (guest := sections.guest_at(entry.tb_lasti)):
        entry = _as_if_in(guest, entry)
    if first and not is_ours(first.tb_frame):
        first.tb_next = entry
    else:
        BaseException.with_traceback(error, entry)


def _as_if_in(guest: CodeType, entry: TracebackType) -> TracebackType:
    """An entry for the same place and variables, whose frame is that of a generator that never runs."""
    frame = entry.tb_frame
    own = guest.co_varnames + guest.co_freevars
    variables = {written: value for name, value in frame.f_locals.items() if (written := name.split(".")[0]) in own}
    position = position_in(frame.f_code, entry.tb_lasti)
    if position[0] is None:
        return entry
    code, offset = once(guest, (position, *variables), lambda: _stand_in(guest, position, tuple(variables)))
    generator = FunctionType(code, frame.f_globals)(*variables.values())
    return TracebackType(entry.tb_next, generator.gi_frame, offset, position[0])


def _stand_in(guest: CodeType, position: Position, names: tuple[str, ...]) -> tuple[CodeType, int]:
    import ast

    tree = ast.parse(f"lambda {', '.join(names)}: (yield here)", mode="eval")
    ast.increment_lineno(tree, guest.co_firstlineno - 1)
    (here,) = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    line, end_line, column, end_column = position
    vars(here).update(lineno=line, end_lineno=end_line, col_offset=-1 if column is None else column)
    here.end_col_offset = -1 if end_column is None else end_column
    (code,) = [each for each in compile(tree, guest.co_filename, "eval").co_consts if isinstance(each, CodeType)]
    offset = next((2 * index for index, each in enumerate(code.co_positions()) if each == position), -1)
    return code.replace(co_name=guest.co_name, co_qualname=guest.co_qualname), offset
