"""The comparison has teeth: it catches each fault that is planted in the rewriter."""

import opcode
import re
import sys

import pytest
from fuzz.campaign import Campaign, run


def failure_with(fault, **options):
    options = {"shrinks": False, "families": ("short",)} | options
    failure = run(Campaign(programs=1000, modes=("bytecode",), fault=fault, **options)).failure
    assert failure is not None
    return failure


@pytest.mark.parametrize("fault", ["missing_guard", "reused_cell", "stale_local", "early_release", "lost_lifetimes"])
def test_a_change_of_meaning_is_caught(fault):
    assert re.search("bytecode: (effects differ|an object ends early)", failure_with(fault))


@pytest.mark.parametrize("fault", ["ignored_handler", "borrowed_store"])
def test_unsafe_bytecode_is_caught_without_the_verifier(fault):
    """Few programs show these faults on every interpreter, so the search starts near some that do."""
    if fault == "borrowed_store" and "LOAD_FAST_BORROW" not in opcode.opmap:
        pytest.skip("this interpreter has no borrowed loads")
    failure = failure_with(fault, first_seed=470)
    assert "bytecode: effects differ" in failure or "Fatal Python error" in failure


def test_a_crash_still_shows_the_program():
    failure = failure_with("crash")
    assert "Fatal Python error" in failure
    assert "STARTS = [" in failure


def test_an_eliminated_call_that_uses_stack_is_caught():
    assert "bytecode: stack grows" in failure_with("idle_trampoline")


def test_a_leak_is_caught():
    assert "bytecode: leak" in failure_with("immortal_cache")


@pytest.mark.skipif(sys.platform == "win32", reason="shrinking forks")
def test_a_failing_program_is_shrunk():
    found, shrunk = failure_with("idle_trampoline", shrinks=True).split("Shrunk:")
    assert "stack grows" in shrunk
    assert len(shrunk) < len(found) / 2
