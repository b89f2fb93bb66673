"""Moving a call's arguments from the stack to a function's parameters, where a jump stands for the call.

Every argument has been evaluated by now, so none can see another's store. Python itself binds any call that is not
plainly right, so that a wrong one raises its own TypeError.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from types import CodeType, MethodType

from tco.assembler import versions
from tco.assembler.instructions import Instruction, Slot, label
from tco.assembler.writer import SPARE, Handle, StackWriter
from tco.core.binding import Binder, Placement, parameters
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.core.verdicts import Shape


class ParameterWriter:
    """Writes the stores to one function's parameters. `push_function` pushes that function, for its defaults."""

    def __init__(self, write: StackWriter, code: CodeType, push_function: Callable[[], object]) -> None:
        self.write, self.code, self._push_function = write, code, push_function
        self.parameters = [*map(Slot, parameters(code))]
        self.collectors = self.parameters[code.co_argcount + code.co_kwonlyargcount :]
        """`*args` and `**kwargs`, of which it may have either."""

    def load(self, parameter: Slot) -> Handle:
        return self.write("LOAD_DEREF" if parameter.name in self.code.co_cellvars else "LOAD_FAST", parameter)

    def store(self, parameter: Slot) -> None:
        """Pop a value into a parameter. One that is captured gets a new cell, as it would in a new frame."""
        if parameter.name in self.code.co_cellvars:
            self.write.renew_cell(parameter)  # First, since a finaliser must never find a bare value in its slot.
            self.write("STORE_DEREF", parameter)
        else:
            self.write("STORE_FAST", parameter)

    def store_arguments(self, placement: Placement, in_place: Collection[str] = ()) -> None:
        """Pop the arguments, of which those `in_place` are not on the stack."""
        if self.code.co_flags & CO_VARARGS:
            self.write("BUILD_TUPLE", placement.surplus)
            self.store(self.collectors[0])
        if self.code.co_flags & CO_VARKEYWORDS:
            self.write("BUILD_MAP", 0)
            self.store(self.collectors[-1])
        for name in reversed(placement.receivers):
            if name not in in_place:
                self.store(Slot(name))

    def store_defaults(self, shape: Shape, missing: list[str]) -> None:
        """Fill the parameters that a call leaves out. Defaults are read at each call, since they can be assigned to."""
        if not missing:
            return
        write, positional = self.write, self.code.co_varnames[: self.code.co_argcount]
        lacking, done, depth = label(), label(), self.write.depth
        by_position = [name for name in missing if name in positional]
        by_name = [name for name in missing if name not in positional]
        with write.catching(lacking):
            if by_position:
                self._push_items("__defaults__", [positional.index(name) - len(positional) for name in by_position])
            if by_name:
                self._push_items("__kwdefaults__", by_name)
        write("JUMP", done)
        write.place(lacking)
        write.pop_to(depth)
        self._raise_for(shape)
        write.place(done)
        for name in reversed(by_position + by_name):
            self.store(Slot(name))

    def _push_items(self, attribute: str, keys: list[int] | list[str]) -> None:
        """Push some items of one of the function's attributes, which is slow to read and so is read once."""
        write = self.write
        self._push_function()
        write.attributes(attribute)
        for key in keys[:-1]:
            holder = write.top
            write.copy(holder)
            write.item(key)
            write.swap(holder)
        write.item(keys[-1])

    def _raise_for(self, shape: Shape) -> None:
        """Have Python raise its TypeError for a call that lacks an argument."""
        self.push_binder()
        self.write.pair_with_null()
        for _ in range(shape.size):
            self.write.constant(None)
        self.write("CALL", shape)
        self.write("RAISE_VARARGS", 1)  # The call has raised by now.

    def push_binder(self, push_receiver: Callable[[], object] | None = None) -> Handle:
        """Push a callable that takes the function's arguments, but for any receiver, and returns its parameters."""
        if push_receiver:
            with self.write.calling(MethodType):
                self.push_binder()
                push_receiver()
        else:
            with self.write.calling(Binder(self.code), "like"):
                self._push_function()
        return self.write.top

    def store_bound(self) -> None:
        """Pop what a binder has returned."""
        self.write("UNPACK_SEQUENCE", len(self.parameters))
        for parameter in self.parameters:
            self.store(parameter)


