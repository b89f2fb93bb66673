"""The code at the start of a protected function, as Python source.

Its strings stand for constants, and `raise "body"` for the function's own code. A deep call moves its arguments to a
copy of the function, which runs on a loan. This frame then only waits.
"""

from __future__ import annotations

from functools import cache
from types import CodeType
from typing import Any

from tco.deep.check.state import FEWEST_C_BLOCKS, HAS_C_COUNTER

GUARD = "guard"

_BYTES = '"guard".thread.second_bytes'
_SHORTCUT_FOR_ONE_COUNTER = f"""\
if "guard".holds[{_BYTES}[()]]:
    break
"""
_SHORTCUT_FOR_TWO_COUNTERS = f"""\
if {_BYTES} == "guard".last_passed:
    break
if "guard".holds[{_BYTES}[0]] and {_BYTES}[1] >= {FEWEST_C_BLOCKS}:
    "guard".last_passed[:] = {_BYTES}
    break
"""

# The shortcut raises at a thread's first call, and at no other time: it has no step at which a signal is handled.
# `is_deep` raises within a frame or two of the limit, and the call then goes on in place.
_PROLOGUE = """\
while True:
    try:
{shortcut}
    except:
        pass
    try:
        if not "guard".is_deep():
            break
    except "RecursionError":
        break
{deep}
    return
raise "body"
"""

_CALL = 'return "guard".call({moved})'

_TIDIED = """\
try:
{code}
except:
    "guard".drop_own_entry()
    raise
"""

# `yield from` on the copy would not do: it turns a GeneratorExit into `close`, and loses what the copy does about it.
_RELAY = """\
for relay in "guard".relay({is_deep}, {moved}):
    if relay.finished:
        return relay.take()
    try:
        relay.send({pause})
    except:
        relay.throw()
"""
_PAUSE = "(yield relay.take())"
_PAUSE_LIKE_THE_COPY = f"(yield from relay.shown_delegate()) if relay.is_delegating else {_PAUSE}"
"""This `yield from` never resumes its operand: the prologue has it yield `relay.take()`, once."""


@cache
def prologue_template(resumable: bool) -> CodeType:
    """The check, and the deep call. `"moved"` stands for each cell of the closure and each argument."""
    moved = '[lambda: 0, *(), "moved"]'  # The star has the list built item by item.
    if resumable:
        deep = tidied(_RELAY.format(is_deep=True, moved=moved, pause=_PAUSE_LIKE_THE_COPY))
    else:
        deep = _CALL.format(moved=moved)
    shortcut = _SHORTCUT_FOR_TWO_COUNTERS if HAS_C_COUNTER else _SHORTCUT_FOR_ONE_COUNTER
    return compiled(_PROLOGUE.format(shortcut=indented(shortcut, 2), deep=indented(deep)))


def filled(constants: tuple[Any, ...], guard: object) -> list[Any]:
    """A template's constants, with each string replaced by what it stands for."""
    meanings = {GUARD: guard, "RecursionError": RecursionError}
    return [meanings.get(constant, constant) if type(constant) is str else constant for constant in constants]


def deep_call(moved: str) -> str:
    return tidied(_CALL.format(moved=moved))


def relayed_call(moved: str, is_deep: bool) -> str:
    return tidied(_RELAY.format(is_deep=is_deep, moved=moved, pause=_PAUSE))


def tidied(source: str) -> str:
    """The same code, leaving no entry in a traceback."""
    return _TIDIED.format(code=indented(source))


def indented(source: str, levels: int = 1) -> str:
    return "\n".join("    " * levels + line for line in source.splitlines())


def compiled(body: str, parameters: str = "", closure: str = "") -> CodeType:
    """The code of a function with that body, those parameters and those free variables."""
    code = compile(f"def outer({closure}):\n def template({parameters}):\n{indented(body)}", __file__, "exec")
    for _ in range(2):
        code = next(constant for constant in code.co_consts if type(constant) is CodeType)
    return code
