"""What `tco run` was asked to do, and starting an interpreter to do it."""

from __future__ import annotations

import os
import sys
from typing import Literal, NamedTuple

from tco.deep import system
from tco.deep.limits import MAX_DEPTH, stack_for

_FOLDER_THAT_HOLDS_TCO = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))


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

    @property
    def stack_size(self) -> int:
        """What the main thread should have."""
        return stack_for(max(self.max_depth or 0, MAX_DEPTH), share=8 if system.limits_address_space() else 2)

    def source(self, entry: str, arguments: str) -> str:
        """For `python -c`: call a function of `program`, which is imported with the current folder off the path.

        `arguments` may use `first`, which holds what was taken off.
        """
        return _as_one_word(
            "import sys\n"
            "first = sys.path[: not sys.flags.safe_path]\n"
            f"sys.path[: len(first)] = [{_FOLDER_THAT_HOLDS_TCO!a}]\n"
            "import tco\n"
            "del sys.path[0]\n"
            f"from tco.deep.run.program import Launch, {entry}\n"
            f"{entry}({self!a}, {arguments})\n"
        )


def _as_one_word(source: str) -> str:
    """On Windows, `multiprocessing` puts each word of a command in double quotes, and escapes nothing."""
    escaped = source.encode("unicode_escape").decode().replace("'", r"\'").replace('"', r"\x22")
    return f"exec('{escaped}')"


def interpreter_flags() -> tuple[str, ...]:
    """The options that this interpreter was given, up to its script, `-c` or `-m`."""
    flags, words = [], iter(sys.orig_argv[1:])
    for word in words:
        if word in ("-", "--") or not word.startswith("-"):
            break
        if word.startswith("--"):
            flags += [word, next(words)] if word == "--check-hash-based-pycs" else [word]
            continue
        # Letters may be joined, up to one that takes a value: the rest of the word, or else the next word.
        switches = word[: next((at for at, letter in enumerate(word) if letter in "cmWX"), len(word))]
        option = word.removeprefix(switches)
        if option.startswith(("c", "m")):
            if switches != "-":
                flags.append(switches)
            break
        flags += [word, next(words)] if option in ("W", "X") else [word]
    return tuple(flags)


def restart(launch: Launch, words: list[str]) -> None:
    """Replace this process by one with a large main stack, which runs the program. Returns if that can't be done."""

    def command(usual_limit: int) -> list[str]:
        return [sys.executable, *launch.flags, "-c", launch.source("run", f"sys.argv[1:], {usual_limit}"), *words]

    is_watched = sys.gettrace() or sys.getprofile()  # A debugger or coverage tool would be left behind.
    if sys.executable and not is_watched:
        system.restart(launch.stack_size, command)
