"""The AST backend finds the source of what is running, wherever that was written, and takes no other."""

import ast
import doctest
import importlib
import linecache
import os
import subprocess
import sys
import zipfile
from textwrap import dedent

import pytest

from tco import TailCallWarning, explain, tco

DEEP = 20_000
PROGRAM = f'''
import math
from tco import tco

@tco(backend="ast")
def go(n, text="é"):
    """Go down."""
    assert n >= 0
    return text + """
  ü""" if n == 0 else go(math.floor(n - 1))

result = go({DEEP})
'''
RESULT = "é\n  ü"
PRINTING = f"{PROGRAM}print(ascii(result))\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(content):
        (tmp_path / "located.py").write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        importlib.invalidate_caches()
        return importlib.import_module("located")

    yield load
    sys.modules.pop("located", None)


def python(*arguments, **options):
    command = [sys.executable, "-W", "error", *arguments]
    environment = {**os.environ, "PYTHONUTF8": "1"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60, env=environment, **options)
    assert "Error" not in done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize(
    "content",
    [
        PROGRAM.encode("utf-8-sig"),
        PROGRAM.replace("\n", "\r\n").encode(),
        PROGRAM.replace("\n", "\r").encode(),
        f"# coding: latin-1{PROGRAM}".encode("latin-1"),
        f"\f\n# \u2028 \x85{PROGRAM.rstrip()}".encode(),
        PROGRAM.replace("go", "ﬁn").encode(),
    ],
    ids=["BOM", "CRLF", "CR", "coding line", "odd line breaks", "a name that is normalised"],
)
def test_files_as_they_are_saved(load, content):
    assert load(content).result == RESULT


@pytest.mark.parametrize("flags", [["-O"], ["-OO"], ["-X", "no_debug_ranges"]])
def test_interpreter_flags(tmp_path, flags):
    (tmp_path / "script.py").write_text(PRINTING, encoding="utf-8")
    assert python(*flags, tmp_path / "script.py") == ascii(RESULT)


def test_a_command_line_program():
    assert python("-c", PRINTING, "an", "argument") == ascii(RESULT)


@pytest.mark.skipif(not hasattr(linecache, "_register_code"), reason="this REPL keeps no source")
def test_the_repl():
    assert python("-i", "-q", input=PRINTING) == ascii(RESULT)


def test_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("inner.py", PRINTING)
        archive.writestr("__main__.py", "import inner")
    assert python(tmp_path / "app.zip") == ascii(RESULT)


def test_without_the_bytecode_library(tmp_path):
    program = "import sys\nsys.modules['bytecode'] = None\n" + PRINTING.replace('(backend="ast")', "")
    (tmp_path / "script.py").write_text(program, encoding="utf-8")
    assert python(tmp_path / "script.py") == ascii(RESULT)


def test_a_notebook_cell_that_is_compiled_a_statement_at_a_time(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(PROGRAM), None, PROGRAM.splitlines(True), "<cell 1>"))
    namespace = {}
    for statement in ast.parse(PROGRAM).body:
        exec(compile(ast.Module([statement], []), "<cell 1>", "exec"), namespace)
    assert namespace["result"] == RESULT


def test_a_doctest():
    text = f">>> go = tco(lambda n: n and go(n - 1), backend='ast')\n>>> go({DEEP})\n0"
    example = doctest.DocTestParser().get_doctest(text, {"tco": tco}, "example", None, 0)
    assert doctest.DocTestRunner(verbose=False).run(example) == (0, 2)


def test_assertions_that_pytest_has_rewritten():
    @tco(backend="ast")
    def go(n):
        assert abs(n) != 0
        return go(n - 1)

    with pytest.raises(AssertionError, match=r"where 0 = abs\(0\)"):
        go(DEEP)


def test_lambdas_on_one_line():
    a, b, make = lambda n: a(n - 1) if n else 1, lambda n: b(n - 1) if n else 1.0, lambda: lambda n: n and c(n - 1)
    c = make()
    assert [repr(tco(function, backend="ast")(DEEP)) for function in (a, b, c)] == ["1", "1.0", "0"]


