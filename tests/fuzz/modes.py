"""The ways to decorate a program, and the error for one that changes its meaning."""

import re
from itertools import zip_longest

from tco import stacksafe, tco

BACKENDS = "bytecode", "ast"


def decorate(mode, target, **options):
    """Apply the decorators that a mode names, from the outside in, as in "stacksafe-ast"."""
    for name in reversed(mode.split("-")):
        if name in BACKENDS:
            target = tco(target, backend=name, **options)
        elif name != "plain":
            target = stacksafe(target)
    return target


class Difference(AssertionError):
    def __init__(self, mode, kind, details):
        super().__init__(f"{mode}: {kind}: {details}")
        self.mode, self.kind = mode, kind


def compare_logs(mode, expected, log):
    """Raise a `Difference` at the first entry in which a mode's log is not the plain program's."""
    for number, (wanted, found) in enumerate(zip_longest(expected, log, fillvalue="the end")):
        if wanted != found:
            kind = " against ".join(re.match(r"\W*([a-zA-Z_ ]*)", entry)[1].strip() for entry in (wanted, found))
            before = "".join(f"\n    both: {entry}" for entry in log[max(0, number - 3) : number])
            raise Difference(mode, f"effects differ ({kind})", f"{before}\n    plain: {wanted}\n    {mode}: {found}")
