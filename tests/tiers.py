"""Forcing `@stacksafe` onto each of its tiers, which few programs go deep enough to reach."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from tco.deep.check import state as check
from tco.deep.generators import relay
from tco.deep.stack import loans

TIERS = "loans", "explicit", "segments"


@contextmanager
def forced(tier):
    """Every protected call takes a loan.

    With "explicit" it counts as past the limit, so self calls use the explicit stack and generators skip their callers.
    With "segments" it finds the C stack short.
    """
    assert tier in TIERS
    changes = [(check.Band, "fit", lambda _: None), (check.band, "holds", [False] * 256), (check.band, "usual", "")]
    if tier == "explicit":
        changes += [(loans, "plain_depth", lambda: -1), (relay, "_FIRST_OFFER", 1)]
    if tier == "segments":
        changes += [(loans, "is_short", lambda room, needed: True)]
    with ExitStack() as afterwards:
        for change in changes:
            afterwards.enter_context(patch.object(*change))
        yield
