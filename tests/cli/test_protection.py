"""A decorator counts only where it takes effect. Each program is run too, and `check` must agree with it."""

import sys

import pytest
from support import python

HEAD = "import functools, sys\nfrom tco import stacksafe, tco\n"
SIZE = "def size(n):\n    return n and 1 + size(n - 1)\n"
LOOP = "def size(n):\n    return n and size(n - 1)\n"
PROTECT = "stacksafe(sys.modules[__name__])"
RUN = "\nsize(5000)\n"
DISPATCHER = "@functools.singledispatch\n{} size(n): ...\n"
MAKER = "def make(n): return walk(n)\n"
LEXER = "@tco\ndef start(n):\n return size(n)\ndef size(n):\n return size(n - 1) if n > 0 else n and start(0)\n"

COVERED = {
    "after the definitions": f"{SIZE}{PROTECT}{RUN}",
    "in a function that is called": f"def enable():\n {PROTECT}\n{SIZE}enable(){RUN}",
    "in main": f"{SIZE}def main():\n {PROTECT}\n size(5000)\nif __name__ == '__main__':\n main()",
    "in a try": f"{SIZE}try:\n stacksafe(size)\nexcept ImportError:\n pass{RUN}",
    "in the branch of the definition": f"if sys:\n def size(n): return n and -size(n - 1)\n stacksafe(size){RUN}",
    "by the function around it": "def f():\n def g(n): return n and -g(n - 1)\n return stacksafe(g)(5000)\nf()",
    "by a subclass": "class A:\n def f(s, n): return n and -s.f(n - 1)\n@stacksafe\nclass B(A): ...\nA().f(5000)",
    "in a loop": f"{SIZE}def g(n): return n and -g(n - 1)\nfor f in size, g:\n stacksafe(f){RUN}g(5000)",
    "in a loop over a name": f"{SIZE}ALL = [size]\ndef enable():\n for f in ALL: stacksafe(f)\nenable(){RUN}",
    "in a loop over a tuple": f"{SIZE}ALL: tuple = (size,)\nlen(ALL)\nfor f in ALL: stacksafe(f){RUN}",
    "classes in a loop": "class A:\n def f(s, n): return n and s.f(n - 1)\nfor c in [A]: tco(c)\nA().f(5000)",
    "assigned": f"{LOOP}size = tco(size){RUN}",
    "a partner's own loop": f"{LEXER}start(5000)",
    "a loop that @tco leads to": f"{LOOP}def f(n): return size(n)\n@tco\ndef g(n): return f(n)\ng(5000)",
    "a generator": f"{MAKER}@stacksafe\ndef walk(n):\n if n: yield from make(n - 1)\nlist(make(5000))",
    "what runs a generator": "@stacksafe\ndef f(n): return n and sum(g(n))\ndef g(n): yield f(n - 1)\nf(2000)",
    "under another name": f"{LOOP}fast = tco(size)\nfast(5000)",
    "on a dispatcher": (
        f"@stacksafe\n{DISPATCHER.format('def')}@size.register\ndef _(n: int): return n and -size(n - 1){RUN}"
    ),
    "a method that is assigned": "class A:\n def f(s, n): return n and s.f(n - 1)\nA.f = tco(A.f)\nA().f(5000)",
    "under register": f"{DISPATCHER.format('def')}@size.register\n@tco\ndef _(n: int): return n and size(n - 1){RUN}",
}
EXPOSED = {
    "before the definitions": (f"{PROTECT}\n{SIZE}{RUN}", "a.py:3 comes before the definition"),
    "called too soon": (f"def enable():\n {PROTECT}\nenable()\n{SIZE}{RUN}", "comes before the definition"),
    "never called": (f"{SIZE}def enable():\n {PROTECT}{RUN}", "nothing is sure to call"),
    "never awaited": (f"{SIZE}async def enable():\n {PROTECT}\nenable(){RUN}", "nothing is sure to call"),
    "in an assertion": (f"{SIZE}assert sys, {PROTECT}{RUN}", "may be skipped"),
    "after a closure is made": (
        "def f():\n def g(n): return n and -g(n - 1)\n return g\nsize = f()\nstacksafe(f)" + RUN,
        "comes after a.py:6",
    ),
    "the method that tco copied": (
        "class A:\n def f(s, n): return n and s.f(n - 1)\nfast = tco(A.f)\nA().f(5000)",
        "calls the old one",
    ),
    "past a protected dispatcher": (
        f"@stacksafe\n{DISPATCHER.format('def')}@size.register\ndef f(n: int): return n and -f(n - 1){RUN}",
        "TCO001",
    ),
    "a dataclass that builds its own kind": (
        "from dataclasses import dataclass\n@dataclass\nclass A:\n n: int\n"
        " def __post_init__(self): self.next = self.n and A(self.n - 1)\nA(5000)",
        "TCO001",
    ),
    "on a condition": (f"{SIZE}if not sys:\n {PROTECT}{RUN}", "may be skipped"),
    "in a loop that ends early": (f"{SIZE}for f in lambda: 0, size:\n stacksafe(f)\n break{RUN}", "TCO001"),
    "in some rounds of a loop": (f"{SIZE}for f in [size]:\n if not f: stacksafe(f){RUN}", "TCO001"),
    "in a loop that is skipped": (f"{SIZE}if not sys:\n for f in [size]: stacksafe(f){RUN}", "may be skipped"),
    "in a loop over a slice": (f"{SIZE}for f in (size,)[1:]: stacksafe(f){RUN}", "TCO001"),
    "in a loop over a named slice": (f"{SIZE}ALL = (size,)[1:]\nfor f in ALL: stacksafe(f){RUN}", "TCO001"),
    "in a loop over a changed list": (f"{SIZE}ALL = [size]\nALL.pop()\nfor f in ALL: stacksafe(f){RUN}", "TCO001"),
    "in a loop over a shared list": (f"{SIZE}A = B = [size]\ndel B[0]\nfor f in A: stacksafe(f){RUN}", "TCO001"),
    "in a loop over keys": (f"{SIZE}for f in {{lambda: 0: size}}: stacksafe(f){RUN}", "TCO001"),
    "in an empty loop": (f"{SIZE}for f in []: stacksafe(size){RUN}", "may be skipped"),
    "one item of a display": (f"{SIZE}for _ in [0]:\n f = [lambda: 0, size][0]\n stacksafe(f){RUN}", "TCO001"),
    "tco thrown away in a loop": (f"{LOOP}for f in [size]: tco(f){RUN}", "thrown away"),
    "in a handler": (f"{SIZE}try:\n pass\nexcept OSError:\n {PROTECT}{RUN}", "may be skipped"),
    "in a case": (f"{SIZE}match 1:\n case 0: {PROTECT}{RUN}", "may be skipped"),
    "after a return": (f"{SIZE}def enable():\n if sys: return\n {PROTECT}\nenable(){RUN}", "may be skipped"),
    "after the program": (f"{SIZE}def main(): size(5000)\nmain()\n{PROTECT}", "after a.py:6, which runs"),
    "tco before the definitions": (f"tco(sys.modules[__name__])\n{LOOP}{RUN}", "comes before the definition"),
    "tco thrown away": (f"{LOOP}tco(size){RUN}", "thrown away"),
    "a loop that is led to, and also called": (f"{LOOP}@tco\ndef start(n): return size(n){RUN}", "starts its loop"),
    "an alias from before tco": ("def f(n): return n and g(n - 1)\ng = f\nf = tco(f)\ng(5000)", "stored before @tco"),
    "stacksafe on what tco made of a registered function": (
        f"{DISPATCHER.format('def')}@stacksafe\n@tco\n@size.register\ndef _(n: int): return n and -size(n - 1){RUN}",
        "not what was registered",
    ),
    "a generator that a protected function only makes": (
        f"@stacksafe\n{MAKER}def walk(n):\n if n: yield from make(n - 1)\nlist(make(5000))",
        "has returned by the time",
    ),
    "a generator expression that is returned": (
        "@stacksafe\ndef walk(n): return (x for _ in range(min(n, 1)) for x in walk(n - 1))\nlist(walk(5000))",
        "has returned by the time",
    ),
    "the function that tco copied": (f"{LOOP}fast = tco(size){RUN}", "a.py:6 calls the old one"),
    "tco turned off": (f"@tco(backend='off')\n{LOOP}{RUN}", "not under @tco"),
    "a nested class": (
        "@tco\nclass A:\n class B:\n  def f(s, n): return n and s.f(n - 1)\nA.B().f(5000)",
        "nested class",
    ),
    "above register": (
        f"{DISPATCHER.format('def')}@tco\n@size.register\ndef _(n: int): return n and size(n - 1){RUN}",
        "stored before @tco",
    ),
    "a dispatcher of coroutines": (
        f"{DISPATCHER.format('async def')}@size.register\n@tco\nasync def _(n: int): return n and await size(n - 1)\n"
        "size(5000).send(None)",
        "through `singledispatch`",
    ),
    "a partner's own loop, started from outside": (LEXER + RUN, "a.py:9 starts its loop"),
}


