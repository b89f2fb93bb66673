"""Recursion that never calls a Python function."""

import contextvars
import functools
import heapq
import importlib.machinery
import marshal
import operator
import pickle
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import python, room, write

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


def test_a_call_with_effects_is_made_once(capsys):
    assert len(stacksafe(sorted)(nest() for _ in range(3))) == 3
    heap = [nest()]
    stacksafe(heapq.heappush)(heap, nest())
    assert len(heap) == 2
    stacksafe(print)("once", nest(depth=12_000))
    assert capsys.readouterr().out.count("once") == 1


def test_a_call_stays_on_its_thread_and_in_its_context():
    variable, seen = contextvars.ContextVar("variable"), []

    class Leaf:
        def __eq__(self, other):
            seen.append((threading.get_ident(), variable.get()))
            variable.set("below")

    for depth in 3, 200_000:
        variable.set("above")
        stacksafe(operator.eq)(nest(depth=depth, leaf=Leaf()), nest(depth=depth))
        assert variable.get() == "below"
    assert seen == [(threading.get_ident(), "above")] * 2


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


def test_a_module_pickles_its_own_class_while_it_is_imported(tmp_path):
    source = """
class Node:
    def __init__(self, rest): self.rest = rest
print(type(stacksafe(pickle).loads(pickle.dumps(nest(Node)))).__name__)
"""
    write(tmp_path / "tables.py", SETTING + source)
    assert python("-c", "import tables", cwd=tmp_path).stdout == "Node\n"


def test_hashing_any_kind_of_deep_value():
    holds("""
import builtins, os
wraps = [lambda inner: list[inner]]
if sys.version_info >= (3, 12):
    wraps.append(slice)
if hasattr(builtins, "frozendict"):
    wraps.append(lambda inner: frozendict(key=inner))
values = [nest(wrap, 300_000) for wrap in wraps]
assert all(stacksafe(hash)(value) == stacksafe(hash)(value) for value in values)
os._exit(0)  # Python can't free all of these.
""")


HOOKS = """
import collections, sqlite3
stacksafe(json), stacksafe(pickle)
def main():
    calls, lock, local, database = collections.Counter(), threading.RLock(), threading.local(), sqlite3.connect("")
    local.is_mine = True
    def note(name, result=None):
        assert lock.acquire(blocking=False) and local.is_mine and database.execute("select 1").fetchone()
        calls[name] += 1
        return result
    global Hooked
    class Hooked:
        def __getstate__(self): return note("getstate", 1)
        def __setstate__(self, state): note("setstate")
        def __repr__(self): return note("repr", "hooked")
        def __eq__(self, other): return note("eq", True)
    def around(leaf):
        return [leaf, functools.reduce(lambda inner, _: [inner], range(30_000), leaf.__class__())]
    with lock:
        pickle.dump(around(Hooked()), pipe := Pipe())
        pickle.loads(pipe.written.getvalue())
        assert same(around(Hooked()), around(Hooked()))
        stacksafe(repr)([Hooked(), nest(depth=12_000)])
        text = json.dumps(around(Hooked()), default=lambda _: note("default", json.loads("[1.5, {}]")))
        json.loads(text, parse_float=lambda _: note("float"), object_hook=lambda _: note("object"))
    database.close()
    assert calls == dict(getstate=2, setstate=2, eq=2, repr=1, default=2, float=2, object=2), calls
    try:
        json.dumps(around(Hooked()))
    except TypeError as error:
        assert error.__context__ is None
        print("done")
"""
IN_A_THREAD = "threading.Thread(target=main).start()"
PLACES = {
    "the main thread": "main()",
    "another thread": IN_A_THREAD,
    "a raised limit": f"sys.setrecursionlimit(10**8); {IN_A_THREAD}",
}
LINUX_PLACES = {
    "as with musl": f"import tco.deep.system; tco.deep.system._system._is_glibc = False; {IN_A_THREAD}",
    "no overcommitting": "import tco.deep.system as system; system.promises_what_is_reserved = lambda: True; main()",
    "few addresses": f"import resource; resource.setrlimit(resource.RLIMIT_AS, (2500 << 20,) * 2); {IN_A_THREAD}",
}


