"""What is eliminated depends on the object that a call reaches, never on its name."""

import enum
import functools
import gc
import typing
from unittest import mock

import pytest
from support import DEEP, stack_depth

from tco import tco

BOUNCE = """
from tco import tco

@tco
def countdown(n, total):
    return total if n == 0 else bounce_one(n - 1, total + 1)

def bounce_one(n, total, step=1):
    return bounce_two(total=total + step, n=n)

def bounce_two(*, n, total):
    return countdown(n, total + 1)
"""


def test_one_decorator_covers_a_cycle_and_leaves_the_partners_unchanged(load):
    module = load(BOUNCE)
    code = module.bounce_one.__code__
    assert (module.countdown(DEEP, 0), module.bounce_one(DEEP, 0)) == (3 * DEEP, 3 * DEEP + 2)
    assert module.bounce_one.__code__ is code


def test_a_patched_partner_is_called(load):
    module = load(BOUNCE)
    module.countdown(3, 0)
    with mock.patch.object(module, "bounce_two", return_value="patched") as patched:
        assert module.countdown(3, 0) == "patched"
    patched.assert_called_once_with(n=2, total=2)
    assert module.countdown(DEEP, 0) == 3 * DEEP


def test_a_partner_whose_code_is_replaced_runs_the_new_code(load):
    module = load(BOUNCE)
    module.countdown(3, 0)
    module.bounce_two.__code__ = (lambda *, n, total: "replaced").__code__
    assert module.countdown(3, 0) == "replaced"


def test_a_cycle_across_modules(load):
    source = "from tco import tco\nimport {0}\n@tco\ndef go(n): return {0}.go(n - 1) if n else __name__\n"
    load("", "pong")
    ping = load(source.format("pong"), "ping")
    load(source.format("ping"), "pong")
    assert (ping.go(2 * DEEP), ping.go(2 * DEEP + 1)) == ("ping", "pong")


def test_a_running_loop_moves_into_reloaded_code_however_often(load):
    source = """
        from tco import tco

        @tco
        def loop(state, mailbox):
            return handle(state, next(mailbox, None), mailbox)

        def handle(state, message, mailbox):
            return state if message is None else loop(state + {}, mailbox)
    """
    depths = []

    def mailbox():
        for version in range(1, 40):
            load(source.format(version))
            yield from range(10)
            depths.append(stack_depth())

    # `handle` is looked up before the message is taken, so each version gives its first message to the one before.
    assert load(source.format(0)).loop(0, mailbox()) == 10 * sum(range(40)) - 39
    assert max(depths) < stack_depth() + 60


def test_an_outer_decorator_sees_every_call():
    @functools.cache
    @tco
    def go(n):
        return 0 if n == 0 else go(n - 1)

    go(20)
    assert go.cache_info().misses == 21


def test_the_original_counts_as_the_function_itself():
    def go(n):
        return "end" if n == 0 else go(n - 1)

    assert tco(go)(DEEP) == "end"


def test_two_closures_of_one_code_keep_their_own_variables():
    def make(name, others):
        @tco
        def go(n):
            return name if n == 0 else others[n % 2](n - 1)

        return go

    functions = []
    functions += make("even", functions), make("odd", functions)
    assert functions[0](2 * DEEP) == "odd"


def test_one_code_in_two_modules_keeps_their_own_globals(load):
    source = "from tco import tco\nNAME = {!r}\n@tco\ndef wrap(k): return lambda names: k(NAME + names[:3])\n"
    first = load(source.format("a")).wrap
    second = type(first)(first.__code__, {"NAME": "b"}, closure=first.__closure__)
    k = str
    for _ in range(DEEP):
        k = first(second(k))
    assert k("") == "baba"


def test_continuations_of_several_kinds():
    @tco
    def fibonacci(n, k):
        return k(n) if n < 2 else fibonacci(n - 1, lambda a: fibonacci(n - 2, lambda b: k(a + b)))

    assert fibonacci(17, str) == "1597"


def test_a_continuation_with_the_wrong_signature():
    @tco
    def go(n, k):
        return k(0) if n == 0 else go(n - 1, (lambda a, b: k(a)) if n == 5 else (lambda a, b=0: k(a + b)))

    assert go(4, str) == "0"
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'b'"):
        go(DEEP, str)


