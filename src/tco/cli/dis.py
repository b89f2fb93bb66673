"""`tco dis`: a function's bytecode before and after `@tco`."""

from __future__ import annotations

import argparse
import dis
import io
import re
import warnings
from types import CodeType, FunctionType

from tco.cli.targets import load_target
from tco.cli.terminal import CommandError, show
from tco.core.binding import parameters
from tco.core.discovery import functions_in
from tco.core.marks import origin_of, original_code
from tco.core.verdicts import Refusal, Shape, TailCallError, TailCallWarning
from tco.tailcalls.backends import backends_named
from tco.tailcalls.decorator import tco
from tco.tailcalls.explanation import explain
from tco.tailcalls.runtime.forms import Form
from tco.tailcalls.runtime.plans import Plan, Setting, convention


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Show a function's bytecode before and after @tco. An undecorated one is shown as @tco would rewrite it.\n"
        "This imports the file, and so runs it."
    )
    parser.epilog = "examples:\n  tco dis walk.py:descend\n  tco dis --step package.module:Class.method"
    parser.add_argument("target", metavar="FILE:FUNCTION", help="FILE may also be a module's name")
    parser.add_argument(
        "--step",
        action="store_true",
        help="also show the private copy that runs in a long chain, with any partners fused in",
    )


def execute(arguments: argparse.Namespace) -> int:
    try:
        backends_named("auto")
    except ValueError as error:
        raise CommandError(str(error)) from None
    function = _function(arguments.target)
    _section("Before", original_code(function.__code__))
    with warnings.catch_warnings(record=True, action="always", category=TailCallWarning) as warned:
        function = function if origin_of(function.__code__) else _decorated(function)
    plan = origin_of(function.__code__)
    if plan:
        _section("After", function.__code__)
    if arguments.step and isinstance(plan, Plan):
        _section("As a private copy", _private_copy(function, plan))
    remarks = [repr(explain(function)), *(str(warning.message) for warning in warned or ())]
    show([(line, "")] for remark in remarks for line in remark.splitlines())
    return 0


def _private_copy(function: FunctionType, plan: Plan) -> CodeType:
    """The fused copy if there is one, or else that for a call which passes each parameter by position."""
    setting = Setting(plan.options.for_others(), plan.kind)
    try:
        plan.waiting_checks.run()
        if fusion := None if plan.options.history else plan.fusion(function, ()):
            return fusion.write(setting).code
        return plan.write_copy(convention(setting, Form(Shape(len(parameters(plan.code)))))).code
    except TailCallError as error:
        raise CommandError(str(error)) from None
    except Refusal as refusal:
        raise CommandError(f"no private copy of it can be made, as {refusal}") from None


def _decorated(function: FunctionType) -> FunctionType:
    """As if the decorator were written above it, so that its partners' calls reach the result."""
    decorated = tco(function)
    if function.__globals__.get(function.__name__) is function:
        function.__globals__[function.__name__] = decorated
    return decorated


def _function(target: str) -> FunctionType:
    _, named = load_target(target)
    if named is None:
        raise CommandError(f"name a function, as in {target}:FUNCTION")
    if isinstance(named, property):
        named = named.fget
    layers = functions_in(named)
    if not layers:
        what = "a class: name one of its methods" if isinstance(named, type) else "not a Python function"
        raise CommandError(f"`{target.rpartition(':')[2]}` is {what}")
    return next((layer for layer in layers if origin_of(layer.__code__)), layers[-1])


def _section(heading: str, code: CodeType) -> None:
    listing = io.StringIO()
    dis.dis(code, file=listing)
    lines = re.sub(r" at 0x[0-9a-fA-F]+", "", listing.getvalue()).splitlines()  # So that two listings can be compared.
    show([[(f"{heading}:", "bold")], *([(line, "")] for line in lines), []])
