"""`Trampoline`, whose methods make the steps of a description."""

from __future__ import annotations

import reprlib
import threading
from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any, Generic, Never, TypeVar

from tco.trampoline.interpreter import interpret
from tco.trampoline.nodes import CALL, DEFER, DELAY, DONE, FAIL, FLAT_MAP, MAP, MEMOIZE, RECOVER, Failure, Node
from tco.trampoline.printing import brief_repr, not_callable

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)


class Trampoline(Node, Generic[T_co]):
    """An immutable description of a computation, which `run` carries out in constant stack.

    Nothing happens before `run`, and a description can be run any number of times, from several threads at once.
    """

    __slots__ = ()

    def __init__(self, *args: Never) -> None:
        raise TypeError("make a Trampoline with Trampoline.done, delay, defer, fail or traverse, or with @trampolined")

    @staticmethod
    def done(value: T) -> Trampoline[T]:
        """A step that gives `value`."""
        step = Step()
        step._kind = DONE
        step._value = value
        return step

    @staticmethod
    def delay(function: Callable[[], T]) -> Trampoline[T]:
        """A step that gives `function()`, called anew in each run."""
        if not callable(function):
            raise not_callable("delay", function)
        step = Step()
        step._kind = DELAY
        step._function = function
        return step

    @staticmethod
    def defer(function: Callable[[], Trampoline[T]]) -> Trampoline[T]:
        """A step that continues with the Trampoline `function()`. Wrap a recursive call in this."""
        if not callable(function):
            raise not_callable("defer", function)
        step = Step()
        step._kind = DEFER
        step._function = function
        return step

    @staticmethod
    def fail(error: BaseException) -> Trampoline[Never]:
        """A step that raises `error`."""
        if not isinstance(error, BaseException):
            raise TypeError(f"fail takes an exception instance, not {reprlib.repr(error)}")
        step = Step()
        step._kind = FAIL
        step._value = Failure(error)
        return step

    @staticmethod
    def traverse(items: Iterable[T], function: Callable[[T], Trampoline[U]]) -> Trampoline[list[U]]:
        """A step that runs `function(item)` for each item in order, and gives a list of the values.

        `items` is copied now, so that an iterator serves every run.
        """
        if not callable(function):
            raise not_callable("traverse", function)
        return call_of(_traverse, tuple(items), function)

    def map(self, function: Callable[[T_co], U]) -> Trampoline[U]:
        """This step, with `function` applied to its value."""
        if not callable(function):
            raise not_callable("map", function)
        step = Step()
        step._kind = MAP
        step._source = self
        step._function = function
        return step

    def flat_map(self, function: Callable[[T_co], Trampoline[U]]) -> Trampoline[U]:
        """This step, and then the Trampoline that `function` makes of its value."""
        if not callable(function):
            raise not_callable("flat_map", function)
        step = Step()
        step._kind = FLAT_MAP
        step._source = self
        step._function = function
        return step

    def recover(self, function: Callable[[Exception], Trampoline[U]]) -> Trampoline[T_co | U]:
        """This step, or if it raises an `Exception`, the Trampoline that `function` makes of the error."""
        if not callable(function):
            raise not_callable("recover", function)
        step = Step()
        step._kind = RECOVER
        step._source = self
        step._function = function
        return step

    def memoize(self) -> Trampoline[T_co]:
        """This step, run once for all runs and threads. An error is not remembered."""
        step = Step()
        step._kind = MEMOIZE
        step._function = _Memo(self)
        return step

    def run(self) -> T_co:
        """Carry out the computation, and return its value or raise its error."""
        stack: list[Any] = []
        try:
            value: T_co = interpret(self, stack)
        except BaseException as interrupt:
            if not stack:
                raise
            # Ctrl-C arrived while the loop was busy with another error. The waiting generators must still see it.
            value = interpret(Trampoline.fail(interrupt), stack)
        return value

    def __repr__(self) -> str:
        return brief_repr(self)


class Step(Trampoline[Any]):
    """The class of every step. Unlike `Trampoline`, it can be called."""

    __slots__ = ()
    if not TYPE_CHECKING:
        __init__ = object.__init__


def call_of(function: Callable[..., Any], *args: Any) -> Trampoline[Any]:
    """A step that runs the generator `function(*args)`."""
    step = Step()
    step._kind, step._function, step._args, step._kwargs = CALL, function, args, {}
    return step


class _Memo:
    """The function of a `memoize` step. It gives the remembered result, or else a step that computes it."""

    __slots__ = ("_lock", "_result", "source")

    def __init__(self, source: Trampoline[Any]) -> None:
        self.source, self._lock = source, threading.RLock()
        self._result: Trampoline[Any] | None = None

    def __call__(self) -> Trampoline[Any]:
        return self._result or call_of(self._evaluate)

    def _evaluate(self) -> Generator[Any, Any, Trampoline[Any]]:
        with self._lock:
            if self._result is None:
                try:
                    result = Trampoline.done((yield self.source))
                except StopIteration as error:  # Leaving a generator would turn it into a RuntimeError.
                    return Trampoline.fail(error)
                self._result = self.source = self._result or result  # The source may have run this very step.
        return self._result


def _traverse(items: tuple[T, ...], function: Callable[[T], Trampoline[U]]) -> Generator[Any, Any, Any]:
    values = []
    try:
        for item in items:
            step = function(item)
            if type(step) is not Step:
                raise TypeError(
                    f"traverse's function must return a Trampoline, not {brief_repr(step)}: use Trampoline.done"
                )
            values.append(step._value if step._kind is DONE else (yield step))
    except StopIteration as error:  # Leaving a generator would turn it into a RuntimeError.
        return Trampoline.fail(error)
    return values


_traverse.__name__ = "Trampoline.traverse"  # As its steps are printed.
