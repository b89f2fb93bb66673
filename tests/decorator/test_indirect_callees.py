"""Chains that pass through something other than a decorated function."""

import traceback

import pytest
from support import DEEP

PROGRAMS = {
    "closures that forward": """
def then(following):
    return lambda n: following(n)
@tco
def loop(n):
    return body[0](n - 1) if n else end()
body = [loop]
for _ in range(60):
    body[0] = then(body[0])
main = loop
""",
    "a closure that comes after another callee": """
def make():
    def spin(n):
        return spin(n - 1) if n % 2000 else loop(n, spin)
    return spin
@tco
def loop(n, following):
    return following(n - 1) if n else end()
def main(n):
    loop(1, abs)
    return loop(n, make())
""",
    "stacked wrappers": """
def wrap(function):
    def wrapper(*arguments):
        return function(*arguments)
    return wrapper
@wrap
@wrap
@tco
def main(n):
    return main(n - 1) if n else end()
""",
    "an undecorated handler": """
@functools.singledispatch
def visit(node):
    return visit(node[0])
@visit.register
@tco
def main(n: int):
    return visit((n - 1,)) if n else end()
""",
    "a subclass of partial": """
class Bound(functools.partial):
    pass
@tco
def main(n, step=1):
    return Bound(main, step=step)(n - step) if n else end()
""",
    "partialmethod": """
@tco
class Counter:
    def count(self, step, n):
        return self.by_one(n - step) if n else end()
    by_one = functools.partialmethod(count, 1)
main = Counter().by_one
""",
    **{
        f"__call__ under {wrapper}": f"""
class Handler:
    @{wrapper}
    @tco
    def __call__({receiver}n):
        return main(n - 1) if n else end()
main = Handler()
"""
        for wrapper, receiver in [
            ("staticmethod", ""),
            ("classmethod", "cls, "),
            ("functools.singledispatchmethod", "self, "),
        ]
    },
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_the_chain_runs_deep_and_leaves_a_short_traceback(load, program):
    module = load("import functools\nfrom tco import tco\ndef end():\n    raise KeyError\n" + program)
    with pytest.raises(KeyError) as caught:
        module.main(min(DEEP, 5000))
    assert len(traceback.extract_tb(caught.tb)) <= 40
