"""`tco dis`, as users call it."""

import os
import subprocess
import sys

import pytest

SAMPLE = """\
import functools
from tco import tco

@tco
def last(n):
    return last(n - 1) if n else "\\x1b[2J"

def even(n):
    return n == 0 or odd(n - 1)

def odd(n):
    return n != 0 and even(n - 1) or even(n - 424242)

class Walker:
    @classmethod
    @functools.cache
    def walk(cls, n):
        return cls.walk(n - 1)

async def items():
    yield 1
"""


@pytest.fixture
def dis(tmp_path):
    (tmp_path / "sample.py").write_text(SAMPLE, encoding="utf-8")
    (tmp_path / "broken.py").write_text("raise OSError('no disk')", encoding="utf-8")

    def dis(*words):
        command, env = [sys.executable, "-m", "tco", "dis", *words], {**os.environ, "TCO_BACKEND": "auto"}
        return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=tmp_path, env=env, timeout=50)

    return dis


@pytest.mark.parametrize("target", ["sample.py:last", "sample:Walker.walk"])
def test_before_and_after(dis, target):
    result = dis(target)
    before, after = result.stdout.split("After:")
    assert (result.returncode, result.stderr) == (0, "")
    assert "JUMP_BACKWARD" not in before
    assert "JUMP_BACKWARD" in after
    assert "bytecode backend" in after
    assert "\x1b" not in result.stdout


def test_the_step_holds_the_partners(dis):
    entry, step = dis("--step", "sample.py:even").stdout.split("As a private copy:")
    assert "424242" not in entry
    assert "424242" in step


def test_a_function_that_cannot_be_rewritten(dis):
    result = dis("sample.py:items")
    assert (result.returncode, result.stderr) == (0, "")
    assert "After:" not in result.stdout
    assert "async generator" in result.stdout


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("sample.py", "sample.py:FUNCTION"),
        ("sample.py:lats", "did you mean `last`?"),
        ("sample.py:Walker", "one of its methods"),
        ("absent.py:f", "no such file"),
        ("broken.py:f", "OSError: no disk"),
    ],
)
def test_a_wrong_target(dis, target, words):
    result = dis(target)
    assert result.returncode == 2
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def test_help_says_that_it_imports_the_file(dis):
    assert "imports the file" in dis("--help").stdout