@pytest.mark.parametrize("place", [*PLACES, *LINUX_PLACES] if sys.platform == "linux" else PLACES)
def test_each_hook_runs_once_on_the_callers_thread(place):
    result = python("-c", SETTING + HOOKS + (PLACES | LINUX_PLACES)[place])
    assert (result.stdout, result.stderr) == ("done\n", "")


@pytest.mark.parametrize("start", ["main()", IN_A_THREAD])
def test_hooks_that_switch_greenlets(start):
    """Only Linux is sure to have a large stack where greenlet can use it. Elsewhere such calls stay in place."""
    pytest.importorskip("greenlet")
    holds(f"""
import greenlet
stacksafe(json)
def main():
    home, texts = greenlet.getcurrent(), []
    depth = 30_000 if sys.platform == "linux" else 300
    def encode(name):
        value = functools.reduce(lambda inner, _: [inner], range(depth), ...)
        text = json.dumps([..., value], default=lambda _: home.switch() or name)
        texts.append(text.replace("[", "").replace("]", ""))
    workers = [greenlet.greenlet(functools.partial(encode, name)) for name in "ab"]
    for worker in workers * 3:
        worker.switch()
        assert same(nest(depth=depth), nest(depth=depth))
    assert texts == ['"a", "a"', '"b", "b"'], texts
{start}
""")


def test_after_an_error_from_a_segment():
    """Its traceback must keep no greenlet, which on Windows would keep calls off the large stack."""
    pytest.importorskip("greenlet")
    holds("""
from tco.deep.c_calls import greenlets
down = stacksafe(lambda n: next(map(down, [n - 1])) if n else 1 / 0)
try:
    down(100_000)
except ZeroDivisionError:
    assert "greenlet" in sys.modules and not greenlets.has_others() and same(nest(), nest())
""")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a large stack that greenlet can use")
def test_under_gevent():
    pytest.importorskip("gevent")
    holds("import gevent.monkey; gevent.monkey.patch_thread(); assert stacksafe(json.dumps)(nest()) == TEXT")


def test_a_hook_sees_its_real_callers_and_the_usual_limits_return():
    callers = []

    def key(value):
        callers.append(sys._getframe(1).f_code.co_name)

    def caller():
        before = room()
        stacksafe(max)([1], key=key)
        assert stacksafe(operator.eq)(nest(), nest())
        with pytest.raises(RecursionError):
            operator.eq(nest(depth=400_000), nest(depth=400_000))
        return room() == before

    with ThreadPoolExecutor() as threads:
        assert caller() and threads.submit(caller).result()
    assert callers == ["caller"] * 2


def test_a_protected_hook_keeps_its_limit():
    down = stacksafe(lambda n: n and 1 + down(n - 1), max_depth=3000)
    assert stacksafe(max)([2999], key=down) == 2999
    with pytest.raises(RecursionError, match="max_depth=3000"):
        stacksafe(max)([3000], key=down)


def test_hooks_that_call_the_library_without_end():
    holds("""
stacksafe(pickle, max_depth=10_000)
class Endless:
    def __reduce__(self): return pickle.dumps(self)
try:
    pickle.dumps(Endless())
except RecursionError:
    pass
""")


@pytest.mark.parametrize("high", [10**9, 2**31 - 1])
def test_a_high_limit_is_lowered_during_a_call(high):
    holds(f"""
stacksafe(json)
value = functools.reduce(lambda inner, _: [inner], range(3000), ...)
def lower(_):
    lowering = threading.Thread(target=sys.setrecursionlimit, args=[1000])
    lowering.start(), lowering.join()
for hook in lower, lambda _: sys.setrecursionlimit(1000):
    sys.setrecursionlimit({high})
    assert len(json.dumps([value, nest(depth=300)], default=hook)) > 6000 and sys.getrecursionlimit() == 1000
""")


