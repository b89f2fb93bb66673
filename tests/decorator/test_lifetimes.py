"""What a chain's last 1,000 calls leave behind lives as it would undecorated, unless it is large."""

import array
import ctypes
import functools
import gc
import io
import os
import select
import signal
import tempfile
import tracemalloc
import weakref
from unittest import mock
from xml.dom import minidom

import pytest
from support import DEEP, Token, collector_off, finish, on_alarm, python, room

from tco import tco


class Mortal:
    def __init__(self, log, name):
        self.log, self.name = log, name

    def __del__(self):
        self.log.append(self.name)


class Holder:
    def __init__(self, part):
        self.part = part


class Maker:
    def __init__(self, log):
        self.log = log

    def __truediv__(self, name):
        return Mortal(self.log, name)

    __getitem__ = __truediv__


def sharing(part, owners):
    return [Holder(part) for _ in range(owners)]


def ending_with(log, name):
    try:
        yield name
    finally:
        log.append(name)


BODIES = {
    "variable": "held = Mortal(log, n)\nreturn {next}(n - 1, log)",
    "two variables": "a, b = Mortal(log, n), Mortal(log, -n)\nreturn {next}(n - 1, log)",
    "sometimes": "if n % 3:\n    held = Mortal(log, n)\nreturn {next}(n - 1, log)",
    "in a list": "held = [0, [Mortal(log, n)]]\nreturn {next}(n - 1, log)",
    "in a long list": "held = [*[[] for _ in range(40)], Mortal(log, n), []]\nreturn {next}(n - 1, log)",
    "in an object": "held = Holder(Mortal(log, n))\nreturn {next}(n - 1, log)",
    "held twice": "items = [Mortal(log, n)]\nheld = Holder(items)\nreturn {next}(n - 1, log)",
    "sliced": "items = [Mortal(log, n)]\nreturn {next}(n - 1, log, items[:1])",
    "also stored": "Holder.last = held = Holder(Mortal(log, n))\ndel Holder.last\nreturn {next}(n - 1, log)",
    "captured": "held = Mortal(log, n)\nreturn {next}(n - 1, (lambda: held.log)())",
    "deleted": "held = Mortal(log, n)\ndel held\nreturn {next}(n - 1, log)",
    "unpacked": "held, _ = [Mortal(log, n), 0]\nreturn {next}(n - 1, log)",
    "argument": "return {next}(n - 1, log, Mortal(log, n))",
    "keyword": "return {next}(n - 1, given=Mortal(log, n), log=log)",
    "rebound": "given = Mortal(log, n)\nreturn {next}(n - 1, log, given)",
    "iterator": "for _ in ending_with(log, n):\n    return {next}(n - 1, log)",
    "aliased": "held = [Mortal(log, n)]\nalias = held\nreturn {next}(n - 1, log)",
    "wrapped and dropped": "given = None\nheld = (Mortal(log, n),)\nreturn {next}(n - 1, log, (held,))",
    "concatenated": "held = [0] * 2 + [Mortal(log, n)]\nreturn {next}(n - 1, log)",
    "merged": "held = dict.fromkeys(()) | {{0: Mortal(log, n)}}\nreturn {next}(n - 1, log)",
    "taken from an attribute": "Holder.x = Mortal(log, n)\nold, Holder.x = Holder.x, 0\nreturn {next}(n - 1, log)",
    "taken from an item": "log.append(Mortal(log, n))\nold = log[-1]\ndel log[-1]\nreturn {next}(n - 1, log)",
    "taken by a method": "log.append(Mortal(log, n))\nold = log[-1]\nlog.remove(old)\nreturn {next}(n - 1, log)",
    "two owners": "one, two = sharing(Mortal(log, n), 2)\nreturn {next}(n - 1, log)",
    "many owners": "some = sharing(Mortal(log, n), 50)\nreturn {next}(n - 1, log)",
    "operator": "held = Maker(log) / n\nreturn {next}(n - 1, log)",
    "operator as an argument": "return {next}(n - 1, log, Maker(log) / n)",
    "item": "held = Maker(log)[n]\nreturn {next}(n - 1, log)",
    "default": "inner = lambda held=Mortal(log, n): 0\nreturn {next}(n - 1, log)",
    "iterator of a list": "for _ in [0, Mortal(log, n)]:\n    return {next}(n - 1, log)",
    "beside a large value": "bulk, some = bytes(70_000), sharing(Mortal(log, n), 6)\nreturn {next}(n - 1, log)",
    "in a large value": "both = [bytes(70_000), *sharing(Mortal(log, n), 6)]\nreturn {next}(n - 1, log)",
    "twice in a large list": "both = [*range(9000), *[Holder(Mortal(log, n))] * 2]\nreturn {next}(n - 1, log)",
    "named result": "held = Mortal(log, n)\nresult = {next}(n - 1, log)\nreturn result",
    "dropped result": "held = Mortal(log, n)\n{next}(n - 1, log)",
}


