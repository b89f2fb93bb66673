"""Stack segments: running a call in a new greenlet, on the same thread and in the same surroundings.

A greenlet begins with the C stack of the one that starts it. So each descent has a root, made where the stack first ran
short, that starts all its segments. They take turns on the rest of the stack, and wait on the heap.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from itertools import compress, repeat, starmap
from operator import methodcaller
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any

from greenlet import getcurrent, greenlet  # type: ignore[import-untyped,unused-ignore]

from tco.assembler.locations import on_one_line
from tco.assembler.versions import DEFERS_REFERENCES
from tco.deep.check.hidden import hidden
from tco.deep.check.state import ThreadLocal
from tco.deep.stack import tracebacks
from tco.deep.stack.handling import raise_unchanged, while_handling

Visit = Callable[[Callable[[], None]], object]
"""It makes a call on another C stack."""

_MANY_SEGMENTS = 10
"""After a descent of more, the memory that `_clear_lookups` frees is worth the lookups that it loses."""
_DEFERRED_COUNT = 1 << 48
"""A reference count above this marks an object that frames refer to without counting."""
_clear_lookups = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
"""Each name that the interpreter cached on the way down keeps the megabyte around it from going back to the system."""
_callbacks: list[Any] = getattr(gc, "callbacks", [])


_pinned: list[object] = []


def _pinning() -> Iterator[object]:
    """Each item adds to `_pinned` the objects whose references frames don't count: without the GIL, most functions.

    The collector reads the stack to find those, and can't read a suspended segment. So it is given none to collect.
    """
    everything: list[object] = []
    listing = map(everything.extend, starmap(gc.get_objects, repeat(())))
    counts = map(partial(map, sys.getrefcount), repeat(everything))
    deferred = map(partial(compress, everything), map(partial(map, _DEFERRED_COUNT.__lt__), counts))
    return zip(listing, map(_pinned.extend, deferred), starmap(everything.clear, repeat(())), strict=False)


class _Collector(ThreadLocal):
    """What happens as a collection starts and stops. None of it runs a Python frame, where Ctrl-C would be lost."""

    running = False
    """Whether this thread has begun to collect garbage."""
    start = property(methodcaller("__setattr__", "running", True))
    stop = property(methodcaller("__setattr__", "running", False))


class _Pinner:
    start = property(partial(next, _pinning()))
    stop = property(partial(next, starmap(_pinned.clear, repeat(()))))


class Descent:
    """The segments above one root."""

    def __init__(self, origin: greenlet) -> None:
        self.origin = self.top = origin
        self.collector = _Collector()
        watchers = [self.collector, _Pinner()] if DEFERS_REFERENCES else [self.collector]
        self.watches = [partial(getattr, watcher) for watcher in watchers]
        """Its entries in `gc.callbacks`, which are given the phase."""
        self.waiting: list[greenlet] = []
        self.started = 0
        # The root runs no Python code, so no signal handler can raise in it.
        # As the interpreter exits, a daemon thread unwinds its whole C stack without the GIL. So the root has no
        # arguments to free, and the origin waits in the very call that started the root, which keeps that stack whole.
        self.root = greenlet(partial(any, map(greenlet.switch, iter(self.waiting.pop, None))), origin.parent)

    def start_root(self) -> None:
        """Start the root at this place on the C stack, and come straight back."""
        self.waiting.append(getcurrent())
        self.root.switch()

    def close(self) -> None:
        self.root.parent = self.origin
        self.root.throw()
        if self.started > _MANY_SEGMENTS:
            _clear_lookups()


class Segment(greenlet):  # type: ignore[misc,unused-ignore]
    """Libraries keep their state on the current greenlet, so this one has the attributes of the descent's origin."""

    if not TYPE_CHECKING:
        __slots__ = ("_segment_descent",)

    def __init__(self, descent: Descent, run: Callable[[], None]) -> None:
        super().__init__(run)
        self._segment_descent = descent
        self.gr_context = getcurrent().gr_context
        self.__dict__ = descent.origin.__dict__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._segment_descent.origin, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._segment_descent.origin)


