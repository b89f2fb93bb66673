"""What is known about one code object, and the interface that each backend gives to rewrite it.

A function is rewritten in two forms. Its *entry* is what users call. A *private copy* runs once a chain of tail calls
has grown long: copies call each other directly, and now and then unwind to the loop in `steps.py`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from operator import is_
from types import CodeType
from typing import Any, ClassVar, NamedTuple, TypeVar

from tco.analysis.ownership import Bindings, Handover, Ownership, TailCall
from tco.core.binding import Binder
from tco.core.callees import Callee
from tco.core.flags import CO_OPTIMIZED, KIND
from tco.core.frames import Position
from tco.core.marks import Origin, origin_of, original_code
from tco.core.memo import once
from tco.core.verdicts import Call, Refusal

Result = TypeVar("Result")


class Access(Enum):
    """How a call site holds the function that it calls."""

    FUNCTION = auto()
    METHOD = auto()
    """Beside its receiver, as a method load leaves the two."""
    BOUND_METHOD = auto()
    INSTANCE = auto()
    """As the `__call__` of an object."""


class InlineCache(NamedTuple):
    """The callees that a call site in a private copy can find the copies of by itself."""

    accesses: frozenset[Access]
    by_code: bool = False
    """Whether it looks a function up by its code. That is slower, but serves closures without keeping them alive."""


class Learned:
    """What a function's private copies have found out about their own calls. They hold it as a constant.

    Mutable state: both attributes.
    """

    def __init__(self) -> None:
        self.inline_caches: dict[int, InlineCache] = {}
        """By the number of a tail call, where the first guess was wrong."""
        self.guest_calls_python = False


class WaitingChecks(list[Callable[[], None]]):
    """The checks for `strict` that wait for the first call."""

    def __reduce__(self) -> tuple[Any, ...]:
        return WaitingChecks, ()

    def run(self) -> None:
        for check in self[:]:
            check()
        self.clear()


class Profile:
    """What running a function has shown. It only chooses between ways to run that mean the same.

    Mutable state: all of its attributes.
    """

    def __init__(self) -> None:
        self.is_partner = False
        """Whether it is known to be on a cycle of tail calls that a decorated function leads to."""
        self.is_on_small_cycle: bool | None = None
        """Whether names showed a cycle that is small enough to fuse. None until they have been followed."""
        self.has_entry = False
        """Whether a function with this code has been decorated."""
        self.learned = Learned()
        self.waiting_checks = WaitingChecks()
        self.copies: dict[object, CopyCode] = {}


class Convention:
    """How a call site calls private copies: with its own arguments, then the callee's function, then the fuel.

    Equal conventions are one object, which `convention` makes.
    """

    def __init__(self, options: Options, kind: int, handover: Handover, stars: Stars | None) -> None:
        self.options, self.kind, self.handover, self.stars = options, kind, handover, stars

    def __reduce__(self) -> tuple[Any, ...]:
        return convention, (self.options, self.kind, self.handover, self.stars)

    @property
    def has_fuel(self) -> bool:
        """A suspended frame slows each item that passes through it, and `history` has to see every call."""
        return not self.kind and not self.options.history


class Stars(NamedTuple):
    """What a call with `*` or `**` passes: any receiver, an iterable of arguments, and any dict of keywords."""

    is_bound: bool
    has_keywords: bool


@cache
def convention(options: Options, kind: int, handover: Handover, stars: Stars | None) -> Convention:
    return Convention(options, kind, handover, stars)


class Member(NamedTuple):
    """A function in a group that shares one code object."""

    plan: Plan
    jumps: tuple[tuple[Callee, int], ...] = ()
    """For a callee as written, the number of a member that it is likely to be."""


class Group(NamedTuple):
    """Functions that jump to each other. The first, the host, lends its name and frame to the rest, its guests."""

    members: tuple[Member, ...]
    start: int = 0

    @property
    def has_jumps(self) -> bool:
        return any(member.jumps for member in self.members)

    def ownerships(self, handover: Handover | None) -> list[Ownership]:
        """Each member's fresh variables, after a call that hands this over and any number of jumps."""
        found = [Ownership(member.plan.code, member.plan.bindings) for member in self.members]
        if handover:
            found[self.start].receive(handover)
        jumps = [
            (caller, site, found[number], is_bound)
            for caller, member in zip(found, self.members, strict=True)
            for site in member.plan.tail_calls
            for callee, number in member.jumps
            if callee == site.call.callee
            for is_bound in {False, callee.attribute is not None}
            if self.members[number].plan.takes_jump(site, is_bound)
        ]
        while sum(target.receive(caller.handover(site, is_bound)) for caller, site, target, is_bound in jumps):
            pass
        return found


