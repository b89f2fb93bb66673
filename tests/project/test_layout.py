"""The rules of docs/internals.md that a machine can check."""

import ast
import re
from pathlib import Path

from support import python

from tco.core.cycles import cycles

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


def test_no_module_reaches_a_higher_one_by_its_name():
    """That is how `sys.modules` or `import_module` would get round the order."""
    upward = [
        (str(path), node.value)
        for path, text in MODULES.items()
        if path != Path("__init__.py")
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Constant) and (named := re.fullmatch(r"tco\.(\w+)[\w.]*", str(node.value)))
        if named[1] in LAYERS[: LAYERS.index(path.parts[0].removesuffix(".py"))]
    ]
    assert upward == []


def test_no_module_changes_another_as_it_is_imported():
    """That is how a list of hooks would be filled from above."""
    changes = []
    for path, text in MODULES.items():
        body = ast.parse(text).body
        imports = [node for node in body if isinstance(node, ast.ImportFrom) and node.module.startswith("tco")]
        imported = {alias.asname or alias.name for node in imports for alias in node.names}
        for node in body:
            match node:
                case ast.Expr(value=ast.Call(func=ast.Attribute() as target)) | ast.AugAssign(target=target):
                    pass
                case ast.Assign(targets=[ast.Attribute() | ast.Subscript() as target, *_]):
                    pass
                case _:
                    continue
            if re.match(r"\w*", ast.unparse(target))[0] in imported:
                changes.append((str(path), ast.unparse(target)))
    assert changes == []


def test_one_module_knows_the_version():
    checking = [path for path, text in MODULES.items() if "version_info" in text or "versions.VERSION" in text]
    assert checking == [Path("assembler/versions.py")]


def test_heavy_libraries_wait_for_their_first_use():
    program = "import sys; from tco import *; print(*{'bytecode', 'greenlet', 'tqdm', 'hypothesis'} & {*sys.modules})"
    assert python("-c", program).stdout == "\n"


def module_name(path):
    return ".".join(("tco", *path.with_suffix("").parts)).removesuffix(".__init__")


def imported_at_module_level(node):
    """Each module and name that is imported outside any function, be it only for the type checker."""
    match node:
        case ast.Import():
            yield from ((alias.name, "") for alias in node.names)
        case ast.ImportFrom():
            yield from ((node.module, alias.name) for alias in node.names)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.expr():
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from imported_at_module_level(child)


def test_no_files_import_each_other_in_a_circle():
    trees = {module_name(path): ast.parse(text) for path, text in MODULES.items()}

    def imports_of(importer):
        for module, name in imported_at_module_level(trees[importer]):
            imported = f"{module}.{name}" if f"{module}.{name}" in trees else module
            if imported in trees:
                yield imported

    circles = cycles(trees, imports_of)
    assert not circles, "\n".join(map(" ".join, circles))
