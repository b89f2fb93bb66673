"""`tco run` is `python`, with deep recursion made safe."""

import zipfile

import pytest
from support import python, write

ABOUT = """
    import pickle, sys
    class Point: pass
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__).__name__)
    print(sorted(globals()), type(pickle.loads(pickle.dumps(Point()))), sys.modules["__main__"].__dict__ is globals())
    """
DEEP = "def go(n): return n and 1 + sum(map(go, [n - 1]))\n"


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
        ("import os, signal; os.kill(os.getpid(), signal.SIGINT); signal.pause()", -2),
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


@pytest.mark.parametrize("program", ["script.py", "-m script"])
def test_what_is_protected(tmp_path, program):
    (tmp_path / "packages").mkdir()
    for name in "beside.py", "packages/named.py", "packages/installed.py":
        write(tmp_path / name, DEEP)
    calls = "import beside, named, installed\nfor each in go, beside.go, named.go, installed.go: print(each(5000))"
    write(tmp_path / "script.py", DEEP + calls)
    result = python("-m", "tco", "run", "-p", "named", *program.split(), cwd=tmp_path, PYTHONPATH="packages")
    assert result.stdout == "5000\n" * 3
    assert "installed.py" in result.stderr and "RecursionError" in result.stderr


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
