"""The values of a chain's last calls, and the pace at which they are looked at.

Rewritten code gathers what its calls leave behind in a plain list, and hands that over every few calls as a *batch*.
A list frees its last item first, which is the order that frames would.

The pace follows the clock, since filling memory and opening files both take time. It decides only how soon a large
value is freed, and whether an opaque one can be large. One that is known to be small is kept whatever the clock says.
"""

from __future__ import annotations

from _thread import _count as other_threads
from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain, islice
from time import perf_counter
from typing import Any, NamedTuple

from tco.assembler.versions import DEFERS_REFERENCES
from tco.core.log import debug
from tco.tailcalls.lifetimes import descriptors
from tco.tailcalls.lifetimes.weighing import LARGE, Weighing

CALLS_KEPT = 1000
_CALLS_KEPT_WITH_FEW_DESCRIPTORS = 64
LONGEST_BATCH = 24
"""In calls. Values that have suddenly grown large pile up unseen for a batch or two."""
_LONG_TEXT = 2048
"""The length from which `bytes` or a `str` is let go early. A server keeps a window for each of its connections."""

_BATCH_TIME = 60e-6
"""Slow calls make shorter batches, each of about this many seconds."""
_CHECK_TIME = 60e-6
"""The seconds between two checks. In these and a batch, a program can't open the reserve of descriptors."""
_SAMPLE_TIME = 200e-6
"""The fewest seconds between two samples."""
_REST_PER_REFERENCE = 20e-6
"""After a weighing, the seconds without one for each reference that it followed. That holds it to a few percent."""
_REST_WITHOUT_GIL = 64
"""How much longer that is where a weighing stops other threads."""
_HASTE_AFTER_A_FIND = 16
"""How much shorter it is after an audit that has found something."""
_SAMPLED_VALUES = 6
_SHORTEST_SEARCH, _SEARCH_PER_SECOND, _LONGEST_SEARCH = 8, 200_000, 20_000
"""How many references a weighing may follow in search of cycles. That grows with the time that a call takes."""
_RECENT_BATCHES = 3
_FIRST_VIGIL, _VIGIL = 3, 16
"""For how many calls each one is weighed: at a function's first, and after a large value."""
_TIME_TO_FILL = 20e-6
"""About the seconds that a large value takes to fill, in memory that is new to the process."""
_SLOW_BATCHES_TO_TRUST = 3
"""Any pause makes one batch slow, so it takes so many in a short while to show that the calls are."""
_MOST_SLOW_BATCHES, _CALLS_TO_FORGET_ONE = 4, 64
"""So calls that have become quick are trusted again after about 64."""


class Outcome(NamedTuple):
    has_let_go: bool
    work: int
    """How many references were followed."""


class Batch(list[Any]):
    """What some calls have left behind, oldest first."""

    __slots__ = ("calls",)
    calls: int


