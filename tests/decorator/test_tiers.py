"""Short chains are ordinary calls, long ones turn to private copies, and neither chance nor spelling decides."""

import dis
import functools
import gc
import logging
import queue
import sys
import threading
import traceback
import weakref
from fractions import Fraction
from unittest import mock

import pytest
from support import DEEP, finish, python, stack_depth, write

from tco import explain, stacksafe, tco


def test_a_short_chain_keeps_its_frames():
    @tco
    def first(n):
        return second(n)

    @tco
    def second(n):
        return first(n - 1) if n else [entry.name for entry in traceback.extract_stack()[-6:]]

    gc.collect()  # Frames in the tracebacks of other tests count as open calls.
    assert first(2) == ["first", "second"] * 3


def test_recursion_of_other_kinds_has_all_the_room_that_it_had():
    def deepest(decorate):
        @decorate
        def size(n):
            return pick(n)

        @decorate
        def pick(n):
            return add(n)

        def add(n):
            return (1 + size(n - 1)) if n > 0 else int(stack_depth())

        return size(250) - 250

    assert deepest(tco) <= deepest(lambda function: function)


@pytest.mark.parametrize("members", [2, 3, 5, 12, 60])
@pytest.mark.parametrize("decorated", ["first", "all"])
def test_a_traceback_is_short_whatever_the_cycle(load, members, decorated):
    source = "from tco import tco\n" + "".join(
        f"{'@tco' * (decorated == 'all' or not k)}\ndef f{k}(n): return f{(k + 1) % members}(n - 1) if n else 1 / n\n"
        for k in range(members)
    )
    first = load(source).f0
    for depth in *range(1, 100, 3), DEEP:
        with pytest.raises(ZeroDivisionError) as caught:
            first(depth)
        entries = traceback.extract_tb(caught.value.__traceback__)
        assert len(entries) <= 40
        assert entries[-1].name == f"f{depth % members}"


@pytest.mark.parametrize("others", [5, 23, 53, 250])
def test_short_chains_in_each_round_never_hide_a_long_one(load, others):
    module = load(
        f"""
        from tco import tco
        def width(x): return x.bit_length()
        @tco
        def measure(x): return width(x)
        def resume(k, n, unused): return k(n)
        @tco
        def rounds(n):
            if n == 0: return "done"
            for item in range({others}): measure(item)
            return resume(rounds, n - 1, None)
        """
    )
    assert {module.rounds(1) for _ in range(30)} | {module.rounds(1500)} == {"done"}


def test_an_undecorated_state_that_loops_is_found_behind_a_warm_site(load):
    module = load(
        """
        from tco import tco
        @tco
        def scan(text, at): return STATES[text[at]](text, at + 1)
        def stop(text, at): return at
        def quoted(text, at): return quoted(text, at + 1) if text[at] != '"' else scan(text, at + 1)
        STATES = {".": stop, '"': quoted}
        """
    )
    assert {module.scan(".", 0) for _ in range(50)} == {1}
    assert module.scan(f'"{"x" * DEEP}".', 0) == DEEP + 3


def test_a_chain_in_step_with_another_threads_recursion():
    turns = queue.SimpleQueue(), queue.SimpleQueue()

    def take_turn(mine):
        turns[1 - mine].put(None)
        turns[mine].get(timeout=20)

    @tco
    def chain(n):
        if n < 300:
            take_turn(0)
        return [chain][0](n + 1) if n < DEEP else stack_depth()

    @tco
    def deepen(n):
        return wait(n)

    def wait(n):
        take_turn(1)
        return n and [deepen(n - 1)]

    turns[1].put(None)
    other = threading.Thread(target=deepen, args=[299])
    other.start()
    assert chain(0) < stack_depth() + 300
    other.join()


def through_instance(function):
    return type("Callable", (), {"__call__": tco(lambda self, n: function(n))})()


def through_dispatch(function):
    dispatcher = functools.singledispatch(lambda n: "default")
    dispatcher.register(int, function)
    return dispatcher


