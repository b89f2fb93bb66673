"""Which function a call reaches, and whether its cycle uses stack."""

import textwrap

import pytest

from tco.lint import findings
from tco.lint.cycles.recursion import Recursion
from tco.lint.source.files import SourceFile


def analysed(source):
    return Recursion([SourceFile("subject.py", textwrap.dedent(source).encode())])


def assert_marks_hold(recursion):
    """The first call on each line that ends in `# self`, `# possible` and so on is of that kind."""
    found, expected = {}, {}
    listed = findings.findings(recursion, everything=True)
    for finding in listed:
        line = finding.file.lines[finding.span.line - 1]
        if "  # " in line:
            key = (finding.file.path, finding.span.line, line.strip())
            expected[key] = line.rpartition("  # ")[2]
            found.setdefault(key, finding.recursion)
    marked = (row for file in {f.file for f in listed} for row in file.lines if "  # " in row)
    assert len(expected) == len(list(marked))
    assert found == expected


NAMES = {
    "shadowing": """
        def f(n):
            f(n)  # self
            len(n)  # none
            n()  # unknown
            n.f()  # unknown
            missing()  # unknown
            [f() for f in n]  # unknown
            [f(x) for x in n]  # self
        def g(g):
            g()  # unknown
        def h(n):
            for h in n:
                h()  # unknown
        def i(n):
            match n:
                case {"a": Point(x=1), **i}:
                    i()  # unknown
        def j(n):
            [(j := x) for x in n]
            j()  # unknown
        """,
    "nested functions": """
        def outer():
            def even():
                odd()  # mutual
            def odd():
                even()  # mutual
            even()  # none
        def walk(n):
            def step():
                walk(n)  # mutual
            step()  # mutual
        def depth(n):
            return max(map(
                lambda child: depth(child),  # mutual
                n))
        count = lambda n: count(n)  # self
        """,
    "rebinding": """
        import sys
        if sys:
            def f():
                f()  # self
        else:
            def f():
                f()  # self
        def g():
            g()  # possible
        old = g
        def g():
            old()  # possible
            g()  # self
        def h():
            h()  # possible
        def patch():
            global h
            h = print
        def local():
            def i():
                i()  # possible
            def patch():
                nonlocal i
                i = print
        """,
    "aliases": """
        later = None
        def f():
            later()  # self
        first = f
        later = first
        a = b
        b = a
        def g():
            a()  # unknown
        """,
    "overloads": """
        from typing import overload
        def g():
            f(1)  # mutual
        @overload
        def f(n: int): ...
        @overload
        def f(n: str): ...
        def f(n):
            g()  # mutual
        """,
    "methods": """
        class A:
            def m(this):
                this.m()  # self
                A.m(this)  # self
                m()  # unknown
                this.child.m()  # possible
                def inner():
                    this.m()  # mutual
                inner()
            @classmethod
            def c(cls):
                cls.c()  # self
            @staticmethod
            def s(self):
                self.s()  # possible
                A.s()  # self
            @property
            def p(self):
                self.p()  # unknown
            def replaced(self):
                self.replaced = print
                self.replaced()  # possible
            def __call__(self):
                self()  # self
        def open():
            pass
        class File:
            def open(self):
                open()  # none
        class Tree:
            def __init__(self, n):
                Tree(n)  # self
        """,
    "inheritance": """
        from elsewhere import Foreign
        class Base:
            def visit(self):
                self.step()  # mutual
            def step(self): ...
            def leaf(self): ...
            def __private(self): ...
            def public(self):
                self.__private()  # none
        class Sub(Base):
            def step(self):
                self.visit()  # mutual
            def leaf(self):
                super().leaf()  # none
            def __private(self):
                self.public()  # none
        class Mixed(Foreign, Base):
            def other(self):
                self.leaf()  # unknown
        class Top:
            def m(self): ...
        class Left(Top): ...
        class Right(Top):
            def m(self):
                Bottom().m()  # none
                bottom.m()  # self
        class Bottom(Left, Right): ...
        bottom = Bottom()
        class Bottom2(Bottom2): ...
        """,
    "callbacks": """
        from functools import partial, singledispatch, singledispatchmethod
        def apply(function, x):
            return function(x)  # mutual
        def again(x):
            apply(again, x)  # mutual
        def first(x):
            apply(second, x)  # none
        def second(x):
            apply(third, x)  # none
        def third(x): ...
        def pass_on(function):
            apply(function, 0)  # possible
        def far():
            pass_on(far)  # possible
        def ordered(xs):
            sorted(xs, key=ordered)  # self
            print(ordered)  # none
        def curried(a, b):
            later(b)  # self
        later = partial(curried, 1)
        @singledispatch
        def show(x): ...
        @show.register
        def _(x: list):
            show(x[0])  # self
        def pair(x):
            show(x[0])  # self
        show.register(tuple, pair)
        class Printer:
            @singledispatchmethod
            def show(self, x): ...
            @show.register(list)
            def _(self, x):
                self.show(x[0])  # self
        """,
    "receivers": """
        from typing import Optional, Protocol
        class Leaf:
            def size(self): ...
        class Sized(Protocol):
            def size(self): ...
        class Tree:
            leaves: list[Leaf]
            def __init__(self, parent: "Optional[Tree]", other):
                self.parent, self.other = parent, other
                self.leaf = Leaf()
                self.log = []
            def size(self, a: Leaf | None = None, b: Sized = None, c: str = ""):
                self.parent.size()  # possible
                self.other.size()  # possible
                self.other.size(1, 2, 3, 4, 5)  # unknown
                self.other.size(wrong=1)  # unknown
                self.leaf.size()  # unknown
                self.log.size()  # unknown
                [leaf.size() for leaf in self.leaves]  # unknown
                a.size()  # unknown
                b.size()  # possible
                c.size()  # unknown
            def get(self, key):
                self.other.get(key)  # possible
        """,
    "tables and computed names": """
        from dataclasses import dataclass
        RULES = {}
        def rule(name):
            def register(function):
                RULES[name] = function
                return function
            return register
        @rule("-")
        def negate(x):
            found = RULES.get(x)
            found(x)  # possible
            RULES.keys()  # unknown
        class Visitor:
            def visit(self, node):
                name = "visit_%s" % node
                method = getattr(self, name, self.other)
                method(node)  # possible
            def other(self, node):
                self.visit(node)  # possible
            def leave(self, node):
                found = getattr(self, f"leave_{node}")
                found()  # unknown
        class Sub(Visitor):
            def visit_list(self, node):
                self.visit(node)  # possible
                self.leave(node)  # none
        class Button:
            def __init__(self, action):
                self.action = action
            def press(self):
                self.action()  # possible
        Button(lambda: Button(None).press())
        @dataclass
        class Job:
            work: object
        def start(job):
            job.work(job)  # possible
        Job(start)
        def run(registry):
            for step in registry.steps():
                step(1, 2)  # possible
        def halt(registry, code):
            run(registry)  # possible
        STEPS = [("halt", halt)]
        class Matcher:
            def __call__(self, x):
                [part(x) for part in self.parts]  # possible
            def __init__(self, parts):
                self.parts = parts
        Matcher([Matcher([])])
        """,
    "properties and operators": """
        class Node:
            @property
            def depth(self):
                return 1 + self.parent.depth  # possible
            @property
            def root(self):
                return self.root  # self
            @root.setter
            def root(self, value):
                self.parent.root = value  # possible
            def __eq__(self, other):
                return self.parent == other.parent  # possible
            def __repr__(self):
                return f"{self.parent!r}"  # possible
            def __iter__(self):
                yield from self.parent  # possible
            def __len__(self):
                len(self.parent)  # possible
                len(self.name)  # none
                len([1])  # none
        """,
    "a decorator's wrapper": """
        def logged(function):
            def wrapper(x):
                return function(x)  # possible
            return wrapper
        @logged
        def walk(x):
            walk(x)  # self
        """,
    "a visitor whose base class is from outside": """
        import ast
        class Folder(ast.NodeTransformer):
            def visit_BinOp(self, node):
                self.visit(node.left)  # possible
            def visit_Call(self, node):
                base = super()
                base.generic_visit(node)  # possible
                self.report(node)  # unknown
            def start(self, tree):
                self.visit(tree)  # unknown
        """,
    "instances that call their parts": """
        class Sequence:
            def __call__(self, text):
                self.first(text)  # possible
                [part(text) for part in self.rest]  # possible
                self.hook(text, 1, 2)  # unknown
        """,
    "a property that is read by name": """
        from operator import attrgetter
        class Node:
            @property
            def depth(self):
                attrgetter("depth")  # possible
                getattr(self.parent, "depth", 0)  # possible
        """,
    "objects that are plainly from outside": """
        import collections, sqlite3
        class Store:
            def __init__(self):
                self.queue, self.database = collections.deque(), sqlite3.connect("")
            def pop(self, *items, **options):
                self.queue.pop()  # unknown
                options.pop("a")  # unknown
            def write(self, text):
                with open(self.path) as file:
                    file.write(text)  # unknown
            def execute(self, query):
                self.database.cursor().execute(query)  # unknown
        """,
    "an operator in a module that uses tco": """
        from tco import tco
        class Table:
            def __getitem__(self, key):
                return look_up(self, key)  # possible
        @tco
        def look_up(table, key):
            return table[key - 1]  # possible
        """,
    "a trampolined function, whose call runs nothing": """
        from tco import trampolined
        @trampolined
        def depth(n):
            yield depth(n - 1)  # unknown
        class Tree:
            @staticmethod
            @trampolined
            def size(tree):
                yield Tree.size(tree.left)  # unknown
        """,
    "a star import that can't be seen": """
        from elsewhere import *
        def f():
            len()  # unknown
            f()  # self
        """,
}


