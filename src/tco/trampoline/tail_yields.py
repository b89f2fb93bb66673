"""Find each `return (yield step)`, at which a waiting generator can be dropped."""

from __future__ import annotations

import dis
import weakref
from types import CodeType

TAIL_YIELDS: dict[int, frozenset[int]] = {}  # By the id of a live code object, which is slow to hash.


def tail_yields(code: CodeType) -> frozenset[int]:
    """The offsets at which a generator waits only to return what it is sent, with no handler in force."""
    if id(code) not in TAIL_YIELDS:
        bytecode = dis.Bytecode(code)
        at = {instruction.offset: instruction for instruction in bytecode}
        following = dict(zip(at, list(at)[1:], strict=False))
        guarded = [
            range(entry.start, entry.end)
            for entry in bytecode.exception_entries  # type: ignore[attr-defined]
            if at[entry.target].argrepr != "INTRINSIC_STOPITERATION_ERROR"  # The compiler's own, around the whole body.
        ]
        offsets = set()
        for offset, instruction in at.items():
            if instruction.opname == "YIELD_VALUE" and not any(offset in span for span in guarded):
                after = at[following[offset]]
                while after.opname in ("RESUME", "NOP", "EXTENDED_ARG", "JUMP_FORWARD"):
                    after = at[after.argval if after.opname == "JUMP_FORWARD" else following[after.offset]]
                if after.opname == "RETURN_VALUE":
                    offsets |= {offset, following[offset]}  # Versions differ in which of the two `f_lasti` shows.
        TAIL_YIELDS[id(code)] = frozenset(offsets)
        weakref.finalize(code, TAIL_YIELDS.pop, id(code), None).atexit = False
    return TAIL_YIELDS[id(code)]
