"""`# tco: tail`: `check` fails where a call with this comment isn't eliminated."""

import json

import pytest

HEAD = "import functools\nfrom tco import stacksafe, tco\n"
EVALUATE = "@stacksafe\n@tco\ndef evaluate(n):\n    if n < 2:\n        return 1 + evaluate(0)\n    "
APPLY = "return apply(n)  # tco: tail\ndef apply(n):\n    "

CASES = {
    "a self call": (EVALUATE + "return evaluate(n - 1)  # tco: tail", []),
    "arguments and conditions": (EVALUATE + "return evaluate(evaluate(1)) if evaluate(0) else 0  # tco: tail", []),
    "the first line": (EVALUATE + "return evaluate(  # tco: tail\n  abs(n))", []),
    "the last line, among other comments": (EVALUATE + "return evaluate(\n  n\n)  # noqa  #tco:tail why", []),
    "a partner": (EVALUATE + APPLY + "return evaluate(n - 1)  # tco: tail", []),
    "a callee that may be a primitive": (
        EVALUATE + "return TABLE[n](n)  # tco: tail\nTABLE = [evaluate, lambda n: n]",
        [],
    ),
    "a named result": (EVALUATE + "result = evaluate(n - 1)  # tco: tail\n    return result", []),
    "a loop that it leads to": (EVALUATE + APPLY + "return n and apply(n - 1)  # tco: tail", []),
    "an unknown callee": (EVALUATE + "return n.then(n)  # tco: tail", [("n.then", "TCO009")]),
    "an unknown import": ("from far import go\n" + EVALUATE + "return go(n)  # tco: tail", [("go", "TCO009")]),
    "an unknown callee that is accepted": (EVALUATE + "return n(n)  # tco: tail  # tco: ignore[TCO009]", []),
    "its position still counts": (EVALUATE + "return -n(n)  # tco: tail  # tco: ignore[TCO009]", [("n", "TCO001")]),
    "a table of plain helpers": (EVALUATE + "return T[n](n)  # tco: tail\nT = [lambda n: n]", [("T[n]", "TCO009")]),
    "a table of decorated helpers": (EVALUATE + "return T[n](n)  # tco: tail\nT = [tco(lambda n: n())]", []),
    "a method of a node": (
        EVALUATE + "return n.run()  # tco: tail\nclass If:\n def run(self): return evaluate(self.then)  # tco: tail",
        [],
    ),
    "a parameter that leads back through a wrapper": (
        "@tco\ndef call(f): return f()  # tco: tail\n@functools.cache\ndef g(): return call(g)  # tco: ignore",
        [("f", "TCO008")],
    ),
    "a continuation": (
        "@tco\ndef f(n, k):\n if n: return f(n - 1, lambda v: k(n * v))  # tco: tail\n return k(1)  # tco: tail",
        [],
    ),
    "a lambda": ("loop = tco(lambda n: loop(n))  # tco: tail", []),
    "a string is no comment": (EVALUATE + "return evaluate(n - 1) if n else '# tco: tail'", []),
    "a result that is used": (EVALUATE + "return -evaluate(n - 1)  # tco: tail", [("evaluate", "TCO001")]),
    "a conversion": (EVALUATE + "return int(evaluate(n - 1))  # tco: tail", [("int", "TCO009")]),
    "a method of the result": (
        EVALUATE + "return evaluate(n - 1).strip()  # tco: tail",
        [("evaluate(n - 1).strip", "TCO009")],
    ),
    "a method around it": (EVALUATE + "return ''.join(evaluate(n - 1))  # tco: tail", [("''.join", "TCO009")]),
    "an import around it": (
        "from numpy import array\n" + EVALUATE + "return array(evaluate(n - 1))  # tco: tail",
        [("array", "TCO009")],
    ),
    "an unknown callee around it": (EVALUATE + "return n(evaluate(0))  # tco: tail", [("n", "TCO009")]),
    "a base case that calls": (EVALUATE + "return evaluate(n - 1) if n else abs(n)  # tco: tail", []),
    "an alternative": (EVALUATE + "return evaluate(0) or evaluate(n - 1)  # tco: tail", []),
    "lost beside an unknown callee": (
        EVALUATE + "return -evaluate(n - 1) if n else n.then()  # tco: tail",
        [("evaluate", "TCO001")],
    ),
    "lost in one branch": (
        EVALUATE + "return evaluate(n - 1) if n else -evaluate(1)  # tco: tail",
        [("evaluate", "TCO001")],
    ),
    "prose": (EVALUATE + "n -= 1  # See `# tco: tail`.\n    return evaluate(n)", []),
    "commented out": (EVALUATE + "# return evaluate(n)  # tco: tail\n    return evaluate(n)", []),
    "inside try": (EVALUATE + "try: return evaluate(n)  # tco: tail\n    finally: pass", [("evaluate", "TCO002")]),
    "a partner that is lost": (EVALUATE + APPLY + "return [evaluate(n - 1)]", [("apply", "TCO009")]),
    "a cache": ("@functools.cache\n" + EVALUATE + "return evaluate(n)  # tco: tail", [("evaluate", "TCO008")]),
    "no @tco": (EVALUATE.replace("@tco\n", "") + "return evaluate(n)  # tco: tail", [("evaluate", "TCO009")]),
    "no @tco and an unknown callee": ("def run(k):\n return k()  # tco: tail", [("k", "TCO009")]),
    "a plain helper": (EVALUATE + APPLY + "return n", [("apply", "TCO009")]),
    "an argument's line": (EVALUATE + "return evaluate(\n abs(n)  # tco: tail\n)", [("abs", "TCO001")]),
    "no call": (EVALUATE + "return n  # tco: tail", [("", "TCO011")]),
    "a line of its own": (EVALUATE + "# tco: tail\n    return evaluate(n)", [("", "TCO011")]),
}


