"""Whether the suspended generators between two points of a chain would only pass items along."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import cache
from itertools import repeat
from opcode import opmap
from operator import attrgetter, is_
from types import AsyncGeneratorType, CodeType, CoroutineType, GeneratorType
from typing import Any, NamedTuple

from tco.assembler import versions
from tco.assembler.codec import decode
from tco.assembler.instructions import Instruction
from tco.core.memo import once
from tco.core.verdicts import Refusal
from tco.deep.check.state import unchecked
from tco.deep.generators.holders import is_held_only_by

_PREFIXES = {GeneratorType: "gi", CoroutineType: "cr", AsyncGeneratorType: "ag"}
_DELEGATES = {
    GeneratorType: attrgetter("gi_yieldfrom"),
    CoroutineType: attrgetter("cr_await"),
    AsyncGeneratorType: attrgetter("ag_await"),
}
_PASSING_LOOPS = "def model(g):\n for x in g: yield x", "async def model(g):\n async for x in g: yield x"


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


def delegate_reader(generator: Any) -> Callable[[Any], Any]:
    """The function that gives what a generator of that kind is waiting for, or None."""
    return _DELEGATES[type(generator)]


def is_running(generator: Any) -> bool:
    return bool(getattr(generator, f"{_PREFIXES[type(generator)]}_running"))


def is_async_item(value: object) -> bool:
    """Whether an async generator's code has yielded it, and is not just awaiting."""
    return type(value).__name__ == "async_generator_wrapped_value"


@unchecked
def passage(generator: Any, goal: object, may_be_shared: bool = False) -> Passage | None:
    """From a suspended generator down to the one whose frame holds `goal`. None if any between does other work.

    Unless they `may_be_shared`, None too if anything but the generator above holds one of them. Its holder could resume
    or end it, and would find it suspended when it ought to be running.
    """
    has_loop = has_async_loop = False
    handled = None
    while True:
        held = gc.get_referents(generator)  # It ends with the frame's stack, and the exception that is being handled.
        if any(map(is_, held, repeat(goal))):
            return Passage(has_loop, handled, has_async_loop)
        if held and (held[-1] is None or issubclass(type(held[-1]), BaseException)):
            last = held.pop()
            handled = handled if last is None else last
        inner = _DELEGATES[type(generator)](generator)
        if inner is None and _is_in_passing_loop(generator):
            inner = held[-1]
            has_async_loop |= type(inner) is AsyncGeneratorType
            has_loop |= type(inner) is not AsyncGeneratorType
        if type(inner) not in _DELEGATES:
            return None
        below = [inner]
        del held, inner
        if not may_be_shared and not is_held_only_by(generator, below):
            return None
        generator = below.pop()


def _is_in_passing_loop(generator: Any) -> bool:
    frame = getattr(generator, f"{_PREFIXES[type(generator)]}_frame")
    if frame is None or is_running(generator):
        return False
    return frame.f_lasti in once(frame.f_code, _passing_yields, _passing_yields, frame.f_code)


def _passing_yields(code: CodeType) -> set[int]:
    """The offsets at which a frame can be suspended in a loop whose whole body yields the loop's variable."""
    try:
        instructions = decode(code)
    except Refusal:
        return set()
    yields = [instruction for instruction in instructions if instruction.op == "YIELD_VALUE"]
    units = [unit for unit, op in enumerate(code.co_code[::2]) if op == opmap["YIELD_VALUE"]]
    unit_of = dict(zip(yields, units, strict=True))
    found = set()
    for loop in _innermost_loops(instructions):
        variables = {instruction.arg for instruction in loop if instruction.op in versions.TAKES_SLOT}
        if len(variables) == 1 and _spelling(loop) in _passing_spellings():
            unit = next(unit_of[instruction] for instruction in reversed(loop) if instruction in unit_of)
            found |= {2 * unit, 2 * (unit + 1 + versions.cache_size("YIELD_VALUE"))}  # Some versions point past it.
    return found


def _innermost_loops(instructions: list[Instruction]) -> list[list[Instruction]]:
    """The instructions of each `for` or `async for` loop that has no other in it, up to its first jump back."""
    loops = []
    start = None
    for index, instruction in enumerate(instructions):
        if instruction.op in ("FOR_ITER", "GET_ANEXT"):
            start = index
        elif start is not None and instruction.op == "JUMP":
            if instruction.arg is instructions[start - 1]:
                loops.append(instructions[start:index])
            start = None
    return loops


def _spelling(loop: list[Instruction]) -> tuple[str, ...]:
    return tuple(step.op.removesuffix("_CHECK") for step in loop if step.op not in versions.DOES_NOTHING)


@cache
def _passing_spellings() -> set[tuple[str, ...]]:
    """How this interpreter's compiler writes the two loops."""
    models = (compile(source, "", "exec").co_consts[0] for source in _PASSING_LOOPS)
    return {_spelling(loop) for model in models for loop in _innermost_loops(decode(model))}
