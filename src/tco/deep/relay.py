"""What stands between a generator, coroutine or async generator that started deep, and the copy that does its work."""

from __future__ import annotations

import sys
from typing import Any

from tco.deep import gauge, tracebacks
from tco.deep.hops import Hop, can_hop

_left_to_close: list[Any] = []


class Relay:
    """Each `next` resumes the copy once, with what was last sent or thrown."""

    def __init__(self, copy: Any, hop: Hop | None) -> None:
        self._copy = copy
        self._hop = hop
        self._thrown = False
        self._values: list[Any] = [None]
        self.finished = False

    def __iter__(self) -> Relay:
        return self

    def __next__(self) -> Relay:
        hop = self._hop
        # An exception is passed down a chain in C, where no frame shows how deep it is.
        if hop and (hop.led_deeper or self._thrown or gauge.constant.is_deep()) and can_hop():
            hop.run(self._resume)
        elif hop and sys.is_finalizing() and isinstance(self._values[0], GeneratorExit):
            self._close_without_segments()
        else:
            self._resume()
        return self

    def take(self) -> Any:
        """What the copy has yielded or returned."""
        return self._values.pop()

    def send(self, value: Any) -> None:
        self._values.append(value)

    def throw(self) -> None:
        """Pass on the exception that is being handled."""
        tracebacks.tidy()
        self._values[:] = [sys.exception()]
        self._thrown = True

    def _resume(self) -> None:
        copy, thrown, self._thrown = self._copy, self._thrown, False
        if thrown and getattr(copy, "cr_frame", copy) is None:  # The collector has closed the copy first.
            raise self.take()
        try:
            self._values.append((copy.throw if thrown else copy.send)(self.take()))
        except StopIteration as stop:
            self._values.append(stop.value)
            self.finished = True

    def _close_without_segments(self) -> None:
        """As the interpreter exits, the outermost relay closes each part of the chain in turn."""
        _left_to_close.append(self._copy)
        if len(_left_to_close) == 1:
            try:
                for copy in _left_to_close:
                    copy.close()
            finally:
                _left_to_close.clear()
        raise self.take()
