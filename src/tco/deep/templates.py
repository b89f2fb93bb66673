"""The depth check, as Python source. Its strings stand for constants, and `raise "body"` for the function's own code.

A deep call moves its arguments to a copy of the function, on a new segment. This frame then only waits.
"""

from __future__ import annotations

from functools import cache
from textwrap import indent
from types import CodeType

_CHECK = """\
"docstring"
for _ in "gauge".ticks:
    break
else:
    while True:
        try:
            for _ in "gauge".own.ticks:
                break
            else:
                if "judge".is_deep() and "guard".should_hop():
                    break
        except "RecursionError":
            pass
{body}
{deep}
"""

_CALL = """\
try:
    return "guard".call({site}, {moved})
except:
    "guard".tidy()
    raise
"""

_CALL_IN_PLACE = """\
try:
    return "guard".copy({site})({passed})
except:
    "guard".tidy()
    raise
"""

# `yield from` would not do: it turns a GeneratorExit into `close`, and loses what the copy does about it.
_RELAY = """\
try:
    for relay in "guard".relay({deep}, {site}, {moved}):
        if relay.finished:
            return relay.take()
        try:
            relay.send((yield relay.take()))
        except:
            relay.throw()
except:
    "guard".tidy()
    raise
"""


@cache
def template(resumable: bool, arity: int, cells: tuple[int, ...], free: int, whole: bool) -> CodeType:
    """`cells` are the numbers of the parameters that are cells. A `whole` one calls a copy in place of the body."""
    names = [f"p{number}" for number in range(arity)]
    closure = "".join(f"free{number:06}," for number in range(free))
    parts = {
        "site": f"lambda: ({closure})",
        "moved": f"[{','.join(names)}]" + "".join(f", ({name} := None)" for name in names),
        "passed": ",".join(f"({name}, {name} := None)[0]" for name in names),
    }
    body = (_RELAY if resumable else _CALL_IN_PLACE).format(deep=False, **parts) if whole else 'raise "body"\n'
    deep = (_RELAY if resumable else _CALL).format(deep=True, **parts)
    source = _CHECK.format(body=indent(body, " " * 8), deep=indent(deep, " " * 4)) + body
    source += f"lambda: ({''.join(f'p{number},' for number in cells)})\n"  # Never reached, but it makes the cells.
    source = f"def outer({closure}):\n def template({','.join(names)}):\n{indent(source, '  ')}"
    code = compile(source, __file__, "exec")
    for _ in range(2):
        code = next(each for each in code.co_consts if type(each) is CodeType)
    return code
