"""`assert_equivalent` finds each kind of difference, raises no false alarm, and always comes back."""

import asyncio
import itertools
import random
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from support import DEEP

from tco import stacksafe, tco
from tco.testing import assert_equivalent, budget, room

SMALL = st.integers(0, 20)


@pytest.fixture(autouse=True)
def quick():
    previous = "before quick"
    settings.register_profile(previous, settings.default)
    settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None)
    settings.load_profile("quick")
    yield
    settings.load_profile(previous)


@pytest.fixture(autouse=True)
def less_room(monkeypatch):
    """An endless input then takes a few hundredths of a second."""
    monkeypatch.setattr(budget, "_MOST_FRAMES", 4 * DEEP)
    monkeypatch.setattr(budget, "_FEWEST_FRAMES", 4 * DEEP)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(budget, "_REFERENCE_SECONDS", 0.2)
    monkeypatch.setattr(budget, "_GRACE_SECONDS", 0.2)


def failure(function, *strategies, **options):
    with pytest.raises(AssertionError) as caught:
        assert_equivalent(function, *strategies, **options)
    return str(caught.value)


@tco
def countdown(n: int):
    return "done" if n == 0 else countdown(n - 1)


@tco
def frames(n):
    return frames(n - 1) if n else sys._getframe(1).f_code.co_name == "frames"


def test_a_difference_is_shrunk_and_shows_both_outcomes():
    assert failure(frames, SMALL).splitlines() == [
        "frames(1) differs from its original",
        "  original:   returned True",
        "  under test: returned False",
    ]


def raises(n):
    raise ValueError(n)


def yields(n):
    yield n


def returns_after_yielding(n):
    yield 0
    return n


def reuses_a_list(n):
    items = [n]
    yield items
    items.clear()


def prints_late(n):
    print(end="" if n else "x")
    yield
    print(end="x" if n else "")


async def awaits(n):
    await asyncio.sleep(0)
    return n


async def yields_async(n):
    yield await awaits(n)


KINDS = {
    "returned 5": lambda n: n,
    "raised ValueError(5)": raises,
    "raised SystemExit(5)": lambda n: sys.exit(n),
    "printed '5\\n'": lambda n: print(n),
    "printed '5'": lambda n: sys.stdout.buffer.write(b"%d" % n) and None,
    "standard error '5\\n'": lambda n: print(n, file=sys.stderr),
    "warned [UserWarning('5')]": lambda n: warnings.warn(str(n), stacklevel=1),
    "yielded [5]": yields,
    "finished with 5": returns_after_yielding,
    "yielded [[5]]": reuses_a_list,
    "at each yield": prints_late,
    "yielded [5, 6, 7": lambda n: itertools.count(n),
    "with 5": awaits,
    "[5]": yields_async,
}


@pytest.mark.parametrize("words", KINDS)
def test_each_kind_of_difference(words, capsys):
    function, inputs = KINDS[words], st.integers(3, 7)
    assert_equivalent(function, inputs)
    message = failure(function, inputs, reference=lambda n: function(n if n < 5 else 0))
    assert "(5) differs from its reference" in message
    assert words in message
    assert capsys.readouterr() == ("", "")


def test_changed_arguments():
    def drain(*, items):
        items.clear()

    assert_equivalent(drain, items=st.lists(SMALL))
    message = failure(drain, items=st.lists(SMALL), reference=lambda items: None)
    assert "left its arguments as (items=[0])" in message
    assert "left its arguments as (items=[])" in message


@dataclass
class Tally:
    total: int = 0

    @tco
    def add(self, n: int):
        self.total += n
        return self.add(n - 1) if n > 0 else self.total

    @tco
    def spy(self, n):
        self.total = sys._getframe(1).f_code.co_name == "spy"
        return self.spy(n - 1) if n else None


def test_a_methods_object_is_copied_and_compared():
    tally = Tally()
    assert_equivalent(tally.add, SMALL)
    assert tally.total == 0
    assert "left its object as Tally(total=True)" in failure(tally.spy, SMALL)


