"""Find out, by running a peer's form of a program, whether the peer eliminates its tail calls."""

import signal
import sys

from harness import UsesStack
from idioms import MODULE_PREFIX

MOST_FRAMES = 100
"""More than any program here needs for the calls that are no tail calls."""
PATIENCE = 5
"""Seconds of processor time, after which the peer is taken to have made an endless loop."""


def require_elimination(run, undecorated):
    """Raise UsesStack unless `run` keeps few of the program's frames on the stack, and fewer than `undecorated`."""
    signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        frames = _most_frames(run)
    except RecursionError:
        raise UsesStack("it overflows") from None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    if frames > MOST_FRAMES or frames >= _most_frames(undecorated):
        raise UsesStack(f"{frames} of the program's frames at once")


def _give_up(*_):
    raise TimeoutError("it doesn't finish")


def _most_frames(run):
    """Count the most frames of the program's own functions that are on the stack at once."""
    depth = most = 0

    def profile(frame, event, _):
        nonlocal depth, most
        if event == "call" and _is_the_programs(frame):
            depth += 1
            most = max(most, depth)
        elif event == "return" and _is_the_programs(frame):
            depth -= 1

    sys.setprofile(profile)
    try:
        run()
    finally:
        sys.setprofile(None)
    return most


def _is_the_programs(frame):
    """Say whether a frame is the program's own, and not its driver's or that of the runtime which Coconut adds."""
    name = frame.f_code.co_qualname
    if name == "run" or name.startswith("_coconut"):
        return False
    return frame.f_globals.get("__name__", "").startswith(MODULE_PREFIX)
