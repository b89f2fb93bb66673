"""The slow path of a tail call: does what it has reached get an ordinary call, or a private copy?

Rewritten code calls what a site gives it in place of the callee. That is either the callee itself, or something that
takes the same arguments and returns a `Step`.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from sys import _getframe
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, ClassVar, NamedTuple

from tco.analysis.ownership import Handover, Ownership, TailCall
from tco.core.flags import KIND
from tco.core.frames import variables_of
from tco.core.resolution import function_behind, plainer_callable
from tco.core.verdicts import Refusal
from tco.tailcalls.runtime import ordinary
from tco.tailcalls.runtime.fusing import Guest
from tco.tailcalls.runtime.linker import Link, Linker, Table, linker_for
from tco.tailcalls.runtime.partners import is_waiting
from tco.tailcalls.runtime.plans import Access, Convention, InlineCache, Learned, Options, Stars, convention
from tco.tailcalls.runtime.steps import NO_FUEL, Step, new_run

_UNBOUNDED = float("inf")
_TRUSTED_CHAINS = 8
_SAMPLES = 3

# An ordinary call may still work at the recursion limit, or at shutdown.
_CANNOT_LINK = Refusal, RecursionError, ImportError


class Conventions(NamedTuple):
    """How one site calls a function, a method, and a function behind anything else."""

    function: Convention
    method: Convention
    wrapped: Convention


def conventions_of(
    site: TailCall, ownership: Ownership, options: Options, kind: int, has_keywords: bool
) -> Conventions:
    function, method = (ownership.handover(site, is_bound) for is_bound in (False, True))
    is_any_fresh = bool(method.given or method.lent or function.gives_function)
    return Conventions(
        convention(options, kind, function, None if site.shape else Stars(False, has_keywords)),
        convention(options, kind, method, None if site.shape else Stars(True, has_keywords)),
        convention(options, kind, Handover(None, lent=frozenset([0] * is_any_fresh)), None),
    )


class Learner(NamedTuple):
    """What a site in a private copy needs to get a better inline cache."""

    cache: InlineCache
    learned: Learned
    number: int
    code: CodeType

    def missed(self, access: Access, table: Table, function: FunctionType, linker: Linker) -> None:
        """Its inline cache didn't find a function that is in `table`. Have the copy written again, so that it does."""
        accesses, by_code = self.cache
        if function not in table.by_function and not by_code:
            by_code = True
        else:
            accesses = accesses - {Access.METHOD} | {access}
        if (accesses, by_code) != self.cache:
            self.learned.inline_caches[self.number] = InlineCache(accesses, by_code)
            linker.forget(self.code)