@pytest.mark.parametrize("following", ["go", "other", "[other][0]"])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_objects_end_when_they_would_have(load, body, following):
    def function(name, following):
        lines = ["if n == 0: return log.append('end')", *body.format(next=following).splitlines()]
        return f"@decorate\ndef {name}(n, log, given=None):\n" + "".join(f"    {line}\n" for line in lines)

    def logs(name, header):
        module = load(header + function("go", following) + function("other", "go"), name)
        vars(module).update(Mortal=Mortal, Holder=Holder, Maker=Maker, sharing=sharing, ending_with=ending_with)
        for depth in 1, 3, 120, 120:
            module.go(depth, log := [])
            yield log

    assert [*logs("decorated", "from tco import tco as decorate\n")] == [*logs("plain", "decorate = lambda f: f\n")]


def test_a_traceback_keeps_them_as_frames_would():
    def logs(decorate):
        @decorate
        def go(n, log):
            held = Mortal(log, n)
            return go(n - 1, held.log) if n else 1 / n

        log = []
        try:
            go(45, log)  # Past 50 levels, Python itself frees frames out of order.
        except ZeroDivisionError:
            log.append("handled")
        return log

    with collector_off():
        assert logs(tco) == logs(lambda function: function)


def test_coroutines():
    @tco
    async def go(n, log):
        held = Mortal(log, n)
        return await go(n - 1, held.log) if n else log.append("end")

    finish(go(100, log := []))
    assert log == ["end", *range(101)]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_temporary_first_argument_outlives_the_jumps():
    class Folder(tempfile.TemporaryDirectory):
        path = property(lambda self: self.name)

    @tco
    def listing(place, n):
        return listing(place if type(place) is str else place.path, n - 1) if n else os.listdir(place)

    assert listing(Folder(), DEEP) == []


def test_a_closure_that_is_called_and_dropped():
    def opener(log):
        held = Mortal(log, "closed")
        return tco(lambda: go(-1, held.log))

    @tco
    def go(n, log):
        return log.append("end") if n < 0 else hop(n - 1, log) if n else opener(log)()

    @tco
    def hop(n, log):
        return [go][0](n, log)

    for depth in range(60, 90):
        go(depth, log := [])
        assert log == ["end", "closed"]


@pytest.mark.parametrize("rebinds", [False, True])
def test_weak_links_to_parents(rebinds):
    class Scope:
        def __init__(self, parent):
            self.parent = parent and weakref.ref(parent)

    def height(scope):
        return (scope and 1 + height(scope.parent and scope.parent())) or 0

    @tco
    def passing(scope, n):
        return passing(Scope(scope), n - 1) if n else height(scope)

    @tco
    def rebinding(scope, n):
        scope = Scope(scope) if n else scope
        return rebinding(scope, n - 1) if n else height(scope)

    assert (rebinding if rebinds else passing)(None, 300) == 300


def test_no_id_is_used_again():
    @tco
    def go(text, seen):
        seen.add(id(text))
        return go(text[1:] + "", seen) if len(text) > 2 else len(seen)

    assert go("x" * 402, set()) == 401


def test_a_foreign_buffer_keeps_its_address():
    @tco
    def go(n, address):
        buffer = ctypes.create_string_buffer(b"%5d" % n, 100)
        return go(n - 1, ctypes.addressof(buffer)) if n else ctypes.string_at(address, 5)

    assert go(DEEP, 0) == b"    1"


