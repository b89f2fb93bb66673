"""Generator notation."""

import functools
import gc
import inspect
import weakref
from contextlib import contextmanager

import pytest

from tco import Trampoline, trampolined

done = Trampoline.done


def test_the_body_waits_for_run_and_starts_afresh_each_time():
    started = []

    @trampolined
    def generator(a, *, b=2):
        started.append(a)
        return (yield done(a)) + b

    @trampolined
    def plain(a):
        started.append(a)
        return a

    steps = generator(1, b=5), plain(2)
    assert started == []
    assert [step.run() for step in steps * 2] == [6, 2, 6, 2]
    assert started == [1, 2, 1, 2]


def test_a_yield_inside_a_handler_is_no_tail_step():
    events = []

    @contextmanager
    def opened(n):
        yield
        events.append(n)

    @trampolined
    def descend(n):
        if n == 0:
            raise KeyError
        if n == 1:
            return (yield descend(0))
        if n == 2:
            try:
                return (yield descend(1))
            except KeyError:
                return "caught"
        with opened(n):
            events.append(-n)
            return (yield descend(n - 1))

    assert descend(4).run() == "caught"
    assert events == [-4, -3, 3, 4]


def test_a_returned_step_runs_after_the_generator_s_handlers_are_left():
    @trampolined
    def body():
        try:
            return Trampoline.fail(KeyError())
        except KeyError:
            yield done(None)

    with pytest.raises(KeyError):
        body().run()


@pytest.mark.parametrize("levels", range(4))
def test_dropping_a_tail_caller_does_not_change_a_value_that_is_a_step(levels):
    @trampolined
    def dropped(n, step):
        return (yield dropped(n - 1, step) if n else step)

    @trampolined
    def kept(n, step):
        value = yield kept(n - 1, step) if n else step
        return value

    nested = functools.reduce(lambda step, _: done(step), range(6), "core")
    assert repr(dropped(levels, nested).run()) == repr(kept(levels, nested).run())


def test_a_plain_generator_may_be_yielded_or_delegated_to():
    def depth(n):
        return 0 if n == 0 else 1 + (yield depth(n - 1))

    @trampolined
    def body():
        try:
            yield Trampoline.fail(KeyError())
        except KeyError:
            return (yield depth(5000)) + (yield from depth(2))

    assert body().run() == 5002


def test_a_bad_yield_is_a_type_error_at_that_yield():
    @trampolined
    def culprit():
        try:
            yield 5
        except TypeError as error:
            return str(error)

    @trampolined
    def outer():
        return [(yield culprit())]

    assert outer().run()[0].endswith("culprit must yield a Trampoline or a generator, not 5")


def test_wrong_arguments_fail_in_the_caller():
    @trampolined
    def takes_one(a):
        yield done(a)

    @trampolined
    def caller():
        try:
            yield takes_one()
        except TypeError:
            return "caught"

    assert caller().run() == "caught"


def test_methods_in_either_decorator_order():
    class Walker:
        @trampolined
        def instance(self, n):
            return self, (yield done(n))

        @trampolined
        @classmethod
        def below(cls, n):
            return cls, (yield done(n))

        @staticmethod
        @trampolined
        def above(n):
            return None, (yield done(n))

    walker = Walker()
    steps = walker.instance(1), walker.below(2), walker.above(3)
    assert [step.run() for step in steps] == [(walker, 1), (Walker, 2), (None, 3)]


def test_other_wrappers_of_a_generator_function():
    def add(a, b):
        return a + (yield done(b))

    @functools.wraps(add)
    def logged(*args):
        return add(*args)

    for function in logged, trampolined(add), functools.partial(add):
        assert trampolined(function)(1, 2).run() == 3


def test_a_generator_that_a_plain_function_returns_is_its_value():
    assert list(trampolined(lambda: (n for n in range(3)))().run()) == [0, 1, 2]


def test_the_signature_and_docstring_stay():
    @trampolined
    def body(a, b=1):
        """Words."""
        yield done(a)

    assert (body.__name__, body.__doc__, str(inspect.signature(body))) == ("body", "Words.", "(a, b=1)")


def test_an_async_function_is_refused():
    async def body():
        pass

    with pytest.raises(TypeError, match="async function body"):
        trampolined(body)


def test_decorated_code_is_not_kept_alive():
    namespace = {}
    exec("def body(step):\n    return (yield step)", namespace)
    assert trampolined(namespace["body"])(done(1)).run() == 1
    code = weakref.ref(namespace.pop("body").__code__)
    gc.collect()
    assert code() is None
