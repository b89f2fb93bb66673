"""The interpreter's own recursion counters, and the position of the C stack, reached through ctypes.

CPython counts each thread's frames down from the recursion limit in an `int` of its `PyThreadState`. 3.12 and 3.13
count calls through C in a second one. No offset is assumed here: each is found by watching memory change over calls
whose depth is known, and nothing is written before that. Importing this module raises ImportError if any proof fails.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from typing import Any, TypeVar

from tco.assembler import versions

Value = TypeVar("Value")

_WORD = ctypes.sizeof(ctypes.c_void_p)
_SPAN = 128
"""How many bytes of the thread state are looked at. It is longer than that in every version."""
_LEVELS = 0, 2, 4
"""The depths at which memory is read. Three of them show whether a number changes steadily."""
_WARMING_ROUNDS = 8
"""A call counts differently once the interpreter has specialised it."""
_C_COUNTS_PER_LEVEL = range(1, 16)
_C_BYTES_PER_LEVEL = range(64, 2**16)
"""What one level of `_under_c` can plausibly take from the counter of calls through C, and from the C stack."""


def _api(name: str, result: Any, *parameters: Any) -> Any:
    """A prototype of our own, since those on `ctypes.pythonapi` are shared with the program."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _word_at(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _first(found: Iterable[Value], what: str) -> Value:
    for value in found:
        return value
    raise ImportError(f"{what} was not found in this interpreter")


def _under_python(levels: int, read: Callable[[], Value]) -> Value:
    return _under_python(levels - 1, read) if levels else read()


def _under_c(levels: int, read: Callable[[], Any]) -> Any:
    return next(map(_under_c, [levels - 1], [read])) if levels else read()


def _falls(under: Callable[[int, Callable[[], list[int]]], list[int]], read: Callable[[], list[int]]) -> list[int]:
    """For each number that `read` gives, how far it falls at each level of `under`. 0 where that is not steady."""
    for _ in range(_WARMING_ROUNDS):
        readings = [under(levels, read) for levels in _LEVELS]
    return [(a - b) // _LEVELS[1] if a - b == b - c else 0 for a, b, c in zip(*readings, strict=True)]


if not versions.SUPPORTED or sys.byteorder != "little":
    raise ImportError("this interpreter's thread state is unknown")

thread_state: Callable[[], int] = _api("PyThreadState_Get", ctypes.c_size_t)
"""The address of the running thread's state."""


def view_of(state: int) -> memoryview:
    return memoryview((ctypes.c_char * _SPAN).from_address(state)).cast("B")


def _find_counters() -> tuple[int, int | None]:
    ints = view_of(thread_state()).cast("i")
    in_python, in_c = _falls(_under_python, ints.tolist), _falls(_under_c, ints.tolist)
    limit = sys.getrecursionlimit()
    own = _first((at for at in range(len(ints) - 2) if in_python[at] == 1 and ints[at + 1] == limit), "the counter")
    if not versions.HAS_C_COUNTER:
        return 4 * own, None
    return 4 * own, _first(
        (4 * at for at in [own + 2] if in_c[at] in _C_COUNTS_PER_LEVEL), "the counter of calls through C"
    )


REMAINING, C_REMAINING = _find_counters()
"""Where each counter is, in bytes from the start of a thread's state."""


def _own_frame() -> int:
    """The address of the interpreter's record of the caller. In a frame object it follows the header and `f_back`."""
    return _word_at(id(sys._getframe(1)) + object.__basicsize__ + _WORD)


def _word_of_frame(offset: int) -> int:
    return _word_at(_own_frame() + offset)


def _word_of_state(offset: int) -> int:
    return _word_at(thread_state() + offset)


def _find_position() -> Callable[[], int]:
    """Each entry to the evaluation loop leaves a record on the C stack. The thread state or the frame points to it."""
    readers = [partial(_word_of_state, offset) for offset in range(0, _SPAN, _WORD)]
    readers += [partial(_word_of_frame, offset) for offset in range(0, 3 * _WORD, _WORD)]

    def read() -> list[int]:
        return list(map(call, readers))

    falls = zip(readers, _falls(_under_c, read), strict=True)
    return _first((reader for reader, fall in falls if fall in _C_BYTES_PER_LEVEL), "the position of the C stack")


stack_position = _find_position()
"""An address near the end of the part of the C stack that is in use. The stack grows downward."""


def is_first_thread(state: int) -> bool:
    """Whether this is the state of the process's first thread."""
    in_main = _api("PyInterpreterState_Get", ctypes.c_size_t)() == _api("PyInterpreterState_Main", ctypes.c_size_t)()
    return bool(in_main and _api("PyThreadState_GetID", ctypes.c_uint64, ctypes.c_size_t)(state) == 1)