def overflows(*words):
    done = python(*words)
    assert not done.returncode or "RecursionError" in done.stderr, done.stderr
    return bool(done.returncode)


def overflows_here(source):
    module = type(sys)("__main__")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "__main__", module)
        try:
            exec(source, vars(module))
        except RecursionError:
            return True
    return False


@pytest.mark.parametrize("source", COVERED.values(), ids=COVERED)
def test_covered(run, source):
    assert run("check", "--unprotected", "a.py", files={"a.py": HEAD + source}).status == 0
    assert not overflows_here(HEAD + source)


@pytest.mark.filterwarnings("ignore::tco.TailCallWarning", "ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(("source", "cause"), EXPOSED.values(), ids=EXPOSED)
def test_exposed(run, source, cause):
    result = run("check", "--unprotected", "a.py", files={"a.py": HEAD + source})
    assert result.status == 1
    assert cause in result.out
    report = run("a.py").out
    assert "constant stack under" not in report
    assert "safe under @stacksafe" not in report
    assert overflows_here(HEAD + source)


@pytest.mark.parametrize(
    ("package", "status"),
    [(f"from . import setup\n{SIZE}", 1), (f"{SIZE}from . import setup\n", 0), (f"{SIZE}import pkg.other\n", 0)],
)
def test_protection_from_another_module(run, package, status):
    files = {
        "pkg/__init__.py": package,
        "pkg/other.py": f"from .setup import pkg\n{SIZE}",
        "pkg/setup.py": "import pkg\nfrom tco import stacksafe\nstacksafe(pkg)",
    }
    failing = run("check", "--unprotected", "--format=json", ".", files=files).out
    assert ("__init__.py" in failing) == bool(status) == overflows("-c", "import pkg; pkg.size(5000)")


def test_a_partner_may_go_on_to_another_module(run):
    files = {
        "left.py": f"{HEAD}import right\n@tco\ndef f(n): return n and g(n)\ndef g(n): return right.h(n)",
        "right.py": f"{HEAD}import left\n@tco\ndef h(n): return left.f(n - 1)",
    }
    assert run("check", ".", files=files).status == overflows("-c", "import left; left.f(5000)") == 0


def test_the_advice_names_the_generator_and_not_its_maker(run):
    assert "a.py: walk (2)" in run("a.py", files={"a.py": MAKER + "def walk(n): yield from make(n)"}).out


def test_the_report_says_where_a_chain_with_an_inner_loop_must_start(run):
    assert "constant stack under @tco, if it is entered by start\n" in run("a.py", files={"a.py": HEAD + LEXER}).out


def test_an_original_that_is_kept_for_comparison_fails_only_as_unprotected(run):
    assert run("check", "a.py", files={"a.py": f"{HEAD}{LOOP}fast = tco(size)\nassert fast(9) == size(9)"}).status == 0


POSSIBLE = "class Node:\n def size(self): return 1 + self.next.size()\n"


def test_a_pass_says_what_it_did_not_judge(run):
    result = run("check", "--unprotected", "a.py", files={"a.py": POSSIBLE})
    assert (result.status, result.out.splitlines()[1]) == (
        0,
        "1 possible cycle that may use stack was not judged; to judge them all, add --possible.",
    )
    assert '"unjudged": 1' in run("check", "--format=json", "a.py").out
    assert run("check", "--format=github", "a.py").out.startswith("::notice::1 possible cycle")
    safe = run("check", "a.py", files={"a.py": f"{HEAD}@stacksafe\n{POSSIBLE}"})
    assert safe.out == "No problems in 1 file.\n"
