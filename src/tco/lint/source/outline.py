"""What is kept of a module's syntax tree: its scopes, with the names that each binds and the calls that each makes.

Trees are too large to keep for a whole project. Building these objects is most of a scan, so the common ones are plain
classes with slots, which are quicker to make than named tuples and quicker to import than data classes.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from tco.core.verdicts import Span
from tco.lint.source.places import FILE_START, NEVER, Place, span_between

MOST_BINDINGS = 64
"""Past this, a name's meaning in one scope is unknown, which keeps the work for each call bounded."""
WILDCARD = "*"
GENERATOR_EXPRESSION = "<genexpr>"
"""The name of such a scope."""


class Attribute:
    """`holder.name`."""

    __slots__ = ("holder", "name")

    def __init__(self, holder: Expression, name: str) -> None:
        self.holder = holder
        self.name = name


class Keyword(NamedTuple):
    """A keyword argument. That of `**` has no name."""

    name: str | None
    value: Expression


class Call:
    """`callee(arguments, keywords)`."""

    __slots__ = ("arguments", "callee", "keywords")

    def __init__(self, callee: Expression, arguments: tuple[Expression, ...], keywords: tuple[Keyword, ...] = ()):
        self.callee = callee
        self.arguments = arguments
        self.keywords = keywords

    @property
    def all_arguments(self) -> tuple[Expression, ...]:
        if not self.keywords:
            return self.arguments
        return (*self.arguments, *[keyword.value for keyword in self.keywords])


class Item:
    """An entry of a container, got by a subscript, a loop or unpacking."""

    __slots__ = ("container", "index")

    def __init__(self, container: Expression, index: Expression) -> None:
        self.container = container
        self.index = index


class Display:
    """A list, tuple, set or comprehension, or the values of a dict."""

    __slots__ = ("items",)

    def __init__(self, items: tuple[Expression, ...]) -> None:
        self.items = items


class Either:
    """A conditional expression, `and`, `or`, or a union of types."""

    __slots__ = ("options",)

    def __init__(self, options: tuple[Expression, ...]) -> None:
        self.options = options


class Text:
    """A string, with WILDCARD for each part that is computed."""

    __slots__ = ("pattern",)

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern


class Within:
    """An expression whose names are those of another scope, such as a comprehension's element."""

    __slots__ = ("expression", "scope")

    def __init__(self, scope: Scope, expression: Expression) -> None:
        self.scope = scope
        self.expression = expression


class Lambda(NamedTuple):
    function: Scope


class Operator(NamedTuple):
    """An operator, a loop or a replacement field, which runs a special method of its operand."""

    operand: Expression
    method: str


class Constant(Enum):
    """A value of which nothing more is kept."""

    OPAQUE = auto()
    """It may be anything."""
    NONE = auto()
    FALSE = auto()
    DATA = auto()
    """It is any other value of a built-in type."""
    ARGUMENT = auto()
    """It is what the caller gave for a parameter."""
    UNPACKED = auto()
    """It is any number of values, after `*`."""


OPAQUE, NONE, FALSE, DATA, ARGUMENT, UNPACKED = Constant

Expression = str | Attribute | Call | Item | Display | Either | Text | Within | Lambda | Constant
"""A `str` is the name of a variable."""

Syntax_co = TypeVar("Syntax_co", covariant=True)


class Site(Generic[Syntax_co]):
    """Where a call, or something else that may run a function, is written."""

    __slots__ = ("end", "expression", "scope", "start")

    def __init__(self, scope: Scope, expression: Syntax_co, start: Place, end: Place) -> None:
        self.scope = scope
        self.expression = expression
        self.start = start
        self.end = end

    @property
    def span(self) -> Span:
        return span_between(self.start, self.end)


AnySite = Site[Expression | Operator]


class Import(NamedTuple):
    level: int
    module: str
    name: str | None = None


class Block:
    """A run of statements. What one of them binds holds up to the block's end, unless it is bound again."""

    __slots__ = ("end", "loop_start", "rivals_end")

    def __init__(self, end: Place, rivals_end: Place, loop_start: Place) -> None:
        self.end = end
        self.rivals_end = rivals_end
        """The end of the `elif`, `else` and `case` arms that don't run if this block does."""
        self.loop_start = loop_start
        """The start of the outermost loop around it, or NEVER."""


WHOLE_BODY = Block(NEVER, NEVER, NEVER)


class Binding:
    """One assignment, definition or import of a name. It takes effect just after `place`."""

    __slots__ = ("block", "place", "value")

    def __init__(self, place: Place, block: Block, value: Scope | Import | Expression) -> None:
        self.place = place
        self.block = block
        self.value = value


class Store(NamedTuple):
    """An assignment to an attribute."""

    target: Site[Attribute]
    value: Expression
    annotation: Expression | None = None


class ItemStore(NamedTuple):
    """An assignment to an item."""

    target: Site[Expression]
    value: Expression


class Declaration(NamedTuple):
    """A `global` or `nonlocal` statement."""

    is_global: bool
    place: Place


