"""Logging of decisions, on the `tco` logger at debug level."""

from __future__ import annotations

import sys


def debug(message: str, *arguments: object) -> None:
    """Log a decision, as `logging.debug` would. Call it off the fast paths.

    `logging` is slow to import, and a program that hasn't imported it can't have asked for debug messages.
    """
    get_logger = getattr(sys.modules.get("logging"), "getLogger", None)
    if get_logger is not None:
        get_logger("tco").debug(message, *arguments, stacklevel=2)
