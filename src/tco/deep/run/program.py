"""What `tco run` does inside the program's process: cover all of its recursion, and then run it as `python` would.

A large stack with lifted counters is usually enough. Where the stack is small, the program's own modules are put under
`@stacksafe` too.
"""

from __future__ import annotations

import atexit
import builtins
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.machinery import BuiltinImporter, ModuleSpec, PathFinder, SourceFileLoader, SourcelessFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import Any

from tco.deep import system
from tco.deep.check.state import USUAL_LIMIT
from tco.deep.limits import MAX_DEPTH
from tco.deep.run import lifts
from tco.deep.run.launch import Launch
from tco.deep.run.patches import patch_on_import
from tco.deep.run.workers import worker_patches
from tco.deep.stack import tracebacks
from tco.deep.system.portable import IS_32_BIT

_FRAMES_PER_CALL = 2
"""A generator expression or a wrapper often lies between one call and the next."""
_LARGE_ENOUGH = 256 << 20 if IS_32_BIT else 512 << 20
"""A smaller stack holds too few calls through C to cover a program by itself."""
_LONGEST_TRACEBACK = 2 * USUAL_LIMIT


def run(launch: Launch, words: list[str], usual_limit: int | None = None) -> int:
    """Run a program. `words` are its name and arguments. `usual_limit` is given if the process has been restarted."""
    job = partial(_run_main, launch, words)
    if usual_limit is not None and (stack := lifts.present_stack()):
        system.settle_after_restart(stack, usual_limit)
        lifts.run_lifted(job, _frames(launch))
    else:
        _run_on_new_stack(job, launch)
    return 0


def run_worker(launch: Launch, path_start: list[str], option: str, program: str) -> None:
    """Do what `python -c` or `python -m` would, in a worker. That runs the program's main module again, by `runpy`."""
    import runpy

    def job() -> None:
        if _cover_process(launch):
            run_code = vars(runpy)["_run_code"]
            vars(runpy)["_run_code"] = lambda code, *more, **named: run_code(_protected(code, launch), *more, **named)
        sys.path[:0] = path_start
        if option == "-m":
            vars(runpy)["_run_module_as_main"](program)
        else:
            exec(compile(program, "<string>", "exec", dont_inherit=True), vars(sys.modules["__main__"]))

    _run_on_new_stack(job, launch)


def _run_on_new_stack(job: Callable[[], None], launch: Launch) -> None:
    lifts.run_lifted(job, _frames(launch), launch.stack_size, before_leaving=_run_exit_handlers)


def _frames(launch: Launch) -> int:
    return launch.max_depth or _FRAMES_PER_CALL * MAX_DEPTH


def _run_exit_handlers() -> None:
    """Take the first two steps of the interpreter's exit while the stack is still large, unless a prompt follows."""
    if sys.flags.inspect or sys.gettrace():
        return
    getattr(sys.modules.get("threading"), "_shutdown", int)()
    atexit._run_exitfuncs()


def _run_main(launch: Launch, words: list[str]) -> None:
    if launch.kind != "file":
        import runpy
    rewrites = _cover_process(launch)
    if not _has_large_stack():
        print(
            "tco: cover is partial, with no large stack here: the program's own code is rewritten, and so slower; "
            "add -p for a library that recurs",
            file=sys.stderr,
        )
    if launch.kind == "archive" or not sys.flags.safe_path:
        _put_first_on_the_path(launch.home)
    is_module = launch.kind == "module"
    sys.argv[:] = ["-m", *words[1:]] if is_module else words
    sys.orig_argv[1:] = [*launch.flags, "-m", *words] if is_module else [*launch.flags, *words]
    main = sys.modules["__main__"] = _new_main()
    try:
        if launch.kind == "file":
            code = _load_file(os.path.abspath(words[0]), main)
            exec(_protected(code, launch) if rewrites else code, vars(main))
        else:
            vars(runpy)["_run_module_as_main"](words[0] if is_module else "__main__", is_module)
    except SystemExit:
        raise
    except BaseException as error:
        error.with_traceback(_from_the_program(error.__traceback__))
        tracebacks.shorten(error, _LONGEST_TRACEBACK)
        sys.excepthook(type(error), error, error.__traceback__)
        sys.excepthook = lambda *_: None
        raise  # For the interpreter to choose the exit status, which after Ctrl-C is that signal.