@pytest.mark.parametrize("source", NAMES.values(), ids=NAMES)
def test_names(source):
    assert_marks_hold(analysed(source))


def test_imports(tmp_path):
    sources = {
        "src/pkg/__init__.py": "from . import b\nfrom .a import start as begin\nfrom .c import *",
        "src/pkg/a.py": "from . import b\ndef start():\n    b.step()  # mutual",
        "src/pkg/b.py": "def step():\n    import pkg.sub.d\n    pkg.sub.d.deep()  # mutual",
        "src/pkg/sub/__init__.py": "",
        "src/pkg/sub/d.py": "from .. import starred\ndef deep():\n    starred()  # mutual",
        "src/pkg/c.py": "import tool as t\ndef starred():\n    t.run()  # mutual\ndef _hidden(): ...",
        "scripts/tool.py": "import pkg\ndef run():\n    pkg.begin()  # mutual\n    pkg._hidden()  # unknown",
        "scripts/random.py": "def choice(): ...",
        "one/twin.py": "def f(): ...",
        "two/twin.py": "def f(): ...",
        "two/near.py": "import twin\ntwin.f()  # none",
        "far/user.py": "import twin, random\ntwin.f()  # unknown\nrandom.choice()  # unknown",
        "space/x.py": "from space.y import g\ndef f():\n    g()  # mutual",
        "space/y.py": "from . import x\ndef g():\n    x.f()  # mutual",
    }
    for name, source in sources.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    assert_marks_hold(Recursion([SourceFile(str(tmp_path / n), s.encode()) for n, s in sources.items()]))


