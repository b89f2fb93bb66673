"""What is known about one code object, and the interface that each backend gives to rewrite it.

A function is rewritten in two forms. Its *entry* is what users call. A *private copy* runs once a chain of tail calls
has grown long: copies call each other directly, and now and then unwind to the loop in `steps.py`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from operator import is_
from types import CodeType, FunctionType
from typing import Any, ClassVar, NamedTuple, TypeVar

from tco.analysis.leftovers import TailCall
from tco.core.binding import Binder
from tco.core.callees import Callee
from tco.core.flags import CO_OPTIMIZED, KIND
from tco.core.frames import Position
from tco.core.log import debug
from tco.core.marks import Origin, origin_of, original_code
from tco.core.memo import ByIdentity, once
from tco.core.verdicts import Call, Refusal
from tco.tailcalls.runtime.forms import Form

Result = TypeVar("Result")

_MOST_COPIES = 64
"""The most that one function keeps. Partners that are reloaded without end must not pile up."""

FUNCTION, FUEL, LINK = ".function", ".fuel", ".link"
"""The variables of a private copy. No name in the source can start with a dot."""


def member_variable(number: int) -> str:
    """The free variable that holds an entry's own function, or one of those in a fused copy."""
    return f".function{number}"


def table_variable(number: int) -> str:
    return f".table{number}"


class Setting(NamedTuple):
    """What holds for a whole chain."""

    options: Options
    kind: int
    """The flags that tell plain functions, generators and coroutines apart."""
    is_protected: bool = False
    """Whether a frame under `@stacksafe` has started it. A copy has no depth check of its own."""


class Convention:
    """A setting and a form. Equal conventions are one object, which is quick to hash, and which `convention` makes."""

    def __init__(self, setting: Setting, form: Form) -> None:
        self.setting, self.form = setting, form

    def __reduce__(self) -> tuple[Any, ...]:
        return convention, (self.setting, self.form)


@cache
def convention(setting: Setting, form: Form) -> Convention:
    return Convention(setting, form)


class WaitingChecks(list[Callable[[], None]]):
    """The checks for `strict` that wait for the first call."""

    __hash__ = object.__hash__  # type: ignore[assignment]  # It is a constant of code, which tools hash.

    def __reduce__(self) -> tuple[Any, ...]:
        return WaitingChecks, ()

    def run(self) -> None:
        for check in self[:]:
            check()
        self.clear()


class Profile:
    """What running a function has shown. No private copy's code may hold it, since it holds that code."""

    def __init__(self) -> None:
        self.is_on_cycle: bool | None = None
        """Whether it is known to be on a cycle of tail calls. None until names have been followed."""
        self.may_fuse = True
        self.can_be_guest: bool | None = None
        """Whether it can run in another function's frame. None until its code has been read."""
        self._copies: dict[object, CopyCode] = {}

    def copy(self, key: object, write: Callable[[], CopyCode]) -> CopyCode:
        """A private copy, written once for each key."""
        if key not in self._copies and len(self._copies) > _MOST_COPIES:
            self._copies.clear()
        return self._copies.get(key) or self._copies.setdefault(key, write())


class CopyCode(NamedTuple):
    """A private copy. Its parameters default to None, and called with a `Step` alone it takes everything from that."""

    code: CodeType
    tables: tuple[Convention, ...] = ()
    """The table that each `table_variable` holds."""
    is_self_contained: bool = True
    """Whether it has a cell for its `LINK`, and takes its free variables from the function that it is passed.

    Otherwise it is made anew for each closure, and is passed its link before the values of a call.
    """


class Fusion(NamedTuple):
    """The functions of a cycle that can share one frame. The first, the host, lends its name to the rest."""

    functions: list[FunctionType]
    cycle: set[FunctionType]
    """Those functions, and the rest of their cycle."""
    jumps: set[Callee]
    """The callees that are jumps in the function which the fusion was sought for."""
    write: Callable[[Setting], CopyCode]
    """Gives the copy, which starts in that function. It has each function in a `member_variable`."""


class CopyMark(Origin):
    """The mark of a private copy, which says which function each part of it came from."""

    is_private = True

    def __init__(self, members: list[CodeType], starts: list[int]) -> None:
        super().__init__(members[0])
        self.host = members[0]
        self._parts = list(zip(starts, members, strict=True))

    def member_at(self, offset: int) -> CodeType:
        return next((code for start, code in reversed(self._parts) if start <= offset), self.host)


def member_running(code: CodeType, offset: int) -> CodeType:
    """The code of the function that is running at an offset. That is `code` itself, unless it is a private copy."""
    mark = origin_of(code)
    return mark.member_at(offset) if isinstance(mark, CopyMark) else code


