"""`tco run` is `python`, with deep recursion made safe."""

import multiprocessing
import os
import sys
import zipfile

import pytest
from support import UNKNOWN_SYSTEM, python, write

ABOUT = """
    import pickle, sys
    class Point: pass
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__).__name__)
    print(sorted(globals()), type(pickle.loads(pickle.dumps(Point()))), sys.modules["__main__"].__dict__ is globals())
    """
DEEP = "def go(n): return n and 1 + sum(map(go, [n - 1]))\n"

UNDER_WINE = sys.platform == "win32" and "WINEPREFIX" in os.environ
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")


@pytest.fixture
def both(tmp_path):
    """Run some words under `tco run` and under `python`, check that they agree, and give the result."""

    def both(*words, **options):
        ours = python("-m", "tco", "run", *words, cwd=tmp_path, **options)
        theirs = python(*words, cwd=tmp_path, **options)
        assert (ours.stdout, ours.stderr, ours.returncode) == (theirs.stdout, theirs.stderr, theirs.returncode)
        return ours

    return both


@pytest.mark.parametrize("program", ["app/tool.py", "-m app.tool", "-m app", "app", "app.zip"])
def test_the_program_sees_what_it_would_under_python(both, tmp_path, program):
    (tmp_path / "app").mkdir()
    for name in "tool.py", "__main__.py":
        path = write(tmp_path / "app" / name, ABOUT)
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.write(path, "__main__.py")
    assert "'--', '-p'" in both(*program.split(), "-m", "--help", "--", "-p", "é").stdout


@pytest.mark.parametrize(
    "ending, status",
    [
        ("raise SystemExit(3)", 3),
        ("raise SystemExit('why')", 1),
        ("def f(): 1 / 0\nf()", 1),
        ("def (", 1),
        ("import signal; signal.raise_signal(signal.SIGINT)", 0xC000013A if sys.platform == "win32" else -2),
        ("import atexit; atexit.register(lambda: print(input(), __name__))", 0),
    ],
)
def test_endings(both, tmp_path, ending, status):
    write(tmp_path / "script.py", ending)
    assert both("script.py", typed="typed").returncode == status


@pytest.mark.parametrize("start, encoding", [("", "utf-8-sig"), ("# coding: latin-1\r\n", "latin-1")])
def test_a_file_as_users_save_it(both, tmp_path, start, encoding):
    (tmp_path / "é.py").write_bytes(f"{start}def é():\r\n    return len('é')\r\nprint(é())\r\n".encode(encoding))
    assert both("é.py").stdout == "1\n"
    assert [path.name for path in tmp_path.iterdir()] == ["é.py"]


def run(tmp_path, source, *options, ulimit=None, **environment):
    """The standard output of a script that must succeed."""
    command = ["-m", "tco", "run", *options, write(tmp_path / "script.py", source)]
    if ulimit:
        limit = f"import os, resource, sys; resource.setrlimit(resource.RLIMIT_{ulimit[0]}, ({ulimit[1]},) * 2); "
        command = ["-c", limit + "os.execv(sys.executable, [sys.executable, *sys.argv[1:]])", *command]
    result = python(*command, **environment)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout


NEST = """
import functools
def nest(wrap, depth=60_000): return functools.reduce(lambda inner, _: wrap(inner), range(depth), None)
def same(): return nest(lambda x: [x]) == nest(lambda x: [x])
"""
RECURSIONS = {
    "json": "import json; text = json.dumps(nest(lambda x: [x])); print(json.dumps(json.loads(text)) == text)",
    "a library": "import copy; print(copy.deepcopy(nest(lambda x: [x])) == nest(lambda x: [x]))",
    "generated methods": "import dataclasses; C = dataclasses.make_dataclass('C', ['x']); print(nest(C) == nest(C))",
    "hash": "print(hash(nest(lambda x: (x,), 400_000)) == hash(nest(lambda x: (x,), 400_000)))",
    "deallocation": "chain = nest(lambda x: map(id, x or ()), 400_000); del chain; print(True)",
    "a lowered limit": "import sys; sys.setrecursionlimit(500); print(same())",
    "under @stacksafe": """
import tco
go = tco.stacksafe(lambda n: go(n - 1) + 0 if n else same())
print(go(0) == go(5000) == 1)""",
    "a thread": """
import threading
threading.stack_size(1 << 20)
threading.Thread(target=lambda: print(same())).start()""",
}


@pytest.mark.parametrize("recursion", RECURSIONS)
def test_all_recursion_is_covered(tmp_path, recursion):
    assert run(tmp_path, NEST + RECURSIONS[recursion]) == "True\n"


