"""An error's way up the stack of `interpreter.py`, to a generator or a `recover` that handles it."""

from __future__ import annotations

import sys
from types import GeneratorType
from typing import Any

from tco.core.frames import is_ours
from tco.trampoline.nodes import DONE, RECOVER, Node


def unwind(error: BaseException, stack: list[Any], step_class: type[Node]) -> tuple[Any, Any]:
    """Pass `error` up the stack. Return the next step and the frame that made it, or raise if no frame handles it."""
    handled_outside = sys.exception()
    contexts: dict[int, BaseException] = {}
    while stack:
        frame = stack[-1]
        if type(frame) is GeneratorType:
            try:
                return frame.throw(error), frame
            except StopIteration as stop:
                stack.pop()
                return _as_step(stop.value, step_class), frame
            except BaseException as raised:
                error = without_interpreter(raised)
                if frame.gi_suspended:  # This is Ctrl-C, just after the generator yielded again.
                    continue
        stack.pop()
        if type(frame) is step_class and frame._kind is RECOVER and isinstance(error, Exception):
            try:
                return frame._function(error), frame
            except BaseException as raised:
                # Calling the function in an `except` block would chain the errors too, but in quadratic time.
                _note_contexts(error, contexts)
                if id(raised) not in contexts and raised.__context__ is handled_outside:
                    raised.__context__ = error
                error = without_interpreter(raised)
    context = error.__context__
    try:
        raise error
    finally:
        if context is not None:  # `raise` replaces it when `run` is called in an `except` block.
            error.__context__ = context
        del error


def without_interpreter(error: BaseException) -> BaseException:
    """Drop the interpreter's entries from a traceback, so that it reads like one of plain recursion."""
    entry = error.__traceback__
    while entry and is_ours(entry.tb_frame.f_code):
        entry = entry.tb_next
    return error.with_traceback(entry)


def _note_contexts(error: BaseException | None, contexts: dict[int, BaseException]) -> None:
    """Add an error and its chain of contexts. To give one of these a later error as its context would make a cycle."""
    while error is not None and id(error) not in contexts:
        contexts[id(error)] = error
        error = error.__context__


def _as_step(returned: Any, step_class: type[Node]) -> Node:
    if type(returned) is step_class:
        return returned
    step = step_class()
    step._kind, step._value = DONE, returned
    return step
