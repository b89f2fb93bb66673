"""`max_depth`, and tracebacks."""

import re
import sys
import traceback
import weakref

import pytest
from support import DEEP, Token, collector_off, finish, python, write

from tco import stacksafe
from tco.core.frames import is_ours

SHAPES = {
    "explicit stack": "def go(n, bottom): return 1 + go(n - 1, bottom) if n > 1 else bottom()",
    "through C": "def go(n, bottom): return 1 + next(map(go, [n - 1], [bottom])) if n > 1 else bottom()",
    "coroutines": "async def go(n, bottom): return 1 + await go(n - 1, bottom) if n > 1 else bottom()",
}


@pytest.fixture(params=SHAPES)
def make(request):
    """Makes a function `go(n, bottom)` that has n calls open when it calls `bottom`."""

    def make(**options):
        namespace = {"__name__": "shape"}
        exec(SHAPES[request.param], namespace)
        go = stacksafe(namespace["go"], **options)
        return (lambda *given: finish(go(*given))) if request.param == "coroutines" else go

    return make


@pytest.mark.parametrize("max_depth", [1, 20, 232, 456, 457, 777, 3001, 20_001])
def test_the_limit_is_exact(make, max_depth):
    go = make(max_depth=max_depth)
    assert go(max_depth, int) == max_depth - 1
    with pytest.raises(RecursionError, match=f"`go` went past max_depth={max_depth};"):
        go(max_depth + 1, int)


def test_each_limit_counts_its_own_functions(make):
    assert make()(DEEP, lambda: make(max_depth=10)(10, int)) == DEEP - 1 + 9


@pytest.mark.parametrize("max_depth", [0, -1, 1.5, True, None, "9"])
def test_a_bad_limit(max_depth):
    with pytest.raises(ValueError, match="max_depth must be"):
        stacksafe(max_depth=max_depth)


def test_endless_recursion_gives_its_memory_back(each_tier):
    alive = weakref.WeakSet()

    @stacksafe(max_depth=2000)
    def go(token):
        alive.add(token)
        return list(map(go, [Token()]))

    with collector_off():
        with pytest.raises(RecursionError):
            go(Token())
        assert not alive


def test_names_that_were_looked_up_on_the_way_down_are_not_kept():
    name = "".join(["made", "at the bottom"])

    @stacksafe
    def go(n):
        return next(map(go, [n - 1])) if n else hasattr(Token(), name)

    before = sys.getrefcount(name)
    go(100_000)
    assert sys.getrefcount(name) == before


@pytest.mark.parametrize("depth", [5, 800, DEEP])
def test_a_traceback_accounts_for_every_frame(make, depth):
    with pytest.raises(ZeroDivisionError) as caught:
        make()(depth, lambda: 1 / 0)
    entries = traceback.extract_tb(caught.value.__traceback__)
    names = [entry.name for entry in entries]
    gaps = re.findall(r"\[([\d,]+) frames? left out\]", "".join(traceback.format_exception(caught.value)))
    assert names.count("go") + sum(int(gap.replace(",", "")) for gap in gaps) == depth
    assert names[-2:] == ["go", "<lambda>"] and len(names) < 1000
    assert len(gaps) <= 2 * (depth > 1000)
    assert not [frame for frame, _ in traceback.walk_tb(caught.value.__traceback__) if is_ours(frame.f_code)]
    assert caught.getrepr()


def test_unprotected_frames_are_bounded_too(monkeypatch):
    @stacksafe(max_depth=DEEP)
    def enter(seen):
        seen.append(None)
        return elsewhere(40, seen)

    def elsewhere(n, seen):
        return elsewhere(n - 1, seen) if n else enter(seen)

    monkeypatch.setattr("tco.deep.stack.loans.MAX_DEPTH", 1)
    with pytest.raises(RecursionError, match="max_depth"):
        enter(seen := [])
    assert DEEP // 12 < len(seen) < DEEP // 8


@pytest.mark.parametrize("command", [[], ["-m", "tco", "run"]])
def test_the_highest_recursion_limit(command, tmp_path):
    script = """
        import sys, threading, tco
        sys.setrecursionlimit(2**31 - 1)
        go = tco.stacksafe(lambda n: n and 1 + sum(map(go, [n - 1])))
        @tco.stacksafe
        def walk(n):
            yield from walk(n - 1) if n else [1]
        def both():
            print(go(3), go(40_000), *walk(3), *walk(5000))
        both()
        threading.Thread(target=both).start()
        """
    result = python(*command, write(tmp_path / "script.py", script))
    assert result.stdout == "3 40000 1 1\n" * 2, result.stderr[-2000:]
