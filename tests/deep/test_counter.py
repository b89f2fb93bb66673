"""Deep calls while the recursion limit changes, and at moments when nothing can be imported."""

import sys
import threading

import pytest
from support import DEEP, python, room

from tco import stacksafe

SHAPES = """
import os, sys, threading, time
from tco import stacksafe

@stacksafe
def down(n, bottom=int):
    return 1 + down(n - 1, bottom) if n else bottom() or 0

@stacksafe
def items(n, bottom=int):
    yield from items(n - 1, bottom) if n else [bottom() or 0]
"""


def succeeds(program):
    result = python("-c", SHAPES + program)
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")


def test_another_thread_changes_the_limit():
    succeeds("""
def change():
    while True:
        for limit in 10_000, 1000, 2**31 - 1, 1000, 70_000:
            sys.setrecursionlimit(limit)
            time.sleep(0)
sys.setswitchinterval(1e-5)
threading.Thread(target=change, daemon=True).start()
end = time.time() + 0.5
while time.time() < end:
    assert (down(800), *items(800)) == (800, 0)
print("done")
""")


def test_the_largest_limit_is_set_at_any_depth():
    succeeds("""
def lift():
    sys.setrecursionlimit(2**31 - 1)
    down(300)
    sys.setrecursionlimit(1000)
for depth in [*range(220, 240), 500, 3000]:
    assert (down(depth, lift), *items(depth, lift)) == (depth, 0)
print("done")
""")


@pytest.mark.parametrize("limit", [150, 300, 600, 967, 1024, 2**16, 2**16 + 10, 2**16 + 300, 2**20 + 600])
def test_any_limit(limit):
    @stacksafe
    def down(n):
        return next(map(down, [n - 1])) if n else limit > 2000 or room() > limit // 3

    usual, found = sys.getrecursionlimit(), []
    thread = threading.Thread(target=lambda: found.extend(map(down, [0, 150, 777, DEEP])))
    sys.setrecursionlimit(limit)
    try:
        thread.start()
        thread.join()
    finally:
        sys.setrecursionlimit(usual)
    assert found == [True] * 4


@pytest.mark.parametrize(
    "holder, depth", [("held", 3000), ("sys.held", 800), ("os.held", 800), ("import tco; os.held", 800)]
)
def test_the_first_deep_call_comes_at_exit(holder, depth):
    """What another module holds is freed when modules are being emptied. There it must do what plain Python does."""
    succeeds(f"""
class Tree:
    def __del__(self, write=os.write):
        try:
            down({depth}, [].pop)
        except IndexError:
            write(1, b"done\\n" * ((down({depth}), *items({depth})) == ({depth}, 0)))
{holder} = Tree()
""")


@pytest.mark.parametrize("earlier, depth", [("stacksafe(lambda: int())", 3000), ("", 800)])
def test_a_function_is_decorated_at_exit(earlier, depth):
    program = f"""
import os
from tco import stacksafe
{earlier}
class Tree:
    def __del__(self, write=os.write):
        down = stacksafe(lambda n: n and 1 + down(n - 1))
        items = stacksafe(lambda: (yield 1))
        write(1, b"done" * ((down({depth}), *items()) == ({depth}, 1)))
tree = Tree()
"""
    result = python("-c", program)
    assert (result.stdout, result.stderr) == ("done", "")


def test_a_deep_call_interrupts_the_first_deep_call():
    """An audit hook stands for a signal handler, at each step of each import."""
    succeeds("""
busy, found = [], []
def interrupt(event, arguments):
    if event in ("import", "exec") and not busy:
        busy.append(1)
        found.append((down(3000), *items(3000)))
        busy.clear()
sys.addaudithook(interrupt)
assert down(3000) == 3000 and set(found) == {(3000, 0)}
print("done")
""")
