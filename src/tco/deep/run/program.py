"""What `tco run` does inside the program's process: cover all of its recursion, and then run it as `python` would.

On Linux the process has been started afresh with a large stack, and lifting its counters is enough. Where the stack is
small, the program's own modules are put under `@stacksafe` too.
"""

from __future__ import annotations

import builtins
import os
import sys
from importlib import import_module
from importlib.machinery import BuiltinImporter, ModuleSpec, PathFinder, SourceFileLoader, SourcelessFileLoader
from types import CodeType, ModuleType, TracebackType

from tco.deep import system
from tco.deep.c_calls import large_stacks
from tco.deep.check.state import USUAL_LIMIT, counters
from tco.deep.limits import MAX_DEPTH, stack_for
from tco.deep.run.launch import LARGE_ENOUGH, Launch
from tco.deep.run.workers import cover_workers
from tco.deep.stack import tracebacks

_FRAMES_PER_CALL = 2
"""A generator expression or a wrapper often lies between one call and the next."""
_LARGEST_FOR_A_THREAD = 4 << 30
"""There may be thousands, and addresses do run out."""


def run(launch: Launch, words: list[str]) -> int:
    """`words` are the program and its arguments."""
    if launch.kind != "file":
        import runpy
    main = ModuleType("__main__")
    rewrites = _prepare(launch)
    if launch.kind == "archive" or not sys.flags.safe_path:
        _put_first_on_the_path(launch.home)
    sys.argv[:] = ["-m" if launch.kind == "module" else words[0], *words[1:]]
    sys.orig_argv[1:] = [*launch.flags, *["-m"] * (launch.kind == "module"), *words]

    # Which of these a `__main__` starts with depends on the version of Python.
    if "__annotations__" in vars(sys.modules["__main__"]):
        vars(main)["__annotations__"] = {}
    if "__cached__" in globals():
        vars(main)["__cached__"] = None
    vars(main).update(__builtins__=builtins, __loader__=BuiltinImporter)
    sys.modules["__main__"] = main
    try:
        if launch.kind == "file":
            code = _load_file(os.path.abspath(words[0]), main)
            exec(_protected(code, launch) if rewrites else code, vars(main))
        else:
            is_module = launch.kind == "module"
            runpy._run_module_as_main(words[0] if is_module else "__main__", is_module)  # type: ignore[attr-defined]
    except SystemExit:
        raise
    except BaseException as error:
        error.with_traceback(_from_the_program(error.__traceback__))
        tracebacks.shorten(error, longest=2 * USUAL_LIMIT)
        sys.excepthook(type(error), error, error.__traceback__)
        sys.excepthook = lambda *_: None
        raise  # For the interpreter to choose the exit status, which after Ctrl-C is that signal.
    return 0


def prepare_worker(launch: Launch) -> None:
    """For a process that `multiprocessing` has spawned. That runs the program's main module again, by `runpy`."""
    if _prepare(launch):
        import runpy

        run_code = vars(runpy)["_run_code"]
        vars(runpy)["_run_code"] = lambda code, *more, **named: run_code(_protected(code, launch), *more, **named)


def _prepare(launch: Launch) -> bool:
    """Returns whether the program's own code is to be rewritten."""
    max_depth = launch.max_depth or MAX_DEPTH
    frames = launch.max_depth or _FRAMES_PER_CALL * MAX_DEPTH
    share = 32 if system.limits_address_space() else 2
    large_stacks.lift_process(frames, lambda: min(stack_for(max(max_depth, MAX_DEPTH), share), _LARGEST_FOR_A_THREAD))
    if launch.stack and counters:
        system.settle_main_stack(counters.stack_position(), launch.usual_stack)
    cover_workers(launch)

    rewrites = launch.max_depth is not None or launch.stack < LARGE_ENOUGH or not counters
    if rewrites or launch.packages:
        from tco.deep.install.imports import protect_imports, protect_package

        _import_all_of_stacksafe()
        for name in launch.packages + (launch.own_package,) * (rewrites and launch.kind == "module"):
            protect_package(name, max_depth)
        if rewrites:
            protect_imports(lambda spec: _lies_in(launch.home, spec), max_depth)
    return rewrites


def _import_all_of_stacksafe() -> None:
    """Now, since the program's own modules may have the names of some that these import."""
    for name in "install.prologue", "install.calls", "stack.explicit", "stack.segments":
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
            for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[each]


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
