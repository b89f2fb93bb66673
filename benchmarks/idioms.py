"""Translate one program into each contestant's own best idiom, so that a workload is written once.

A program is the source of a module, as a user of tco would write it. Its *steps* are the names of its recursive
functions, and of the variables and tables through which it calls them. If it has a `NAME_loop`, that is the
hand-written loop which replaces `NAME` for the contestant "loop".
"""

import ast
import hashlib
import importlib.util
import sys
from pathlib import Path

from harness import RAISED_LIMIT

MODULE_PREFIX = "program_"
FOLDER = Path(__file__).resolve().parent.parent / ".venvs" / f"programs-{sys.implementation.cache_tag}"


def expression(template, **parts):
    """The syntax tree of `template`, with the given trees in place of those names."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node):
            return parts.get(node.id, node)

    return Fill().visit(ast.parse(template, mode="eval").body)


class Plain(ast.NodeTransformer):
    """Undecorated Python. The other idioms override the attributes and the three methods that follow them."""

    header = ""
    decorator = None  # for each step
    wraps_lambdas = False  # whether lambdas need the decorator too
    footer = ""  # ends the body of each step
    suspends = True  # whether the idiom can express coroutines and generators

    def result(self, node):
        """What a step returns in place of a value."""
        return node

    def tail_call(self, node):
        return self.call(node)

    def call(self, node):
        """Any other call of a step."""
        return node

    def __init__(self, steps):
        self.steps = steps
        self.in_step = False

    def is_step(self, node):
        if not isinstance(node, ast.Call):
            return False
        callee = node.func.value if isinstance(node.func, ast.Subscript) else node.func
        return getattr(callee, "id", getattr(callee, "attr", None)) in self.steps

    def decorators(self, node):
        return [expression(self.decorator)] if self.decorator and node.name in self.steps else []

    def inside(self, is_step, visit, node):
        outside, self.in_step = self.in_step, is_step
        node = visit(node)
        self.in_step = outside
        return node

    def returned(self, node):
        if isinstance(node, ast.IfExp):
            return ast.IfExp(self.visit(node.test), self.returned(node.body), self.returned(node.orelse))
        return self.tail_call(self.generic_visit(node)) if self.is_step(node) else self.result(self.visit(node))

    def visit_ImportFrom(self, node):
        return None if node.module == "tco" else node

    def visit_FunctionDef(self, node):
        if node.name.endswith("_loop"):
            return None
        node.decorator_list = self.decorators(node)
        if node.name not in self.steps:
            return self.inside(False, self.generic_visit, node)
        if not self.suspends and any(isinstance(part, ast.Await | ast.YieldFrom) for part in ast.walk(node)):
            raise NotImplementedError("it has no idiom for coroutines or generators")
        self.inside(True, self.generic_visit, node).body += ast.parse(self.footer).body
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node):
        if not self.is_step(node.body):
            return self.inside(False, self.generic_visit, node)
        node.body = self.inside(True, self.returned, node.body)
        return expression(f"{self.decorator}(function)", function=node) if self.wraps_lambdas else node

    def visit_ListComp(self, node):
        return self.inside(False, self.generic_visit, node)

    def visit_Return(self, node):
        return ast.Return(self.returned(node.value or ast.Constant(None))) if self.in_step else self.generic_visit(node)

    def visit_Call(self, node):
        return self.call(self.generic_visit(node)) if self.is_step(node) else self.generic_visit(node)


class Loop(Plain):
    def visit_Module(self, node):
        self.names = {part.name for part in ast.walk(node) if isinstance(part, ast.FunctionDef | ast.AsyncFunctionDef)}
        return self.generic_visit(node)

    def visit_FunctionDef(self, node):
        if f"{node.name}_loop" in self.names:
            return None
        node.name = node.name.removesuffix("_loop")
        return super().visit_FunctionDef(node)

    visit_AsyncFunctionDef = visit_FunctionDef


class Tco(Plain):
    header = "from tco import tco"
    decorator = "tco"

    def decorators(self, node):
        return super().decorators(node) if node.decorator_list else []


class TcoAst(Tco):
    decorator = "tco(backend='ast')"


class Tacopy(Plain):
    header = "from tacopy import tacopy"
    decorator = "tacopy"
    footer = "return None"  # Or a function that falls off its end would start again.


class Loom(Plain):
    header = "from loom import tailrec"
    decorator = "tailrec"


class TailRecursive(Plain):
    decorator = "tail"
    wraps_lambdas = True
    suspends = False

    @property
    def header(self):
        features = "base" if len(self.steps) == 1 else "nested_calls"  # "base" is faster, but only for self calls.
        return f"from tail_recursive import tail_recursive\ntail = tail_recursive(feature_set={features!r})"

    def tail_call(self, node):
        node = self.call(node)
        return ast.Call(ast.Attribute(node.func, "tail_call", ast.Load()), node.args, node.keywords)

    def call(self, node):
        if isinstance(node.func, ast.Attribute):  # Its methods don't bind.
            node.args.insert(0, node.func.value)
        return node


class TrampolinePackage(Plain):
    """Tail calls are yielded too: `raise TailCall(...)` would save memory, but takes longer."""

    header = "from trampoline import trampoline"
    footer = "return\nyield"
    suspends = False

    def call(self, node):
        return ast.Yield(node) if self.in_step else expression("trampoline(call)", call=node)


class Pfun(Plain):
    header = "import idioms\nDone, Call = idioms.import_pfun()"
    footer = "return Done(None)"
    suspends = False

    def result(self, node):
        return expression("Done(value)", value=node)

    def tail_call(self, node):
        return expression("Call(lambda: call)", call=node)

    def call(self, node):
        return expression("call.run()", call=node)


class SplitReturns(ast.NodeTransformer):
    """Write `return a if c else b` as an `if` statement, since some peers see no tail call in the expression."""

    def visit_Return(self, node):
        if not isinstance(node.value, ast.IfExp):
            return node
        choice = node.value
        return ast.If(choice.test, [self.visit(ast.Return(choice.body))], [self.visit(ast.Return(choice.orelse))])


def import_pfun():
    # pfun's __init__ fails from Python 3.14, and its trampoline doesn't need it.
    if "pfun" not in sys.modules and (spec := importlib.util.find_spec("pfun")):
        sys.modules["pfun"] = importlib.util.module_from_spec(spec)
    from pfun.trampoline import Call, Done

    return Done, Call


PEERS = {
    "tacopy": Tacopy,
    "Coconut": Plain,  # Its compiler finds the tail calls of plain Python.
    "loom": Loom,
    "tail-recursive": TailRecursive,
    "trampoline": TrampolinePackage,
    "pfun": Pfun,
}
IDIOMS = {"loop": Loop, "tco": Tco, "tco ast": TcoAst, "raised limit": Plain, **PEERS}


def write(contestant, source, steps):
    """Save the program in a contestant's idiom, and return the module's name."""
    idiom = IDIOMS[contestant](steps.split())
    return save(contestant, f"{idiom.header}\n{ast.unparse(ast.fix_missing_locations(idiom.visit(ast.parse(source))))}")


def save(contestant, source):
    """Save a module, as some decorators need a file and Coconut is slow to compile one. Return its name."""
    tree = ast.parse(source)
    text = ast.unparse(SplitReturns().visit(tree) if contestant in PEERS else tree) + "\n"
    if contestant == "Coconut":
        importlib.import_module("coconut")  # Without the peers it is "not installed", whatever an earlier run saved.
    path = FOLDER / f"{MODULE_PREFIX}{hashlib.sha256((contestant + text).encode()).hexdigest()[:16]}.py"
    if not path.exists():
        if contestant == "Coconut":
            from coconut import api

            api.setup(target="sys", line_numbers=False)
            text = api.parse(text, "file")
        FOLDER.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return path.stem


def import_saved(name):
    sys.path.append(str(FOLDER))
    importlib.invalidate_caches()  # The file may be newer than the finder's listing of the folder.
    return importlib.import_module(name)


def load(contestant, source, steps):
    if contestant == "raised limit":
        sys.setrecursionlimit(RAISED_LIMIT)
    return import_saved(write(contestant, source, steps))