def test_the_last_thousand_calls_count_and_no_more():
    @tco
    def go(n, alive):
        token = Token()
        alive.add(token)
        return go(n - 1, alive) if n else len(alive)

    assert 1000 <= go(DEEP, weakref.WeakSet()) <= 1100


@mock.patch("tco.tailcalls.lifetimes.window.other_threads", int)  # Earlier tests leave some, which slow the looks.
@mock.patch("tco.tailcalls.lifetimes.window._LONGEST_SEARCH", 500)  # One after a pause would take megabytes.
def peak_of(function, *arguments):
    function(*arguments)
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Frame:
    """Like a pandas frame, it has a part that refers to it weakly."""

    def __init__(self):
        self.data, self.flags = bytearray(1_000_000), Holder(weakref.ref(self))


class OnACycle:
    def __init__(self):
        self.data, self.itself = bytearray(1_000_000), self


LARGE = {
    "buffer": lambda: bytearray(1_000_000),
    "record": lambda: Holder(bytearray(1_000_000)),
    "weakly self-held": Frame,
    "many pieces": lambda: [bytes(10_000) for _ in range(100)],
    "listed twice": lambda: [rows := [bytes(5000) for _ in range(200)], rows[:]],
    "records": lambda: {"items": [{"tags": [bytes(9000), k]} for k in range(100)]},
    "records by number": lambda: {1000 + k: Holder(bytes(10_000)) for k in range(100)},
    "text in memory": lambda: io.StringIO("x" * 200_000),
    "shared by its parts": lambda: sharing(bytes(1_000_000), 3),
}


@pytest.mark.parametrize("make", LARGE.values(), ids=LARGE)
def test_large_values_go_after_the_next_call(make):
    @tco
    def go(n):
        value = make()
        return go(n - bool(value)) if n else 0

    @tco
    def ping(n):
        value = make()
        return [ping][0](n - bool(value)) if n else 0

    assert peak_of(go, 200) < 3_500_000
    assert peak_of(ping, 200) < 4_500_000


def test_a_large_value_that_several_calls_share_is_not_piled_up():
    @tco
    def go(n, state):
        return go(n - 1, Holder(state.part if n % 7 else bytearray(b"x" * 1_000_000))) if n else None

    assert peak_of(lambda: go(2100, Holder(None))) < 60_000_000  # There are 300 of them.


def test_a_large_value_on_a_cycle_is_left_to_the_collector():
    @tco
    def go(n):
        value = OnACycle()
        if n:
            return go(n - len([value]))
        gc.collect()
        return sum(type(found) is OnACycle for found in gc.get_objects())

    assert go(100) < 10


@pytest.mark.parametrize("callee", ["go", "[go][0]"])
def test_values_that_grow_large_late_are_not_piled_up(load, callee):
    module = load(
        f"""
        from tco import tco
        @tco
        def go(n, grid):
            return {callee}(n - 1, [b"x" * (200_000 if n < 900 else 8)]) if n else len(grid)
        """
    )
    tracemalloc.start()
    try:
        module.go(3000, [])
        assert tracemalloc.get_traced_memory()[1] < 60_000_000  # All of them take three times that.
    finally:
        tracemalloc.stop()


def test_a_large_table_that_is_still_in_use_costs_no_small_value_its_life():
    table = {*range(100_000)}

    @tco
    def go(n, seen):
        record = Holder(table)
        seen.add(id(record))
        return go(n - 1, seen) if n else len(seen)

    assert go(500, set()) == 501


@pytest.mark.parametrize("size", [4, 20_000])
def test_a_buffer_outlives_the_call_that_has_its_address(size):
    def read(address):
        other = array.array("q", [-1]) * size
        return ctypes.c_int64.from_address(address).value + other[0] + 1

    @tco
    def go(n, address, seen):
        buffer = array.array("q", [n]) * size
        return go(n - 1, buffer.buffer_info()[0], [*seen, address and read(address)]) if n else seen

    assert go(100, 0, []) == [0, *range(100, 1, -1)]


