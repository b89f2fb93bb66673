"""Generators, coroutines and async generators."""

import asyncio
import contextlib
import gc
import itertools
import sys
import types
import weakref

import pytest
from support import DEEP, Token, collector_off, finish, python

from tco import stacksafe


def chain(closed, by_delegation):
    @stacksafe
    def leaves(n):
        try:
            if n == 0:
                return (yield (yield "first"))
            if by_delegation:
                return (yield from leaves(n - 1))
            for leaf in leaves(n - 1):  # noqa: UP028
                yield leaf
        finally:
            closed.append(n)

    return leaves(DEEP)


def test_send_and_return():
    generator = chain([], True)
    assert [next(generator), generator.send("sent")] == ["first", "sent"]
    with pytest.raises(StopIteration) as caught:
        generator.send("returned")
    assert caught.value.value == "returned"


def test_throw():
    closed = []
    generator = chain(closed, True)
    next(generator)
    with pytest.raises(KeyError):
        generator.throw(KeyError)
    assert closed == list(range(DEEP + 1))


@pytest.mark.parametrize("by_delegation", [True, False])
@pytest.mark.parametrize("ending", ["exhausted", "closed", "dropped", "collected"])
def test_every_level_finishes(by_delegation, ending):
    closed = []
    holder = [chain(closed, by_delegation)]
    next(holder[0])
    if ending == "exhausted":
        list(holder[0])
    elif ending == "closed":
        holder[0].close()
    elif ending == "collected":
        holder.append(holder)
    del holder
    if ending == "collected":
        gc.collect()
        closed.sort()
    assert closed == list(range(DEEP + 1))


def test_closing_takes_more_frames_than_resuming():
    @stacksafe
    def leaves(n):
        with contextlib.closing(leaves(n - 1) if n else (letter for letter in "ab")) as inner:
            for leaf in inner:  # noqa: UP028
                yield leaf
            log.append("finished")

    log, unfinished = [], leaves(DEEP)
    log.append(next(unfinished))
    unfinished.close()
    assert log == ["a"] and unfinished.gi_frame is None


def test_a_chain_without_handlers_is_dropped_or_left_at_exit():
    script = """
import tco

@tco.stacksafe
def delegating(n):
    yield from delegating(n - 1) if n else "ab"

@tco.stacksafe
def looping(n):
    for item in looping(n - 1) if n else "ab":
        yield item

for _ in range(2):
    kept = delegating(30_000), looping(30_000)
    print(*map(next, kept))
"""
    result = python("-c", script)
    assert (result.stdout, result.stderr, result.returncode) == ("a a\na a\n", "", 0)


def stubborn(log):
    for reply in "yield", "return":
        try:
            log.append((yield "start"))
        except BaseException as error:
            log.append((type(error), type(sys.exception()), error.__context__))
            if reply == "return":
                return "gave up"
            yield "not yet"


@pytest.mark.parametrize("actions", list(itertools.product(["send", "close", KeyError, GeneratorExit], repeat=3)))
def test_a_generator_behaves_as_it_would_have(actions, each_tier):
    def outcome(function):
        log = []
        generator = function(log)
        for action in "next", *actions, "close", "close":
            try:
                if action in ("next", "send"):
                    log.append(generator.send(None if action == "next" else 5))
                else:
                    log.append(generator.close() if action == "close" else generator.throw(action))
            except BaseException as error:
                log.append(repr(error))
        return log

    assert outcome(stacksafe(types.FunctionType(stubborn.__code__, globals()))) == outcome(stubborn)


def test_cancelling_a_task():
    cleaned = []

    @stacksafe
    async def go(n, reached):
        try:
            if n == 0:
                reached.set()
                await asyncio.sleep(60)
            await go(n - 1, reached)
        finally:
            if n % 1000 == 0:
                await asyncio.sleep(0)
            cleaned.append(n)

    async def main():
        reached = asyncio.Event()
        task = asyncio.create_task(go(DEEP, reached))
        await reached.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main())
    assert cleaned == list(range(DEEP + 1))


def test_tasks_keep_their_identity():
    @stacksafe
    async def go(n):
        if n:
            return await go(n - 1)
        await asyncio.sleep(0)
        return asyncio.current_task().get_name()

    async def main():
        return await asyncio.gather(*(asyncio.create_task(go(DEEP), name=name) for name in "ab"))

    assert asyncio.run(main()) == ["a", "b"]


def test_a_coroutine_in_garbage_is_closed_quietly(each_tier, monkeypatch):
    @stacksafe
    async def wait(holder):
        try:
            await asyncio.sleep(0)
        finally:
            log.append("closed")

    log, holder = [], []
    monkeypatch.setattr(sys, "unraisablehook", log.append)
    holder.append(wait(holder))
    gc.collect(0)
    holder[0].send(None)
    del holder
    gc.collect()
    assert log == ["closed"]


def test_async_generators():
    closed = []

    @stacksafe
    async def leaves(n):
        try:
            if n == 0:
                yield await asyncio.sleep(0, "a")
                yield "b"
                return
            async with contextlib.aclosing(leaves(n - 1)) as inner:
                async for leaf in inner:
                    yield leaf
        finally:
            if n % 1000 == 0:
                await asyncio.sleep(0)
            closed.append(n)

    async def main():
        items = [leaf async for leaf in leaves(DEEP)]
        async with contextlib.aclosing(leaves(DEEP)) as unfinished:
            return [*items, await anext(unfinished)]

    assert asyncio.run(main()) == ["a", "b", "a"]
    assert closed == 2 * list(range(DEEP + 1))


def test_a_generator_that_is_made_awaitable_afterwards():
    @types.coroutine
    @stacksafe
    def middle(n):
        return (yield from outer(n - 1))

    async def outer(n):
        return n and 1 + await middle(n)

    assert finish(outer(DEEP)) == DEEP


def test_a_chain_that_grows_by_one_at_each_item():
    @stacksafe
    def upward(n):
        yield n
        yield from upward(n + 1)

    assert list(itertools.islice(upward(0), 1500)) == list(range(1500))


@pytest.mark.parametrize("kind", [KeyError, StopIteration])
def test_a_thrown_exception_releases_every_level(kind, each_tier):
    @stacksafe
    def go(n):
        alive.add(_held := Token())
        yield from go(n - 1) if n else range(9)

    alive, generator = weakref.WeakSet(), go(3)
    with collector_off():
        assert [next(generator) for _ in range(3)] == [0, 1, 2]
        with contextlib.suppress(kind, RuntimeError):  # 3.11 turns StopIteration into the latter.
            generator.throw(kind())
        assert not alive
