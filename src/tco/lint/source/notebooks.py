"""Read a Jupyter notebook as one module, made of its code cells, with IPython's own commands blanked out."""

from __future__ import annotations

import ast
import json
import re
from bisect import bisect_right
from textwrap import dedent

from tco.lint.source.errors import Location, SourceError, compiling
from tco.lint.source.files import SourceFile
from tco.lint.source.places import LINE

_RUNS_PYTHON = re.compile(r"%%(time|timeit|capture|prun|debug|python3?)\b")
"""The cell magics whose body is Python."""
_AUTOMAGICS = "pip|conda|cd|ls|cat|cp|mv|rm|mkdir|run|env|time|timeit|load_ext|matplotlib"
"""The common magics that need no `%`."""
_MAGIC = re.compile(rf"(\s*)(?:[%!?]|[^=#]+=\s*[%!]|[\w.*\[\]]+\?\??\s*$|(?:{_AUTOMAGICS}) )")
_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class Notebook(SourceFile):
    """Cells count from 1, with those that hold no code, and lines from 1 within each."""

    def __init__(self, path: str, content: bytes) -> None:
        self.document = content  # As it was saved. `content` becomes the Python in it.
        self._cells: list[int] = []
        self._starts: list[int] = []
        rows = ["", ""]  # A cell's first lines can't name an encoding.
        for number, text in _code_cells(content):
            self._cells.append(number)
            self._starts.append(len(rows) + 1)
            try:
                rows += _as_python(text)
            except SourceError as error:
                raise SourceError(str(error), Location(error.location.line, error.location.column, number)) from None
            rows.append("")  # Nor can its last line run on.
        super().__init__(path, "\n".join(rows).encode())
        self.outline.cell_ends = [start * LINE - 1 for start in self._starts[1:]]

    def location(self, line: int, offset: int) -> Location:
        index = bisect_right(self._starts, line) - 1
        return Location(line - self._starts[index] + 1, self.column(line, offset), self._cells[index])

    def _check_compiles(self) -> None:
        """Each cell has been compiled, by the rules of a notebook."""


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


def _as_python(text: str) -> list[str]:
    """A cell's lines. Only the compiler can tell a magic from a line that continues a string or an expression."""
    rows = re.split(r"\r\n?|\n", text)
    first = next((row for row in rows if row.strip()), "")
    if first.lstrip().startswith("%%") and not _RUNS_PYTHON.match(first.lstrip()):
        return []
    if first[:1].isspace():
        rows = dedent("\n".join(rows)).split("\n")
    while True:
        try:
            with compiling():
                compile("\n".join(rows), "<cell>", "exec", _FLAGS, dont_inherit=True)
            return rows
        except SourceError as error:
            index = min(error.location.line or 0, len(rows)) - 1
            if index < 0 or not (magic := _MAGIC.match(rows[index])):
                raise
        continued, rows[index] = rows[index].endswith("\\"), f"{magic[1]}pass"
        while continued and (index := index + 1) < len(rows):
            continued, rows[index] = rows[index].endswith("\\"), ""