FUNCTION, FUEL, LINKER, COPY = ".function", ".fuel", ".linker", ".itself"
"""The variables of a private copy. No name in the source can start with a dot."""


def member_variable(number: int) -> str:
    """The free variable that holds one function of a group, in an entry or a fused copy."""
    return f".function{number}"


def table_variable(number: int) -> str:
    return f".table{number}"


class CopyCode(NamedTuple):
    """A private copy. Besides its members' own, its free variables may be `LINKER`, `COPY`, members and tables.

    Each parameter defaults to None. Called with a `Step` alone, it takes everything from that.
    """

    code: CodeType
    starts: list[int]
    """The byte offset at which each member starts."""
    tables: list[tuple[Convention, bool]]
    """The table that each `table_variable` holds, and whether it is the one by code."""
    follows_convention: bool
    """Whether it can also be called as its convention says."""
    serves_any_closure: bool
    """Whether it takes its free variables from the function that it is passed."""


class CopyMark(Origin):
    """The mark of a private copy, which says which function each part of it came from."""

    def __init__(self, members: list[CodeType], starts: list[int]) -> None:
        super().__init__(members[0])
        self.host = members[0]
        self._parts = list(zip(starts, members, strict=True))

    def member_at(self, offset: int) -> CodeType | None:
        """None while it is still binding its arguments."""
        return next((code for start, code in reversed(self._parts) if start <= offset), None)


def member_running(code: CodeType, offset: int) -> CodeType:
    """The code of the function that is running at an offset. That is `code` itself, unless it is a private copy."""
    mark = origin_of(code)
    return (mark.member_at(offset) or mark.code) if isinstance(mark, CopyMark) else code


