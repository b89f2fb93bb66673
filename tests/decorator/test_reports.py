"""What the decorator tells its user: tracebacks, `explain`, `strict`, `history` and warnings."""

import dataclasses
import functools
import inspect
import io
import sys
import textwrap
import traceback

import pytest
from support import DEEP

from tco import TailCallError, TailCallWarning, explain, stacksafe, tco


def entries(function, *arguments):
    with pytest.raises(ArithmeticError) as caught:
        function(*arguments)
    return [(entry.name, entry.line) for entry in traceback.extract_tb(caught.value.__traceback__)[1:]]


def test_a_traceback_does_not_grow_and_ends_where_the_error_is():
    @tco
    def ping(n):
        return pong(n - 1)

    def pong(n):
        return ping(n) if n else 1 / n

    for depth in *range(1, 70), DEEP:
        found = entries(ping, depth)
        assert (found[0], found[-1]) == (("ping", "return pong(n - 1)"), ("pong", "return ping(n) if n else 1 / n"))
        assert len(found) < 39


def test_a_wrong_call_is_always_shown_at_its_line():
    @tco
    def first(n):
        return [second][0](n)

    @tco
    def second(n, needed=None):
        return [third][0](n)

    @tco
    def third(n, needed):
        return n

    for _ in range(4):
        with pytest.raises(TypeError) as caught:
            first(0)
        assert traceback.extract_tb(caught.value.__traceback__)[-1].line == "return [third][0](n)"


def test_a_traceback_can_show_each_frames_arguments():
    @tco
    def ping(n, captured):
        return pong(n - 1, lambda: captured)

    def pong(n, captured):
        return ping(n, None) if n else 1 / n

    with pytest.raises(ZeroDivisionError) as caught:
        ping(DEEP, None)
    frames = [inspect.getargvalues(frame) for frame, _ in traceback.walk_tb(caught.value.__traceback__)][1:]
    shown = [inspect.formatargvalues(*arguments) for arguments in frames]
    assert shown[0] == f"(n={DEEP}, captured=None)"
    assert shown[-1].startswith("(n=0")


def test_explain_gives_each_call_a_verdict(backend):
    def wrap(function):
        return functools.wraps(function)(lambda n: function(n))

    @wrap
    @tco
    def wrapped(n):
        return n

    @tco
    def go(n, k):
        if n == 1:
            return 1 + go(0, k)
        if n == 2:
            try:
                return go(0, k)
            except KeyError:
                return go(0, k)
        if n == 3:
            with k:
                return go(0, k)
        if n == 4:
            return wrapped(n)
        return go(n - 1, k) if n else k(n)

    explanation = explain(go)
    assert explanation.backend == backend
    assert [(call.callee, call.tail, call.runs, call.code) for call in explanation.calls] == [
        ("go", False, "ordinary", "TCO001"),
        ("go", False, "ordinary", "TCO002"),
        ("go", False, "ordinary", "TCO004"),
        ("go", False, "ordinary", "TCO003"),
        ("wrapped", True, "ordinary", "TCO008"),
        ("go", True, "jump", None),
        ("k", True, "trampoline", None),
    ]
    first = explanation.calls[0]
    assert (first.line - go.__code__.co_firstlineno, first.column) == (3, 24)
    assert "its result feeds `+`" in str(explanation)
    assert "&lt;locals&gt;" in explanation._repr_html_()


def test_strict_shows_the_line_at_decoration():
    with pytest.raises(TailCallError, match=r"return n \* go\(n - 1\)\n +\^{9}\n +TCO001"):

        @tco(strict=True)
        def go(n):
            return n * go(n - 1)


def test_strict_waits_for_a_partner_that_is_defined_later():
    @tco(strict=True)
    def ping(n):
        return pong(n - 1) if n else 0

    def pong(n):
        return 1 + ping(n)

    for _ in range(2):
        with pytest.raises(TailCallError, match=r"1 \+ ping\(n\)"):
            ping(0)


def test_strict_refuses_an_outer_decorator_on_the_cycle():
    @functools.cache
    @tco(strict=True)
    def go(n):
        return go(n - 1) if n else 0

    with pytest.raises(TailCallError, match="TCO008"):
        go(0)


def test_strict_accepts_calls_that_do_not_recur():
    @tco(strict=True)
    def go(n):
        return go(abs(n) - 1) if n else len(str(n))

    assert go(DEEP) == 1


def test_a_useless_decorator_warns_at_the_users_line():
    def go(n):
        return n and 1 + go(n - 1)

    with pytest.warns(TailCallWarning, match="stacksafe") as caught:
        assert tco(go)(3) == 3
    assert [warning.filename for warning in caught] == [__file__]


def test_a_class_does_not_warn_about_its_methods():
    @tco
    class Tree:
        def size(self, n):
            return n and 1 + self.size(n - 1)

    assert Tree().size(3) == 3


def test_history_is_short_and_bounded():
    class Unprintable:
        def __repr__(self):
            raise OSError

    @tco(history=2)
    def ping(n, payload):
        return pong(n - 1, payload)

    def pong(n, payload):
        return ping(n, payload) if n else 1 / n

    with pytest.raises(ZeroDivisionError) as caught:
        ping(DEEP, ["x" * 10**6, Unprintable()])
    (note,) = caught.value.__notes__
    _, older, newer = note.splitlines()
    assert "ping(n=1, " in older and "pong(n=0, " in newer
    assert len(note) < 500


