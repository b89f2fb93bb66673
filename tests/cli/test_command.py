"""The command as users call it: its inputs, formats and exit statuses."""

import json
import os
import subprocess
import sys

import pytest
from support import python

import tco
from tco.cli import COMMANDS, main

GROWS = "from tco import tco\n@tco\ndef f(n):\n    return 'é' + f(n) if n else f(n)\n"


def process(*words, **options):
    return subprocess.run([sys.executable, *words], **{"capture_output": True, "timeout": 50, **options})


def test_text(run):
    assert run("a.py", files={"a.py": GROWS}).out == (
        "a.py:4:18: TCO001 `f` in `f` is not a tail call (self recursion)\n"
        "  |\n"
        "4 |     return 'é' + f(n) if n else f(n)\n"
        "  |                  ^^^^ its result feeds `+`\n"
        "  = fix: carry the pending work in an argument, or use @stacksafe\n"
        "\n"
        "a.py:4:33: `f` in `f` is a tail call (self recursion)\n"
        "  |\n"
        "4 |     return 'é' + f(n) if n else f(n)\n"
        "  |                                 ^^^^\n"
        "\n"
        "Recursion cycles\n"
        "  f (a.py:3): uses stack, so @stacksafe is the tool\n"
        "    f -> f at a.py:4:18: TCO001 its result feeds `+`\n"
        "\n"
        "For input that isn't trusted, bound the memory that it can take, as in @stacksafe(max_depth=10_000).\n\n"
        "2 recursive calls (1 in tail position) on 1 cycle in 1 file.\n"
    )


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("@tco\ndef f(): g()\ndef g(): f()", "constant stack under @tco"),
        ("def f(): g()\ndef g(): f()", "constant stack once @tco is on f\n"),
        ("@stacksafe\ndef f(): -f()", "safe under @stacksafe, up to its max_depth"),
        ("def f(): pass", "No recursion found in 1 file."),
    ],
)
def test_summary(run, source, outcome):
    assert outcome in run("a.py", files={"a.py": f"from tco import *\n{source}"}).out


def test_underline_follows_tabs_and_wide_characters(run):
    shown = run("a.py", files={"a.py": "def f():\n\treturn '日本' + f()"}).out.splitlines()
    assert shown[2:4] == ["2 |     return '日本' + f()", "  | " + " " * 20 + "^^^ its result feeds `+`"]


def test_a_long_line_is_cut_around_the_call(run):
    shown = run("a.py", files={"a.py": f"def f(): return ['{'x' * 9000}', f(), '{'y' * 9000}']"}).out.splitlines()
    assert len(shown[2]) < 400
    assert shown[2].index("f()") == shown[3].index("^^^")


def test_a_call_on_several_lines(run):
    shown = run("a.py", files={"a.py": "def f():\n    return -f(\n        1,\n    )"}).out.splitlines()
    assert shown[2:7] == [
        "2 |     return -f(",
        "  |             ^^",
        "  :",
        "4 |     )",
        "  |     ^ its result feeds `-`",
    ]


@pytest.mark.parametrize(
    "content",
    [
        GROWS.encode("utf-8-sig"),
        GROWS.replace("\n", "\r\n").encode(),
        GROWS.replace("\n", "\r").encode(),
        GROWS.replace("import tco", "import tco  # \f\x1c\u2028").encode(),
        GROWS.replace("def", "\fdef").encode(),
        GROWS.replace("from tco import tco", "# coding: latin-1").encode("latin-1"),
        GROWS.rstrip().encode(),
    ],
    ids=["bom", "crlf", "cr", "false line ends", "form feed", "latin-1", "no last newline"],
)
def test_however_a_file_is_saved(run, content):
    assert run("a.py", files={"a.py": content}) == run("a.py", files={"a.py": GROWS})


def test_a_bom_is_no_column(run):
    shown = run("--format=json", "a.py", files={"a.py": "é = lambda: é()".encode("utf-8-sig")}).out
    assert [(call["column"], call["callee"]) for call in json.loads(shown)["calls"]] == [(13, "é")]


