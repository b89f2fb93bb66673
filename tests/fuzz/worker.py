"""The child process of a campaign. It reports each program that passes as a line of JSON."""

import faulthandler
import gc
import hashlib
import json
import os
import sys
import time
import zlib
from itertools import count
from pathlib import Path

from fuzz import long_programs, programs
from fuzz.campaign import Campaign
from fuzz.compare import compare
from fuzz.modes import Difference

_PATIENCE = 60  # Seconds for one program.


def _modes_for(source, campaign):
    """The choice depends on the program alone, so that its seed repeats it."""
    first, *others = campaign.modes
    if campaign.in_turn and others:
        return first, others[zlib.crc32(source.encode()) % len(others)]
    return campaign.modes


def _check(source, campaign, path):
    faulthandler.dump_traceback_later(_PATIENCE, exit=True)
    tally = compare(source, path, _modes_for(source, campaign))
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
        source = programs.from_seed(seed, campaign.families or programs.FAMILIES)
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

    source = path.read_text()
    if source.startswith(long_programs.HEADING):
        return  # It is short already, and with a part gone it would no longer be owed a constant stack.
    source = shrink(source, path, _modes_for(source, campaign))
    print(source, flush=True)
    try:
        compare(source, path, campaign.modes)
    except Difference as difference:
        print(difference)


if __name__ == "__main__":
    task, fields, path = sys.argv[1:]
    campaign = Campaign(*json.loads(fields))
    if campaign.fault:
        from fuzz import faults

        getattr(faults, campaign.fault)()
    {"search": _search, "shrink": _shrink}[task](campaign, Path(path))
