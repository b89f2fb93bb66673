"""What turning a tail call into statements, and a body into a loop, could get wrong."""

import asyncio
import functools
import inspect
import sys
import traceback
from pathlib import Path

import pytest
from fallback.sweep import functions_of, outcome

from tco import explain, tco

DEEP = 5_000
by_ast = tco(backend="ast")
shadowed = "global"


class Noisy:
    def __init__(self, name, log, truth=True):
        self.name, self.log, self.truth = name, log, truth

    def __bool__(self):
        self.log.append(f"{self.name} tested")
        return self.truth

    def __del__(self):
        self.log.append(f"{self.name} freed")

    def method(self):
        self.log.append("method")


def test_a_jump_leaves_nested_loops_and_skips_their_else():
    @by_ast
    def go(n, log):
        for i in range(3):
            for j in range(3):
                if j > i:
                    break
                if n % 2 and j == 1:
                    return go(n - 1, log)
            else:
                if n:
                    return go(n - 1, log + 1)
        else:
            return log

    assert go(2 * DEEP, 0) == DEEP
    assert {call.runs for call in explain(go).calls if call.tail} == {"jump"}


def test_a_comprehensions_variable_is_not_taken_for_a_local():
    @by_ast
    def go(n):
        items = [shadowed for shadowed in "ab"]
        return go(n - 1) if n else (items, shadowed)

    assert go(DEEP) == (["a", "b"], "global")


@pytest.mark.parametrize("name", ["os", "inner", "rest", "star", "walrus", "item"])
def test_every_kind_of_binding_is_undone(name):
    @by_ast
    def go(n):
        if n:
            import os.path

            def inner(): ...

            match [{}]:
                case [{**rest}, *star]:
                    [walrus := letter for letter in "a"]
            for item in "a":  # noqa: B007
                pass
            return go(n - 1)
        match name:
            case "os" | "inner":
                return os if name == "os" else inner
            case "rest" | "star":
                return rest if name == "rest" else star
        return walrus if name == "walrus" else item

    with pytest.raises(UnboundLocalError, match=name):
        go(1)


def test_a_parameter_passed_on_is_read_in_its_turn():
    @by_ast
    def go(a, b, c, d, n):
        return go(a, (a := c), d, b, n - 1) if n else (a, b, c, d)

    assert go(1, 2, 3, 4, 1) == (1, 3, 4, 2)


@pytest.mark.parametrize("star", [False, True])
def test_defaults_are_read_after_the_arguments(star):
    def changed(defaults):
        go.__defaults__ = defaults
        return 0

    @by_ast
    def go(n, defaults, value="old"):
        if n:
            return go(*[changed(defaults)], None) if star else go(changed(defaults), None)
        return value

    assert go(1, ("new",)) == "new"
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'value'"):
        go(1, None, "given")


def test_star_calls_jump_and_fail_as_python_does():
    class Owner:
        def go(self, n, *rest, **options):
            return self.go(n - 1, *rest[0], **options) if n else (rest, options)

    def outcomes():
        for rest, options in ([[[1]]], {"a": 1}), (1, {}), ([], {}):
            try:
                yield Owner().go(2, rest, **options)
            except (TypeError, IndexError) as error:
                yield str(error)

    expected = list(outcomes())
    Owner.go = by_ast(Owner.go)
    assert list(outcomes()) == expected
    endless = []
    endless.append(endless)
    assert Owner().go(DEEP, endless, a=1) == ((endless,), {"a": 1})


def test_truth_is_tested_as_often_as_it_was():
    def go(n, a, b):
        return (a and b) or (n and go(n - 1, b, a))

    logs = [], []
    for function, log in zip((go, by_ast(go)), logs, strict=True):
        function(3, Noisy("a", log, False), Noisy("b", log))
    expected, tested = ([line for line in log if "tested" in line] for log in logs)
    assert tested == expected


def consume(argument, log):
    del argument
    log.append("consumed")


def temporary_receiver(log):
    _local = Noisy("local", log)
    return Noisy("receiver", log).method()


def temporary_argument(log):
    _local = Noisy("local", log)
    return consume(Noisy("argument", log), log=log)


@pytest.mark.parametrize("function", [temporary_receiver, temporary_argument])
def test_an_ordinary_call_frees_things_in_the_same_order(function):
    expected, log, decorated = [], [], by_ast(function)
    for _ in range(2):  # The second call finds its callee in the cache.
        function(expected)
        decorated(log)
    assert log == expected


def test_await_around_a_conditional():
    @by_ast
    async def go(n, other):
        return await (other or (go(n - 1, None) if n else asyncio.sleep(0, "end")))

    assert asyncio.run(go(DEEP, None)) == "end"
    assert asyncio.run(go(1, asyncio.sleep(0, "other"))) == "other"


def test_a_call_in_a_chain_keeps_its_place_in_a_traceback():
    def go(text):
        return (
            text.strip()
            .lower()
            .index(
                "absent",
            )
        )  # fmt: skip

    places = []
    for function in go, by_ast(go):
        with pytest.raises(ValueError) as caught:
            function("")
        last = traceback.extract_tb(caught.value.__traceback__)[-1]
        places.append((last.name, last.lineno, last.end_lineno, last.colno, last.end_colno))
    assert places[0] == places[1]


def looping(n):
    if n == 0:
        return "end"
    half = n // 2
    return looping(half)


def bouncing(n):
    if n == 0:
        return dir()
    return bouncing(n - 1)


def dropping(n):
    if n:
        dropping(n - 1)
    else:
        str(n)
    return None


@pytest.mark.parametrize("function", [looping, bouncing, dropping])
def test_a_tracer_sees_the_same_lines(function, monkeypatch):
    def lines(function):
        def trace(frame, event, _):
            if event == "line" and (frame.f_code.co_filename, frame.f_code.co_name) == (__file__, function.__name__):
                seen.append(frame.f_lineno)
            return trace

        seen, previous = [], sys.gettrace()
        sys.settrace(trace)
        try:
            function(3)
        finally:
            sys.settrace(previous)
        return seen

    expected = lines(function)[: -3 if function is dropping else None]  # An eliminated call's `return None` isn't run.
    decorated = by_ast(function)
    monkeypatch.setitem(globals(), function.__name__, decorated)
    assert [line for line in lines(decorated) if line != function.__code__.co_firstlineno] == expected


def test_callees_are_spelled_as_the_runtime_reads_them():
    class Owner:
        def go(self, table):
            self.__private(), table[0].run(), table.get(0)(), super().go(), (table or self)()

    spellings = {call.callee for call in explain(by_ast(Owner.go)).calls}
    assert spellings >= {"self._Owner__private", "table[...].run", "table.get(...)", "super(...).go", "(...)"}


@pytest.mark.parametrize("module", [functools, asyncio.tasks])
def test_real_code(module):
    assert {outcome(code) for code in functions_of(Path(inspect.getfile(module)))} == {"rewritten"}


def test_a_fault_of_the_compilers_does_not_reach_the_program():
    """The compiler of 3.13 raises ValueError for this function's private copy."""

    @tco(backend="ast")
    def go(n, total):
        if n <= (0 if True else 1):
            return total
        return [go][0](n - 1, total + 1)

    assert go(200, 0) == 200
