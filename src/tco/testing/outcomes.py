"""Everything that can be seen of one call."""

from __future__ import annotations

import io
import random
import reprlib
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tco.testing.room import MemoryWatch
from tco.testing.running import finish, ignoring_timeouts, within
from tco.testing.values import Pair, ValueRules

MOST_ITEMS = 1000
"""How many of a generator's items are compared, since it may be endless."""


class _Printer(reprlib.Repr):
    """Shows the start of a value, and the attributes of an object that has no `repr` of its own."""

    def repr1(self, x: Any, level: int) -> str:
        kind: Any = type(x)
        try:
            if kind.__repr__ is object.__repr__ and hasattr(x, "__dict__") and level > 0:
                attributes = (f"{name}={self.repr1(value, level - 1)}" for name, value in vars(x).items())
                return f"{kind.__name__}({', '.join(attributes)})"
            return super().repr1(x, level)
        except Exception:  # As for an integer with too many digits, or an object that is nested too deeply.
            return f"<{kind.__name__}>"

    def repr_instance(self, x: Any, level: int) -> str:
        text = repr(x)  # Where this overflows, the base class would show an address, which differs in each run.
        return text if len(text) <= self.maxother else text[: self.maxother] + self.fillvalue


_printer = _Printer()
vars(_printer).update(dict.fromkeys(["maxlist", "maxtuple", "maxdict", "maxset", "maxfrozenset", "maxdeque"], 30))
vars(_printer).update(dict.fromkeys(["maxstring", "maxlong", "maxother"], 300))
shown = _printer.repr


class Arguments(NamedTuple):
    """The arguments of one call, which print as they would be written."""

    positional: tuple[Any, ...]
    keywords: dict[str, Any]

    def __repr__(self) -> str:
        named = (f"{name}={shown(value)}" for name, value in self.keywords.items())
        return f"({', '.join([*map(shown, self.positional), *named])})"


class Ending(NamedTuple):
    """How a call ended."""

    verb: Literal["returned", "finished with", "raised"]
    value: Any


@dataclass
class Outcome:
    """What one call did, and how long it took."""

    seconds: float
    ending: Ending | None = None
    """None if it was stopped."""
    effects: dict[str, object] = field(default_factory=dict)
    """All else, by the words that introduce it."""

    @property
    def error(self) -> BaseException | None:
        return self.ending.value if self.ending and self.ending.verb == "raised" else None

    @property
    def overflowed(self) -> bool:
        """Whether it ran out of time, stack or memory, even if another error was then raised in that one's place."""
        if self.ending is None:
            return True
        error, seen = self.error, set()
        while error is not None and id(error) not in seen and not isinstance(error, RecursionError | MemoryError):
            seen.add(id(error))
            error = error.__cause__ or error.__context__
        return isinstance(error, RecursionError | MemoryError)

    def contrast(self, other: Outcome, values: ValueRules) -> Iterator[str]:
        """Say how it ended, and each effect in which it differs from `other`."""
        if self.ending is None:
            yield f"was still running after {self.seconds:.1f} s"
            return
        yield f"{self.ending.verb} {shown(self.ending.value)}"
        if self.error is not None and self.error.__cause__ is not None:
            yield f"caused by {shown(self.error.__cause__)}"
        for words, effect in self.effects.items() if other.ending else ():
            if not values.same(effect, other.effects[words]):
                yield f"{words} {shown(effect)}"

    def difference(self, other: Outcome, values: ValueRules) -> Pair | None:
        """Two innermost parts in which the outcomes differ, if they do."""
        mine, theirs = ([*(outcome.ending or [None]), outcome.effects] for outcome in (self, other))
        return values.difference(mine, theirs)

    def release(self) -> None:
        """Let go of the frames in its error's traceback."""
        if self.error is not None:
            self.error.__traceback__ = self.error.__context__ = self.error.__cause__ = None

    def matches(self, other: Outcome, values: ValueRules) -> bool:
        return self.difference(other, values) is None


def observe(
    function: Callable[..., Any], arguments: Arguments, seconds: float, values: ValueRules, memory: MemoryWatch | None
) -> Outcome:
    """Call `function`, and leave the output streams and the `random` module as they were."""
    out, err = (io.TextIOWrapper(_Kept(), "utf-8", "backslashreplace", "", write_through=True) for _ in range(2))
    items: list[object] = []
    printed_by_then: list[int] = []

    def take(item: object) -> bool:
        items.append(values.snapshot(item))  # A generator may yield one list again and again.
        printed_by_then.append(out.buffer.tell())
        return len(items) < MOST_ITEMS

    def run() -> Ending:
        try:
            result = function(*arguments.positional, **arguments.keywords)
            final = finish(result, take)
        except (Exception, SystemExit) as error:
            return Ending("raised", error)
        return Ending("returned" if final is result else "finished with", final)

    ending, chance, start = None, random.getstate(), time.perf_counter()
    catching = warnings.catch_warnings(record=True, action="always")
    with redirect_stdout(out), redirect_stderr(err), catching as warned, ignoring_timeouts():
        ending = within(seconds, run, memory)
    random.setstate(chance)
    effects: dict[str, object] = {
        "yielded": items,
        "left its arguments as": arguments,
        "printed": _text(out),
        "printed to standard error": _text(err),
        "warned": [warning.message for warning in warned or ()],
    }
    effects["had printed, at each yield, this many bytes:"] = printed_by_then
    return Outcome(time.perf_counter() - start, ending, effects)


class _Kept(io.BytesIO):
    def close(self) -> None:
        """A logging handler that was made during the call may go on writing."""


def _text(stream: Any) -> str:
    return str(stream.buffer.getvalue(), "utf-8", "backslashreplace")