@hidden
def run_on_segment(call: Callable[[], Any], arrive: Callable[[], None]) -> Any:
    """`arrive()` and then `call()`, with the C stack as empty as it was at the root."""
    caller = getcurrent()
    # The collector links objects to its own C frame, which a segment from an older root would write over.
    if type(caller) is Segment and not caller._segment_descent.collector.running:
        return _Move(caller._segment_descent, call, arrive).make()
    return _descend(call, arrive, None)


@hidden
def run_on_other_stack(call: Callable[[], Any], visit: Visit) -> Any:
    """`call()` on a segment of another C stack, which has to lie at lower addresses than this one."""
    return _descend(call, lambda: None, visit)


@hidden
def _descend(call: Callable[[], Any], arrive: Callable[[], None], visit: Visit | None) -> Any:
    descent = Descent(getcurrent())
    unwatching = map(_callbacks.remove, descent.watches)
    try:
        _callbacks.extend(descent.watches)
        if visit:
            greenlet(visit).switch(descent.start_root)
        return _Move(descent, call, arrive).make()
    finally:
        try:
            any(unwatching)  # One call, and the first here, so no signal handler comes before it ends.
        except ValueError:
            pass
        finally:
            descent.close()


class _Move:
    """One call on one segment."""

    def __init__(self, descent: Descent, call: Callable[[], Any], arrive: Callable[[], None]) -> None:
        self._descent, self._call, self._arrive = descent, call, arrive
        self._caller = getcurrent()
        self._handled = sys.exception()
        self._first_frame = _standing_for(sys._getframe().f_back)
        self._results: list[Any] = []
        self._escaped: list[BaseException] = []

    @hidden
    def make(self) -> Any:
        """To the user's own greenlets a descent is one greenlet, so whatever they send here is passed to its top."""
        descent = self._descent
        copy_context()  # A thread has no context to share until one is asked for.
        segment = Segment(descent, self._run)
        descent.waiting.append(segment)
        descent.started += 1
        resume: Callable[[], object] = descent.root.switch
        while True:
            try:
                sent = resume()
                if not segment:
                    break
                resume = partial(descent.top.switch, sent)
            except BaseException as error:
                if not segment:
                    raise
                resume = partial(descent.top.throw, type(error), error, error.__traceback__)
        if self._escaped:
            raise_unchanged(self._escaped.pop())
        return self._results.pop()

    @hidden
    def _enter(self) -> Any:
        """The first frame must not hold the handled exception, whose traceback may come to hold that frame."""
        return while_handling(self._handled, self._call)

    def _run(self) -> None:
        """Its frame is not hidden: a tracer has to have some frame to be told of."""
        descent, segment = self._descent, getcurrent()
        try:
            descent.top = segment
            segment.parent = descent.origin.parent or descent.origin  # As code in a user's own greenlet expects.
            self._arrive()
            self._results.append(self._first_frame(self._enter))
        except BaseException as error:
            tracebacks.drop_entries(error, 2)  # This frame's, and the first frame's.
            self._escaped.append(error)
        finally:
            descent.top = segment.parent = self._caller
            # A traceback may come to hold this frame. If that kept a greenlet, the thread would seem to use them.
            del descent, segment, self._descent, self._caller, self._handled, self._call


def _standing_for(frame: FrameType | None) -> FunctionType:
    """`lambda call: call()`, at the place of `frame`. A warning from a segment's first frame then blames its caller."""
    code = _call.__code__
    if frame is None:
        return FunctionType(code, {})
    like = frame.f_code
    code = code.replace(co_filename=like.co_filename, co_name=like.co_name, co_qualname=like.co_qualname)
    return FunctionType(code.replace(co_firstlineno=frame.f_lineno or 1, co_linetable=_ONE_LINE), frame.f_globals)


def _call(call: Callable[[], Any]) -> Any:
    return call()


_ONE_LINE = on_one_line(len(_call.__code__.co_code) // 2)

IS_LOADED = True
"""A signal handler may come upon this module half imported."""