def test_no_false_alarm():
    missing = object()
    assert_equivalent(lambda x: [x * 0, random.random(), object(), lambda: x], st.floats())
    assert_equivalent(lambda x: x is missing, st.just(missing), reference=lambda x: True)


def test_a_function_that_never_repeats_itself_is_not_blamed_on_the_optimiser():
    counter = itertools.count()
    assert "behaves differently each time" in failure(lambda n: next(counter), SMALL)


def test_type_hints():
    calls = []

    def every_kind(a: bool, b=7, /, c: str = "default", *, d: list[int], e=8, **more: None):
        calls.append((a, b, c, d, e, more))

    def spread(a, /, *rest: bool):
        pass

    assert_equivalent(every_kind)
    assert {(type(a), b, type(c), type(d), e) for a, b, c, d, e, _ in calls} == {(bool, 7, str, list, 8)}
    assert {c == "default" for _, _, c, *_ in calls} == {True, False}
    assert any(more for *_, more in calls)
    assert_equivalent(Tally.add)
    with pytest.raises(TypeError, match="`a` has no type hint"):
        assert_equivalent(spread)


def test_an_accumulator_is_left_out_where_the_reference_has_none():
    @tco
    def length(text: str, total: int = 0):
        return length(text[1:], total + 1) if text else total

    assert_equivalent(length, reference=len)


def test_a_drawn_function_gives_both_runs_the_same_answers():
    @tco
    def apply(times: bool, step: Callable[[int], int], value: int):
        return apply(False, step, step(value)) if times else value

    assert_equivalent(apply)


@stacksafe
def total(n):
    return n and n + total(n - 1)


@stacksafe
def through_c(n):
    return n and 1 + sum(map(through_c, [n - 1]))


@stacksafe
def delegates(n):
    return (yield from delegates(n - 1)) + 1 if n else (yield) or 0


@dataclass(frozen=True)
class Link:
    rest: object


@stacksafe
def links(n, end=None):
    return Link(links(n - 1, end)) if n else end


@stacksafe
def length(link):
    return 1 + length(link.rest) if link else 0


@pytest.mark.parametrize("function", [countdown, total, through_c, delegates, links])
def test_deep_inputs_are_compared(function):
    limit = sys.getrecursionlimit()
    assert_equivalent(function, st.just(DEEP))
    assert sys.getrecursionlimit() == limit


def test_a_deep_argument_is_copied():
    assert_equivalent(length, st.just(DEEP).map(links))


def test_a_difference_that_only_deep_inputs_show_is_shrunk():
    def reference(n):
        return n and (n != DEEP) * n + reference(n - 1)

    assert failure(total, st.integers(0, 2 * DEEP), reference=reference).startswith(f"total({DEEP}) differs")


def test_a_difference_deep_inside_a_value_is_shown():
    message = failure(lambda n: links(n, "left"), st.just(DEEP), reference=lambda n: links(n, "right"))
    assert "further in, has 'right'" in message
    assert "further in, has 'left'" in message


def unprotected(n):
    return n and n + unprotected(n - 1)


@pytest.mark.filterwarnings("ignore::tco.TailCallWarning")
def test_overflowing_fails_where_the_reference_finishes_with_room():
    assert "raised RecursionError" in failure(unprotected, st.just(DEEP), reference=lambda n: sum(range(n + 1)))
    for function in unprotected, tco(unprotected):
        overflow = f"unprotected({DEEP}) overflows the stack, though its original finishes"
        assert failure(function, st.sampled_from([3, DEEP])).startswith(overflow)
        assert overflow in failure(function, st.just(DEEP))


def test_overflowing_on_a_depth_that_only_a_hint_chose_is_discarded():
    def hinted(deep: bool):
        return unprotected(DEEP if deep else 3)

    assert_equivalent(hinted)
    assert "overflows the stack" in failure(hinted, deep=st.booleans())


