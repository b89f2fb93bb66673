"""What is known about one code object, and the interface that each backend gives to rewrite it.

A function is rewritten in two forms. Its *entry* is what users call. Its *step* is a private copy that the loop in
`loop.py` calls, and that hands its own tail calls back to that loop.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from operator import is_
from types import CodeType
from typing import Any, ClassVar, NamedTuple, TypeVar

from tco.core.binding import Binder, parameters
from tco.core.flags import CO_OPTIMIZED, KIND
from tco.core.marks import Origin, original_code
from tco.core.memo import once
from tco.core.verdicts import Call, Refusal

Result = TypeVar("Result")


class Member(NamedTuple):
    """A function in a group that shares one code object."""

    plan: Plan
    jumps: tuple[tuple[str, int], ...] = ()
    """For a callee as written, the number of a member that it is likely to be."""


class Group(NamedTuple):
    """Functions that jump to each other. The first, the host, lends its name and its frame to the others.

    The free variables of a group's code are the host's; then, if there are any jumps, one that holds each member;
    then those of each other member.
    """

    members: tuple[Member, ...]
    start: int = 0
    shared: bool = False
    """Whether its one member's function comes after the parameters, and gives the free variables."""

    @property
    def has_jumps(self) -> bool:
        return any(member.jumps for member in self.members)


class Plan(Origin):
    """A code object that one backend has analysed and can rewrite. Making one raises `Refusal` if it can't."""

    backend: ClassVar[str]
    loops = False
    """Whether its calls to itself can be jumps."""
    hosts = False
    """Whether other functions can be fused into it."""
    guest = False
    """Whether it can run in another function's frame, as far as its own code goes."""
    shares = False
    """Whether one step can serve all its closures."""

    def __init__(self, code: CodeType, options: Options, calls: list[Call]) -> None:
        super().__init__(code)
        self.options = options
        self.calls = calls
        self.kind = code.co_flags & KIND
        self.tail_calls = [call for call in calls if self.can_eliminate(call)]
        self.binder = Binder(self.code)
        self.arity = code.co_argcount if code.co_argcount == len(parameters(code)) else -1
        """How many positional arguments bind all its parameters, if any number does."""
        self.passed_over: list[str] = []
        """Why each backend that was tried first refused."""
        self.lasting = "<" not in code.co_qualname
        """Whether its functions are worth caching, as opposed to closures that are made for one call."""
        self.unchecked: list[Callable[[], None]] | None = None
        """Checks for `strict` that had to wait for the first call."""
        self.lone_step: tuple[CodeType, bool] | None = None
        """Its step, once that is known to have no partners, and whether it has jumps."""
        self.fuses = True
        """False once a search for partners has found none."""
        self.last_group: Group | None = None
        self.cycle: frozenset[CodeType] = frozenset()
        """The code of the functions that it has been found on a cycle of tail calls with."""
        self._steps: dict[object, CodeType] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return self.options.plan, (self.code,)

    def can_eliminate(self, call: Call) -> bool:
        """A generator or coroutine that returns a plain call's result needn't: that call starts a loop of its own."""
        return call.tail and call.delegated == bool(self.kind)

    def names_itself(self, callee: str) -> bool:
        (receiver, _, name), own = callee.rpartition("."), self.code.co_name
        if receiver and self.code.co_qualname.endswith(f"<locals>.{own}"):
            return False  # A closure that holds itself is not freed at once.
        return name == own or (own.startswith("__") and name.endswith(own))

    def alone(self) -> Group:
        """A group of this function only, in which each tail call to its own name is a jump."""
        callees = dict.fromkeys(str(call.callee) for call in self.tail_calls if self.names_itself(str(call.callee)))
        return Group((Member(self, tuple((callee, 0) for callee in callees if self.loops)),))

    def check(self) -> None:
        for check in self.unchecked or ():
            check()
        self.unchecked = None

    def entry(self, knows_itself: bool) -> CodeType:
        """Only a function that is given a cell holding itself can recognise a call to itself, and jump."""
        group = self.alone() if knows_itself and not self.options.history else Group((Member(self),))
        return self._finish(self.write_entry(group), self)

    def step(self, group: Group, history: int) -> CodeType:
        key = (
            history,
            group.start,
            group.shared,
            group.members[0].jumps,
            *((each.plan.code, each.jumps) for each in group.members[1:]),
        )
        code = self._steps.get(key)
        if code is None:
            if len(self._steps) > 64:  # Partners that are reloaded without end must not pile up.
                self._steps.clear()
            code, starts = self.write_step(group, history)
            sections = Sections(self.code, [member.plan.code for member in group.members], starts)
            code = self._steps[key] = self._finish(code, sections)
        return code

    @cached_property
    def shared_step(self) -> CodeType | None:
        with suppress(Refusal):
            return self.step(self.alone()._replace(shared=True), 0) if self.shares else None
        return None

    def _finish(self, code: CodeType, origin: Origin) -> CodeType:
        return code.replace(co_consts=(*self.options.for_others().cover(code.co_consts), origin))

    @abstractmethod
    def write_entry(self, group: Group) -> CodeType:
        """Code with the function's own signature. It may leave out the group's jumps, and then their free variable."""

    @abstractmethod
    def write_step(self, group: Group, history: int) -> tuple[CodeType, list[int]]:
        """Code that takes a run, as `loop.py` describes; and the byte offset at which each member starts in it."""


class Sections(Origin):
    """Which function each part of a step came from."""

    def __init__(self, host: CodeType, members: list[CodeType], starts: list[int]) -> None:
        super().__init__(host)
        self._parts = list(zip(starts, members, strict=True))

    def guest_at(self, offset: int) -> CodeType | None:
        return next((code for start, code in reversed(self._parts[1:]) if start <= offset), None)


class Options(NamedTuple):
    backends: tuple[Callable[[CodeType, Options], Plan], ...]
    history: int = 0
    strict: bool = False

    def for_others(self) -> Options:
        """The options for partners and nested functions."""
        return self._replace(strict=False)

    def plan(self, code: CodeType) -> Plan:
        return self.attempt(code, lambda plan: plan)

    def entry(self, code: CodeType, knows_itself: bool) -> CodeType:
        return once(code, (self, knows_itself), lambda: self.attempt(code, lambda plan: plan.entry(knows_itself)))

    def attempt(self, code: CodeType, use: Callable[[Plan], Result]) -> Result:
        """Use the first backend that doesn't refuse."""
        reasons: list[str] = []
        for backend in self.backends:
            try:
                plan = once(code, (self, backend), backend, original_code(code), self)
                plan.passed_over = reasons
                return use(plan)
            except Refusal as refusal:
                reasons = [*reasons, str(refusal)]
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
