"""Wherever the undecorated program finishes, the decorated one runs on the same stack and sees the same frames."""

import cProfile
import ctypes
import functools
import inspect
import io
import pdb
import pstats
import re
import sys
import threading
import warnings

import pytest
from greenlet import getcurrent
from support import DEEP, python, room, stack_depth

from tco import stacksafe

SHAPES = {
    "itself": "def go(n, bottom): return [go(n - 1, bottom)][0] if n else bottom()",
    "another": "def go(n, bottom): return (lambda: go(n - 1, bottom))() if n else bottom()",
    "C": "def go(n, bottom): return next(map(go, [n - 1], [bottom])) if n else bottom()",
}


def defined(shape, decorate=stacksafe):
    namespace = {"__name__": "shape"}
    exec(SHAPES[shape], namespace)
    return decorate(namespace["go"])


def in_a_thread(function, stack_size=0):
    results, usual = [], threading.stack_size(stack_size)
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    threading.stack_size(usual)
    thread.join()
    return results[0]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_stack_is_whole(shape):
    def look():
        return getcurrent(), [
            (entry.function, entry.lineno, sorted(entry.frame.f_locals)) for entry in inspect.stack(0)[1:351]
        ]

    plain, safe = (defined(shape, decorate)(400, look) for decorate in (lambda plain: plain, stacksafe))
    assert safe == plain


@pytest.mark.parametrize("shape", ["itself", "another"])
def test_plain_calls_never_leave_the_greenlet(shape):
    assert defined(shape)(200_000, getcurrent) is getcurrent()


@pytest.mark.parametrize("step, depth", [("go(n - 1)", DEEP), ("sum(map(go, [n - 1]))", 40_000)])
def test_a_warning_blames_the_users_file(step, depth):
    namespace = {"__name__": "shape", "warn": warnings.warn}
    exec(compile(f"def go(n):\n warn('old', stacklevel=2)\n return n and 1 + {step}", __file__, "exec"), namespace)
    with warnings.catch_warnings(record=True, action="always") as caught:
        stacksafe(namespace["go"])(depth)
    assert len(caught) == depth + 1 and {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("shape", SHAPES)
def test_other_code_keeps_about_its_room(shape):
    go, before = defined(shape), room()
    assert all(sys.getrecursionlimit() // 2 < go(depth, room) < 1100 for depth in range(0, 3000, 97))
    assert go(DEEP, lambda: in_a_thread(room)) == in_a_thread(room)
    with pytest.raises(ZeroDivisionError):
        go(DEEP, lambda: 1 / 0)
    assert room() == before


@pytest.mark.parametrize("frames", [1, 150, 497])
@pytest.mark.parametrize("where", [lambda run: run(), in_a_thread])
def test_any_round_within_half_the_limit(frames, where):
    def detour(hops, n):
        return 0 + (detour(hops - 1, n) if hops else Walker.walk(n))

    @stacksafe
    class Walker:
        def walk(n):
            return n and 1 + detour(frames, n - 1)

    assert not any(map(Walker.walk, [0] * 100))
    assert where(lambda: Walker.walk(200)) == 200


@pytest.mark.parametrize("where", [lambda run: run(), in_a_thread])
def test_a_round_that_is_mostly_in_c(where):
    class Node:
        def __init__(self, inner):
            self.inner = functools.reduce(lambda nested, _: [nested], range(60), inner)

        @stacksafe
        def __eq__(self, other):
            return self.inner == other.inner

    one, other = (functools.reduce(lambda inner, _: Node(inner), range(1500), 0) for _ in range(2))
    assert where(lambda: one == other)


def test_a_thread_with_a_small_stack():
    assert in_a_thread(lambda: defined("C")(20_000, int), 512 << 10) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="calls the C library")
def test_a_pointer_into_a_c_callers_stack(tmp_path):
    Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int)
    ftw, agreed = ctypes.CDLL(None).ftw, []

    @stacksafe
    def visit(n, status):
        before = ctypes.string_at(status, 64) if status else None
        if n:
            ftw(bytes(tmp_path), Callback(lambda _, inner, __: visit(n - 1, inner)), 1)
        agreed.append(not status or ctypes.string_at(status, 64) == before == first.setdefault(0, before))
        return 1

    first = {}
    visit(300, None)
    assert agreed == [True] * 301


