"""The commands' verdicts hold against what really happens, on generated programs.

Each program is a ring of functions, and every call on it runs, so the verdict must be right both ways.
"""

import json
import random

import pytest
from support import DEEP

from tco.cli import main

HEAD = """\
import functools
from tco import stacksafe, tco
def apply(function, n):
    return function(n)
def listed(function, n):
    return [function(n)][0]
"""

# How function {i} is defined, and how it is called.
CALLEES = {
    "function": ("{decorator}\ndef f{i}(n):\n{body}", "f{i}(n - 1)"),
    "alias": ("{decorator}\ndef f{i}(n):\n{body}\nalias{i} = f{i}", "alias{i}(n - 1)"),
    "method": ("class C{i}:\n {decorator}\n def m{i}(self, n):\n{body}\no{i} = C{i}()", "o{i}.m{i}(n - 1)"),
    "static": ("class C{i}:\n @staticmethod\n {decorator}\n def m{i}(n):\n{body}", "C{i}.m{i}(n - 1)"),
    "constructor": ("class C{i}:\n {decorator}\n def __new__(cls, n):\n{body}", "C{i}(n - 1)"),
    "cached": ("@functools.cache\n{decorator}\ndef f{i}(n):\n{body}", "f{i}(n - 1)"),
    "mapped": ("{decorator}\ndef f{i}(n):\n{body}", "next(map(f{i}, [n - 1]))"),
    "applied": ("{decorator}\ndef f{i}(n):\n{body}", "apply(f{i}, n - 1)"),
    "listed": ("{decorator}\ndef f{i}(n):\n{body}", "listed(lambda k: f{i}(k), n - 1)"),
    "table": ("{decorator}\ndef f{i}(n):\n{body}\nT{i} = {{0: f{i}}}", "T{i}[0](n - 1)"),
    "any object": ("class C{i}:\n {decorator}\n def m{i}(self, n):\n{body}\nL{i} = [C{i}()]", "L{i}[0].m{i}(n - 1)"),
    "getattr": (
        "class C{i}:\n {decorator}\n def m{i}(self, n):\n{body}\no{i} = C{i}()",
        "getattr(o{i}, 'm' + str({i}))(n - 1)",
    ),
    "instance": ("class C{i}:\n {decorator}\n def __call__(self, n):\n{body}\no{i} = C{i}()", "o{i}(n - 1)"),
    "partial": ("{decorator}\ndef f{i}(x, n):\n{body}\np{i} = functools.partial(f{i}, 0)", "p{i}(n - 1)"),
    "singledispatch": (
        "@functools.singledispatch\ndef f{i}(n): ...\n@f{i}.register(int)\n{decorator}\ndef _(n):\n{body}",
        "f{i}(n - 1)",
    ),
}
TAILS = ["return {}", "return n and {}", "return {} if n else 0", "{}", "if n: return {}"]
NOT_TAILS = ["return [{}]", "x = {}; return x", "{}; return 1", "try: return {}\n  finally: pass"]


def program(seed):
    choose = random.Random(seed)
    ring = [choose.choice(list(CALLEES.values())) for _ in range(choose.randint(1, 3))]
    parts = [HEAD]
    for i, (definition, _) in enumerate(ring):
        following = (i + 1) % len(ring)
        statement = choose.choice(TAILS if choose.random() < 0.9 else NOT_TAILS)
        body = "  if n <= 0: return 0\n  " + statement.format(ring[following][1].format(i=following))
        decorator = choose.choices(["@tco", "", "@stacksafe"], [12, 7, 1])[0]
        parts.append(definition.format(i=i, decorator=decorator, body=body).replace("\n\n", "\n"))
    return "\n".join([*parts, f"def start(n):\n  return {ring[0][1].format(i=0)}\n"])


def overflows(source, path):
    namespace = {"__name__": "generated"}
    exec(compile(source, path, "exec"), namespace)
    try:
        namespace["start"](DEEP)
    except RecursionError:
        return True
    return False


@pytest.mark.filterwarnings("ignore::tco.TailCallWarning")
@pytest.mark.parametrize("seed", range(300))
def test_a_generated_ring(seed, tmp_path, capsys):
    source, path = program(seed), tmp_path / "ring.py"
    path.write_text(source)

    def output(*words):
        main([*words, str(path)])
        return capsys.readouterr().out

    [cycle] = json.loads(output("report", "--format=json"))["cycles"][-1:]
    objections = json.loads(output("check", "--unprotected", "--possible", "--format=json"))["calls"]
    really = overflows(source, str(path))
    assert (cycle["outcome"] not in ("constant", "stacksafe")) == really, source
    assert any(call["code"] != "TCO010" for call in objections) == really, source
    assert not (really and "constant stack under" in output("report")), source
