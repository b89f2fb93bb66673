"""Recursion that never calls a Python function."""

import contextvars
import functools
import heapq
import importlib.machinery
import operator
import pickle
import sys
import threading
import types

import pytest
from support import python

from tco import TailCallWarning, stacksafe

DEPTH = 60_000
"""Past what any version of Python manages in C on the usual stack."""

SETTING = f"""
import functools, io, json, operator, pickle, sys, threading, cloudpickle
from tco import stacksafe
def nest(wrap=lambda inner: [inner], depth={DEPTH}):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), None)
same, TEXT = stacksafe(operator.eq), "[" * {DEPTH} + "null" + "]" * {DEPTH}
class Pipe:
    def __init__(self): self.written, self.taken = io.BytesIO(), 0
    def write(self, data): return self.written.write(data)
    def read(self, size): return self.count(self.written.read(size))
    def readline(self): return self.count(self.written.readline())
    def count(self, data):
        self.taken += len(data)
        return data
"""


def nest(wrap=lambda inner: [inner], depth=DEPTH, leaf=None):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), leaf)


def holds(script):
    result = python("-c", SETTING + script)
    assert (result.returncode, result.stderr) == (0, "")


def test_builtins():
    assert (
        stacksafe(repr)(nest(depth=12_000)) == stacksafe(str)(nest(depth=12_000)) == f"{'[' * 12_000}None{']' * 12_000}"
    )
    assert stacksafe(operator.eq)(nest(), nest()) and not stacksafe(operator.eq)(nest(), [nest()])
    assert stacksafe(hash)(nest(lambda x: (x,), 400_000)) == stacksafe(hash)(nest(lambda x: (x,), 400_000))
    assert stacksafe(hash)((1, (2, "3"))) == hash((1, (2, "3")))
    assert stacksafe(functools.partial(operator.eq, nest()))(nest())
    assert stacksafe(repr).__name__ == "repr"


def test_compiling():
    one, source = 1, "+".join(["one"] * 30_000)
    assert eval(stacksafe(compile)(source, "<sum>", "eval")) == stacksafe(eval)(f" {source}") == 30_000 * one


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_compile_inherits_the_callers_features(future):
    namespace = {"safe": stacksafe(compile)}
    exec(f"{future}\nflags = safe('1', '', 'eval').co_flags, compile('1', '', 'eval').co_flags", namespace)
    assert len(set(namespace["flags"])) == 1


def test_a_call_that_cannot_be_repeated_is_made_once(capsys):
    assert len(stacksafe(sorted)(nest() for _ in range(3))) == 3
    heap = [nest()]
    stacksafe(heapq.heappush)(heap, nest())
    assert len(heap) == 2
    stacksafe(print)("once", nest(depth=12_000))
    assert capsys.readouterr().out.count("once") == 1


def test_only_a_deep_call_leaves_the_thread_and_it_shares_the_context():
    variable, seen = contextvars.ContextVar("variable"), []

    class Leaf:
        def __eq__(self, other):
            seen.append((threading.get_ident(), variable.get()))
            variable.set("below")

    for depth in 3, 200_000:
        variable.set("above")
        stacksafe(operator.eq)(nest(depth=depth, leaf=Leaf()), nest(depth=depth))
        assert variable.get() == "below"
    assert seen[0] == (threading.get_ident(), "above") != seen[1] and seen[1][1] == "above"


def test_errors_are_the_callables_own():
    class Leaf:
        def __eq__(self, other):
            raise KeyError

    with pytest.raises(KeyError) as caught:
        stacksafe(operator.eq)(nest(leaf=Leaf()), nest())
    assert caught.value.__context__ is None

    one, other = [], []
    one.append(one), other.append(other)
    with pytest.raises(RecursionError):
        stacksafe(operator.eq, max_depth=10_000)(one, other)


def test_json():
    holds("""
from json import dumps, loads
assert stacksafe(stacksafe(json)) is json
assert dumps(nest()) == json.dumps(nest(), sort_keys=True) == TEXT and same(loads(TEXT), nest())
json.dump(nest(depth=3000), file := io.StringIO())
assert file.getvalue() == dumps(nest(depth=3000)) and same(json.load(io.StringIO(TEXT)), nest())
ring = []
ring.append(functools.reduce(lambda inner, _: [inner], range(60_000), ring))
for attempt, message in (lambda: dumps(ring), "Circular reference"), (lambda: loads(TEXT[:-1]), "char 120003"):
    try:
        attempt()
    except ValueError as error:
        assert message in str(error) and not isinstance(error.__context__, RecursionError)
    else:
        raise AssertionError
""")


@pytest.mark.parametrize("library", ["pickle", "cloudpickle"])
def test_pickling(library):
    holds(f"""
library = stacksafe({library})
assert pickle.loads(pickle.dumps(library.dumps)) is library.dumps
value = [bytes(200_000), list(range(50_000)), nest()]
for protocol in 0, 2, 5:
    pipe = Pipe()
    library.dump(value, pipe, protocol)
    assert pipe.written.getvalue() == library.dumps(value, protocol=protocol)
    assert same(library.loads(pipe.written.getvalue()), value)
buffers = []
data = library.dumps([pickle.PickleBuffer(b"out of band"), nest()], 5, buffer_callback=buffers.append)
assert len(buffers) == 1 and bytes(library.loads(data, buffers=iter(buffers))[0]) == b"out of band"
if library is cloudpickle:
    library.dumps([pickle.PickleBuffer(b"by position"), nest()], 5, buffers.append)
    assert len(buffers) == 2
""")


