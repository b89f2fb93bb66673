"""The functions with which `functools` chooses another function, and then makes a tail call to it.

A chain runs through a private copy of such a *dispatcher*, as if it were a function of its caller's own module.
"""

from __future__ import annotations

import functools
from collections.abc import Set
from types import FunctionType
from typing import Any

_MAKERS = "singledispatch", "singledispatchmethod", "partialmethod"
"""The public names that make a dispatcher. Its qualified name starts with one, perhaps after an underscore."""


def is_dispatcher(callee: Any) -> bool:
    if type(callee) is not FunctionType or not is_home_of_dispatchers(callee.__globals__):
        return False
    return callee.__code__.co_qualname.lstrip("_").startswith(_MAKERS)


def is_home_of_dispatchers(namespace: dict[str, Any]) -> bool:
    """Whether some globals are those in which dispatchers run."""
    return namespace is vars(functools)


def may_make_dispatchers(names: Set[str]) -> bool:
    """Whether code that uses these names could make a dispatcher."""
    return not names.isdisjoint(_MAKERS)
