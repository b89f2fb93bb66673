"""The marks at the end of a rewritten code object's constants: perhaps a `Protection`, and then an `Origin`."""

from __future__ import annotations

from types import CodeType, FunctionType


class Origin:
    """The last constant of a rewritten code object, which says what it was made from."""

    is_private = False
    """Whether only this package calls the code, so that it is none of a module's functions."""

    def __init__(self, code: CodeType) -> None:
        self.code = code.replace()  # A copy, so that caches can be keyed by the life of the real one.


def origin_of(code: CodeType) -> Origin | None:
    last = code.co_consts[-1] if code.co_consts else None
    return last if isinstance(last, Origin) else None


def original_code(code: CodeType) -> CodeType:
    """The code as the compiler made it."""
    while origin := origin_of(code):
        code = origin.code
    return code


class Protection:
    """The mark of `@stacksafe`, through which `@tco` keeps protected what it makes from the compiler's code."""

    def protect(self, function: FunctionType) -> None:
        """Protect another function, in place and with the same settings."""
        raise NotImplementedError

    def protect_nested(self, code: CodeType) -> CodeType:
        """`code`, which needs no depth check of its own, with the functions that are defined in it protected."""
        raise NotImplementedError


def protection_of(code: CodeType) -> Protection | None:
    mark = code.co_consts[-2] if len(code.co_consts) > 1 else None
    return mark if isinstance(mark, Protection) else None
