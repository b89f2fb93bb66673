"""Find each `return (yield step)`, at which a waiting generator can be dropped."""

from __future__ import annotations

import dis
from types import CodeType, GeneratorType
from typing import Any

from tco.core.memo import ByIdentity

_TAIL_YIELDS: ByIdentity[frozenset[int]] = ByIdentity()


def waits_only_to_return(generator: GeneratorType[Any, Any, Any]) -> bool:
    """Whether a generator is at one of the `tail_yields` that have been found for its code."""
    offsets = _TAIL_YIELDS.get(generator.gi_code)
    if not offsets:  # Asking for the frame would make an object of it.
        return False
    frame = generator.gi_frame
    return frame is not None and frame.f_lasti in offsets


def tail_yields(code: CodeType) -> frozenset[int]:
    """The offsets at which a generator waits only to return what it is sent, with no handler in force."""
    known = _TAIL_YIELDS.get(code)
    if known is None:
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
        known = _TAIL_YIELDS.set(code, frozenset(offsets))
    return known
