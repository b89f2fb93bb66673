"""`tco run`: run an unchanged program, with its own code under `@stacksafe`."""

from __future__ import annotations

import argparse
import builtins
import os
import pkgutil
import runpy
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import BuiltinImporter, ModuleSpec, PathFinder, SourceFileLoader, SourcelessFileLoader
from importlib.util import find_spec
from types import ModuleType, TracebackType

from tco.cli.terminal import CommandError
from tco.deep.guard import MAX_DEPTH
from tco.deep.imports import protect_imports, protect_package
from tco.deep.protect import protected


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tco run [-p PACKAGE] [--max-depth N] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.description = (
        "Run a program as `python` would, with @stacksafe on it and on the modules that lie beside it.\n"
        "Installed packages and the standard library are left alone, unless -p names them."
    )
    parser.epilog = """\
examples:
  tco run solve.py input.txt
  tco run -m mypackage.tool --verbose
  tco run -p copy -p yaml convert.py deep.yaml"""
    add = parser.add_argument
    add("-p", "--package", action="append", default=[], help="protect this module or package too; may be repeated")
    add("--max-depth", type=int, default=MAX_DEPTH, metavar="N", help="the most open calls (default: %(default)s)")
    add("-m", dest="is_module", action="store_true", help="the program is a module, as for `python -m`")
    add("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the program, and then its own arguments")


def execute(arguments: argparse.Namespace) -> int:
    words, max_depth = arguments.program, arguments.max_depth
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        raise CommandError("give a script, or -m and a module")
    if max_depth < 1:
        raise CommandError(f"--max-depth must be 1 or more, not {max_depth}")
    program, is_module = words[0], arguments.is_module
    if not is_module and not os.path.exists(program):
        raise CommandError(f"can't open {program}: there is no such file")

    is_archive = not is_module and pkgutil.get_importer(program) is not None
    home = os.getcwd() if is_module else os.path.abspath(program)
    home = home if is_module or is_archive else os.path.dirname(os.path.realpath(program))
    if is_archive or not sys.flags.safe_path:
        _put_first_on_the_path(home)
    sys.argv[:] = ["-m" if is_module else program, *words[1:]]

    for name in arguments.package:
        _require(name.partition(".")[0])
    for name in arguments.package + [program.partition(".")[0]] * is_module:
        protect_package(name, max_depth)
    protect_imports(lambda spec: _lies_in(home, spec), max_depth)

    # Which of these a `__main__` starts with depends on the version of Python.
    usual: dict[str, object] = {"__annotations__": {}, "__cached__": None}
    main = ModuleType("__main__")
    vars(main).update(each for each in usual.items() if each[0] in vars(sys.modules["__main__"]))
    vars(main).update(__builtins__=builtins, __loader__=BuiltinImporter)
    sys.modules["__main__"] = main
    try:
        if is_module or is_archive:
            runpy._run_module_as_main(program if is_module else "__main__", is_module)  # type: ignore[attr-defined]
        else:
            _run_file(os.path.abspath(program), main, max_depth)
    except SystemExit:
        raise
    except BaseException as error:
        error.with_traceback(_from_the_program(error.__traceback__))
        sys.excepthook(type(error), error, error.__traceback__)
        sys.excepthook = lambda *_: None
        raise  # For the interpreter to choose the exit status, which after Ctrl-C is that signal.
    return 0


def _put_first_on_the_path(home: str) -> None:
    """The program's own modules may have the names of some that this command uses, and each must get the right one."""
    with suppress(Exception):  # Without these, functions are protected in another way.
        import_module("tco.deep.prologue")
        import_module("tco.deep.explicit")
    sys.path[: not sys.flags.safe_path] = [home]
    for name, module in list(sys.modules.items()):
        imported = getattr(module, "__spec__", None)
        if imported and imported.has_location and imported.name == name and "." not in name:
            own = PathFinder.find_spec(name, [home])
            if own and own.origin not in (None, imported.origin):
                for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                    del sys.modules[each]


def _require(name: str) -> None:
    if name not in sys.modules and not (name and find_spec(name)):
        raise CommandError(f"-p {name}: there is no such module")


def _lies_in(home: str, spec: ModuleSpec) -> bool:
    """Whether it was found by way of that folder, and not in an environment that is kept inside it."""
    start = os.path.join(home, spec.name.partition(".")[0])
    return (spec.origin or "").startswith((start + os.sep, start + "."))


def _run_file(path: str, main: ModuleType, max_depth: int) -> None:
    loader = (SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader)("__main__", path)
    vars(main).update(__file__=path, __loader__=loader)
    if path.endswith(".pyc"):
        code = loader.get_code("__main__")
    else:  # Not `get_code`, which would leave a cache beside the script.
        code = compile(loader.get_data(path), path, "exec", dont_inherit=True)
    assert code
    exec(protected(code, max_depth), vars(main))


def _from_the_program(entry: TracebackType | None) -> TracebackType | None:
    while entry and entry.tb_frame.f_globals is globals():
        entry = entry.tb_next
    return entry
