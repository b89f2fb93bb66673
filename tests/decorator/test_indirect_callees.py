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
    "partners that loop among themselves": """
class Lexer:
    @tco
    def start(self, n):
        return self.state(n) if n else end()
    def state(self, n):
        return getattr(self, "on_letter" if n % 2500 != 1 else "on_space")(n)
    def on_letter(self, n):
        return self.state(n - 1)
    def on_space(self, n):
        return self.start(n - 1)
main = Lexer().start
""",
    "an undecorated cycle that it only leads to": """
@tco
def main(n):
    return ping(n)
def ping(n):
    return pong(n - 1) if n else end()
def pong(n):
    return ping(n)
""",
    "a global that is rebound to a function that loops": """
@tco
def go(n):
    return helper(n)
def helper(n):
    return n
def spin(n):
    return spin(n - 1) if n else end()
def main(n):
    [go(1) for _ in range(50)]
    globals()["helper"] = spin
    return go(n)
""",
    "a partner's global that is rebound so": """
@tco
def go(n):
    return helper(n)
def helper(n):
    return last(n)
def last(n):
    return n
def spin(n):
    return spin(n - 1) if n else end()
def main(n):
    [go(1) for _ in range(50)]
    globals()["last"] = spin
    return go(n)
""",
    "an attribute that hides a method": """
class Machine:
    def step(self, n):
        return n
    @tco
    def run(self, n):
        return self.step(n)
def spin(n):
    return spin(n - 1) if n else end()
def main(n):
    machine = Machine()
    [machine.run(1) for _ in range(50)]
    machine.step = spin
    return machine.run(n)
""",
    "a function in a namespace, under a method's name": """
import types
class Other:
    def step(self, n):
        return n
def spin(holder, n):
    return holder.step(holder, n - 1) if n else end()
@tco
def run(holder, n):
    return holder.step(holder, n)
def main(n):
    return run(types.SimpleNamespace(step=spin), n)
""",
    "a named result": """
@tco
def main(n):
    if n:
        result = other(n - 1)
    else:
        result = end()
    return result
def other(n):
    result: int = main(n)
    return result
""",
    "a partial with keywords": """
@tco
def main(n, a=0, *, step=2, more=0):
    return functools.partial(main, step=1, more=1)(n - step, more=2) if n > 0 else end()
""",
    "a partial that is given stars": """
@tco
def go(a, b, n, **options):
    return functools.partial(go, a, b, tag=1)(*[n - 1], **options) if n else end()
main = functools.partial(go, 1, 2)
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


def plain_message(callee):
    with pytest.raises(TypeError) as caught:
        callee(*0)
    return str(caught.value)


@pytest.mark.parametrize(
    "callee", ["Machine()", "Static()", "Machine().__call__", "partial(step, None)", "partial(Machine())"]
)
@pytest.mark.parametrize("calls", [3, 30, 100])
def test_a_wrong_star_call_names_the_callee_as_python_does(load, callee, calls):
    module = load(
        f"""
        from functools import partial
        from tco import tco

        @tco
        def step(self, n):
            return machine(*([n - 1] if n else n))

        class Machine:
            __call__ = step

        class Static:
            @staticmethod
            @tco
            def __call__(n):
                return step(None, n)

        machine = {callee}
        """
    )
    with pytest.raises(TypeError) as caught:
        module.step(None, calls)
    assert str(caught.value) == plain_message(module.machine)
