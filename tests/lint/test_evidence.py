"""Possible recursion is named on evidence, and found in registries and factories."""

import textwrap

import pytest

from tco.lint.cycles.recursion import Recursion
from tco.lint.source.files import SourceFile


def recursive(*sources):
    files = [SourceFile(f"m{number}.py", textwrap.dedent(text).encode()) for number, text in enumerate(sources)]
    return {function.name for cycle in Recursion(files).cycles for function in cycle.functions}


SPECIAL = {
    "__repr__": ["f'P({self.a})'", "'P(%r)' % (self.a,)", "'P({})'.format(self.a)", "', '.join(map(repr, self.items))"],
    "__str__": ["str(self.a)", "' '.join(str(item) for item in self.items)"],
    "__eq__": ["self.a == other.a", "(self.a, self.items) == (other.a, other.items)"],
    "__hash__": ["hash((self.a, 1))"],
    "__len__": ["len(self.a)"],
    "__iter__": ["iter(self.a)"],
    "__getitem__": ["self.a[other]"],
    "__add__": ["self.a + other.a"],
    "write": ["self.a.write(other)"],
    "get": ["self.a.get(other)"],
}
METHODS = [(name, result) for name, results in SPECIAL.items() for result in results]
NO_EVIDENCE = ["", "P(1, [2])", "from tco import tco", "class Q:\n def __repr__(self): return 'Q'\nP(Q(), [Q()])"]
EVIDENCE = {
    "annotations": " a: 'P | None'\n items: 'list[P]'",
    "a construction": "P(P(0, []), [P(0, [])])",
    "a construction in a loop": "p = None\nfor _ in range(9):\n p = P(p, [p])",
    "a method that links them": " def link(self):\n  return P(self, [self])",
    "another method": " def size(self):\n  return self.a.size() + sum(item.size() for item in self.items)",
    "a function": "def size(p):\n return size(p.a) + sum(size(item) for item in p.items)",
}


def pair(name, result, rest):
    constructor = " def __init__(self, a, items):\n  self.a, self.items = a, items\n"
    return f"class P:\n{constructor} def {name}(self, other=0):\n  return {result}\n{rest}\n"


@pytest.mark.parametrize(("name", "result"), METHODS)
def test_a_common_method_needs_evidence(name, result):
    assert [rest for rest in NO_EVIDENCE if recursive(pair(name, result, rest))] == []
    assert [kind for kind, rest in EVIDENCE.items() if name not in recursive(pair(name, result, rest))] == []


@pytest.mark.parametrize(
    "result", ["f'<{type(self).__name__} {id(self)}>'", "str(self)", "repr(list(self))", "f'{len(self.items)}'"]
)
def test_a_repr_that_mentions_its_object_is_no_recursion(result):
    assert not recursive(pair("__repr__", result, " def __str__(self): return 'P'\nP(1, [P(1, [])])"))


@pytest.mark.parametrize("name", ["len", "iter"])
@pytest.mark.parametrize("evidence", EVIDENCE.values(), ids=EVIDENCE)
def test_a_list_of_children_is_not_a_child(name, evidence):
    assert f"__{name}__" not in recursive(pair(f"__{name}__", f"{name}(self.items)", evidence))


ONE = "class One:\n def run(self, other): return other.step()\n"
OTHER = "class Other:\n def step(self): return self.peer.run(self)\n"


def test_names_join_only_files_that_are_related():
    assert recursive(ONE, OTHER) == set()
    assert recursive(ONE, OTHER, "import m0, m1") == {"run", "step"}
    assert recursive(ONE + "import tco", OTHER) == {"run", "step"}


FOUND = {
    "an operator on self": """
        class Nested(dict):
            def start(self, table):
                for key in table:
                    self[key] = table[key]
            def __setitem__(self, key, value):
                super().__setitem__(key, again(value))
        def again(value):
            return Nested().start(value)
        """,
    "a table that a class fills with its methods": """
        class Visitor:
            def __init_subclass__(cls):
                cls.table = {name[3:]: method for name, method in vars(cls).items() if name.startswith("on_")}
            def start(self, node):
                return self.table[node.kind](self, node)
        class Printer(Visitor):
            def again(self, node):
                return [self.start(node.left)]
        """,
    "a table that a metaclass fills, with a default": """
        class Meta(type):
            def __init__(cls, name, bases, namespace):
                cls.table = dict(namespace)
        class Visitor(metaclass=Meta):
            def start(self, node):
                return self.table.get(node.kind, Visitor.default)(self, node)
            def default(self, node): ...
            def again(self, node):
                return [self.start(node.left)]
        """,
    "subclasses": """
        class Rule: ...
        class Nested(Rule):
            def __init__(self, text):
                self.inner = again(text)
        def again(text):
            return start(text[1:])
        def start(text):
            return [kind(text) for kind in Rule.__subclasses__()]
        """,
    "hooks that a factory makes": """
        class Converter:
            def __init__(self):
                self.hooks = Dispatch()
                self.hooks.extend([(list, list_factory)])
            def start(self, value, kind):
                return self.hooks.find(kind)(self)(value, kind)
        def list_factory(converter):
            def again(value, kind):
                return [converter.start(item, kind.item) for item in value]
            return again
        """,
    "combinators that a class decorates": """
        class Parser:
            def __init__(self, function):
                setattr(self, "function", function)
            def start(self, text):
                return self.function(text)
        def many(parser):
            @Parser
            def again(rest):
                return [parser.start(rest)]
            return again
        """,
    "a list of rules that is handed down": """
        class Quote:
            def __init__(self, lines):
                self.children = again(lines)
        RULES = [Quote]
        def again(lines):
            return middle(lines, RULES)
        def middle(lines, rules):
            return start(lines, rules)
        def start(lines, rules):
            return [rule(lines[1:]) for rule in rules]
        """,
}


@pytest.mark.parametrize("source", FOUND.values(), ids=FOUND)
def test_registries_and_factories(source):
    assert recursive(source) >= {"start", "again"}


def test_a_scope_chain_through_missing():
    source = """
        class Env(dict):
            def __init__(self, outer: "Env | None"): self.outer = outer
            def __missing__(self, key): return self.outer[key]
    """
    assert recursive(source) == {"__missing__"}
    assert not recursive(source.replace(': "Env | None"', ""))
