"""The runtime's object for one tail call, which decides: does the callee get an ordinary call, or a private copy?

Code of the bytecode backend asks for a *target*, and calls that by its convention. Code of the AST backend asks for a
stand-in that takes the same arguments as the callee, and returns a `Step`.
"""

from __future__ import annotations

import sys
import weakref
from _thread import _local
from collections.abc import Callable
from functools import partial
from sys import _getframe, getrefcount
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from tco.analysis.leftovers import TailCall
from tco.core.frames import variables_of
from tco.core.log import debug
from tco.core.marks import protection_of
from tco.core.resolution import function_behind, placeholders_in, special_method, unwrap
from tco.tailcalls.lifetimes.window import Pace
from tco.tailcalls.runtime import steps
from tco.tailcalls.runtime.forms import Forms, InPlaceOf, Lead
from tco.tailcalls.runtime.linker import CANNOT_LINK, Copy, Link, Linker, Table, linker_for
from tco.tailcalls.runtime.partners import plan_for_copy
from tco.tailcalls.runtime.plans import Convention, Setting, convention, is_decorated
from tco.tailcalls.runtime.reach import uncounted_frames
from tco.tailcalls.runtime.steps import Chain, Step, new_step

MOST_OPEN = 24
"""How many tail calls may be open before an entry turns to copies."""
MOST_SUSPENDED = 6
"""The same for generators and coroutines, where each item passes through every frame."""
_NONE_OPEN = 3
"""The references to a token that are no open call's: its holder's, the asking frame's, and `getrefcount`'s own."""
_ALWAYS_ORDINARY = 2**29
_WEIGHED_CALLS = 3
"""How many of a site's first calls have their frame weighed. The very first may have small values that start a loop."""
_MOST_REBINDINGS = 8

_weak_reference_offset = vars(type)["__weakrefoffset__"].__get__
_HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()
_Shared: Any = object if _HAS_GIL else _local  # Without the GIL, threads would fight over one count.


class OpenCalls(_Shared):  # type: ignore[misc]
    """A frame that waits for an ordinary tail call holds the token, so its reference count needs no handler."""

    def __init__(self, name: str) -> None:
        self.token, self._name = object(), name

    def __reduce__(self) -> str:
        return self._name


PLAIN_CALLS, SUSPENDED_CALLS = OpenCalls("PLAIN_CALLS"), OpenCalls("SUSPENDED_CALLS")


def open_calls(kind: int) -> OpenCalls:
    return SUSPENDED_CALLS if kind else PLAIN_CALLS


def all_tokens() -> list[object]:
    """While this list is held, every entry turns to copies at once."""
    return [PLAIN_CALLS.token, SUSPENDED_CALLS.token] * MOST_OPEN


