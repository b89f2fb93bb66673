"""The manual shows what the command really does."""

import json
import re
from pathlib import Path

import pytest

from tco.cli import main
from tco.core import verdicts

DOCS = Path(__file__).parents[2] / "docs"
CODES = sorted(reason.code for reason in vars(verdicts).values() if isinstance(reason, verdicts.Reason))
IMPORTS = "import functools\nfrom tco import stacksafe, tco\n"


def blocks(text):
    return re.findall(r"^```\w+\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("code", CODES)
def test_each_code_has_a_before_and_an_after(code, tmp_path, capsys):
    def codes(example):
        parts = re.split(r"^# (\w+\.py)\n", example, flags=re.MULTILINE)
        for name, source in zip(["example.py", *parts[1::2]], parts[::2], strict=True):
            (tmp_path / name).write_text(IMPORTS + source, encoding="utf-8")
        main(
            [
                "check" if code in (verdicts.NOTHING_TO_DO.code, verdicts.NOTHING_MARKED.code) else "report",
                "--format=json",
                str(tmp_path),
            ]
        )
        result = json.loads(capsys.readouterr().out)
        assert not result["errors"]
        return {call["code"] for call in result["calls"]} - {None}

    section = (DOCS / "codes.md").read_text(encoding="utf-8").split(f"\n## {code}\n")[1].split("\n## ")[0]
    before, after = blocks(section)
    assert codes(before) == {code}
    assert codes(after) == set()


def test_the_sample_report(tmp_path, monkeypatch, capsys):
    source, session = blocks((DOCS / "cli.md").read_text(encoding="utf-8"))[:2]
    monkeypatch.chdir(tmp_path)
    Path("lists.py").write_text(source, encoding="utf-8")
    main(["lists.py"])
    assert session == f"$ tco lists.py\n{capsys.readouterr().out}"
