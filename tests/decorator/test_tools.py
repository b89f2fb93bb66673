"""A decorated function is a real function to other tools."""

import dataclasses
import inspect
import json
import pickle
import sys
import typing

import cloudpickle
import pytest
from support import DEEP, python, write

from tco import tco

PROGRAM = """
from tco import tco

@tco
def ping(n: int, *, tag: str = "end") -> str:
    "Counts down."
    if n == 0:
        return tag
    if n < 0:
        return "never"
    return pong(n - 1)

def pong(n):
    half = n // 2
    return ping(n)
"""


def test_its_attributes_stay(load):
    ping = load(PROGRAM).ping
    assert inspect.isfunction(ping)
    assert str(inspect.signature(ping)) == "(n: int, *, tag: str = 'end') -> str"
    assert typing.get_type_hints(ping) == {"n": int, "tag": str, "return": str}
    assert (ping.__doc__, ping.__module__, ping.__qualname__) == ("Counts down.", "sample", "ping")
    assert inspect.getsource(ping) == PROGRAM[PROGRAM.index("@tco") : PROGRAM.index("\ndef pong")]
    assert pickle.loads(pickle.dumps(ping)) is ping


def test_decorating_twice(load):
    assert tco(load(PROGRAM).ping)(DEEP) == "end"


def test_cloudpickle_sends_a_closure_to_another_process(tmp_path):
    @tco
    def total(n, k=str):
        return k(0) if n == 0 else total(n - 1, lambda below: k(below + n))

    total(3)
    (tmp_path / "total").write_bytes(cloudpickle.dumps(total))
    result = python("-c", f"import pickle; print(pickle.load(open('total', 'rb'))({DEEP}))", cwd=tmp_path)
    assert result.stdout == f"{DEEP * (DEEP + 1) // 2}\n", result.stderr


@pytest.mark.parametrize("slots", [False, True])
def test_dataclasses_in_either_order(slots):
    for outer, inner in (tco, dataclasses.dataclass(slots=slots)), (dataclasses.dataclass(slots=slots), tco):

        @outer
        @inner
        class Counter:
            n: int

            def down(self):
                return type(self)(self.n - 1).down() if self.n else self

        assert Counter(DEEP).down() == Counter(0)


@pytest.mark.parametrize("flags", [["-OO"], ["-X", "no_debug_ranges"], ["-m", "cProfile", "-o", "profile"]], ids=str)
def test_interpreter_flags(tmp_path, flags):
    write(tmp_path / "program.py", f"{PROGRAM}\nprint(ping({DEEP}))")
    result = python("-W", "error::UserWarning", *flags, "program.py", cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("end\n", "")


def test_a_spawned_process(tmp_path):
    main = f"""
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(ping, [{DEEP}]))
"""
    assert python(write(tmp_path / "program.py", PROGRAM + main)).stdout == "end\n"


def test_coverage_sees_the_same_lines_and_branches(tmp_path, backend):
    def covered(setting):
        python("-m", "coverage", "run", "--branch", "--include=program.py", path, cwd=tmp_path, TCO_BACKEND=setting)
        report = python("-m", "coverage", "json", "-o", "-", cwd=tmp_path).stdout
        file = json.loads(report)["files"]["program.py"]
        return file["executed_lines"], file["missing_lines"], file["missing_branches"]

    path = write(tmp_path / "program.py", f"{PROGRAM}\nping(3)")
    assert covered(backend) == covered("off")


def test_pdb_stops_once_in_each_call(tmp_path):
    write(tmp_path / "program.py", f"{PROGRAM}\nping(3)")
    commands = "break 14\n" + "continue\np 'seen', n, half\n" * 3 + "quit\n"
    shown = python("-m", "pdb", "program.py", cwd=tmp_path, typed=commands).stdout
    assert [line.split("'seen', ")[1] for line in shown.splitlines() if "'seen'" in line] == ["2, 1)", "1, 0)", "0, 0)"]


def test_a_tracer_sees_the_lines_of_a_partner_that_is_written_above(load, backend):
    module = load(
        """
        from tco import tco

        def pong(n):
            return ping(n)

        @tco
        def ping(n):
            return pong(n - 1) if n else finish()

        def finish(): pass
        """
    )
    lines = []

    def trace(frame, event, argument):
        if event == "line" and frame.f_code.co_filename == module.__file__:
            lines.append(frame.f_lineno)
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        module.ping(2)
    finally:
        sys.settrace(previous)
    headings = (3, 6) if backend == "ast" else ()  # Its steps start on the `def` line.
    assert [line for line in lines if line not in headings] == [8, 4, 8, 4, 8, 10]


def test_a_first_tail_call_at_shutdown(tmp_path):
    last = "class Last:\n    def __del__(self, ping=ping):\n        print(ping(2))\nlast = Last()"
    result = python(write(tmp_path / "program.py", PROGRAM + last))
    assert (result.stdout, result.stderr) == ("end\n", "")