@pytest.mark.skipif(not hasattr(select, "epoll"), reason="only Linux has it")
def test_a_resource_with_no_finaliser_stays_open():
    @tco
    def watch(n, descriptors):
        poller = [select.epoll(), bytes(70_000 * (n % 2))]
        return watch(n - 1, [*descriptors, poller[0].fileno()]) if n else len({*descriptors})

    assert watch(40, []) == 40


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
def test_a_signal_handlers_error_is_never_swallowed():
    armed = []

    def alarm(*_):
        if armed:
            raise armed.pop()

    @tco
    def go(n, token):
        return go(n + 1, Token()) if armed else "swallowed"

    with on_alarm(alarm):
        for attempt in range(100):
            with pytest.raises(TimeoutError):
                armed.append(TimeoutError())
                signal.setitimer(signal.ITIMER_REAL, 0.0003 + attempt / 200_000)
                go(0, None)


HOLDERS = {
    "beside a buffer": lambda part: [bytearray(100_000), part],
    "many times over": lambda part: [part] * 10_000,
    "among many items": lambda part: [[0], *[()] * 10_000, [(part,)], *([n] for n in range(40))],
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_large_holder_goes_and_its_observable_part_stays(hold):
    @tco
    def go(n, log):
        held = hold(Mortal(log, n))
        return go(n - bool(held), log) if n else len(log)

    assert peak_of(go, 50, []) < 1_500_000
    assert go(50, []) == 0


def test_parsed_documents_are_left_to_the_collector():
    text = "<list>" + '<item kind="a">some text</item>' * 700 + "</list>"

    @tco
    def crawl(n, log):
        document = minidom.parseString(text)
        document.doctype = Mortal(log, n)
        first = document.documentElement.firstChild
        return crawl(n - bool(first), log) if n else (gc.collect(), len(log), count_of(minidom.Document))

    def count_of(kind):
        return sum(type(found) is kind for found in gc.get_objects())

    _, ended, documents = crawl(40, [])
    assert (ended, documents < 20) == (0, True)


@pytest.mark.parametrize("calls", [3, 200])
def test_a_weakly_held_part_of_a_large_value_stays(calls):
    @tco
    def go(n, references, ended):
        held = [Token(), Token(), bytes(100_000)]
        references.append(weakref.ref(held[0]))
        watch = weakref.ref(held[1], ended.append)
        if n == 0:
            return all(reference() is not None for reference in [*references, watch]) and not ended
        return go(n - 1, references, ended)

    assert go(calls, [], [])


@pytest.mark.parametrize("unit", [b"x", "x"])
def test_chunks_of_text_are_not_piled_up(unit):
    @tco
    async def session(n, total):
        chunk = unit * (16_000 + n)
        return await session(n - 1, total + len(chunk)) if n else total

    def finish():
        with pytest.raises(StopIteration):
            session(1500, 0).send(None)

    assert peak_of(finish) < 3_000_000  # A thousand of them take 16 MB.


def test_the_head_of_a_lazy_stream_is_not_kept():
    class Stream:
        @functools.cached_property
        def rest(self):
            return Stream()

    @tco
    def drop(stream, n):
        return drop(stream.rest, n - 1) if n else None

    assert peak_of(lambda: drop(Stream(), 10 * DEEP)) < 2_500_000  # The whole of it takes three times that.


OPENINGS = "open(os.devnull)", "tempfile.NamedTemporaryFile()", "socket.socket()", "(socket.socket(), open(os.devnull))"


@pytest.mark.parametrize("opening", OPENINGS)
def test_descriptors_never_run_out(opening, tmp_path):
    pytest.importorskip("resource")
    (tmp_path / "program.py").write_text(f"""
import os, resource, socket, tempfile
from tco import tco
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
@tco
def go(n):
    first, second = {opening}, {opening}
    return go(n - 1) if n else "done"
print(go(1500))
""")
    done = python("-W", "ignore", tmp_path / "program.py")
    assert done.stdout == "done\n", done.stderr


def test_looking_runs_none_of_the_users_code():
    class Nosy(type):
        def __getattribute__(cls, name):
            raise AssertionError(name)

        __hash__ = __eq__ = None

    class Odd(metaclass=Nosy):
        def __getattribute__(self, name):
            raise AssertionError(name)

    @tco
    def go(n, odd):
        return go(n - 1, Odd()) if n else "end"

    @tco
    def ping(n, odd):
        return [ping][0](n - 1, Odd()) if n else "end"

    assert go(100, Odd()) == ping(100, Odd()) == "end"


def test_a_local_function_that_is_weakly_held_stays_alive():
    @tco
    def subscribe(n, listeners):
        if n == 0:
            return len(listeners)

        def listener():
            return n

        listeners.add(listener)
        return subscribe(n - 1, listeners)

    assert subscribe(100, weakref.WeakSet()) == 100


@pytest.mark.parametrize("made", ["items[1:]", "(*items[1:],)"])
def test_an_address_that_another_function_takes_is_not_reused(load, made):
    module = load(
        f"""
from tco import tco
@tco
def check(items, seen):
    if id(items) in seen:
        return "cycle"
    seen.add(id(items))
    return advance(items, seen) if items else "end"
@tco
def advance(items, seen):
    return check({made}, seen)
"""
    )
    assert module.check(list(range(200)), set()) == "end"


def test_keeping_objects_calls_nothing_that_a_test_has_patched():
    @tco
    def go(n, log):
        held = Mortal(log, n)
        return go(held.name - 1, log) if n else "done"

    with mock.patch("os.open") as opened, mock.patch("os.close") as closed:
        assert go(60, []) == "done"
    assert not opened.called
    assert not closed.called


def test_a_first_argument_that_moves_to_another_parameter_lives_on():
    @tco
    def shift(n, log, first, second):
        return shift(n - 1, log, None, first) if n else log.append("end")

    shift(5, log := [], Mortal(log, "first"), None)
    assert log == ["end", "first"]


@pytest.mark.parametrize("making", ["settings.scratch", "settings[n]"])
def test_what_a_property_or_an_item_has_just_made_lives_on(load, making):
    module = load(
        f"""
import os, tempfile
from tco import tco
class Settings:
    scratch = property(lambda self: tempfile.TemporaryDirectory())
    def __getitem__(self, key):
        return tempfile.TemporaryDirectory()
@tco
def build(n, settings, folder):
    if n == 0:
        return os.path.isdir(folder)
    work = {making}
    return build(n - 1, settings, work.name)
"""
    )
    with pytest.warns(ResourceWarning):
        assert module.build(3, module.Settings(), ".")


class Pointer:
    """Like one of cffi's, what arithmetic makes of it doesn't keep it alive."""

    def __init__(self, log):
        self.log = log

    def __add__(self, offset):
        return offset

    def __del__(self):
        self.log.append("freed")


@pytest.mark.parametrize("laps", [0, 1, *range(20, 50, 3)])
def test_an_argument_that_only_meets_arithmetic_lives_on(load, laps):
    module = load(
        """
        from tco import tco
        @tco
        def wait(n, log): return [wait][0](n - 1, log) if n else skip(Pointer(log), log)
        @tco
        def skip(pointer, log): return read(pointer + 2, 30, log)
        @tco
        def read(address, n, log): return [read][0](address, n - 1, log) if n else log.append("read")
        @tco
        def advance(pointer, n, log): return advance(pointer + 2, n - 1, log) if n else log.append("read")
        @tco
        def renew(pointer, n, log): return renew(Pointer(log), n - (pointer + 1), log) if n else log.append("read")
        """
    )
    module.Pointer = Pointer
    module.wait(laps, through_copies := [])
    module.advance(Pointer(through_jumps := []), laps, through_jumps)
    module.renew(Pointer(renewed := []), laps, renewed)
    assert through_copies == through_jumps == ["read", "freed"]
    assert renewed == ["read", *["freed"] * (laps + 1)]


def test_a_loop_needs_no_more_room_than_its_calls_would():
    @tco
    def go(n, token):
        return go(n - 1, Token()) if n else "done"

    def at_depth(levels):
        return [at_depth(levels - 1)][0] if levels else go(3, None)

    assert at_depth(room() - 5) == "done"


@pytest.mark.parametrize("depth", [3, 70])
def test_what_an_iterator_gives_to_a_star_call_outlives_its_parameter(depth):
    @tco
    def go(given, n, log):
        given = None
        return go(*iter([Mortal(log, n), n - 1, log])) if n else (given, len(log))

    assert go(None, depth, []) == (None, 0)
