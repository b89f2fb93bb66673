"""Reading frames and tracebacks, and making entries for frames that never ran."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any

from tco.core.functions import nested_in

Position = tuple[int | None, int | None, int | None, int | None]
"""Line, end line, column and end column, as from `co_positions`."""

Place = tuple[str, str, Position]
"""A file's name, a function's qualified name, and a position in that function."""

BYTES_PER_UNIT = 2
"""A code unit is an opcode and its argument. Frames give offsets in bytes, and a code object's tables in units."""

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_ours(code: CodeType) -> bool:
    """Whether some code is this package's own, and not a user's."""
    return code.co_filename.startswith(_PACKAGE)


def position_in(code: CodeType, offset: int) -> Position:
    """Where in the source the instruction at a byte offset comes from."""
    return next(islice(code.co_positions(), max(offset, 0) // BYTES_PER_UNIT, None))


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """A frame and its callers."""
    while frame:
        yield frame
        frame = frame.f_back


def variables_of(frame: FrameType) -> dict[str, Any]:
    """A frame's variables. Before 3.13 the frame would keep a copy, and so keep their values alive."""
    variables = frame.f_locals
    copy = dict(variables)
    if type(variables) is dict:
        variables.clear()
    return copy


def entries_from(entry: TracebackType | None) -> Iterator[TracebackType]:
    """A traceback's entries, outermost first."""
    while entry:
        yield entry
        entry = entry.tb_next


def stand_in_entry(
    place: Place, namespace: dict[str, Any], variables: dict[str, Any], rest: TracebackType | None
) -> TracebackType:
    """A traceback entry for a place. Its frame is a generator's that never runs."""
    code, offset = stand_in_code(place, tuple(variables), "yield {}")
    generator = FunctionType(code, namespace)(*variables.values())
    return TracebackType(rest, generator.gi_frame, offset, code.co_firstlineno)


@lru_cache(maxsize=256)
def stand_in_code(place: Place, variables: tuple[str, ...], body: str) -> tuple[CodeType, int]:
    """Code that evaluates `body` at a place, and the offset of an instruction there.

    It takes `variables`, the first of which is `{0}` in `body`, and then `*arguments` and `**keywords`.
    """
    import ast

    filename, qualified_name, position = place
    names = [f"p{number}" for number in range(len(variables))]
    positional_only = [*names, "/"] if names else []
    signature = ", ".join([*positional_only, "*arguments", "**keywords"])
    tree = ast.parse(f"lambda: lambda {signature}: ({body.format(*names, None)})", mode="eval")
    line, end_line, column, end_column = (-1 if number is None else number for number in position)
    for node in ast.walk(tree):
        vars(node).update(lineno=line, end_lineno=max(line, end_line), col_offset=column, end_col_offset=end_column)
    (outer,) = nested_in(compile(tree, filename, "eval"))
    (code,) = nested_in(outer)  # It is nested because, without the GIL, any other function waits for the collector.
    offset = next((BYTES_PER_UNIT * unit for unit, found in enumerate(code.co_positions()) if found == position), 0)
    name = qualified_name.rpartition(".")[2]
    return code.replace(co_name=name, co_qualname=qualified_name, co_varnames=(*variables, ".0", ".1")), offset