class Plan(Origin):
    """A code object that one backend has analysed and can rewrite. Making one raises `Refusal` if it can't.

    It is also the mark of an entry. Nothing in it changes, but for its `profile` and `waiting_checks`.
    """

    backend: ClassVar[str]
    can_jump = False
    """Whether a call to itself can start again in the same frame."""

    def __init__(self, code: CodeType, options: Options, calls: list[Call], tail_calls: list[TailCall]) -> None:
        super().__init__(code)
        self.options, self.calls = options, calls
        self.tail_calls = tail_calls
        """The calls for which `can_eliminate` holds."""
        self.kind = code.co_flags & KIND
        self.binder = Binder(self.code)
        self.profile = Profile()
        self.waiting_checks = WaitingChecks()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.options.plan, (self.code,)

    def call_at(self, position: Position) -> Call | None:
        """The call that a frame waits for. A call and the `await` around it end at the same place."""
        _, end_line, _, end_column = position
        on_the_line = [call for call in self.calls if call.span.end_line == end_line]
        there = [call for call in on_the_line if not end_column or call.span.end_offset == end_column]
        return max(there, key=lambda call: call.tail, default=None)

    def names_itself(self, callee: Callee) -> bool:
        own = self.code.co_name
        if callee.attribute and self.code.co_qualname.endswith(f"<locals>.{own}"):
            return False  # A closure that holds itself is not freed at once.
        return callee.name == own or (own.startswith("__") and (callee.name or "").endswith(own))

    def self_jumps(self, options: Options) -> set[Callee]:
        """The callees that are written as jumps to the function itself, in a chain that has these options."""
        if options.history or not self.can_jump:
            return set()
        return {site.call.callee for site in self.tail_calls if self.names_itself(site.call.callee)}

    def entry(self, knows_itself: bool) -> CodeType:
        """The code that users call, with its mark.

        Only a function that is given a cell holding itself can recognise a call to itself, and jump.
        """
        jumps = self.self_jumps(self.options) if knows_itself else set()
        debug("%s: rewritten by the %s backend, with %d jumps", self.code.co_qualname, self.backend, len(jumps))
        return self.marked(self.write_entry(jumps), self)

    def marked(self, code: CodeType, origin: Origin) -> CodeType:
        """Rewritten code with its mark, and with the functions that are defined in it rewritten too."""
        return code.replace(co_consts=(*self.options.for_others().cover(code.co_consts), origin))

    @abstractmethod
    def write_entry(self, jumps: set[Callee]) -> CodeType:
        """Code with the function's own signature. It may leave out the jumps, and then their free variable."""

    @abstractmethod
    def write_copy(self, convention: Convention) -> CopyCode:
        """A private copy, already `marked`."""

    def fusion(self, function: FunctionType, values: Iterable[object]) -> Fusion | None:
        """The functions to run in one frame with this one, if any. `values` are a sample of what they work on."""
        self.profile.may_fuse = False
        return None


def can_eliminate(code: CodeType, call: Call) -> bool:
    """Whether a call is rewritten. A generator that returns a plain call's result needn't: a new chain starts there."""
    return call.tail and call.delegated == bool(code.co_flags & KIND)


def decoration_of(code: CodeType) -> Plan | None:
    """The plan of an entry's code."""
    origin = origin_of(code)
    return origin if isinstance(origin, Plan) else None


def is_decorated(callee: object) -> bool:
    return type(callee) is FunctionType and decoration_of(callee.__code__) is not None


def lasts_anyway(code: CodeType) -> bool:
    """Whether some code's function belongs to a module or a class, which only the collector frees."""
    scope, _, _ = code.co_qualname.rpartition(".")
    return not scope.endswith(">")


_with_entries: ByIdentity[bool] = ByIdentity()


def has_entry(code: CodeType) -> bool:
    """Whether some function with this code, as the compiler made it, has been decorated."""
    return bool(_with_entries.get(code))


class Options(NamedTuple):
    """What a decorator was asked for: the backends to try, in order, and its other arguments."""

    backends: tuple[Callable[[CodeType, Options], Plan], ...]
    history: int = 0
    strict: bool = False

    def for_others(self) -> Options:
        """The options for partners and nested functions."""
        return self._replace(strict=False) if self.strict else self

    def plan(self, code: CodeType) -> Plan:
        return self.attempt(code, lambda plan: plan)

    def plan_for(self, code: CodeType) -> Plan | None:
        """An entry's own plan, or else one for a private copy, if any backend can make that."""
        with suppress(Refusal):
            return decoration_of(code) or self.for_others().plan(code)
        return None

    def entry(self, code: CodeType, knows_itself: bool) -> CodeType:
        entry = once(code, (self, knows_itself), lambda: self.attempt(code, lambda plan: plan.entry(knows_itself)))
        _with_entries.set(code, True)
        return entry

    def attempt(self, code: CodeType, use: Callable[[Plan], Result]) -> Result:
        """Use the first backend that doesn't refuse."""
        reasons = []
        for backend in self.backends:
            try:
                return use(once(code, (self, backend), backend, original_code(code), self))
            except Refusal as refusal:
                reasons.append(str(refusal))
                debug("%s: a backend refuses it, as %s", code.co_qualname, reasons[-1])
        raise Refusal(", and ".join(reasons))

    def cover(self, constants: tuple[Any, ...]) -> tuple[Any, ...]:
        """Some code's constants, with every function that is defined among them rewritten."""
        return tuple(self._cover(constant) if isinstance(constant, CodeType) else constant for constant in constants)

    def _cover(self, code: CodeType) -> CodeType:
        if is_written_function(code):
            with suppress(Refusal):
                return self.entry(code, knows_itself=False)
        constants = self.cover(code.co_consts)
        return code if all(map(is_, constants, code.co_consts)) else code.replace(co_consts=constants)


def is_written_function(code: CodeType) -> bool:
    """Whether some code is that of a `def` or a `lambda`, and not of a class, a comprehension or an annotation."""
    name = code.co_name
    is_named = name == "<lambda>" or (name.isidentifier() and name != "__annotate__")
    return is_named and bool(code.co_flags & CO_OPTIMIZED)
