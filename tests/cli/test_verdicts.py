"""Whatever `report`, `check`, `explain` or `strict` calls constant or safe really is, on generated programs."""

import json
import os
from operator import attrgetter

import pytest
from cli.generated import SHAPES, program, run

from tco import TailCallError, explain
from tco.cli import main

pytestmark = [
    pytest.mark.filterwarnings("ignore::tco.TailCallWarning"),
    pytest.mark.filterwarnings("ignore:coroutine .* was never awaited"),
]
SEEDS = int(os.environ.get("VERDICT_SEEDS", "20"))
"""Few, to be quick. For a long run, set the variable to some hundreds."""
SAFE = "constant", "stacksafe"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "generated.py"


@pytest.fixture
def command(path, capsys):
    def command(generated, *words):
        path.write_text(generated.source)
        main([*words, "--format=json", str(path)])
        return json.loads(capsys.readouterr().out)

    return command


def objections(command, generated, *options):
    return [call for call in command(generated, "check", *options)["calls"] if call["code"] != "TCO010"]


def overflows(generated, path):
    return any(run(generated, choice, path)[1] for choice in generated.choices())


@pytest.mark.parametrize("seed", range(2 * SEEDS))
def test_a_ring_is_judged_rightly_both_ways(seed, command, path):
    generated = program(seed, only_a_ring=True, by_call=False)
    cycles = command(generated, "report")["cycles"]
    really = overflows(generated, path)
    assert any(cycle["outcome"] not in SAFE for cycle in cycles) == really, generated.source
    assert bool(objections(command, generated, "--unprotected", "--possible")) == really, generated.source


@pytest.mark.parametrize("seed", range(2 * SEEDS))
def test_what_the_commands_pass_is_safe(seed, command, path):
    generated = program(seed)
    cycles = command(generated, "report")["cycles"]
    checked = command(generated, "check", "--unprotected")
    passes = [
        all(cycle["outcome"] in SAFE for cycle in cycles),
        not objections(command, generated, "--unprotected", "--possible"),
        not checked["calls"] and not checked["unjudged"],
    ]
    assert not (any(passes) and overflows(generated, path)), generated.source


@pytest.mark.parametrize("seed", range(SEEDS))
def test_marked_calls_that_pass_are_eliminated(seed, command, path):
    generated = program(seed, decorators=("@tco", ""), comment="  # tco: tail")
    assert objections(command, generated) or not overflows(generated, path), generated.source


@pytest.mark.parametrize("seed", range(SEEDS))
def test_what_explain_promises_holds(seed, path):
    generated = program(seed, by_call=False)
    if SHAPES["above a registry"] in generated.shapes:
        pytest.skip("`explain` speaks of the decorated function, and the program runs the one that was registered")
    path.write_text(generated.source)
    for choice in generated.choices():
        module, overflowed = run(generated, choice, path)
        calls = []
        for number in generated.path(choice)[1]:
            function = attrgetter(generated.shapes[number].name.format(i=number))(module)
            line = generated.line_of(number, choice[number])
            calls.append(next(call for call in explain(function).calls if call.line == line))
        is_constant = all(call.runs != "ordinary" and "run time" not in (call.remark or "") for call in calls)
        is_safe = any("@stacksafe already" in (call.remark or "") for call in calls)
        assert not (overflowed and (is_constant or is_safe)), f"{choice}\n{generated.source}"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_what_strict_accepts_holds(seed, path):
    """It speaks for the cycles through a strict function that names show."""
    generated = program(seed, decorators=("@tco(strict=True)", ""), by_call=False)
    path.write_text(generated.source)
    for choice in generated.choices():
        try:
            module, overflowed = run(generated, choice, path)
        except TailCallError:
            continue
        shapes = {number: generated.shapes[number] for number in generated.path(choice)[1]}
        functions = [attrgetter(shape.name.format(i=number))(module) for number, shape in shapes.items()]
        is_judged = all(shape.is_by_name for shape in shapes.values()) and any(explain(f).backend for f in functions)
        assert not (overflowed and is_judged), f"{choice}\n{generated.source}"
