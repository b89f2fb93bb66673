"""Moving a call's arguments from the stack to a function's parameters, for a jump or at the start of a copy.

Every argument has been evaluated by now, so none can see another's store. Python itself binds any call that is not
plainly right, so that a wrong one raises its own TypeError.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from types import MethodType

from tco.assembler import versions
from tco.assembler.instructions import Handler, Instruction, Slot, label
from tco.core.binding import Binder, Placement
from tco.core.flags import CO_VARARGS, CO_VARKEYWORDS
from tco.core.verdicts import Shape
from tco.tailcalls.bytecode.layout import SPARE, Section
from tco.tailcalls.bytecode.operands import CodeWriter


def store(write: CodeWriter, target: Section, parameter: Slot) -> None:
    if parameter in target.body.cells:  # A finaliser must never find a bare value in a cell's slot.
        write.renew_cell(parameter)
    write("STORE_DEREF" if parameter in target.body.cells else "STORE_FAST", parameter)


def load(write: CodeWriter, target: Section, parameter: Slot) -> None:
    write("LOAD_DEREF" if parameter in target.body.cells else "LOAD_FAST", parameter)


def store_arguments(write: CodeWriter, target: Section, placement: Placement, in_place: Collection[str] = ()) -> None:
    """Pop the arguments, of which those `in_place` are not on the stack."""
    code = target.body.code
    collectors = iter(target.body.parameters[code.co_argcount + code.co_kwonlyargcount :])
    if code.co_flags & CO_VARARGS:
        write("BUILD_TUPLE", placement.surplus)
        store(write, target, next(collectors))
    if code.co_flags & CO_VARKEYWORDS:
        write("BUILD_MAP", 0)
        store(write, target, next(collectors))
    for name in reversed(placement.receivers):
        if name not in in_place:
            store(write, target, Slot(name))


def store_defaults(write: CodeWriter, target: Section, shape: Shape, missing: list[str], depth: int) -> None:
    """Fill the parameters that a call leaves out. Defaults are read at each call, since they can be assigned to."""
    if not missing:
        return
    code = target.body.code
    positional = code.co_varnames[: code.co_argcount]
    lacking, done = label(), label()
    with write.under(Handler(lacking, depth, push_lasti=False)):
        for number, name in enumerate(missing):
            if name in positional and number:
                write("LOAD_FAST", SPARE)
            else:
                target.load_function(write)
                write("LOAD_ATTR", "__defaults__" if name in positional else "__kwdefaults__")
            if name in positional and not number and len(missing) > 1:
                write("COPY", 1)
                write("STORE_FAST", SPARE)
            write.item(positional.index(name) - len(positional) if name in positional else name)
    write("JUMP", done)
    write.place(lacking)
    write("POP_TOP")
    _load_binder(write, target)
    write.place(*versions.pair_with_null(write.like))
    for _ in range(shape.positional + len(shape.keywords)):
        write("LOAD_CONST", None)
    write("CALL", shape)
    write("RAISE_VARARGS", 1)  # The call has raised by now.
    write.place(done)
    for name in reversed(missing):
        store(write, target, Slot(name))


def load_binder(write: CodeWriter, target: Section, load_receiver: Callable[[], None] | None) -> None:
    """Push what takes the callee's arguments and returns its parameters. `load_receiver` finds three slots more."""
    if not load_receiver:
        return _load_binder(write, target)
    with write.calling(MethodType, 2):
        _load_binder(write, target)
        load_receiver()


def _load_binder(write: CodeWriter, target: Section) -> None:
    write("LOAD_CONST", Binder(target.body.code))
    write("LOAD_METHOD", "like")
    target.load_function(write)
    write.call(1)


def store_bound(write: CodeWriter, target: Section) -> None:
    """Pop what a binder has returned."""
    write("UNPACK_SEQUENCE", len(target.body.parameters))
    for parameter in target.body.parameters:
        store(write, target, parameter)


