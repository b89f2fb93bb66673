"""Pass the callee of every call through a function, for `original`.

    table[key](n)       =>      route(table[key])(n)

`route` runs after the arguments are evaluated. No variable is added, so the frame looks as it did.
"""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType
from typing import Any

from tco.analysis.bytecode_calls import find
from tco.assembler import versions
from tco.assembler.calls import CallWriter
from tco.assembler.codec import decode
from tco.assembler.flow import Flow
from tco.assembler.instructions import Instruction
from tco.assembler.verify import assemble


def route_calls(code: CodeType, route: Callable[[Any], Any]) -> CodeType:
    """The same code with each callee passed through `route`. Nested code is left as it is."""
    flow = Flow(decode(code))
    calls = {found.instruction for found in find(code, flow)}
    if not calls:
        return code
    instructions: list[Instruction] = []
    for instruction in flow.instructions:
        if instruction in calls:
            write = CallWriter(instruction, len(flow.stacks[instruction]))
            write.apply(route, write.callee)
            write.replace(write.callee)
            instructions += write.instructions
        if versions.loads_method(instruction):
            instructions += versions.as_attribute_load(instruction), *versions.pair_with_null(instruction)
        else:
            instructions.append(instruction)
    routed, _ = assemble(instructions, code)
    return routed