@pytest.mark.parametrize(("source", "expected"), CASES.values(), ids=CASES)
def test_markers(run, source, expected):
    result = run("check", "--format=json", "a.py", files={"a.py": HEAD + source})
    found = [(call["callee"], call["code"]) for call in json.loads(result.out)["calls"]]
    assert (result.status, found) == (bool(expected), expected)


def test_a_failure_gives_the_reason_and_the_fix(run):
    shown = run("check", "a.py", files={"a.py": "def f(n):\n    return f(n)  # tco: tail\né = 'é'  # tco: tail\n"}).out
    assert (
        "a.py:2:12: TCO009 `f` in `f` is a tail call that still uses stack (self recursion, marked `tco: tail`)"
        in shown
    )
    assert "= fix: put @tco on the caller" in shown
    assert "a.py:3:10: TCO011 `# tco: tail` marks nothing" in shown
    assert "stacksafe" not in run("check", "b.py", files={"b.py": "def f(): return -f()  # tco: tail"}).out
    assert '"ruleId": "TCO011"' in run("check", "--format=sarif", "a.py").out


MISTYPED = [
    *["# tco: tial", "#tco:tailcall", "# tco: tail-call", "# tco: Tail", "# tco : tail", "# TCO: tail", "# tco tail"],
    *["# tco-tail", "# noqa tco: tail", "# tco: ignored", "# TCO: ignore[TCO001]", "# tco: ingore - shallow"],
]


@pytest.mark.parametrize("comment", MISTYPED)
def test_a_mistyped_comment_is_named(run, comment):
    result = run("check", "a.py", files={"a.py": f"print('é')  {comment}  # noqa"})
    assert result.status == 1
    assert "a.py:1:13: TCO011" in result.out
    assert f"`{comment}` is not a known directive" in result.out


@pytest.mark.parametrize("code", ["TC0001", "001", "TCO1", "TCO099", "tco001"])
def test_an_unknown_code_is_named(run, code):
    result = run("check", "a.py", files={"a.py": f"print()  # tco: ignore[TCO001, {code}]"})
    assert result.status == 1
    assert f"`{code}` is not a code" in result.out


PROSE = [
    *["# TCO: the tail call is last", "# See `# tco: tial`.", "# no tco: too slow", "# tco: float = 0.0", "# tco:"],
    *["# tco: total", "# tco: total cost of ownership", "# tco: detail of the cost", "# tco: ignore[always shallow]"],
]


@pytest.mark.parametrize("comment", PROSE)
def test_prose_is_no_mistake(run, comment):
    assert run("check", "a.py", files={"a.py": f"print()  {comment}\n{comment}"}).status == 0


def test_a_sentence_on_a_line_of_its_own_is_no_marker(run):
    assert run("check", "a.py", files={"a.py": "# tco: tail calls are free here"}).status == 0


@pytest.mark.parametrize(
    "comment",
    ["# tco: ignore [always shallow]", "# tco: ignore (shallow)", '# "shallow"# tco: ignore', "# tco: ignore TCO001"],
)
def test_an_ignore_may_have_words_around_it(run, comment):
    source = f"{HEAD}@tco\ndef f(n):\n if n: return -f(n - 1)  {{}}\n return f(n)"
    assert run("check", "a.py", files={"a.py": source.format("")}).status == 1
    assert run("check", "a.py", files={"a.py": source.format(comment)}).status == 0


def test_a_function_without_tco_is_not_said_to_be_off_its_own_cycle(run):
    source = "class A:\n def f(s): return s.f()\n def g(s): return s.h()\n def h(s): return s.g()"
    calls = json.loads(run("check", "--unprotected", "--format=json", "a.py", files={"a.py": source}).out)["calls"]
    assert [call["reason"] for call in calls] == ["`A.f` is not under @tco", *["the caller is not under @tco"] * 2]


def test_the_fix_for_tco_above_register(run):
    source = "@functools.singledispatch\ndef f(x): ...\n@tco\n@f.register\ndef _(x: list): return f(x[0])  # tco: tail"
    assert "put @tco directly on the `def`" in run("check", "a.py", files={"a.py": HEAD + source}).out


def test_a_stray_marker_is_placed_in_its_function(run):
    source = "# tco: tail\ndef f():\n def g():\n  pass  # tco: tail\n pass  # tco: tail\n# tco: tail"
    calls = json.loads(run("check", "--format=json", "a.py", files={"a.py": source}).out)["calls"]
    assert [call["function"] for call in calls] == ["<module>", "f.<locals>.g", "f", "<module>"]
