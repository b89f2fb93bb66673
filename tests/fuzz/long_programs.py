"""Programs whose chains are long enough for the decorators' real thresholds, and whose frames own things.

A program is a ring of functions, some with a loop back to an earlier one. Each takes `(n, chain, total, given)`.
`n` counts down to the end of the chain, `chain` is a `long_runs.Chain`, `total` records the path, and `given` only
holds what a caller made. `@optimise` is `@tco` and `@protect` is `@stacksafe`.
"""

from fuzz.expressions import DELEGATIONS
from fuzz.statements import indented, suite

HEADING = "# Long chains"

_WINDOW = 990
"""Just under the 1,000 calls for which the contract keeps objects."""

_OWNERS = [
    ["held = chain.resource(n)"],
    ["held = chain.weakly_watched(n)"],
    ["held = chain / n"],
    ["held = chain[n]"],
    ["held = {'key': (chain.resource(n),)}"],
    ["held, also = sharing(chain.resource(n), 2)"],
    ["held = sharing(chain.resource(n), 6)"],
    ["held = also = chain.resource(n)"],
    ["held = Cyclic(chain.resource(n))"],
    ["held = [chain.resource(n)]", "held.append(held)"],
    ["def helper(held=chain.resource(n)):", "    pass"],
    ["helper = lambda *, held=chain[n]: held"],
    ["held = chain.resource(n)", "helper = lambda: held"],
    ["bulk, held = Large(), sharing(chain.resource(n), 3)"],
    ["held = [Large(), *sharing(chain.resource(n), 3)]"],
    ["held = [n]", "chain.note_id(n, held)"],
    ["held = Box(n)", "chain.note_id(n, held)"],
    ["held = array('q', [n]) * 4", "chain.note_address(n, held.buffer_info()[0])"],
    ["held = [array('q', [n])]", "chain.note_address(n, held[0].buffer_info()[0])"],
]
"""Statements after which only the frame's variables keep something alive."""

_OWNING_LOOPS = "[0, chain.resource(n)]", "yielding(chain.resource(n))", "map(bool, [chain[n]])", "iter({0: chain / n})"
"""Iterables after whose first item only the loop's iterator keeps something alive."""

_OWNED_ARGUMENTS = "chain.resource(-n)", "chain[-n]", "[chain.resource(-n)]", "Cyclic(chain[-n])"
"""The sign marks an object that is passed on. It ends with the last frame to have it, so its order is not compared."""

_DECORATORS = [["optimise"]] * 4 + [["protect", "optimise"], ["optimise", "protect"]]


def program(draw):
    return "\n".join(_Ring(draw).lines()) + "\n"


