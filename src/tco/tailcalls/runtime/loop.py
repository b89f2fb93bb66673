"""The trampoline loop, shared by both backends.

An entry that reaches an eliminable call makes a run, `[step, parameters, dropped]`, and calls that step itself. Only if
there is a second does it call `drive(run)`. So there are never more frames than there would be without `@tco`.

Each step takes its parameters from the run. It ends with a value, or fills the run with the next call and returns the
run itself, which no user's code ever sees and so can't return.
"""

from __future__ import annotations

from collections.abc import Generator
from types import coroutine
from typing import Any, NoReturn

from tco.core.flags import CO_COROUTINE
from tco.tailcalls.runtime.history import add_note
from tco.tailcalls.runtime.steps import Run
from tco.tailcalls.runtime.tracebacks import tidy


class _Released:
    def __repr__(self) -> str:
        return "<released by a tail call>"


RELEASED = _Released()
"""What an entry's parameters hold under the loop. `inspect.formatargvalues` would fail on unbound ones."""


def drive(run: Run) -> Any:
    try:
        while True:
            step = run[0]
            copy = step.copy if step.checked is run or step.checked is None else step.prepare(run)
            result = copy(run)
            if result is not run:
                return None if run[2] else result
    except BaseException as error:
        let_out(error, run)
        raise
    finally:
        run.clear()  # Steps remember the run that they were prepared for.


@coroutine
def delegate(run: Run) -> Generator[Any, Any, Any]:
    """`drive` for generators and coroutines."""
    try:
        while True:
            step = run[0]
            copy = step.copy if step.checked is run or step.checked is None else step.prepare(run)
            result = yield from copy(run)
            if result is not run:
                return None if run[2] else result
    except GeneratorExit:
        if run[1] is None:
            raise
        unfinished = run[:]
    except BaseException as error:
        let_out(error, run)
        raise
    finally:
        run.clear()
    finish_closing(unfinished)


def let_out(error: BaseException, run: Run) -> None:
    """Called with an exception that has left a step, from the frame that called the step."""
    if type(error) is GeneratorExit and run[1] is not None:
        finish_closing(run)
    try:
        add_note(error, run)
        tidy(error)
    except (RecursionError, ImportError):  # At the limit or at shutdown, the user's exception must still get out.
        pass


def finish_closing(run: Run) -> NoReturn:
    """A step has caught GeneratorExit and gone on to a tail call, which `close` would have run."""
    kind = "coroutine" if run[0].copy.__code__.co_flags & CO_COROUTINE else "generator"
    for _ in delegate(run):
        raise RuntimeError(f"{kind} ignored GeneratorExit")
    raise GeneratorExit