class StarBinding:
    """Binds a call with `*` or `**` in line, where a sequence fills the named parameters and keywords go to `**kwargs`.

    `arguments` is an iterable on the stack. Above it lies a new dict of `keywords`, or else a NULL or nothing.
    """

    def __init__(self, target: ParameterWriter, arguments: Handle, keywords: Handle | None, is_bound: bool) -> None:
        self._target, self._write, self._code = target, target.write, target.code
        self._arguments, self._keywords = arguments, keywords
        self._named = target.parameters[1 if is_bound else 0 : target.code.co_argcount]
        self.is_possible = not target.code.co_kwonlyargcount and bool(target.code.co_argcount or not is_bound)

    def check(self, otherwise: Instruction) -> None:
        """Jump unless the call's arguments can be bound in line."""
        write, flags, is_tuple = self._write, self._code.co_flags, label()
        write.apply(type, self._arguments)
        write.jump_if_is(tuple, is_tuple)
        write.jump_unless_type(self._arguments, list, otherwise)
        write.apply(tuple, self._arguments)
        write.replace(self._arguments)
        write.place(is_tuple)
        if not flags & CO_VARARGS:
            self._require_length(self._arguments, "a == b", len(self._named), otherwise)
        elif self._named:
            self._require_length(self._arguments, "a >= b", len(self._named), otherwise)
        if self._keywords is not None and flags & CO_VARKEYWORDS:
            self._require_own_keywords(self._keywords, otherwise)
        elif self._keywords is not None:
            self._require_length(self._keywords, "a == b", 0, otherwise)

    def store(self) -> None:
        """Pop the operands into every parameter but the receiver."""
        write, flags, target = self._write, self._code.co_flags, self._target
        if self._keywords is None and write.top != self._arguments:
            write.discard()
        if flags & CO_VARKEYWORDS:
            if self._keywords is None:
                write("BUILD_MAP", 0)
            target.store(target.collectors[-1])
        write.pop_to(self._arguments + 1)
        if not flags & CO_VARARGS:
            write("UNPACK_SEQUENCE", len(self._named))
            for parameter in self._named:
                target.store(parameter)
            return
        for index, parameter in enumerate(self._named):
            write.copy(self._arguments)
            write.item(index)
            target.store(parameter)
        if self._named:
            write.constant(len(self._named))
            write.constant(None)
            write("BUILD_SLICE", 2)
            write.operator("a[b]")
        target.store(target.collectors[0])

    def _require_length(self, value: Handle, comparison: str, length: int, otherwise: Instruction) -> None:
        self._write.apply(len, value)
        self._write.constant(length)
        self._write.jump_unless(comparison, otherwise)

    def _require_own_keywords(self, keywords: Handle, otherwise: Instruction) -> None:
        """Jump unless each keyword is a string that names no other parameter. A handler here could swallow Ctrl-C."""
        write, code, depth = self._write, self._code, self._write.depth
        start, ending = versions.around_a_loop()
        loop, wrong, done = label(), label(), label()
        write.copy(keywords)
        write(*start)
        write.place(loop)
        write("FOR_ITER", done)
        write("STORE_FAST", SPARE)
        with write.calling(type):
            write.variable(SPARE)
        write.jump_unless_is(str, wrong)
        write("JUMP", loop)
        write.place(wrong)
        write.pop_to(depth)
        write("JUMP", otherwise)
        write.place(done)
        for op, arg in ending:
            write(op, arg)
        for name in code.co_varnames[code.co_posonlyargcount : code.co_argcount]:
            write.constant(name)
            write.copy(keywords)
            write("CONTAINS_OP")
            write("POP_JUMP_IF_TRUE", otherwise)