def through_dispatch_method(function):
    class Visitor:
        @functools.singledispatchmethod
        def visit(self, n):
            return "default"

        visit.register(int, tco(lambda self, n: function(n)))

    return Visitor().visit


@pytest.mark.parametrize("wrap", [functools.partial, through_instance, through_dispatch, through_dispatch_method])
def test_other_callables_that_end_in_a_decorated_function(wrap):
    @tco
    def go(n):
        return again(n - 1) if n else stack_depth()

    again = wrap(go)
    assert go(DEEP) < stack_depth() + 70


def test_patching_and_late_registration_take_effect_at_the_next_call():
    class Counter:
        @tco
        def __call__(self, n):
            if n == 100:
                Counter.__call__ = lambda self, n: ("patched", n)
            return self(n - 1)

    @tco
    def count(n):
        if n == 100:
            dispatcher.register(int, lambda n: ("registered", n))
        return dispatcher(n - 1)

    dispatcher = through_dispatch(count)
    assert (Counter()(DEEP), count(DEEP)) == (("patched", 99), ("registered", 99))


def test_a_class_covers_what_its_dispatching_method_has_registered():
    @tco
    class Visitor:
        @functools.singledispatchmethod
        def visit(self, node):
            return node

        @visit.register
        def _(self, node: int):
            return self.visit(node - 1 if node else "end")

    assert Visitor().visit(DEEP) == "end"


def test_a_whole_module(load):
    module = load(
        """
        from os.path import join
        def down(n): return down(n - 1) if n else "down"
        def make(): return lambda n: STORED[0](n - 1) if n else "stored"
        class Outer:
            class Inner:
                @staticmethod
                def go(n): return Outer.Inner.go(n - 1) if n else "inner"
        STORED = [make(), down]
        """
    )
    foreign = module.join.__code__
    assert tco(tco(module)) is module
    assert [module.STORED[0](DEEP), module.STORED[1](DEEP), module.Outer.Inner.go(DEEP)] == ["stored", "down", "inner"]
    assert (module.join.__code__, module.STORED[1]) == (foreign, module.down)


def test_a_protected_module_stays_protected(load):
    # Any later module of the same name is protected too.
    module = tco(stacksafe(load("def total(n): return n and n + total(n - 1)", "protected_sample")))
    assert module.total(DEEP) == DEEP * (DEEP + 1) // 2


@pytest.mark.parametrize("held", ["audit", "[audit][0]", "LATER[n < 100][0]"])
@pytest.mark.parametrize("action", ["{}.add(n)", "{}.total", "{}[n]", "len({})"])
def test_a_helper_sees_who_called_it(load, caplog, action, held):
    if "LATER" in held and "add" not in action:
        pytest.skip("only a call can be guarded in a frame that is already shared")
    module = load(
        f"""
        import logging
        from tco import tco
        class Audit:
            def add(self, *_):
                return logging.getLogger("audit").warning("", stacklevel=2) or 0
            __getitem__ = __len__ = add
            total = property(add)
        LATER = [[set()], [set()]]
        @tco
        def first(n, audit): return n and second(n - 1, audit)
        def second(n, audit):
            {action.format(held)}
            return third(n, audit)
        def third(n, audit):
            {action.format(held)}
            return first(n, audit)
        """
    )
    if "LATER" in held:
        module.first(200, None)
        module.LATER[1][0] = module.Audit()
    with caplog.at_level(logging.WARNING):
        module.first(200, None if "LATER" in held else module.Audit())
    assert [record.funcName for record in caplog.records] == ["second", "third"] * (100 if "LATER" in held else 200)


def test_closures_with_variables_of_one_name_stay_apart_under_a_debugger():
    def make(step, following):
        @tco
        def go(n, total):
            return following[0](n - 1, total + step) if n else total

        return go

    ends = [], []
    ping, pong = make(1, ends[0]), make(100, ends[1])
    ends[0].append(pong), ends[1].append(ping)

    def debugger(frame, event, argument):
        dict(frame.f_locals)
        return debugger

    previous = sys.gettrace()
    sys.settrace(debugger)
    try:
        traced = ping(400, 0)
    finally:
        sys.settrace(previous)
    assert traced == ping(400, 0) == 20_200