class Window:
    """The batches of one chain. They are released newest first."""

    __slots__ = (
        "_batches",
        "_first_supply",
        "_outermost",
        "calls",
        "last_look",
    )  # Slots are released in alphabetical order.

    def __init__(self) -> None:
        self._batches: deque[Batch] = deque()
        """Newest first."""
        self.calls = 0
        self.last_look = 0.0
        self._first_supply: descriptors.Supply | None = None
        self._outermost: list[Any] | None = None
        """What stays of the first batch once it has left: a loop often sets up there what all its rounds use."""

    def add(self, batch: Batch) -> None:
        batches = self._batches
        batches.appendleft(batch)
        self.calls += batch.calls
        while self.calls - batches[-1].calls >= CALLS_KEPT:
            self._drop_oldest()

    def values(self) -> Iterable[Any]:
        """Newest first."""
        return chain(*map(reversed, self._batches), reversed(self._outermost or []))

    def spare_descriptors(self) -> bool:
        """Drop most of the batches if descriptors have run short since the first look. Return whether they had."""
        supply = descriptors.supply()
        self._first_supply = self._first_supply or supply
        if supply <= self._first_supply and supply is not descriptors.Supply.NEARLY_GONE:
            return False
        calls = min(self.calls // 4, _CALLS_KEPT_WITH_FEW_DESCRIPTORS)
        while len(self._batches) > 1 and self.calls > calls:
            self._drop_oldest()
        return True

    def newest(self, count: int) -> list[Any]:
        """A new list of the last few values."""
        return self._batches[0][-count:] if self._batches else []

    def drop_long_text(self) -> None:
        """Let go of that in the newest batch. Text has no parts and no finaliser, so it needs no weighing."""
        if self._batches:
            self._batches[0][:] = _without_long_text(self._batches[0])

    def lighten(self, batches: int | None, search: int, opaque_size: int) -> Outcome:
        """Let go of the large values in the newest batches, or in all."""
        chosen = [*islice(self._batches, batches)][::-1]
        weighing = Weighing([*chain(*chosen)], search, opaque_size)
        for batch in chosen if weighing.large else ():
            weighing.lighten(batch)
        return Outcome(bool(weighing.large), weighing.work)

    def _drop_oldest(self) -> None:
        batch = self._batches.pop()
        self.calls -= batch.calls
        if self._outermost is None:
            self._outermost = Weighing([], 0).take_apart(batch, set(), keeps_shared=False)[::-1]


class Pace:
    """How often the windows of one function's chains are looked at. It is a constant of that function's code.

    There are three weighings. A *sample* of the last few values is cheap and frequent. An *audit* of the whole
    window finds what many calls have shared. During a *vigil*, every call's values are weighed as soon as they may go.

    A loop over small records starts with a short vigil, finds nothing, and from then on has batches of 24 calls, with
    a sample or an audit now and then. If its records grow large, the next sample sees that and calls for an audit. The
    audit lets them go and starts a vigil, which lasts until 16 calls in a row have left nothing large.
    """

    def __init__(self, name: str, on_change: Callable[[], object] = int) -> None:
        """`on_change` is called when `is_heavy` has changed."""
        self.interval = 1
        """How many calls make a batch."""
        self.is_heavy = False
        """Whether a large value has been met lately."""
        self._name, self._on_change = name, on_change
        self._vigil = _FIRST_VIGIL
        self._has_met_long_text = False
        self._next_check = self._last_look = 0.0
        self._busy = self._next_sample = self._next_audit = 0.0
        """These count only the seconds that its chains have run, so that one which seldom runs pays little."""
        self._slow_batches = 0.0
        """How many batches have lately taken long enough to fill a large value in each call."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Pace, (self._name,)

    def hand_over(self, trail: list[Any], calls: int) -> None:
        """Move a loop's batch into its window. A *trail* is a list of a window or None, and then a batch."""
        batch = Batch(trail)
        window, batch.calls = batch.pop(0) or Window(), calls
        trail[:] = (window,)
        window.add(batch)
        self.look(window, calls)

    def look(self, window: Window, calls: int) -> None:
        """Do what is due after some more calls. Each value in the window must have lived through a call."""
        now, elapsed, own_time = perf_counter(), 0.0, 0.0
        if window.last_look:  # A first look has nothing to go by.
            elapsed, since_any = now - window.last_look, now - self._last_look
            own_time = elapsed if elapsed < since_any else since_any  # Chains that take turns share the time.
            self._busy += own_time
            self._slow_batches += 1 if own_time > calls * _TIME_TO_FILL else -calls / _CALLS_TO_FORGET_ONE
        try:
            if now >= self._next_check:
                self._check(window, elapsed / calls, max(own_time, 0) / calls)
                now = perf_counter()
                self._next_check = 0.0 if self._vigil else now + _CHECK_TIME
            if self._has_met_long_text:
                window.drop_long_text()
        except RecursionError:  # Near the limit there is no room to look, and keeping is always right.
            pass
        window.last_look = self._last_look = now

    def lightened(self, unread: list[Any]) -> Any:
        """What stays of the one value in a list, which need not live through the next call."""
        if not self.is_heavy:
            return unread.pop()
        weighing = Weighing(unread[:], _SHORTEST_SEARCH)
        if not weighing.large:
            return unread.pop()
        weighing.lighten(unread)
        return unread

    def weigh_frame(self, values: list[Any]) -> None:
        """Take note of whether the variables of a frame that is running hold a large value."""
        if Weighing(values, _SHORTEST_SEARCH).large:
            self._keep_vigil()

    def _check(self, window: Window, time_per_call: float, own_time_per_call: float) -> None:
        self._slow_batches = min(max(self._slow_batches, 0), _MOST_SLOW_BATCHES)
        if window.calls:
            if window.spare_descriptors():
                debug("%s: descriptors are running short, so most of what it keeps is let go", self._name)
            self._weigh(window, own_time_per_call)
            self._has_met_long_text |= _has_long_text(window.newest(_SAMPLED_VALUES))
        else:
            self._relax()
        if not self._vigil:
            self.interval = max(1, round(_BATCH_TIME / max(time_per_call, _BATCH_TIME / LONGEST_BATCH)))

    def _weigh(self, window: Window, time_per_call: float) -> None:
        search = min(_SHORTEST_SEARCH + int(time_per_call * _SEARCH_PER_SECOND), _LONGEST_SEARCH)
        rest = _REST_PER_REFERENCE * (_REST_WITHOUT_GIL if DEFERS_REFERENCES and other_threads() else 1)
        # A persistent map or list doesn't tell its size, any more than an image does, but is made much sooner.
        opaque_size = LARGE if self._slow_batches >= _SLOW_BATCHES_TO_TRUST else 0
        is_audit_due = self._busy > self._next_audit
        if self._vigil:
            outcome = window.lighten(_RECENT_BATCHES, search, opaque_size)
            if outcome.has_let_go:
                self._keep_vigil()
            else:
                self._relax()
        elif self._busy > self._next_sample:
            sample = Weighing(window.newest(_SAMPLED_VALUES), search, opaque_size)
            self._next_sample = self._busy + max(_SAMPLE_TIME, sample.work * rest)
            is_audit_due |= bool(sample.large)
        if is_audit_due:
            outcome = window.lighten(None, search, opaque_size)
            self._next_audit = self._busy + max(_SAMPLE_TIME, outcome.work * rest)
            if outcome.has_let_go:
                self._next_audit = self._busy + outcome.work * rest / _HASTE_AFTER_A_FIND
                self._keep_vigil()

    def _keep_vigil(self) -> None:
        self._vigil, self.interval, self._next_check = _VIGIL, 1, 0.0
        if not self.is_heavy:
            debug("%s: its calls leave large values behind, so each is weighed", self._name)
            self.is_heavy = True
            self._on_change()

    def _relax(self) -> None:
        self._vigil = max(self._vigil - 1, 0)
        if self.is_heavy and not self._vigil:
            self.is_heavy = False
            self._on_change()


def _without_long_text(values: list[Any]) -> list[Any]:
    return [
        value for value in values if (type(value) is not bytes and type(value) is not str) or len(value) < _LONG_TEXT
    ]


def _has_long_text(values: list[Any]) -> bool:
    return len(_without_long_text(values)) < len(values)
