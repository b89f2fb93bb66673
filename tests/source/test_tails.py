"""Verdicts of the source analysis. In each case, the call of `f` is the one judged."""

import ast
import textwrap

import pytest

from tco.analysis.syntax_calls import tail_calls


def verdict(body, head="def g(n):"):
    function = ast.parse(f"{head}\n{textwrap.indent(body, ' ')}").body[0]
    [call] = [call for call in tail_calls(function).values() if str(call.callee) == "f"]
    return call


@pytest.mark.parametrize(
    "body",
    [
        "return f()",
        "return f() if n else 0",
        "return 0 if n else f()",
        "return n and (n or f())",
        "for x in n:\n while x:\n  if x:\n   return f()",
        "match n:\n case 1:\n  return f()\nn()",
        "try:\n n()\nexcept E:\n pass\nelse:\n return f()",
        "with n:\n pass\nreturn f()",
        "yield\nreturn f()",
        "x = f()\nreturn x",
        "if n:\n x: int = n and f()\nelse:\n x = 0\nreturn x",
        "for y in n:\n x = f()\n break\nreturn x",
        "def h(x):\n return x\nx = f()\nreturn x",
    ],
)
def test_returned(body):
    call = verdict(body)
    assert (call.tail, call.dropped, call.delegated) == (True, False, False)


@pytest.mark.parametrize(
    "body",
    [
        "f()",
        "f()\nreturn\nn()",
        "if n:\n f()\n return None\nn()",
        "f()\npass\n...\nglobal x\ny: int",
        "n and f()",
        "f() if n else 0",
        "for x in n:\n f()\n break\nelse:\n n()",
        "while n:\n n()\nelse:\n f()",
        "for x in n:\n for y in x:\n  pass\n else:\n  f()\n  break",
        "if n:\n f()\nelse:\n n()\nif 0:\n n()",
    ],
)
def test_dropped(body):
    call = verdict(body)
    assert (call.tail, call.dropped) == (True, True)


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("return 1 + f()", "TCO001", "`+`"),
        ("return not f()", "TCO001", "`not`"),
        ("return f() or n", "TCO001", "`or`"),
        ("return n(x=f())", "TCO001", "another call"),
        ("return f().x", "TCO001", "`.x`"),
        ("return 1 if f() else 0", "TCO001", "a condition"),
        ("x = f()\nreturn n", "TCO001", "an assignment"),
        ("x = f()\nreturn x\nlambda: x", "TCO001", "an assignment"),
        ("global x\nx = f()\nreturn x", "TCO001", "an assignment"),
        ("x = f()\ntry:\n return x\nfinally:\n n()", "TCO001", "an assignment"),
        ("with n:\n x = f()\nreturn x", "TCO001", "an assignment"),
        ("x = y = f()\nreturn x", "TCO001", "an assignment"),
        ("n *= f()", "TCO001", "`*=`"),
        ("return [f() for x in n]", "TCO001", "a comprehension"),
        ("return (f() for x in n)", "TCO001", "a generator expression"),
        ("return lambda x=f(): x", "TCO001", "a definition"),
        ("with n:\n return -f()", "TCO001", "`-`"),
        ("try:\n return f()\nexcept E:\n pass", "TCO002", "try"),
        ("try:\n pass\nexcept E:\n pass\nelse:\n return f()\nfinally:\n n()", "TCO002", "try"),
        ("try:\n n()\nexcept E:\n return f()\nfinally:\n n()", "TCO002", "try"),
        ("with n:\n return f()", "TCO003", "with"),
        ("try:\n n()\nexcept E:\n return f()", "TCO004", "exception"),
        ("try:\n n()\nexcept* E:\n f()", "TCO004", "exception"),
        ("try:\n n()\nfinally:\n f()", "TCO004", "exception"),
        ("f()\nreturn 0", "TCO005", "more code"),
        ("for x in n:\n f()", "TCO005", "more code"),
        ("while n:\n f()\n continue", "TCO005", "more code"),
        ("for x in n:\n for y in x:\n  f()\n  break", "TCO005", "more code"),
        ("class C:\n f()", "TCO007", "function"),
    ],
)
def test_obstacle(body, code, words):
    call = verdict(body)
    assert (call.obstacle.code, call.dropped) == (code, False)
    assert words in call.obstacle.cause


@pytest.mark.parametrize(
    ("head", "body", "expected"),
    [
        ("async def g(n):", "return await f()", (True, False, True)),
        ("async def g(n):", "await f()", (True, True, True)),
        ("async def g(n):", "return f()", (True, False, False)),
        ("async def g(n):", "return await (await f())", (False, False, True)),
        ("async def g(n):", "return 1 + await f()", (False, False, True)),
        ("async def g(n):", "yield\nawait f()", (False, False, True)),
        ("async def g(n):", "def h():\n yield\nawait f()", (True, True, True)),
        ("def g(n):", "return (yield from f())", (True, False, True)),
        ("def g(n):", "yield from f()", (True, True, True)),
        ("def g(n):", "yield f()", (False, False, False)),
    ],
)
def test_delegation(head, body, expected):
    call = verdict(body, head)
    assert (call.tail, call.dropped, call.delegated) == expected


def test_nested_bodies_are_left_to_themselves():
    function = ast.parse("def g():\n def h():\n  a()\n return b(lambda: c())").body[0]
    assert [str(call.callee) for call in tail_calls(function).values()] == ["b"]


def test_depth_uses_no_stack():
    assert verdict("if n:\n pass\n" + "elif n:\n pass\n" * 1500 + "else:\n f()").tail
    assert not verdict("return f()" + " + n" * 1500).tail
