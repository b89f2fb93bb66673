"""The backends by name. Each is imported at its first use."""

from __future__ import annotations

import os
from collections.abc import Callable
from types import CodeType

from tco.calls import Refusal
from tco.runtime.plans import Options, Plan

Backends = tuple[Callable[[CodeType, Options], Plan], ...]


def _bytecode(code: CodeType, options: Options) -> Plan:
    try:
        from tco.bytecode.plan import BytecodePlan
    except RecursionError:
        raise
    except Exception as error:  # On a new interpreter, the library may fail in any way.
        raise Refusal(f"the `bytecode` library can't be imported ({error})") from None
    return BytecodePlan(code, options)


def _ast(code: CodeType, options: Options) -> Plan:
    from tco.source.plan import SourcePlan

    return SourcePlan(code, options)


_BACKENDS: dict[str, Backends] = {"auto": (_bytecode, _ast), "bytecode": (_bytecode,), "ast": (_ast,), "off": ()}


def backends_named(name: str) -> Backends:
    """The backends to try, in order. `TCO_BACKEND` says what "auto" means, and with "off" overrules any name."""
    default = os.environ.get("TCO_BACKEND") or "auto"
    for setting, value in ("TCO_BACKEND", default), ("backend", name):
        if value not in _BACKENDS:
            raise ValueError(f"{setting} must be one of {', '.join(_BACKENDS)}, not {value!r}")
    return _BACKENDS[default if name == "auto" or default == "off" else name]
