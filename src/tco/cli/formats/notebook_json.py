"""Where a line of a notebook's cell stands in the saved file, for services that show the file as JSON."""

from __future__ import annotations

import json
import re
from bisect import bisect_right

from tco.lint.source.errors import Location

_STRING = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?')
"""A string in valid JSON, with the colon after it if it is a key."""
_NEWLINE = re.compile(r"\r\n?|\n")


class NotebookJson:
    """The JSON of a notebook that is known to be valid."""

    def __init__(self, document: bytes) -> None:
        self._text = document.decode(json.detect_encoding(document), "surrogatepass")
        self._line_starts = [0, *(newline.end() for newline in _NEWLINE.finditer(self._text))]
        # `json` reports no positions, so it is given each string's span in place of the string.
        with_spans = _STRING.sub(lambda string: string[0] if string[2] else _span_of(string), self._text)
        self._cells = json.loads(with_spans)["cells"]

    def string_at(self, place: Location) -> tuple[Location, Location]:
        """The start and end, in the file, of the string that holds a line of a cell."""
        assert place.cell and place.line, "the place is a line of a cell"
        source = self._cells[place.cell - 1]["source"]
        next_line = 1
        for span in source if isinstance(source, list) else [source]:
            start, end = map(int, span.split())
            next_line += len(_NEWLINE.findall(json.loads(self._text[start:end])))
            if next_line > place.line:
                break
        return self._location(start), self._location(end)

    def _location(self, offset: int) -> Location:
        line = bisect_right(self._line_starts, offset)
        return Location(line, offset - self._line_starts[line - 1] + 1)


def _span_of(string: re.Match[str]) -> str:
    return f'"{string.start()} {string.end()}"'
