"""A function that reads its own frame finds there just what it would without `@tco`."""

import asyncio
import builtins
import gc
import sys
import weakref

import pytest

from tco import explain, tco

DEEP = 5_000


def by_locals(n, seen):
    if n % 2:
        odd = n
    seen.append(locals())
    return by_locals(n - 1, seen) if n else None


def in_arguments(n, seen, last=None):
    seen.append(last)
    return n and in_arguments(n - 1, seen, last=(dir(), dict(vars())))


def by_eval_as_the_tail_call(n, seen):
    return by_eval_as_the_tail_call(n - 1, seen) if n else eval("sorted(locals())")


def by_exec(n, seen):
    seen.append(dir())
    exec(f"extra{n} = 1")
    if n:
        by_exec(n - 1, seen)
    else:
        return "dropped"


def by_frame(n, seen):
    seen.append(list(sys._getframe().f_locals))
    return by_frame(*[n - 1], **{"seen": seen}) if n else builtins.dir()


def within_loops(n, seen):
    for i in range(3):
        while i and n:
            seen.append(list(locals()))
            return within_loops(n - 1, seen)
    return dir()


def with_cells(n, seen, other=0):
    local = n
    seen.append((list(locals()), (lambda: (n, seen, local))()[0]))
    return n and with_cells(n - 1, seen)


@pytest.mark.parametrize(
    "function", [by_locals, in_arguments, by_eval_as_the_tail_call, by_exec, by_frame, within_loops, with_cells]
)
def test_it_sees_the_same_variables(function):
    def observed(function):
        seen = []
        return repr((function(4, seen), seen))

    decorated = tco(function, backend="ast")
    assert observed(decorated) == observed(function)
    assert decorated(DEEP, []) == function(4, [])


def test_no_parameters():
    counts = iter(range(DEEP, -1, -1))

    @tco(backend="ast")
    def go():
        return go() if next(counts) else dir()

    assert go() == ["counts", "go"]


def test_super_and_private_names():
    class Base:
        def go(self, n):
            return n

    class Derived(Base):
        @tco(backend="ast")
        def go(self, n):
            __own = n
            return self.go(n - 1) if n else super().go(dir())

    assert Derived().go(DEEP) == ["_Derived__own", "__class__", "n", "self"]


def test_generators_and_coroutines():
    @tco(backend="ast")
    def names(n):
        yield tuple(dir())
        if n:
            yield from names(n - 1)

    @tco(backend="ast")
    async def last(n):
        return await (last(n - 1) if n else asyncio.sleep(0, dir()))

    assert list(names(DEEP)) == [("n", "names")] * (DEEP + 1)
    assert asyncio.run(last(DEEP)) == ["last", "n"]


def test_a_suspended_generator_is_collected():
    class Owner:
        @tco(backend="ast")
        def items(self, n):
            yield dir()
            yield from self.items(n - 1)

    owner = Owner()
    owner.generator = owner.items(3)
    next(owner.generator), next(owner.generator)
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_a_wrong_call_raises_what_python_raises():
    def go(n, rest):
        return go(n - 1, *rest) if locals() else None

    for rest in 1, (1, 2):
        with pytest.raises(TypeError) as expected:
            go(1, rest)
        with pytest.raises(TypeError) as caught:
            tco(go, backend="ast")(1, rest)
        assert str(caught.value) == str(expected.value)


def test_a_function_that_only_shares_a_readers_name_still_jumps():
    @tco(backend="ast")
    def go(n, dir):
        return go(n - 1, dir) if n else (dir, vars(int))

    assert explain(go).calls[0].runs == "jump"
