"""An eliminated call starts as a real one would."""

import contextlib
import inspect
import signal
import sys
import threading
import warnings
import weakref

import pytest
from support import DEEP, Token, collector_off, finish, on_alarm, stack_depth

from tco import tco


def test_fresh_cells():
    @tco
    def go(n, thunks):
        if n == 0:
            return thunks
        double = 2 * n
        thunks.append(lambda: (n, double))
        return go(n - 1, thunks)

    assert [thunk() for thunk in go(DEEP, [])[-2:]] == [(2, 4), (1, 2)]


def test_unbound_locals():
    @tco
    def go(n):
        if n:
            stale = n
            return go(n - 1)
        return stale

    with pytest.raises(UnboundLocalError):
        go(DEEP)


def test_a_partner_does_not_see_a_local_of_the_same_name():
    @tco
    def ping(n):
        stale = n
        return pong(stale - 1)

    def pong(n):
        if n > 0:
            return ping(n)
        if n < 0:
            stale = 0
        return stale

    with pytest.raises(UnboundLocalError):
        ping(DEEP)


def test_a_deleted_parameter_is_not_passed_on():
    @tco
    def go(n, kept):
        if n == 1:
            del kept
        return go(n - 1, kept) if n else kept

    with pytest.raises(UnboundLocalError):
        go(DEEP, 0)


def test_swapped_arguments_are_owned():
    @tco
    def go(n, a, b):
        return a + b if n == 0 else go(n - 1, b, a)

    assert go(2 * DEEP + 1, list("p"), list("q")) == ["q", "p"]


def test_the_callee_is_evaluated_before_the_arguments():
    def rebind(n):
        nonlocal go
        go = str
        return n

    @tco
    def go(n):
        if n == 0:
            return "end"
        return go(rebind(0) if n == 1 else n - 1)

    assert go(DEEP) == "end"


def test_a_failing_argument_leaves_the_parameters_as_they_were():
    seen = []

    @tco
    def go(n, other):
        seen.append(lambda: n)
        return go(n - 1, 1 / n)

    with pytest.raises(ZeroDivisionError):
        go(DEEP, 0)
    assert seen[-1]() == 0


def test_an_ordinary_callee_finds_its_caller_whole():
    def look(token):
        frame = sys._getframe(1)
        return frame.f_code.co_name, inspect.getframeinfo(frame).code_context[0].strip(), token() is not None

    @tco
    def ping(n):
        return pong(n - 1)

    def pong(n):
        if n:
            return ping(n)
        token = Token()
        return look(weakref.ref(token))

    assert [ping(DEEP), ping(DEEP)] == [("pong", "return look(weakref.ref(token))", True)] * 2


def test_it_is_re_entrant():
    @tco
    def total(n, acc, inner):
        return acc if n == 0 else step(n, acc + (total(inner, 0, 0) if inner else 1), inner)

    def step(n, acc, inner):
        return total(n - 1, acc, inner)

    assert total(DEEP, 0, 3) == 3 * DEEP


def test_threads_share_nothing():
    @tco
    def total(n, k):
        return k(0) if n == 0 else total(n - 1, lambda below: k(below + n))

    start, results = threading.Barrier(6), {}

    def work(n):
        start.wait()
        results[n] = total(n, int)

    threads = [threading.Thread(target=work, args=(DEEP + extra,)) for extra in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: n * (n + 1) // 2 for n in range(DEEP, DEEP + 6)}


@pytest.mark.parametrize("shape", ["itself", "ping", "table"])
def test_ctrl_c_stops_an_endless_loop(shape):
    @tco
    def itself():
        return itself()

    @tco
    def ping():
        return pong()

    def pong():
        return ping()

    @tco
    def table(following=None):
        return (following or table)(table)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with collector_off(), pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            {"itself": itself, "ping": ping, "table": table}[shape]()
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_no_signal_is_lost_in_a_star_call():
    @tco
    def go(*rest, **options):
        return go(*rest, **options) if raised == caught else None

    def interrupt(*_):
        nonlocal raised
        raised += 1
        raise KeyboardInterrupt

    raised = caught = 0
    with on_alarm(interrupt):
        while raised == caught < 20:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.002)
                go(1, a=2)
            except KeyboardInterrupt:
                caught += 1
    assert raised == caught


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_there_are_never_more_frames_than_without_it(hops):
    def depths(decorate):
        @decorate
        def hop(levels, left):
            if left:
                return [hop][0](levels, left - 1)
            return [hop(levels - 1, hops)][0] if levels else stack_depth()

        @decorate
        async def wait(levels, left):
            if left:
                return await [wait][0](levels, left - 1)
            return [await wait(levels - 1, hops)][0] if levels else stack_depth()

        return hop(10, hops), finish(wait(10, hops))

    for decorated, plain in zip(depths(tco), depths(lambda function: function), strict=True):
        assert decorated <= plain


def test_a_warning_about_the_caller_names_the_users_file():
    @tco
    class Api:
        def new(self):
            return self.old()

        def old(self):
            warnings.warn("old", DeprecationWarning, stacklevel=2)

    with pytest.warns(DeprecationWarning) as caught:
        Api().new()
    assert [warning.filename for warning in caught] == [__file__]


def test_a_finaliser_can_read_the_frame_while_a_cell_is_replaced():
    seen = set()

    class Nosy:
        def __del__(self):
            seen.update(dict(sys._getframe(1).f_locals))

    @tco
    def go(n, captured):
        with contextlib.nullcontext(lambda: captured):
            pass
        return go(n - 1, Nosy()) if n else "end"

    assert go(5, None) == "end"
    assert seen


@pytest.mark.parametrize("unbound", ["local", "free"])
def test_a_partners_unbound_variable_has_its_own_name(unbound):
    @tco
    def ping(n, local):
        return pong(n - 1, (lambda: local) and local) if n != "never" else free

    def pong(n, local):
        return ping(n, local) if n else free

    def pang(n, local):
        del local
        return ping(n, local)  # noqa: F821

    if unbound == "local":
        pong = pang
    with pytest.raises(NameError, match=f"variable '{unbound}' "):
        ping(DEEP, 1)
    free = None


def test_a_comprehension_that_hides_a_variable_which_only_a_lambda_captures():
    def make(hidden):
        def go(n):
            if n:
                return go(n - 1)
            return callable(lambda: hidden), [1 for hidden in "ab"]

        return go

    assert tco(make(0))(DEEP) == (True, [1, 1])
