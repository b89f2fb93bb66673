"""`tco run`: run an unchanged program, with all of its recursion made safe."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING

from tco.cli.terminal import CommandError
from tco.deep.limits import MAX_DEPTH
from tco.deep.run.launch import Launch, interpreter_flags, restart

if TYPE_CHECKING:
    import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    import argparse

    parser.usage = "tco run [-p PACKAGE] [--max-depth N] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.description = (
        "Run a program as `python` would, but on a large stack and with the recursion limit out of its way.\n"
        "That covers its libraries, compiled or not, its threads and its multiprocessing workers."
    )
    parser.epilog = """\
examples:
  tco run solve.py input.txt
  tco run -m mypackage.tool --verbose
  tco run -p yaml convert.py deep.yaml"""
    add = parser.add_argument
    add("-p", "--package", action="append", default=[], help="put this package under @stacksafe too; may be repeated")
    add("--max-depth", type=int, metavar="N", help=f"the most open calls (default: about {MAX_DEPTH})")
    add("-m", dest="is_module", action="store_true", help="the program is a module, as for `python -m`")
    add("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the program, and then its own arguments")


def without_options(words: list[str]) -> SimpleNamespace:
    return SimpleNamespace(program=words, package=[], max_depth=None, is_module=False)


def execute(arguments: argparse.Namespace) -> int:
    words, max_depth = arguments.program, arguments.max_depth
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        raise CommandError("give a script, or -m and a module")
    if max_depth is not None and max_depth < 1:
        raise CommandError(f"--max-depth must be 1 or more, not {max_depth}")
    program, is_module = words[0], arguments.is_module
    if not is_module and not os.path.exists(program):
        raise CommandError(f"can't open {program}: there is no such file")

    options = program.partition(".")[0], tuple(arguments.package), max_depth, interpreter_flags()
    if is_module:
        launch = Launch("module", os.getcwd(), *options)
    elif _is_archive(program):
        launch = Launch("archive", os.path.abspath(program), *options)
    else:
        launch = Launch("file", os.path.dirname(os.path.realpath(program)), *options)
    for name in arguments.package:
        _require(name.partition(".")[0], launch.home)

    del sys.path[: not sys.flags.safe_path]  # It is this command's own folder.
    restart(launch, words)
    from tco.deep.run.program import run

    return run(launch, words)


def _is_archive(path: str) -> bool:
    """A folder or a zip file, which Python runs by its `__main__.py`."""
    for hook in sys.path_hooks:
        try:
            return hook(path) is not None
        except ImportError:
            continue
    return False


def _require(name: str, home: str) -> None:
    if name not in sys.modules and not (name and (PathFinder.find_spec(name, [home]) or find_spec(name))):
        raise CommandError(f"-p {name}: there is no such module")
