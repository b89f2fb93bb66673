"""One description, many runs and threads."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from tco import Trampoline, trampolined

done = Trampoline.done


def run_in_threads(step, count=6):
    barrier = threading.Barrier(count)

    def run(_):
        barrier.wait()
        return step.run()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count), timeout=30))


def test_threads_share_a_description():
    @trampolined
    def depth(n):
        return 0 if n == 0 else 1 + (yield depth(n - 1).map(abs))

    assert run_in_threads(Trampoline.traverse(iter([5000, 3]), depth)) == [[5000, 3]] * 6


def test_a_memoised_step_runs_once_among_threads():
    runs = []

    def slow():
        runs.append(object())
        time.sleep(0.05)
        return runs[-1]

    assert run_in_threads(Trampoline.delay(slow).memoize()) == runs * 6
    assert len(runs) == 1


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt])
def test_a_memoised_step_that_fails_is_free_to_run_again_in_another_thread(kind):
    outcomes = [Trampoline.fail(kind()), done(7)]
    step = Trampoline.defer(lambda: outcomes.pop(0)).memoize()
    with pytest.raises(kind):
        step.run()
    assert run_in_threads(step) == [7] * 6


def test_a_memoised_step_that_reaches_itself_has_one_value():
    sources = [Trampoline.defer(lambda: step).map(lambda n: n + 1), done(1)]
    step = Trampoline.defer(lambda: sources.pop(0)).memoize()
    assert (step.run(), step.run()) == (1, 1)


@pytest.mark.parametrize("value", [None, done(1)])
def test_a_memoised_value_may_be_none_or_a_step(value):
    step = Trampoline.delay([value].pop).memoize()
    assert step.run() is step.run() is value


def test_a_memoised_step_lets_go_of_its_source():
    items = {1, 2}
    step, reference = done(items).map(len).memoize(), weakref.ref(items)
    del items
    assert step.run() == 2
    gc.collect()
    assert reference() is None


def test_traverse_makes_a_new_list_each_run_and_stops_at_an_error():
    step = Trampoline.traverse((n for n in range(3)), done)
    step.run().append("changed")
    assert step.run() == [0, 1, 2]

    seen = []
    with pytest.raises(ZeroDivisionError):
        Trampoline.traverse([1, 0, 2], lambda n: seen.append(n) or Trampoline.delay(lambda: 1 / n)).run()
    assert seen == [1, 0]


def test_a_step_may_run_another_description():
    assert done(2).map(lambda n: done(n).map(str).run()).map(lambda s: s * 2).run() == "22"
