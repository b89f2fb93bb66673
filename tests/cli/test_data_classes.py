"""The generated `__repr__` and `__eq__` of a data class recur through fields that hold its own kind."""

import json
import sys

import pytest

HEAD = "import attrs, sys\nfrom dataclasses import dataclass, field\n"
HEAD += "from typing import Callable, Generic, Self, TypeVar, Union\nfrom tco import stacksafe\n"
LINK = "class Link:\n rest: 'Link | None'"
GENERIC = "T = TypeVar('T')\n@dataclass\nclass Box(Generic[T]):\n {}\n@dataclass\nclass Link:\n rest: Box['Link']"
BOTH = "`__repr__` and `__eq__`"

CASES = {
    "its own kind": (f"@dataclass\n{LINK}", BOTH),
    "attrs": (f"@attrs.frozen(repr=False)\n{LINK}", "`__eq__`"),
    "Self": ("@dataclass(frozen=True)\nclass Link:\n rest: Self", BOTH),
    "in a container": ("@dataclass\nclass Link:\n rest: dict[str, Union['Link', object]]", BOTH),
    "by its base": ("class Base: ...\n@dataclass\nclass Link(Base):\n rest: Base", BOTH),
    "by an alias": ("@dataclass\nclass Link:\n rest: 'Any'\nAny = Link | int", BOTH),
    "by an alias with a union inside": ("@dataclass\nclass Link:\n rest: 'Any'\nAny = list[Link | int]", BOTH),
    "by a generic alias": ("T = TypeVar('T')\nAny = list[T] | None\n@dataclass\nclass Link:\n rest: Any['Link']", BOTH),
    "in a generic data class": (GENERIC.format("items: list[T]"), BOTH),
    "an inherited field": ("@dataclass\nclass Base:\n rest: 'Link'\n@dataclass\nclass Link(Base): ...", BOTH),
    "not shown": (f"@dataclass\n{LINK} = field(repr=False)", "`__eq__`"),
    "not compared": (f"@dataclass(eq=False)\n{LINK}", "`__repr__`"),
    "written": (f"@dataclass\n{LINK} = field(compare=False)\n def __repr__(self): return ''", None),
    "protected": (f"@stacksafe\n@dataclass\n{LINK}", None),
    "protected with its module": (f"@dataclass\n{LINK}\nstacksafe(sys.modules[__name__])", None),
    "protected too early": (f"@dataclass\n@stacksafe\n{LINK}", BOTH),
    "no data class": (LINK + "\n def __init__(self, rest): self.rest = rest", None),
}
if sys.version_info >= (3, 12):
    CASES["by a type statement"] = ("type Any = Link | int\n@dataclass\nclass Link:\n rest: Any", BOTH)
    CASES["by a type parameter"] = (
        "@dataclass\nclass B[T]:\n item: T\n@dataclass\nclass Link:\n rest: B['Link']",
        BOTH,
    )


def overflowing(source, monkeypatch):
    module = type(sys)("links")
    monkeypatch.setitem(sys.modules, "links", module)
    exec(source, vars(module))
    one = other = None
    for _ in range(2000):
        one, other = module.Link(one), module.Link(other)
    for method, arguments in ("__repr__", ()), ("__eq__", (other,)):
        try:
            getattr(one, method)(*arguments)
        except RecursionError:
            yield f"`{method}`"


@pytest.mark.parametrize(("source", "methods"), CASES.values(), ids=CASES)
def test_check_agrees_with_a_deep_value(run, monkeypatch, source, methods):
    assert " and ".join(overflowing(HEAD + source, monkeypatch)) == (methods or "")
    passed = run("check", "--unprotected", "--format=json", "a.py", files={"a.py": HEAD + source})
    assert (passed.status, json.loads(passed.out)["unjudged"]) == (0, bool(methods))
    judged = run("check", "--unprotected", "--possible", "a.py")
    assert judged.status == bool(methods)
    assert not methods or f"in the generated {methods}\n" in judged.out


def test_the_report_names_classes_that_hold_each_other_across_files(run):
    files = {
        "a.py": f"{HEAD}from b import Statement\n@dataclass\nclass Block:\n body: list[Statement]",
        "b.py": f"{HEAD}import a\n@dataclass\nclass If:\n then: 'a.Block'\nStatement = Union[If, 'Statement']",
    }
    report = run(".", files=files).out
    assert "  Block, If (a.py:7): deep values overflow __repr__ and __eq__" in report
    assert "1 possible cycle in 2 files." in report


@pytest.mark.parametrize(
    "annotation", ["int", "'Other'", "Callable[['Link'], 'Link']", "type['Link']", "Queue['Link']"]
)
def test_other_fields_are_no_recursion(run, annotation):
    source = (
        f"{HEAD}from queue import Queue\n@dataclass\nclass Other: ...\n@dataclass\nclass Link:\n rest: {annotation}"
    )
    assert run("a.py", files={"a.py": source}).out.startswith("No recursion")


@pytest.mark.parametrize("field", ["number: int", "item: T = field(repr=False, compare=False)", "inner: 'type[T]'"])
def test_a_type_argument_that_no_field_shows_is_no_recursion(run, field):
    assert run("a.py", files={"a.py": HEAD + GENERIC.format(field)}).out.startswith("No recursion")


def test_the_result_of_an_operator_is_not_taken_for_its_operand(run):
    source = "from pipes import Pipe\ndef f(n): return 1 + piped(n)\npiped = f | Pipe()"
    assert run("check", "--unprotected", "--possible", "a.py", files={"a.py": source}).status == 0