def test_the_bytes_are_those_of_the_library():
    value = [bytes(100_000), nest(depth=200), {"a": 1.5}]
    assert stacksafe(pickle.dumps)(value) == pickle.dumps(value)
    assert (
        stacksafe(pickle.dumps)(nest(lambda x: (x,)), 2)
        == b"\x80\x02N"
        + b"".join(b"\x85q" + bytes([n]) if n < 256 else b"\x85r" + n.to_bytes(4, "little") for n in range(DEPTH))
        + b"."
    )


def test_loading_a_deep_key_reads_the_file_once():
    holds("""
import dataclasses
@dataclasses.dataclass(frozen=True)
class Key:
    inner: object
stacksafe(pickle)
pipe = Pipe()
pickle.dump(stacksafe(set)([nest(Key, 5000)]), pipe)
pickle.dump("next", pipe)
size = pipe.written.tell()
for file in pipe, pipe.written:
    pipe.written.seek(0)
    assert len(pickle.load(file)) == 1 and pickle.load(file) == "next"
assert pipe.taken == size
""")


def test_an_object_that_pickles_differently_each_time_is_not_written_wrong():
    class Changing:
        turns = iter(range(9))

        def __reduce__(self):
            return int, (next(self.turns),)

    with pytest.raises(pickle.PicklingError, match="write the result of `dumps`"):
        stacksafe(pickle.dump)([Changing(), bytes(200_000), nest()], types.SimpleNamespace(write=len))


@pytest.mark.parametrize(
    "first",
    [
        "sys.setrecursionlimit(10**8)",
        "import tco.deep.system; tco.deep.system.IS_LINUX = False",
        "import gevent.monkey; gevent.monkey.patch_thread()",
    ],
)
def test_in_other_surroundings(first):
    if "gevent" in first:
        pytest.importorskip("gevent")
    holds(f"{first}\nassert stacksafe(json.dumps)(nest(depth=70_000)).count('[') == 70_000")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_stops_both_threads():
    holds("""
import os, signal, time
stopped = threading.Event()
class Leaf:
    def __eq__(self, other):
        try:
            os.kill(os.getpid(), signal.SIGINT)
            while True: time.sleep(0.01)
        finally:
            stopped.set()
try:
    same(nest(depth=200_000), functools.reduce(lambda inner, _: [inner], range(200_000), Leaf()))
except KeyboardInterrupt:
    assert stopped.wait(30)
else:
    raise AssertionError
""")


def test_a_warning_names_the_compiled_modules(tmp_path, monkeypatch):
    package = types.ModuleType("half_compiled")
    package.__path__ = [str(tmp_path)]
    for name in "speedups", "inner/parser", ".libs/helper":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}{importlib.machinery.EXTENSION_SUFFIXES[0]}").touch()
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    with pytest.warns(
        TailCallWarning, match=r": half_compiled.inner.parser, half_compiled.speedups; .*`tco run`"
    ) as caught:
        stacksafe(package)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("limit", [10**6, 10**8, 2**31 - 1])
def test_under_a_raised_limit(limit):
    holds(f"""
sys.setrecursionlimit({limit})
stacksafe(json), stacksafe(cloudpickle)
value = nest(depth=200_000)
assert same(json.loads(json.dumps(value)), value) and same(pickle.loads(cloudpickle.dumps(value)), value)
one, other = [], []
one.append(one), other.append(other)
try:
    stacksafe(operator.eq, max_depth=10_000)(one, other)
except RecursionError:
    assert sys.getrecursionlimit() == {limit}
else:
    raise AssertionError
""")


def test_as_the_interpreter_exits():
    script = """
import atexit, os
class Last:
    def __del__(self, same=same, values=(nest(depth=200_000), nest(depth=200_000)), write=os.write):
        try:
            write(1, b"%d " % same(*values))
        except RecursionError:
            write(1, b"too deep")
atexit.register(lambda: Last() and None)
last = Last()
"""
    assert python("-c", SETTING + script).stdout in ("1 too deep", "too deep")


@pytest.mark.parametrize("check_circular", [True, False])
def test_jsons_default_runs_once_for_each_object(check_circular):
    holds(f"""
stacksafe(json)
assert json.dumps([iter([1, 2]), nest(depth=200_000)], default=list).startswith("[[1, 2], [[")
seen = set()
def by_reference(link):
    if link in seen:
        return "seen"
    seen.add(link)
    return next(map(lambda each: [each.args[0]], [link]))
text = json.dumps(nest(Exception, 100_000), default=by_reference, check_circular={check_circular})
assert text == "[" * 100_000 + "null" + "]" * 100_000, text.count("[")
""")


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_a_fork_while_another_thread_starts_a_helper():
    holds("""
import os, signal, warnings
from tco.deep.c_calls.large_stacks import start_on
starting, forked = threading.Event(), threading.Event()
threading.Thread(target=start_on, args=(1 << 20, 0, lambda _: starting.set() or forked.wait(), int)).start()
starting.wait()
warnings.simplefilter("ignore")
if not os.fork():
    signal.alarm(20)
    os._exit(not same(nest(depth=200_000), nest(depth=200_000)))
forked.set()
assert os.wait()[1] == 0
""")


@pytest.mark.parametrize("hook", ["object_hook", "object_pairs_hook"])
def test_jsons_object_hooks_run_once_for_each_object(hook):
    holds(f"""
import itertools
stacksafe(json)
numbers = itertools.count()
first, second, _ = json.loads("[{{}}, {{}}, " + "[" * 200_000 + "]" * 200_000 + "]", {hook}=lambda _: next(numbers))
assert (first, second, next(numbers)) == (0, 1, 2)
""")
