"""Which variables a frame may be the last to own, so that eliminating a call would end an object's life early.

Such a variable is *fresh*: it is bound to the result of a call or a display, to a part of one, to a fresh argument, or
to a part of something that the function alters. Only those are looked at when a call is eliminated. The analysis
ignores the order of statements, and is the same for both backends, which each say where their values come from.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import CodeType
from typing import NamedTuple

from tco.core.binding import parameters, place
from tco.core.verdicts import Call, Shape

MAKE_ATOMS = frozenset(["abs", "bool", "chr", "divmod", "float", "id", "int", "len", "ord", "range", "round", "str"])
"""Built-in functions whose results have no finaliser and hold nothing."""


class Provenance(NamedTuple):
    """Where a value may come from. The default is a constant."""

    is_new: bool = False
    """It is the result of a call or a display, or a part of one."""
    is_computed: bool = False
    """It is the result of an operator."""
    sources: frozenset[str] = frozenset()
    """The variables that it may be, hold, or be a part of, globals among them."""
    variable: str | None = None
    """The variable that it certainly is."""
    spreads: frozenset[str] = frozenset()
    """The variables whose items it certainly has, as `[*items, last]` does."""

    @classmethod
    def of_variable(cls, name: str) -> Provenance:
        return cls(sources=frozenset([name]), variable=name)

    @classmethod
    def derived(cls, parts: Iterable[Provenance]) -> Provenance:
        """That of a value which is one of these, holds them, or is a part of one."""
        is_new, is_computed, sources, *_ = zip(cls(), *parts, strict=True)
        return cls(any(is_new), any(is_computed), frozenset().union(*sources))


NEW = Provenance(is_new=True)
COMPUTED = Provenance(is_computed=True)


def joined(display: Provenance, other: Provenance, keeps_items: bool = False) -> Provenance:
    """The result of an operator on the contents of a display, as in `items + [open(name)]`."""
    spreads = frozenset([other.variable] if other.variable and keeps_items else [])
    return Provenance.derived([COMPUTED, display, other])._replace(spreads=spreads)


class Bindings(NamedTuple):
    """What a function does with its variables."""

    stores: Mapping[str, Provenance]
    """All that is assigned to each variable that is assigned to or deleted."""
    addressed: frozenset[str]
    """The variables that it gives to `id`, or gives a part of."""
    operands: frozenset[str]
    """Those that it does arithmetic with, and which are therefore taken for numbers, strings or the like."""
    altered: frozenset[str] = frozenset()
    """Those that it changes a part of, or calls a method of for its effect; and outer variables that it assigns to.

    What it has read from one, it may then be the last to own.
    """
    holders: frozenset[str] = frozenset()
    """Those that it reads an attribute of."""


class TailCall(NamedTuple):
    """A call that can be eliminated, with where its operands come from."""

    call: Call
    shape: Shape | None
    """None for a call with `*` or `**`."""
    callee: Provenance
    receiver: Provenance
    """What a method is looked up on. For any other callee, that callee, which may be a bound method."""
    arguments: tuple[Provenance, ...]


class Handover(NamedTuple):
    """The fresh objects that a call hands to its callee. Arguments are counted in written order, from any receiver."""

    shape: Shape | None
    given: frozenset[int] = frozenset()
    """Temporaries, which the callee alone owns."""
    lent: frozenset[int] = frozenset()
    """Values of the caller's variables, which must outlive the callee's own use of them."""
    gives_function: bool = False
    """Whether the callee may be the last owner of its own function, and so of its closure."""

    def by_parameter(self, code: CodeType) -> tuple[set[str], set[str]]:
        """The parameters that are given something fresh, and those that are lent it."""
        placement = self.shape and place(code, self.shape)
        if not placement:
            return set(), set(parameters(code) if self.given or self.lent else ())
        surplus = parameters(code)[code.co_argcount + code.co_kwonlyargcount :][:1] * placement.surplus
        receivers = [*placement.receivers, *surplus]
        return {receivers[each] for each in self.given}, {receivers[each] for each in self.lent}


def loan(parameter: str) -> str:
    """The variable that goes on holding what was lent to a parameter, when the function assigns to that parameter."""
    return f".lent.{parameter}"


def first_value(parameter: str) -> str:
    """The variable that holds what a parameter had at an entry's first jump. Until then it has None."""
    return f".first.{parameter}"


