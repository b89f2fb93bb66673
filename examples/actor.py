"""An actor that moves into reloaded code with its state, as in Erlang, and never stops its loop."""

import importlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ACTOR = """
from tco import tco

@tco
def loop(total, mailbox):
    message = next(mailbox, None)
    if message is None:
        return total
    if message == "report":
        print(f"version {version}: the total is {{total:,}}")
        return loop(total, mailbox)
    return loop(total + message * {version}, mailbox)
"""


def mailbox(source: Path) -> Iterator[int | str]:
    for version in 1, 10, 100:
        source.write_text(ACTOR.format(version=version), encoding="utf-8")
        importlib.reload(sys.modules[source.stem])
        yield 0  # The call that is waiting for this message is the last to run the old code.
        yield from [1] * 100_000
        yield "report"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, folder)
        sys.dont_write_bytecode = True  # Python would miss an edit of equal length within one second.
        source = Path(folder, "counter.py")
        source.write_text(ACTOR.format(version=0), encoding="utf-8")
        importlib.import_module("counter").loop(0, mailbox(source))
