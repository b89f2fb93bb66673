"""The running thread's greenlets, which limit its use of a separate stack.

greenlet takes a thread's stack to be one run of addresses. Switching between two stacks works only for a greenlet that
lies wholly on one of them, and only if the thread's own is the higher. Otherwise it crashes.
"""

from __future__ import annotations

import gc
import sys

from tco.deep.system.portable import keep_for_good

_REFERENCES_TO_A_LONE_GREENLET = 3
"""Two from greenlet's record of the thread, and one from asking. Each other greenlet adds to those of the first."""


def has_others() -> bool:
    """Whether the running thread may have another greenlet to switch to."""
    try:
        current = sys.modules["greenlet"].getcurrent
        return current().parent is not None or sys.getrefcount(current()) > _REFERENCES_TO_A_LONE_GREENLET
    except (KeyError, AttributeError, RuntimeError):  # It is not in use, or is being imported or finalised.
        return False


def strand_suspended() -> None:
    """Keep the thread's suspended greenlets for good, since freeing one switches to it."""
    if has_others():
        greenlet = sys.modules["greenlet"]
        for referrer in gc.get_referrers(greenlet.getcurrent()):
            if issubclass(type(referrer), greenlet.greenlet) and greenlet.greenlet.__bool__(referrer):
                keep_for_good(referrer)
