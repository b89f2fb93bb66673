"""Random descriptions obey the monad laws, and mean what a naive recursive interpreter says."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tco import Trampoline, trampolined

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
ERRORS = [ValueError, KeyError, KeyboardInterrupt, StopIteration]

numbers = st.integers(0, 9)
UNARY = ["map", "defer", "memoize", "twice", "tail_yield", "tail_return"]
BINARY = ["flat_map", "recover", "traverse", "sum", "plain_generator", "except", "finally"]
trees = st.recursive(
    st.tuples(st.sampled_from(["done", "delay"]), numbers)
    | st.tuples(st.sampled_from(["fail", "raise"]), st.sampled_from(ERRORS)),
    lambda tree: st.tuples(st.sampled_from(UNARY), tree) | st.tuples(st.sampled_from(BINARY), tree, tree),
    max_leaves=12,
)


def noted(log, value):
    log.append(value)
    return value


def throw(error):
    raise error


def build(tree, log):
    """The Trampoline that a tree stands for."""
    kind, first, *_ = tree
    if kind == "done":
        return Trampoline.done(first)
    if kind == "delay":
        return Trampoline.delay(lambda: noted(log, first))
    if kind == "fail":
        return Trampoline.fail(first())
    if kind == "raise":
        return Trampoline.delay(lambda: throw(first()))
    a, b = build(first, log), build(tree[-1], log)

    def add():
        return (yield a) + (yield b)

    def catching():
        try:
            return (yield a)
        except (ValueError, KeyboardInterrupt):
            return b

    def cleaning():
        try:
            return (yield a)
        finally:
            noted(log, (yield b))

    @trampolined
    def tail_yield(step):
        return (yield step)

    @trampolined
    def tail_return(step):
        yield Trampoline.done(None)
        return step

    return {
        "map": a.map(lambda x: noted(log, x + 1)),
        "defer": Trampoline.defer(lambda: a),
        "memoize": Trampoline.traverse([a.memoize()] * 2, lambda step: step).map(sum),
        "twice": a.flat_map(lambda _: a),
        "tail_yield": tail_yield(tail_yield(a)),
        "tail_return": tail_return(a),
        "flat_map": a.flat_map(lambda x: b.map(lambda y: x * 3 + y)),
        "recover": a.recover(lambda error: noted(log, type(error)) and b),
        "traverse": Trampoline.traverse([a, b], lambda step: step).map(sum),
        "sum": trampolined(add)(),
        "plain_generator": tail_yield(add()),
        "except": trampolined(catching)(),
        "finally": trampolined(cleaning)(),
    }[kind]


def naive(tree, log):
    """What a tree means, by plain recursion."""
    kind, first, *_ = tree

    def a():
        return naive(first, log)

    def b():
        return naive(tree[-1], log)

    def in_generator(function):
        try:
            return function()
        except StopIteration as error:
            raise RuntimeError from error

    def catch(errors, handler):
        try:
            return a()
        except errors as error:
            caught = error
        return handler(caught)

    def cleaning():
        try:
            return a()
        finally:
            noted(log, b())

    def catching():
        failed = object()
        value = in_generator(lambda: catch((ValueError, KeyboardInterrupt), lambda _: failed))
        return b() if value is failed else value

    return {
        "done": lambda: first,
        "delay": lambda: noted(log, first),
        "fail": lambda: throw(first()),
        "raise": lambda: throw(first()),
        "map": lambda: noted(log, a() + 1),
        "defer": a,
        "memoize": lambda: a() * 2,
        "twice": lambda: (a(), a())[1],
        "tail_yield": lambda: in_generator(a),
        "tail_return": a,
        "flat_map": lambda: a() * 3 + b(),
        "recover": lambda: catch(Exception, lambda error: noted(log, type(error)) and b()),
        "traverse": lambda: a() + b(),
        "sum": lambda: in_generator(lambda: a() + b()),
        "plain_generator": lambda: in_generator(lambda: a() + b()),
        "except": catching,
        "finally": lambda: in_generator(cleaning),
    }[kind]()


def outcome(run):
    log = []
    try:
        return "value", run(log), log
    except BaseException as error:
        return "error", type(error), log


def same(left, right):
    return outcome(lambda log: left(log).run()) == outcome(lambda log: right(log).run())


def arrow(tree, log):
    return lambda x: build(tree, log).map(lambda y: noted(log, x * 7 + y))


def holds_state(tree):
    """A memoised step or a generator object acts differently in its second run, which `naive` doesn't model."""
    return tree[0] in ("memoize", "plain_generator") or any(holds_state(t) for t in tree[1:] if isinstance(t, tuple))


def repeats_state(tree):
    below = [part for part in tree[1:] if isinstance(part, tuple)]
    return (tree[0] == "twice" and holds_state(tree)) or any(map(repeats_state, below))


@settings(seeded, max_examples=500)
@given(trees.filter(lambda tree: not repeats_state(tree)))
def test_a_description_means_what_plain_recursion_does(tree):
    assert outcome(lambda log: build(tree, log).run()) == outcome(lambda log: naive(tree, log))


@seeded
@given(trees.filter(lambda tree: not holds_state(tree)))
def test_building_has_no_effect_and_a_second_run_repeats_the_first(tree):
    log = []
    step = build(tree, log)
    assert log == []
    first, effects = outcome(lambda _: step.run()), log.copy()
    assert (outcome(lambda _: step.run()), log) == (first, effects * 2)


@seeded
@given(numbers, trees)
def test_left_identity(x, f):
    assert same(lambda log: Trampoline.done(x).flat_map(arrow(f, log)), lambda log: arrow(f, log)(x))


@seeded
@given(trees)
def test_right_identity(m):
    assert same(lambda log: build(m, log).flat_map(Trampoline.done), lambda log: build(m, log))


@seeded
@given(trees, trees, trees)
def test_associativity(m, f, g):
    assert same(
        lambda log: build(m, log).flat_map(arrow(f, log)).flat_map(arrow(g, log)),
        lambda log: build(m, log).flat_map(lambda x: arrow(f, log)(x).flat_map(arrow(g, log))),
    )


@seeded
@given(trees)
def test_map_is_flat_map_and_done(m):
    assert same(
        lambda log: build(m, log).map(str), lambda log: build(m, log).flat_map(lambda x: Trampoline.done(str(x)))
    )
