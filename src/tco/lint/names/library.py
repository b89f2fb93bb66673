"""What the analysis knows of the built-in types and the standard library."""

from __future__ import annotations

from collections import deque
from io import StringIO
from re import Match, Pattern
from typing import NamedTuple


class Slot(NamedTuple):
    """Where a call gives an argument: at a position, or under a keyword."""

    position: int | None
    keyword: str | None = None


BUILT_IN_METHODS = {
    name for kind in (str, bytes, int, list, dict, set, deque, StringIO, Pattern, Match) for name in dir(kind)
}
"""The names that built-in types have. Most calls of a method of such a name are to one of those."""
ADDERS = {"append", "appendleft", "add", "insert", "extend", "update", "setdefault"}
ITEM_GETTERS = {"get", "pop", "popleft", "setdefault"}
VIEWS = {"values", "items", "copy", "__get__"}
"""The methods whose result holds what their object does."""
TEXT_METHODS = {"__str__", "__repr__", "__format__"}
CHOOSERS = {"next", "min", "max", "choice", "cast"}
"""Library functions whose result is, or is in, any of their arguments."""
PASSED_TO_ITEMS = {"__str__", "__repr__", "__eq__", "__lt__", "__hash__", "__deepcopy__"}
"""The special methods that a built-in container runs on what it holds."""
SPECIAL_FALLBACKS = {
    "__format__": ("__str__", "__repr__"),
    "__str__": ("__repr__",),
    "__ne__": ("__eq__",),
    "__getitem__": ("__missing__",),
}
"""The special methods that Python turns to, in order, if a class lacks one."""

HIGHER_ORDER = {
    **dict.fromkeys(["builtins.map", "builtins.filter", "functools.reduce", "operator.call"], Slot(0)),
    **{f"itertools.{name}": Slot(0) for name in ("starmap", "filterfalse", "takewhile", "dropwhile")},
    **dict.fromkeys(["builtins.sorted", "builtins.min", "builtins.max"], Slot(None, "key")),
    "re.sub": Slot(1, "repl"),
}
"""The library functions that call an argument, and which."""
NEVER_CALL_BACK = ("builtins.", "functools.", "typing.", "inspect.", "types.", "weakref.", "tco.")
"""Modules whose other functions never call an argument."""
THREAD_CLASSES = {"Thread", "Timer"}
CALLBACK_SCHEDULERS = {
    "call_soon", "call_soon_threadsafe", "call_later", "call_at", "run_in_executor", "submit", "to_thread",
    *THREAD_CLASSES,
}  # fmt: skip
"""The library functions and methods that have a function called later, or in another thread."""
SCHEDULING_METHODS = {"create_task", *CALLBACK_SCHEDULERS}
SCHEDULERS = {
    *(f"asyncio.{name}" for name in ("create_task", "ensure_future", "gather", "shield", "as_completed", "Task")),
    "asyncio.run_coroutine_threadsafe", "asyncio.to_thread", "threading.Thread", "threading.Timer",
}  # fmt: skip
"""The library functions that run a function or a coroutine on another stack than their caller's."""
SPECIAL_METHOD_CALLERS = {
    **{f"builtins.{name}": f"__{name}__" for name in ("len", "hash", "iter", "next", "bool", "abs", "int", "float")},
    **{f"builtins.{name}": f"__{name}__" for name in ("str", "repr", "format", "getattr", "setattr")},
    **{f"copy.{name}": f"__{name}__" for name in ("copy", "deepcopy")},
}
"""The library functions that run a special method of their argument."""
COPIERS = {"list", "tuple", "set", "frozenset", "sorted", "reversed", "iter", "deque"}
"""The library functions that make a container of their argument's items."""
FACTORIES = {
    "re.compile", "re.match", "re.search", "logging.getLogger", "collections.defaultdict", "sqlite3.connect",
    "socket.socket", "socket.create_connection", "array.array", "mmap.mmap", "gzip.open", "tarfile.open",
}  # fmt: skip
"""The library functions that give an object of their own, though they aren't named like classes."""
VISITOR_ENTRIES = {"visit", "generic_visit"}
"""The methods by which a base class such as `ast.NodeVisitor` calls each other, and those named `visit_*`."""
ATTRIBUTE_READERS = {"builtins.getattr": 1, "builtins.hasattr": 1, "operator.attrgetter": 0}
"""The library functions that may run a property, with the position of its name."""
AFTER_GENERATED_INIT = "__post_init__", "__attrs_post_init__"
"""The methods that an `__init__` from `dataclasses` or attrs ends by calling."""
