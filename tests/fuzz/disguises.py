"""Wrap a few of a program's expressions and statements in forms that give the same value by other instructions.

The grammar writes each construct only in the places that its author thought of. This puts some in every place.
"""

import ast
import warnings

# Not `X if True else 0`: in a test, that can make 3.13's compiler fail, and so the AST backend refuses the function.
_EXPRESSIONS = (
    "(w := X)",
    "(w := X)",
    "(X if V else 0)",
    "(0 or X)",
    "(X if V else X)",
    "(V and X)",
    "(w := (0 or X))",
)
_STATEMENTS = "if True: X", "if V: X\nelse: X", "for _ in 'a': X", "try: pass\nfinally: X", "match 0:\n case _: X"
_ONE_IN = 25


def disguised(source, draw):
    """The program with its functions changed here and there, or as it was if that doesn't compile."""
    tree = ast.parse(source)
    for function in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]:
        if function.name != "make":
            function.body = [_Disguiser(draw).visit(statement) for statement in function.body]
    changed = ast.unparse(ast.fix_missing_locations(tree)) + "\n"
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(changed, "program", "exec")
    except SyntaxError:
        return source
    return changed


class _Disguiser(ast.NodeTransformer):
    def __init__(self, draw):
        self._draw = draw

    def visit(self, node):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.pattern | ast.JoinedStr):
            return node
        node = self.generic_visit(node)
        is_value = isinstance(node, ast.expr) and not isinstance(node, ast.Starred | ast.Slice)
        if is_value and isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and not self._draw.below(_ONE_IN):
            return _Filler(node).visit(ast.parse(self._draw.pick(*_EXPRESSIONS), mode="eval").body)
        if isinstance(node, ast.Return | ast.Assign | ast.Expr) and not self._draw.below(_ONE_IN):
            return _Filler(node).visit(ast.parse(self._draw.pick(*_STATEMENTS)).body[0])
        return node


class _Filler(ast.NodeTransformer):
    """Puts a node in each place of a template that has `X`."""

    def __init__(self, node):
        self._node = node

    def visit_Name(self, name):
        return self._node if name.id == "X" else name

    def visit_Expr(self, statement):
        return self._node
