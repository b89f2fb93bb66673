"""Make a failing program smaller. Each candidate runs in a child process, so this also works for a crash."""

import ast
import os
import signal
import zlib

from fuzz.compare import compare
from fuzz.modes import Difference
from fuzz.world import World


def shrink(source, path, modes):
    """A program that fails in the same way, from which no single part can be taken."""
    wanted = _outcome(source, path, modes)
    progress = bool(wanted)
    while progress:
        progress, number = False, 0
        tree = ast.parse(source)
        edits = list(_edits(tree))
        while number < len(edits):
            holder, key, smaller = edits[number]
            kept, holder[key] = holder[key], smaller
            candidate = ast.unparse(tree) + "\n"
            holder[key] = kept
            if len(candidate) < len(source) and _outcome(candidate, path, modes) == wanted:
                source, progress, tree = candidate, True, ast.parse(candidate)
                edits = list(_edits(tree))
            else:
                number += 1
    return source


def _edits(tree):
    starts = tree.body[-1].value
    yield from ((vars(starts), "elts", [start]) for start in starts.elts)
    for node in [tree, *(node for statement in tree.body[:-1] for node in ast.walk(statement))]:
        fields = vars(node)
        for name, value in ast.iter_fields(node):
            if name in ("body", "orelse", "finalbody", "decorator_list", "elts", "keywords") and type(value) is list:
                for index, child in enumerate(value):
                    # Without its fuel a program wouldn't end.
                    if not isinstance(child, ast.For | ast.Assign) or "fuel" not in ast.unparse(child):
                        for inner in [], getattr(child, "body", None):
                            if type(inner) is list:
                                yield fields, name, [*value[:index], *inner, *value[index + 1 :]]
            for holder, key in (
                [(value, place) for place in range(len(value))] if type(value) is list else [(fields, name)]
            ):
                if isinstance(holder[key], ast.expr) and not isinstance(holder[key], ast.Constant):
                    parts = [part for part in ast.iter_child_nodes(holder[key]) if isinstance(part, ast.expr)]
                    yield from ((holder, key, part) for part in [ast.Constant(0), *parts])


def _outcome(source, path, modes):
    """0 if the program passes, is not valid or doesn't end. Otherwise a number for the way in which it fails."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return 0 if status == -signal.SIGVTALRM else max(status, -1)
    status = 0
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.5)
        plain = World(compile(source, path, "exec"), lambda target, **options: target)
        plain.load()
        if not any("RecursionError" in entry for entry in plain.run()):
            compare(source, path, modes)
    except Difference as difference:
        status = 1 + zlib.crc32(f"{difference.mode} {difference.kind}".encode()) % 250
    finally:
        os._exit(status)
