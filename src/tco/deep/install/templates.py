"""The depth check, as Python source. Its strings stand for constants, and `raise "body"` for the function's own code.

A deep call moves its arguments to a copy of the function, which runs on a loan. This frame then only waits.
"""

from __future__ import annotations

from functools import cache
from textwrap import indent
from types import CodeType

from tco.deep.check.state import BYTE, C_BYTE, C_TOP, FEWEST_C_CALLS, NO_THREAD

# The first test serves a program with one thread, and the second any thread.
_QUICK = f'"band".newer_thread == {NO_THREAD!r} and "band".counter == "band".usual'
_FULL = f'"band".holds["thread".state[{BYTE}]]'
if C_BYTE is not None:
    _USUAL_C_BYTES = (chr(max((C_TOP >> 8) - less, FEWEST_C_CALLS) % 256) for less in (0, 1))
    _QUICK += " and ({})".format(" or ".join(f'"band".c_counter == {each!r}' for each in _USUAL_C_BYTES))
    _FULL += f' and "thread".state[{C_BYTE}] >= {FEWEST_C_CALLS}'

_CHECK = """\
"docstring"
while True:
    try:
        if not ({quick} or {full}) and "guard".is_deep():
            break
    except "RecursionError":
        pass
{body}
{deep}
"""

_CALL = 'return "guard".deep.call({moved})\n'

_TIDIED = """\
try:
{code}
except:
    "guard".drop_own_entry()
    raise
"""

# `yield from` would not do: it turns a GeneratorExit into `close`, and loses what the copy does about it.
_RELAY = """\
for relay in "guard".deep.relay({deep}, {moved}):
    if relay.finished:
        return relay.take()
    try:
        relay.send((yield relay.take()))
    except:
        relay.throw()
"""


@cache
def prologue_template(resumable: bool) -> CodeType:
    """`"moved"` stands for each cell of the closure and each argument. The star has the list built item by item."""
    moved = '[lambda: 0, *(), "moved"]'
    deep = _tidied(_RELAY.format(deep=True, moved=moved)) if resumable else _CALL.format(moved=moved)
    return _compiled('raise "body"', deep, "", "")


@cache
def stand_in_template(resumable: bool, arity: int, free: int) -> CodeType:
    """A whole function, which calls a copy in place of the body."""
    names = [f"p{number}" for number in range(arity)]
    closure = "".join(f"free{number:06}," for number in range(free))
    site = f"lambda: ({closure})"
    moved = f"[{site}, {','.join(names)}]" + "".join(f", ({name} := None)" for name in names)
    passed = ",".join(f"({name}, {name} := None)[0]" for name in names)
    if resumable:
        deep, shallow = (_RELAY.format(deep=each, moved=moved) for each in (True, False))
    else:
        deep, shallow = _CALL.format(moved=moved), f'return "guard".copy({site})({passed})'
    return _compiled(_tidied(shallow), _tidied(deep), ",".join(names), closure)


def _compiled(body: str, deep: str, parameters: str, closure: str) -> CodeType:
    source = _CHECK.format(quick=_QUICK, full=_FULL, body=indent(body, " " * 4), deep=deep)
    code = compile(f"def outer({closure}):\n def template({parameters}):\n{indent(source, '  ')}", __file__, "exec")
    for _ in range(2):
        code = next(each for each in code.co_consts if type(each) is CodeType)
    return code


def _tidied(code: str) -> str:
    return _TIDIED.format(code=indent(code, " " * 4))
