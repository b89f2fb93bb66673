"""Arguments bind as Python binds them, whichever way the call runs."""

import collections
import itertools

import pytest
from support import DEEP

from tco import tco

SIGNATURES = {
    "": "",
    "a, b": "a, b",
    "a, b=20": "a, b",
    "a, /, b=20, *, c=30": "a, b, c",
    "*, a, b=20": "a, b",
    "a, *rest": "a, rest",
    "a, **options": "a, options",
    "a, /, **options": "a, options",
    "*rest, **options": "rest, options",
    "a=10, *rest, c=30, **options": "a, rest, c, options",
}
ARGUMENTS = [
    *("", "1", "1, 2", "1, 2, 3", "a=1", "b=2, a=1", "1, b=2", "1, a=2", "1, c=3, z=4"),
    *("*()", "*(1,)", "*[1, 2]", "*iter([1, 2])", "1, *[2, 3]", "*Backwards((1, 2))", "*7", "*(1,), b=2"),
    *("**{}", "1, **{}", "1, 2, **{}", "**{'a': 1}", "1, **{'a': 2}", "*(1,), **{'z': 2}", "1, **{3: 4}", "1, **7"),
]
HEADER = """
class Backwards(tuple):
    def __iter__(self):
        return reversed(self)
"""
SHAPES = {
    "function": "@tco\ndef go({signature}):\n if next(turns): return go({arguments})\n return ({names})\n",
    "table": "@tco\ndef go({signature}):\n if next(turns): return [go][0]({arguments})\n return ({names})\n",
    "method": "class C:\n @tco\n def go(self, {signature}):\n  if next(turns): return self.go({arguments})\n"
    "  return ({names})\ngo = C().go\n",
}


def outcome(module, signature):
    module.turns = iter([True, True, False])
    arguments = {"": [], "*, a, b=20": []}.get(signature, [0, 0] if signature == "a, b" else [0])
    try:
        return module.go(*arguments, **{"a": 0} if signature.startswith("*,") else {})
    except TypeError as error:
        return str(error).replace(module.__name__, "")


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("signature", SIGNATURES)
def test_binding_and_its_errors(load, shape, signature):
    for number, arguments in enumerate(ARGUMENTS):
        source = HEADER + shape.format(signature=signature, names=SIGNATURES[signature], arguments=arguments)
        plain = load(f"tco = lambda function: function{source}", f"plain{number}")
        decorated = load(f"from tco import tco{source}", f"decorated{number}")
        assert outcome(decorated, signature) == outcome(plain, signature), arguments


def test_star_calls_use_no_stack():
    @tco
    def go(n, *rest, **options):
        if n == 0:
            return rest, options
        if n % 3 == 0:
            return go(*(n - 1, *rest), **options)
        return go(*iter([n - 1, *rest]), **options) if n % 3 == 1 else go(n - 1, *rest, **{**options, "last": n})

    assert go(DEEP, "a", "b", first=1) == (("a", "b"), {"first": 1, "last": 2})


def test_keywords_are_evaluated_in_written_order():
    source = itertools.count()

    @tco
    def go(n, a=None, b=None):
        return (a, b) if n == 0 else go(b=next(source), a=next(source), n=n - 1)

    assert go(DEEP) == (2 * DEEP - 1, 2 * DEEP - 2)


@pytest.mark.parametrize("forwarded", [False, True])
def test_each_call_has_its_own_kwargs(forwarded):
    seen = collections.deque(maxlen=2)

    @tco
    def go(n, **options):
        seen.append(options)
        options["last"] = n
        if n == 0:
            return list(seen)
        return go(n - 1, **options) if forwarded else go(n - 1)

    assert go(DEEP) == [{"last": 1}, {"last": 0}]


def test_defaults_are_read_at_each_call():
    def change(n):
        if n == 0:
            go.__defaults__, go.__kwdefaults__["tag"] = ("new", "newer"), "newest"
        return n

    @tco
    def go(n, first="old", second="old", *, tag="old"):
        return (first, second, tag) if n == 0 else go(change(n - 1))

    assert go(DEEP) == ("new", "newer", "newest")


@pytest.mark.parametrize("attribute, value", [("__defaults__", None), ("__defaults__", (1,)), ("__kwdefaults__", {})])
def test_a_default_that_was_taken_away_is_missing(attribute, value):
    @tco
    def go(n, first=0, second=0, *, tag=0):
        if n == 0:
            setattr(go, attribute, value)
        return go(n - 1)

    with pytest.raises(TypeError, match=r"go\(\) missing \d required") as caught:
        go(DEEP)
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    "ending",
    [
        "return go((m := n) - 1, total + m)",
        "return go((m := n) - 1, m)",
        "return go(n - (m := 1), total + m)",
        "return go(m := n - 1, total + m)",
        "return go((m := n if True else 0) - 1, total + m)",
        "return go(n - 1, (m := total if True else 0))",
        "return (callee := go)(n - 1, callee is go)",
        "for _ in 'a': return (callee := go)(n - 1, callee is go)",
    ],
)
def test_an_assignment_expression_in_a_call(load, ending):
    source = f"""
        def go(n, total):
            if n == 0:
                return total
            {ending}
        """
    module = load(source)
    expected = [module.go(n, 0) for n in (1, 5, 30, 500)]
    module.go = tco(module.go)
    assert [module.go(n, 0) for n in (1, 5, 30, 500)] == expected
    module.go(DEEP, 0)