class Site:
    """One tail call in a private copy, where it is a constant."""

    def __init__(self, setting: Setting, forms: Forms) -> None:
        self._forms = forms
        self._use(setting)

    def _use(self, setting: Setting) -> None:
        self._setting = setting
        self.function, self.method = (convention(setting, form) for form in self._forms)
        self._has_shape = self._forms.function.shape is not None
        self._with_presets: dict[object, Convention] = {}
        self._wrapped_method = self._convention_with(1, (), is_like_method=True)

    def target(self, callee: Any, linker: Linker) -> tuple[Copy, FunctionType] | None:
        """What to call in place of a callee, and the function behind it. None means an ordinary call."""
        kind = type(callee)  # First the two wrappers that are common in long chains, and that add one argument.
        if kind is not partial:
            function, receiver = special_method(kind, "__call__"), callee
        elif len(callee.args) == 1 and not callee.keywords:
            function, receiver = callee.func, callee.args[0]
        else:
            function = receiver = None
        if type(function) is FunctionType and receiver is not None:
            table = linker.tables.get(self._wrapped_method)
            link = table and (table.inline.get(function) or table.inline.get(id(function.__code__)))
            if link and link.code is function.__code__ and link.globals is function.__globals__:
                lead = receiver if self._has_shape else (callee, receiver)
                return link.copy and (MethodType(link.copy, lead), function)

        function, arguments, keywords = unwrap(callee)
        link = self._link(callee, function, arguments, keywords, linker)
        if not link:
            return None
        copy = link.copy or link.target(function)
        if link.convention.form.lead is Lead.PRESETS:
            return partial(copy, (callee, arguments, keywords)), function
        if link.convention.form.lead is Lead.WRAPPED_RECEIVER:
            return MethodType(copy, (callee, *arguments)), function
        if keywords:
            arguments = *self._not_given(keywords).values(), *arguments
        if len(arguments) == 1 and arguments[0] is not None:
            return MethodType(copy, arguments[0]), function
        return partial(copy, *arguments) if arguments else copy, function

    def stand_in(self, callee: Any, is_closing: bool = False) -> Any:
        """What to call in place of a callee: the callee itself, or what returns a step for the same arguments."""
        if is_closing:
            return callee
        frame = _getframe(1)
        if type(callee) is FunctionType:
            code, make_step = linker_for(frame.f_globals).table(self.function).step_makers.get(callee, (None, None))
            if code is callee.__code__:
                return make_step
        return self._stand_in(callee, frame, fuel=0)

    def _stand_in(self, callee: Any, frame: FrameType, fuel: int) -> Any:
        function, arguments, keywords = unwrap(callee)
        linker = linker_for(frame.f_globals)
        link = self._link(callee, function, arguments, keywords, linker)
        if not link:
            return callee
        try:
            if not fuel and not link.may_unwind(function, frame):
                fuel = 1
            make_step = _step_maker(link, function, fuel)
        except CANNOT_LINK:
            return callee
        if callee is function:
            if not fuel and link.lasts_anyway:
                linker.table(self.function).step_makers[function] = link.code, make_step
            return make_step
        if type(callee) is MethodType and callee.__func__ is function:
            return MethodType(make_step, callee.__self__)
        return InPlaceOf(make_step, *arguments, **keywords).named_as(callee)

    def _link(
        self, callee: Any, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], linker: Linker
    ) -> Link | None:
        """The link to the copy of the function behind a callee, which adds some arguments and keywords."""
        if type(function) is not FunctionType:
            return None
        try:
            if callee is function:
                link = linker.link(function, self.function)
            elif type(callee) is MethodType and callee.__func__ is function:
                link = linker.link(function, self.method)
            else:
                shape, gaps = self._forms.function.shape, placeholders_in(arguments)
                if shape and shape.positional < gaps:
                    return None
                is_like_method = len(arguments) == 1 and not keywords and arguments[0] is not None
                presets = self._convention_with(len(arguments) - gaps, (*self._not_given(keywords),), is_like_method)
                link = linker.link(function, presets)
        except CANNOT_LINK:
            return None
        return link if link.plan else None

    def _not_given(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Those of a `partial`'s keywords that the site doesn't override."""
        shape = self._forms.function.shape
        if not shape or not shape.keywords:
            return keywords
        return {name: value for name, value in keywords.items() if name not in shape.keywords}

    def _convention_with(self, count: int, keywords: tuple[str, ...], is_like_method: bool) -> Convention:
        key = count, keywords, is_like_method
        if key not in self._with_presets:
            self._with_presets[key] = convention(self._setting, self._forms.through_wrapper(*key))
        return self._with_presets[key]


def _step_maker(link: Link, function: FunctionType, fuel: int) -> Callable[..., Step]:
    def make_step(*arguments: Any, **keywords: Any) -> Step:
        assert link.plan
        try:
            step = new_step(link, function, link.plan.binder.like(function)(*arguments, **keywords))
        except TypeError as error:  # A wrong call is its caller's error.
            error.__traceback__ = None
            raise
        step.fuel = fuel
        return step

    # Python names the callee if `*` or `**` is given something wrong.
    make_step.__qualname__, make_step.__module__ = function.__qualname__, function.__module__
    return make_step


class EntryCall(NamedTuple):
    """What a backend knows about one tail call in an entry."""

    setting: Setting
    forms: Forms
    site: TailCall
    code: CodeType
    is_named: bool
    """Whether the callee is a global's name."""
    reads_frame: bool = False
    """Such a function can hold no token. Nor is it weighed, since before 3.13 a look changes what it sees."""


class EntrySite(Site):
    """A tail call in an entry. Its code makes an ordinary call while the token's count is under `limit`.

    The limit is zero, so that each call looks for a copy, until the first calls have been weighed; while they leave
    large values behind; and where the callee may lead to a loop of undecorated functions. For a global's name
    that is decided by the function itself, and the limit holds only while the name means the one that is `expected`.
    """

    def __init__(self, call: EntryCall) -> None:
        self._call, self._forms = call, call.forms
        self.limit = 0
        self.expected: Callable[[], object] = _nothing
        self.fuel = 0
        """What the first copy gets."""
        self.is_named = self._is_guarded = call.is_named
        self._rebindings = 0
        self._has_started = self._is_settled = False
        self._usual_limit = self._calls_to_weigh = 0
        self._functions: Callable[[], Table | None] = _nothing
        self._methods: Callable[[], Table | None] = _nothing

    def __reduce__(self) -> tuple[Any, ...]:
        return EntrySite, (self._call,)

    def target_for(self, callee: Any) -> tuple[Copy, FunctionType] | None:
        """`target`, for a call that its code hasn't made as an ordinary one."""
        kind, function, table = type(callee), callee, self._functions()
        if table and (not self._is_guarded or callee is self.expected()):
            if kind is MethodType:
                function, table = callee.__func__, self._methods()
            elif kind is BuiltinFunctionType or kind is type:
                return None
            if table and type(function) is FunctionType:
                code = function.__code__
                link = table.inline.get(function) or table.inline.get(id(code))
                if link and link.code is code and link.globals is function.__globals__:
                    copy = link.copy
                    return copy and (copy if function is callee else MethodType(copy, callee.__self__), function)
        if self._settle_on_ordinary(callee, _getframe(1)):
            return None
        return self.target(callee, self._linker(_getframe(1)))

    def target_for_method(self, function: FunctionType) -> Copy | None:
        """The same for a function that a method load has left beside its receiver."""
        table = self._methods()
        link = table and table.inline.get(function)
        if link and link.code is function.__code__:
            return link.copy
        if self._settle_on_ordinary(function, _getframe(1)):
            return None
        try:
            link = self._linker(_getframe(1)).link(function, self.method)
        except CANNOT_LINK:
            return None
        return link.target(function) if link.plan else None

    def stand_in(self, callee: Any, is_closing: bool = False) -> Any:
        frame = _getframe(1)
        if self._settle_on_ordinary(callee, frame):
            return callee
        # A step is slow and drops its caller at once, so a decorated callee is spared it while few calls are open.
        is_counted = self.fuel == steps.FIRST_FUEL and not self.is_named
        if is_counted and is_decorated(function_behind(callee)) and self._has_fewer_open_than(self._limit_for(0)):
            return callee
        return self._stand_in(callee, frame, self.fuel)

    def chain(self) -> Chain:
        """The state with which the loop runs the rest of a chain."""
        return Chain(self._pace, self._setting)

    def _linker(self, frame: FrameType) -> Linker:
        linker = linker_for(frame.f_globals)
        if self._is_settled and not self._functions():
            self._functions = weakref.ref(linker.table(self.function))
            self._methods = weakref.ref(linker.table(self.method))
        return linker

    def _settle_on_ordinary(self, callee: Any, frame: FrameType) -> bool:
        """Settle whatever is open about the limit, and say whether this call would then have been an ordinary one."""
        is_expected = not self._is_guarded or callee is self.expected()
        if self._is_settled and is_expected:
            return False
        try:
            if not self._has_started:
                self._start(frame)
            if not is_expected:
                self._expect(callee, frame)
            if self._calls_to_weigh:
                self._weigh(frame)
        except CANNOT_LINK:
            return True
        self._is_settled = not self._calls_to_weigh
        self._follow_pace()
        return not self._pace.is_heavy and self._has_fewer_open_than(self._usual_limit)

    def _has_fewer_open_than(self, limit: int) -> bool:
        return not self._call.reads_frame and getrefcount(open_calls(self._setting.kind).token) < limit

    def _start(self, frame: FrameType) -> None:
        call = self._call
        self._use(call.setting._replace(is_protected=protection_of(frame.f_code) is not None))
        self._pace = Pace(call.code.co_qualname, self._follow_pace)
        self._calls_to_weigh = 0 if call.reads_frame or not call.site.not_passed(call.code) else _WEIGHED_CALLS
        self._usual_limit = 0 if call.is_named else self._limit_for(uncounted_frames(call.site, frame, call.setting))
        self._has_started = True

    def _expect(self, callee: Any, frame: FrameType) -> None:
        """Decide the limit for what a global's name means now."""
        self.limit = self._usual_limit = 0
        self._rebindings += 1
        if self._rebindings > _MOST_REBINDINGS or not _weak_reference_offset(type(callee)):
            self._is_guarded = False
            return
        function = function_behind(callee)
        if type(function) is not FunctionType or not plan_for_copy(function, frame.f_globals, self._setting):
            self._usual_limit = _ALWAYS_ORDINARY
        elif is_decorated(function):
            self._usual_limit = self._limit_for(0)
        else:
            self._usual_limit = self._limit_for(uncounted_frames(self._call.site, frame, self._setting, function))
        self.expected = weakref.ref(callee)

    def _limit_for(self, uncounted: int | None) -> int:
        """The limit for a call that may be followed by so many undecorated frames, or by any number."""
        if uncounted is None or self._setting.options.history:
            debug("%s: `%s` always looks for a copy", self._call.code.co_qualname, self._call.site.call.callee)
            return 0
        return _NONE_OPEN + (MOST_SUSPENDED if self._setting.kind else MOST_OPEN) // (1 + uncounted)

    def _weigh(self, frame: FrameType) -> None:
        self._calls_to_weigh = max(self._calls_to_weigh - 1, 0)
        variables = variables_of(frame)
        values = [variables[name] for name in self._call.site.not_passed(self._call.code) if name in variables]
        del variables
        self._pace.weigh_frame(values)

    def _follow_pace(self) -> None:
        """A chain's first frames stay until it ends, so there are few of them while its values are large."""
        is_heavy = self._pace.is_heavy and self._usual_limit != _ALWAYS_ORDINARY
        self.limit = self._usual_limit if self._is_settled and not is_heavy else 0
        self.fuel = 0 if self._setting.options.history else 1 if is_heavy else steps.FIRST_FUEL


def _nothing() -> None:
    """A weak reference that is dead."""