def test_an_inner_loop_that_is_made_at_each_call():
    @tco
    def total(limit):
        def go(n, acc):
            return acc if n > limit else go(n + 1, acc + n)

        return go(0, 0)

    assert [total(3), total(DEEP), total(4)] == [6, DEEP * (DEEP + 1) // 2, 10]


def test_one_site_meets_every_kind_of_callee():
    class Strange:
        __hash__ = None

        def __getattr__(self, name):
            raise AssertionError(name)

        def __call__(self, n, *_):
            return "strange"

    def generator(n, *_):
        yield n

    @tco
    def go(n, callee):
        return (go if n else callee)(n and n - 1, callee)

    for _ in range(2):
        assert go(DEEP, Strange()) == "strange"
        assert go(DEEP, Strange().__call__) == "strange"
        assert go(DEEP, slice) == slice(0, slice)
        assert list(go(DEEP, tco(generator))) == [0]
        with pytest.raises(TypeError, match="'NoneType' object is not callable"):
            go(DEEP, None)
        gc.collect()


def test_methods_in_either_decorator_order():
    class Counter:
        @tco
        def plain(self, n):
            return self.plain(n - 1) if n else self

        @classmethod
        @tco
        def inner_class(cls, n):
            return cls.outer_class(n - 1) if n else cls

        @tco
        @classmethod
        def outer_class(cls, n):
            return cls.inner_class(n)

        @staticmethod
        @tco
        def inner_static(n):
            return Counter.outer_static(n - 1) if n else "end"

        @tco
        @staticmethod
        def outer_static(n):
            return Counter().inner_static(n)

    counter = Counter()
    assert (counter.plain(DEEP), counter.inner_class(DEEP), counter.inner_static(DEEP)) == (counter, Counter, "end")


def test_a_method_call_honours_overrides_and_instance_attributes():
    class Link:
        def __init__(self, rest):
            self.rest = rest

        @tco
        def last(self):
            return self.rest.last() if self.rest else "end"

    class Stop(Link):
        def last(self):
            return "overridden"

    def after_many(link):
        return functools.reduce(lambda rest, _: Link(rest), range(DEEP), link).last()

    shadowed, unbound, redirected = Link(None), Link(None), Link(None)
    shadowed.last, unbound.last, redirected.last = lambda: "shadowed", Link.last, Stop(None).last
    assert [*map(after_many, [Stop(None), shadowed, redirected])] == ["overridden", "shadowed", "overridden"]
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'self'"):
        after_many(unbound)


def test_a_method_site_that_was_ordinary_still_eliminates():
    class Stop:
        def visit(self, n, nodes):
            return "stop"

    class Node:
        @tco
        def visit(self, n, nodes):
            return walk(n - 1, nodes)

    @tco
    def walk(n, nodes):
        return nodes[n > 0].visit(n, nodes)

    assert [walk(n, [Stop(), Node()]) for n in (0, 0, DEEP, 0, DEEP)] == ["stop"] * 5


def test_a_class_with_super_private_names_and_properties():
    class Base:
        def idle(self, n):
            return "base"

    @tco
    class Door(Base):
        def __shut(self, n):
            return self.idle(n - 1)

        def idle(self, n):
            return self.__shut(n) if n else super().idle(n)

        @property
        def state(self):
            return self.idle(DEEP)

    assert Door().state == "base"


def test_a_method_of_none():
    @tco
    class Link:
        def __init__(self, rest):
            self.rest = rest

        def __repr__(self):
            return self.rest.__repr__()

    @tco
    def show(value):
        return value.__format__("")

    assert repr(Link(Link(None))) == "None"
    assert [*map(show, [1, 2, 3, None, "a"])] == ["1", "2", "3", "None", "a"]


def test_a_class_keeps_what_others_compare_by_identity():
    @tco
    class Base(enum.Enum):
        def first(self):
            return self.name

        second = first

        @typing.final
        @classmethod
        def marked(cls):
            return cls

    class Colour(Base):
        RED = 1

    assert (Colour.RED.second(), Base.first) == ("RED", Base.second)
    assert vars(Base)["marked"].__final__


def test_a_cycle_that_no_name_shows_is_found_after_many_shallow_calls(load):
    handlers = "".join(f"def handler{number}(step, n): return step(n - 1)\n" for number in range(150))
    module = load(
        f"from tco import tco\n{handlers}"
        "HANDLERS = [value for name, value in [*globals().items()] if 'handler' in name]\n"
        "import random\nchoose = random.Random(1).choice\n"
        "@tco\ndef step(n): return choose(HANDLERS)(step, n) if n else 'end'\n"
    )
    for _ in range(DEEP):
        module.step(1)
    assert module.step(DEEP) == "end"


def test_a_helper_that_is_rebound_into_a_cycle(load):
    module = load(
        """
        from tco import tco

        @tco
        def go(n): return helper(n)
        def helper(n): return last(n)
        def last(n): return "first"
        def again(n): return go(n - 1) if n else "second"
        """
    )
    assert {module.go(1) for _ in range(100)} == {"first"}
    module.last = module.again
    assert module.go(DEEP) == "second"


def test_partners_that_are_made_at_each_call_have_their_own_variables():
    @tco
    def parity(n, yes, no):
        def even(n):
            return odd(n - 1) if n else yes

        def odd(n):
            return even(n - 1) if n else no

        return even(n)

    assert [parity(DEEP + n, n, -n) for n in range(4)] == [0, -1, 2, -3]


def test_a_trampolined_callee_gets_its_current_defaults(load):
    module = load("from tco import tco\n@tco\ndef go(n, a=1, b=2): return [go][0](n - 1) if n else (a, b)")
    assert module.go(DEEP) == (1, 2)
    module.go.__defaults__ = (3, 4)
    assert module.go(DEEP) == (3, 4)
    module.go.__defaults__ = (4,)
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'a'"):
        module.go(DEEP, 0)