def test_new_code_and_new_defaults_reach_a_long_chain(load):
    module = load(
        """
        from tco import tco
        @tco
        def ping(n, total): return TABLE[0](n - 1, total) if n else total
        def pong(n, total, step=1): return ping(n, total + step)
        TABLE = [pong]
        """
    )
    assert [module.ping(200, 0), module.ping(200, 0)] == [200, 200]
    module.pong.__defaults__ = (2,)
    assert module.ping(200, 0) == 400
    module.pong.__code__ = eval("lambda n, total, step: ping(n, total - step)").__code__
    assert module.ping(200, 0) == -400


@pytest.mark.parametrize("start", [0, 1, 23, 24, 25, 4096, 4097, 9000, True, 50.0, Fraction(50)], ids=repr)
@pytest.mark.parametrize("total", [0, 0.1, Fraction(1, 3)], ids=repr)
def test_counting(start, total):
    @tco
    def down(n, total):
        return total if n <= 0 else down(n - 3, total * 1 + n)

    @tco
    def up(n, bound, total):
        if n == bound:
            return total
        return up(n + 1, bound, total + n) if n % 5 else up(n + 1, bound, total - 1)

    expected, n = total, start
    while n > 0:
        expected, n = expected * 1 + n, n - 3
    assert repr(down(start, total)) == repr(expected)
    assert up(0, start, total) == pytest.approx(total + sum(n if n % 5 else -1 for n in range(int(start))))


def test_a_count_sees_a_rebinding_in_the_round_that_makes_it():
    class Total:
        def __add__(self, n):
            nonlocal go
            go = (lambda n, total: n) if n == 500 else go
            return self

    @tco
    def go(n, total):
        return go(n - 1, total + n) if n else "end"

    assert go(1000, Total()) == 498


def test_a_function_that_a_long_chain_has_met_is_freed_by_one_collection(load):
    module = load("from tco import tco\n@tco\ndef go(n): return [go][0](n - 1) if n else n")
    namespace = {}
    exec(module.__loader__.get_code(module.__name__), namespace)
    namespace["go"](DEEP)
    alive = weakref.ref(namespace["go"])
    del namespace
    gc.collect()
    assert alive() is None


def test_a_failure_in_the_bytecode_library_falls_back():
    from bytecode import ConcreteBytecode

    from tco.assembler import handlers

    def go(n):
        try:
            n -= 1
        finally:
            pass
        return go(n) if n else "done"

    go.__code__ = go.__code__.replace()
    handlers.protected_ranges.cache_clear()
    with (
        mock.patch.dict("os.environ", TCO_BACKEND="auto"),
        mock.patch.object(ConcreteBytecode, "from_code", side_effect=OSError),
    ):
        go = tco(go)
    assert (go(DEEP), explain(go).backend) == ("done", "ast")


@pytest.mark.parametrize("setting", ["del gc.callbacks", "del opcode.hasjrel", "del opcode.hasconst", "lazy"])
def test_other_interpreters_ways(tmp_path, setting):
    if setting == "lazy" and sys.version_info < (3, 15):
        pytest.skip("lazy imports are new in 3.15")
    source = f"""
        import dis, gc, opcode
        {"pass" if setting == "lazy" else setting}
        from tco import tco
        @tco
        def ping(n): return pong(n - 1) if n else "done"
        def pong(n): return ping(n)
        print(ping({DEEP}))
    """
    flags = ["-X", "lazy_imports=all"] * (setting == "lazy")
    done = python("-W", "error", *flags, write(tmp_path / "program.py", source), TCO_BACKEND="auto")
    assert done.stdout == "done\n", done.stderr


@pytest.mark.parametrize("decorate", [tco, lambda function: function], ids=["decorated", "plain"])
def test_a_depth_check_is_not_lost_with_the_call_that_leads_to_it(decorate):
    @stacksafe
    @decorate
    def first(n):
        return n and second(n - 1)

    @functools.cache
    @tco
    def second(n):
        return n and third(n - 1)

    @functools.cache
    @tco
    def third(n):
        return n and first(n - 1)

    assert first(DEEP) == 0


