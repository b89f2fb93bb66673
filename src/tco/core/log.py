"""Logging of decisions, on the `tco` logger at debug level."""

from __future__ import annotations

import sys
from typing import Any


def debug(message: str, *arguments: object) -> None:
    """Log a decision, as `logging.debug` would. Call it off the fast paths."""
    if logger := _logger():
        logger.debug(message, *arguments, stacklevel=2)


def is_debugging() -> bool:
    """Whether the program has asked for what `debug` logs."""
    logger = _logger()
    return bool(logger and logger.isEnabledFor(sys.modules["logging"].DEBUG))


def _logger() -> Any:
    """The logger, or None. `logging` is slow to import, and a program without it can't have asked for messages."""
    get_logger = getattr(sys.modules.get("logging"), "getLogger", None)
    return get_logger and get_logger("tco")
