"""The private copies that are in use, and the tables in which call sites find them.

The garbage collector can't see into a code object, so no constant may hold a user's function. Instead there is a linker
for each module, and only running copies hold it. It refers to itself, so it lasts until a collection finds it idle,
and that same collection frees whatever it alone kept.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator
from functools import partial
from sys import _getframe
from types import CellType, CodeType, FrameType, FunctionType, MethodType, coroutine
from typing import Any

from tco.core.functions import FunctionMaker, for_short_lives
from tco.core.log import debug
from tco.core.marks import Protection, protection_of
from tco.core.verdicts import Refusal
from tco.tailcalls.lifetimes.window import Pace
from tco.tailcalls.runtime.forms import Form
from tco.tailcalls.runtime.partners import is_partner, plan_for_copy
from tco.tailcalls.runtime.plans import (
    LINK,
    Convention,
    CopyCode,
    Fusion,
    Plan,
    Setting,
    convention,
    is_decorated,
    lasts_anyway,
    member_variable,
    table_variable,
)
from tco.tailcalls.runtime.steps import Chain, Step, delegate, drive, new_step

_MOST_LINKS = 8192
"""A linker forgets its links past this many, so that a chain which makes new functions doesn't hold them all."""
_UNWINDINGS_BEFORE_FUSING_CLOSURES = 64
"""Each set of closures has to be fused anew, which only a long chain pays for."""

CANNOT_LINK = Refusal, RecursionError, ImportError
"""The errors after which a call is an ordinary one. That may still work at the recursion limit, or at shutdown."""

Copy = Callable[..., Any]