def _new_main() -> ModuleType:
    """Which names a `__main__` starts with depends on the version of Python."""
    main = ModuleType("__main__")
    if "__annotations__" in vars(sys.modules["__main__"]):
        vars(main)["__annotations__"] = {}
    if "__cached__" in globals():
        vars(main)["__cached__"] = None
    vars(main).update(__builtins__=builtins, __loader__=BuiltinImporter)
    return main


def _has_large_stack() -> bool:
    stack = lifts.present_stack()
    return stack is not None and stack.size >= _LARGE_ENOUGH


def _cover_process(launch: Launch) -> bool:
    """Cover threads, workers and the named packages. Returns whether the program's own code is to be rewritten."""
    max_depth = launch.max_depth or MAX_DEPTH
    lifts.cover_threads(_frames(launch), max(max_depth, MAX_DEPTH))
    patch_on_import({**worker_patches(launch), "traceback": _shorten_what_is_printed})

    rewrites = launch.max_depth is not None or not _has_large_stack()
    if rewrites or launch.packages:
        from tco.deep.install.imports import protect_imports, protect_package

        _import_all_of_stacksafe()
        for name in launch.packages:
            protect_package(name, max_depth)
        if rewrites and launch.kind == "module":
            protect_package(launch.own_package, max_depth)
        if rewrites:
            protect_imports(partial(_lies_in, launch.home), max_depth)
    return rewrites


def _shorten_what_is_printed(traceback: Any) -> None:
    """Patch the `traceback` module, which would take minutes and gigabytes over two million frames."""
    walk = getattr(traceback, "_walk_tb_with_full_positions", None)
    if walk is None:  # It is a module of the program's own.
        return

    def walk_shortened(first: TracebackType | None) -> Any:
        if isinstance(first, TracebackType):
            tracebacks.shorten(BaseException().with_traceback(first), _LONGEST_TRACEBACK)
        return walk(first)

    traceback._walk_tb_with_full_positions = walk_shortened


def _import_all_of_stacksafe() -> None:
    """Now, since the program's own modules may have the names of some that these import."""
    for name in "generators.relay", "stack.unrolled", "stack.segments":
        try:
            import_module(f"tco.deep.{name}")
        except Exception:  # Without these, functions are protected in another way.
            continue


def _protected(code: CodeType, launch: Launch) -> CodeType:
    from tco.deep.install.protect import protected

    return protected(code, launch.max_depth or MAX_DEPTH)


def _put_first_on_the_path(home: str) -> None:
    """The program's own modules may have the names of some that this command uses, and each must get the right one."""
    sys.path.insert(0, home)
    for name in sys.modules.keys() & _names_in(home):
        imported = getattr(sys.modules.get(name), "__spec__", None)
        own = imported and imported.has_location and imported.name == name and PathFinder.find_spec(name, [home])
        if imported and own and own.origin not in (None, imported.origin):
            for shadowed in [key for key in sys.modules if key.partition(".")[0] == name]:
                del sys.modules[shadowed]


def _names_in(home: str) -> set[str]:
    try:
        return {name.partition(".")[0] for name in os.listdir(home)}
    except OSError:  # A zip file, for one.
        return {name for name in sys.modules if "." not in name}


def _lies_in(home: str, spec: ModuleSpec) -> bool:
    """Whether it was found by way of that folder, and not in an environment that is kept inside it."""
    start = os.path.join(home, spec.name.partition(".")[0])
    return (spec.origin or "").startswith((start + os.sep, start + "."))


def _load_file(path: str, main: ModuleType) -> CodeType:
    loader = (SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader)("__main__", path)
    vars(main).update(__file__=path, __loader__=loader)
    if not path.endswith(".pyc"):  # Not `get_code`, which would leave a cache beside the script.
        return compile(loader.get_data(path), path, "exec", dont_inherit=True)
    code = loader.get_code("__main__")
    assert code
    return code


def _from_the_program(entry: TracebackType | None) -> TracebackType | None:
    while entry and entry.tb_frame.f_globals is globals():
        entry = entry.tb_next
    return entry
