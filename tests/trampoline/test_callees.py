"""A `@trampolined` body may yield any kind of callee, and each is what it is at the time of the run."""

import functools
import pickle

import cloudpickle
import pytest
from support import DEEP, python

from tco import Trampoline, trampolined

done, fail = Trampoline.done, Trampoline.fail


def test_the_callee_is_whatever_its_name_means_now():
    calls = []

    @trampolined
    def depth(n):
        return n and 1 + (yield depth(n - 1))

    inner = depth

    @functools.wraps(inner)
    def depth(n):
        calls.append(n)
        return inner(n)

    assert (inner(3).run(), calls) == (3, [2, 1, 0])


def test_any_kind_of_callee():
    class Holder:
        @trampolined
        def method(self, n):
            return (yield done(n)) + 1

        def __call__(self, n):
            return done(n)

    @trampolined
    def body(holder, choice):
        holder.stored = holder.method
        values = [(yield holder.method(0)), (yield holder.stored(1)), (yield holder(3)), (yield Holder.method(None, 3))]
        return [*values, (yield holder.method(*[4])), (yield holder(6) if choice else holder.method(5))]

    assert body(Holder(), True).run() == body(Holder(), False).run() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("result", [None, slice(1, 2), (), iter([])])
def test_a_result_passes_every_way_out(result):
    left = []

    @trampolined
    def handler(error):
        for _ in "ab":
            try:
                yield fail(error) if error else done(0)
                return result
            except (KeyError, GeneratorExit):
                return result
            finally:
                left.append(error)

    @trampolined
    def body():
        return [(yield handler(None)), (yield handler(KeyError())), (yield handler(GeneratorExit()))]

    assert all(value is result for value in body().run())
    assert len(left) == 3


def test_a_function_that_is_pickled_by_value():
    @trampolined
    def depth(n):
        return n and 1 + (yield depth(n - 1))

    assert pickle.loads(cloudpickle.dumps(depth))(DEEP).run() == DEEP


def entries(body):
    """Each way to run `body(1)`. The first is described before the function changes."""

    @trampolined
    def yields():
        return [(yield body(1))][0]

    @trampolined
    def ends_with_it():
        return (yield body(1))

    @trampolined
    def returns_it():
        yield done(0)
        return body(1)

    return [body(1), yields(), ends_with_it(), returns_it()]


def replacement(n, step=1, *, scale=1):
    return (yield done("replaced"))


@pytest.mark.parametrize(
    ("attribute", "value", "result"),
    [("__code__", replacement.__code__, "replaced"), ("__defaults__", (5,), 6), ("__kwdefaults__", {"scale": 7}, 14)],
)
def test_a_later_change_to_the_function_is_seen(attribute, value, result):
    def body(n, step=1, *, scale=1):
        return (n + (yield done(step))) * scale

    steps = entries(trampolined(body))
    assert [step.run() for step in steps] == [2] * 4
    setattr(body, attribute, value)
    assert [step.run() for step in steps] == [result] * 4


def plain_depth(n):
    return n and 1 + (yield plain_depth(n - 1))


def test_a_description_is_pickled_with_the_function_itself():
    assert pickle.loads(pickle.dumps(trampolined(plain_depth)(DEEP))).run() == DEEP


def test_it_needs_no_other_library():
    program = """if True:
        import sys
        from tco import trampolined
        depth = trampolined(lambda n: n and 1 + (yield depth(n - 1)))
        print(depth(5000).run(), "bytecode" in sys.modules)
    """
    assert python("-c", program).stdout == "5000 False\n"
