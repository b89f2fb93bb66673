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
from tco.assembler.codec import decode
from tco.assembler.flow import Flow
from tco.assembler.instructions import Writer
from tco.assembler.verify import assemble


def route_calls(code: CodeType, route: Callable[[Any], Any]) -> CodeType:
    """Nested code is left as it is."""
    flow = Flow(decode(code))
    calls = {found.instruction for found in find(code, flow)}
    if not calls:
        return code
    instructions = []
    for each in flow.instructions:
        write = Writer(each)
        if each in calls:
            depth = versions.takes_and_leaves(each)[0] - versions.NULL_UNDER_CALLEE
            versions.start_call(write, route)
            write("COPY", depth + 2)
            write.call(1)
            write("SWAP", depth + 1)
            write("POP_TOP")
        if versions.loads_method(each):
            write.place(versions.as_attribute_load(each), *versions.pair_with_null(each))
        else:
            write.place(each)
        instructions += write.instructions
    return assemble(instructions, code)[0]
