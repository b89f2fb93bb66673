"""Telling when a private copy of a generator or coroutine is being closed.

`close` drops what a generator returns, so a step would be lost, and its call never made. A copy that catches its
closing and goes on must therefore make ordinary calls. What it has caught doesn't tell: that is mostly GeneratorExit,
but may be any error that its own delegate raised as it was closed.

Its caller does tell. `send` and `throw` come by way of the frame that delegates to it, and `close` never does.
So a copy that can catch anything notes its `resumer()` as it starts, and compares that at each tail call.
"""

from sys import _getframe


def resumer() -> int:
    """A number for the frame that has started or resumed the generator which calls this."""
    return id(_getframe(1).f_back)