def test_folders_leave_out_what_is_not_the_users(run):
    hidden = [".git/x.py", "env/x.py", "env/pyvenv.cfg", "conda/conda-meta/a", "conda/x.py", "notes.txt"]
    shown = run("--format=json", ".", "b.py", files=dict.fromkeys([*hidden, "b.py", "sub/a.py"], "def f(): f()")).out
    assert [call["path"] for call in json.loads(shown)["calls"]] == ["b.py", os.path.join("sub", "a.py")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("def f(:", "bad.py:1:7: syntax error"),
        ("return 1", "'return' outside function"),
        ("def f():\n break", "'break' outside loop"),
        ("def f():\n await f()", "'await' outside async function"),
        ("def f():\n nonlocal x", "no binding for nonlocal"),
        ("def f(a, a): pass", "duplicate"),
        ("f(a=1, a=2)", "repeated"),
        (b"\x7fELF\0", "binary"),
        ("x = 1".encode("utf-16"), "UTF-16"),
        (b"x = '\xe9'", "xe9"),
        ("# coding: nonesuch", "nonesuch"),
        ("x = " + "(" * 5000 + ")" * 5000, "nested"),
        ("x = " + "-" * 100_000 + "1", "nested"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_file_is_named_and_the_rest_reported(run, content, cause):
    result = run("check", ".", files={"bad.py": content, "good.py": GROWS})
    assert result.status == 2
    assert "bad.py" in result.err
    assert cause in result.err
    assert "good.py:4:18" in result.out


def test_json_errors(run):
    result = run("--format=json", "absent.py")
    [error] = json.loads(result.out)["errors"]
    assert (result.status, error["path"], error["message"]) == (2, "absent.py", "no such file or directory")


def test_deep_source(run):
    source = "def f(n):\n if n: pass\n" + " elif n: return f(n)\n" * 1000 + " return f(n)" + " + n" * 2000
    assert "1,001 recursive calls (1,000 in tail position)" in run("a.py", files={"a.py": source}).out


def test_compiler_warnings_are_not_passed_on(run, recwarn):
    assert run("a.py", files={"a.py": "def f(): return f('\\d')"}).err == ""
    assert not recwarn


def test_check(run):
    assert run("check", "a.py", files={"a.py": GROWS}).status == 1
    assert run("check", "a.py", files={"a.py": GROWS.rstrip() + "  # tco: ignore"}).status == 0


SAFE = "from tco import stacksafe\n@stacksafe\ndef f(n): return -f(n)\n"
POSSIBLE = "from tco import tco\n@tco\ndef f(n): return -n.g() if n else f(n)\nclass C:\n def g(self): return f(0)\n"


@pytest.mark.parametrize(
    ("source", "options", "codes"),
    [
        ("def f(n): return -f(n)", [], []),
        ("def f(n): return -f(n)", ["--unprotected"], ["TCO001"]),
        ("def f(n): return f(n)", ["--unprotected"], ["TCO009"]),
        ("def f(n): return -f(n)  # tco: ignore", ["--unprotected"], []),
        (SAFE, ["--unprotected"], []),
        ("class C:\n def f(self): return -self.next.f()", ["--unprotected"], []),
        ("class C:\n def f(self): return -self.next.f()", ["--unprotected", "--possible"], ["TCO001"]),
        (POSSIBLE, [], []),
        (POSSIBLE, ["--possible"], ["TCO001"]),
    ],
)
def test_what_fails_a_check(run, source, options, codes):
    result = run("check", "--format=json", *options, "a.py", files={"a.py": source})
    assert (result.status, [call["code"] for call in json.loads(result.out)["calls"]]) == (bool(codes), codes)


def test_a_possible_cycle_withdraws_the_promise_of_constant_stack(run):
    shown = run("a.py", files={"a.py": POSSIBLE}).out
    assert "constant stack" not in shown
    assert "f (a.py:3): safe by its certain calls" in shown
    cycles = json.loads(run("--format=json", "a.py").out)["cycles"]
    outcomes = [(cycle["certain"], cycle["outcome"]) for cycle in cycles]
    assert outcomes == [(True, "in doubt"), (False, "needs stacksafe")]


def test_a_folder_gets_a_summary(run):
    files = {
        "a.py": f"{SAFE}def loop(n): return loop(n)\ndef one(k): return -one(k())",
        "b.py": "def x(): -hub()\ndef y(): -hub()\ndef hub(): x(); y()\nclass C:\n def m(s): -s.next.m()",
    }
    assert run(".", files=files).out == (
        "Recursion cycles\n"
        "  x, y, hub (b.py:1): uses stack, so @stacksafe is the tool\n"
        "  one (a.py:5): uses stack, so @stacksafe is the tool\n"
        "  loop (a.py:4): constant stack once @tco is on loop\n"
        "  f (a.py:3): safe under @stacksafe, up to its max_depth\n\n"
        "Possible cycles, by calls that names don't prove\n"
        "  C.m (b.py:5): uses stack, so @stacksafe is the tool\n\n"
        "To make the certain cycles safe, put @stacksafe on 2 functions:\n  a.py: one (5)\n  b.py: hub (3)\n\n"
        "To make the certain cycles safe, put @tco on 1 function:\n  a.py: loop (4)\n\n"
        "To make the possible cycles safe too, put @stacksafe on 1 function:\n  b.py: C.m (5)\n\n"
        "For input that isn't trusted, bound the memory that it can take, as in @stacksafe(max_depth=10_000).\n\n"
        "4 cycles and 1 possible cycle in 2 files; 3 can overflow the stack.\n"
        "1 call could not be resolved, and may hide more.\n"
    )
    detail = run("--detail", ".").out
    assert detail.startswith("Recursion cycles")
    assert "b.py:1:11: TCO001" in detail


def test_finding_no_file_is_an_error(run):
    result = run("check", ".", files={"notes.txt": ""})
    assert (result.status, result.out, result.err) == (2, "", "error: found no Python file or notebook in .\n")


def test_annotations(run):
    files = {"a.py": "def f():\n return -f(\n 1)\ndef g(): -g()"}
    spread, short = (line.split(" TCO001 ")[0] for line in run("--format=github", ".", files=files).out.splitlines())
    assert spread == "::warning file=a.py,line=2,endLine=3,title=TCO001::a.py:2:10:"
    assert short == "::warning file=a.py,line=4,col=11,endLine=4,endColumn=14,title=TCO001::a.py:4:11:"


AWKWARD = 'a,b:%"\\<i>\n::error::\x1b[2J.py'
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file names and terminals")


@posix
def test_users_text_stays_text(run):
    files = {AWKWARD: GROWS.rstrip() + "  # \x1b[31m [bold]"}
    text = run(".", files=files).out
    assert "\x1b" not in text
    assert "\n::error" not in text
    assert "\\x1b[31m [bold]" in text
    assert json.loads(run("--format=json", ".").out)["calls"][0]["path"] == AWKWARD
    [annotation] = run("check", "--format=github", ".").out.splitlines()
    assert annotation.startswith('::error file=a%2Cb%3A%25"\\<i>%0A%3A%3Aerror%3A%3A\\x1b[2J.py,line=4,col=18,')
    assert r'a,b:%\"\\<i>\\n::error::\\x1b[2J.py:3"' in run("graph", ".").out
    assert "a#44;b#58;#37;#34;#92;#60;i#62;" in run("graph", "--format=mermaid", ".").out


def test_graph_tells_edges_apart(run):
    files = {"a.py": "def f(): g()\ndef g(): -f(); -f()\ndef alone(): f()"}
    assert [line for line in run("graph", "a.py", files=files).out.splitlines() if "->" in line] == [
        '  n0 -> n1 [label="tail"];',
        '  n1 -> n0 [label="not tail, TCO001", style=dashed, color=red];',
    ]
    assert run("graph", "a.py", "--format=mermaid").out.splitlines()[3:] == [
        '  n0 -->|"tail"| n1',
        '  n1 -.->|"not tail, TCO001"| n0',
    ]


@pytest.mark.parametrize("words", [[], ["--help"], ["--version"]])
def test_overview(capsys, words):
    with pytest.raises(SystemExit, match="0"):
        main(words)
    shown = capsys.readouterr().out
    assert all(word in shown for word in ([tco.__version__] if "--version" in words else [*COMMANDS, "examples"]))


def test_standard_input_and_a_narrow_encoding():
    result = process("-m", "tco", "-", input=GROWS.encode(), env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.startswith(b"<stdin>:4:18")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("words", ["--format=json", "--format=sarif", "--format=github", "graph"])
def test_output_for_programs_is_utf8_in_any_locale(words, encoding):
    source = "def é漢(n): return 1 + é漢(n)".encode()
    result = process("-m", "tco", words, "-", input=source, env={**os.environ, "PYTHONIOENCODING": encoding})
    output = result.stdout.decode()
    assert "é漢" in (str(json.loads(output)) if output.startswith("{") else output)


def test_text_escapes_what_its_encoding_lacks():
    source = "def é漢(n): return 1 + é漢(n)".encode()
    result = process("-m", "tco", "-", input=source, env={**os.environ, "PYTHONIOENCODING": "cp1252"})
    assert result.returncode == 0
    assert r"é\u6f22" in result.stdout.decode("cp1252")


def test_a_pipe_imports_nothing_heavy():
    imports = process("-X", "importtime", "-m", "tco", "-", input=GROWS.encode()).stderr.decode()
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "tco.lint.cycles.recursion" in imported
    assert imported.isdisjoint({"termcolor", "tqdm", "bytecode", "greenlet"})


@posix
def test_a_closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        options = {"capture_output": False, "stdout": pipe, "stderr": subprocess.PIPE}
        result = process("-m", "tco", "-", input=GROWS.encode(), **options)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("words", ["-", "check --format=json -", "graph -", "--all -", "--help"])
@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "no space left on device"), (">&-", "it is closed")])
def test_output_that_cannot_be_written(words, redirection, cause):
    command = f'"{sys.executable}" -m tco {words} {redirection}'
    result = subprocess.run(command, shell=True, input=GROWS * 40, capture_output=True, encoding="utf-8", timeout=50)
    assert (result.returncode, result.stderr) == (2, f"error: can't write to standard output: {cause}\n")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_an_error_that_cannot_be_written_keeps_its_status():
    command = f'"{sys.executable}" -m tco check absent.py 2>/dev/full'
    assert subprocess.run(command, shell=True, check=False, timeout=50).returncode == 2


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(run, monkeypatch, no_color, coloured):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert ("\x1b[" in run("a.py", files={"a.py": GROWS}).out) == coloured


def test_a_long_scan_shows_progress(run, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("tco.cli.terminal._PATIENCE", -1)
    assert run(".", files={"a.py": GROWS, "b.py": GROWS}).err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    result = run(".")
    assert "Reading" in result.err
    assert "in 2 files" in result.out


@pytest.mark.skipif(sys.platform == "win32", reason="its paths don't depend on the locale")
@pytest.mark.parametrize("words", ["report --format=json", "check --format=sarif", "check --format=github", "graph"])
def test_a_path_is_the_same_in_an_ascii_locale(tmp_path, words):
    source = "import sys\nfrom tco import tco\ntco(sys.modules[__name__])\ndef f(): return f()  # tco: tail"
    (tmp_path / "é.py").write_text(source)
    (tmp_path / "ü.py").write_text("(")
    plain, usual = (
        python("-m", "tco", *words.split(), ".", cwd=tmp_path, LC_ALL="C", PYTHONUTF8=mode).stdout for mode in "01"
    )
    assert plain == usual
    assert "é.py" in plain.replace("\\u00e9", "é")
