"""Past the end of the C stack, and among libraries that have greenlets of their own."""

import sys

import greenlet
import pytest
from support import python
from tiers import forced

from tco import stacksafe

DESCEND = """
import tco
@tco.stacksafe
def descend(n, bottom):
    return next(map(descend, [n - 1], [bottom])) if n else bottom()
"""
PAST_THE_C_STACK = 40_000


def test_a_segment_has_its_greenlets_class():
    class Provider(greenlet.greenlet):
        __slots__ = ("slot",)
        provides = "a connection"

    @stacksafe
    def descend(n):
        if n:
            return next(map(descend, [n - 1]))
        current = greenlet.getcurrent()
        return current is provider, isinstance(current, Provider), current.provides, current.slot

    provider = Provider(descend)
    provider.slot = 1
    assert provider.switch(PAST_THE_C_STACK) == (False, True, "a connection", 1)


def test_sqlalchemy():
    script = f"""{DESCEND}
import asyncio, sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine

async def main():
    engine = create_async_engine("sqlite+aiosqlite://")
    async with engine.connect() as connection:
        for depth in 300, {PAST_THE_C_STACK}:
            ask = lambda sync: descend(depth, lambda: sync.scalar(sqlalchemy.text("select 7")))
            print(await connection.run_sync(ask))
    await engine.dispose()
asyncio.run(main())
"""
    result = python("-c", script)
    assert result.stdout == "7\n7\n", result.stderr[-2000:]


def test_gevent():
    pytest.importorskip("gevent")  # It has no wheel for free-threaded builds.
    script = f"""
from gevent import monkey; monkey.patch_all()
import gevent, threading
{DESCEND}
lock, local = threading.RLock(), threading.local()

def work(name, depth):
    local.name = name
    def bottom():
        with lock:
            gevent.sleep(0.001)
            return local.name
    with lock:
        return descend(depth, bottom), descend({PAST_THE_C_STACK}, lambda: gevent.sleep(0.001) or name)

print(*(job.value for job in gevent.joinall([gevent.spawn(work, "a", 300), gevent.spawn(work, "b", 1100)], 60)))
"""
    result = python("-c", script)
    assert result.stdout == "('a', 'a') ('b', 'b')\n", result.stderr[-2000:]


@pytest.mark.parametrize("depth", [300, PAST_THE_C_STACK])
def test_a_daemon_thread_is_deep_at_exit(depth):
    script = f"""{DESCEND}
import threading, time
def bottom():
    arrived.set()
    while True: time.sleep(0.0001)
arrived = threading.Event()
threading.Thread(target=descend, args=({depth}, bottom), daemon=True).start()
assert arrived.wait(60)
"""
    assert [python("-c", script).returncode for _ in range(3)] == [0] * 3


