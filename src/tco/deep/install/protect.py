"""Give a code object, and each function that is defined in it, the depth check.

The result's constants end with a `Guard`, and then an `Origin`: the one that the code had, or else a new one.
"""

from __future__ import annotations

from functools import partial
from opcode import opmap
from operator import is_
from types import CodeType
from typing import Any

from tco.assembler import versions
from tco.assembler.locations import on_one_line
from tco.core.binding import parameters
from tco.core.flags import CO_OPTIMIZED, KIND
from tco.core.marks import Origin, origin_of
from tco.core.memo import once
from tco.deep.check import state as check
from tco.deep.install.guard import Guard, guard_of
from tco.deep.install.templates import stand_in_template
from tco.deep.limits import MAX_DEPTH

_MADE_BY_THE_COMPILER = ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>", "<generic parameters", "__annotate__")
_CALL_NOTHING = "CACHE RESUME NOP LOAD_FAST LOAD_FAST_BORROW LOAD_CONST LOAD_SMALL_INT RETURN_VALUE RETURN_CONST"
_INERT = bytes(opmap[name] for name in _CALL_NOTHING.split() if name in opmap)
_KEPT_BY_A_STAND_IN = "argcount posonlyargcount kwonlyargcount flags freevars filename name qualname firstlineno"


def protected(code: CodeType, max_depth: int) -> CodeType:
    """The default `max_depth` never replaces one that was chosen."""
    guard = guard_of(code)
    if guard and max_depth in (guard.max_depth, MAX_DEPTH):
        return code
    if not code.co_code[::2].translate(None, _INERT):
        return code
    if code.co_flags & CO_OPTIMIZED and not code.co_name.startswith(_MADE_BY_THE_COMPILER):
        return once(code, max_depth, partial(_with_check, code, max_depth))
    constants = _with_nested(code, max_depth)
    return code if all(map(is_, constants, code.co_consts)) else code.replace(co_consts=constants)


def with_nested_protected(code: CodeType, max_depth: int) -> CodeType:
    """For code that needs no check of its own."""
    return once(code, ("nested", max_depth), lambda: code.replace(co_consts=_with_nested(code, max_depth)))


def _with_nested(code: CodeType, max_depth: int) -> tuple[Any, ...]:
    if CodeType not in map(type, code.co_consts):
        return code.co_consts
    return tuple([protected(each, max_depth) if type(each) is CodeType else each for each in code.co_consts])


def _with_check(code: CodeType, max_depth: int) -> CodeType:
    earlier = guard_of(code)
    body, origin = earlier.body if earlier else code, origin_of(code) or Origin(code)
    constants = _with_nested(body, max_depth)
    # Never `code` itself, whose life decides how long the result is remembered.
    body = (
        origin.code
        if body is code and constants is code.co_consts and not origin_of(code)
        else body.replace(co_consts=constants)
    )
    try:
        return _with_prologue(Guard(body, max_depth), origin)
    except RecursionError:
        raise
    except Exception:  # Besides a refusal: on a new interpreter, importing the `bytecode` library may fail in any way.
        return _stand_in(Guard(body, max_depth, is_stand_in=True), origin)


def _with_prologue(guard: Guard, origin: Origin) -> CodeType:
    from tco.deep.check.hidden import ready_for_tracers
    from tco.deep.install.prologue import prologue
    from tco.deep.install.splice import splice

    versions.require_support()
    body = guard.body
    constants, names = _padded(body.co_consts, None), _padded(body.co_names, "")
    written, units = prologue(body, len(constants), len(names))
    constants += (*_filled(written.constants, guard), guard, origin)
    return ready_for_tracers(splice(body, written, units, constants, names + written.names))


def _padded(items: tuple[Any, ...], filler: object) -> tuple[Any, ...]:
    """With at least one more. With few lengths in use, most functions find their prologue already made."""
    return items + (filler,) * ((1 << (len(items) | 15).bit_length()) - len(items))


def _stand_in(guard: Guard, origin: Origin) -> CodeType:
    """Code with the same signature that makes the check and then calls a copy, for when bytecode can't be written."""
    body = guard.body
    taken = parameters(body)
    written = stand_in_template(bool(body.co_flags & KIND), len(taken), len(body.co_freevars))
    return written.replace(
        co_consts=(*_filled(written.co_consts, guard), guard, origin),
        co_varnames=taken + tuple(f".{name}" for name in written.co_varnames[len(taken) :]),
        co_linetable=on_one_line(len(written.co_code) // 2),
        **{f"co_{name}": getattr(body, f"co_{name}") for name in _KEPT_BY_A_STAND_IN.split()},
    )


def _filled(constants: tuple[Any, ...], guard: Guard) -> tuple[Any, ...]:
    meanings = {
        "docstring": next(iter(guard.body.co_consts), None),
        "band": check.no_band if guard.is_low else check.band,
        "thread": check.thread,
        "guard": guard,
        "RecursionError": RecursionError,
    }
    return tuple([meanings.get(each, each) if type(each) is str else each for each in constants])
