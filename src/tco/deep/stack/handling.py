"""Carrying an exception, or the fact that one is being handled, from one stack of frames to another."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, NoReturn, cast

from tco.deep.check.hidden import hidden

_finished = cast(Generator[None, None, None], (None for _ in ()))
_finished.close()

raise_unchanged = cast(Callable[[BaseException], NoReturn], _finished.throw)
"""Unlike `raise`, it leaves the exception's `__context__` alone."""


@hidden
def while_handling(error: BaseException | None, call: Callable[[], Any]) -> Any:
    """Make a call in which `sys.exception()` is `error`, if there is one."""
    if error is None:
        return call()
    traceback = error.__traceback__
    try:
        raise_unchanged(error)
    except BaseException:
        BaseException.with_traceback(error, traceback)
        return call()
