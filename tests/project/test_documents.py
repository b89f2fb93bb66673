"""Every example in the manual, and in examples/, runs."""

import re
from pathlib import Path

import pytest
from support import python

ROOT = Path(__file__).parents[2]


def python_in(page):
    return "".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE))


PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
ENDINGS = {
    "actor.py": "version 100: the total is 11,100,000\n",
    "bounce.py": "3,000,000 calls deep\n",
    "countdown.py": "1\nlift-off\n",
    "fibonacci.py": "fibonacci  jump, tail\n",
    "interpreter.py": "(sum 10000) is 50005000\nEndless recursion: stopped at max_depth\n",
}


@pytest.mark.parametrize("page", [*filter(python_in, PAGES)], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(python_in(page), encoding="utf-8")
    result = python("page.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([\w./-]+)[#)]", re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text("utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example(example):
    result = python("-W", "error", example)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.endswith(ENDINGS[example.name])