def test_a_function_that_only_a_suspended_frame_holds():
    script = f"""{DESCEND}
import gc
def define(name):
    exec(f"def made(_=None): return {{name!r}}", namespace := {{}})
    globals()["made"] = namespace.pop("made")
def bottom():
    del globals()["made"]
    gc.collect()
    globals()["others"] = [define("other") or made for _ in range(1000)]
def in_a_variable():
    held = made
    descend({PAST_THE_C_STACK}, bottom)
    return held()
def about_to_be_called():
    return made(descend({PAST_THE_C_STACK}, bottom))
for case in in_a_variable, about_to_be_called:
    define("first")
    print(case())
"""
    result = python("-c", script)
    assert result.stdout == "first\nfirst\n", result.stderr[-2000:]


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured on Linux")
@pytest.mark.parametrize("limit, cause", [("AS", "address space"), ("DATA", "data size")])
@pytest.mark.parametrize(
    "step", ["1 + go(trail)", "1 + go((*trail, 1))", "(lambda: go(trail))()", "sum(map(go, [bytes(30_000)]))"]
)
def test_endless_recursion_raises_before_memory_runs_out(limit, cause, step):
    script = f"""
import resource, tco
go = tco.stacksafe(lambda trail: {step}, max_depth=10**9)
used = int(open("/proc/self/statm").read().split()[{0 if limit == "AS" else 5}]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_{limit}, (used + (90 << 20),) * 2)
try:
    go(())
except RecursionError as error:
    print(error)
"""
    result = python("-c", script)
    assert cause in result.stdout, result.stderr[-2000:]


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured on Linux")
def test_under_a_limit_that_is_already_exceeded():
    script = """
import mmap, resource, tco
assert tco.stacksafe(lambda n: n and 1 + len([n]), max_depth=9)(1)
reserved = mmap.mmap(-1, 1 << 30)
resource.setrlimit(resource.RLIMIT_AS, (1 << 29,) * 2)
go = tco.stacksafe(lambda n: n and 1 + sum(map(go, [n - 1])))
try:
    print(go(5))
    go(-1)
except RecursionError as error:
    print("address space" in str(error))
"""
    result = python("-c", script)
    assert result.stdout == "5\nTrue\n", result.stderr[-2000:]


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured on Linux")
def test_a_limit_that_is_set_before_the_first_decoration():
    """A free-threaded build has exceeded this one from the start, so its stack can grow no more."""
    script = """
import resource
from tco import stacksafe
resource.setrlimit(resource.RLIMIT_AS, (100 << 20,) * 2)
go = stacksafe(lambda n: sum(go(k) for k in [n + 1]))
try:
    go(0)
except RecursionError as error:
    print("address space" in str(error))
"""
    result = python("-c", script)
    assert result.stdout == "True\n", result.stderr[-2000:]


@pytest.mark.skipif(sys.platform != "linux", reason="the size of a stack is known on Linux")
def test_no_segment_starts_where_the_interpreter_puts_off_freeing():
    script = f"""{DESCEND}
import threading
def run(size):
    try:
        descend(5000, int)
    except RecursionError:
        assert size < 512
for size in range(768, 319, -32):
    threading.stack_size(size << 10)
    thread = threading.Thread(target=run, args=[size])
    thread.start()
    thread.join()
"""
    result = python("-c", script)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.skipif(sys.version_info < (3, 12), reason="each generator takes C stack, undecorated too")
@pytest.mark.parametrize("kilobytes", [64, 128])
def test_a_small_thread_keeps_the_depth_of_plain_generators(kilobytes):
    script = f"""
import threading
from tco import stacksafe
@stacksafe
def count(n):
    if n:
        yield from count(n - 1)
    yield n
threading.stack_size({kilobytes} << 10)
threading.Thread(target=lambda: print(len(list(count(950))))).start()
"""
    result = python("-c", script)
    assert (result.stdout, result.stderr[-2000:]) == ("951\n", "")


def test_a_tiny_thread_goes_deep_with_nothing_compiled_yet(tmp_path):
    script = f"""
import sys, threading
from tco import stacksafe
@stacksafe
def count(n):
    return n and 1 + count(n - 1)
sys.pycache_prefix = {str(tmp_path)!r}
try:
    threading.stack_size(64 << 10)
except ValueError:
    threading.stack_size(128 << 10)
threading.Thread(target=lambda: print(count(5000))).start()
"""
    result = python("-c", script)
    assert (result.stdout, result.stderr[-2000:]) == ("5000\n", "")


@pytest.mark.parametrize("kind", [GeneratorExit, KeyError])
def test_a_traced_exception_leaves_a_segment(kind):
    @stacksafe
    def go(n):
        yield from go(n - 1) if n else range(9)

    def trace(frame, event, argument):
        return trace

    tracer = sys.gettrace()
    with forced("segments"), pytest.raises(kind):
        next(generator := go(3))
        sys.settrace(trace)
        try:
            generator.throw(kind())
        finally:
            sys.settrace(tracer)
