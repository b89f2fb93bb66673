"""Forcing `@stacksafe` onto each of its tiers, which few programs go deep enough to reach."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from tco.deep.check.state import band
from tco.deep.generators import relay
from tco.deep.install import guard
from tco.deep.stack import loans

TIERS = "loans", "explicit", "segments"


@contextmanager
def forced(tier):
    """Every protected call takes a loan.

    With "explicit" it counts as past the limit, so self calls use the explicit stack and generators skip their callers.
    With "segments" it finds the C stack short.
    """
    assert tier in TIERS
    changes = [(guard, "is_outside_band", lambda: True), (band, "fit", lambda: None)]
    if tier == "explicit":
        changes += [(loans, "plain_depth", lambda: -1), (relay, "_FIRST_OFFER", 1)]
    if tier == "segments":
        changes += [(loans, "is_short", lambda room, needed: True)]
    with ExitStack() as afterwards:
        afterwards.callback(band.fit)
        for change in changes:
            afterwards.enter_context(patch.object(*change))
        band.clear()
        yield
