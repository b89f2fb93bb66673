"""What stands between a generator, coroutine or async generator that started deep, and the copy that does its work.

A long chain of generators has a relay every so many levels. An item from the far end would pass through all of them, so
where the generators between two relays only pass items along, the two are *linked*. The outermost relay of those that
are linked resumes the innermost one's copy directly. The generators between stay suspended just as they were. When that
copy ends, its result or exception is handed up through them in the ordinary way.
"""

from __future__ import annotations

import sys
from operator import call
from typing import Any, NamedTuple

from tco.deep.check.hidden import hidden
from tco.deep.generators.delegation import Passage, delegate_reader, is_async_item, is_running, passage
from tco.deep.generators.shown import ShownDelegate
from tco.deep.stack.handling import raise_unchanged, while_handling
from tco.deep.stack.loans import LONG, Loan, innermost
from tco.deep.stack.tracebacks import drop_own_entry

_SPECIAL = GeneratorExit, StopIteration
"""Generators don't simply forward these."""
_FIRST_OFFER = 4
"""A relay asks for a link after this many items, and again whenever the number has doubled."""
_LONGEST_WAIT = 1024
"""The most items between two offers. Passing this many along takes about as long as making a link."""

_left_to_close: list[Any] = []


class _Answer(NamedTuple):
    value: Any
    is_result: bool = False
    is_raised: bool = False


class _Link(NamedTuple):
    relay: Relay
    way: Passage
    """Down to that relay."""


