"""Read a Jupyter notebook as one module, made of its code cells, with IPython's own commands blanked out."""

from __future__ import annotations

import ast
import json
import re
from bisect import bisect_right
from textwrap import dedent
from typing import NamedTuple

from tco.lint.source.errors import Location, SourceError, compiling
from tco.lint.source.files import SourceFile
from tco.lint.source.places import place_at

_RUNS_PYTHON = re.compile(r"%%(time|timeit|capture|prun|debug|python3?)\b")
"""The cell magics whose body is Python."""
_AUTOMAGICS = "pip|conda|cd|ls|cat|cp|mv|rm|mkdir|run|env|time|timeit|load_ext|matplotlib"
"""The common magics that need no `%`."""
_MAGIC = re.compile(rf"(\s*)(?:[%!?/,;]|[^#]+?=\s*[%!]|[\w.*\[\]]+\?\??\s*$|(?:{_AUTOMAGICS}) )")
_FIRST_PROMPT = re.compile(r"\s*(?:>>>|In \[\d+\]: )")
_PROMPT = re.compile(r"^\s*(?:>>>|In \[\d+\]:|\.{3,}:|\.\.\.)[ \t]?")


class _Cell(NamedTuple):
    number: int
    first_line: int
    """In the module that the cells make."""
    margins: list[int]
    """For each line, how many characters of prompt and indentation were taken from it."""


class Notebook(SourceFile):
    """A notebook. Its cells count from 1, with those that hold no code, and lines from 1 within each."""

    def __init__(self, path: str, content: bytes) -> None:
        self.document = content  # As it was saved. `content` becomes the Python in it.
        self._cells: list[_Cell] = []
        rows = ["", ""]  # A cell's first lines can't name an encoding.
        for number, text in _code_cells(content):
            code = _CellCode(text)
            self._cells.append(_Cell(number, len(rows) + 1, code.margins))
            try:
                rows += code.as_python()
            except SourceError as error:
                line, column, _ = error.location
                if line and column and line <= len(code.margins):
                    column += code.margins[line - 1]
                raise SourceError(str(error), Location(line, column, number)) from None
            rows.append("")  # Nor can its last line run on.
        super().__init__(path, "\n".join(rows).encode())
        self.outline.cell_ends = [place_at(cell.first_line, 0) - 1 for cell in self._cells[1:]]

    def location(self, line: int, offset: int) -> Location:
        cell = self._cells[bisect_right(self._cells, line, key=lambda cell: cell.first_line) - 1]
        row = line - cell.first_line
        return Location(row + 1, self.column(line, offset) + cell.margins[row], cell.number)

    def _check_compiles(self) -> None:
        """Do nothing: each cell has been compiled, by the rules of a notebook."""


def _code_cells(content: bytes) -> list[tuple[int, str]]:
    try:
        notebook = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise SourceError(f"it is not a notebook, as it isn't valid JSON: {error}") from None
    try:
        metadata = notebook.get("metadata") or {}
        kernel, details = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
        language = kernel.get("language") or details.get("name")
        cells = enumerate(notebook["cells"], 1)
        code = [(number, "".join(cell["source"])) for number, cell in cells if cell["cell_type"] == "code"]
        return code if (language or "python").lower().startswith("python") else []
    except (AttributeError, KeyError, TypeError):
        raise SourceError("it is not a notebook of format 4, which has a list of `cells`") from None


class _CellCode:
    """The lines of one cell, on their way to being plain Python. Each keeps its number."""

    def __init__(self, text: str) -> None:
        self._rows = re.split(r"\r\n?|\n", text)
        self.margins = [0] * len(self._rows)

    def as_python(self) -> list[str]:
        """The cell's Python. Only the compiler can tell a magic from a line that continues a string or expression."""
        while (first := self._tidy_start()) is not None and self._rows[first].startswith("%%"):
            if not _RUNS_PYTHON.match(self._rows[first]):
                return []
            self._rows[first] = ""  # Its body is a cell in turn.
        while True:
            try:
                with compiling():
                    compile("\n".join(self._rows), "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
                return self._rows
            except SourceError as error:
                if not error.location.line or not self._mend(min(error.location.line, len(self._rows)) - 1):
                    raise

    def _tidy_start(self) -> int | None:
        """Take off the prompts and indentation that the cell starts with, and return its first row that isn't blank."""
        first = next((number for number, row in enumerate(self._rows) if row.strip()), None)
        if first is not None and _FIRST_PROMPT.match(self._rows[first]):
            self._strip_prompts()
        if first is not None and self._rows[first][:1].isspace():
            self._trim_to(dedent("\n".join(self._rows)).split("\n"))
        return first

    def _mend(self, number: int) -> bool:
        """Take IPython's own syntax out of a row that the compiler refused. Return whether there was any."""
        rows = self._rows
        if _FIRST_PROMPT.match(rows[number]):
            self._strip_prompts()
            return True
        if not (magic := _MAGIC.match(rows[number])):
            return self._strip_first_indent(number)
        is_continued, rows[number] = rows[number].endswith("\\"), f"{magic[1]}pass"
        while is_continued and (number := number + 1) < len(rows):
            is_continued, rows[number] = rows[number].endswith("\\"), ""
        return True

    def _strip_first_indent(self, number: int) -> bool:
        """If a row is the cell's first and is indented, take as much from each row that has it, as IPython 8 does."""
        row = self._rows[number]
        indent = row.removesuffix(row.lstrip())
        if not indent or any(earlier.strip() for earlier in self._rows[:number]):
            return False
        self._trim_to([row.removeprefix(indent) for row in self._rows])
        return True

    def _strip_prompts(self) -> None:
        self._trim_to([_PROMPT.sub("", row) for row in self._rows])

    def _trim_to(self, trimmed: list[str]) -> None:
        for number, row in enumerate(trimmed):
            self.margins[number] += len(self._rows[number]) - len(row)
        self._rows = trimmed
