"""The functions that are suggested lie on every cycle, and are few."""

import random
from itertools import combinations

import pytest

from tco.core.cycles import cycles
from tco.lint.cycles.cover import cover


def left_over(graph, chosen):
    rest = [node for node in graph if node not in chosen]
    return cycles(rest, lambda node: [later for later in graph[node] if later not in chosen])


@pytest.mark.parametrize("seed", range(100))
def test_a_random_graph(seed):
    choose = random.Random(seed)
    graph = {node: choose.sample(range(10), choose.randint(0, 3)) for node in range(10)}
    chosen = cover(list(graph), graph.get, lambda node: 1)
    least = next(n for n in range(11) if any(not left_over(graph, chosen) for chosen in combinations(graph, n)))
    assert not left_over(graph, chosen)
    assert len(chosen) <= least + 1


def test_a_node_of_no_merit_is_never_chosen():
    graph = {"hub": ["hub", "a", "b"], "a": ["hub"], "b": ["hub"]}
    assert cover(list(graph), graph.get, lambda node: node != "hub") == ["a", "b"]