@pytest.mark.parametrize(
    "edited",
    [
        "def go(n): return go(n - 1) if n else 2",
        "def go(n): return go(n - 1) if n else 1.0",
        "def go(n): return go(n - 1) if n else (",
        "def go(n): nonlocal n",
        "\ndef go(n): return go(n - 1) if n else 1",
        "",
    ],
)
def test_source_that_was_edited_is_not_run(load, edited):
    module = load("def go(n): return go(n - 1) if n else 1\n")
    load(f"{edited}\n# edited")
    with pytest.warns(TailCallWarning, match="edited after import"):
        assert tco(module.go, backend="ast") is module.go


def test_a_partner_that_was_edited_runs_as_it_was_imported(load):
    program = """
        from tco import tco
        @tco(backend="ast")
        def ping(n): return pong(n)
        def pong(n): return ping(n - 1) if n else {!r}
    """
    module = load(program.format("imported"))
    load(program.format("edited"))
    assert module.ping(DEEP) == "imported"
    assert importlib.reload(module).ping(DEEP) == "edited"


def test_no_source():
    namespace = {}
    exec(compile("def go(n): return n and go(n - 1)", "<nowhere>", "exec"), namespace)
    with pytest.warns(TailCallWarning, match="source can't be found"):
        tco(namespace["go"], backend="ast")


def test_a_module_is_parsed_once_and_warns_once(load, monkeypatch):
    parsed, parse = [], ast.parse
    monkeypatch.setattr(ast, "parse", lambda text, *rest: parsed.append(text) or parse(text, *rest))
    functions = "".join(f"@tco(backend='ast')\ndef f{n}(n): return n is 0 or f{n}(n - 1)\n" for n in range(20))
    with pytest.warns(SyntaxWarning) as caught:
        module = load(f"from tco import tco\n{functions}")
    assert (module.f19(DEEP), sum("f19" in text for text in parsed), len(caught)) == (True, 1, 20)


def test_a_module_that_mentions_super(load):
    module = load("""
        from tco import tco
        real_super = super
        class Numbers(list):
            @tco(backend="ast")
            def go(self, n):
                return self.go(n - 1) if n else super().count(1)
    """)
    assert module.Numbers([1, 1]).go(DEEP) == 2


def test_a_pickled_function_and_its_partner_run_where_their_file_is_not(tmp_path):
    program = """
        import cloudpickle, pathlib
        from tco import tco
        @tco(backend="ast")
        def ping(n):
            assert n >= 0
            return pong(n)
        def pong(n): return ping(n - 1) if n else "end"
        pathlib.Path("ping").write_bytes(cloudpickle.dumps(ping))
        pathlib.Path(__file__).unlink()
    """
    (tmp_path / "script.py").write_text(dedent(program), encoding="utf-8")
    python("script.py", cwd=tmp_path)
    receiver = f"import pathlib, pickle; print(pickle.loads(pathlib.Path('ping').read_bytes())({DEEP}))"
    assert python("-c", receiver, cwd=tmp_path) == "end"
    assert python("-O", "-c", receiver.replace(str(DEEP), "3"), cwd=tmp_path) == "end"


def test_future_flags_reach_nested_functions(load):
    module = load("""
        from __future__ import annotations
        from tco import tco
        @tco(backend="ast")
        def go(n):
            def inner(x: undefined): pass
            return go(n - 1) if n else inner.__annotations__
    """)
    assert module.go(DEEP) == {"x": "undefined"}


@pytest.mark.skipif(not hasattr(ast, "TypeVar"), reason="no type parameters")
def test_type_parameters(load):
    module = load("""
        from tco import tco
        @tco(backend="ast")
        class Box[T]:
            def __go[U](self, n: U):
                return self.__go(n - 1) if n else (T.__name__, U.__name__, __class__)
    """)
    assert module.Box()._Box__go(DEEP) == ("T", "U", module.Box)


def test_a_tree_too_deep_to_compile_again_is_refused(load):
    arms = "".join(f"    elif n == -{n}: return {n}\n" for n in range(1, 800))
    module = load(f"def go(n):\n    if n > 0: return go(n - 1)\n{arms}")
    with pytest.warns(TailCallWarning, match="too deeply nested"):
        assert explain(tco(module.go, backend="ast")).backend is None
