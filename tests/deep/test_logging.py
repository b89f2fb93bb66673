"""What deep recursion logs, and that logging never disturbs it."""

from support import python

PROGRAM = """
import atexit, logging, signal, sys
from tco import stacksafe
@stacksafe
def direct(n):
    return n and 1 + direct(n - 1)
@stacksafe
def through_c(n):
    return n and 1 + sum(map(through_c, [n - 1]))
"""
DEBUG = "logging.basicConfig(level=logging.DEBUG, format='%(name)s %(message)s')\n"


def test_each_kind_of_decision_is_logged_in_a_few_lines():
    result = python("-c", PROGRAM + DEBUG + "print(direct(5000), through_c(40_000))")
    assert result.stdout == "5000 40000\n"
    lines = result.stderr.splitlines()
    assert len(lines) < 10
    assert {
        "tco direct goes on with an explicit stack (1 so far)",
        "tco through_c is deep, so it gets a loan of frames (1 so far)",
        "tco through_c is deep, so it gets a loan of frames (100 so far)",
        "tco through_c is short of C stack, so it goes on in a new greenlet (1 so far)",
    } <= set(lines)


def test_logging_may_itself_be_protected_and_run_at_exit():
    result = python("-c", PROGRAM + DEBUG + "stacksafe(logging)\natexit.register(lambda: print(through_c(40_000)))")
    assert result.stdout == "40000\n"
    assert all(line.startswith("tco through_c ") for line in result.stderr.splitlines())
    assert "new greenlet" in result.stderr


def test_a_signal_handler_may_go_deep_during_a_write_to_the_log():
    interrupted = """
import io
class Interrupted(io.RawIOBase):
    def writable(self): return True
    def write(self, data):
        signal.raise_signal(signal.SIGINT)
        return len(data)
def handler(*_):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    print(direct(5000))
signal.signal(signal.SIGINT, handler)
sys.stderr = io.TextIOWrapper(io.BufferedWriter(Interrupted()), line_buffering=True)
"""
    result = python("-c", PROGRAM + interrupted + DEBUG + "print('written', file=sys.stderr)")
    assert (result.returncode, result.stdout) == (0, "5000\n")
