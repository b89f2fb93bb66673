"""How a private copy takes its arguments: as its convention says, or else from a `Step`.

def copy(<the call's values>, function, fuel):
    if fuel is None:
        <every parameter, the function and the fuel> = <what the step holds>
    <free variables> = function.__closure__
    <the function's own prologue>
    if not from a step:
        <bind what isn't in place yet: defaults, `*args`, or a whole call with stars>
    if fuel == 0:
        return <a step for this same call>      # unless its caller has to stay
"""

from __future__ import annotations

from tco.assembler import versions
from tco.assembler.binding import StarBinding
from tco.assembler.instructions import Handler, Instruction, Slot, label
from tco.assembler.writer import StackWriter
from tco.core.binding import Placement, place
from tco.core.verdicts import Refusal, Shape
from tco.tailcalls.bytecode.layout import FUEL, FUNCTION, LINK, STEP, Layout
from tco.tailcalls.runtime.forms import Form, Lead, Stars
from tco.tailcalls.runtime.tracebacks import blame_caller

_IS_UNBOUND = Slot(".is_unbound")
"""None if a step has given every parameter."""


class CopyPrologue:
    """Writes the start of one private copy, before and after the `RESUME` that completes its frame."""

    def __init__(self, layout: Layout, form: Form) -> None:
        self._layout, self._first, self._form = layout, layout.first, form
        host = layout.sections[0].body
        instance = host.parameters[:1] if "__class__" in host.code.co_freevars else []  # `super()` looks in slot 0.
        self._placement = form.shape and place(self._first.body.code, form.shape)
        self._received = _slots_for(self._placement, form) if self._placement else []
        """The variables that take the call's values."""
        if not self._placement or self._received[: len(instance)] != instance:
            if form.arguments and len(instance) > form.size:
                raise Refusal("it calls `super()`, and is given no instance")
            self._placement = None
            self._received = instance + [Slot(f".{number}") for number in range(len(instance), form.size)]
        self.signature = [*self._received, FUNCTION, FUEL]
        is_whole = self._placement and len(self._placement.receivers) == len(self._first.body.parameters)
        self._has_more_to_bind = form.arguments is not None and not is_whole

    def before_resuming(self, write: StackWriter) -> None:
        """Write what fills the frame's slots. It makes no call and can't raise: the frame isn't complete yet."""
        body, direct = self._first.body, label()
        if self._has_more_to_bind:
            for slot in body.parameters:
                if slot not in self.signature:
                    write.assign(slot, None)
            write.variable(FUEL)
            write("STORE_FAST", _IS_UNBOUND)
        if self._form.arguments:
            write.variable(FUEL)
            write("POP_JUMP_IF_NOT_NONE", direct)
        self._empty_step(write)
        write.place(direct)
        if body.code.co_freevars and not self._layout.is_fused:
            _take_free_variables(write, body.code.co_freevars)

    def after_resuming(self, write: StackWriter) -> None:
        """Write what binds the rest of the arguments, and what returns a step if there is no fuel."""
        if not self._form.arguments:
            return
        first, failed, ready = len(write.instructions), label(), label()
        if self._has_more_to_bind:
            write.variable(_IS_UNBOUND)
            write("POP_JUMP_IF_NONE", is_bound := label())
            self._bind_the_rest(write, is_bound)
            write.place(is_bound)
        write.variable(FUEL)
        write(*versions.truth_test())
        write("POP_JUMP_IF_TRUE", ready)
        self._return_step(write, ready)
        for instruction in write.instructions[first:]:
            instruction.handler = instruction.handler or Handler(failed, 0, push_lasti=False)

        handle = StackWriter(write.like, depth=1)
        handle.place(failed)
        handle.apply(blame_caller, handle.top)
        handle("POP_TOP")
        handle("RERAISE", 0)
        write.place_block(handle.instructions)
        write.place(ready)

    def _empty_step(self, write: StackWriter) -> None:
        """Write what moves a step's arguments, function and fuel into the frame."""
        parameters, holder = self._first.body.parameters, self.signature[0]
        write.variable(holder)
        write("STORE_FAST", STEP)
        write.assign(holder, None)
        write.variable(STEP, "arguments")
        write("UNPACK_SEQUENCE", len(parameters))
        for slot in parameters:
            write("STORE_FAST", slot)
        for attribute, slot in ("function", FUNCTION), ("fuel", FUEL):
            write.variable(STEP, attribute)
            write("STORE_FAST", slot)
        for attribute in "arguments", "function":
            write.constant(None)
            write.variable(STEP)
            write("STORE_ATTR", attribute)
        write.unbind(STEP)

    def _return_step(self, write: StackWriter, ready: Instruction) -> None:
        parameters = self._first.parameter_writer(write)
        write.variable(LINK)
        write("LOAD_METHOD", "arrive")
        write.variable(FUNCTION)
        for slot in parameters.parameters:
            parameters.load(slot)
        write.copy(write.call(1 + len(parameters.parameters)))
        write("POP_JUMP_IF_NONE", goes_on := label())
        write("RETURN_VALUE")
        write.place(goes_on)
        write("POP_TOP")
        write.assign(FUEL, 1)
        write("JUMP", ready)

    def _bind_the_rest(self, write: StackWriter, done: Instruction) -> None:
        parameters, arguments = self._first.parameter_writer(write), self._form.arguments
        if self._placement:
            assert isinstance(arguments, Shape)
            parameters.store_defaults(arguments, self._placement.missing)
            for slot in self._received[len(self._placement.receivers) :]:
                write.take(slot)
            parameters.store_arguments(self._placement, in_place=self._placement.receivers)
            return
        values = [
            parameters.load(slot) if slot in parameters.parameters else write.take(slot) for slot in self._received
        ]
        if isinstance(arguments, Stars) and arguments.lead is not Lead.PRESETS:
            is_bound = arguments.lead is not Lead.NOTHING
            keywords = values[-1] if arguments.has_keywords else None
            stars = StarBinding(parameters, values[1 if is_bound else 0], keywords, is_bound)
            if stars.is_possible:
                stars.check(uneven := label())
                stars.store()
                if arguments.lead is Lead.WRAPPED_RECEIVER:
                    write.item(1)
                if is_bound:
                    parameters.store(parameters.parameters[0])
                write("JUMP", done)
                write.place(uneven)
        with write.calling(self._form, "bind"):
            write.constant(self._first.plan.binder)
            write.variable(FUNCTION)
            for value in values:
                write.copy(value)
        parameters.store_bound()
        write.pop_to(0)


def _take_free_variables(write: StackWriter, names: tuple[str, ...]) -> None:
    """Write what gives each free variable its cell from the closure of the function that was passed."""
    closure = write.variable(FUNCTION, "__closure__")
    for index, name in enumerate(names):
        if name != names[-1]:  # The last uses the closure up.
            write.copy(closure)
        write.item(index)
        write("STORE_FAST", Slot(name, free=True))


def _slots_for(placement: Placement, form: Form) -> list[Slot]:
    """The variables that take a call's values, in the order that its form passes them."""
    named = [*map(Slot, placement.receivers)]
    split = len(named) - form.early_keywords
    return named[split:] + named[:split] + [Slot(f".{number}") for number in range(placement.surplus)]