class Site:
    """One tail call in rewritten code, where it is a constant."""

    def __init__(
        self, conventions: Conventions, reads_frame: bool, learner: Learner | None = None, guest: Guest | None = None
    ) -> None:
        self._function, self._method, self._wrapped = conventions
        self._reads_frame, self._learner, self._guest = reads_frame, learner, guest

    def intercept(self, callee: Any, fuel: int, linker: Linker, depth: int = 1) -> Any:
        """What to call in place of `callee`. `depth` is how far up the stack the call site is."""
        function = written = callee
        if type(callee) is FunctionType:
            convention, access = self._function, Access.FUNCTION
        elif (
            type(callee := plainer_callable(callee)) is MethodType and type(function := callee.__func__) is FunctionType
        ):
            convention, access = self._method, Access.BOUND_METHOD if callee is written else Access.INSTANCE
        elif type(function := function_behind(callee)) is FunctionType:
            convention, access = self._wrapped, None
        else:
            return self._guest.call(written, linker, depth + 1) if self._guest and not _is_in_c(written) else written

        table, code = linker.tables.get(convention) or linker.table(convention), function.__code__
        link = table.links.get(function) or table.links.get(id(code))
        is_current = link and link.code is code and link.globals is function.__globals__
        for member, copied in link.guests if link else ():
            is_current = is_current and member.__code__ is copied
        try:
            if not link or not is_current:
                link = self._link(function, convention, linker, _getframe(depth))
            elif fuel > 0 and access and self._learner and (function in table.by_function or id(code) in table.by_code):
                self._learner.missed(access, table, function, linker)
            if link.plan and not link.is_eliminated:
                link = self._link_possible_partner(link, function, convention, linker, _getframe(depth))
        except _CANNOT_LINK:
            link = None
        if not link or not link.plan or (self._guest and not link.is_eliminated):
            return self._guest.call(written, linker, depth + 1) if self._guest else written

        step = Step()
        step.copy = link.copy_for(function) if link.own_cells else link.copy
        step.function, step.linker, step.site = function, linker, self
        step.is_direct, step.fuel = not link.is_eliminated, fuel - 1 if fuel > 1 else fuel
        if linker.checked_chain and type(self) is EntrySite and not convention.kind:
            step.copy, step.first_copy = linker.checked_chain, step.copy
        if link.takes_arguments_as_they_stand:
            return step.accept if function is callee else MethodType(step.accept, callee.__self__)
        step.binder = link.plan.binder
        return _with_function(callee, _named(step, function) if convention.stars else step.bind)

    def _link(self, function: FunctionType, convention: Convention, linker: Linker, frame: FrameType) -> Link:
        # Before 3.13, a look at a frame changes what `locals` has given it.
        return linker.link(function, convention, None if self._reads_frame else _variables_in(frame))

    def _link_possible_partner(
        self, link: Link, function: FunctionType, convention: Convention, linker: Linker, frame: FrameType
    ) -> Link | None:
        """Its copy is called directly, so it finds its caller in place, until the chain comes round to it again."""
        assert link.plan
        if not link.is_anywhere and not any(function.__globals__ is each for each in (frame.f_globals, linker.home)):
            return None
        if link.plan.profile.is_partner or is_waiting(link.plan.code, frame):
            link.plan.profile.is_partner = True
            return self._link(function, convention, linker, frame)
        return link


def _variables_in(frame: FrameType) -> Iterator[object]:
    yield from [value for name, value in variables_of(frame).items() if not name.startswith(".")]


def _is_in_c(callee: object) -> bool:
    is_built_in_class = type(callee) is type and callee.__module__ == "builtins"
    return is_built_in_class or type(callee).__name__ in ("builtin_function_or_method", "method_descriptor")


def _named(step: Step, function: FunctionType) -> Callable[..., Step]:
    """`step.bind` under the function's name, which Python gives if `*` or `**` is given something wrong."""
    bind = partial(step.bind)
    bind.__qualname__, bind.__module__ = function.__qualname__, function.__module__  # type: ignore[attr-defined]
    return bind


def _with_function(callee: Any, function: Callable[..., Step]) -> Any:
    """A callable like `callee`, with another function behind it."""
    kind = type(callee)
    if kind is FunctionType:
        return function
    if kind is MethodType:
        return MethodType(_with_function(callee.__func__, function), callee.__self__)
    if kind is partial:
        return partial(_with_function(callee.func, function), *callee.args, **callee.keywords)
    return _with_function(callee.__func__ if kind is staticmethod else plainer_callable(callee), function)


