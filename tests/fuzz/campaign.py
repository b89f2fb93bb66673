"""Run many programs in a child interpreter under `-X dev`, so that a crash or a hang still shows its program."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

MODES = "bytecode", "ast", "stacksafe", "stacksafe-bytecode", "stacksafe-ast"


class Campaign(NamedTuple):
    first_seed: int = 0
    programs: float = float("inf")
    seconds: float = float("inf")
    modes: tuple[str, ...] = MODES
    hypothesis: bool = False
    """Whether hypothesis draws and shrinks the programs. Drawing straight from seeds is several times quicker."""
    fault: str | None = None
    """A function of `faults.py` to call first."""
    shrinks: bool = True
    families: tuple[str, ...] | None = None
    """The families of programs that seeds take in turn, if not `programs.FAMILIES`."""
    in_turn: bool = False
    """Whether a program runs in only the first mode and one other, which is over twice as quick."""


class Result(NamedTuple):
    tally: Counter
    failure: str | None
    """What went wrong, with the program."""


def run(campaign, python=sys.executable):
    """It stops at the first failure."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.py")
        child = _child(python, "search", campaign, path)
        reports = [json.loads(line) for line in child.stdout.splitlines()]
        tally = Counter()
        for report in reports:
            tally.update(report)
        if not child.returncode:
            return Result(tally, None)
        if not path.exists():
            raise RuntimeError(f"{python} could not start:\n{child.stderr}")
        seed = "" if campaign.hypothesis else f", seed {campaign.first_seed + len(reports)}"
        failure = f"exit status {child.returncode}{seed}\n{child.stderr}\n{path.read_text()}"
        if campaign.shrinks and (shrunk := _child(python, "shrink", campaign, path).stdout):
            failure += f"\nShrunk:\n{shrunk}"
        return Result(tally, failure)


def _child(python, task, campaign, path):
    root = Path(__file__).resolve().parents[2]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(root / "src"), str(root / "tests")])}
    environment.pop("TCO_BACKEND", None)
    command = [python, "-X", "dev", "-m", "fuzz.worker", task, json.dumps(campaign), path]
    return subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
