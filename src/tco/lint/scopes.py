"""What is kept of a module's syntax tree: its scopes, with the names that each binds and the calls that each makes.

Trees are too large to keep for a whole project. The common parts are plain tuples, as building them is most of a scan.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from tco.core.verdicts import Span

SourcePlace = int
"""A line and a byte offset, packed so that places compare in source order."""
LINE = 1 << 32
NEVER: SourcePlace = LINE * LINE

MOST_BINDINGS = 64
"""Past this, a name's meaning in one scope is unknown, which keeps the work for each call bounded."""


class ExpressionForm(Enum):
    """The first item of an expression's tuple. The comments give the others."""

    ATTRIBUTE = auto()  # object, name
    CALL = auto()  # callee, positional arguments, (name, argument) pairs
    ITEM = auto()  # container, index: an entry, got by a subscript, a loop or unpacking
    DISPLAY = auto()  # items: a list, tuple, set, dict or comprehension
    EITHER = auto()  # options: a conditional expression, `and`, `or`, or a union of types
    LAMBDA = auto()  # scope
    WITHIN = auto()  # scope, expression: a comprehension's element
    TEXT = auto()  # pattern: a string, with WILDCARD for each part that is computed
    OPERATOR = auto()  # operand, name of the special method that it runs
    CONSTANT = auto()  # description


ATTRIBUTE, CALL, ITEM, DISPLAY, EITHER, LAMBDA, WITHIN, TEXT, OPERATOR, CONSTANT = ExpressionForm
WILDCARD = "*"

Expression = Any
"""A name, or a tuple that starts with a `ExpressionForm`."""
OPAQUE: Expression = (CONSTANT, "anything")
NOTHING: Expression = (CONSTANT, "None")
DATA: Expression = (CONSTANT, "a value of a built-in type")
ARGUMENT: Expression = (CONSTANT, "what the caller gave for a parameter")
UNPACKED: Expression = (CONSTANT, "any number of arguments, after `*`")

Block = tuple[SourcePlace, SourcePlace, SourcePlace]
"""A run of statements: its end, the end of the `elif` and `else` arms that don't run if it does, and the start of the
outermost loop around it. What one of the statements binds holds up to the block's end, unless it is bound again."""
WHOLE_BODY: Block = (NEVER, NEVER, NEVER)


class Import(NamedTuple):
    level: int
    module: str
    name: str | None = None


Binding = tuple[SourcePlace, Block, "Scope | Import | Expression"]
SourceSite = tuple["Scope", Expression, SourcePlace, SourcePlace]
"""A call, attribute or operator: the scope that it is written in, the whole expression, its start and its end."""


class Store(NamedTuple):
    """An assignment to an attribute or to an item."""

    target: SourceSite
    value: Expression
    annotation: Expression | None = None


class Signature(NamedTuple):
    positional: tuple[str, ...] = ()
    required: int = 0
    """How many of those have no default."""
    keyword_only: tuple[str, ...] = ()
    more_positional: bool = False
    more_keywords: bool = False
    defaults: tuple[tuple[str, Expression], ...] = ()


Kind = Literal["module", "class", "def", "lambda", "comprehension"]
_NO_PARAMETERS = Signature()


class Scope:
    """A module, class, function, lambda or comprehension."""

    __slots__ = (
        "annotations", "bases", "bindings", "calls", "declared", "decorators", "end", "function", "implicit_calls",
        "instance_names", "is_async", "kind", "name", "outline", "parent", "place", "returns", "signature", "yields",
    )  # fmt: skip

    def __init__(self, outline: Outline, parent: Scope | None, kind: Kind, name: str, place: SourcePlace) -> None:
        self.outline = outline
        self.parent = parent
        self.kind = kind
        self.name = name
        self.place = place
        self.end = place
        self.is_async = self.yields = False
        self.function: Scope = parent.function if parent and kind in ("class", "comprehension") else self
        """The function, or else the module, that is running while this scope does."""
        self.bindings: dict[str, tuple[Binding, ...]] = {}
        self.annotations: dict[str, Expression] = {}
        """By variable, and under "return" for the result."""
        self.declared: dict[str, ast.Global | ast.Nonlocal] | None = None
        self.calls: list[SourceSite] = []
        self.implicit_calls: list[SourceSite] = []
        """Each attribute that is read, as it may be a property and the operators that are followed."""
        self.decorators: tuple[SourceSite, ...] = ()
        """Innermost first."""
        self.bases: tuple[Expression, ...] = ()
        self.signature = _NO_PARAMETERS
        self.returns: list[Expression] = []
        self.instance_names: set[str] | None = None
        """For a class, the attributes that its methods assign on their receiver."""

    @property
    def async_generator(self) -> bool:
        return self.is_async and self.yields

    @property
    def owner(self) -> Scope | None:
        """The class in whose body this is defined."""
        return self.parent if self.parent and self.parent.kind == "class" else None

    @property
    def qualified_name(self) -> str:
        name, scope = self.name, self.parent
        while scope and scope.parent:
            if scope.kind != "comprehension":
                name = f"{scope.name}.{name}" if scope.kind == "class" else f"{scope.name}.<locals>.{name}"
            scope = scope.parent
        return name

    def outwards(self) -> Iterator[Scope]:
        """This scope, and then each that encloses it."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def bound_at(self, name: str, place: SourcePlace) -> Scope | Import | Expression:
        """What a name is bound to at `place`. Unpacking may bind it twice there, and the last one holds."""
        for bound_at, _, what in reversed(self.bindings[name]):
            if bound_at == place:
                return what
        return OPAQUE

    def bind(self, name: str, binding: Binding) -> None:
        earlier = self.bindings.get(name, ())
        if len(earlier) < MOST_BINDINGS:
            self.bindings[name] = (*earlier, binding)


class Outline:
    """The scopes of one module."""

    def __init__(self) -> None:
        self.top = Scope(self, None, "module", "<module>", 0)
        self.scopes = [self.top]
        self.stores: list[Store] = []
        self.table_entries: list[tuple[Scope, Expression]] = []
        """The names and lambdas in the displays that stand outside any function."""
        self.star_imports: list[Import] = []
        self.exports: set[str] | None = None
        self.cell_ends: list[SourcePlace] = []
        """For a notebook, where each of its cells ends."""
        self.mentions_tco = False
        """Whether its cycles may be called safe, so that even an operator must be followed."""
        self.doubtful = False
        """Whether it holds something that parses but may not compile, such as `return` outside a function."""


def span_of_site(site: SourceSite) -> Span:
    _, _, start, end = site
    return Span(start // LINE, end // LINE, start % LINE, end % LINE)


def last_name(expression: Expression) -> str:
    """The `c` of `c`, `a.b.c` or `a.b.c(d)`, or else an empty string."""
    while expression[0] is CALL:
        expression = expression[1]
    name: str = expression if type(expression) is str else expression[2] if expression[0] is ATTRIBUTE else ""
    return name


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_private(name: str) -> bool:
    """Whether Python mangles the name, so that only its own class sees it."""
    return name.startswith("__") and not name.endswith("__")