class Signature(NamedTuple):
    positional: tuple[str, ...] = ()
    required: int = 0
    """How many of those have no default."""
    keyword_only: tuple[str, ...] = ()
    more_positional: bool = False
    more_keywords: bool = False


class ScopeKind(Enum):
    MODULE = auto()
    CLASS = auto()
    DEF = auto()
    LAMBDA = auto()
    COMPREHENSION = auto()


MODULE, CLASS, DEF, LAMBDA, COMPREHENSION = ScopeKind
_NO_PARAMETERS = Signature()


class Scope:
    """A module, class, function, lambda or comprehension."""

    __slots__ = (
        "annotations", "attribute_reads", "bases", "bindings", "calls", "declared", "decorators", "defaults", "end",
        "function", "instance_names", "is_async", "kind", "name", "operators", "outline", "parent", "place", "returns",
        "signature", "yields",
    )  # fmt: skip

    def __init__(self, outline: Outline, parent: Scope | None, kind: ScopeKind, name: str, place: Place) -> None:
        self.outline = outline
        self.parent = parent
        self.kind = kind
        self.name = name
        self.place = place
        self.end = place
        self.is_async = self.yields = False
        self.function: Scope = parent.function if parent and (kind is CLASS or kind is COMPREHENSION) else self
        """The function, or else the module, that is running while this scope does."""
        self.bindings: dict[str, tuple[Binding, ...]] = {}
        self.annotations: dict[str, Expression] = {}
        """By variable, and under "return" for the result."""
        self.declared: dict[str, Declaration] | None = None
        self.calls: list[Site[Call]] = []
        self.attribute_reads: list[Site[Attribute]] = []
        """Any of them may run a property."""
        self.operators: list[Site[Operator]] = []
        """Only those that are followed."""
        self.decorators: tuple[Site[Expression], ...] = ()
        """Innermost first."""
        self.bases: tuple[Expression, ...] = ()
        self.signature = _NO_PARAMETERS
        self.defaults: tuple[Keyword, ...] = ()
        self.returns: list[Expression] = []
        self.instance_names: set[str] | None = None
        """For a class, the attributes that its methods assign on their receiver."""

    @property
    def async_generator(self) -> bool:
        return self.is_async and self.yields

    @property
    def owner(self) -> Scope | None:
        """The class in whose body this is defined."""
        return self.parent if self.parent and self.parent.kind is CLASS else None

    @property
    def methods(self) -> list[Scope]:
        """The functions that a class's body defines."""
        values = (binding.value for bindings in self.bindings.values() for binding in bindings)
        return [value for value in values if type(value) is Scope and value.kind is DEF]

    @property
    def first_parameter(self) -> str | None:
        return self.signature.positional[0] if self.signature.positional else None

    @property
    def qualified_name(self) -> str:
        name, scope = self.name, self.parent
        while scope and scope.parent:
            if scope.kind is CLASS:
                name = f"{scope.name}.{name}"
            elif scope.kind is not COMPREHENSION:
                name = f"{scope.name}.<locals>.{name}"
            scope = scope.parent
        return name

    def outwards(self) -> Iterator[Scope]:
        """This scope, and then each that encloses it."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def bound_at(self, name: str, place: Place) -> Scope | Import | Expression:
        """What a name is bound to at `place`. Unpacking may bind it twice there, and the last one holds."""
        for binding in reversed(self.bindings[name]):
            if binding.place == place:
                return binding.value
        return OPAQUE

    def bind(self, name: str, binding: Binding) -> None:
        earlier = self.bindings.get(name, ())
        if len(earlier) < MOST_BINDINGS:
            self.bindings[name] = (*earlier, binding)


class Outline:
    """The scopes of one module."""

    def __init__(self, mentions_tco: bool) -> None:
        self.mentions_tco = mentions_tco
        """Whether its cycles may be called safe, so that even an operator must be followed."""
        self.top = Scope(self, None, MODULE, "<module>", FILE_START)
        self.scopes = [self.top]
        self.stores: list[Store] = []
        self.item_stores: list[ItemStore] = []
        self.table_entries: list[Within] = []
        """The names and lambdas in the displays that stand outside any function."""
        self.type_aliases: dict[Place, Expression] = {}
        """For each assignment to a global that may be an alias, by where it ends, its value read as a type."""
        self.imports: list[Site[Import]] = []
        """Each has the whole name of what it loads."""
        self.star_imports: list[Import] = []
        self.exports: set[str] | None = None
        self.cell_ends: list[Place] = []
        """For a notebook, where each of its cells ends."""
        self.may_not_compile = False
        """Whether it holds something that parses but that the compiler may refuse, such as a stray `return`."""


def last_name(expression: Expression) -> str:
    """The `c` of `c`, `a.b.c` or `a.b.c(d)`, or else an empty string."""
    while type(expression) is Call:
        expression = expression.callee
    if type(expression) is str:
        return expression
    return expression.name if type(expression) is Attribute else ""


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_private(name: str) -> bool:
    """Whether Python mangles the name, so that only its own class sees it."""
    return name.startswith("__") and not name.endswith("__")
