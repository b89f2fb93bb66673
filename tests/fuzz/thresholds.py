"""Generated chains are short, so the points at which @tco changes its ways are brought forward."""

import re
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest.mock import patch

from tco.tailcalls.bytecode import counted_loops, fusing
from tco.tailcalls.runtime import linker, sites, steps


class Tiers(NamedTuple):
    ordinary_frames: int
    fuel: int


EAGER = Tiers(0, 1)
"""Every call that can be eliminated unwinds the stack."""
_TIERS = [EAGER, EAGER, Tiers(0, 2), Tiers(0, 24), Tiers(2, 24), Tiers(6, 3), Tiers(24, 24)]


def draw_tiers(draw):
    """A program's first line."""
    return f"TIERS = {draw.below(len(_TIERS))}"


def tiers_for(source):
    chosen = re.match(r"TIERS = (\d)", source)
    return _TIERS[int(chosen[1])] if chosen else EAGER


@contextmanager
def forced(tiers):
    settings = [
        (sites, "MOST_OPEN", tiers.ordinary_frames),
        (sites, "MOST_SUSPENDED", tiers.ordinary_frames),
        (steps, "FIRST_FUEL", tiers.fuel),
        (steps, "MOST_FUEL", tiers.fuel),
        (steps, "MOST_SUSPENDED_FUEL", tiers.fuel),
        (linker, "_UNWINDINGS_BEFORE_FUSING_CLOSURES", 2),
        (counted_loops, "FEWEST_ROUNDS", 2),
        # The programs log through operators, which would keep their cycles from being fused.
        (fusing, "_may_run_python", lambda *_: False),
    ]
    with ExitStack() as stack:
        for setting in settings:
            stack.enter_context(patch.object(*setting))
        yield
