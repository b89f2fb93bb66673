"""In a long chain of generators an item skips the levels that would only pass it on, and nothing else changes."""

import asyncio
import inspect
import itertools
import random
import sys
from contextlib import closing

import pytest
from support import DEEP, finish
from tiers import forced

from tco import stacksafe

WALKS = {
    "yield from": "yield from go(n - 1)",
    "for": "for x in go(n - 1): yield x",
    "by a variable": "below = go(n - 1)\n        for x in below:\n            yield x",
    "from a tuple": "for below in (go(n - 1),): yield from below",
    "closed by a context manager": "with closing(go(n - 1)) as below: yield from below",
    "in a handler": "try: 1 / 0\n        except ZeroDivisionError: yield from go(n - 1)",
}


def resumptions(run):
    """How many frames `run` starts or resumes."""
    count = iter(range(10**9))
    sys.setprofile(lambda frame, event, _: event == "call" and next(count))
    try:
        run()
    finally:
        sys.setprofile(None)
    return next(count)


@pytest.mark.parametrize("walk", WALKS)
def test_an_item_passes_few_levels(walk):
    namespace = {"__name__": "walk", "closing": closing}
    exec(f"def go(n):\n    if n:\n        {WALKS[walk]}\n    else:\n        yield from range(400)", namespace)
    items = stacksafe(namespace["go"])(DEEP)
    assert [next(items) for _ in range(10)] == list(range(10))
    assert resumptions(lambda: [next(items) for _ in range(100)]) < 100 * 600
    assert list(items) == list(range(110, 400))


def test_an_await_passes_few_levels_even_when_it_fails():
    @stacksafe
    async def go(n):
        if n:
            return await go(n - 1)
        caught = 0
        while True:
            try:
                return caught, await Pause()
            except KeyError:
                caught += 1

    coroutine = go(DEEP)
    coroutine.send(None)
    assert not any(coroutine.throw(KeyError) for _ in range(10))
    assert resumptions(lambda: [coroutine.throw(KeyError) for _ in range(100)]) < 100 * 600
    with pytest.raises(StopIteration) as caught:
        coroutine.send("sent")
    assert caught.value.value == (110, "sent")


def test_a_task_that_pauses_at_every_level_is_cancelled():
    log = []

    @stacksafe
    async def go(n, reached):
        try:
            await asyncio.sleep(0)
            await (go(n - 1, reached) if n else reached.set() or asyncio.sleep(60))
        finally:
            log.append(n)

    async def main():
        task = asyncio.create_task(go(3000, reached := asyncio.Event()))
        await reached.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main()) and log == list(range(3001))


LEVEL = """
def go(n):
    x = None
    try:
        log((n, (yield n), repr(sys.exception())))
        kind = KINDS[n]
        if n == 0:
            for k in range(12):
                try:
                    log(((yield k), repr(sys.exception())))
                except KeyError:
                    log("caught at the bottom")
            if kind == "raises":
                raise ValueError(n) from None
        elif kind == "for":
            for x in go(n - 1):
                yield x
        elif kind == "changes":
            for x in go(n - 1):
                yield x + 100
        elif kind == "handles":
            try:
                raise OSError(n)
            except OSError:
                log((yield from go(n - 1)))
        elif kind == "shared":
            shared.append(go(n - 1))
            log((yield from shared[-1]))
        else:
            log((yield from go(n - 1)))
        yield -n
    except (KeyError, ValueError) as error:
        log((n, repr(error), repr(error.__context__)))
        if KINDS[n] != "catches":
            raise
        yield 50
    finally:
        log((n, "ends with", x))
    return n
"""


def history(seed, decorate):
    draw, log, shared = random.Random(seed), [], []
    kinds = draw.sample(["for", "for", "changes", "handles", "shared", "catches", "raises"], 3) + ["from"] * 2
    namespace = {"KINDS": draw.choices(kinds, k=7), "log": log.append, "shared": shared, "sys": sys}
    exec(LEVEL, namespace)
    outermost = decorate(namespace["go"])(6)
    next(outermost)
    for step in range(40):
        generator = draw.choice(shared) if shared and draw.random() < 0.05 else outermost
        if draw.random() < 0.1:
            log.append(len(list(chain_from(outermost, "gi_yieldfrom"))))
        action = draw.choices(["send", "throw", "close"], [30, 2, 0.5])[0]
        try:
            log.append(getattr(generator, action)(*{"send": [step], "throw": [KeyError(step)], "close": []}[action]))
        except Exception as error:
            log.append(repr(error))
    outermost.close()
    for generator in shared:
        generator.close()
    return log


def test_random_chains_behave_as_they_would_have():
    for seed in range(400):
        with forced("explicit"):
            found = history(seed, stacksafe)
        assert found == history(seed, lambda plain: plain), seed


ASYNC_LEVEL = """
async def go(n):
    x = None
    try:
        log((n, (yield n)))
        if n == 0:
            for k in range(8):
                try:
                    log((await Pause(k), (yield k)) if k % 3 else (yield k))
                except KeyError:
                    log("caught at the bottom")
        elif KINDS[n] == "changes":
            async for x in go(n - 1):
                yield x + 100
        else:
            async for x in go(n - 1):
                yield x
        log(await Pause(-n))
        yield -n
    except KeyError as error:
        log((n, repr(error)))
        if KINDS[n] != "catches":
            raise
        yield 50
    finally:
        log((n, "ends with", x))
"""


class Pause:
    def __init__(self, value=None):
        self.value = value

    def __await__(self):
        return (yield self.value)


