"""Call sites, verdicts and the wording of reasons, shared by both analyses, `explain` and the command."""

from __future__ import annotations

from typing import NamedTuple

from tco.core.callees import Callee


class TailCallError(Exception):
    """A function under `strict=True` has a recursive call that uses stack."""


class TailCallWarning(UserWarning):
    """`@tco` was asked for and can do nothing, or `@stacksafe` can't cover all that it was given."""


class Refusal(Exception):
    """A backend can't rewrite a function safely. The message says why."""


class Reason(NamedTuple):
    """Why a call uses stack. Codes are stable: users search for them."""

    code: str
    cause: str
    fix: str

    def about(self, detail: str) -> Reason:
        """This reason with the blank in its cause filled, as in ``RESULT_USED.about("`+`")``."""
        return self._replace(cause=self.cause.format(detail))

    def about_call(self, call: Call) -> str:
        """This reason and its fix for one call, as a line for a user to read."""
        return f"{self.code} the call to `{call.callee}`: {self.cause}. Fix: {self.fix}."


# Where several hold for one call, the first in this order is given.
NOT_IN_FUNCTION = Reason("TCO007", "it is not in a function's body", "move it into a function")
ASYNC_GENERATOR = Reason(
    "TCO006", "an async generator has no tail calls", "write a loop, or recur in a coroutine that it awaits"
)
RESULT_USED = Reason("TCO001", "its result feeds {}", "carry the pending work in an argument, or use @stacksafe")
INSIDE_TRY = Reason(
    "TCO002", "it is inside `try`, whose handlers stay in force", "move the call to `else:` or after the `try`"
)
INSIDE_WITH = Reason("TCO003", "a `with` is open, and closes after the call", "move the call after the `with`")
HANDLING_EXCEPTION = Reason(
    "TCO004", "an exception is being handled, or may be", "move the call after the `except` or `finally` block"
)
MORE_WORK = Reason("TCO005", "more code runs after it", "make it the last thing done, or use @stacksafe")

# A tail call that still uses stack, because of what it reaches.
WRAPPED = Reason(
    "TCO008",
    "an outer decorator wraps the callee, and must see every call",
    "put @tco on the wrapper too, or use @stacksafe",
)
NOT_DECORATED = Reason(
    "TCO009",
    "the callee is not under @tco, nor on a cycle of tail calls within this module",
    "put @tco on the callee",
)
THROUGH_C = NOT_DECORATED._replace(
    cause="something that can't be skipped, such as a function in C, stands between it and the next function",
    fix="use @stacksafe",
)
OTHER_KIND = NOT_DECORATED._replace(
    cause="`await` is eliminated only between coroutines, and `yield from` only between generators",
    fix="make the callee the same kind of function as its caller, or use @stacksafe",
)

# What only `tco check` says.
NOTHING_TO_DO = Reason(
    "TCO010", "`{}` has no tail call that @tco can eliminate", "remove @tco, or use @stacksafe if it recurs"
)
NOTHING_MARKED = Reason(
    "TCO011", "no call starts or ends on this line", "put the comment on the first or last line of the call"
)


class Span(NamedTuple):
    """Where a call is written. Lines count from 1, and columns from 0 in UTF-8 bytes, as in `ast`."""

    line: int
    end_line: int
    offset: int
    end_offset: int


FRAME_READERS = ("locals", "vars", "dir", "eval", "exec")
"""The built-in functions that can read their caller's variables."""


class Shape(NamedTuple):
    """The arguments of a call that has no `*` or `**`."""

    positional: int
    keywords: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """How many arguments the call has, of both kinds."""
        return self.positional + len(self.keywords)

    def with_receiver(self, is_bound: bool) -> Shape:
        """What the function gets: for a bound call, the receiver comes first."""
        return Shape(self.positional + 1, self.keywords) if is_bound else self


class Call(NamedTuple):
    """One call in a function's body, with its verdict."""

    span: Span
    callee: Callee
    obstacle: Reason | None
    """Why it is no tail call, or None for a tail call."""
    dropped: bool = False
    """A tail call whose result is not returned: a last statement."""
    delegated: bool = False
    """The operand of `await` or `yield from`. The verdict is then that of the whole expression."""

    @property
    def tail(self) -> bool:
        return self.obstacle is None


def source_order(call: Call) -> tuple[int, int, Span]:
    """The key that sorts calls by where they start."""
    return call.span.line, call.span.offset, call.span


def character_column(source_line: str, offset: int) -> int:
    """The column, from 1 and in characters, of a span's byte offset."""
    return len(source_line.encode()[:offset].decode(errors="replace")) + 1
