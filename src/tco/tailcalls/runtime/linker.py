"""The private copies that are in use, and the tables in which call sites find them.

The garbage collector can't see into a code object, so no constant may hold a user's function. Instead there is a linker
for each module in which chains have grown long, and only running copies hold it. It refers to itself, so it lasts until
a collection finds it idle, and that same collection frees whatever it alone kept.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from types import CellType, CodeType, FunctionType
from typing import Any

from tco.analysis.policy import Eliminated, Standing, Target, UsesStack, judge
from tco.core.binding import parameters
from tco.core.callees import Callee
from tco.core.flags import KIND
from tco.core.functions import FunctionMaker
from tco.core.marks import Protection, protection_of
from tco.core.verdicts import Call, Refusal, Shape, Span
from tco.tailcalls.runtime.fusing import Fused, fuse
from tco.tailcalls.runtime.partners import is_dispatcher, standing_of
from tco.tailcalls.runtime.plans import (
    COPY,
    LINKER,
    Convention,
    CopyCode,
    Group,
    Plan,
    member_variable,
    table_variable,
)
from tco.tailcalls.runtime.steps import Step

_MOST_LINKS = 8192
_WEIGHT_OF_A_CLOSURE = 128
"""Closures that are fused may be made anew for each chain, and all links are checked at its start."""
_MOST_COPIES = 64

_code_of = attrgetter("__code__")


class Link:
    """The way from one convention to one callee. Without a `plan`, the callee gets an ordinary call."""

    plan: Plan | None = None
    copy: Any
    written: CopyCode
    cells: dict[str, CellType]
    is_eliminated = False
    is_decorated = False
    is_anywhere = False
    """Whether it serves callers in any module."""
    takes_arguments_as_they_stand = False
    own_cells = 0
    """How many cells each call has to give its copy, after `hidden_cells`."""
    hidden_cells: tuple[CellType, ...]
    written_code: CodeType
    no_arguments: tuple[None, ...]
    guests: tuple[tuple[FunctionType, CodeType], ...] = ()
    """Each function that is fused in its copy, with the code that was copied."""

    def __init__(self, function: FunctionType) -> None:
        self.code, self.globals = function.__code__, function.__globals__

    def copy_for(self, function: FunctionType) -> FunctionType:
        """A copy with the cells of one closure, where the backend's copy can't take them at each call."""
        closure = self.hidden_cells + function.__closure__[: self.own_cells]  # type: ignore[index]
        return FunctionType(self.written_code, self.globals, None, self.no_arguments, closure)


class Table:
    """The callees of one convention. A key is a function that lasts anyway, or else the `id` of a function's code."""

    def __init__(self) -> None:
        self.links: dict[FunctionType | int, Link] = {}
        self.by_function: dict[FunctionType, FunctionType] = {}
        self.by_code: dict[int, FunctionType] = {}
        """These two hold the copies that can be called directly."""


