"""Code that a plain round trip through the `bytecode` library would damage."""

import argparse
import asyncio.base_events
import contextlib
import sys
import traceback
from types import CodeType

import pytest
from support import DEEP, python, write

from tco import explain, tco
from tco.assembler.codec import decode
from tco.assembler.handlers import Protected, exception_table, protected_ranges
from tco.assembler.verify import assemble, verify

bytecode = tco(backend="bytecode")


def codes_in(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


@pytest.mark.parametrize("module", [argparse, asyncio.base_events], ids=lambda module: module.__name__)
def test_a_round_trip_keeps_instructions_lines_and_handlers(module):
    def outline(code):
        instructions = decode(code)
        place = {instruction: index for index, instruction in enumerate(instructions)}
        return [
            (
                instruction.op,
                instruction.handler and (place[instruction.handler.target], instruction.handler.depth),
                instruction.position[0],
            )
            for instruction in instructions
        ]

    for code in codes_in(module.__loader__.get_code(module.__name__)):
        assert outline(verify(assemble(decode(code), code)[0])) == outline(code), code


def test_equal_constants_are_not_merged():
    @bytecode
    def go(n):
        return go(n - 1) if n else repr([n or 1, n or 1.0, n or True, n or 0.0, n or -0.0, n or (1,), n or (1.0,)])

    assert go(DEEP) == "[1, 1.0, True, 0.0, -0.0, (1,), (1.0,)]"


def test_flags_and_the_order_of_variables_stay():
    class Owner:
        def go(self, n, /, step=1, *rest, tag=None, **options):
            """A docstring sets a flag from 3.14, and so does being a method."""
            if n < 0:
                later = earlier = None
                return earlier, later
            return self.go(n - step) if n else 0

    before, after = Owner.go.__code__, bytecode(Owner.go).__code__
    assert (after.co_flags, after.co_posonlyargcount) == (before.co_flags, 2)
    assert tuple(name for name in after.co_varnames if not name.startswith(".")) == before.co_varnames


def test_a_generator_expression_is_left_alone():
    def go(n):
        return go(n - 1) if n else sum(k for k in range(4))

    _, inner = codes_in(go.__code__)
    assert any(constant is inner for constant in bytecode(go).__code__.co_consts)
    assert bytecode(go)(DEEP) == 6


def test_a_name_that_is_free_and_a_comprehensions_cell():
    x = "outer"

    @tco
    def go(n):
        first = x
        thunks = [lambda: x for x in range(2)]  # noqa: B023
        return go(n - 1) if n else (first, len(thunks))

    assert go(DEEP) == ("outer", 2)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="template strings are new in 3.14")
def test_template_strings(tmp_path):
    source = f"from tco import tco\n@tco\ndef go(n): return go(n - 1) if n else t'{{n}}'.values\nprint(go({DEEP}))"
    assert python("-W", "error", write(tmp_path / "program.py", source)).stdout == "(0,)\n"


def test_long_jumps_wide_lines_and_many_variables():
    body = "".join(f" v{number} = n + {number + 1000}\n" for number in range(300))
    namespace = {}
    exec(f"def go(n):\n{body} return {' ' * 130}go(v299 - 1300) if n else 1 / n", namespace)
    go = namespace["go"] = bytecode(namespace["go"])
    assert explain(go).calls[0].runs == "jump"
    with pytest.raises(ZeroDivisionError) as caught:
        go(DEEP)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].lineno == 302


@pytest.mark.parametrize(
    "source, backend",
    [
        ("def go(n): return go(n - 1) if n else eval('dir()')", "ast"),
        ("def go(n, space=None): return go(n - 1) if n else eval('dir()', space)[:1]", "ast"),
        ("def go(n): return go(n - 1) if n else eval('dir()', {}, {'n': n})", "bytecode"),
        ("def go(n):\n space = dict(n=n)\n return go(n - 1) if n else eval('dir()[-1:]', space)", "bytecode"),
        ("def eval(n): return eval(n - 1) if n else ['n']\ngo = eval", "bytecode"),
        ("def last(n): return [*locals()]\n@tco\ndef go(n): return go(n - 1) if n else last(n)", "bytecode"),
    ],
)
def test_only_a_frame_that_can_be_read_needs_the_other_backend(tmp_path, source, backend):
    ending = f"print(go({DEEP}), explain(go).backend)"
    program = write(tmp_path / "program.py", f"from tco import explain, tco\n@tco\n{source}\n{ending}")
    assert python("-W", "error", program).stdout == f"['n'] {backend}\n"


def test_a_comprehension_under_a_handler_hides_a_parameter():
    @bytecode
    def go(n):
        with contextlib.suppress(KeyError):
            [n for n in "ab"]
        return go(n - 1) if n else "end"

    assert go(DEEP) == "end"


def test_an_exception_table_reads_back_whatever_its_numbers():
    ranges = tuple(Protected(n, 2 * n + 1, 70 * n, n % 70, n % 2 == 1) for n in (0, 1, 63, 64, 4095, 4096, 300_000))
    assert protected_ranges(exception_table(ranges)) == ranges