@pytest.mark.parametrize("kind", ["plain", "generator", "coroutine"])
@pytest.mark.parametrize("protected", ["@stacksafe", "@tco\n@stacksafe"], ids=["partner", "decorated"])
@pytest.mark.parametrize("hops", [1, 40])
def test_tco_never_undoes_stacksafe(load, kind, protected, hops):
    start, call = {"plain": ("def", ""), "generator": ("def", "yield from "), "coroutine": ("async def", "await ")}[
        kind
    ]
    module = load(
        f"""
from tco import stacksafe, tco
@tco
{start} first(n): return n and ({call}second(n, {hops}))
@tco
{start} second(n, hops): return ({call}third(n, hops))
{protected}
{start} third(n, hops): return ({call}second(n, hops - 1)) if hops else ({call}plus_one(n))
{start} plus_one(n): return 1 + ({call}first(n - 1))
"""
    )
    result = module.first(600)
    assert (result if kind == "plain" else finish(result)) == 600


def test_a_protected_partner_is_eliminated_too(load):
    module = load(
        """
        from support import stack_depth
        from tco import stacksafe, tco
        @tco
        def ping(n): return pong(n - 1) if n else stack_depth()
        @stacksafe
        def pong(n): return ping(n)
        """
    )
    assert module.ping(DEEP) < stack_depth() + 70


def test_suspended_chains_hide_no_other_chain():
    @tco
    def walk(n, pause_at):
        if n == pause_at:
            yield n
        return (yield from [walk][0](n - 1, pause_at)) if n else stack_depth()

    suspended = [walk(n, 0) for n in range(40)]
    assert [*map(next, suspended)] == [0] * 40
    assert finish(walk(DEEP, None)) < stack_depth() + 70


@pytest.mark.parametrize("laps", range(20, 70, 3))
def test_a_helper_that_is_on_no_cycle_finds_its_caller_however_long_the_chain(load, laps):
    module = load(
        """
        import sys
        from tco import tco
        @tco
        def ping(n): return [pong][0](n - 1) if n else helper()
        @tco
        def pong(n): return [ping][0](n)
        def helper(): return same(sys._getframe(1).f_code.co_name)
        def same(value): return value
        """
    )
    assert {module.ping(laps), module.ping(laps), module.ping(laps + 1), module.ping(laps + 2)} == {"ping"}


@pytest.mark.skipif(sys.version_info < (3, 14), reason="placeholders are new in 3.14")
def test_a_partial_with_a_placeholder():
    @tco
    def go(n, step, total):
        return functools.partial(go, functools.Placeholder, step)(n - step, total + 1) if n else total

    assert go(2 * DEEP, 2, 0) == DEEP


@pytest.mark.parametrize("cover", [tco, stacksafe])
def test_a_module_is_covered_after_its_functions_have_been_copied(load, cover):
    source = "from tco import tco\ndef ping(n): return n and pong(n - 1)\n@tco\ndef pong(n): return ping(n)"
    module = load(source, f"copied_before_{cover.__name__}")
    assert module.ping(DEEP) == cover(module).ping(DEEP) == 0


def test_the_first_calls_of_a_large_class_disassemble_each_method_once(load):
    rules = range(20)
    methods = "".join(f"    def rule{number}(self): return self.node({number})\n" for number in rules)
    parser = tco(load(f"class Parser:\n    def node(self, number): return number\n{methods}")).Parser()
    gc.collect()  # Without the GIL, the methods that were replaced last until then.
    with mock.patch("tco.tailcalls.runtime.module_code.dis", wraps=dis) as watched:
        for number in rules:
            assert [getattr(parser, f"rule{number}")() for _ in range(100)] == [number] * 100
    disassembled = [call.args[0].co_name for call in watched.get_instructions.call_args_list]
    assert len(disassembled) == len(set(disassembled))