@pytest.mark.parametrize("target", [len, 3, functools.cache(len), functools.partial(len)])
def test_other_objects_are_refused(target):
    with pytest.raises(TypeError, match="needs a Python function or a class"):
        tco(target)


@pytest.mark.parametrize("options", [{"backend": "fast"}, {"history": -1}, {"history": "3"}], ids=str)
def test_wrong_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tco(**options)


def test_the_environment_can_switch_it_off(monkeypatch):
    monkeypatch.setenv("TCO_BACKEND", "off")
    assert tco(entries) is tco(backend="bytecode")(entries) is entries
    monkeypatch.setenv("TCO_BACKEND", "none")
    with pytest.raises(ValueError, match="TCO_BACKEND must be one of auto, bytecode, ast, off, not 'none'"):
        tco(entries)


def test_strict_refuses_a_cycle_through_another_kind_of_function():
    @tco(strict=True)
    async def actor(n):
        return await route(n) if n else 0

    @tco
    def route(n):
        return actor(n - 1)

    assert explain(actor).calls[0].code == "TCO009"
    with pytest.raises(TailCallError, match="only between coroutines"):
        actor(3).send(None)


def test_strict_takes_no_method_of_a_file_for_recursion():
    @tco(strict=True)
    class Counting:
        def write(self, file, text):
            return 1 + file.write(text)

    assert Counting().write(io.StringIO(), "ab") == 3


def note_of(function, *arguments):
    with pytest.raises(RecursionError) as caught:
        function(*arguments)
    (note,) = caught.value.__notes__
    return note


def test_an_overflow_names_the_call_that_grew_the_stack_and_the_fix():
    def size(n):
        return 1 + walk(n)

    @tco
    def walk(n):
        return n and size(n - 1)

    note = note_of(walk, DEEP)
    assert "return 1 + walk(n)\n  TCO001 the call to `walk`: its result feeds `+`. Fix: " in note
    assert "size(n - 1)" not in note


def test_an_overflow_through_a_wrapper_or_an_operator():
    @functools.cache
    @tco
    def cached(n):
        return n and cached(n - 1)

    @tco
    class Number:
        def __neg__(self):
            return abs(-self)

    assert "TCO008 the call to `cached`" in note_of(cached, 10 * DEEP)
    assert "the call that Python makes to `__neg__`" in note_of(Number().__neg__)


def apply(function, *arguments):
    return function(*arguments)


def test_explain_says_what_only_running_can_tell_and_why_a_call_is_no_jump():
    @tco
    def go(n, k):
        if n == 1:
            return apply(go, 0, k)
        return again(n - 1, k) if n else k(n)

    again = go
    through, alias, unknown = explain(go).calls
    assert (through.code, alias.code, unknown.code) == (None, None, None)
    assert through.remark.startswith("decided at run time") and unknown.remark.startswith("decided at run time")
    assert (alias.runs, alias.remark) == ("trampoline", "no jump, because it isn't called by its own name")


def test_explain_advises_nothing_that_has_been_done_or_cannot_be():
    @stacksafe
    @tco
    def total(n):
        return textwrap.dedent("") if n < 0 else total(n - 1) if n % 2 else n and n + total(n - 1)

    @tco
    def strip(text):
        return textwrap.dedent(text)

    assert "Fix" not in str(explain(total))
    assert "@stacksafe already" in str(explain(total))
    assert "put @tco on the callee" not in str(explain(strip))


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports are new in 3.15")
def test_explain_sees_through_a_lazy_import_and_does_not_trigger_it(load):
    load("from tco import tco\n@tco\ndef other(n): return n", "loaded")
    module = load(
        "from tco import tco\nlazy from loaded import other\nlazy from absent import missing\n"
        "@tco\ndef go(n): return other(n) if n else missing(n)"
    )
    assert [(call.runs, call.code) for call in explain(module.go).calls] == [("trampoline", None)] * 2
    assert module.go(1) == 1


def test_explain_promises_nothing_of_a_function_that_was_registered_undecorated():
    @functools.singledispatch
    def visit(node):
        return node

    @tco
    @visit.register
    def visit_number(node: int):
        return visit(node - 1 if node else None)

    (call,) = explain(visit_number).calls
    assert (call.runs, call.code, call.fix) == ("ordinary", "TCO009", "put @tco under `register`")


def test_explain_promises_nothing_of_a_dispatcher_of_coroutines():
    @functools.singledispatch
    async def visit(node):
        return node

    @visit.register
    @tco
    async def visit_number(node: int):
        return await visit(node - 1 if node else None)

    assert [(call.runs, call.code) for call in explain(visit_number).calls] == [("ordinary", "TCO009")]


def test_a_module_that_is_not_finished_is_told_so(load):
    with pytest.warns(TailCallWarning, match="later"):
        load("import sys\nfrom tco import tco\ntco(sys.modules[__name__])\ndef later(n): return later(n)")


def test_decisions_are_logged(load, caplog):
    module = load("from tco import tco\n@tco\ndef go(n, _): return [go][0](n - 1, bytes(n * 1000)) if n else 0")
    with caplog.at_level("DEBUG", "tco"):
        module.go(200, None)
    assert "go: a private copy is written" in caplog.messages
    assert "go: its calls leave large values behind, so each is weighed" in caplog.messages


def test_a_dataclass_is_explained_without_its_generated_methods():
    @tco
    @dataclasses.dataclass(frozen=True)
    class Counter:
        step: int

        def count(self, n):
            return self.count(n - self.step) if n else "done"

    assert Counter(1).count(DEEP) == "done"
    assert [call.callee for call in explain(Counter).calls] == ["self.count"]