def async_history(seed, decorate):
    draw, log = random.Random(seed), []
    namespace = {
        "KINDS": draw.choices(["for", "changes", "catches"], [6, 1, 1], k=6),
        "log": log.append,
        "Pause": Pause,
    }
    exec(ASYNC_LEVEL, namespace)
    outermost = decorate(namespace["go"])(5)
    for step in range(25):
        pending = outermost.athrow(KeyError(step)) if step and draw.random() < 0.04 else outermost.asend(step or None)
        try:
            log.append(pending.send(None))
            while True:
                log.append(pending.throw(KeyError(-step)) if draw.random() < 0.2 else pending.send(step))
        except Exception as error:
            log.append(repr(error))
    return log[:]


def test_random_async_chains_behave_as_they_would_have():
    for seed in range(300):
        with forced("explicit"):
            found = async_history(seed, stacksafe)
        assert found == async_history(seed, lambda plain: plain), seed


def test_an_async_item_passes_few_levels():
    @stacksafe
    async def go(n):
        if n:
            async for x in go(n - 1):
                yield x
        for k in range(0 if n else 200):
            yield await Pause() or k

    async def take(count):
        return [await anext(items) for _ in range(count)]

    items = go(DEEP)
    assert finish(take(10)) == list(range(10))
    assert resumptions(lambda: finish(take(100))) < 2 * 100 * 600
    assert finish(take(90)) == list(range(110, 200)) and finish(anext(items, "ended")) == "ended"


@pytest.mark.parametrize("walk", ["yield from below", "for x in below: yield x"])
@pytest.mark.parametrize("held", ["below", "weakref.ref(below)"])
def test_resuming_a_generator_of_a_running_chain_ends_nothing(walk, held):
    source = f"""
import weakref
holders = []
def go(n):
    if n:
        below = go(n - 1)
        holders.append({held})
        {walk}
        return
    yield from range(20)
    for holder in holders[::97]:
        try:
            next(holder() if callable(holder) else holder)
        except ValueError:
            yield "running"
    yield "last"
"""
    exec(source, namespace := {"__name__": "walk"})
    assert list(stacksafe(namespace["go"])(2910)) == [*range(20), *["running"] * 30, "last"]


def chain_from(generator, link):
    while generator is not None:
        yield generator
        generator = getattr(generator, link, None)


@pytest.mark.parametrize("depth", [900, DEEP])
def test_a_walk_down_the_chain_finds_each_level_once(depth):
    @stacksafe
    def go(n):
        yield from go(n - 1) if n else range(20)

    items = go(depth)
    for _ in range(20):
        next(items)
    *levels, last = chain_from(items, "gi_yieldfrom")
    assert [level.gi_frame.f_code.co_name for level in levels] == ["go"] * (depth + 1)
    assert all(map(inspect.isgenerator, levels)) and type(last) is type(iter(range(0)))


def test_a_walk_down_the_awaits_finds_each_level_once(each_tier):
    @stacksafe
    async def go(n):
        await (go(n - 1) if n else Pause())

    (coroutine := go(5)).send(None)
    *levels, last = chain_from(coroutine, "cr_await")
    assert [level.cr_code.co_name for level in levels] == ["go"] * 6 and last.gi_code.co_name == "__await__"
    assert last.gi_yieldfrom is None


def test_a_stop_iteration_that_is_thrown_in_reaches_the_bottom(each_tier):
    @stacksafe
    def go(n):
        if n:
            yield from go(n - 1)
        try:
            yield
        except StopIteration as stop:
            yield stop.value

    next(items := go(3))
    assert items.throw(StopIteration("thrown")) == "thrown"


@pytest.mark.parametrize("depth", [900, 2910])
@pytest.mark.parametrize("last_level", [1, 3000])
def test_resuming_a_level_that_a_walk_found_ends_nothing(depth, last_level):
    @stacksafe
    def go(n):
        if n:
            yield from go(n - 1)
            return
        yield from range(20)
        for level in levels:
            with pytest.raises(ValueError, match="already executing"):
                next(level)
        yield [level.gi_running for level in levels]
        yield from range(20)

    items = go(depth)
    assert [next(items) for _ in range(19)] == list(range(19))
    levels = [*chain_from(items, "gi_yieldfrom")][1:-1][:last_level]
    assert list(items) == [19, [True] * len(levels), *range(20)]


def test_each_level_of_a_waiting_chain_can_be_resumed():
    @stacksafe
    def go(n):
        sent = None
        while not n:
            sent = yield sent
        yield from go(n - 1)

    next(items := go(300))
    levels = list(chain_from(items, "gi_yieldfrom"))
    assert [(level.send(k), next(level)) for k, level in enumerate(levels)] == [(k, None) for k in range(301)]


def test_levels_are_skipped_again_after_many_walks():
    @stacksafe
    def go(n):
        yield from go(n - 1) if n else itertools.count()

    items = go(2910)
    for _ in range(14):
        assert len([*itertools.islice(items, 1100), *chain_from(items, "gi_yieldfrom")]) == 1100 + 2912
    assert next(itertools.islice(items, 1100, None)) == 15 * 1100
    assert resumptions(lambda: [next(items) for _ in range(100)]) < 100 * 600


def test_a_walk_ends_at_the_level_that_yielded():
    @stacksafe
    def go(n):
        yield from go(n - 1) if n else [0] * 20
        yield n

    with forced("explicit"):
        for last in range(6):
            assert next(itertools.islice(items := go(5), 20 + last, None)) == last
            assert len(list(chain_from(items, "gi_yieldfrom"))) == 6 - last