class Relay:
    """Each `next` resumes the copy once, with what was last sent or thrown, and leaves its answer for `take`."""

    def __init__(self, copy: Any, loan: Loan | None, is_async_generator: bool) -> None:
        self._copy = copy
        self._loan = loan
        self._values: list[Any] = [None]
        self.take, self.send = self._values.pop, self._values.append
        self._is_thrown = False
        """Whether the value is an exception."""
        self.finished = False
        """Whether the value is the copy's result."""
        self._answers: list[_Answer] = []
        """What is to be given in place of resuming the copy, which has been resumed directly."""
        self._items, self._next_offer = 0, _FIRST_OFFER
        self._may_skip = loan is not None and is_worth_skipping(loan)
        """Whether the chain is too long for the undecorated program, which could otherwise miss the skipped frames."""
        self._above: Relay | None = None
        self._below: _Link | None = None
        self._route: list[_Link] = []
        """In the outermost linked relay: the others, each with the whole passage down to it."""
        self._is_exposed = False
        """In the outermost linked relay: whether the program has been shown a way to the skipped generators."""
        self._last_item: Any = None
        """What the variables of skipped loops should hold."""
        self._is_async_generator = is_async_generator
        self._is_awaiting = False
        self._last_async_item: Any = None
        self._delegate_of = delegate_reader(copy)
        self.is_delegating = False
        """Whether the copy is suspended in a `yield from` or an `await`."""

    def __iter__(self) -> Relay:
        return self

    @hidden
    def __next__(self) -> Relay:
        if self._answers:
            self._values[0], self.finished, is_raised = self._answers.pop()
            self._is_thrown = False
            if is_raised:
                raise_unchanged(self.take())
            self.is_delegating = self._delegate_of(self._copy) is not None
            return self
        if self._above or self._is_exposed:  # The program has resumed a skipped generator, or has come to hold one.
            self._outermost()._unlink_all()
        if not self._below or not self._resume_innermost():
            self._resume()
            if self._below:
                self._last_item = self._values[0]
        self.is_delegating = self._delegate_of(self._copy) is not None
        if self._is_async_generator:
            self._is_awaiting = not is_async_item(self._values[0])
            if self._below and not self._is_awaiting:
                self._last_async_item = self._values[0]
        if self._may_skip and not self._is_awaiting:
            self._items += 1
            if self._items >= self._next_offer and not self.finished:
                self._offer()
        return self

    @hidden
    def shown_delegate(self) -> ShownDelegate:
        """What the relayed generator waits for: an object that stands for what the copy is waiting for."""
        shown = ShownDelegate()
        shown.find = self._hand_out_delegate
        return shown

    def _hand_out_delegate(self) -> Any:
        """What the copy is waiting for, or None while the chain is running.

        It leads to the levels under it, which the program may keep and resume. So the chain is unlinked before it next
        runs, and then linked only past levels that nothing holds. That is put off because any thread may be asking.
        """
        outermost = self._outermost()
        if any(is_running(innermost_link.relay._copy) for innermost_link in outermost._route[-1:]):
            return None
        outermost._is_exposed = True
        return self._delegate_of(self._copy)

    def throw(self) -> None:
        """Pass on the exception that is being handled."""
        drop_own_entry()
        self._values[:] = [sys.exception()]
        self._is_thrown = True

    @hidden
    def _resume(self) -> None:
        copy, loan, is_thrown, self._is_thrown = self._copy, self._loan, self._is_thrown, False
        if is_thrown and getattr(copy, "cr_frame", copy) is None:  # The collector has closed the copy first.
            raise_unchanged(self.take())
        if loan:
            loan.prepare_to_resume(is_thrown)
            if loan.needs_segment and sys.is_finalizing() and isinstance(self._values[0], GeneratorExit):
                self._close_without_segments()
        try:
            step = copy.throw if is_thrown else copy.send
            self.send(loan.run(call, step, self.take()) if loan else step(self.take()))
        except StopIteration as stop:
            self.send(stop.value)
            self.finished = True
        finally:
            offer = loan.offers.pop() if loan and loan.offers else None
        if offer and not self.finished:
            self._link(offer)

    @hidden
    def _resume_innermost(self) -> bool:
        """False if every link has gone, and it is this relay's own copy that is to be resumed."""
        while self._below:
            relay, way = self._route[-1] if self._route and not self._route[-1].relay._below else self._extend_route()
            if self._is_thrown and (not way.is_transparent or isinstance(self._values[0], _SPECIAL)):
                self._unlink_all()  # A loop would keep the exception, and a handler would chain it.
                break
            is_dropped = way.has_loop or (way.has_async_loop and not self._is_awaiting)
            relay._values[:] = [None if is_dropped else self._values[0]]
            relay._is_thrown, self._is_thrown, self._values[0] = self._is_thrown, False, None
            try:
                if way.handled is None:
                    relay._resume()
                else:
                    while_handling(way.handled, relay._resume)
            except BaseException as error:
                relay._values[:] = [error]
                relay._is_thrown = True
            if not relay.finished and not relay._is_thrown and relay._is_shown_rightly():
                self._values[0] = item = relay.take()
                self._last_item = item if way.has_loop or relay._below else None
                return True
            relay._answers.append(_Answer(relay.take(), relay.finished, relay._is_thrown))
            self._unlink_last()
        return False

    @hidden
    def _is_shown_rightly(self) -> bool:
        """Whether the skipped relayed generator still pauses as its copy does: in a `yield from`, or not.

        An async generator's changes with each `await`, which is too often to follow.
        """
        return self._is_async_generator or self.is_delegating == (self._delegate_of(self._copy) is not None)

    def _offer(self) -> None:
        self._next_offer = self._items + min(self._items, _LONGEST_WAIT)
        enclosing = innermost()
        if enclosing and enclosing.offers is not None:
            enclosing.offers[:] = [self]

    def _link(self, inner: Relay) -> None:
        way = None if inner.finished else passage(self._copy, inner)
        if way:
            self._below, inner._above = _Link(inner, way), self
            inner._route.clear()
            inner._last_item = inner._last_async_item = None
        if not self._may_skip:
            self._may_skip, self._next_offer = True, 0

    def _extend_route(self) -> _Link:
        relay, way = self._route[-1] if self._route else (self, Passage())
        while relay._below:
            relay, step = relay._below
            way = way.then(step)
            self._route.append(_Link(relay, way))
        return _Link(relay, way)

    @hidden
    def _unlink_last(self, is_awaiting: bool = False) -> None:
        """The last item is passed up through any loops that it skipped, so that their variables hold it.

        If the relay `is_awaiting`, skipped async loops are then brought to their awaits too.
        """
        relay, _ = self._route.pop()
        above = relay._above
        assert above and above._below and above._loan
        (_, way), above._below, relay._above = above._below, None, None
        values = [self._last_item] if way.has_loop else []
        if way.has_async_loop:
            values = [self._last_async_item, None] if is_awaiting else [self._last_async_item]
        if values and passage(above._copy, relay, may_be_shared=True):  # The collector may have closed one of them.
            for value in values:
                relay._answers.append(_Answer(value))
                above._loan.run(call, above._copy.send, None)
        if not self._route:
            self._last_item = self._last_async_item = None

    def _unlink_all(self) -> None:
        self._is_exposed = False
        self._extend_route()
        while self._route:
            self._unlink_last(self._is_awaiting)

    def _outermost(self) -> Relay:
        relay = self
        while relay._above:
            relay = relay._above
        return relay

    def _close_without_segments(self) -> None:
        """As the interpreter exits, the first relay that is short of stack closes each part of the chain in turn."""
        _left_to_close.append(self._copy)
        if len(_left_to_close) == 1:
            try:
                for copy in _left_to_close:
                    copy.close()
            finally:
                _left_to_close.clear()
        raise_unchanged(self.take())


def is_worth_skipping(loan: Loan) -> bool:
    """Under a raised limit too, or a long chain would take quadratic time."""
    return loan.is_beyond_limit or loan.depth > LONG
