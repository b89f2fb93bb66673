"""The loop that runs a description.

It keeps what is left to do on a list of its own, so nothing here recurses. A frame on that list is one of:

    a step that has a source   waits for the outcome of that source
    a generator                waits at a `yield`
    an int                     stands for that many generators, dropped while they waited at `return (yield step)`
"""

from __future__ import annotations

from types import GeneratorType
from typing import Any

from tco.trampoline.nodes import CALL, DEFER, DELAY, DONE, FAIL, FLAT_MAP, LOOPING_CALL, MAP, MEMOIZE, RECOVER
from tco.trampoline.printing import not_a_step
from tco.trampoline.tail_yields import waits_only_to_return
from tco.trampoline.unwinding import unwind, without_interpreter


def interpret(step: Any, stack: list[Any]) -> Any:
    """Go down `step` to a value, then up `stack` until a frame makes another step of it, and so on to the result.

    A generator stays on the stack while it runs, so that Ctrl-C between any two instructions still reaches it.
    This is one function because a call for each step would take as long as the step.
    """
    step_class = type(step)
    frame: Any = None  # What made `step`.
    while True:
        try:
            while True:
                # Down.
                if type(step) is not step_class:
                    if type(step) is not GeneratorType or type(frame) is not GeneratorType:
                        raise not_a_step(step, frame)
                    stack.append(step)
                    value = None
                elif (kind := step._kind) is FLAT_MAP:
                    frame, step = step, step._source
                    if step._kind is DONE:  # The commonest source, and one that needs no frame.
                        step = frame._function(step._value)
                    else:
                        stack.append(frame)
                    continue
                elif kind is DONE:
                    value = step._value
                elif kind is CALL or kind is LOOPING_CALL:
                    if kind is LOOPING_CALL:
                        _drop_tail_caller(stack)
                    keywords = step._kwargs
                    stack.append(step._function(*step._args, **keywords) if keywords else step._function(*step._args))
                    step = keywords = value = None  # Only the generator is to hold its arguments.
                elif kind is DEFER or kind is MEMOIZE:
                    frame, step = step, step._function()
                    continue
                elif kind is MAP or kind is RECOVER:
                    stack.append(step)
                    step = step._source
                    continue
                elif kind is DELAY:
                    value = step._function()
                else:
                    assert kind is FAIL, "every kind of step has a case"
                    error = step._value.afresh()
                    break

                # Up.
                while stack:
                    frame = stack[-1]
                    if type(frame) is GeneratorType:
                        try:
                            step = frame.send(value)
                            break
                        except StopIteration as stop:
                            value = stop.value
                        stack.pop()
                        if type(value) is step_class:
                            step = value
                            break
                        continue
                    stack.pop()
                    if type(frame) is int:
                        if type(value) is step_class:  # The innermost of the dropped generators returns a step.
                            if frame > 1:
                                stack.append(frame - 1)
                            step = value
                            break
                    elif frame._kind is FLAT_MAP:
                        step = frame._function(value)
                        break
                    elif frame._kind is MAP:
                        value = frame._function(value)
                else:
                    return value
        except BaseException as raised:
            if not stack:
                raise
            error = without_interpreter(raised)
        step, frame = unwind(error, stack, step_class)
        del error


def _drop_tail_caller(stack: list[Any]) -> None:
    """If the top frame is a generator at `return (yield step)`, end it and count it."""
    if stack and type(caller := stack[-1]) is GeneratorType and waits_only_to_return(caller):
        next(caller, None)  # Letting it return is quicker than closing it.
        stack.pop()
        if stack and type(stack[-1]) is int:
            stack[-1] += 1
        else:
            stack.append(1)
