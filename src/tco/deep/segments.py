"""Stack segments: running a call in a new greenlet, on the same thread and in the same surroundings.

A greenlet begins with the C stack and the recursion depth of the one that starts it. So each descent has a root, made
where the stack first grew deep, that starts all its segments. They take turns on the stack above that point.
"""

from __future__ import annotations

import gc
import sys
from _thread import _local
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from greenlet import GreenletExit, getcurrent, greenlet  # type: ignore[import-untyped,unused-ignore]

from tco.deep import gauge
from tco.deep.gauge import Stretch

_MANY_SEGMENTS = 100
_clear_lookups = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
"""Each name that the interpreter cached on the way down keeps the megabyte around it from going back to the system."""


class _Collector(_local):
    """Whether this thread has begun to collect garbage. It is told with no Python frame, where Ctrl-C would be lost."""

    running = False
    start = property(methodcaller("__setattr__", "running", True))
    stop = property(methodcaller("__setattr__", "running", False))


class Descent:
    """The segments above one root."""

    def __init__(self, origin: greenlet) -> None:
        self.origin = self.top = origin
        self.collector = _Collector()
        self._watch = partial(getattr, self.collector)
        self.frames = gauge.segment_frames(in_main_greenlet=origin.parent is None)
        """How many frames a segment may hold."""
        self.waiting: list[Segment] = []
        self.started = 0
        self.root = greenlet(any, origin.parent)

    def open(self) -> None:
        """The root runs no Python code, so no signal handler can raise in it."""
        gc.callbacks.append(self._watch)
        self.waiting.append(self.origin)
        self.root.switch(map(greenlet.switch, iter(self.waiting.pop, None)))

    def close(self) -> None:
        self.root.parent = self.origin
        self.root.throw()
        if self._watch in gc.callbacks:
            gc.callbacks.remove(self._watch)
        if self.started > _MANY_SEGMENTS:
            _clear_lookups()


class Segment(greenlet):  # type: ignore[misc,unused-ignore]
    if not TYPE_CHECKING:  # Its `__dict__` is not its own.
        __slots__ = ("call", "caller", "descent", "escaped", "handled", "result", "stretch")

    def __init__(self, descent: Descent, stretch: Stretch, call: Callable[[], Any]) -> None:
        self.caller = getcurrent()
        self.descent, self.stretch, self.call = descent, stretch, call
        self.handled = sys.exception()
        self.escaped: list[GreenletExit] = []
        self.result: list[Any] = []
        self.gr_context = self.caller.gr_context
        self.__dict__ = self.caller.__dict__  # Libraries keep their state on the current greenlet.

    def run(self) -> None:
        descent = self.descent
        try:
            descent.top = self
            self.parent = descent.origin.parent or descent.origin  # As code in a user's own greenlet expects.
            gauge.move_to(self.stretch)
            if self.handled is None:
                self.result.append(self.call())
                return
            traceback = self.handled.__traceback__
            try:
                raise self.handled
            except BaseException as handled:
                BaseException.with_traceback(handled, traceback)
                self.result.append(self.call())
        except GreenletExit as error:  # The only exception that a greenlet doesn't pass to its parent.
            self.escaped.append(error)
        finally:
            self.handled = None
            descent.top = self.parent = self.caller


def here() -> Stretch:
    """The current stretch, even if the user's own greenlets have switched since it was noted."""
    running = getcurrent()
    if type(running) is Segment:
        return running.stretch
    noted = gauge.current()
    return gauge.first_stretch() if noted.depths else noted


def current_descent() -> Descent:
    running = getcurrent()
    # The collector links objects to its own C frame, which a segment from an older root would write over.
    if type(running) is Segment and not running.descent.collector.running:
        return running.descent
    return Descent(running)


def run_on_segment(call: Callable[[], Any], descent: Descent, stretch: Stretch) -> Any:
    left, segment = here(), Segment(descent, stretch, call)
    is_first = segment.caller is descent.origin
    try:
        if is_first:
            descent.open()
        _wait_for(segment)
        if segment.escaped:
            raise segment.escaped.pop()
        return segment.result.pop()
    finally:
        gauge.move_to(left)
        if is_first:
            descent.close()


def _wait_for(segment: Segment) -> None:
    """To the user's own greenlets a descent is one greenlet, so whatever they send here is passed to its top."""
    descent = segment.descent
    descent.waiting.append(segment)
    descent.started += 1
    resume: Callable[[], object] = descent.root.switch
    while True:
        try:
            sent = resume()
            if not segment:
                return
            resume = partial(descent.top.switch, sent)
        except BaseException as error:
            if not segment:
                raise
            resume = partial(descent.top.throw, type(error), error, error.__traceback__)
