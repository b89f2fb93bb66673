"""Whether the suspended generators between two points of a chain would only pass items along."""

from __future__ import annotations

import dis
import gc
import re
import sys
from itertools import repeat
from operator import attrgetter, is_
from types import AsyncGeneratorType, CodeType, CoroutineType, GeneratorType
from typing import Any, NamedTuple

from tco.core.memo import once

_LOOP_BODY = "STORE_FAST LOAD_FAST{} (?=YIELD_VALUE RESUME POP_TOP JUMP_BACKWARD )"
_AWAIT = "(?:(?:PUSH_NULL|LOAD_CONST|SEND|YIELD_VALUE|RESUME|JUMP_BACKWARD_NO_INTERRUPT|END_SEND) )+"
_PASSING_LOOP = re.compile(f"FOR_ITER {_LOOP_BODY.format('')}|GET_ANEXT {_AWAIT}{_LOOP_BODY.format(' WRAP')}")
_SPELLINGS = {
    "STORE_FAST_LOAD_FAST": ["STORE_FAST", "LOAD_FAST"],
    "LOAD_FAST_BORROW": ["LOAD_FAST"],
    "LOAD_COMMON_CONSTANT": ["LOAD_CONST"],
    "ASYNC_GEN_WRAP": ["WRAP"],
    **{op: [] for op in ("EXTENDED_ARG", "NOP", "NOT_TAKEN")},
}
_PARTS = {
    GeneratorType: attrgetter("gi_yieldfrom", "gi_running"),
    CoroutineType: attrgetter("cr_await", "cr_running"),
    AsyncGeneratorType: attrgetter("ag_await", "ag_running"),
}


class Passage(NamedTuple):
    """What some generators that pass items along do to them, and to the generator that makes them."""

    has_loop: bool = False
    """Whether one is in `for x in g: yield x`. That binds `x`, drops what is sent, and keeps what is thrown."""
    handled: BaseException | None = None
    """The innermost exception that one of them is handling."""
    has_async_loop: bool = False
    """Whether one is in `async for x in g: yield x`. That does the same, except while `g` is awaiting."""

    @property
    def is_transparent(self) -> bool:
        return not self.has_loop and not self.has_async_loop and self.handled is None

    def then(self, inner: Passage) -> Passage:
        handled = self.handled if inner.handled is None else inner.handled
        return Passage(self.has_loop or inner.has_loop, handled, self.has_async_loop or inner.has_async_loop)


def passage(generator: Any, goal: object) -> Passage | None:
    """From a suspended generator down to the one whose frame holds `goal`. None if any between does other work.

    A loop doesn't forward `throw` or `close`, so `goal` would never learn that someone else had ended it. A passage
    with a loop is therefore refused if anything but the generator above holds one of its generators.
    """
    has_loop = has_async_loop = is_shared = False
    handled = None
    alone = object()
    while True:
        held = gc.get_referents(generator)  # It ends with the frame's stack, and the exception that is being handled.
        if any(map(is_, held, repeat(goal))):
            return None if (has_loop or has_async_loop) and is_shared else Passage(has_loop, handled, has_async_loop)
        if held and (held[-1] is None or issubclass(type(held[-1]), BaseException)):
            last = held.pop()
            handled = handled if last is None else last
        inner, is_running = _PARTS[type(generator)](generator)
        if inner is None and not is_running and _is_in_passing_loop(generator):
            inner = held[-1]
            has_async_loop |= type(inner) is AsyncGeneratorType
            has_loop |= type(inner) is not AsyncGeneratorType
        if type(inner) not in _PARTS:
            return None
        is_shared |= sys.getrefcount(inner) - sys.getrefcount(alone) > 2 * sum(map(is_, held, repeat(inner)))
        generator = inner


def _is_in_passing_loop(generator: Any) -> bool:
    frame = getattr(generator, "gi_frame", None) or getattr(generator, "ag_frame", None)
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
        op = "ASYNC_GEN_WRAP" if each.argrepr == "INTRINSIC_ASYNC_GEN_WRAP" else each.opname
        ops = _SPELLINGS.get(op, [op])
        steps += zip(ops, each.argval if len(ops) == 2 else repeat(each.argval), repeat(each.offset))
    found: set[int] = set()
    text = "".join(f"{op} " for op, _, _ in steps)
    for match in _PASSING_LOOP.finditer(text):
        first, at_yield = (text.count(" ", 0, end) for end in match.span())
        stored, loaded = (argument for op, argument, _ in steps[first:at_yield] if op.endswith("_FAST"))
        if stored == loaded and steps[at_yield + 3][1] == starts[steps[first][2]]:
            found.update(offset for _, _, offset in steps[at_yield : at_yield + 2])
    return found


def is_async_item(value: object) -> bool:
    """Whether an async generator's code has yielded it, and is not just awaiting."""
    return type(value).__name__ == "async_generator_wrapped_value"
