"""Whether the suspended generators between two points of a chain would only pass items along."""

from __future__ import annotations

import dis
import gc
import sys
from itertools import repeat
from operator import is_
from types import CodeType, CoroutineType, GeneratorType
from typing import Any, NamedTuple

from tco.core.memo import once

_PASSING_LOOP = ["FOR_ITER", "STORE_FAST", "LOAD_FAST", "YIELD_VALUE", "RESUME", "POP_TOP", "JUMP_BACKWARD"]
_SPELLINGS = {
    "STORE_FAST_LOAD_FAST": ["STORE_FAST", "LOAD_FAST"],
    "LOAD_FAST_BORROW": ["LOAD_FAST"],
    **{op: [] for op in ("EXTENDED_ARG", "NOP", "NOT_TAKEN")},
}


class Passage(NamedTuple):
    """What some generators that pass items along do to them, and to the generator that makes them."""

    has_loop: bool = False
    """Whether one is in `for x in g: yield x`. That binds `x`, drops what is sent, and keeps what is thrown."""
    handled: BaseException | None = None
    """The innermost exception that one of them is handling."""

    @property
    def is_transparent(self) -> bool:
        return not self.has_loop and self.handled is None

    def then(self, inner: Passage) -> Passage:
        return Passage(self.has_loop or inner.has_loop, self.handled if inner.handled is None else inner.handled)


def passage(generator: Any, goal: object) -> Passage | None:
    """From a suspended generator down to the one whose frame holds `goal`. None if any between does other work.

    A loop doesn't forward `throw` or `close`, so `goal` would never learn that someone else had ended it. A passage
    with a loop is therefore refused if anything but the generator above holds one of its generators.
    """
    has_loop, is_shared, handled = False, False, None
    alone = object()
    while True:
        held = gc.get_referents(generator)  # It ends with the frame's stack, and the exception that is being handled.
        if any(map(is_, held, repeat(goal))):
            return None if has_loop and is_shared else Passage(has_loop, handled)
        if held and (held[-1] is None or issubclass(type(held[-1]), BaseException)):
            last = held.pop()
            handled = handled if last is None else last
        inner = generator.gi_yieldfrom if type(generator) is GeneratorType else generator.cr_await
        if inner is None and _is_in_passing_loop(generator):
            inner, has_loop = held[-1], True
        if type(inner) not in (GeneratorType, CoroutineType):
            return None
        is_shared |= sys.getrefcount(inner) - sys.getrefcount(alone) > 2 * sum(map(is_, held, repeat(inner)))
        generator = inner


def _is_in_passing_loop(generator: Any) -> bool:
    frame = generator.gi_frame if type(generator) is GeneratorType and generator.gi_suspended else None
    return frame is not None and frame.f_lasti in once(frame.f_code, _passing_yields, _passing_yields, frame.f_code)


def _passing_yields(code: CodeType) -> set[int]:
    """The offsets at which a frame can be suspended in a loop whose whole body yields the loop's variable."""
    starts: dict[int, int | None] = {}
    steps: list[tuple[str, Any, int]] = []
    start = None
    for each in dis.get_instructions(code):
        start = each.offset if start is None else start
        if each.opname != "EXTENDED_ARG":
            starts[each.offset], start = start, None
        ops = _SPELLINGS.get(each.opname, [each.opname])
        steps += zip(ops, each.argval if len(ops) == 2 else repeat(each.argval), repeat(each.offset))
    found: set[int] = set()
    for index in (index for index, step in enumerate(steps) if step[0] == "FOR_ITER"):
        ops, arguments, offsets = map(list, zip(*steps[index : index + len(_PASSING_LOOP)], strict=True))
        if ops == _PASSING_LOOP and arguments[1] == arguments[2] and arguments[-1] == starts[offsets[0]]:
            found.update(offsets[3:5])
    return found
