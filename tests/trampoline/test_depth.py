"""Deep descriptions run, print and are dropped in constant stack; loops run in constant memory."""

import subprocess
import sys
import tracemalloc

import pytest

from tco import Trampoline, trampolined

DEEP = 30_000
done = Trampoline.done


@trampolined
def plus_one(step):
    return 1 + (yield step)


NESTINGS = {
    "map": lambda step: step.map(lambda n: n + 1),
    "flat_map": lambda step: step.flat_map(lambda n: done(n + 1)),
    "closure": lambda step: done(1).flat_map(lambda one: step.map(lambda n: n + one)),
    "recover": lambda step: step.recover(done).map(lambda n: n + 1),
    "memoize": lambda step: step.memoize().map(lambda n: n + 1),
    "traverse": lambda step: Trampoline.traverse([step, done(1)], lambda inner: inner).map(sum),
    "argument": plus_one,
    "value": lambda step: done([step]).flat_map(lambda box: box[0]).map(lambda n: n + 1),
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_a_deep_description_prints_briefly_and_runs(nest):
    step = done(0)
    for _ in range(DEEP):
        step = nest(step)
    assert len(repr(step)) < 1000
    assert step.run() == DEEP


def test_dropping_a_deep_description_does_not_crash():
    program = """if True:
        from tco import Trampoline as T, trampolined
        call = trampolined(lambda step: step)
        for nest in T.done, T.memoize, call, lambda s: s.map(str), lambda s: T.defer(lambda: s):
            step = T.done(0)
            for _ in range(200_000):
                step = nest(step)
            del step
        print("dropped")
    """
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "dropped\n"


def by_flat_map(n):
    return done(0) if n == 0 else done(n).flat_map(lambda _: by_flat_map(n - 1))


def by_defer(n):
    return done(0) if n == 0 else Trampoline.defer(lambda: by_defer(n - 1))


def by_recover(n):
    return done(0) if n == 0 else Trampoline.delay(lambda: 1 / 0).recover(lambda _: by_recover(n - 1))


@trampolined
def by_return(n):
    n = yield done(n)
    return 0 if n == 0 else by_return(n - 1)


@trampolined
def by_return_without_yield(n):
    return 0 if n == 0 else by_return_without_yield(n=n - 1)


@trampolined
def by_yield(n):
    if n == 0:
        return 0
    return (yield by_yield(n - 1))


@trampolined
def by_yield_in_either_arm(n):
    return (yield by_yield_in_either_arm(n - 1)) if n % 2 else 0 if n == 0 else (yield by_yield_in_either_arm(n - 1))


@trampolined
def by_yield_after_a_handler(n):
    try:
        yield done(1 // n)
    except ZeroDivisionError:
        return 0
    return (yield by_a_partner(n - 1))


@trampolined
def by_a_partner(n):
    return (yield done(n)) and Trampoline.defer(lambda: by_yield_after_a_handler(n))


LOOPS = [value for name, value in globals().items() if name.startswith("by_")]


@pytest.mark.parametrize("loop", LOOPS, ids=lambda loop: loop.__name__)
def test_a_loop_runs_in_constant_memory(loop):
    tracemalloc.start()
    try:
        assert loop(10_000).run() == 0
        assert tracemalloc.get_traced_memory()[1] < 40_000  # Even one pointer a step would be 80,000.
    finally:
        tracemalloc.stop()


def test_an_error_passes_every_finally_from_the_inside_out():
    left = []

    @trampolined
    def descend(n):
        try:
            return (yield descend(n - 1)) if n else 1 / 0
        finally:
            left.append(n)

    with pytest.raises(ZeroDivisionError):
        descend(DEEP).run()
    assert left == list(range(DEEP + 1))


def test_every_handler_of_a_deep_chain_may_raise():
    def translate(error):
        raise ValueError(error.args[0] + 1)

    step = Trampoline.fail(ValueError(0))
    for _ in range(DEEP):
        step = step.recover(translate)
    error = step.recover(done).run()
    assert (error.args, error.__context__.args) == ((DEEP,), (DEEP - 1,))


def test_printing_shows_how_a_description_was_built():
    step = done(1).map(str).flat_map(lambda s: done(s)).memoize()
    assert repr(step) == "Trampoline.done(1).map(str).flat_map(<lambda>).memoize()"
    assert repr(plus_one(step=Trampoline.delay(int))) == "plus_one(step=Trampoline.delay(int))"
    assert repr(Trampoline.traverse([1], done)) == "Trampoline.traverse((1,), done)"
    assert repr(Trampoline.fail(KeyError(1))) == "Trampoline.fail(KeyError(1))"
