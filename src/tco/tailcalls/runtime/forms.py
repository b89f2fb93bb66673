"""How a call site calls private copies: with the values that it has, then the callee's function, then the fuel.

Keywords are passed by position, and a call with `*` or `**` passes its iterable and its dict as they are. So a copy is
written for each way in which its function is called, and binds those values itself.
"""

from __future__ import annotations

from collections.abc import Collection
from enum import Enum, auto
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from tco.core.binding import Binder
from tco.core.verdicts import Shape

_ALL = frozenset([0])
"""What a call with `*` or `**` lends: its iterable would hold every argument."""


class InPlaceOf(partial[Any]):
    """What is called in place of a callee, under its name, which Python gives if `*` or `**` gets a wrong value."""

    def named_as(self, callee: object) -> InPlaceOf:
        self._callee = callee
        return self

    def __getattribute__(self, name: str) -> Any:
        if name in ("__qualname__", "__module__"):
            return getattr(self._callee, name)
        return super().__getattribute__(name)

    def __str__(self) -> str:
        return str(self._callee)


class Lead(Enum):
    """What a call with `*` or `**` passes before its iterable."""

    NOTHING = auto()
    RECEIVER = auto()
    WRAPPED_RECEIVER = auto()
    """A pair: a wrapper, which an error has to name, and the one argument that it adds."""
    PRESETS = auto()
    """A tuple of a wrapper, such as a `partial`, and the arguments and the keywords that it adds."""


class Stars(NamedTuple):
    """The arguments of a call with `*` or `**`."""

    lead: Lead
    has_keywords: bool

    @property
    def size(self) -> int:
        """How many values the call passes: its iterable, any lead before that, and any dict after it."""
        size = 1 if self.lead is Lead.NOTHING else 2
        return size + 1 if self.has_keywords else size


class Form(NamedTuple):
    """The values that a call passes."""

    arguments: Shape | Stars | None = None
    """None if the call passes no arguments, and only steps reach the copy."""
    early_keywords: int = 0
    """How many of a shape's last keywords come before all else, since a `partial` has them."""
    lent: frozenset[int] = frozenset()
    """The arguments that something outside the callee would keep alive, such as a parameter of its caller's."""
    disposable: frozenset[int] = frozenset()
    """The arguments that arithmetic has computed, or that an entry's frame holds. A number among them isn't kept."""

    def with_receiver(self, is_lent: bool) -> Form:
        """The same arguments after a receiver."""
        assert self.shape, "only a shape has numbered arguments"
        lent = {number + 1 for number in self.lent} | ({0} if is_lent else set())
        disposable = frozenset(number + 1 for number in self.disposable)
        return Form(self.shape.with_receiver(True), lent=frozenset(lent), disposable=disposable)

    def bind(self, binder: Binder, function: FunctionType, /, *values: Any) -> Any:
        """The value of each parameter. A wrong call raises Python's own TypeError."""
        bind: Any = binder.like(function)
        if isinstance(self.arguments, Shape):
            values = values[self.early_keywords :] + values[: self.early_keywords]
            positional, names = self.arguments
            return bind(*values[:positional], **dict(zip(names, values[positional:], strict=True)))
        assert self.arguments, "a form that passes nothing binds nothing"
        if self.arguments.lead is Lead.RECEIVER:
            bind, values = MethodType(bind, values[0]), values[1:]
        elif self.arguments.lead is Lead.WRAPPED_RECEIVER:
            wrapper, receiver = values[0]
            bind, values = InPlaceOf(bind, receiver).named_as(wrapper), values[1:]
        elif self.arguments.lead is Lead.PRESETS:
            (wrapper, arguments, keywords), *rest = values
            bind, values = InPlaceOf(bind, *arguments, **keywords).named_as(wrapper), (*rest,)
        iterable, keywords = values if self.arguments.has_keywords else (*values, {})
        return bind(*iterable, **keywords)

    @property
    def shape(self) -> Shape | None:
        return self.arguments if isinstance(self.arguments, Shape) else None

    @property
    def lead(self) -> Lead | None:
        return self.arguments.lead if isinstance(self.arguments, Stars) else None

    @property
    def size(self) -> int:
        """How many values the call passes."""
        return self.arguments.size if self.arguments else 0


class Forms(NamedTuple):
    """What one site passes to a function, and to a method. Neither depends on the chain that it runs in."""

    function: Form
    method: Form

    def through_wrapper(self, count: int, keywords: tuple[str, ...], is_like_method: bool) -> Form:
        """What the site passes to a function behind a `partial` or an instance, which adds arguments and keywords.

        A wrapper would hold every argument for as long as the call takes, so all are lent.
        """
        arguments = self.function.arguments
        if isinstance(arguments, Stars):
            lead = Lead.WRAPPED_RECEIVER if is_like_method else Lead.PRESETS
            return Form(Stars(lead, arguments.has_keywords), lent=_ALL)
        assert arguments, "a site passes something"
        shape = Shape(arguments.positional + count, arguments.keywords + keywords)
        return Form(shape, len(keywords), frozenset(range(shape.size)))


def forms_of(
    shape: Shape | None,
    has_keywords: bool,
    lent: Collection[int] = (),
    lends_receiver: bool = False,
    disposable: Collection[int] = (),
) -> Forms:
    """The forms of a call, whose written arguments are numbered. `has_keywords` matters only without a shape."""
    if not shape:
        function, method = (Form(Stars(lead, has_keywords), lent=_ALL) for lead in (Lead.NOTHING, Lead.RECEIVER))
        return Forms(function, method)
    function = Form(shape, lent=frozenset(lent), disposable=frozenset(disposable))
    return Forms(function, function.with_receiver(lends_receiver))