class Plan(Origin):
    """A code object that one backend has analysed and can rewrite. Making one raises `Refusal` if it can't.

    It is also the mark of an entry. Nothing in it changes, but for its `profile`.
    """

    backend: ClassVar[str]
    can_jump_to_itself = False
    can_host = False
    """Whether other functions can be fused into it."""
    can_be_guest = False
    """Whether it can run in another function's frame, as far as its own code goes."""

    def __init__(
        self, code: CodeType, options: Options, calls: list[Call], tail_calls: list[TailCall], bindings: Bindings
    ) -> None:
        super().__init__(code)
        self.options, self.calls, self.bindings = options, calls, bindings
        self.tail_calls = tail_calls
        """The calls for which `can_eliminate` holds."""
        self.kind = code.co_flags & KIND
        self.binder = Binder(self.code)
        self.profile = Profile()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.options.plan, (self.code,)

    def call_at(self, position: Position) -> Call | None:
        """The call that a frame waits for. A call and the `await` around it end at the same place."""
        _, end_line, _, end_column = position
        there = [call for call in self.calls if call.span[1::2] == (end_line, end_column or call.span.end_offset)]
        return max(there, key=lambda call: call.tail, default=None)

    def names_itself(self, callee: Callee) -> bool:
        own = self.code.co_name
        if callee.attribute and self.code.co_qualname.endswith(f"<locals>.{own}"):
            return False  # A closure that holds itself is not freed at once.
        return callee.name == own or (own.startswith("__") and (callee.name or "").endswith(own))

    def takes_jump(self, site: TailCall, is_bound: bool) -> bool:
        """Whether a backend may write a jump to this function, for a call that reaches it as a method or not."""
        return not site.shape or self.binder.may_accept(site.shape, is_bound)

    def alone(self, may_jump: bool = True) -> Group:
        """A group of this function only, in which each tail call to its own name is a jump if it may be."""
        callees = dict.fromkeys(site.call.callee for site in self.tail_calls if self.names_itself(site.call.callee))
        return Group((Member(self, tuple((each, 0) for each in callees if may_jump and self.can_jump_to_itself)),))

    def entry(self, knows_itself: bool) -> CodeType:
        """Only a function that is given a cell holding itself can recognise a call to itself, and jump."""
        self.profile.has_entry = True
        return self._marked(self.write_entry(self.alone(knows_itself and not self.options.history)), self)

    def copy(self, group: Group, convention: Convention) -> CopyCode:
        written = self.write_copy(group, convention)
        mark = CopyMark([member.plan.code for member in group.members], written.starts)
        return written._replace(code=self._marked(written.code, mark))

    def _marked(self, code: CodeType, origin: Origin) -> CodeType:
        return code.replace(co_consts=(*self.options.for_others().cover(code.co_consts), origin))

    @abstractmethod
    def write_entry(self, group: Group) -> CodeType:
        """Code with the function's own signature. It may leave out the group's jumps, and then their free variable."""

    @abstractmethod
    def write_copy(self, group: Group, convention: Convention) -> CopyCode: ...


def can_eliminate(code: CodeType, call: Call) -> bool:
    """Whether a call is rewritten. A generator that returns a plain call's result needn't: a new chain starts there."""
    return call.tail and call.delegated == bool(code.co_flags & KIND)


def decoration_of(code: CodeType) -> Plan | None:
    """The plan of an entry's code."""
    origin = origin_of(code)
    return origin if isinstance(origin, Plan) else None


class Options(NamedTuple):
    backends: tuple[Callable[[CodeType, Options], Plan], ...]
    history: int = 0
    strict: bool = False

    def for_others(self) -> Options:
        """The options for partners and nested functions."""
        return self._replace(strict=False)

    def plan(self, code: CodeType) -> Plan:
        return self.attempt(code, lambda plan: plan)

    def plan_for(self, code: CodeType) -> Plan | None:
        """An entry's own plan, or else one for a private copy, if any backend can make that."""
        with suppress(Refusal):
            return decoration_of(code) or self.for_others().plan(code)
        return None

    def entry(self, code: CodeType, knows_itself: bool) -> CodeType:
        return once(code, (self, knows_itself), lambda: self.attempt(code, lambda plan: plan.entry(knows_itself)))

    def attempt(self, code: CodeType, use: Callable[[Plan], Result]) -> Result:
        """Use the first backend that doesn't refuse."""
        reasons = []
        for backend in self.backends:
            try:
                return use(once(code, (self, backend), backend, original_code(code), self))
            except Refusal as refusal:
                reasons.append(str(refusal))
        raise Refusal(", and ".join(reasons))

    def cover(self, constants: tuple[Any, ...]) -> tuple[Any, ...]:
        """These constants, with every function that is defined among them rewritten."""
        return tuple(self._cover(each) if isinstance(each, CodeType) else each for each in constants)

    def _cover(self, code: CodeType) -> CodeType:
        name = code.co_name
        if code.co_flags & CO_OPTIMIZED and (name == "<lambda>" or (name.isidentifier() and name != "__annotate__")):
            with suppress(Refusal):
                return self.entry(code, knows_itself=False)
        constants = self.cover(code.co_consts)
        return code if all(map(is_, constants, code.co_consts)) else code.replace(co_consts=constants)