class Ownership:
    """The fresh variables of one function, which grow as it is told of the calls that can reach it."""

    def __init__(self, code: CodeType, bindings: Bindings) -> None:
        self._code, self._bindings = code, bindings
        self.addressed, self.operands = bindings.addressed, bindings.operands
        self.fresh = {name for name, value in bindings.stores.items() if bindings.altered & (value.sources - {name})}
        self.lent: set[str] = set()
        """The parameters whose values some caller's variable has too."""
        self.loans: set[str] = set()
        """The parameters that need a `loan`."""
        self.closure: tuple[str, ...] = ()
        """The free variables that may end with the frame, though not with a jump."""
        self._propagate()

    def receive(self, handover: Handover) -> bool:
        """Take account of a call to this function. Return whether that changed anything."""
        before = len(self.fresh)
        given, lent = handover.by_parameter(self._code)
        if handover.gives_function:
            self.closure = self._code.co_freevars
        self.loans |= self.loans_for(handover)
        self.lent |= lent
        self.fresh |= given | lent | set(map(loan, self.loans))
        self._propagate()
        return len(self.fresh) > before

    def loans_for(self, handover: Handover) -> set[str]:
        return handover.by_parameter(self._code)[1] & (self._bindings.stores.keys() - self._bindings.operands)

    def is_fresh(self, value: Provenance) -> bool:
        return value.is_new or not self.fresh.isdisjoint(value.sources)

    def handover(self, site: TailCall, is_bound: bool) -> Handover:
        """What a tail call hands over, if its callee is a function or, with `is_bound`, a method."""
        values = (site.receiver,) * is_bound + site.arguments
        is_wanted = bool(self._bindings.addressed)  # A function that takes addresses may take that of any new object.
        fresh = {n for n, each in enumerate(values) if self.is_fresh(each) or (is_wanted and each.is_computed)}
        lent = frozenset(number for number in fresh if values[number].variable)
        shape = site.shape and site.shape.with_receiver(is_bound)
        return Handover(shape, frozenset(fresh - lent), lent, not is_bound and self.is_fresh(site.callee))

    def at_risk(self, site: TailCall, passes_receiver: bool = False) -> list[str]:
        """The fresh variables that a tail call doesn't pass on, or passes to a function that may not keep them."""
        passed = {each.variable for each in (site.receiver,) * passes_receiver + site.arguments} if site.shape else ()
        return [name for name in self.in_frame_order() if name not in passed or name in {*self.loans, *self.addressed}]

    def in_frame_order(self) -> list[str]:
        order = dict.fromkeys([*self._code.co_varnames, *self._code.co_cellvars, *sorted(self.fresh)])
        return [name for name in order if name in self.fresh or self.is_doubtful(name)]

    def is_doubtful(self, name: str) -> bool:
        """Whether a variable that isn't fresh needs a look all the same, if nothing else has its value.

        That is a parameter whose `id` is taken, or an object that a property or `__getitem__` may have just made.
        """
        if name in self.fresh:
            return False
        if name in parameters(self._code):
            return name in self.addressed
        value = self._bindings.stores.get(name, Provenance())
        return bool(value.sources) and not value.is_computed and name in self._bindings.holders

    def is_borrowed(self, name: str) -> bool:
        """Whether an outer frame would have held a variable's value for longer."""
        return name in self.lent - self.loans or name in map(loan, self.loans)

    def left_behind(self, site: TailCall) -> list[str]:
        """The variables with values of the function's own making, which a tail call doesn't pass on."""
        passed = {each.variable for each in (site.receiver, *site.arguments)}
        made = [name for name, value in self._bindings.stores.items() if value.is_new or value.is_computed]
        if any(each.is_new or each.is_computed for each in site.arguments):
            made += parameters(self._code)  # Its callers are likely to do as it does.
        return [name for name in made if name not in passed]

    def first_arguments_at_risk(self, jumps: list[TailCall]) -> list[str]:
        """The parameters that aren't fresh, and that a loop of jumps may let go of.

        The first caller may have given them a temporary, so their first values are held until the loop ends.
        """
        settled = self.fresh | self._bindings.operands

        def keeps(site: TailCall, name: str) -> bool:
            for is_bound in {False, site.call.callee.attribute is not None} if site.shape else ():
                assert site.shape
                placement = place(self._code, site.shape.with_receiver(is_bound))
                values = (site.receiver,) * is_bound + site.arguments
                if placement and (name, name) in zip(
                    placement.receivers, (each.variable for each in values), strict=False
                ):
                    return name not in self._bindings.stores
            return False

        own = [name for name in parameters(self._code) if name not in settled]
        return [name for name in own if not all(keeps(site, name) for site in jumps)]

    def _propagate(self) -> None:
        stores, addressed = self._bindings.stores, self.addressed
        while more := [
            name
            for name, value in stores.items()
            if name not in self.fresh and (self.is_fresh(value) or (value.is_computed and name in addressed))
        ]:
            self.fresh.update(more)
