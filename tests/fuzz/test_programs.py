"""A quick, seeded share of what `scripts/fuzz` runs."""

import ast
from collections import Counter

from fuzz import programs
from fuzz.campaign import Campaign, run


def test_programs_from_seeds_mean_the_same_and_exercise_each_rewrite():
    tally, failure = run(Campaign(first_seed=120, programs=60, families=("short",)))
    assert failure is None, failure
    assert tally["programs"] == 60
    for backend in "bytecode", "ast":
        assert tally[f"{backend}: programs that save 3 frames or more"] > 30
        assert tally[f"{backend}: calls by jump"] > 100
        assert tally[f"{backend}: calls by trampoline"] > 100
    assert tally["bytecode: calls by fused cycle"] > 10
    assert tally["bytecode: calls by direct call"] > 10
    assert tally["objects with finalisers"] > 100
    assert tally["stacksafe: calls by segment"] > 100
    assert tally["stacksafe: calls by explicit stack"] > 10


def test_long_programs_mean_the_same_in_constant_stack():
    tally, failure = run(Campaign(programs=40, families=("long",)))
    assert failure is None, failure
    assert tally["long programs"] > 35
    assert tally["objects left behind in long chains"] > 3000


def test_programs_from_hypothesis_mean_the_same():
    tally, failure = run(Campaign(programs=20, hypothesis=True))
    assert failure is None, failure
    assert tally["programs"] >= 20


def test_the_generator_writes_each_construct():
    sources = [programs.from_seed(seed, ["short"]) for seed in range(300)]
    assert len(set(sources)) == len(sources)
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    seen = Counter(type(node).__name__ for node in nodes)
    wanted = """Lambda Nonlocal Global Delete For AsyncFor While Match Try With AsyncWith ListComp DictComp GeneratorExp
        ClassDef Yield YieldFrom Await NamedExpr Starred Raise BoolOp IfExp"""
    assert [name for name in wanted.split() if not seen[name]] == []
    signatures = [node for node in nodes if isinstance(node, ast.arguments)]
    assert [
        name for name in ast.arguments._fields if not any(getattr(signature, name) for signature in signatures)
    ] == []
