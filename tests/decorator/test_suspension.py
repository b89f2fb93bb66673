"""Generators and coroutines."""

import asyncio
import inspect
import types

import pytest
from support import DEEP, finish

from tco import TailCallWarning, stacksafe, tco


def test_coroutines_self_mutual_and_dynamic():
    @tco
    async def go(n, following):
        if n == 0:
            return "end"
        if n % 3 == 0:
            return await go(n - 1, following)
        return await (partner(n - 1, following) if n % 3 == 1 else following(n - 1, following))

    async def partner(n, following):
        return await go(n, following)

    assert inspect.iscoroutinefunction(go)
    assert finish(go(DEEP, go)) == "end"


def test_a_last_await_drops_its_result():
    @tco
    async def go(n):
        if n == 0:
            return "end"
        await go(n - 1)

    assert (finish(go(0)), finish(go(DEEP))) == ("end", None)


def test_a_call_that_is_not_awaited_stays_a_call():
    @tco
    async def go(n):
        if n > 1:
            return await go(n - 1)
        return go(0) if n else "end"

    assert finish(finish(go(DEEP))) == "end"


def test_cancellation_reaches_the_running_call():
    log = []

    @tco
    async def ping(n):
        await pong(n - 1)

    async def pong(n):
        if n:
            return await ping(n)
        try:
            asyncio.current_task().cancel()
            await asyncio.sleep(30)
        finally:
            log.append("cleaned up")

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(ping(DEEP))
    assert log == ["cleaned up"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_send_throw_close_and_the_return_value(dynamic):
    closed = []

    @tco
    def summer(total):
        try:
            value = yield total
        except KeyError:
            value = 100
        except GeneratorExit:
            closed.append(total)
            raise
        if value is None:
            return total
        return (yield from [summer][0](total + value)) if dynamic else (yield from summer(total + value))

    def advanced():
        generator = summer(0)
        next(generator)
        for _ in range(DEEP):
            generator.send(1)
        return generator

    generator = advanced()
    assert generator.throw(KeyError) == DEEP + 100
    with pytest.raises(StopIteration) as stop:
        next(generator)
    assert stop.value.value == DEEP + 100
    advanced().close()
    assert closed == [DEEP]


def test_a_generator_that_catches_its_closing_and_goes_on():
    def run(decorate):
        log = []

        @decorate
        def go(n):
            try:  # noqa: SIM105
                yield n
            except GeneratorExit:
                pass
            return (yield from after(n))

        @decorate
        def after(n):
            log.append(n)
            return (yield from go(n - 1)) if n == 2 else "end"

        generator = go(2)
        return next(generator), next(generator), generator.close(), log

    assert run(tco) == run(lambda function: function)


@pytest.mark.parametrize("laps", [0, 10, 100])
@pytest.mark.parametrize("decorator", [tco, lambda function: stacksafe(tco(function))], ids=["tco", "both"])
def test_a_generator_that_catches_its_delegates_failure_to_close(laps, decorator):
    def run(decorate):
        log = []

        def failing():
            try:
                yield
            finally:
                raise KeyError

        @decorate
        def go(n):
            try:
                yield from () if n else failing()
            except KeyError:
                log.append("failed")
            return (yield from after(n))

        @decorate
        def after(n):
            log.append(n)
            return (yield from go(n - 1)) if n else (yield from recover(40))

        @decorate
        def recover(n):
            log.append(-n)
            return (yield from [recover][0](n - 1)) if n else None

        @decorate
        def close(generator):
            yield next(generator)
            generator.close()

        list(close(go(laps)))
        return log

    assert run(decorator) == run(lambda function: function)


def test_a_cycle_that_catches_what_is_thrown_in_stays_in_constant_stack():
    @tco
    def attempt(n):
        try:  # noqa: SIM105
            yield n
        except KeyError:
            pass
        return (yield from retry(n))

    @tco
    def retry(n):
        return (yield from attempt(n + 1))

    generator = attempt(0)
    next(generator)
    assert [generator.throw(KeyError) for _ in range(DEEP)][-1] == DEEP


def test_stop_iteration_inside_a_generator_is_still_an_error():
    @tco
    def go(n, following):
        yield n or next(iter(()))
        yield from following(n - 1, following)

    with pytest.raises(RuntimeError, match="generator raised StopIteration"):
        list(go(DEEP, go))


def test_delegation_to_other_iterables():
    @tco
    def letters(n):
        return "ab"

    @tco
    def go(n):
        yield from go(n - 1) if n else letters(n)

    assert list(go(DEEP)) == ["a", "b"]


def test_an_async_generator_is_told_that_it_has_no_tail_calls():
    async def go():
        yield

    with pytest.warns(TailCallWarning, match="async generator"):
        assert tco(go) is go


def test_a_generator_does_not_keep_its_delegate_in_a_traceback():
    log = []

    class Stubborn:
        def __iter__(self):
            return self

        def __next__(self):
            return 0

        def close(self):
            del self
            raise KeyError

        def __del__(self):
            log.append("finalised")

    @tco
    def go():
        return (yield from Stubborn(*()))

    generator = go()
    next(generator)
    with pytest.raises(KeyError) as caught:
        generator.close()
    assert (log, caught.type) == (["finalised"], KeyError)


@pytest.mark.parametrize(
    "result",
    [
        "n < 1 or await ping(last := n - 1)",
        "await (ping(last := n - 1) if n else finished)",
        "await (done() if n < 1 else ping(last := n - 1))",
        "await (ping(last := n - 1) if n else done())",
    ],
)
def test_a_variable_that_only_one_path_to_an_await_binds(load, result):
    module = load(
        f"""
        from tco import tco

        class Finished:
            def __await__(self):
                yield
                return True

        finished = Finished()

        async def done():
            return True

        @tco
        async def ping(n):
            return await pong(n)

        @tco
        async def pong(n):
            return {result}
        """
    )
    assert finish(module.ping(DEEP)) is True


@pytest.mark.parametrize(("define", "delegate"), [("async def", "await"), ("def", "yield from")])
@pytest.mark.parametrize("condition", ["n", "not n", "n % 2"])
def test_two_calls_that_lead_to_one_delegation(load, define, delegate, condition):
    module = load(
        f"""
        from tco import tco

        @tco
        {define} route(n):
            return ({delegate} (left(n) if {condition} else right(n)))

        {define} left(n):
            return ({delegate} route(n - 1)) if n else "done"

        {define} right(n):
            return ({delegate} route(n - 1)) if n else "done"
        """
    )
    assert finish(module.route(DEEP)) == "done"


def test_a_generator_that_types_coroutine_has_marked():
    async def last():
        return "done"

    @tco
    @types.coroutine
    def go(n):
        return (yield from go(n - 1)) if n else (yield from last())

    assert finish(go(DEEP)) == "done"
