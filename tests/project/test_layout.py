"""The rules of docs/internals.md that a machine can check."""

import ast
from pathlib import Path

from support import python

SOURCE = Path(__file__).parents[2] / "src" / "tco"
LAYERS = ["__main__", "cli", "testing", "lint", "tailcalls", "deep", "trampoline", "analysis", "assembler", "core"]
MODULES = {path.relative_to(SOURCE): path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py")}


def test_imports_point_one_way():
    upward = [
        (str(path), node.module)
        for path, text in MODULES.items()
        if path != Path("__init__.py")
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tco.")
        if LAYERS.index(node.module.split(".")[1]) < LAYERS.index(path.parts[0].removesuffix(".py"))
    ]
    assert upward == []


def test_one_module_knows_the_version():
    checking = [path for path, text in MODULES.items() if "version_info" in text or "versions.VERSION" in text]
    assert checking == [Path("assembler/versions.py")]


def test_heavy_libraries_wait_for_their_first_use():
    program = "import sys; from tco import *; print(*{'bytecode', 'greenlet', 'rich', 'hypothesis'} & {*sys.modules})"
    assert python("-c", program).stdout == "\n"
