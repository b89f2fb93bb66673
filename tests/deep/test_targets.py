"""What can be protected, and what protection leaves as it was."""

import asyncio.base_events
import functools
import gc
import inspect
import pickle
import sys
import types
import weakref

import cloudpickle
import pytest
from support import DEEP, Token, python, write

from tco import stacksafe
from tco.assembler.codec import decode
from tco.assembler.verify import verify
from tco.core.marks import original_code
from tco.deep.check.mark import mark_of
from tco.deep.install.protect import protected
from tco.deep.limits import MAX_DEPTH


@stacksafe
def count(n: int, step=1, *, start=0) -> int:
    """Its own words."""
    return step + count(n - 1, step, start=start) if n else start


def test_a_function_looks_the_same():
    assert (count.__name__, count.__doc__, count.__module__) == ("count", "Its own words.", __name__)
    assert str(inspect.signature(count)) == "(n: int, step=1, *, start=0) -> int"
    assert inspect.getsource(count).startswith("@stacksafe\ndef count")
    assert pickle.loads(pickle.dumps(count)) is count


def test_a_function_that_is_held_elsewhere_stays_the_same_object():
    registry = []

    @stacksafe
    @(lambda function: registry.append(function) or function)
    def go(n):
        return n and 1 + registry[0](n - 1)

    assert registry == [go] and go(DEEP) == DEEP


def test_twice_changes_nothing_unless_a_limit_is_given():
    go = stacksafe(lambda n: n and 1 + go(n - 1), max_depth=2000)
    code = go.__code__
    assert stacksafe(go) is go and stacksafe(go, max_depth=2000).__code__ is code
    assert stacksafe(go, max_depth=DEEP + 1)(DEEP) == DEEP
    assert original_code(go.__code__) == original_code(code)


class Called:
    def __call__(self):
        return self


@pytest.mark.parametrize(
    "target, advice", [("copy", "import the module"), (5, "by keyword"), (Called(), "Python function")]
)
def test_a_wrong_target(target, advice):
    with pytest.raises(TypeError, match=advice):
        stacksafe(target)


def test_cloudpickle():
    @stacksafe
    def go(n):
        return n and 1 + go(n - 1)

    script = f"import pickle; print(pickle.loads({cloudpickle.dumps(go)!r})({DEEP}))"
    assert python("-c", script).stdout == f"{DEEP}\n"


def test_a_protected_function_can_be_collected():
    def make(token):
        @stacksafe
        def go(n):
            return 1 + go(n - 1) if n else len([token])

        assert go(DEEP) == DEEP + 1
        return weakref.ref(token)

    watch = make(Token())
    gc.collect()
    assert watch() is None


def codes_in(code):
    yield code
    for constant in code.co_consts[: len(original_code(code).co_consts)]:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


@pytest.mark.parametrize("module", [asyncio.base_events, functools])
def test_spliced_code_verifies_and_keeps_its_body(module):
    def summary(instructions):
        last_resort = 0, True
        return [(step.op, step.position, step.handler[1:] if step.handler else last_resort) for step in instructions]

    plain = compile(inspect.getsource(module), "module", "exec")
    guarded = [code for code in codes_in(protected(plain, MAX_DEPTH)) if mark_of(code)]
    assert len(guarded) > 40
    for code in guarded:
        verify(code)
        before, after = decode(original_code(code)), decode(code)
        body = summary(before[[step.op for step in before].index("RESUME") + 2 :])
        assert summary(after[-len(body) :]) == body


LIBRARY = {
    "__init__.py": "from library.early import *",
    "early.py": """
        def by_default(n, again=None):
            return n and 1 + again(n - 1)
        by_default.__defaults__ = (by_default,)
        TABLE = {0: lambda n: n and 1 + TABLE[0](n - 1)}

        def make():
            def inner(n):
                return n and 1 + inner(n - 1)
            return inner
        made = [make()]

        class Node:
            def __len__(self):
                self.n -= 1
                return self.n and 1 + len(self)
        """,
    "late.py": """
        def go(n):
            return n and 1 + go(n - 1)
        AT_IMPORT = go(5000)
        """,
    "data.txt": "data",
}


def test_a_package(tmp_path):
    (tmp_path / "library").mkdir()
    for name, source in LIBRARY.items():
        write(tmp_path / "library" / name, source)
    write(tmp_path / "library_too.py", "def go(n): return n and 1 + go(n - 1)")
    script = """
import importlib, importlib.resources, sys, library, tco
from library import by_default
assert tco.stacksafe(library) is library and tco.stacksafe(library).by_default is by_default
assert "library.late" not in sys.modules and "greenlet" not in sys.modules
node = library.Node()
node.n = 5001
from library import late
print(by_default(5000), library.TABLE[0](5000), library.made[0](5000), library.make()(5000), len(node), late.AT_IMPORT)
print(importlib.reload(late).go(5000), type(late.__loader__).__name__, type(late.__spec__.loader).__name__)
print(importlib.resources.files(importlib.reload(library)).joinpath("data.txt").read_text())
import library_too
library_too.go(5000)
"""
    result = python("-c", script, cwd=tmp_path)
    assert result.stdout == "5000 5000 5000 5000 5000 5000\n5000 SourceFileLoader SourceFileLoader\ndata\n"
    assert "RecursionError" in result.stderr


