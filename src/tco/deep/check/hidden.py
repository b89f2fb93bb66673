"""Frames that a program can't see.

CPython takes a frame that has not yet reached its first RESUME instruction to be still under construction. It leaves
such a frame out of `f_back`, `sys._getframe`, tracebacks and line events, and hides its own helper for `__init__` so.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType
from typing import Any, cast

from tco.assembler import versions
from tco.assembler.codec import decode
from tco.assembler.instructions import Handler, Instruction, label
from tco.assembler.verify import assemble
from tco.core.functions import with_code
from tco.core.memo import once
from tco.deep.check.state import Function, unchecked

_AFTER_YIELD_FROM = 2
"""The kind of RESUME that runs no signal handler, whose exception would be lost in a callback from C."""
_TOOLS = 4, 3, 5, 2, 1, 0
"""The identifiers of `sys.monitoring`, starting with those that no kind of tool has a claim on."""


@unchecked
def hidden(function: Function) -> Function:
    """The same function with a hidden frame or, where bytecode can't be written, the function itself."""
    assert isinstance(function, FunctionType)
    try:
        code = once(function.__code__, _without_resume, _without_resume, function.__code__)
    except Exception:  # Besides a refusal: on a new interpreter, anything may be missing.
        return function
    return cast(Function, with_code(function, code, function.__closure__ or ()))


def _without_resume(code: CodeType) -> CodeType:
    instructions = decode(code)
    at = [instruction.op for instruction in instructions].index("RESUME")
    instructions[at:] = with_exits_announced(instructions[at + 1 :], instructions[at])
    return ready_for_tracers(assemble(instructions, code)[0])


def ready_for_tracers(code: CodeType) -> CodeType:
    """Give code its record of monitored events, which it would otherwise get only at a RESUME.

    From 3.15 the interpreter reads that record when an exception passes under a tracer, and crashes if there is none.
    Setting the code's events for any tool makes one.
    """
    if versions.TRACING_NEEDS_A_RECORD:
        monitoring = vars(sys)["monitoring"]
        for tool in _TOOLS:
            try:
                is_borrowed = monitoring.get_tool(tool) is None
                if is_borrowed:
                    monitoring.use_tool_id(tool, "tco")
            except ValueError:  # Another thread has just taken it.
                continue
            try:
                monitoring.set_local_events(tool, code, monitoring.get_local_events(tool, code))
                break
            except ValueError:  # Another thread has just given it up.
                continue
            finally:
                if is_borrowed:
                    monitoring.free_tool_id(tool)
    return code


def with_exits_announced(instructions: list[Instruction], resume: Instruction) -> list[Instruction]:
    """The instructions of a hidden frame, with a RESUME on each way out that a tracer would be told of.

    A profiler or a coverage tool would otherwise see a frame end that never began, and lose its place.
    """
    raising, returning = label(), label()
    for instruction in instructions:
        if instruction.op == "RETURN_VALUE" and versions.TRACES_HIDDEN_RETURNS:
            instruction.op, instruction.arg = "JUMP", returning
        instruction.handler = instruction.handler or Handler(raising, 0, False)
    exits = {raising: "RERAISE"}
    if versions.TRACES_HIDDEN_RETURNS:
        exits[returning] = "RETURN_VALUE"
    for start, end in exits.items():
        instructions = [*instructions, start, resume.becomes("RESUME", _AFTER_YIELD_FROM), resume.becomes(end)]
    return instructions


@cache
@unchecked
def caller(count: int) -> Callable[[Callable[..., Any], list[Any]], Any]:
    """`lambda function, arguments: function(*arguments)`, which empties the list as it calls.

    The callee is then the only owner of its arguments, as it would have been. Unlike `*`, it never uses the C stack.
    """
    source = f"lambda function, arguments: function({'arguments.pop(0),' * count})"
    return hidden(cast(Callable[..., Any], eval(compile(source, __file__, "eval"))))
