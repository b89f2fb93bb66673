"""Notebooks are read as people write them."""

import json

import pytest

FACT = "from tco import tco\n@tco\ndef fact(n):\n    return n * fact(n - 1)"


def notebook(*sources, language="python"):
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    prose = {"cell_type": "markdown", "source": "# Récursion"}
    return json.dumps(
        {"cells": [prose, *cells], "metadata": {"kernelspec": {"language": language}}}, ensure_ascii=False
    )


def places(result):
    return [(call["cell"], call["line"], call["column"], call["recursion"]) for call in json.loads(result.out)["calls"]]


@pytest.mark.parametrize(
    "first",
    [
        "%time 1\n!echo it's \\\n  more (\nfiles = !ls\nx, y = %who\nlen?\n??len\npip install tco",
        "%%bash\nfor f in *; do echo $f; done",
        "for i in range(2):\n    %time i\n    !ls",
        "x = (5\n% 3)\ny = '''\n%not a magic\n'''",
        "d['a'] = %time f()\nx: int = !ls\nmkdir data\nmatplotlib inline",
        "await something()",
        "# coding: latin-1\né = 1",
        "  x = 1\r\n  y = 2",
        "%%time\n    x = '''a\nb'''\n    y = 2",
        "",
    ],
)
def test_magics_are_skipped(run, first):
    result = run("check", "--format=json", ".", files={"a.ipynb": notebook(first, f"%%time\n{FACT}")})
    assert (result.status, places(result)) == (1, [(3, 5, 16, "self")])


def with_margins(first, others):
    return first + FACT.replace("\n", f"\n{others}")


@pytest.mark.parametrize(
    ("cell", "line", "column"),
    [
        (">>> from tco import tco\n>>> @tco\n... def fact(n):\n...     return n * fact(n - 1)\n...\n", 4, 20),
        ("# Pasted.\n" + with_margins(">>> ", "... "), 5, 20),
        (with_margins("  >>> ", "  ... "), 4, 22),
        (with_margins("In [12]: ", "    ...: "), 4, 25),
        (with_margins("%%time\n    ", "    "), 5, 20),
        (with_margins("\n %%capture out\n %%time\n   !ls\n   ", "   "), 8, 19),
        (with_margins("%%time\n>>> ", "... "), 5, 20),
        (f"'''\n>>> fact(1)\n'''\n/print 1\n{FACT}", 8, 16),
    ],
)
def test_prompts_and_indentation_are_read_and_keep_their_columns(run, cell, line, column):
    result = run("check", "--format=json", ".", files={"a.ipynb": notebook(cell)})
    assert (result.status, places(result)) == (1, [(2, line, column, "self")])


def test_each_format_gives_the_cell_and_line(run):
    text = run("check", "a.ipynb", files={"a.ipynb": notebook("1\n2", FACT).encode("utf-8-sig")}).out
    assert text.startswith("a.ipynb:cell 3:4:16: TCO001")
    assert "4 |     return n * fact(n - 1)" in text
    assert run("check", "--format=github", ".").out.startswith("::error file=a.ipynb,title=TCO001::a.ipynb:cell 3:4:16")


def test_a_later_cell_may_define_a_function_again(run):
    cells = "def f(): f()", "def f(): g()", "def g(): f()"
    found = places(run("--format=json", "a.ipynb", files={"a.ipynb": notebook(*cells)}))
    assert found == [(2, 1, 10, "self"), (3, 1, 10, "mutual"), (4, 1, 10, "mutual")]


def test_metadata_may_be_null(run):
    content = json.dumps({**json.loads(notebook(FACT)), "metadata": {"kernelspec": None}})
    assert run("check", ".", files={"a.ipynb": content}).status == 1


def test_another_language_is_left_alone(run):
    assert run("check", ".", files={"a.ipynb": notebook("f <- function(x) {", language="R")}).status == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "isn't valid JSON"),
        ("[]", "format 4"),
        ('{"worksheets": []}', "format 4"),
        ('{"cells": [{"cell_type": "code", "source": 1}]}', "format 4"),
        (notebook("1", "%time 1\ndef f(:"), "a.ipynb:cell 3:2:7: syntax error"),
    ],
)
def test_a_bad_notebook(run, content, cause):
    result = run("check", "a.ipynb", files={"a.ipynb": content})
    assert result.status == 2
    assert cause in result.err