def test_long_chains_end_without_an_error():
    aliases = "".join(f"a{n + 1} = a{n}\nclass C{n + 1}(C{n}): ...\n" for n in range(2000))
    assert_marks_hold(analysed(f"def a0():\n a2000()  # possible\n C2000().m()\n a0(){'.m()' * 300}\n{aliases}"))


def failures(source):
    return [(finding.callee, finding.reason.code) for finding in findings.failures(analysed(source))]


GROWS = "def f(n):\n    return f(f(n))\n"
LOOPS = "def f(n):\n    return f(n)\n"


@pytest.mark.parametrize(
    "source",
    [
        f"import tco\n@tco.tco\n{GROWS}",
        f"import tco as lib\n@lib.tco(strict=True)\n{GROWS}",
        f"from tco import tco as fast\n@fast\n{GROWS}",
        f"from tco import *\n@tco\n{GROWS}",
        f"from tco import tco\nstrict = tco(strict=True)\n@strict\n{GROWS}",
        f"from tco import tco\n{GROWS}f = tco(f)",
        f"from tco import tco\n{GROWS}fast = tco(history=3)(f)",
        f"try:\n from tco import tco\nexcept ImportError:\n def tco(g): return g\n@tco\n{GROWS}",
        "from tco import tco\nf = tco(lambda n: f(f(n)))",
    ],
)
def test_the_decorator_under_any_name(source):
    assert failures(source) == [("f", "TCO001")]


