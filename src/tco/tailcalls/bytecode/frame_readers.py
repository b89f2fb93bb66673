"""Whether a function could see the variables that a rewrite adds to its frame."""

from __future__ import annotations

from tco.analysis.bytecode_calls import Found
from tco.assembler.flow import Value, maker
from tco.core.verdicts import FRAME_READERS, Shape
from tco.tailcalls.bytecode.body import Body

_QUALIFIED_READERS = [f"builtins.{name}" for name in FRAME_READERS]
_FRAME_FINDERS = {"_getframe", "currentframe", "stack"}


def frame_reader(body: Body) -> str | None:
    """The name through which a function could read its own frame, if there is one."""
    harmless = {maker(value) for found in body.found if _is_given_its_subject(body, found) for value in found.pair}
    readers = set(FRAME_READERS) - {body.code.co_qualname}  # An interpreter may have an `eval` of its own.
    for instruction in body.statements:
        if instruction.op == "LOAD_GLOBAL" and instruction.arg in readers and instruction not in harmless:
            return str(instruction.arg)
    if "f_locals" in body.code.co_names and not _FRAME_FINDERS.isdisjoint(body.code.co_names):
        return "f_locals"
    return next((str(found.call.callee) for found in body.found if str(found.call.callee) in _QUALIFIED_READERS), None)


def _is_given_its_subject(body: Body, found: Found) -> bool:
    """Whether a call to `eval`, `exec`, `vars` or `dir` is told what to read, and so leaves the frame alone."""
    shape = found.shape
    if found.call.callee.variable in ("eval", "exec") and shape in (Shape(2), Shape(3)):
        _, _, _source, *namespaces = body.flow.taken(found.instruction)
        return any(_is_never_none(body, value, follow_variables=True) for value in namespaces)
    return found.call.callee.variable in ("vars", "dir") and shape == Shape(1)


def _is_never_none(body: Body, value: Value, follow_variables: bool) -> bool:
    made_by = maker(value)
    if not made_by:
        return False
    if follow_variables and made_by.op.startswith("LOAD_FAST") and made_by.arg not in body.parameters:
        stores = [
            stack for store, stack in body.flow.stacks.items() if store.op == "STORE_FAST" and store.arg == made_by.arg
        ]
        return all(_is_never_none(body, stack[-1], follow_variables=False) for stack in stores)
    makers = [found.instruction for found in body.found if found.call.callee.variable in ("dict", "globals")]
    return made_by.op.startswith("BUILD") or (made_by.op, made_by.arg) == ("LOAD_ATTR", "__dict__") or made_by in makers