class Link:
    """The way from one convention to one callee. Without a `plan`, the callee gets an ordinary call."""

    __slots__ = (
        "_fused",
        "_starter",
        "_written",
        "code",
        "convention",
        "copy",
        "globals",
        "is_decorated",
        "lasts_anyway",
        "linker",
        "loop_copy",
        "plan",
    )

    def __init__(self, function: FunctionType, convention: Convention, linker: Linker) -> None:
        self.code, self.globals = function.__code__, function.__globals__
        self.convention, self.linker = convention, linker
        """`linker` is that of the callee's own module."""
        self.is_decorated, self.lasts_anyway = is_decorated(function), lasts_anyway(self.code)
        self.plan: Plan | None = None
        self.copy: Copy | None = None
        """What a site calls, if one copy serves every function with this code."""
        self.loop_copy: Copy | None = None
        """That copy, once it is known that the loop has no fused one to call instead."""
        self._fused: FusedLink | None = None
        self._written: CodeType | None = None
        """Otherwise, the code from which each function gets its own."""
        self._starter: tuple[Copy, Link] | None = None
        """For a protected callee in a chain that isn't: what starts a protected chain, and the link within that."""

    def write(self, function: FunctionType, plan: Plan) -> None:
        """Make the copy. It stays an ordinary call if no backend can."""
        setting, form = self.convention.setting, self.convention.form
        protection = protection_of(self.code)
        if protection and not setting.is_protected:
            inner = Link(function, convention(setting._replace(is_protected=True), form), self.linker)
            inner.write(function, plan)
            self.plan, self._starter = inner.plan, (_starter(protection, setting, plan), inner)
            return
        plan.waiting_checks.run()
        try:
            written = plan.profile.copy(self.convention, partial(_copy_code, plan, self.convention))
        except Refusal:
            return
        self.plan = plan
        if written.is_self_contained:
            self.copy = self.instantiate(written, protection, {})
        else:
            self._written = for_short_lives(protection.protect_nested(written.code) if protection else written.code)
            if not self._written.co_freevars:
                self.loop_copy = self.target(function, by_step=True)

    def instantiate(self, written: CopyCode, protection: Protection | None, cells: dict[str, CellType]) -> Copy:
        """A function with a copy's code, and with these cells beside those for its link and its tables."""
        code = protection.protect_nested(written.code) if protection else written.code
        cells = cells | {LINK: CellType(self)}
        for number, callees in enumerate(written.tables):
            cells[table_variable(number)] = CellType(self.linker.table(callees).inline)
        closure = tuple(cells[name] if name in cells else CellType() for name in code.co_freevars)
        return FunctionMaker(code).make(self.globals, (None,) * code.co_argcount, closure)

    def target(self, function: FunctionType, by_step: bool = False) -> Copy:
        """What runs a function, given the convention's values or else a step."""
        if self.copy:
            return self.copy
        if self._starter:
            start, inner = self._starter
            return MethodType(start, inner.target(function, by_step))
        assert self._written, "only a link with a plan has a target"
        closure = (function.__closure__ or ())[: len(self._written.co_freevars)]
        copy = FunctionType(self._written, self.globals, None, None, closure)
        copy.__kwdefaults__ = dict.fromkeys(self._written.co_varnames[1 : 1 + self._written.co_kwonlyargcount])
        return copy if by_step else MethodType(copy, self)

    def may_unwind(self, function: FunctionType, caller: FrameType | None) -> bool:
        """Whether the callee may lose its caller's frame."""
        assert self.plan, "only a link with a plan is followed"
        return self.is_decorated or is_partner(function, self.plan, caller)

    def arrive(self, function: FunctionType, /, *arguments: Any) -> Step | None:
        """What a copy that has no fuel returns. With None it goes on, since its caller has to stay."""
        if self.is_decorated or self.may_unwind(function, _getframe(1).f_back):
            return new_step(self, function, arguments)
        return None

    def receive(self, given: tuple[Any, ...]) -> Step:
        """The step for all that a copy which is not self-contained was called with."""
        assert self.plan
        *values, function, fuel = given
        step = new_step(self, function, self.convention.form.bind(self.plan.binder, function, *values))
        if fuel or not self.may_unwind(function, _getframe(1).f_back):
            step.fuel = 1
        return step

    def copy_for_loop(self, step: Step, unwindings: int) -> Copy:
        """What the loop calls with a step: a fused copy, if there can be one."""
        assert self.plan, "only a link with a plan is followed"
        if not self.copy:
            return self.target(step.function, by_step=True)
        if not self.plan.profile.may_fuse or self.convention.setting.options.history:
            self.loop_copy = self.copy
        elif not self.lasts_anyway:
            fused = None if unwindings % _UNWINDINGS_BEFORE_FUSING_CLOSURES else self._fuse(step)
            return (fused and fused.copy) or self.copy
        elif not (self._fused and self._fused.is_current(step.function)):
            self._fused = self._fuse(step)
            self.loop_copy = None if self._fused else self.copy
        return (self._fused and self._fused.copy) or self.copy

    def _fuse(self, step: Step) -> FusedLink | None:
        assert self.plan, "only a link with a plan is followed"
        try:
            fusion = self.plan.fusion(step.function, step.arguments)
            return fusion and FusedLink(step.function, self.convention.setting, self.linker, fusion)
        except CANNOT_LINK as error:
            debug("%s: its cycle is not fused, as %s", self.code.co_qualname, str(error))
            return None


class FusedLink(Link):
    """The link of a fused copy, which only the loop calls."""

    __slots__ = ("_members", "_sources", "_start", "cycle")

    def __init__(self, function: FunctionType, setting: Setting, linker: Linker, fusion: Fusion) -> None:
        super().__init__(function, convention(setting, Form()), linker)
        self._sources = {member: member.__code__ for member in fusion.functions}
        self.cycle = fusion.cycle
        self._start: FunctionType | None = function
        self._members = [CellType(member) for member in fusion.functions]
        cells: dict[str, CellType] = {}
        for member, code in self._sources.items():
            cells |= zip(code.co_freevars, member.__closure__ or (), strict=True)
        cells |= {member_variable(number): cell for number, cell in enumerate(self._members)}
        protection = next(filter(None, map(protection_of, self._sources.values())), None)
        if protection and not setting.is_protected:
            raise Refusal("a member has a depth check, which the chain lacks")
        self.copy = self.instantiate(fusion.write(setting), protection, cells)

    def is_current(self, start: FunctionType) -> bool:
        """Whether this copy can still run `start`: it was fused for that function, and no member has new code."""
        for member, code in self._sources.items():
            if member.__code__ is not code:
                return False
        return start is self._start

    def dissolve(self, guest: str) -> None:
        """Have the copy leave at its next jump, since the guest with this qualified name has called Python code."""
        debug("%s: it has called Python code, so it is no longer fused", guest)
        self._start = None
        for code in self._sources.values():
            if code.co_qualname == guest and (plan := self.convention.setting.options.plan_for(code)):
                plan.profile.can_be_guest = False
        for cell in self._members:
            cell.cell_contents = _twin(cell.cell_contents)


