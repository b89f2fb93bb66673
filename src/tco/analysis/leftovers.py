"""What an eliminated call leaves behind: the values that its frame would have kept alive while the callee ran.

Everything is kept, whatever it is and whatever made it. A call is spared that only if each of its variables is a
number, or a parameter that it passes on. Both backends state the facts, and this module draws the conclusion.
"""

from __future__ import annotations

from collections.abc import Collection
from types import CodeType
from typing import NamedTuple

from tco.assembler.versions import RELEASES_LAST_FIRST
from tco.core.binding import parameters, place
from tco.core.verdicts import Call, Shape


class TailCall(NamedTuple):
    """A call that can be eliminated."""

    call: Call
    shape: Shape | None
    """None for a call with `*` or `**`."""
    receiver: str | None = None
    """The variable that its method is looked up on, if it is one."""
    arguments: tuple[str | None, ...] = ()
    """For each argument in written order, the variable that it is, if it is one."""
    computed: frozenset[int] = frozenset()
    """The arguments that are constants, or results of arithmetic."""

    def not_passed(self, code: CodeType) -> list[str]:
        """The variables of its function that are no part of it, whether or not they have values there."""
        names = dict.fromkeys(code.co_varnames + code.co_cellvars)
        return [name for name in names if name != self.receiver and name not in self.arguments]


def unread_parameters(code: CodeType, read: Collection[str]) -> frozenset[str]:
    """The parameters that are neither among those `read`, nor read by a nested function or by `super()`."""
    names = parameters(code)[1:] if "__class__" in code.co_freevars else parameters(code)
    return frozenset(names).difference(read, code.co_cellvars)


class Leftovers(NamedTuple):
    """The variables that one call keeps."""

    variables: list[str]
    """All that it keeps, in the order that the frame would release them."""
    at_risk: list[str]
    """Those that the callee doesn't get. If each of these holds a number, nothing needs keeping."""
    may_be_numbers: bool
    """Whether a test for that is worth its time."""


class Variables(NamedTuple):
    """What a function does with its variables."""

    code: CodeType
    rebound: frozenset[str]
    """Those that it assigns to or deletes, or lets a nested function capture."""
    numbers: frozenset[str] = frozenset()
    """The parameters that it does nothing with but arithmetic on numbers.

    They aren't kept. So a rewrite narrows them to those that are also given nothing but what `disposable` allows.
    """
    objects: frozenset[str] = frozenset()
    """The variables that it reads an attribute or an item of, calls or iterates over. Those seldom hold numbers."""
    unread: frozenset[str] = frozenset()
    """The parameters that it never reads. No later call can have been given their addresses."""
    relayed: frozenset[str] = frozenset()
    """The other parameters that it only compares, computes with or passes on. They may carry another's number."""

    @property
    def rebinds_a_parameter(self) -> bool:
        return not self.rebound.isdisjoint(parameters(self.code))

    def passed_on(self, site: TailCall, is_bound: bool) -> dict[int, str]:
        """The parameters that a call passes on as they came, by their place among its arguments and any receiver."""
        if not site.shape:
            return {}
        unchanged = set(parameters(self.code)) - self.rebound - self.numbers
        values = (site.receiver, *site.arguments) if is_bound else site.arguments
        return {number: name for number, name in enumerate(values) if name and name in unchanged}

    def disposable(self, site: TailCall, carriers: Collection[str] = ()) -> frozenset[int]:
        """The arguments of a call that arithmetic has computed, there or earlier, as for any in `carriers`."""
        names = self.numbers.union(carriers)
        return site.computed.union(number for number, name in enumerate(site.arguments) if name in names)

    def numbers_given(self, shape: Shape | None, disposable: Collection[int]) -> frozenset[str]:
        """The parameters among `numbers` that a call gives a disposable argument, or leaves to their defaults."""
        return self.numbers & self.given(shape, disposable)

    def given(self, shape: Shape | None, disposable: Collection[int]) -> frozenset[str]:
        """The same among all parameters."""
        placement = shape and place(self.code, shape)
        if not placement:
            return frozenset()
        given = (name for number, name in enumerate(placement.receivers) if number in disposable)
        return frozenset([*given, *placement.missing])

    def lets_go_of(self, shape: Shape | None, lent: Collection[int]) -> frozenset[str]:
        """The parameters that may take some of a call's arguments, and lose them by being rebound."""
        placement = shape and place(self.code, shape)
        if not lent:
            return frozenset()
        if not placement or max(lent) >= len(placement.receivers):
            return self.rebound.intersection(parameters(self.code))
        return self.rebound.intersection(placement.receivers[number] for number in lent)

    def safe_in(self, callee: Variables, site: TailCall, is_bound: bool) -> set[str]:
        """The parameters that a call passes on, and that a known callee holds for as long as it runs."""
        shape = site.shape and site.shape.with_receiver(is_bound)
        passed = self.passed_on(site, is_bound).items()
        return {name for number, name in passed if not callee.lets_go_of(shape, [number])}

    def leftovers(self, maybe_bound: Collection[str], passed_on: Collection[str]) -> Leftovers:
        """What a call keeps. With one variable go all, since a frame's values must end in their order."""
        in_frame_order = dict.fromkeys(self.code.co_varnames + self.code.co_cellvars)
        variables = [name for name in in_frame_order if name in maybe_bound and name not in self.numbers]
        if RELEASES_LAST_FIRST:
            variables.reverse()
        at_risk = [name for name in variables if name not in passed_on]
        return Leftovers(variables, at_risk, self.objects.isdisjoint(at_risk))
