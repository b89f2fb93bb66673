"""Errors, Ctrl-C and misuse."""

import signal
import sys
import traceback

import pytest
from support import on_alarm

from tco import Trampoline, trampolined

done, fail = Trampoline.done, Trampoline.fail


def throw(error):
    raise error


def error_of(step):
    with pytest.raises(BaseException) as caught:
        step.run()
    return caught.value


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit, GeneratorExit])
def test_recover_handles_exception_alone(kind):
    error = kind()
    assert error_of(Trampoline.delay(lambda: throw(error)).recover(done)) is error
    assert error_of(fail(error).recover(done)) is error


def test_recover_does_not_cover_later_steps():
    assert type(error_of(done(0).recover(done).map(lambda n: 1 / n))) is ZeroDivisionError


def test_stop_iteration_is_an_error_and_no_result():
    stop = Trampoline.delay(lambda: next(iter(())))
    for step in stop, stop.map(str), stop.memoize(), Trampoline.traverse([1], lambda _: stop):
        assert type(error_of(step)) is StopIteration


def test_a_failure_that_runs_again_does_not_grow_its_traceback():
    step = fail(KeyError()).map(str)
    assert len({len(traceback.extract_tb(error_of(step).__traceback__)) for _ in range(3)}) == 1


def test_a_traceback_through_generators_reads_like_recursion():
    @trampolined
    def descend(n):
        return 1 + (yield descend(n - 1)) if n else 1 / 0

    assert [entry.name for entry in traceback.extract_tb(error_of(descend(3)).__traceback__)][-4:] == ["descend"] * 4


def test_an_error_in_a_handler_keeps_its_context_even_when_run_in_an_except_block():
    first = KeyError()
    step = fail(first).recover(lambda _: throw(ValueError()))
    assert error_of(step).__context__ is first
    try:
        raise OSError
    except OSError:
        assert error_of(step).__context__ is first


def test_raising_an_earlier_error_again_makes_no_cycle_of_contexts():
    first = KeyError()
    step = fail(first).recover(lambda _: throw(ValueError())).recover(lambda error: throw(error.__context__))
    assert error_of(step) is first
    assert first.__context__ is None


def test_the_interpreter_s_own_exceptions_stay_hidden():
    @trampolined
    def outer():
        yield inner()
        yield fail(KeyError()).recover(done)
        return sys.exception(), (yield Trampoline.delay(sys.exception))

    def inner():
        return (yield done(1))

    assert outer().run() == (None, None)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("busy", [done(0).map(str), fail(KeyError()).map(str).recover(done), done(0).memoize()])
def test_ctrl_c_at_any_moment_runs_every_finally_in_order(busy):
    @trampolined
    def descend(n, delay, left):
        try:
            if n:
                yield descend(n - 1, delay, left).recover(done)
            signal.setitimer(signal.ITIMER_REAL, delay)
            while True:
                yield busy
        finally:
            left.append((yield done(n)))

    with on_alarm():
        for attempt in range(200):
            left = []
            assert type(error_of(descend(3, 0.0002 + attempt * 1e-6, left))) is KeyboardInterrupt
            assert left == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        (done(1).flat_map(str), "flat_map's function str must return a Trampoline, not '1'.*use map"),
        (done(1).map(abs).flat_map(str), "use map"),
        (done(1).flat_map(lambda n: (done(n) for _ in "ab")), "use map"),
        (Trampoline.defer(int), "defer's function int .*use delay"),
        (fail(KeyError()).recover(str), "recover's function str .*use Trampoline.done"),
        (Trampoline.traverse([1], str), "traverse's function .*use Trampoline.done"),
    ],
)
def test_a_plain_value_in_place_of_a_step_gets_advice(step, advice):
    with pytest.raises(TypeError, match=advice):
        step.run()


@pytest.mark.parametrize(
    "make",
    [Trampoline.delay, Trampoline.defer, done(1).map, done(1).flat_map, done(1).recover, trampolined],
)
def test_a_step_in_place_of_a_function_is_refused_at_once(make):
    with pytest.raises(TypeError, match=r"takes a function, not Trampoline.done\(2\)"):
        make(done(2))


def test_other_misuse_is_refused_at_once():
    with pytest.raises(TypeError, match="exception instance"):
        fail("oops")
    with pytest.raises(TypeError, match=r"Trampoline\.done"):
        Trampoline(1)
    with pytest.raises(TypeError, match="traverse takes a function"):
        Trampoline.traverse(done, [1])
    with pytest.raises(AttributeError):
        done(1).value = 2
