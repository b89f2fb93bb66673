"""Expressions and calls, as written in one scope of a generated program. `world.py` has the names that they use."""

from copy import copy
from typing import NamedTuple

from fuzz.signatures import VARIABLES, Signature

DELEGATIONS = {"plain": "{}", "generator": "(yield from {})", "coroutine": "(await {})"}


class Function(NamedTuple):
    name: str
    home: str
    """"module", "factory", "Base" or "Child"."""
    kind: str
    signature: Signature
    receiver: str | None
    """"self", "cls", or None for a function or a static method."""

    @property
    def is_method(self):
        return self.home in ("Base", "Child")


class Expressions:
    def __init__(self, draw, functions, function, features):
        self.draw, self.functions, self.function, self.features = draw, functions, function, features
        self.kind = function.kind
        self.bound = [name for name in function.signature.names if name != "then"]
        """The variables that certainly have a value here."""
        self.continues = "then" in function.signature.names
        self.assignable = list(VARIABLES)
        self.declarations = {}
        self.is_nested = False
        self.favourite = None
        """The function that most calls go to."""

    def inside(self, *variables):
        """The scope of a lambda or comprehension."""
        inner = copy(self)
        inner.kind, inner.assignable, inner.is_nested = "plain", [], True
        inner.bound = [*self.bound, *variables]
        return inner

    def form(self, weights):
        """The method for one of these forms. A program has only some of the features, and so has more of each."""
        enabled = {name: weight for name, weight in weights.items() if name not in self.features or self.features[name]}
        return getattr(self, self.draw.weighted(enabled))

    def condition(self):
        return self.draw.pick("n % 2", "n % 3", "n % 3 == 0", "n % 4 > 1", "n > 6", "E[n % 5]")

    def seldom(self):
        return f"n == {1 + self.draw.below(6)}"

    def atom(self):
        return self.draw.pick("n", *self.bound, *self.bound, "None", "1")

    def value(self, depth=1):
        if not depth:
            return self.atom()
        weights = {"simple": 10, "fresh": 7, "noted": 3, "compound": 3, "walrus": 2, "comprehension": 3}
        return self.form(weights | {"pause": 2, "inner_call": 1, "maybe_unbound": 2, "observation": 2})(depth - 1)

    def simple(self, depth):
        return self.atom()

    def fresh(self, depth):
        return f"V + ({self.value(depth)}, n)"

    def noted(self, depth):
        is_by_call = self.features["watched"] and not self.features["indirect_owner"]
        return ("E.__getitem__({})" if is_by_call else "E[{}]").format(self.value(depth))

    def compound(self, depth):
        shape = self.draw.pick("({0}, {1})", "[{0}, n - 1]", "({0} or {1})", "({0} and {1})", "({0} if {2} else {1})")
        return shape.format(self.value(depth), self.value(depth), self.condition())

    def walrus(self, depth):
        return f"({self.draw.pick(*self.assignable)} := {self.value(depth)})" if self.assignable else self.atom()

    def comprehension(self, depth):
        name = self.draw.pick(*VARIABLES)
        inner = self.inside(name)
        shape = self.draw.pick(
            "[{} for {} in {}]",
            "{{n: {} for {} in {}}}",
            "list({} for {} in {})",
            "[keep(lambda: {}) for {} in {}]",
        )
        return shape.format(inner.atom() if "keep" in shape else inner.value(), name, f"(n, {self.atom()})")

    def pause(self, depth):
        return {"plain": "{}", "generator": "(yield {})", "coroutine": "(await Pause({}))"}[self.kind].format(
            self.value(depth)
        )

    def inner_call(self, depth):
        return f"({self.call(depth=0)} if n % 5 == 0 else n)"

    def maybe_unbound(self, depth):
        return f"({self.draw.pick(*VARIABLES)} if {self.seldom()} else n)"

    def observation(self, depth):
        return self.draw.pick("E.handled", "E.context", "where()")

    def continuation(self):
        if not self.continues:
            return "done"
        inner = self.inside("v")
        match self.draw.below(5):
            case 0:
                return "then"
            case 1:
                return f"lambda v: {inner.call(depth=0, passes_then=True)}"
        return f"lambda v{self.draw.pick('', ', n=n')}: then(V + (v, {inner.atom()}))"

    def call(self, depth=1, passes_then=False):
        """A call that runs one of the program's functions to its end."""
        draw = self.draw
        target = self.favourite if self.favourite and draw.chance(75) else draw.pick(*self.functions)

        def argument(name):
            if name == "then":
                return "then" if passes_then else self.continuation()
            if self.features["watched"] and draw.chance(15):
                return "Watched()"
            return name if name in self.bound and draw.chance(25) else self.value(depth)

        callee, receiver = self.callee(target)
        wrong = self.features["wrong_call"] and draw.chance(20)
        arguments = target.signature.arguments(draw, argument, self.bound, wrong)
        call = f"{callee}({', '.join(filter(None, [receiver, arguments]))})"
        if target.kind != "plain" and draw.chance(10):  # Two paths lead to one `await` or `yield from`.
            other = draw.pick(f"stub_{target.kind}()", call)
            shapes = "({0} if n != 1 else {1})", "({1} if n == 1 else {0})", "({0} if n % 2 else {0})"
            call = draw.pick(*shapes, "(n == 1 and {1} or {0})").format(call, other)
        return self.delegated(call, target.kind)

    def delegated(self, call, kind):
        return call if kind == "plain" else DELEGATIONS[kind].format(call) if kind == self.kind else f"finish({call})"

    def reference(self, target):
        """The usual way to name a function from here."""
        here = self.function
        if target.is_method:
            own = here.receiver == "self" or (here.receiver == "cls" and target.receiver != "self")
            return f"{here.receiver if own else 'two'}.{target.name}"
        return f"left.{target.name}" if target.home == "factory" != here.home else target.name

    def callee(self, target):
        """A callee, and the receiver to pass first if it needs one."""
        draw, here, usual = self.draw, self.function, self.reference(target)
        if self.features["computed"] and draw.chance(50):
            alike = [
                other for other in self.functions if (other.kind, other.signature) == (target.kind, target.signature)
            ]
            tables = [f"table_{alike[0].name}[n % {len(alike)}]", f"by_key_{alike[0].name}.get(n % {len(alike)})"]
            other = self.reference(draw.pick(*alike))
            chosen = f"({usual} if {self.condition()} else {other})", f"(n % 2 and {usual} or {other})"
            return draw.pick(*tables, *tables, *chosen, f"E[{usual}]"), ""
        if self.features["opaque"] and draw.chance(25):
            if draw.chance(30):
                return f"dispatched({usual})", "0"
            return draw.pick("partial({})", "Forward({})", "instance({})", "partial(partial({}))").format(usual), ""
        if self.features["rebinding"] and draw.chance(15):
            return usual, f"*({self.rebinding_expression(target)} if {self.seldom()} else ())[:0]"
        if self.features["walrus"] and self.assignable and draw.chance(10):
            return f"({draw.pick(*self.assignable)} := {usual})", ""
        if target.home == "factory" and draw.chance(15):
            return f"right.{target.name}", ""
        if target.is_method and here.home == "Child" and here.receiver and not self.is_nested and draw.chance(50):
            return (f"super().{target.name}" if usual.startswith(here.receiver) else usual), ""
        if target.is_method and draw.chance(30):
            holder = draw.pick("one", "two", "Base", "(one, two)[n % 2]")
            return f"{holder}.{target.name}", "two" * (holder == "Base" and target.receiver == "self")
        return usual, ""

    def replacement(self, target):
        alike = [other for other in self.functions if (other.kind, other.signature) == (target.kind, target.signature)]
        other = self.draw.pick(*alike)
        options = [f"wrap_{target.kind}({self.reference(target)})", self.reference(other), f"stub_{target.kind}"]
        return self.draw.pick(*options, *[f"right.{other.name}"] * (other.home == "factory"))

    def rebinding_expression(self, target):
        """It runs between the load of a callee and the call."""
        holder = "two.__dict__" if target.is_method else "left.__dict__" if target.home == "factory" else "G"
        return f"[{holder}.update({target.name}={self.replacement(target)})]"
