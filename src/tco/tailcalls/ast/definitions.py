"""Compile one function apart from its module, in empty scopes that give each name the meaning it had there.

For `outer.<locals>.Class.method`, with a free variable `total`, in a module that imports `math`:

    import math                     # the compiler treats calls on an imported name differently
    def outer(total):
        class Class:                # private names and `super()`
            def method(self): ...

Nothing of this is run: the method's code is picked out of the constants.
"""

from __future__ import annotations
import __future__

import ast
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from threading import RLock
from types import CodeType
from typing import Any, NamedTuple

from tco.analysis.syntax_names import Function
from tco.core.flags import CO_ITERABLE_COROUTINE, CO_VARARGS, CO_VARKEYWORDS, KIND
from tco.core.functions import nested_in

_FUTURES = sum(getattr(__future__, name).compiler_flag for name in __future__.all_feature_names)
_OWN_FLAGS = (KIND | CO_VARARGS | CO_VARKEYWORDS) & ~CO_ITERABLE_COROUTINE
"""The flags that follow from a function's own text. The others say where it stands, and are copied."""
_START: dict[str, Any] = {"lineno": 1, "end_lineno": 1, "col_offset": 0, "end_col_offset": 0}
_filters_lock = RLock()


class Definition(NamedTuple):
    """A function's code and its syntax tree, with what it takes to compile that tree again."""

    code: CodeType
    node: Function
    """Shared with other users of the module's tree, so never changed."""
    imports: frozenset[str]
    module_functions: frozenset[str]
    module_text: str
    outer_variables: tuple[str, ...]
    """What the enclosing functions bind, besides its free variables."""

    def is_running(self) -> bool:
        """Whether the tree compiles to the code, with the same constants, nested functions, lines and columns."""
        node = copy(self.node)
        node.args = _bare(node.args)
        try:
            again = self._compile(node if isinstance(node, ast.Lambda) else self._def(node.args, node.body), ())
        except SyntaxError:
            return False
        flags = again.co_flags & _OWN_FLAGS | self.code.co_flags & ~_OWN_FLAGS
        return again.replace(co_flags=flags) == self.code

    def compile(self, body: list[ast.stmt], parameters: tuple[str, ...] | None, free: tuple[str, ...]) -> CodeType:
        """The function with another body and more free variables.

        It has its own signature, unless `parameters` name a first argument, some keyword-only ones and `*args`.
        """
        signature = _bare(self.node.args)
        if parameters:
            first, *by_keyword, rest = _signature(parameters).args
            signature = ast.arguments([], [first], rest, by_keyword, [None] * len(by_keyword), None, [])
        return self._compile(self._def(signature, body), free)

    def stored_name(self, name: str) -> str:
        """A name as the compiler stores it: a private one gets its class's name in front."""
        if not name.startswith("__") or name.endswith("__"):
            return name
        owner = next((scope.lstrip("_") for scope, is_class in reversed(self._scopes()) if is_class), "")
        return f"_{owner}{name}" if owner else name

    def _scopes(self) -> list[tuple[str, bool]]:
        """The name of each scope around the function, from the outside in, and whether it is a class."""
        parts = self.code.co_qualname.split(".")
        pairs = zip(parts, parts[1:], strict=False)  # noqa: RUF007
        return [(name, inner != "<locals>" and not name.startswith("<")) for name, inner in pairs if name != "<locals>"]

    def _def(self, signature: ast.arguments, body: list[ast.stmt]) -> ast.stmt:
        """The function's `def` with another signature and body.

        Decorators, defaults and annotations have been evaluated. Only the line of the first decorator matters.
        """
        kind = ast.AsyncFunctionDef if isinstance(self.node, ast.AsyncFunctionDef) else ast.FunctionDef
        decorators: list[ast.expr] = [
            ast.copy_location(ast.Constant(None), first) for first in getattr(self.node, "decorator_list", [])[:1]
        ]
        return ast.copy_location(kind(self.code.co_name, signature, body, decorators), self.node)

    def _compile(self, function: ast.stmt | ast.Lambda, free: tuple[str, ...]) -> CodeType:
        """The code of a function, compiled within empty copies of its scopes."""
        statement = ast.Expr(function, **_START) if isinstance(function, ast.Lambda) else function
        unbound = tuple(dict.fromkeys(self.code.co_freevars + self.outer_variables + free))
        scopes = self._scopes()
        for name, is_class in reversed(scopes):
            if is_class:
                statement = ast.ClassDef(name, [], [], [statement], [], **_START)
            else:
                statement, unbound = ast.FunctionDef(name, _signature(unbound), [statement], [], **_START), ()
        # This one holds type parameters, and `global` keeps it out of qualified names.
        outermost = ast.Global([self.code.co_qualname.partition(".")[0]], **_START)
        statement = ast.FunctionDef("<scope>", _signature(unbound), [outermost, statement], [], **_START)
        imports = [ast.Import([ast.alias(name, **_START)], **_START) for name in self.imports]
        module, flags = ast.Module([*imports, statement], []), self.code.co_flags & _FUTURES
        with quietly():
            code: CodeType = compile(module, self.code.co_filename, "exec", flags, dont_inherit=True)
        for _ in "<scope>", *scopes, function:
            code = nested_in(code)[0]
        return code


def first_line(node: ast.FunctionDef | ast.AsyncFunctionDef) -> int:
    return (node.decorator_list[0] if node.decorator_list else node).lineno


def names_in(code: CodeType) -> set[str]:
    """Every name that is used in some code, or in the code nested in it."""
    return set(code.co_names).union(
        code.co_varnames, code.co_cellvars, code.co_freevars, *map(names_in, nested_in(code))
    )


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the warnings that the compiler has given once already.

    The filters are global, so two threads must not swap them at once.
    """
    with _filters_lock, warnings.catch_warnings(module=warnings):  # At shutdown, it is not in `sys.modules`.
        for category in SyntaxWarning, DeprecationWarning:
            warnings.simplefilter("ignore", category)
        yield


def _signature(names: tuple[str, ...]) -> ast.arguments:
    return ast.arguments([], [ast.arg(name, **_START) for name in names], None, [], [], None, [])


def _bare(signature: ast.arguments) -> ast.arguments:
    """A signature without its defaults and annotations."""

    def bare(parameter: ast.arg) -> ast.arg:
        return ast.copy_location(ast.arg(parameter.arg), parameter)

    return ast.arguments(
        [*map(bare, signature.posonlyargs)],
        [*map(bare, signature.args)],
        signature.vararg and bare(signature.vararg),
        [*map(bare, signature.kwonlyargs)],
        [None] * len(signature.kwonlyargs),
        signature.kwarg and bare(signature.kwarg),
        [],
    )
