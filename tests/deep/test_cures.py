"""A RecursionError that leaves a protected function says what else to protect."""

import copy
import dataclasses
import functools
import json
import pickle
import re
import sys
import traceback

import pytest

from tco import stacksafe


def nested():
    return functools.reduce(lambda inner, _: [inner], range(200_000), [])


def endless():
    return [endless() for _ in "1"]


@stacksafe
def under(levels, bottom):
    return [under(levels - 1, bottom)] if levels else bottom()


@stacksafe
def yielding(bottom):
    yield bottom()


def notes(call):
    with pytest.raises(RecursionError) as caught:
        call()
    return [note for note in getattr(caught.value, "__notes__", []) if "stacksafe" in note]


@pytest.mark.parametrize(
    "overflow, cure",
    [
        (lambda: re.compile("(?:x" * 2000 + ")" * 2000), "stacksafe(re)"),
        (lambda: copy.deepcopy(nested()), "stacksafe(copy)"),
        (lambda: pickle.dumps(nested()), "stacksafe(pickle)"),
        (lambda: json.loads("[" * 200_000), "stacksafe(json)"),
        (lambda: nested() == nested(), "stacksafe(operator.eq)"),
        (lambda: repr(nested()), "stacksafe(repr)"),
        (endless, "`endless`, which recurred: decorate it too"),
    ],
)
def test_the_cure_is_named(overflow, cure):
    (note,) = notes(lambda: under(3, overflow))
    assert cure in note


@pytest.mark.parametrize("use", [lambda make: make() == make(), lambda make: repr(make())])
def test_a_dataclass_is_named_in_place_of_its_generated_method(use):
    link = dataclasses.make_dataclass("Link", ["rest"])

    def make():
        return functools.reduce(lambda rest, _: link(rest), range(3000), None)

    (note,) = notes(lambda: under(3, lambda: use(make)))
    assert "`Link`, which recurred: put @stacksafe on that class" in note
    stacksafe(link)
    assert use(make)


@pytest.mark.parametrize(
    "call", [lambda: under(0, endless), lambda: under(3000, endless), lambda: [*yielding(endless)]]
)
def test_there_is_one_note_on_each_tier(call, each_tier):
    assert len(notes(call)) == 1


def test_other_errors_get_no_note():
    def refuse(n):
        if not n:
            raise RecursionError("the user's own")
        refuse(n - 1)

    assert notes(lambda: under(3, lambda: refuse(50))) == []
    bounded = stacksafe(lambda: bounded(), max_depth=700)
    assert notes(bounded) == []


@pytest.mark.parametrize("limit", [1000, 10**6])
def test_the_error_is_short_to_print(limit):
    @stacksafe(max_depth=20_000)
    def one():
        return other()

    def other():
        return one()

    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(limit)
    try:
        with pytest.raises(RecursionError) as caught:
            one()
    finally:
        sys.setrecursionlimit(usual)
    assert len(list(traceback.walk_tb(caught.value.__traceback__))) < 1000


def test_an_error_at_the_very_limit_keeps_its_line():
    @stacksafe
    def flatten(tree):
        return items(tree)

    def items(tree):
        for child in tree:
            yield from flatten(child)

    with pytest.raises(RecursionError) as caught:
        list(flatten(nested()))
    assert caught.value.__context__ is None
    assert all((line or 0) > 0 for _, line in traceback.walk_tb(caught.value.__traceback__))