class Linker:
    """Mutable state: `tables`, whose dicts are emptied but never replaced; `_sources`; `_weight`, their size;
    `_is_chain_long` and `_has_unfused_closures`; and `checked_chain`.
    """

    def __init__(self, home: dict[str, Any]) -> None:
        self.home = home  # Its `id` finds this linker.
        self._itself = CellType(self)
        self.tables: dict[Convention, Table] = {}
        self._sources: dict[FunctionType, CodeType] = {}
        """The code that each function among the keys, and each that is fused with one, had when it was copied."""
        self._weight = 0
        self._is_chain_long = self._has_unfused_closures = False
        self.checked_chain: Callable[[Step], Any] | None = None
        """Once a function under `@stacksafe` is linked, what runs a whole chain: a copy has no depth check."""

    def table(self, convention: Convention) -> Table:
        return self.tables.get(convention) or self.tables.setdefault(convention, Table())

    def check_sources(self) -> None:
        """Debuggers and reloaders assign to `__code__`. Reading it is slow, so that is done once for each chain."""
        self._is_chain_long = False
        sources = self._sources.copy()
        if [*map(_code_of, sources)] != [*sources.values()]:
            self.reset()

    def fuse_closures(self) -> None:
        """Each set of closures has to be fused anew, which only a long chain pays for."""
        self._is_chain_long = True
        if self._has_unfused_closures:
            self._has_unfused_closures = False
            self.reset()

    def reset(self) -> None:
        """Forget every link. A fused copy that is running leaves at its next jump."""
        for table in [*self.tables.values()]:
            for link in [*table.links.values()]:
                for number, (function, _) in enumerate(link.guests):
                    link.cells[member_variable(number)].cell_contents = _twin(function)
            for known in table.links, table.by_function, table.by_code:
                known.clear()
        self._sources.clear()
        self._weight = 0

    def forget(self, code: CodeType) -> None:
        """Forget the links to one function, whose copies are to be written again."""
        for table in [*self.tables.values()]:
            for key, link in [*table.links.items()]:
                members = [link.code, *(each for _, each in link.guests)]
                if any(
                    (each.co_firstlineno, each.co_qualname) == (code.co_firstlineno, code.co_qualname)
                    for each in members
                ):
                    self._unlink(table, key, link)

    def link(self, function: FunctionType, convention: Convention, sample: Iterable[object] | None) -> Link:
        """Decide how a function is called from now on, and make any copy that this needs.

        It is fused with others only if there is a `sample` of the values that they work on.
        """
        if self._weight > _MOST_LINKS:
            self.reset()
        table, link, code = self.table(convention), Link(function), function.__code__
        key: FunctionType | int = id(code)
        if earlier := table.links.get(function):
            self._unlink(table, function, earlier)
        plan = self._judge(link, function, convention)
        if plan:
            may_fuse = link.is_eliminated and not convention.options.history
            if convention.has_fuel and not self._is_chain_long and not _lasts_anyway(plan.code):
                self._has_unfused_closures |= may_fuse and plan.profile.is_on_small_cycle is not False
                may_fuse = False
            fused = fuse(function, plan, sample) if sample is not None and may_fuse else None
            self._write(link, plan, function, fused, convention)
            if link.guests or _lasts_anyway(plan.code):
                key = function
                self._sources.update(link.guests or {function: code})
                self._weight += 0 if _lasts_anyway(plan.code) else _WEIGHT_OF_A_CLOSURE
            if link.is_eliminated and link.written.follows_convention and convention.has_fuel:
                if key is function:
                    table.by_function[function] = link.copy
                if not link.guests and link.written.serves_any_closure:
                    table.by_code[id(code)] = link.copy
        table.links[key] = link
        self._weight += 1
        return link

    def _unlink(self, table: Table, key: FunctionType | int, link: Link) -> None:
        table.links.pop(key, None)
        table.by_function.pop(key, None)  # type: ignore[arg-type]
        table.by_code.pop(id(link.code), None)

    def _judge(self, link: Link, function: FunctionType, convention: Convention) -> Plan | None:
        """The plan of a callee that gets a copy: one whose call is eliminated, or that may be on a cycle."""
        options, code = convention.options, function.__code__
        standing = standing_of(function, function.__globals__, options, trusts_names=False)
        call = Call(Span(0, 0, 0, 0), Callee(None), None, delegated=bool(convention.kind))
        is_same_kind = code.co_flags & KIND == convention.kind
        verdict = judge(call, Target(standing, is_same_kind))
        plan = options.plan_for(code) if is_same_kind and not isinstance(verdict, UsesStack) else None
        # `types.coroutine` may have changed its kind. A callee with `history` starts a chain that records.
        if not plan or plan.kind != convention.kind or (plan.options.history and not options.history):
            return None
        link.is_eliminated, link.is_decorated = isinstance(verdict, Eliminated), standing is Standing.DECORATED
        link.is_anywhere = link.is_eliminated or is_dispatcher(function)
        return plan

    def _write(
        self, link: Link, plan: Plan, function: FunctionType, fused: Fused | None, convention: Convention
    ) -> None:
        group, functions = fused or (plan.alone(may_jump=not convention.options.history), [function])
        for member in group.members:
            member.plan.profile.waiting_checks.run()
        try:
            written = _copy_code(group, convention)
        except Refusal:
            functions = [function]
            try:
                written = plan.options.attempt(plan.code, lambda other: _copy_code(other.alone(False), convention))
            except Refusal:
                return
        code = written.code
        if protection := next(filter(None, (protection_of(each.__code__) for each in functions)), None):
            code = protection.protect_nested(code)
            self.checked_chain = self.checked_chain or _checked_chain(protection)

        cells = link.cells = {LINKER: self._itself, COPY: CellType()}
        for number, (callees, by_code) in enumerate(written.tables):
            table = self.table(callees)
            cells[table_variable(number)] = CellType(table.by_code if by_code else table.by_function)
        if len(functions) > 1:
            link.guests = tuple((each, each.__code__) for each in functions)
        if link.guests or (not written.serves_any_closure and _lasts_anyway(plan.code)):
            for each in functions:
                cells |= zip(each.__code__.co_freevars, each.__closure__ or (), strict=True)
            cells |= {member_variable(number): CellType(each) for number, each in enumerate(functions)}
        else:
            link.own_cells = 0 if written.serves_any_closure else len(plan.code.co_freevars)
        closure = tuple(cells.get(name, CellType()) for name in code.co_freevars)
        link.written_code, link.no_arguments = code, (None,) * code.co_argcount
        link.hidden_cells = closure[: len(closure) - link.own_cells]  # The compiler sorts names with a dot first.
        link.copy = FunctionMaker(code).make(function.__globals__, link.no_arguments, closure)
        cells[COPY].cell_contents = link.copy
        link.plan, link.written = plan, written
        is_exact = convention.handover.shape == Shape(len(parameters(plan.code))) == Shape(plan.code.co_argcount)
        link.takes_arguments_as_they_stand = is_exact and not convention.options.history


def _checked_chain(protection: Protection) -> Callable[[Step], Any]:
    function = FunctionType(Step.run_chain.__code__, {"Step": Step})
    protection.protect(function)
    return function


def _copy_code(group: Group, convention: Convention) -> CopyCode:
    host = group.members[0].plan
    members = [(each.plan.code, each.jumps, *each.plan.profile.learned.inline_caches.items()) for each in group.members]
    key, copies = (convention, group.start, *members), host.profile.copies
    if key not in copies:
        if len(copies) > _MOST_COPIES:  # Partners that are reloaded without end must not pile up.
            copies.clear()
        return copies.setdefault(key, host.copy(group, convention))
    return copies[key]


def _lasts_anyway(code: CodeType) -> bool:
    """Whether its function belongs to a module or a class, which only the collector frees."""
    *scopes, _ = code.co_qualname.split(".")
    return not scopes or not scopes[-1].startswith("<")


def _twin(function: FunctionType) -> FunctionType:
    """Another function with the same defaults, which a jump that is under way may still read."""
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


_linkers: dict[int, weakref.ref[Linker]] = {}


def linker_for(home: dict[str, Any]) -> Linker:
    reference = _linkers.get(id(home))
    linker = reference() if reference else None
    if linker is None:
        linker = Linker(home)
        _linkers[id(home)] = weakref.ref(linker, partial(_linkers.pop, id(home)))
    return linker
