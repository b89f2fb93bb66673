"""What `tco run` was asked to do, and starting an interpreter with a large main stack to do it."""

from __future__ import annotations

import os
import sys
from typing import Literal, NamedTuple

from tco.deep import system
from tco.deep.limits import MAX_DEPTH, stack_for

LARGE_ENOUGH = 512 << 20
"""With a smaller stack, the program's own code is rewritten too."""

_PARENT_FOLDER = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))


class Launch(NamedTuple):
    """It is handed to other processes as its `repr`."""

    kind: Literal["file", "module", "archive"]
    home: str
    """The folder or zip file that comes first on the program's `sys.path`."""
    own_package: str
    packages: tuple[str, ...]
    max_depth: int | None
    flags: tuple[str, ...]
    """The interpreter's."""
    stack: int = 0
    """The size of the main thread's stack, if it has been enlarged."""
    usual_stack: int = 0
    """The limit on it before that, which the program's own child processes are to inherit."""

    def source(self, entry: str, *more: str) -> str:
        """For `python -c`: call a function of `program`, which is imported with the current folder off the path."""
        return (
            "import sys\n"
            "first = sys.path[: not sys.flags.safe_path]\n"
            f"sys.path[: len(first)] = [{_PARENT_FOLDER!a}]\n"
            "import tco\n"
            "del sys.path[0]\n"
            f"from tco.deep.run.program import Launch, {entry}\n"
            f"{entry}({', '.join([ascii(self), *more])})\n" + "sys.path[:0] = first" * (entry != "run")
        )


def interpreter_flags() -> tuple[str, ...]:
    """The options that this interpreter was given, up to its script, `-c` or `-m`."""
    flags, words = [], iter(sys.orig_argv[1:])
    for word in words:
        if word in ("-", "--") or not word.startswith("-"):
            break
        at = next((at for at, letter in enumerate(word) if letter in "cmWX"), 0) if word[1] != "-" else 0
        if word[at] in "cm":
            flags += [word[:at]] * (at > 1)
            break
        takes_next = at == len(word) - 1 or word == "--check-hash-based-pycs"
        flags += [word, next(words)] if takes_next else [word]
    return tuple(flags)


def restart(launch: Launch, words: list[str]) -> None:
    """Replace this process by one that runs the program. Returns if a larger stack can't be had.

    Linux lays out a process's memory around the stack limit that it starts with.
    """
    share = 8 if system.limits_address_space() else 2
    size = min(stack_for(max(launch.max_depth or 0, MAX_DEPTH), share), system.largest_main_stack())
    usual = system.main_stack_limit()
    is_watched = sys.gettrace() or sys.getprofile()  # A debugger or coverage tool would be left behind.
    if size and not 0 <= size <= usual and sys.executable and not is_watched:
        source = launch._replace(stack=size, usual_stack=usual).source("run", "sys.argv[1:]")
        with system.main_stacks_of(size):
            command = [sys.executable, *launch.flags, "-c", source, *words]
            os.execve(sys.executable, command, system.starting_environment())