def test_a_long_chain_of_imports(tmp_path):
    for number in range(300):
        write(tmp_path / f"layer{number}.py", f"from layer{number + 1} import depth\ndepth += 1")
    write(tmp_path / "layer300.py", "depth = 0")
    assert run(tmp_path, "import layer0; print(layer0.depth)") == "300\n"


@on_linux
def test_no_code_is_rewritten_and_the_process_is_as_usual(tmp_path):
    source = """
        import marshal, resource, signal, sys, threading
        def f(): return f()
        print(len(marshal.dumps(f.__code__)) > 0, threading.current_thread() is threading.main_thread())
        print(sys.flags, sys.warnoptions, sys._xoptions, sys.orig_argv[1:], sys.stdout.write_through)
        print(resource.getrlimit(resource.RLIMIT_STACK), sys.getrecursionlimit(), threading.stack_size())
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 500_000, signal.getsignal(signal.SIGINT))
        """
    write(tmp_path / "script.py", source)
    flags = ["-uO", "-W", "error", "-Xdev", "-X", "int_max_str_digits=999", "-bb"]
    places = {"cwd": tmp_path, "LANG": "C", "LC_CTYPE": "C"}
    assert (
        python(*flags, "-m", "tco", "run", "script.py", **places).stdout
        == python(*flags, "script.py", **places).stdout
        != ""
    )


@on_linux
@pytest.mark.parametrize("ulimit", [("AS", 300 << 20), ("STACK", 2 << 20), ("STACK", 8 << 20)], ids=str)
def test_in_tight_quarters(tmp_path, ulimit):
    (tmp_path / "installed").mkdir()
    compare = "sorted" if ulimit[1] >= 8 << 20 else "max"  # Python itself needs 8 MB for the first.
    source = f"""
        def plain(n): return 1 + plain(n + 1)
        class Sorted:
            def __lt__(self, other): return {compare}([self, other])
        """
    write(tmp_path / "installed" / "endless.py", source)
    source = f"""{DEEP}
import sys, threading
sys.path.append({str(tmp_path / "installed")!r})
import endless
def main():
    for attempt in lambda: endless.plain(0), lambda: endless.Sorted() < endless.Sorted():
        try:
            attempt()
        except RecursionError:
            print("raised")
print(go(30_000))
main()
threading.Thread(target=main).start()
"""
    assert run(tmp_path, source, "--max-depth", "50000", ulimit=ulimit) == "30000\n" + "raised\n" * 4


WORKERS = f"""{DEEP}
import multiprocessing, sys
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1] if sys.argv[1:] else "spawn").Pool(1) as pool:
        print(pool.apply(go, [30_000]))
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers(tmp_path, method):
    result = python("-m", "tco", "run", write(tmp_path / "script.py", WORKERS), method)
    assert result.stdout == "30000\n", result.stderr[-2000:]


def test_workers_start_from_a_path_with_an_apostrophe(tmp_path):
    folder = tmp_path / "O'Brien's é"
    folder.mkdir()
    result = python("-m", "tco", "run", write(folder / "script.py", WORKERS))
    assert result.stdout == "30000\n", result.stderr[-2000:]


@pytest.mark.skipif(UNDER_WINE, reason="joblib itself often hangs under Wine 8")
def test_joblibs_workers(tmp_path):
    pytest.importorskip("joblib")
    source = DEEP + "import joblib; print(joblib.Parallel(n_jobs=2)([joblib.delayed(go)(30_000)]))"
    assert run(tmp_path, source) == "[30000]\n"


@on_linux
def test_threads_that_start_workers_leave_the_stack_limit_alone(tmp_path):
    source = """
        import multiprocessing, resource, threading
        def limit(): return resource.getrlimit(resource.RLIMIT_STACK)
        if __name__ == "__main__":
            seen = {limit()}
            starter = threading.Thread(target=multiprocessing.get_context("spawn").Process(target=int).start)
            starter.start()
            while starter.is_alive():
                seen.add(limit())
            print(len(seen))
        """
    assert run(tmp_path, source) == "1\n"


def test_greenlets_that_outlive_their_threads(tmp_path):
    pytest.importorskip("greenlet")
    source = f"""{NEST}
import greenlet, threading
kept = threading.local()
def suspend():
    kept.waiting = greenlet.greenlet(greenlet.getcurrent().switch)
    kept.waiting.switch()
    print(same())
