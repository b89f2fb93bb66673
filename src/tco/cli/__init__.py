"""The `tco` command.

Each command is a module here with `configure(parser)` and `execute(arguments) -> int`. Only the chosen one is imported.
"""

from __future__ import annotations

import errno
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from tco import __version__
from tco.cli.terminal import CommandError, complain, discard

if TYPE_CHECKING:  # `tco run SCRIPT` does without it, which saves a third of that command's own time.
    import argparse

COMMANDS = {
    "report": "find the recursion, and say what would make it safe (the default)",
    "check": "fail where a cycle through a @tco function still uses stack",
    "graph": "draw the recursion cycles, as DOT or Mermaid",
    "dis": "show a function's bytecode before and after @tco",
    "run": "run a script or module with its recursion made safe",
    "verify": "test that a function behaves the same with and without optimisation",
}

_EXAMPLES = """\
examples:
  tco src/                          the recursion cycles, worst first, and what to decorate
  tco walk.py                       which recursive calls are tail calls, and why not
  tco check --format github src/    in CI
  tco graph src/ | dot -Tsvg        a picture of the cycles
  tco dis walk.py:descend           what @tco does to one function

`tco COMMAND --help` has the options of each."""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    name = words.pop(0) if words and words[0] in COMMANDS else None
    if name == "run":  # The user's program owns the streams, its exceptions and the rest of the words.
        return _execute(name, words)
    if sys.stdout is None:
        complain("can't write to standard output: it is closed")
        return 2
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # Even under `python -u`, a failure to write is to come from the last flush: argparse hides its own.
            stream.reconfigure(errors="backslashreplace", write_through=stream is sys.stderr)
    try:
        try:
            if name is None and (not words or words[0] in ("-h", "--help", "--version")):
                _overview().parse_args(words or ["--help"])
            return _execute(name or "report", words)
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EBADF, errno.EIO, errno.EDQUOT, errno.EFBIG):
            complain(str(error))
            return 2
        discard(sys.stdout)
        if isinstance(error, BrokenPipeError):  # The reader has had enough, as `head` does.
            return 141
        complain(f"can't write to standard output: {(error.strerror or str(error)).lower()}")
        return 2
    except KeyboardInterrupt:
        return 130


def _execute(name: str, words: list[str]) -> int:
    command = import_module(f"tco.cli.{name}")
    if name == "run" and words and not words[0].startswith("-"):
        arguments = command.without_options(words)
    else:
        parser = _parser(f"tco {name}", COMMANDS[name])
        command.configure(parser)
        # Intermixed parsing allows `a.py --all b.py`. `run` must instead keep all that follows its script, in order.
        arguments = parser.parse_args(words) if name == "run" else parser.parse_intermixed_args(words)
    try:
        status: int = command.execute(arguments)
    except CommandError as error:
        complain(str(error))
        return 2
    return status


def _overview() -> argparse.ArgumentParser:
    parser = _parser("tco", "Find out which calls are tail calls, and which recursion still uses stack.")
    parser.usage = "tco [COMMAND] [OPTIONS] PATH..."
    listing = "".join(f"  {name:8}{summary}\n" for name, summary in COMMANDS.items())
    parser.epilog = f"commands:\n{listing}\n{_EXAMPLES}"
    parser.add_argument("--version", action="version", version=f"tco {__version__}")
    return parser


def _parser(program: str, description: str) -> argparse.ArgumentParser:
    import argparse

    return argparse.ArgumentParser(
        program, description=description, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
