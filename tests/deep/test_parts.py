"""The order of the parts of deep/, as its `__init__` gives it."""

import ast
import graphlib
from pathlib import Path

import tco.deep

FOLDER = Path(tco.deep.__file__).parent
PARTS = ["system", "limits", "check", "stack", "generators", "c_calls", "install", "run"]
FILES = {
    ".".join(path.relative_to(FOLDER).with_suffix("").parts).removesuffix(".__init__"): path
    for path in FOLDER.rglob("*.py")
}


def imported_by(module):
    """The modules of deep/ that one imports, at its top or in a function."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tco.deep"):
            for alias in node.names:
                named = f"{node.module}.{alias.name}".removeprefix("tco.deep.")
                yield named if named in FILES else named.rpartition(".")[0]


def test_a_part_imports_only_from_earlier_ones():
    def rank(module):
        return PARTS.index(module.partition(".")[0])

    assert [(module, other) for module in FILES for other in imported_by(module) if rank(other) > rank(module)] == []


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter({module: set(imported_by(module)) for module in FILES}).prepare()
