"""What the tests of the decorators share."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

DEEP = 5_000
"""Well past the recursion limit."""

UNKNOWN_SYSTEM = "import sys; real, sys.platform = sys.platform, 'unknown'; import tco.deep.system; sys.platform = real"
"""A line after which tco can't ask the system anything."""

_PIPES = {"PYTHONIOENCODING": "utf-8"} if sys.platform == "win32" else {}


def stack_depth():
    frame, depth = sys._getframe(1), 0
    while frame:
        frame, depth = frame.f_back, depth + 1
    return depth


def finish(coroutine):
    """The result of a coroutine that needs no event loop."""
    try:
        while True:
            coroutine.send(None)
    except StopIteration as stop:
        return stop.value


@contextmanager
def collector_off():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def on_alarm(handler=signal.default_int_handler):
    """The collector is off meanwhile: hypothesis gives it a callback, and Python drops an error raised in one."""
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        with collector_off():
            yield
    finally:
        signal.signal(signal.SIGALRM, previous)


def write(path, source):
    path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
    return path


def python(*arguments, cwd=None, typed=None, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=typed,
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env={**os.environ, **_PIPES, **environment},
        timeout=120,
    )


class Token:
    """Something whose life can be watched with a weak reference."""


def room():
    """How many more calls fit under the recursion limit."""
    try:
        return 1 + room()
    except RecursionError:
        return 0
