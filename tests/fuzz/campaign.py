"""Run many programs in a child interpreter under `-X dev`, so that a crash or a hang still shows its program."""

import faulthandler
import gc
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path
from typing import NamedTuple

from fuzz import programs
from fuzz.compare import MODES, Difference, compare

_PATIENCE = 60  # Seconds for one program.


class Campaign(NamedTuple):
    first_seed: int = 0
    programs: float = float("inf")
    seconds: float = float("inf")
    modes: tuple[str, ...] = tuple(MODES)
    hypothesis: bool = False
    """Whether hypothesis draws and shrinks the programs. Drawing straight from seeds is several times quicker."""
    fault: str | None = None
    shrinks: bool = True


class Result(NamedTuple):
    tally: Counter
    failure: str | None
    """What went wrong, with the program."""


def run(campaign, python=sys.executable):
    """It stops at the first failure."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.py")
        child = _child(python, "_search", campaign, path)
        reports = [json.loads(line) for line in child.stdout.splitlines()]
        tally = sum((Counter(each) for each in reports), Counter())
        if not child.returncode:
            return Result(tally, None)
        if not path.exists():
            raise RuntimeError(f"{python} could not start:\n{child.stderr}")
        seed = "" if campaign.hypothesis else f", seed {campaign.first_seed + len(reports)}"
        failure = f"exit status {child.returncode}{seed}\n{child.stderr}\n{path.read_text()}"
        if campaign.shrinks and (shrunk := _child(python, "_shrink", campaign, path).stdout):
            failure += f"\nShrunk:\n{shrunk}"
        return Result(tally, failure)


def _child(python, task, campaign, path):
    root = Path(__file__).resolve().parents[2]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(root / "src"), str(root / "tests")])}
    environment.pop("TCO_BACKEND", None)
    command = [python, "-X", "dev", "-m", __name__, task, json.dumps(campaign), path]
    return subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")


def _check(source, campaign, path):
    faulthandler.dump_traceback_later(_PATIENCE, exit=True)
    tally = compare(source, path, campaign.modes)
    print(json.dumps({"programs": 1, "lines": source.count("\n"), **tally}), flush=True)
    gc.freeze()  # Each comparison ends with a collection, which needn't look at the survivors again.


def _search(campaign, path):
    try:
        (_search_with_hypothesis if campaign.hypothesis else _search_seeds)(campaign, path)
    except Difference as difference:
        sys.exit(str(difference))


def _search_seeds(campaign, path):
    seen, end = set(), time.monotonic() + campaign.seconds
    for seed in count(campaign.first_seed):
        if len(seen) >= campaign.programs or time.monotonic() > end:
            break
        source = programs.from_seed(seed)
        digest = hashlib.blake2b(source.encode(), digest_size=8).digest()
        if digest in seen:
            print("{}")
        else:
            seen.add(digest)
            _check(source, campaign, path)


def _search_with_hypothesis(campaign, path):
    from hypothesis import HealthCheck, given, seed, settings

    @seed(campaign.first_seed)
    @settings(
        max_examples=campaign.programs,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(programs.strategy())
    def check(source):
        _check(source, campaign, path)

    os.chdir(path.parent)  # Hypothesis writes a cache here.
    check()


def _shrink(campaign, path):
    from fuzz.shrink import shrink

    source = shrink(path.read_text(), path, campaign.modes)
    print(source, flush=True)
    try:
        compare(source, path, campaign.modes)
    except Difference as difference:
        print(difference)


if __name__ == "__main__":
    task, fields, path = sys.argv[1:]
    campaign = Campaign(*json.loads(fields))
    if campaign.fault:
        from fuzz.faults import FAULTS

        FAULTS[campaign.fault]()
    globals()[task](campaign, Path(path))