class EntrySite(Site):
    """A tail call in an entry. Its code makes an ordinary call if `counts` allows that, or else if `is_short` does.

    Mutable state: `counts`, which the first calls set, and later ones can only narrow; and what it follows from.
    """

    def __init__(self, conventions: Conventions, caller: CodeType, site: TailCall, left: list[str] | None) -> None:
        """`left` are the variables that the call leaves behind, or None if the entry reads its frame."""
        super().__init__(conventions, reads_frame=left is None)
        self._given = conventions, caller, site, left
        self.counts = self._usual_counts = self._no_counts = ordinary.CHECKPOINTS.table(0, _UNBOUNDED)
        self._most_frames = ordinary.MOST_SUSPENDED if caller.co_flags & KIND else ordinary.MOST_FRAMES
        self._frames_a_call = _UNBOUNDED
        self._samples_left = _SAMPLES if left is not None and not conventions.function.options.history else 0
        self._leads_to_fused_copy = False
        self._holds_much, self._long_chains_expected = False, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return EntrySite, self._given

    def is_short(self) -> bool:
        """Whether the chain passes the checkpoint that it is at."""
        return not self._samples_left and self._passes_checkpoint(2)

    def _passes_checkpoint(self, depth: int) -> bool:
        if self._frames_a_call > ordinary.MOST_FRAMES or self._long_chains_expected:
            return False
        try:
            return ordinary.CHECKPOINTS.lets_pass(depth + 1, self._most_frames, self._function.options)
        except _CANNOT_LINK:
            return True

    def enter(self, callee: Any) -> Any:
        """`intercept`, for the first call of a chain that turns to private copies."""
        if self._samples_left:
            try:
                self._sample(function_behind(callee), _getframe(1))
            except _CANNOT_LINK:
                return callee
            if self._usual_counts[
                min(ordinary.open_count(self._given[1]), ordinary.COUNTS - 1)
            ] or self._passes_checkpoint(2):
                return callee
        convention = self._function
        fuel = NO_FUEL if convention.has_fuel and not self._holds_much else new_run(convention.options.history)
        if self._long_chains_expected:
            self.expect_long_chains(self._long_chains_expected - 1)
        elif self._leads_to_fused_copy:  # That never unwinds, so nothing will say how long this chain was.
            self.expect_long_chains(_TRUSTED_CHAINS)
        return self.intercept(callee, fuel, linker_for(_getframe(1).f_globals), 2)

    def expect_long_chains(self, count: int) -> None:
        """Let the next few chains turn to copies at once."""
        self._long_chains_expected, self.counts = count, self._no_counts if count else self._usual_counts

    def _link(self, function: FunctionType, convention: Convention, linker: Linker, frame: FrameType) -> Link:
        link = super()._link(function, convention, linker, frame)
        self._leads_to_fused_copy = bool(link.guests)
        if link.plan and not link.is_decorated and self._frames_a_call < _UNBOUNDED:
            self._set_counts(function, frame, self._frames_a_call)
        return link

    def _sample(self, callee: object, frame: FrameType) -> None:
        """Look at one of the first calls. The very first may have small values that only start a loop."""
        if self._samples_left == _SAMPLES:
            self._set_counts(callee, frame, 0)
        if ordinary.holds_much(frame, self._given[3] or []):
            self._holds_much, self._frames_a_call, self._usual_counts = True, _UNBOUNDED, self._no_counts
        self._samples_left = max(self._samples_left - 1, 0)
        self.counts = self._no_counts if self._samples_left else self._usual_counts

    def _set_counts(self, callee: object, frame: FrameType, fewest_frames: float) -> None:
        _, caller, site, _ = self._given
        detours = ordinary.Detours(caller, frame.f_globals, self._function.options)
        frames = detours.frames_a_call(site, callee, is_global=site.call.callee.variable in caller.co_names)
        self._frames_a_call = max(frames, fewest_frames)
        self.counts = self._usual_counts = ordinary.CHECKPOINTS.table(self._most_frames, self._frames_a_call)


_ABSENT: Any = object()


def bind_method(receiver: Any, function: Any = _ABSENT) -> Any:
    """One callee from what a method load leaves. Given a single argument, that is the callee already."""
    if function is _ABSENT:
        return receiver
    return partial(function, None) if receiver is None else MethodType(function, receiver)


class HiddenArguments:
    """Holds the fuel and the linker of a copy that reads its frame, on that frame's stack, where it can't see them."""

    _of_frames: ClassVar[weakref.WeakValueDictionary[int, HiddenArguments]] = weakref.WeakValueDictionary()

    def __init__(self, step: Step) -> None:
        self.fuel, self.linker = step.fuel, step.linker

    def __enter__(self) -> None:
        self._of_frames[id(_getframe(1))] = self

    def __exit__(self, *_: object) -> None:
        pass

    @classmethod
    def of_caller(cls) -> HiddenArguments:
        return cls._of_frames[id(_getframe(1))]