class _Ring:
    def __init__(self, draw):
        self.draw = draw
        self.size = draw.pick(1, 2, 2, 3, 3, 4, 5)
        self.kind = draw.pick("plain", "plain", "plain", "generator", "coroutine")
        self.is_class = draw.chance(35)
        self.is_bare = draw.chance(15)
        """The functions do nothing but count and call."""
        self.by_name = draw.chance(40)
        self.names_results = draw.chance(40)
        self.owns = not self.is_bare and draw.chance(75)
        self.waiting = draw.below(self.size) if draw.chance(20) else None
        """The function whose call is no tail call. Then only `@stacksafe` keeps the ring from overflowing."""
        self.has_lambdas = False

    def lines(self):
        draw = self.draw
        decorators = [draw.pick(*_DECORATORS) if not number or draw.chance(40) else [] for number in range(self.size)]
        if self.waiting is not None:
            protected = draw.below(self.size)
            if "protect" not in decorators[protected]:
                decorators[protected] = [*decorators[protected], "protect"][:: draw.pick(1, -1)]
        lines = [line for number in range(self.size) for line in self._definition(number, decorators[number])]
        if self.is_class:
            lines = [*suite("class Ring:", lines), "ring = Ring()"]
        owner = "ring." if self.is_class else ""
        return [
            HEADING,
            *lines,
            f"TABLE = [{', '.join(f'{owner}f{number}' for number in range(self.size))}]",
            f"WINDOW = {_WINDOW // 2 if self.has_lambdas else _WINDOW}",
            f"CONSTANT_STACK = {self.waiting is None}",
            "STARTS = [",
            *indented(self._start(length) for length in self._lengths()),
            "]",
        ]

    def _lengths(self):
        """The lengths of the chains to run. The first is cold, and any may be the long one."""
        draw = self.draw
        longest = 1100 + draw.below(200) if self.kind == "plain" and draw.chance(12) else 320 + draw.below(60)
        return draw.sample([longest, draw.below(32), 20 + draw.below(90)], 3)

    def _start(self, length):
        """The arguments for `long_runs.Run._start`."""
        draw = self.draw
        lengths = [length]
        if self.kind != "plain" and draw.chance(35):
            lengths += [draw.below(60) for _ in range(draw.pick(1, 1, 3))]
        return f"dict(lengths={lengths}, under={draw.pick(0, 0, 30)}, raises={draw.chance(15)}),"

    def _definition(self, number, decorators):
        draw = self.draw
        body = suite("if n <= 0:", ["return total" if self.is_bare else "return chain.finish(total)"])
        body.append(f"total = (total * 3 + {number}) % 1009")
        if not self.is_bare and draw.chance(60):
            body += suite("if n % 23 == 0:", ["chain.measure_stack()"])
        if self.kind != "plain" and draw.chance(50):
            pause = "yield n" if self.kind == "generator" else "await Pause(n)"
            body += suite(f"if n % {draw.pick(7, 31, 101)} == 0:", [pause])
        if not self.is_bare and draw.chance(8):
            inner_call = self._delegated(f"TABLE[0]({draw.pick(3, 30, 60)}, chain.inner(), 0, None)")
            body += suite(f"if n == {70 + draw.below(20)}:", [f"total += {inner_call}"])
        return [
            *(f"@{name}" for name in decorators),
            f"{'async ' if self.kind == 'coroutine' else ''}def f{number}({'self, ' if self.is_class else ''}"
            "n, chain, total, given):",
            *indented(body + self._owning_ending(number, is_optimised="optimise" in decorators)),
        ]

    def _owning_ending(self, number, is_optimised):
        """A function's last statements, which own one thing at most."""
        draw = self.draw
        place = draw.pick(None, "variable", "variable", "variable", "loop", "argument") if self.owns else None
        given = draw.pick(*_OWNED_ARGUMENTS) if place == "argument" else draw.pick("None", "given")
        ending = self._ending(number, f"n - 1, chain, total, {given}", is_optimised)
        if place == "variable":
            return [*draw.pick(*_OWNERS), *ending]
        if place == "loop":
            return suite(f"for _ in {draw.pick(*_OWNING_LOOPS)}:", ending)
        return ending

    def _ending(self, number, arguments, is_optimised):
        draw = self.draw
        onward = self._call((number + 1) % self.size, arguments, is_optimised)
        if number == self.waiting:
            return [f"return 1 + {onward}"]
        is_named = self.names_results and draw.chance(60)
        if self.waiting is not None or not draw.chance(45):
            return [f"result = {onward}", "return result"] if is_named else [f"return {onward}"]
        # An inner loop, which may have no decorated function on it.
        back = self._call(max(0, number - draw.pick(0, 0, 1, 1, 2)), arguments, is_optimised)
        stays = f"n % {draw.pick(3, 40, 150, 2000)} > 1"
        if not is_named:
            return draw.pick(
                [*suite(f"if {stays}:", [f"return {back}"]), f"return {onward}"],
                [f"return {back} if {stays} else {onward}"],
            )
        return [*suite(f"if {stays}:", [f"result = {back}"]), *suite("else:", [f"result = {onward}"]), "return result"]

    def _call(self, target, arguments, is_optimised):
        draw = self.draw
        name = f"self.f{target}" if self.is_class else f"f{target}"
        if self.by_name:
            return self._delegated(f"{name}({arguments})")
        if is_optimised and self.kind == "plain" and not self.is_bare and draw.chance(10):
            self.has_lambdas = True
            return f"(lambda *passed: {name}(*passed))({arguments})"
        looked_up = f"getattr(self, 'f' + str({target}))" if self.is_class else f"globals()['f' + str({target})]"
        callee = draw.pick(name, name, f"TABLE[{target}]", f"TABLE[{target}]", looked_up, f"partial({name})")
        if draw.chance(10):
            return self._delegated(f"({callee}({arguments}) if n % 50 > 1 else {name}({arguments}))")
        return self._delegated(f"{callee}({arguments})")

    def _delegated(self, call):
        return DELEGATIONS[self.kind].format(call)
