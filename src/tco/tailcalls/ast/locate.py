"""Find the syntax tree that a running code object was compiled from.

No source is trusted: a tree is taken only if compiling it again gives that very code. So it does no harm to look in
several places, and a file that was edited after import is never run.
"""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from importlib import import_module
from itertools import product
from types import CodeType, ModuleType

from tco.analysis.syntax_names import Function
from tco.core.verdicts import Refusal
from tco.tailcalls.ast.definitions import Definition, first_line, names_in, quietly

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_offered: dict[str, dict[str, None]] = {}


def locate(code: CodeType) -> Definition:
    """The definition that compiles to some code. Raises `Refusal` if none can be found."""
    if not code.co_name.isidentifier() and code.co_name != "<lambda>":
        raise Refusal("it is not written with `def` or `lambda`")
    names = names_in(code)
    problem = "its source can't be found"
    for text in filter(None, _texts(code)):
        problem = "its source is not what is running: it was edited after import, or an import hook changed the code"
        module = _parsed(text, code.co_filename, "@pytest_ar" in names)
        for node in module.candidates(code):
            # A comprehension's variable that hides an outer one can end up as a cell.
            for outer, imports in product({(): None, code.co_cellvars: None}, _possible_imports(module, names)):
                definition = Definition(code, node, imports, module.functions, module.text, outer)
                if definition.is_running():
                    return definition
    raise Refusal(problem)


def offer(filename: str, text: str) -> None:
    """Make known some source that came from another process."""
    _offered.setdefault(filename, {})[text] = None


def _possible_imports(module: _Module, names: set[str]) -> Iterable[frozenset[str]]:
    """The sets of imports that a function may have been compiled with.

    A notebook or REPL compiles each statement without the imports beside it. `super()` is compiled differently in a
    module whose own scope mentions that name, as an import of it does.
    """
    choices = product([module.imports & names, frozenset[str]()], [set(), names & {"super"}])
    return dict.fromkeys(imported | mentioned for imported, mentioned in choices)


def _texts(code: CodeType) -> Iterator[str]:
    """Each text that some code may have been compiled from."""
    filename = code.co_filename
    yield from reversed([*_offered.get(filename, ())])
    if typed_in := getattr(linecache, "_getlines_from_code", None):
        yield "".join(typed_in(code))
    yield "".join(linecache.getlines(filename))
    linecache.checkcache(filename)
    yield "".join(linecache.getlines(filename) or linecache.getlines(filename, _globals_of(filename)))
    if filename == "<string>" and sys.argv[:1] == ["-c"]:
        yield from sys.orig_argv[-len(sys.argv) :][:1]


def _globals_of(filename: str) -> dict[str, object] | None:
    """The globals of a file's module. They lead to the loader, which alone can read a module in an archive."""
    loaded = (vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType)
    return next((names for names in loaded if names.get("__file__") == filename), None)


class _Module:
    """A parsed module, with its functions by their first lines."""

    def __init__(self, text: str, tree: ast.Module) -> None:
        self.text = text
        self._tree = tree
        self._definitions: dict[int, list[Function]] = {}
        imports: set[str] = set()
        waiting: list[tuple[ast.AST, bool]] = [(tree, True)]
        while waiting:
            node, is_global = waiting.pop()
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self._definitions.setdefault(first_line(node), []).append(node)
            elif is_global and isinstance(node, ast.Import | ast.ImportFrom):
                imports.update(alias.asname or alias.name.partition(".")[0] for alias in node.names)
            is_global = is_global and not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
            waiting += ((child, is_global) for block in _BLOCKS for child in getattr(node, block, ()))
        self.imports = frozenset(imports)
        self.functions = frozenset(statement.name for statement in tree.body if isinstance(statement, ast.FunctionDef))

    @cached_property
    def _lambdas(self) -> dict[int, list[Function]]:
        found: dict[int, list[Function]] = {}
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Lambda):
                found.setdefault(node.lineno, []).append(node)
        return found

    def candidates(self, code: CodeType) -> list[Function]:
        return (self._lambdas if code.co_name == "<lambda>" else self._definitions).get(code.co_firstlineno, [])


@lru_cache(maxsize=8)
def _parsed(text: str, filename: str, by_pytest: bool) -> _Module:
    try:
        with quietly():
            tree = ast.parse(text, filename)
            if by_pytest:
                import_module("_pytest.assertion.rewrite").rewrite_asserts(tree, text.encode(), filename)
    except (SyntaxError, ValueError, ImportError):
        tree = ast.Module([], [])
    return _Module(text, tree)