def test_the_first_call_comes_at_exit():
    script = """
import os
class Last:
    def __del__(self, same=same, values=(nest(), nest()), write=os.write):
        write(1, b"%d" % same(*values))
last = Last()
"""
    assert python("-c", SETTING + script).stdout == "1"


def test_the_highest_limit_is_set_by_a_hook():
    holds("""
stacksafe(max)([2**31 - 1], key=lambda limit: sys.setrecursionlimit(limit) or repr([[limit]]))
sys.setrecursionlimit(2**31 - 1)
assert sys.getrecursionlimit() == 2**31 - 1
""")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_large_stack_gives_back_its_memory_and_its_addresses():
    holds("""
import resource
def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()
values = nest(depth=300_000), nest(depth=300_000)
before = resident()
assert same(*values) and resident() - before < 12 << 20
resource.setrlimit(resource.RLIMIT_AS, (2500 << 20,) * 2)
assert bytearray(50 << 20) and same(nest(), nest())
""")


@pytest.mark.skipif(sys.platform != "linux", reason="needs an interval timer, and Linux's main thread")
@pytest.mark.parametrize("first", ["", "import tco.deep.system; tco.deep.system._system._extension = lambda *_: None"])
def test_a_signal_handler_makes_a_call_and_raises_at_any_moment(first):
    holds(f"""{first}
import random, signal
def handler(*_):
    raise KeyboardInterrupt(same([1], [1]))
assert same(nest(), nest())
signal.signal(signal.SIGALRM, handler)
for _ in range(2000):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-4))
        for _ in range(10**6):
            same(1, 2)
        raise AssertionError("it was lost")
    except KeyboardInterrupt:
        pass
assert same(nest(), nest())
""")


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
def test_with_the_highest_limit_on_the_stack():
    script = f"""{SETTING}
one, other = [], []
one.append(one), other.append(other)
try:
    stacksafe(operator.eq, max_depth=10_000)(one, other)
except RecursionError:
    print(same(nest(), nest()))
"""
    start = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_STACK, resource.getrlimit(resource.RLIMIT_STACK)[1:] * 2)
os.execv(sys.executable, [sys.executable, "-c", sys.argv[1]])
"""
    assert python("-c", start, script).stdout == "True\n"


def test_ctrl_c_in_a_deep_call():
    holds("""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
class Leaf:
    def __eq__(self, other): signal.raise_signal(signal.SIGINT)
try:
    same(nest(), functools.reduce(lambda inner, _: [inner], range(60_000), Leaf()))
except KeyboardInterrupt:
    assert same(nest(), nest())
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
        TailCallWarning, match=r"\(half_compiled.inner.parser, half_compiled.speedups\); `tco run`"
    ) as caught:
        stacksafe(package)
    assert caught[0].filename == __file__
    with pytest.warns(TailCallWarning, match="marshal, which has a fixed limit on depth$"):
        stacksafe(marshal)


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
    return next(map(lambda error: [error.args[0]], [link]))
text = json.dumps(nest(Exception, 100_000), default=by_reference, check_circular={check_circular})
assert text == "[" * 100_000 + "null" + "]" * 100_000, text.count("[")
""")


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_a_fork_from_a_large_stack():
    holds("""
import os, warnings
warnings.simplefilter("ignore")
def fork(_):
    if not os.fork():
        os._exit(not same(nest(), nest()))
    assert os.wait()[1] == 0
forking = threading.Thread(target=lambda: stacksafe(max)([0], key=fork))
forking.start(), forking.join()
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


def test_a_covered_built_in_gets_no_self_as_an_attribute_of_a_class():
    program = """if True:
        import inspect, pickle
        from tco import stacksafe
        stacksafe(pickle)
        class Codec:
            dumps, loads, show = pickle.dumps, pickle.loads, stacksafe(repr)
        codec = Codec()
        assert pickle.loads(pickle.dumps(pickle.dumps)) is pickle.dumps
        print(codec.show(codec.loads(codec.dumps([1]))), codec.show.__name__, inspect.signature(codec.show))
        """
    result = python("-W", "error", "-c", program)
    assert result.stdout == "[1] repr (obj, /)\n", result.stderr