def test_a_function_that_handles_its_own_overflow_is_not_blamed():
    def careful(n):
        try:
            return unprotected(n)
        except RecursionError:
            return "too deep"

    assert_equivalent(careful, st.just(DEEP))


def test_an_endless_reference_is_stopped_before_it_fills_the_memory(monkeypatch):
    monkeypatch.setattr(room, "_MOST_MEMORY", 1 << 20)
    monkeypatch.setattr(budget, "_REFERENCE_SECONDS", 1000)
    rounds = itertools.count()
    monkeypatch.setattr(room.system, "free_memory", lambda: SimpleNamespace(free=(1 << 33) - next(rounds) * (1 << 19)))
    assert "nothing was compared" in failure(abs, st.just(-1), reference=countdown)


def test_the_search_ends_when_its_time_for_endless_inputs_is_spent(impatient):
    tried = []
    assert "nothing was compared" in failure(abs, st.integers(), reference=lambda n: tried.append(n) or countdown(-1))
    assert len(tried) < 30


def test_endless_inputs_are_discarded(impatient):
    assert_equivalent(countdown, st.integers(-5, 5))
    assert_equivalent(countdown)
    assert "every input was too deep or too slow for its original" in failure(countdown, st.integers(-5, -1))


def test_an_overflow_that_is_translated_is_discarded_too():
    def translates(n):
        try:
            return countdown(n)
        except RecursionError:
            raise ValueError from None

    assert "nothing was compared" in failure(translates, st.just(-1))


@tco
def stubborn(n):
    try:
        sum(range(1000))
    except BaseException:
        n += 1
    return stubborn(n)


async def sleeps(n):
    await asyncio.Event().wait()


@pytest.mark.parametrize("endless", [countdown, stubborn, sleeps])
def test_an_endless_run_is_a_difference(endless, impatient):
    tracer = sys.gettrace()
    assert "was still running" in failure(endless, st.just(-1), reference=abs)
    assert sys.gettrace() is tracer


def test_an_endless_run_is_stopped_in_any_thread(impatient):
    with ThreadPoolExecutor() as pool:
        assert "was still running" in pool.submit(failure, countdown, st.just(-1), reference=abs).result()


def test_an_endless_reference_is_discarded(impatient):
    assert "nothing was compared" in failure(abs, st.integers(-3, -1), reference=countdown)


def test_a_reference_that_swallows_the_interruption_is_discarded_too(impatient):
    def gives_up(n):
        try:
            return countdown(n)
        except BaseException:
            return "wrong"

    assert "nothing was compared" in failure(abs, st.just(-1), reference=gives_up)


@pytest.mark.filterwarnings("error")
def test_an_interruption_in_a_finaliser_is_not_reported(impatient):
    class Slow:
        def __del__(self):
            countdown(-1)

    assert "nothing was compared" in failure(abs, st.just(0), reference=lambda n: Slow() and 0)


def test_ctrl_c_gets_through():
    def interrupted(n):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        assert_equivalent(interrupted, SMALL)


def test_inside_a_running_event_loop():
    async def main():
        assert_equivalent(awaits, SMALL)
        return failure(awaits, SMALL, reference=lambda n: awaits(0))

    assert "finished with 1" in asyncio.run(main())


def test_wrong_use():
    with pytest.raises(TypeError, match="don't fit its parameters"):
        assert_equivalent(countdown, SMALL, SMALL)
    with pytest.raises(TypeError, match="not a hypothesis strategy"):
        assert_equivalent(countdown, 5)
    with pytest.raises(TypeError, match="not 'str'"):
        assert_equivalent(countdown(1), SMALL)
    assert "can't be copied" in failure(list, st.builds(lambda: yields(1)), reference=list)


def test_without_hypothesis(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ImportError, match=r"tco-bytecode\[testing\]"):
        assert_equivalent(countdown)
