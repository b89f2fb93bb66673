"""The backends by name. Each is imported at its first use."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module
from types import CodeType

from tco.core.verdicts import Refusal
from tco.tailcalls.runtime.plans import Options, Plan

Backends = tuple[Callable[[CodeType, Options], Plan], ...]


def _bytecode(code: CodeType, options: Options) -> Plan:
    return _imported("tco.tailcalls.bytecode.plan", "BytecodePlan", "the `bytecode` library")(code, options)


def _ast(code: CodeType, options: Options) -> Plan:
    return _imported("tco.tailcalls.ast.plan", "AstPlan", "the AST backend")(code, options)


@cache  # Nothing can be imported at shutdown, when a finaliser may still make a tail call.
def _imported(module: str, name: str, description: str) -> Callable[[CodeType, Options], Plan]:
    try:
        backend: Callable[[CodeType, Options], Plan] = getattr(import_module(module), name)
    except RecursionError:
        raise
    except Exception as error:  # On a new interpreter, the library may fail in any way.
        raise Refusal(f"{description} can't be imported ({error})") from None
    return backend


_BACKENDS: dict[str, Backends] = {"auto": (_bytecode, _ast), "bytecode": (_bytecode,), "ast": (_ast,), "off": ()}


VARIABLE = "TCO_BACKEND"


@lru_cache(typed=True)
def options_for(default: str | None, backend: str = "auto", history: int = 0, strict: bool = False) -> Options:
    """The options that a decorator's arguments come to. Raises ValueError for a wrong one.

    `default`, from the environment, says what "auto" means. Its "off" overrules any backend.
    """
    default = default or "auto"
    for setting, value in (VARIABLE, default), ("backend", backend):
        if value not in _BACKENDS:
            raise ValueError(f"{setting} must be one of {', '.join(_BACKENDS)}, not {value!r}")
    if type(history) is not int or history < 0:
        raise ValueError(f"history must be a number of calls, 0 or more, not {history!r}")
    return Options(_BACKENDS[default if backend == "auto" or default == "off" else backend], history, strict)


def backends_named(name: str) -> Backends:
    """The backends to try, in order."""
    return options_for(os.environ.get(VARIABLE), name).backends