class StarBinding:
    """Binds a call with `*` or `**` in line, where a sequence fills the named parameters and keywords go to `**kwargs`.

    The operands are the positional arguments, and then a new dict of keywords, a NULL, or nothing.
    """

    def __init__(self, write: CodeWriter, target: Section, operands: int, has_keywords: bool, is_bound: bool) -> None:
        self._write, self._target, self._code = write, target, target.body.code
        self._operands, self._has_keywords, self._is_bound = operands, has_keywords, is_bound
        self.is_possible = not self._code.co_kwonlyargcount and self._code.co_argcount >= is_bound

    def check(self, otherwise: Instruction) -> None:
        """Jump unless the arguments fit in that way."""
        write, code, is_tuple = self._write, self._code, label()
        write.apply(type, self._operands)
        write.jump_if_is(tuple, True, is_tuple)
        write.jump_unless_type(self._operands, list, otherwise)
        write.apply(tuple, self._operands)
        write("SWAP", self._operands + 1)
        write("POP_TOP")
        write.place(is_tuple)
        if code.co_argcount > self._is_bound or not code.co_flags & CO_VARARGS:
            comparison = ">=" if code.co_flags & CO_VARARGS else "=="
            self._require_length(self._operands, comparison, code.co_argcount - self._is_bound, otherwise)
        if self._has_keywords and not code.co_flags & CO_VARKEYWORDS:
            self._require_length(1, "==", 0, otherwise)
        elif self._has_keywords:
            self._require_own_keywords(otherwise)

    def store(self) -> None:
        """Pop the operands into every parameter but the receiver."""
        write, code, target = self._write, self._code, self._target
        named = target.body.parameters[self._is_bound : code.co_argcount]
        collectors = target.body.parameters[code.co_argcount :]
        if self._operands == 2 and not (self._has_keywords and code.co_flags & CO_VARKEYWORDS):
            write.discard()
        if code.co_flags & CO_VARKEYWORDS:
            if not self._has_keywords:
                write("BUILD_MAP", 0)
            store(write, target, collectors[-1])
        if not code.co_flags & CO_VARARGS:
            write("UNPACK_SEQUENCE", len(named))
        for index, parameter in enumerate(named):
            if code.co_flags & CO_VARARGS:
                write("COPY", 1)
                write.item(index)
            store(write, target, parameter)
        if code.co_flags & CO_VARARGS:
            if named:
                write("LOAD_CONST", len(named))
                write("LOAD_CONST", None)
                write("BUILD_SLICE", 2)
                write(*versions.operator("a[b]"))
            store(write, target, collectors[0])

    def _require_length(self, depth: int, comparison: str, length: int, otherwise: Instruction) -> None:
        self._write.apply(len, depth)
        self._write("LOAD_CONST", length)
        self._write(*versions.operator(f"a {comparison} b"))
        self._write("POP_JUMP_IF_FALSE", otherwise)

    def _require_own_keywords(self, otherwise: Instruction) -> None:
        """Each key must be a string, and name no other parameter. A handler here could swallow Ctrl-C."""
        write, code = self._write, self._code
        start, ending = versions.around_a_loop()
        loop, wrong, done = label(), label(), label()
        write("COPY", 1)
        write(*start)
        write.place(loop)
        write("FOR_ITER", done)
        write.discard()
        with write.calling(type, 1):
            write("LOAD_FAST", SPARE)
        write.jump_if_is(str, False, wrong)
        write("JUMP", loop)
        write.place(wrong)
        for _ in range(versions.SLOTS_FOR_A_LOOP):
            write("POP_TOP")
        write("JUMP", otherwise)
        write.place(done)
        for each in ending:
            write(*each)
        for name in code.co_varnames[code.co_posonlyargcount : code.co_argcount]:
            write("LOAD_CONST", name)
            write("COPY", 2)
            write("CONTAINS_OP")
            write("POP_JUMP_IF_TRUE", otherwise)
