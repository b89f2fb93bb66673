"""How a private copy takes its arguments: as its convention says, or else from a `Step`.

def copy(<the call's arguments>, function, fuel):
    if fuel is None:
        <every parameter, the function and the fuel> = <what the step holds>
    <free variables> = function.__closure__
    <the function's own prologue>
    if not from a step:
        <bind what isn't in place yet: defaults, `*args`, or a whole call with stars>
    if fuel == 0:
        return <a step for this same call>
"""

from __future__ import annotations

from functools import partial

from tco.assembler import versions
from tco.assembler.instructions import Instruction, Slot, label
from tco.core.binding import place
from tco.tailcalls.bytecode.binding import (
    StarBinding,
    load,
    load_binder,
    store,
    store_arguments,
    store_bound,
    store_defaults,
)
from tco.tailcalls.bytecode.layout import FUEL, FUNCTION, STEP, Section
from tco.tailcalls.bytecode.operands import CodeWriter
from tco.tailcalls.runtime.plans import COPY, Convention
from tco.tailcalls.runtime.steps import unwinding

_RECEIVER, _ARGUMENTS, _KEYWORDS, _IS_BOUND = map(Slot, [".receiver", ".arguments", ".keywords", ".is_bound"])


class CopyPrologue:
    def __init__(self, first: Section, convention: Convention) -> None:
        self._first, self._shape, self._stars = first, convention.handover.shape, convention.stars
        self._placement = placement = self._shape and place(first.body.code, self._shape)
        received = None
        if self._stars:
            received = [*[_RECEIVER] * self._stars.is_bound, _ARGUMENTS, *[_KEYWORDS] * self._stars.has_keywords]
        elif placement:
            received = [*map(Slot, placement.receivers), *(Slot(f".{each}") for each in range(placement.surplus))]
        # `super()` looks for its instance in the first slot.
        host = first.layout.sections[0].body
        instance = host.parameters[:1] if "__class__" in host.code.co_freevars else []
        if received and instance and received[0] == _RECEIVER and first.number == 0 and first.body.code.co_argcount:
            received[0] = instance[0]
        self.follows_convention = convention.has_fuel and received is not None and received[: len(instance)] == instance
        self.signature = [*(received if received is not None and self.follows_convention else instance), FUNCTION, FUEL]

    def before_resuming(self, write: CodeWriter) -> None:
        """No call is made here, and nothing can raise: the frame isn't complete yet."""
        first, direct = self._first, label()
        for slot in first.body.parameters:
            if slot not in self.signature and self.follows_convention:
                write.assign(slot, None)
        if self._has_more_to_bind:
            write("LOAD_FAST", FUEL)
            write("STORE_FAST", _IS_BOUND)
        if self.follows_convention:
            write("LOAD_FAST", FUEL)
            write("POP_JUMP_IF_NOT_NONE", direct)
        write("LOAD_FAST", self.signature[0])
        write("STORE_FAST", STEP)
        if self.signature[0] not in (*first.body.parameters, FUNCTION):
            write.assign(self.signature[0], None)
        for attribute, slots in ("arguments", first.body.parameters), ("function", [FUNCTION]), ("fuel", [FUEL]):
            write("LOAD_FAST", STEP)
            write("LOAD_ATTR", attribute)
            if attribute == "arguments":
                write("UNPACK_SEQUENCE", len(slots))
            for slot in slots:
                write("STORE_FAST", slot)
            if attribute != "fuel":
                write("LOAD_CONST", None)
                write("LOAD_FAST", STEP)
                write("STORE_ATTR", attribute)
        write.unbind(STEP)
        write.place(direct)
        for index, name in enumerate(first.body.code.co_freevars if first.layout.serves_any_closure else ()):
            write("LOAD_FAST", FUNCTION)
            write("LOAD_ATTR", "__closure__")
            write.item(index)
            write("STORE_FAST", Slot(name, free=True))

    def after_resuming(self, write: CodeWriter) -> None:
        if self._has_more_to_bind:
            self._bind_the_rest(write)
        if self.follows_convention:
            write("LOAD_FAST", FUEL)
            write(*versions.truth_test())
            write("POP_JUMP_IF_TRUE", has_fuel := label())
            with write.calling(unwinding, 2 + len(self._first.body.parameters)):
                write("LOAD_DEREF", Slot(COPY, free=True))
                write("LOAD_FAST", FUNCTION)
                for slot in self._first.body.parameters:
                    load(write, self._first, slot)
            write("RETURN_VALUE")
            write.place(has_fuel)

    def _bind_the_rest(self, write: CodeWriter) -> None:
        done = label()
        write.jump_if_none(_IS_BOUND, done)
        if self._placement:
            assert self._shape
            store_defaults(write, self._first, self._shape, self._placement.missing, 0)
            for number in range(self._placement.surplus):
                _take(write, Slot(f".{number}"))
            store_arguments(write, self._first, self._placement, self._placement.receivers)
        else:
            self._bind_stars(write, done)
        write.place(done)

    @property
    def _has_more_to_bind(self) -> bool:
        is_whole = self._placement and len(self._placement.receivers) == len(self._first.body.parameters)
        return self.follows_convention and not is_whole

    def _bind_stars(self, write: CodeWriter, done: Instruction) -> None:
        assert self._stars
        first, (is_bound, has_keywords), receiver = self._first, self._stars, self.signature[0]
        operands = [_ARGUMENTS, *[_KEYWORDS] * has_keywords]
        for each in operands:
            _take(write, each)
        stars = StarBinding(write, first, len(operands), has_keywords, is_bound)
        if stars.is_possible:
            stars.check(uneven := label())
            stars.store()
            if receiver == _RECEIVER:
                _take(write, receiver)
                store(write, first, first.body.parameters[0])
            write("JUMP", done)
            write.place(uneven)
        for each in reversed(operands):
            write("STORE_FAST", each)
        load_receiver = partial(write, "LOAD_DEREF" if receiver in first.body.cells else "LOAD_FAST", receiver)
        load_binder(write, first, load_receiver if is_bound else None)
        write.place(*versions.pair_with_null(write.like))
        _take(write, _ARGUMENTS)
        _take(write, _KEYWORDS) if has_keywords else write("BUILD_MAP", 0)
        write("CALL_FUNCTION_EX", 1)
        store_bound(write, first)


def _take(write: CodeWriter, slot: Slot) -> None:
    write("LOAD_FAST", slot)
    write.unbind(slot)