class Table:
    """The callees of one convention. A key is the `id` of a function's code, or a function that lasts anyway."""

    __slots__ = ("__weakref__", "inline", "links", "step_makers")

    def __init__(self) -> None:
        self.links: dict[FunctionType | int, Link] = {}
        self.inline: dict[FunctionType | int, Link] = {}
        """The links that rewritten code can use by itself: it calls `copy`, or the callee if that is None."""
        self.step_makers: dict[FunctionType, tuple[CodeType, Callable[..., Step]]] = {}
        """For the AST backend, the stand-ins of functions that last anyway, each with the code that it is for."""


class Linker:
    """The links of the calls that one module's functions make."""

    def __init__(self, home: dict[str, Any]) -> None:
        self.home = home  # Its `id` finds this linker.
        self._itself = self
        self.tables: dict[Convention, Table] = {}
        self._size = 0

    def table(self, convention: Convention) -> Table:
        return self.tables.get(convention) or self.tables.setdefault(convention, Table())

    def link(self, function: FunctionType, convention: Convention) -> Link:
        """How a function is called, with any copy that this needs."""
        table, code = self.tables.get(convention) or self.table(convention), function.__code__
        link = table.links.get(function) or table.links.get(id(code))
        if link and link.code is code and link.globals is function.__globals__:
            return link
        plan = plan_for_copy(function, self.home, convention.setting)
        link = Link(function, convention, linker_for(function.__globals__) if plan else self)
        shape = convention.form.shape
        if plan and (not shape or plan.binder.may_accept(shape)):
            link.write(function, plan)
        self._make_room()
        keys: list[FunctionType | int] = [id(code), function] if link.lasts_anyway else [id(code)]
        for key in keys:
            table.links[key] = link
            if link.copy or not link.plan:
                table.inline[key] = link
            else:
                table.inline.pop(key, None)
        return link

    def _make_room(self) -> None:
        """Forget every link if there are too many. Copies hold the tables' dicts, so those are emptied in place."""
        self._size += 1
        if self._size > _MOST_LINKS:
            self._size = 0
            for table in [*self.tables.values()]:
                table.links.clear()
                table.inline.clear()
                table.step_makers.clear()


def _copy_code(plan: Plan, convention: Convention) -> CopyCode:
    debug("%s: a private copy is written", plan.code.co_qualname)
    try:
        return plan.write_copy(convention)
    except Refusal:
        return plan.options.attempt(plan.code, lambda other: other.write_copy(convention))


def _twin(function: FunctionType) -> FunctionType:
    """Another function with the same defaults, which a jump that is under way may still read."""
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _starter(protection: Protection, setting: Setting, plan: Plan) -> Copy:
    """A function with a depth check, which calls a copy and stays under the chain that follows, as an entry does."""
    pace = Pace(plan.code.co_qualname)

    def start(copy: Copy, /, *given: Any) -> Any:
        result = copy(*given)
        return drive(Chain(pace, setting), result) if type(result) is Step else result

    @coroutine
    def start_suspended(copy: Copy, /, *given: Any) -> Generator[Any, Any, Any]:
        result = yield from copy(*given)
        if type(result) is Step:
            result = yield from delegate(Chain(pace, setting), result)
        return result

    starter: Any = start_suspended if setting.kind else start
    protection.protect(starter)
    return starter  # type: ignore[no-any-return]


_linkers: dict[int, weakref.ref[Linker]] = {}


def linker_for(home: dict[str, Any]) -> Linker:
    reference = _linkers.get(id(home))
    linker = reference() if reference else None
    if linker is None:
        linker = Linker(home)
        _linkers[id(home)] = weakref.ref(linker, partial(_linkers.pop, id(home)))
    return linker
