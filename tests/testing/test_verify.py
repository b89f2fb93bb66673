"""`tco verify`, as users call it."""

import subprocess
import sys

import pytest

SAMPLE = """\
import sys
from dataclasses import dataclass
from itertools import count
from os.path import join

from tco import stacksafe, tco

@tco
def countdown(n: int) -> str:
    print("noise")
    return "done" if n == 0 else countdown(n - 1)

again = countdown

@stacksafe
def total(items: list[int]) -> int:
    return items[0] + total(items[1:]) if items else 0

@tco
def unhinted(n):
    return unhinted(n - 1) if n else 0

@tco
def unresolved(n: "Absent"):
    return 0

@tco
def endless(n: bool):
    return endless(n)

@tco
def restless(n: bool, numbers=count()):
    return next(numbers)

def undecorated(n: int):
    return n

@dataclass
class Shape:
    sides: int

    @tco
    def grow(self, again: bool):
        self.sides += 1
        return self.grow(False) if again else self.sides

    @classmethod
    @tco
    def make(cls, again: bool):
        return cls.make(False) if again else cls(3)

@tco
def frames(again: bool):
    return frames(False) if again else sys._getframe(1).f_code.co_name == "frames"
"""


@pytest.fixture
def verify(tmp_path):
    (tmp_path / "sample.py").write_text(SAMPLE, encoding="utf-8")

    def verify(*words):
        command = [sys.executable, "-B", "-m", "tco", "verify", "--examples=10", *words]
        return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=tmp_path, timeout=50)

    return verify


def test_a_whole_file(verify, tmp_path):
    result = verify("sample.py")
    rows = [line.partition(": ") for line in result.stdout.splitlines()[:-2] if not line.startswith(" ")]
    details = {" ".join(head.split()): detail for head, _, detail in rows}
    expected = {
        "same countdown": "10 inputs",
        "same total": "10 inputs",
        "skipped unhinted": "`n` has no type hint",
        "skipped unresolved": "Absent",
        "skipped endless": "too deep",
        "skipped restless": "differently each time",
        "same Shape.grow": "10 inputs",
        "same Shape.make": "2 inputs",
        "differs frames": "frames(True)",
    }
    assert (result.returncode, result.stderr, list(details)) == (1, "", list(expected))
    assert [row for row, words in expected.items() if words not in details[row]] == []
    assert "noise" not in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["sample.py"]


def test_named_functions_and_classes(verify):
    result = verify("sample:undecorated", "sample.py:Shape")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "3 same, 0 different, 0 skipped.")


@pytest.mark.parametrize(
    ("target", "words"),
    [("sample.py:unhinted", "nothing was compared"), ("json", "has no function under"), ("sys:path", "not a function")],
)
def test_nothing_to_compare_is_no_success(verify, target, words):
    result = verify(target)
    assert result.returncode == 2
    assert words in result.stderr


def test_help_says_that_it_runs_the_code(verify):
    assert "runs the code" in verify("--help").stdout


def test_nested_functions_are_listed(verify, tmp_path):
    nested = "def outer():\n @tco\n def inner(n: int): return n and inner(0)\n def plain(): ...\n return inner\n"
    (tmp_path / "only.py").write_text(f"from tco import tco\n{nested}")
    (tmp_path / "made.py").write_text(f"from tco import tco\n{nested}made = outer()")
    result = verify("only.py")
    assert result.stdout.startswith("skipped outer.<locals>.inner: it is nested")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (2, "0 same, 0 different, 1 skipped.")
    assert verify("made.py").stdout.splitlines()[-1] == "1 same, 0 different, 0 skipped."


def test_descriptors_and_functions_that_still_overflow(verify, tmp_path):
    source = """\
from functools import cached_property
from tco import stacksafe, tco

class Box:
    @cached_property
    @stacksafe
    def size(self): return len(vars(self))

@tco
def total(deep: bool):
    def down(n): return n and 1 + down(n - 1)
    return down(5000 if deep else 5)
"""
    (tmp_path / "more.py").write_text(source, encoding="utf-8")
    done = verify("more.py")
    assert "same    Box.size" in done.stdout
    assert "total: 1 input; on 1 more it overflows the stack" in done.stdout