def test_the_modules_that_stacksafe_itself_uses():
    script = """
import copy, functools, sys, tco
for module in list(sys.modules.values()):
    if module.__name__.startswith(("importlib", "functools", "co", "tco", "re", "enum", "typing", "ctypes")):
        tco.stacksafe(module)
print(len(copy.deepcopy(functools.reduce(lambda child, _: [child], range(5000), []))))
"""
    assert python("-c", script).stdout == "1\n"


def test_a_stand_in_looks_like_the_function():
    script = """
import asyncio, inspect, sys
sys.modules["ctypes"] = None
from tco import stacksafe

@stacksafe
def outer(step):
    def plain(n, /, *rest, relay=0, **more):
        "Its own words."
        return step + plain(n - 1, *rest, relay=relay, **more) if n else len(rest) + relay + len(more)
    def items(n):
        yield from items(n - 1) if n else "ab"
    async def waits(n):
        return 1 + await waits(n - 1) if n else await asyncio.sleep(0, 0)
    return plain, items, waits

plain, items, waits = outer(2)
print(plain(5000, 1, relay=2, n=3), plain.__doc__, inspect.signature(plain))
print(*items(5000), asyncio.run(waits(5000)), inspect.iscoroutinefunction(waits))
"""
    result = python("-c", script)
    assert result.stdout == "10004 Its own words. (n, /, *rest, relay=0, **more)\na b 5000 True\n", result.stderr


def test_greenlet_waits_until_the_c_stack_is_short():
    depth = 400 if sys.platform == "win32" else 2000  # There the stack is 2 MB, and a level takes over 1 kB.
    script = f"""
import sys, tco
go = tco.stacksafe(lambda n: n and 1 + sum(map(go, [n - 1])))
under = lambda frames: under(frames - 1) if frames else go(100_000)
print(go({depth}), "greenlet" in sys.modules, under(990), "greenlet" in sys.modules, sys.getrecursionlimit())
"""
    assert python("-c", script).stdout == f"{depth} False 100000 True 1000\n"


@pytest.mark.parametrize("listed", ["__all__ = ['depth']", ""])
def test_what_a_package_hands_on(tmp_path, listed):
    (tmp_path / "engine").mkdir()
    write(tmp_path / "engine" / "__init__.py", "from engine import inner\ndef depth(n): return inner.go(n)")
    write(tmp_path / "engine" / "inner.py", "def go(n): return n and 1 + go(n - 1)")
    write(tmp_path / "front.py", f"from copy import deepcopy\nfrom engine import depth\n{listed}")
    script = """
import copy, front, tco
code = copy.deepcopy.__code__
print(tco.stacksafe(front).depth(5000), copy.deepcopy.__code__ is code)
"""
    assert python("-c", script, cwd=tmp_path).stdout == "5000 True\n"


@pytest.mark.parametrize(
    "later, named",
    [
        ("def first(): pass\ndef second(): pass", "first"),
        ("class Empty: pass\nclass Tree:\n    def walk(self): pass", "Tree.walk"),
        ("if sys:\n    @staticmethod\n    def first(key=lambda: 0): pass", "first"),
        ("go = lambda n=1: n", "<lambda>"),
        ("sorted([], key=lambda n: n), [n for n in ()], earlier()", None),
    ],
)
def test_a_module_that_is_still_being_defined(tmp_path, later, named):
    source = f"import sys, tco\ndef earlier(): pass\ntco.stacksafe(sys.modules[__name__])\n{later}"
    result = python(write(tmp_path / "early.py", source))
    assert result.returncode == 0
    if named:
        assert f"early.py:3: TailCallWarning: stacksafe(__main__) is called before `{named}` is" in result.stderr
    else:
        assert result.stderr == ""


def test_a_module_that_was_protected_before_it_began_gets_no_warning(tmp_path):
    (tmp_path / "library").mkdir()
    write(tmp_path / "library" / "__init__.py", "import sys, tco\ntco.stacksafe(sys.modules[__name__])")
    write(tmp_path / "library" / "late.py", "import library, tco\ntco.stacksafe(library)\ndef go(n): return go(n)")
    assert python("-c", "import library.late", cwd=tmp_path).stderr == ""


NUMBA = {
    "__init__.py": "from numba.core import bytecode, dispatcher",
    "core/bytecode.py": "def get_code_object(function): return function.__code__",
    "core/dispatcher.py": """
        import marshal
        from numba.core import bytecode
        def njit(function):
            return lambda: len(marshal.dumps(bytecode.get_code_object(function))) and function()
        """,
}
"""It reads code as numba does, and fails as numba does on constants that the compiler didn't make."""


@pytest.mark.parametrize(
    "program",
    [
        "import kernels.sums; tco.stacksafe(kernels); total = kernels.sums.total",
        "tco.stacksafe(kernels); from kernels.sums import total",
        "plain = tco.stacksafe(lambda: sum([3, 4])); import numba; total = numba.dispatcher.njit(plain)",
    ],
)
def test_a_bytecode_compiler_is_shown_the_original(tmp_path, program):
    for folder in "numba/core", "kernels":
        (tmp_path / folder).mkdir(parents=True)
    for name, source in NUMBA.items():
        write(tmp_path / "numba" / name, source)
    write(tmp_path / "kernels" / "__init__.py", "")
    write(tmp_path / "kernels" / "sums.py", "import numba\n@numba.dispatcher.njit\ndef total(): return sum([3, 4])")
    result = python("-c", f"import kernels, tco\n{program}\nprint(total())", cwd=tmp_path)
    assert result.stdout == "7\n", result.stderr