@pytest.mark.parametrize("bottom", [int, lambda: 1 / 0])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_profiler_sees_each_frame_begin_and_end(shape, bottom):
    go, events = defined(shape), []
    go(600, int)
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        go(600, bottom)
    except ZeroDivisionError:
        events.append("caught")
    finally:
        sys.setprofile(None)
    assert events.count("call") == events.count("return") > 600


def test_a_debugger_steps_out_to_the_caller():
    def session(decorate):
        @decorate
        def go(n):
            if n == 0:
                pdb.Pdb(stdin=io.StringIO("next\n" * 5 + "continue\n"), stdout=output, nosigint=True).set_trace()
                return 0
            below = go(n - 1)
            return below + 1

        output, tracer = io.StringIO(), sys.gettrace()
        go(1)
        sys.settrace(tracer)
        return [line for line in output.getvalue().splitlines() if line.startswith("->")]

    assert session(stacksafe) == session(lambda plain: plain)


def test_a_raised_limit_keeps_the_stack_whole():
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    try:
        assert defined("itself")(15_000, stack_depth) == stack_depth() + 15_001
        assert defined("itself")(15_000, room) > 10_000
    finally:
        sys.setrecursionlimit(usual)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="concurrent.interpreters is new in 3.14")
def test_in_a_subinterpreter():
    script = '''
from concurrent import interpreters
interpreter = interpreters.create()
interpreter.exec("""
from tco import stacksafe
plain = stacksafe(lambda n: n and 1 + plain(n - 1))
through_c = stacksafe(lambda n: n and 1 + sum(map(through_c, [n - 1])))
print(plain(100_000), through_c(2000))
try:
    through_c(10**6)
except RecursionError as error:
    print("C stack" in str(error), flush=True)
""")
interpreter.exec("print(plain(5000), flush=True)")
interpreter.close()
'''
    result = python("-c", script)
    assert result.stdout == "100000 2000\nTrue\n5000\n", result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_in_the_child_of_a_thread():
    script = """
import os, threading, tco
go = tco.stacksafe(lambda n: n and 1 + go(n - 1))
def fork():
    if not os.fork():
        os._exit(go(5000) != 5000)
    print(os.wait()[1])
go(5)
threading.Thread(target=fork).start()
"""
    assert python("-c", script).stdout == "0\n"


@pytest.mark.parametrize("made", ["fail", "tco.tco(fail)", "cloudpickle.loads(cloudpickle.dumps(fail))"])
def test_a_tracer_and_an_exception_in_the_first_call_of_a_function(made):
    script = f"""
import cloudpickle, sys, tco
def trace(frame, event, argument):
    return trace
@tco.stacksafe
def fail():
    return {{}}.pop(0)
fail = {made}
def plain(n, bottom):
    return plain(n - 1, bottom) if n else bottom()
plain(600, tco.stacksafe(lambda: int()))  # The first loan imports much, and that may prepare the running frames.
sys.settrace(trace)
try:
    plain(600, fail)
except KeyError:
    print("caught")
"""
    result = python("-c", script)
    assert result.stdout == "caught\n", result.stderr[-2000:]


def test_a_profile_counts_every_call():
    go, profile = defined("itself"), cProfile.Profile()
    profile.runcall(go, DEEP, int)
    calls = sum(count for (_, _, name), (_, count, *_) in pstats.Stats(profile).stats.items() if name == "go")
    assert DEEP < calls < DEEP * 1.01


def test_a_debugger_lists_only_the_functions_own_arguments():
    @stacksafe
    def go(n, *, step=1):
        if n == 0:
            pdb.Pdb(stdin=io.StringIO("args\ncontinue\n"), stdout=output, nosigint=True).set_trace()
            return 0
        return go(n - step) + 1

    output, tracer = io.StringIO(), sys.gettrace()
    go(DEEP)
    sys.settrace(tracer)
    assert re.findall(r"(\S+) = ", output.getvalue()) == ["n", "step"]


def test_a_tracer_sees_no_exception_at_a_threads_first_call():
    def trace(frame, event, _):
        events.add(event)
        return trace

    def traced(function):
        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            return function()
        finally:
            sys.settrace(earlier)

    events = set()
    go = traced(lambda: defined("itself"))
    events.clear()
    assert in_a_thread(lambda: traced(lambda: go(3, int))) == 0
    assert "exception" not in events
