"""Bind a call with `*` or `**` in line, where a tuple fills the named parameters and any keywords go to `**kwargs`.

The call's operands are the positional arguments, and then a new dict of keywords, a NULL, or nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType

from tco.assembler import versions
from tco.assembler.instructions import Instruction
from tco.core.binding import parameters
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.tailcalls.bytecode.operands import SPARE, CallWriter


def check_stars(write: CallWriter, code: CodeType, bound: bool, otherwise: Instruction) -> None:
    """Jump unless the arguments fit in that way. Raises TypeError for a keyword that is no string."""

    def apply(function: object, depth: int) -> None:
        versions.start_call(write, function)
        write("COPY", depth + 2)
        write.call(1)

    def require_length(depth: int, comparison: str, length: int) -> None:
        apply(len, depth)
        write("LOAD_CONST", length)
        write(*versions.operator(f"a {comparison} b"))
        write("POP_JUMP_IF_FALSE", otherwise)

    apply(type, write.operands)
    write.jump_if_is(tuple, False, otherwise)
    if code.co_argcount > bound or not code.co_flags & CO_VARARGS:
        require_length(write.operands, ">=" if code.co_flags & CO_VARARGS else "==", code.co_argcount - bound)
    if not _has_keywords(write):
        return
    if not code.co_flags & CO_VARKEYWORDS:
        require_length(1, "==", 0)
        return
    versions.start_call(write, "".join)  # The quickest way to ask whether all keys are strings.
    write("BUILD_LIST", 0)
    write("COPY", 4)
    write("LIST_EXTEND", 1)
    write.call(1)
    write("POP_TOP")
    for name in code.co_varnames[code.co_posonlyargcount : code.co_argcount]:
        write("LOAD_CONST", name)
        write("COPY", 2)
        write("CONTAINS_OP")
        write("POP_JUMP_IF_TRUE", otherwise)


def spread_stars(write: CallWriter, code: CodeType, bound: bool) -> Iterator[str]:
    """Bring each parameter's value to the top of the stack in turn, for the caller to store."""
    named = code.co_varnames[bound : code.co_argcount]
    collectors = parameters(code)[code.co_argcount :]
    if write.operands == 2 and not (_has_keywords(write) and code.co_flags & CO_VARKEYWORDS):
        write("STORE_FAST", SPARE)  # Only a store accepts a NULL.
    if code.co_flags & CO_VARKEYWORDS:
        if not _has_keywords(write):
            write("BUILD_MAP", 0)
        yield collectors[-1]
    if not code.co_flags & CO_VARARGS:
        write("UNPACK_SEQUENCE", len(named))
        yield from named
        return
    for index, name in enumerate(named):
        write("COPY", 1)
        write.take_apart([index])
        yield name
    if named:
        write("LOAD_CONST", len(named))
        write("LOAD_CONST", None)
        write("BUILD_SLICE", 2)
        write(*versions.operator("a[b]"))
    yield collectors[0]


def _has_keywords(write: CallWriter) -> bool:
    last = write.body.flow.stacks[write.like][-1]
    return write.operands == 2 and not any(made_by.op == "PUSH_NULL" for made_by, _ in last)
