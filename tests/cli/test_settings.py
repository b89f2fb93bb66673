"""`[tool.tco]`, and the options that go with it."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

FILES = dict.fromkeys(["a.py", "gen_pb2.py", "src/b.py", "src/tests/c.py", "tests/d.py"], "def f(): -f()")


def checked(run, *words, settings=""):
    files = {**FILES, "pyproject.toml": f"[tool.tco]\nunprotected = true\n{settings}"}
    calls = json.loads(run("check", "--format=json", *words, files=files).out)["calls"]
    return "".join(Path(call["path"]).name[0] for call in calls)


@pytest.mark.parametrize(
    ("words", "settings", "expected"),
    [
        (["."], "", "agbcd"),
        ([".", "--no-unprotected"], "", ""),
        (["."], "exclude = ['tests', '*_pb2.py']", "ab"),
        (["."], "exclude = ['/tests']", "agbc"),
        (["src"], "exclude = ['src/tests']", "b"),
        ([".", "--exclude", "./src/", "--exclude=a.py"], "exclude = ['gen*']", "d"),
        (["tests", "a.py"], "exclude = ['tests', 'a.py']", "da"),
    ],
)
def test_what_is_checked(run, words, settings, expected):
    assert checked(run, *words, settings=settings) == expected


def test_settings_are_found_from_another_folder(run, monkeypatch, tmp_path):
    checked(run, ".", settings="exclude = ['src/tests']")
    monkeypatch.chdir(tmp_path / "tests")
    assert "Found 1 problem in 1 file" in run("check", "../src").out


def test_a_file_saved_on_windows(run):
    settings = "# é\r\n[tool.tco]\r\nunprotected = true\r\n".encode("utf-8-sig")
    assert run("check", ".", files={**FILES, "pyproject.toml": settings}).status == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.tco", "pyproject.toml: Expected"),
        ("[tool]\ntco = 1", "must be a table"),
        ("[tool.tco]\nexlude = []", "no setting `exlude`"),
        ("[tool.tco]\nexclude = 'tests'", "must be a list of strings"),
        ("[tool.tco]\npossible = 'yes'", "must be true or false"),
        ("[tool.tco]\nexclude = ['[z-a]']", "can't exclude `[z-a]`"),
        ("[tool.tco]\nexclude = ['[[:upper:]]*']", "can't exclude `[[:upper:]]*`: a `[` must"),
        ("[tool.tco]\nexclude = ['a[b']", "can't exclude `a[b`"),
        ("[tool.tco]\nexclude = ['[a\\-z]']", "can't exclude"),
        ("[tool.tco]\nexclude = ['*']", "no Python file or notebook that isn't excluded"),
    ],
)
def test_bad_settings(run, text, cause):
    result = run("check", ".", files={**FILES, "pyproject.toml": text})
    assert result.status == 2
    assert cause in result.err


def test_an_option_can_take_back_a_setting(run):
    assert checked(run, ".", "--exclude=!tests", settings="exclude = ['tests', 'a.py']") == "gbcd"


FOLDERS = ["", "build/", "build/a/", "build/build/", "a/", "a/b/", "a/b/build/", "a b/", "keep.py.d/"]
TREE = [folder + name for folder in FOLDERS for name in ("keep.py", "a.py", "#b.py")]
GLOBS = [
    "*",
    "*/",
    "*.py",
    "**",
    "**/",
    "/*",
    "/*/",
    "build",
    "build/",
    "/build",
    "build/*",
    "build/**",
    "build/**/",
    "**/build",
    "build/keep.py",
    "keep.py",
    "a/**/keep.py",
    "a/*/",
    "*/*.py",
    "a*",
    "[ab].py",
    "[!a]*",
    "?.py",
    "a\\ b",
    "a.py  ",
    "#b.py",
    "\\#b.py",
    "**/b/**",
    "keep.py/",
    "***/keep.py",
    "a/***",
    "a/****/keep.py",
    "k***.py",
    "a[!x]*.py",
    "a[+-9]a.py",
    "[]a].py",
    "",
]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_patterns_act_as_gits_do(run, tmp_path):
    def git(*words, **options):
        environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(["git", *words], capture_output=True, env=environment, check=False, **options).stdout

    run(".", files=dict.fromkeys(TREE, "def f(): f()"))
    git("init")
    choose = random.Random(0)
    generated = [[choose.choice(["", "!"]) + glob for glob in choose.sample(GLOBS, 4)] for _ in range(60)]
    generated += [[glob] for glob in GLOBS]
    for patterns in [["*", "!*/", "!*.py"], ["build/**", "!build/keep.py"], ["build", "!build/keep.py"], *generated]:
        (tmp_path / ".gitignore").write_text("\n".join(patterns))
        ignored = git("check-ignore", "-z", "--stdin", input="\0".join(TREE).encode()).decode().split("\0")
        result = run("--format=json", ".", *[f"--exclude={pattern}" for pattern in patterns])
        read = {Path(call["path"]).as_posix() for call in json.loads(result.out)["calls"]} if result.out else set()
        assert read == set(TREE) - set(ignored), patterns
