"""Reading frames and tracebacks, and making entries for frames that never ran."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any

Position = tuple[int | None, int | None, int | None, int | None]
"""Line, end line, column and end column, as from `co_positions`."""

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_ours(code: CodeType) -> bool:
    """Whether it is this package's own code, and not a user's."""
    return code.co_filename.startswith(_PACKAGE)


def position_in(code: CodeType, offset: int) -> Position:
    return next(islice(code.co_positions(), max(offset, 0) // 2, None))


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """A frame and its callers."""
    while frame:
        yield frame
        frame = frame.f_back


def entries_from(entry: TracebackType | None) -> Iterator[TracebackType]:
    """A traceback's entries, outermost first."""
    while entry:
        yield entry
        entry = entry.tb_next


def stand_in_entry(
    place: tuple[str, str, Position], namespace: dict[str, Any], variables: dict[str, Any], rest: TracebackType | None
) -> TracebackType:
    """A traceback entry for a file name, qualified name and position. Its frame is a generator's that never runs."""
    code, offset = stand_in_code(place, tuple(variables), "yield {}")
    generator = FunctionType(code, namespace)(*variables.values())
    return TracebackType(rest, generator.gi_frame, offset, code.co_firstlineno)


@lru_cache(maxsize=256)
def stand_in_code(place: tuple[str, str, Position], parameters: tuple[str, ...], body: str) -> tuple[CodeType, int]:
    """Code that evaluates `body` at a place, and the offset of an instruction there. `{0}` is a parameter."""
    import ast

    filename, qualified_name, position = place
    names = [f"p{number}" for number in range(len(parameters))]
    tree = ast.parse(f"lambda: lambda {', '.join(names)}: ({body.format(*names, None)})", mode="eval")
    line, end_line, column, end_column = (-1 if each is None else each for each in position)
    for node in ast.walk(tree):
        vars(node).update(lineno=line, end_lineno=max(line, end_line), col_offset=column, end_col_offset=end_column)
    code = compile(tree, filename, "eval")
    for _ in range(2):  # It is nested because, without the GIL, any other function waits for the collector.
        (code,) = [each for each in code.co_consts if isinstance(each, CodeType)]
    offset = next((2 * index for index, each in enumerate(code.co_positions()) if each == position), 0)
    name = qualified_name.rpartition(".")[2]
    return code.replace(co_name=name, co_qualname=qualified_name, co_varnames=parameters), offset
