"""Giving a code object, and each function that is defined in it, the depth check.

The result's constants end with a `Guard`, and then an `Origin`: the one that the code had, or else a new one.
"""

from __future__ import annotations

from functools import cache
from opcode import opmap
from operator import is_
from types import CodeType, FunctionType
from typing import Any

from tco.core.flags import CO_NESTED, CO_OPTIMIZED
from tco.core.frames import is_ours
from tco.core.log import debug
from tco.core.marks import Origin, Protection, origin_of
from tco.core.memo import once
from tco.deep.check.mark import mark_of
from tco.deep.check.prologue import require_prologue
from tco.deep.check.splice import with_check
from tco.deep.check.state import counters
from tco.deep.install.compilers import watch_for_compilers
from tco.deep.install.guard import Guard
from tco.deep.limits import MAX_DEPTH
from tco.deep.stack.memory import is_past_limit

_MADE_BY_THE_COMPILER = ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>", "<generic parameters", "__annotate__")
_CALL_NOTHING = "CACHE RESUME NOP LOAD_FAST LOAD_FAST_BORROW LOAD_CONST LOAD_SMALL_INT RETURN_VALUE RETURN_CONST"
_INERT = bytes(opmap[name] for name in _CALL_NOTHING.split() if name in opmap)


def protected(code: CodeType, max_depth: int) -> CodeType:
    """The protected form of a module's code."""
    return Protector(max_depth).protected(code)


@cache
def _obstacle() -> str:
    """Why functions get the fallback, or nothing if they don't."""
    if not counters:
        return "the interpreter's recursion counter can't be reached"
    try:
        require_prologue()
    except RecursionError:
        raise
    except Exception as error:  # Besides a refusal: on a new interpreter, anything may be missing.
        return f"bytecode can't be written: {error}"
    return ""


class Protector(Protection):
    """Protects functions with one `max_depth`. The default never replaces one that was chosen."""

    def __init__(self, max_depth: int) -> None:
        self._max_depth = max_depth
        self._is_starved = is_past_limit()
        watch_for_compilers()

    def __reduce__(self) -> tuple[Any, ...]:
        return Protector, (self._max_depth,)

    def protect(self, function: FunctionType) -> None:
        if (code := self.protected(function.__code__)) is not function.__code__:
            function.__code__ = code

    def protect_nested(self, code: CodeType) -> CodeType:
        return once(code, ("nested", self._max_depth), lambda: code.replace(co_consts=self._constants(code)))

    def code_for(self, function: FunctionType) -> CodeType:
        """The code that a user's function is to have. This package's own functions keep theirs."""
        code = function.__code__
        return code if is_ours(code) else self.protected(code, is_shared=bool(code.co_flags & CO_NESTED))

    def protected(self, code: CodeType, is_shared: bool = True) -> CodeType:
        """The result is remembered if other functions may have the same code."""
        origin = origin_of(code)
        if origin and (mark := mark_of(code)) and self._max_depth in (mark.max_depth, MAX_DEPTH):
            return code
        if not code.co_code[::2].translate(None, _INERT):
            return code
        if code.co_flags & CO_OPTIMIZED and not code.co_name.startswith(_MADE_BY_THE_COMPILER):
            if is_shared:
                return once(code, self._max_depth, self._with_check, code, origin)
            return self._with_check(code, origin)
        constants = self._constants(code)
        return code if all(map(is_, constants, code.co_consts)) else code.replace(co_consts=constants)

    def _constants(self, code: CodeType) -> tuple[Any, ...]:
        """Its constants, with the functions among them protected. The very same tuple if there are none."""
        constants = code.co_consts
        if CodeType not in map(type, constants):
            return constants
        return tuple([self.protected(constant) if type(constant) is CodeType else constant for constant in constants])

    def _with_check(self, code: CodeType, origin: Origin | None) -> CodeType:
        # The guard never holds `code` itself, whose life decides how long the result is remembered.
        if origin:
            body = earlier.body if (earlier := mark_of(code)) else code
            body = body.replace(co_consts=self._constants(body))
        else:
            origin, constants = Origin(code), self._constants(code)
            body = origin.code if constants is code.co_consts else code.replace(co_consts=constants)
        if not (obstacle := _obstacle()):
            return with_check(Guard(body, self._max_depth, self, self._is_starved), origin)
        from tco.deep.install.fallback import StandInGuard, stand_in

        debug("%s gets a stand-in, since %s", code.co_qualname, obstacle)
        return stand_in(StandInGuard(body, self._max_depth, self, self._is_starved), origin)