thread = threading.Thread(target=suspend)
thread.start(), thread.join(), suspend()
"""
    assert run(tmp_path, source) == "True\nTrue\n"


def test_endless_recursion_can_be_logged(tmp_path):
    source = """
        import traceback
        def ping(): pong()
        def pong(): ping()
        try:
            ping()
        except RecursionError:
            text = traceback.format_exc()
        print(len(text) < 100_000, "frames left out" in text)
        """
    assert run(tmp_path, source) == "True True\n"


NO_RESTART = "import sys, tco.deep.system as system; system.restart = lambda *_: None"
WAYS_TO_A_LARGE_STACK = {
    "any": NO_RESTART,
    "a separate stack": f"{NO_RESTART}; system._system._extension = lambda *_: None",
    "as with musl": f"{NO_RESTART}; system._system._extension = lambda *_: None; system._system._is_glibc = False",
}


@pytest.mark.parametrize("way", WAYS_TO_A_LARGE_STACK if sys.platform == "linux" else ["any"])
def test_where_the_process_cannot_be_restarted(tmp_path, way):
    source = f"""{NEST}{DEEP}
import atexit, faulthandler, marshal, signal
faulthandler.enable()
signal.signal(signal.SIGINT, signal.default_int_handler)
atexit.register(lambda: print(same()))
print(go(30_000), bool(marshal.dumps(go.__code__)), same())
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    raise SystemExit(3)
"""
    start = f"{WAYS_TO_A_LARGE_STACK[way]}; import tco.cli; sys.exit(tco.cli.main())"
    result = python("-c", start, "run", write(tmp_path / "script.py", source))
    assert (result.stdout, result.stderr, result.returncode) == ("30000 True True\nTrue\n", "", 3)


def test_on_a_system_that_gives_no_large_stack(tmp_path):
    start = f"{UNKNOWN_SYSTEM}; import tco.cli; sys.exit(tco.cli.main())"
    write(tmp_path / "beside.py", DEEP)
    script = write(tmp_path / "script.py", f"{DEEP}import beside; print(go(30_000), beside.go(30_000))")
    result = python("-c", start, "run", script)
    assert result.stdout == "30000 30000\n", result.stderr[-2000:]
    assert result.stderr.startswith("tco: cover is partial") and result.stderr.count("\n") == 1


@pytest.mark.parametrize("program", ["script.py", "-m script"])
def test_a_named_package_is_under_stacksafe(tmp_path, program):
    for name in "named", "other":
        write(tmp_path / f"{name}.py", DEEP)
    source = """
        import named, other
        from tco.core.marks import protection_of
        print(named.go(5000), bool(protection_of(named.go.__code__)))
        """
    write(tmp_path / "script.py", source)
    assert python("-m", "tco", "run", "-p", "named", *program.split(), cwd=tmp_path).stdout == "5000 True\n"


@pytest.mark.parametrize("options", [[], ["--max-depth", "100000"]])
def test_beside_modules_with_standard_names(tmp_path, options):
    for name in "operator", "bytecode", "dis", "ctypes", "typing", "greenlet":
        write(tmp_path / f"{name}.py", "MINE = True")
    write(tmp_path / "script.py", f"{DEEP}import bytecode, ctypes; print(go(40_000), bytecode.MINE, ctypes.MINE)")
    result = python("-m", "tco", "run", *options, tmp_path / "script.py")
    assert result.stdout == "40000 True True\n", result.stderr[-2000:]


def test_max_depth(tmp_path):
    script = write(tmp_path / "script.py", DEEP + "go(-1)")
    result = python("-m", "tco", "run", "--max-depth", "3000", script)
    assert result.returncode == 1 and "max_depth=3000" in result.stderr and "frames left out" in result.stderr


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("", "give a script"),
        ("missing.py", "can't open missing.py"),
        ("-p missing script.py", "-p missing: there is no such module"),
        ("--max-depth 0 script.py", "1 or more"),
        ("-m missing", "No module named missing"),
    ],
)
def test_bad_input(tmp_path, words, complaint):
    write(tmp_path / "script.py", "")
    result = python("-m", "tco", "run", *words.split(), cwd=tmp_path)
    assert result.returncode and complaint in result.stderr and "Traceback" not in result.stderr


def test_modules_beside_the_script_come_first_and_see_no_frame_of_ours(both, tmp_path):
    (tmp_path / "app").mkdir()
    for name in "bytecode", "argparse":
        write(tmp_path / "app" / f"{name}.py", "import warnings; warnings.warn(__name__, stacklevel=2)")
    write(tmp_path / "app" / "broken.py", "1 / 0")
    write(tmp_path / "app" / "script.py", "import bytecode, argparse, broken")
    assert both("app/script.py").stderr.count("script.py:1: UserWarning") == 2
