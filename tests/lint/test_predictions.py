"""`tco check` passes a cycle exactly when the cycle really runs in constant stack."""

import pytest

from tco.lint import findings
from tco.lint.cycles.recursion import Recursion
from tco.lint.source.files import SourceFile
from tco.testing import assert_constant_stack

HEAD = "import functools\nfrom tco import tco\n"
PLAIN = "@tco\ndef f(n): return n and g(n - 1)\n"
AWAITS = "@tco\nasync def f(n): return n and await g(n - 1)\n"
YIELDS = "@tco\ndef f(n): return n and (yield from g(n - 1))\n"
METHODS = "def f(n): return A().a(n)\nclass A:\n @tco\n def a(self, n): return n and self.b(n - 1)\n"

CONSTANT = [
    PLAIN + "def g(n): return f(n)",
    PLAIN + "def g(n): f(n)",
    PLAIN + "g = lambda n: f(n)",
    PLAIN + "g = f",
    AWAITS + "async def g(n): return await f(n)",
    YIELDS + "def g(n): yield from f(n)",
    METHODS + " def b(self, n): return self.a(n)",
    METHODS + " @staticmethod\n def b(n): return A().a(n)",
    "@tco\ndef f(n):\n def g(): return f(n - 1)\n return n and g()",
]
GROWING = [
    PLAIN + "def g(n): return +f(n)",
    PLAIN + "@functools.cache\ndef g(n): return f(n)",
    PLAIN + "def g(n):\n try: return f(n)\n finally: pass",
    PLAIN + "class g:\n def __new__(cls, n): return f(n)",
    AWAITS + "def g(n): return f(n)",
    AWAITS + "@tco\ndef g(n): return f(n)",
    YIELDS + "def g(n): return f(n)",
    YIELDS + "def g(n): return h(n)\ndef h(n): yield from f(n)",
]


def passes_check(source):
    return not findings.failures(Recursion([SourceFile("subject.py", (HEAD + source).encode())]))


def run(source):
    namespace = {}
    exec(HEAD + source, namespace)
    assert_constant_stack(namespace["f"], 100)


@pytest.mark.parametrize("source", CONSTANT)
def test_constant(source):
    run(source)
    assert passes_check(source)


@pytest.mark.parametrize("source", GROWING)
def test_growing(source):
    with pytest.raises(AssertionError, match="the stack grows"):
        run(source)
    assert not passes_check(source)