HEAD = "import functools, sys\nfrom tco import tco, stacksafe\n"
WRAPPER = "def outer(g):\n {}\n @functools.wraps(g)\n def wrapper(n):\n  return {}g(n)\n return wrapper\n"
CHECKS = {
    "undecorated": (GROWS, []),
    "another library's tco": (f"from other import tco\n@tco\n{GROWS}", []),
    "stacksafe": (f"@stacksafe(max_depth=9)\n@tco\n{GROWS}", []),
    "stacksafe module": (f"@tco\n{GROWS}stacksafe(sys.modules[__name__])", []),
    "an undecorated registration": (
        "@functools.singledispatch\ndef g(n): ...\n@g.register(int)\ndef _(n): f(n)\n@tco\ndef f(n): g(n)",
        [],
    ),
    "tco module": (f"{GROWS}tco(sys.modules[__name__])", [("f", "TCO001")]),
    "tco module that helps": (f"{LOOPS}def g(): pass\ntco(sys.modules[__name__])", []),
    "stacksafe partner": ("@tco\ndef f(n): return g(n)\n@stacksafe\ndef g(n): return -f(n)", []),
    "a way round stacksafe": (
        "@tco\ndef f(n): return g(n) if n else -f(n)\n@stacksafe\ndef g(n): return -f(n)",
        [("f", "TCO001")],
    ),
    "class": ("@tco\nclass C:\n def a(self): return -self.a()\n def b(self): pass", [("self.a", "TCO001")]),
    "nested function": ("@tco\ndef f():\n def g(): return -g()\n return g()", [("g", "TCO001")]),
    "partners": ("@tco\ndef f(): return g()\ndef g(): return h()\ndef h(): return f() if f else g()", []),
    "no partner": ("@tco\ndef f(): return g()\ndef g(): return -f()", [("g", "TCO009"), ("f", "TCO001")]),
    "cache outside": (f"@functools.cache\n@tco\n{LOOPS}", [("f", "TCO008")]),
    "cache by assignment": (f"@tco\n{LOOPS}f = functools.lru_cache(None)(f)", [("f", "TCO008")]),
    "wrapper inside": (f"{WRAPPER.format('', '')}@tco\n@outer\n{LOOPS}", [("f", "TCO008")]),
    "wrapper outside": (f"{WRAPPER.format('', '')}@outer\n@tco\n{LOOPS}", [("f", "TCO008")]),
    "wrapper under tco": (f"{WRAPPER.format('@tco', '')}@outer\n@tco\n{LOOPS}", []),
    "wrapper with work left": (
        f"{WRAPPER.format('@tco', 'n() or -')}@outer\n@tco\n{LOOPS}",
        [("tco", "TCO010"), ("f", "TCO008")],
    ),
    "registration": (f"def note(g):\n print(g)\n return g\n@note\n@tco\n{LOOPS}", []),
    "registration by key": (f"def at(k):\n def note(g): return g\n return note\n@at('k')\n@tco\n{LOOPS}", []),
    "static method": ("class C:\n @tco\n @staticmethod\n def f(): return C.f()", []),
    "constructor": ("@tco\ndef f(): return C()\nclass C:\n def __init__(self): f()", [("C", "TCO009")]),
    "intended": ("@tco\ndef f(n):\n return f(f(n))  # tco: ignore", []),
    "intended by code": ("@tco\ndef f(n):\n return f(f(\n n))  # noqa # tco: ignore[TCO002, TCO001] why", []),
    "another code": ("@tco\ndef f(n):\n return f(f(n))  # tco: ignore[TCO002]", [("f", "TCO001")]),
    "a string is no comment": ("@tco\ndef f(n):\n return f(f('# tco: ignore'))", [("f", "TCO001")]),
    "no calls": ("@tco\ndef f(n): return n", [("tco", "TCO010")]),
    "only a builtin": ("@tco()\ndef f(n): return len(n)", [("tco", "TCO010")]),
    "idle on purpose": ("@tco  # tco: ignore\ndef f(n): return n", []),
    "intended, and still idle": ("@tco\ndef f(n): return -f(n)  # tco: ignore", [("tco", "TCO010")]),
    "async generator": ("@tco\nasync def f(k):\n yield\n await k()\n@tco\ndef g(k): k()", [("tco", "TCO010")]),
    "a computed callee": ("@tco\ndef f(table): return table[0]()\n@tco\ndef halt(): return 0", []),
    "the end of a chain": ("@tco\ndef f(): return g()\n@tco\ndef g(): return 0", []),
}


@pytest.mark.parametrize(("source", "expected"), CHECKS.values(), ids=CHECKS)
def test_failures(source, expected):
    assert failures(HEAD + source) == expected


@pytest.mark.parametrize(("decorator", "expected"), [("", ["TCO009"]), ("@tco\n", [])])
def test_a_partner_in_another_module_needs_its_own_decorator(decorator, expected):
    left = SourceFile("left.py", b"import right\nfrom tco import tco\n@tco\ndef f(): return right.g()")
    right = SourceFile("right.py", f"from left import f, tco\n{decorator}def g(): return f()".encode())
    assert [finding.reason.code for finding in findings.failures(Recursion([left, right]))] == expected
