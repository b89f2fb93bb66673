"""On a segment, a program sees what it would have seen without one."""

import contextvars
import dataclasses
import gc
import signal
import sys
import threading
import weakref
from pathlib import Path

import greenlet
import pytest
from support import DEEP, Token, collector_off, python

from tco import stacksafe
from tco.deep.stack import loans

TESTS = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def short_stack(monkeypatch):
    """Each loan moves to a segment."""
    monkeypatch.setattr(loans, "is_short", lambda room, needed: True)


@stacksafe
def descend(n, bottom):
    return next(map(descend, [n - 1], [bottom])) if n else bottom()


@stacksafe
def descend_in_python(n, bottom, other=lambda *given: descend_in_python(*given)):
    return other(n - 1, bottom) if n else bottom()


def in_a_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def test_the_thread_and_its_locks():
    lock, local = threading.RLock(), threading.local()
    local.value = 1
    with lock:
        seen = descend(DEEP, lambda: (threading.get_ident(), local.value, lock.acquire(blocking=False)))
    assert seen == (threading.get_ident(), 1, True)


def test_context_variables_in_both_directions():
    variable = contextvars.ContextVar("variable")

    def main():
        token = descend(DEEP, lambda: variable.set("below"))
        seen = [variable.get()]
        variable.reset(token)
        variable.set("above")
        return [*seen, descend(DEEP, variable.get)]

    assert in_a_thread(main) == contextvars.Context().run(main) == ["below", "above"]


def test_the_exception_being_handled():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        pass

    def fail():
        try:
            raise KeyError
        except KeyError:
            raise ValueError  # noqa: B904

    try:
        raise Frozen
    except Frozen as handled:
        traceback = handled.__traceback__
        assert descend(DEEP, sys.exc_info) == (Frozen, handled, traceback)
        with pytest.raises(ValueError) as caught:
            descend(DEEP, fail)
        assert type(caught.value.__context__) is KeyError and caught.value.__context__.__context__ is handled
        assert (handled.__traceback__, handled.__context__) == (traceback, None)
    assert descend(DEEP, sys.exception) is None


@pytest.mark.parametrize("kind", [StopIteration, GeneratorExit, KeyboardInterrupt, SystemExit, greenlet.GreenletExit])
def test_any_exception_passes_untouched(kind):
    error = kind(1)

    def fail():
        raise error

    with pytest.raises(kind) as caught:
        descend_in_python(DEEP, fail)
    assert caught.value is error
    assert (error.__context__, vars(error)) == (None, {})


@pytest.mark.parametrize("value", [(), (1,), {}, None, greenlet.GreenletExit()])
def test_any_result_passes_untouched(value):
    assert descend(DEEP, lambda: value) is value


def test_arguments_and_results_are_released_on_time(each_tier):
    @stacksafe
    def drop(token, *, kept):
        watch = weakref.ref(token)
        del token
        return watch() is None, (lambda: kept)()

    with collector_off():
        dropped, kept = drop(Token(), kept=Token())
        watch = weakref.ref(kept)
        del kept
        assert dropped and watch() is None


def test_a_function_sees_only_its_own_variables(each_tier):
    @stacksafe
    def look(a, b=2):
        c = 3
        return locals()

    assert look(1) == {"a": 1, "b": 2, "c": 3}


def test_a_tracer_sees_the_same_lines():
    def lines(decorate):
        @decorate
        def go(n):
            """A docstring."""

            while n > 40:
                n -= 1
            return n and 1 + go(n - 1)

        def trace(frame, event, _):
            if frame.f_code.co_name == "go":
                seen.append((event, frame.f_lineno))
                return trace

        seen, earlier = [], sys.gettrace()
        sys.settrace(trace)
        try:
            go(42)
        finally:
            sys.settrace(earlier)
        return seen

    assert lines(stacksafe) == lines(lambda plain: plain)


@pytest.mark.parametrize("way_out", [lambda main: main, lambda _: greenlet.getcurrent().parent])
def test_inside_the_users_greenlets(way_out):
    main = greenlet.getcurrent()

    def bottom():
        sent = way_out(main).switch(greenlet.getcurrent().name)
        try:
            way_out(main).switch(sent)
        except KeyError:
            return descend(DEEP, lambda: "caught")

    workers = [greenlet.greenlet(descend) for _ in range(2)]
    workers[0].name, workers[1].name = "first", "second"
    assert [worker.switch(DEEP, bottom) for worker in workers] == ["first", "second"]
    assert [worker.switch((1,)) for worker in workers] == [(1,), (1,)]
    assert [worker.throw(KeyError) for worker in workers] == ["caught", "caught"]
    assert all(worker.dead for worker in workers)


def test_a_greenlet_that_was_made_higher_up_returns_to_the_bottom():
    child = greenlet.greenlet(lambda: "from the child")
    assert descend(DEEP, lambda: child.switch() + "!") == "from the child!"


def test_a_finaliser_that_recurs_while_the_collector_runs_deep():
    results = []

    class Garbage:
        def __del__(self):
            self.others.clear()
            results.append(descend(DEEP, lambda: len([self.others, *neighbours.pop()])))

    def collect():
        for _ in range(3):
            garbage = Garbage()
            garbage.cycle, garbage.others = garbage, [[] for _ in range(100)]
            neighbours.append([[], []])
        del garbage
        gc.collect()

    neighbours = []
    descend(DEEP, collect)
    assert results == [3, 3, 3]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_an_interrupt_at_any_moment():
    script = """
import gc, random, signal, tco
from greenlet import getcurrent
from support import room
from tiers import forced

@tco.stacksafe
def go(n):
    return n and 1 + sum(map(go, [n - 1]))

signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)
main = getcurrent()
go(40_000)
gc.disable()
before = room()
with forced("segments"):
    for _ in range(1000):
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 5e-4))
            assert set(map(go, [3] * 10_000)) == {3}
            print("lost")
        except KeyboardInterrupt:
            assert getcurrent() is main
print(go(2000), gc.callbacks, room() - before)
"""
    result = python("-c", script, cwd=TESTS)
    assert (result.stdout, result.stderr) == ("2000 [] 0\n", "")


def test_a_deep_call_that_interrupts_the_import_of_greenlet():
    script = """
import sys, tco

@tco.stacksafe
def go(n):
    return n and 1 + sum(map(go, [n - 1]))

class Interrupter:
    def find_spec(self, name, *_):
        if name == "greenlet":
            print(go(400))

sys.meta_path.insert(0, Interrupter())
print(go(40_000))
"""
    result = python("-c", script)
    assert (result.stdout, result.stderr) == ("400\n40000\n", "")


def test_an_interrupt_while_the_collector_runs_on_a_segment():
    script = """
import _thread, functools, gc, tco
from tiers import forced

@tco.stacksafe
def collect():
    gc.callbacks.insert(0, interrupt)
    try:
        gc.collect()
    except KeyboardInterrupt:
        print("interrupted")
    gc.callbacks.remove(interrupt)

class Interrupter:
    start = property(functools.partial(next, map(_thread.interrupt_main, [2])))

interrupt = functools.partial(getattr, Interrupter())
gc.disable()
with forced("segments"):
    collect()
"""
    result = python("-c", script, cwd=TESTS)
    assert (result.stdout, result.stderr) == ("interrupted\n", "")
