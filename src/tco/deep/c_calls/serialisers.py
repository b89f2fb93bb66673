"""Covering `json`, `pickle` and `cloudpickle`, whose recursion is in C."""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module
from operator import call
from typing import Any

from tco.deep.c_calls.inside_c import at_any_depth, is_covered, like
from tco.deep.c_calls.large_stacks import on_large_stack
from tco.deep.c_calls.room import AnyCallable

_PICKLING_FUNCTIONS = "dump", "dumps", "load", "loads"


def cover_library(name: str, max_depth: int) -> None:
    """Replace the functions through which one of those libraries goes into C."""
    if name == "json":
        _cover_json(max_depth)
    else:
        _cover_pickling(name, max_depth)


def cover_of(function: Any, max_depth: int) -> AnyCallable | None:
    """The cover for one of a pickling library's functions, or None for one that needs none."""
    return at_any_depth(function, max_depth) if function.__name__ in _PICKLING_FUNCTIONS else None


def _cover_json(max_depth: int) -> None:
    """All of its decoding passes through `raw_decode`. Its encoding is done in Python or by a C encoder."""
    import json

    decoder: Any = json.JSONDecoder
    decoder.raw_decode = at_any_depth(_uncovered(decoder.raw_decode), max_depth)

    make_encoder, deep_call = _uncovered(vars(json.encoder)["c_make_encoder"]), on_large_stack(call, max_depth)
    if make_encoder:  # Python may have been built without the C part.
        vars(json.encoder)["c_make_encoder"] = like(
            make_encoder, lambda *settings, **named: partial(deep_call, make_encoder(*settings, **named))
        )


def _cover_pickling(name: str, max_depth: int) -> None:
    """`cloudpickle` hands on the functions of a module inside it, and both have to name the same ones."""
    library = import_module(name)
    inner = sys.modules.get(f"{name}.{name}")
    for function_name in _PICKLING_FUNCTIONS:
        cover = at_any_depth(_uncovered(getattr(library, function_name)), max_depth)
        cover.__module__ = name  # So that it is found when it is pickled by name.
        setattr(library, function_name, cover)
        if hasattr(inner, function_name):
            setattr(inner, function_name, cover)


def _uncovered(function: Any) -> Any:
    return function.__wrapped__ if is_covered(function) else function
