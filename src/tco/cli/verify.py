"""`tco verify`: compare each decorated function with its original, on inputs drawn from its type hints."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tco.cli.targets import load_target
from tco.cli.terminal import CommandError, counted, show
from tco.core.discovery import functions_in
from tco.core.marks import origin_of
from tco.lint.graph.call_graph import CallGraph
from tco.lint.names.resolver import Names
from tco.lint.source.errors import SourceError
from tco.lint.source.files import SourceFile
from tco.lint.source.outline import DEF
from tco.testing.equivalence import Comparison, Difference, Inconclusive, require_hypothesis


class _Verdict(Enum):
    """What is said of a function. The value is its style."""

    SAME = "bold green"
    DIFFERS = "bold red"
    SKIPPED = "bold yellow"


class _Subject(NamedTuple):
    """A function to compare."""

    name: str
    function: Any
    """None for a nested function, which doesn't exist until another one runs."""


_MARGIN = len("differs ")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Compare each function under @tco or @stacksafe with its original, on inputs drawn from its type hints.\n"
        "This runs the code: it imports the file, and calls each function many times with arbitrary arguments."
    )
    parser.epilog = """\
examples:
  tco verify maths.py
  tco verify --examples 1000 package.module:Parser.parse

The exit status is 0 if no function differs, 1 if one does, and 2 if nothing could be compared."""
    parser.add_argument(
        "targets", nargs="+", metavar="FILE_OR_MODULE[:FUNCTION]", help="a class stands for its methods"
    )
    parser.add_argument("--examples", type=int, default=100, metavar="N", help="inputs for each function; default: 100")


def execute(arguments: argparse.Namespace) -> int:
    if arguments.examples < 1:
        raise CommandError("--examples must be 1 or more")
    try:
        require_hypothesis()
    except ImportError as error:
        raise CommandError(str(error)) from None
    from hypothesis.configuration import set_hypothesis_home_dir

    verdicts: Counter[_Verdict] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)  # Or it leaves its caches in the user's folder.
        for name, function in [subject for target in arguments.targets for subject in _subjects(target)]:
            verdict, detail = _verify(function, arguments.examples)
            verdicts[verdict] += 1
            first, *rest = detail.split("\n")
            show([[(verdict.name.lower().ljust(_MARGIN), verdict.value), (name, "bold"), (f": {first}", "")]])
            show([(" " * _MARGIN + line, "")] for line in rest)
            sys.stdout.flush()
    same, different, skipped = (verdicts[verdict] for verdict in _Verdict)
    show([[], [(f"{same:,} same, {different:,} different, {skipped:,} skipped.", "bold")]])
    if not same and not different:
        sys.stdout.flush()
        raise CommandError("nothing was compared")
    return 1 if different else 0


def _verify(function: Any, examples: int) -> tuple[_Verdict, str]:
    """Compare one function, and give the verdict with its grounds."""
    if function is None:
        return _Verdict.SKIPPED, "it is nested, so only the function around it can call it"
    from hypothesis import settings

    from tco.testing.inputs import NoInputs

    comparison = Comparison(function)
    try:
        comparison.run((), {}, settings(max_examples=examples))
    except Difference as difference:
        return _Verdict.DIFFERS, str(difference)
    except (Inconclusive, NoInputs) as obstacle:
        return _Verdict.SKIPPED, str(obstacle)
    except Exception as error:  # Drawing an instance runs its class's own code.
        return _Verdict.SKIPPED, f"drawing its arguments raised {type(error).__name__}: {error}"
    detail = counted(comparison.compared, "input")
    if comparison.raised:
        detail += f", of which {comparison.raised:,} raised an exception"
    if comparison.overflowed:
        detail += f"; on {comparison.overflowed:,} more it overflows the stack, as its original does"
    if endless := comparison.discarded - comparison.overflowed:
        detail += f"; {endless:,} more too deep or too slow"
    return _Verdict.SAME, detail


def _subjects(target: str) -> list[_Subject]:
    """The functions that a target stands for. One that is named needs no decorator: it may call one that has."""
    module, named = load_target(target)
    name = target.rpartition(":")[2]
    if named is not None and not isinstance(named, type | ModuleType):
        function = _getter_or_itself(named)
        if not callable(function):
            raise CommandError(f"`{name}` is not a function or a class, but {type(named).__name__!r}")
        return [_Subject(name, function), *_nested_in(module, f"{name}.", [function])]
    found: dict[int, _Subject] = {}  # Each function once, under its first name.
    for subject in _decorated_in(named or module, f"{name}." if named else "", module, set()):
        found.setdefault(id(subject.function), subject)
    functions = [subject.function for subject in found.values()]
    subjects = [*found.values(), *_nested_in(module, f"{name}." if isinstance(named, type) else "", functions)]
    if not subjects:
        hint = "; of a package, name the modules" if hasattr(named or module, "__path__") else ""
        raise CommandError(f"{target} has no function under @tco or @stacksafe that either has changed{hint}")
    return subjects


def _nested_in(module: ModuleType, prefix: str, compared: list[Any]) -> list[_Subject]:
    """The nested functions that the source shows to be under a decorator, less those that are `compared` anyway."""
    try:
        path = Path(module.__file__ or "")
        graph = CallGraph(Names([SourceFile(str(path), path.read_bytes())]))
    except (AttributeError, OSError, SourceError):  # It has no source.
        return []
    reached = {layer.__code__.co_qualname for function in compared for layer in functions_in(function)}
    decorations = graph.decorations
    covered = (scope for scope in graph.functions if decorations.under_tco(scope) or decorations.under_stacksafe(scope))
    names = dict.fromkeys(scope.qualified_name for scope in covered if scope.kind is DEF)
    nested = (name for name in names if "<locals>" in name and name.startswith(prefix))
    return [_Subject(name, None) for name in nested if name not in reached]


def _decorated_in(holder: Any, prefix: str, module: ModuleType, seen: set[int]) -> Iterator[_Subject]:
    """The decorated functions that `module` defines in a module or class, and in the classes within that."""
    seen.add(id(holder))
    for name, member in list(vars(holder).items()):
        if isinstance(member, type):
            if member.__module__ == module.__name__ and id(member) not in seen:
                yield from _decorated_in(member, f"{prefix}{name}.", module, seen)
            continue
        if isinstance(member, staticmethod | classmethod):
            member = getattr(holder, name)
        member = _getter_or_itself(member)
        layers = functions_in(member)
        if any(origin_of(layer.__code__) and layer.__globals__ is vars(module) for layer in layers):
            yield _Subject(prefix + name, member)


def _getter_or_itself(member: Any) -> Any:
    """What to call for a member. For a descriptor such as `cached_property`, that is the function in it."""
    if isinstance(member, property):
        return member.fget
    return member if callable(member) else next(iter(functions_in(member)), member)
