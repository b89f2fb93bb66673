"""The body of a generated function: a check of the fuel, some statements, and an ending that usually makes a call."""

from copy import copy

from fuzz.expressions import Expressions
from fuzz.signatures import VARIABLES

_STATEMENTS = {"note": 4, "assignment": 5, "pausing": 5, "closure": 8, "deletion": 6, "reading_unbound": 6}
_STATEMENTS |= {"mutation": 3, "rebinding": 18, "new_defaults": 16, "raising": 5, "setting_context": 4, "upheaval": 3}
_STATEMENTS |= {"indirect_owner": 14}
_STATEMENTS |= {"mortal": 14, "watched": 8, "bulk": 9, "rarity": 6, "definition": 4, "compound_statement": 7}
_ENDINGS = {"tail": 12, "choice": 3, "dropped": 7, "pending_work": 6, "alias": 3, "local_function": 4, "outsider": 3}
_ENDINGS |= {"named_result": 9, "owning_loop": 7}
_CHOICES = "{0} if {2} else {3}", "n > 1 and {0}", "n < 2 or {0}", "{1} if {2} else {0}"
_CHOICES += "{2} and {1} or {0}", "({0} if n % 2 else {3}) if n > 2 else {1}", "n == 3 and {3} or {0}", "(z := {0})"
_CHOICES += "n < 2 or (n % 7 and {0})", "{0} if 1 < n < 99 else {1}", "{0} if True else {1}"
_COMPOUNDS = {"branch": 4, "loop": 6, "matching": 6, "trying": 9, "managing": 6}


def indented(lines):
    return [f"    {line}" for line in lines]


def suite(heading, lines):
    return [heading, *indented(lines or ["pass"])]


class Statements(Expressions):
    def body(self):
        """Each call takes a unit of fuel, so every program ends. Only one of these ways to take it is a call."""
        base = [self.base_case()]
        if self.draw.chance(50):
            lines = [*suite("for n in fuel:", ["break"]), *suite("else:", base)]
        else:
            lines = ["n = next(fuel, 0)", *suite("if not n:", base)]
        lines += self.statements(1, self.draw.pick(0, 1, 1, 2, 3)) + self.ending(1 + self.draw.chance(25))
        if self.kind == "generator" and not any("yield" in line for line in lines):
            lines.insert(0, "yield")
        return [*self.declarations, *lines]

    def base_case(self):
        result = f"({', '.join(self.bound)},)" if self.bound else "0"
        if self.continues:
            return f"return then({result})"
        if self.draw.chance(40 if self.features["trying"] else 6):
            return f"raise Oops({result})"
        return "return" if self.draw.chance(12) else f"return {result}"

    def statements(self, depth, count):
        weights = _STATEMENTS if depth else {name: _STATEMENTS[name] for name in list(_STATEMENTS)[:-2]}
        return [line for _ in range(count) for line in self.form(weights)()]

    def ending(self, depth):
        return self.form(_ENDINGS | ({"compound_ending": 16} if depth else {}))(depth - 1)

    def apart(self, write, *variables):
        """What `write` makes of a copy of this scope, for code that may not run."""
        inner = copy(self)
        inner.bound = [*self.bound, *variables]
        lines = write(inner)
        self.bound = [name for name in self.bound if name in inner.bound]
        return lines

    def target(self):
        name = self.draw.pick(*self.assignable)
        self.bound = [*dict.fromkeys([*self.bound, name])]
        return name

    def note(self):
        return [self.draw.pick("E[{}]", "log({})").format(self.value())]

    def assignment(self):
        if self.draw.chance(20):
            values = self.atom(), self.value()
            return [f"{self.target()}, {self.draw.pick('', '*')}{self.target()} = {', '.join(values)}"]
        value = self.value(2)
        return [f"{self.target()} = {value}"]

    def mortal(self):
        """It must end just when it would have."""
        name = self.draw.pick("held", "held", "also")
        line = f"{name} = {self.draw.pick('Mortal(n)', 'Mortal(n)', '[Mortal(n)]', 'Namespace(part=Mortal(n))')}"
        return self.draw.pick([line], [line], suite(f"if {self.condition()}:", [line]), [line, f"del {name}"])

    def indirect_owner(self):
        """Like `mortal`, but no variable is bound to the plain result of a call."""
        return self.draw.pick(
            ["held = POOL / n"],
            ["held = POOL[n]"],
            ["held = also = Mortal(n)"],
            ["held, also = map(list, [[Mortal(n)]] * 2)"],
            ["held = list(map(list, [[POOL[n]]] * 6))"],
            suite("def holder(held=Mortal(n)):", []),
            ["holder = lambda *, held=POOL[n]: held"],
        )

    def watched(self):
        """It may be passed on, and must not end before it would have."""
        return [f"{self.target()} = Watched()"]

    def pausing(self):
        return [f"E[{self.pause(0)}]"]

    def closure(self):
        """It is called when the run is over, and shows whether its cell was reused."""
        first = self.assignment() if self.draw.chance(50) else []
        return [*first, f"keep(lambda: ({self.draw.pick('n', *VARIABLES)}, {self.atom()}))"]

    def deletion(self):
        if not (names := [name for name in self.bound if name in self.assignable]):
            return self.assignment()
        name = self.draw.pick(*names)
        if self.draw.chance(30):  # Later code may read it, or pass it on.
            return suite(f"if {self.seldom()}:", [f"del {name}"])
        self.bound = [other for other in self.bound if other != name]
        return [f"del {name}"]

    def reading_unbound(self):
        name = self.draw.pick(*[other for other in self.assignable if other not in self.bound] or self.assignable)
        store = suite(f"if {self.condition()}:", [f"{name} = V + n"])
        if self.draw.chance(50):
            return [*store, *suite(f"if {self.seldom()}:", [self.draw.pick(f"E[{name}]", f"del {name}")])]
        return [*store, *suite("try:", [f"E[{name}]"]), *suite("except NameError:", ["E.handled"])]

    def mutation(self):
        if "more" in self.bound:
            return ["more[f'k{n % 3}'] = len(more)", "log(more)"]
        name = self.atom()
        return suite(f"if type({name}) is list:", [f"list.append({name}, n)"])

    def rebinding(self):
        target = self.draw.pick(*self.functions)
        name, replacement = self.reference(target), self.replacement(target)
        if target.is_method and self.draw.chance(40):
            name = f"{self.draw.pick('Base', 'Child')}.{target.name}"
            replacement = f"wrap_{target.kind}({name})" if target.receiver == "self" else f"staticmethod({replacement})"
        elif name.isidentifier():
            self.declarations[f"{'global' if target.home == 'module' else 'nonlocal'} {name}"] = None
        return suite(f"if n == {3 + self.draw.below(8)}:", [f"{name} = {replacement}"])

    def new_defaults(self):
        target = self.draw.pick(*self.functions)
        signature, function = target.signature, f"unbound({self.reference(target)})"
        fresh = {name: "done" if name == "then" else "V + n" for name in signature.names}
        positional = "".join(f"{fresh[name]}, " for name in signature.positional)
        keywords = ", ".join(f"{name!r}: {fresh[name]}" for name in signature.keyword)
        changes = [f"__defaults__ = ({positional})", f"__kwdefaults__ = {{{keywords}}}"]
        changes = [changes[0], changes[bool(keywords)]] * 2 + [f"__defaults__ = (0, {positional})"]
        changes += ["__defaults__ = None", f"__defaults__ = ({positional})[-1:]", "__kwdefaults__ = {}"]
        changes += [
            f"__kwdefaults__[{name!r}] = {fresh[name]}" for name in signature.keyword if name in signature.defaults
        ]
        plain = function if target.is_method else self.reference(target)
        return suite(f"if n == {2 + self.draw.below(9)}:", [f"{plain}.{self.draw.pick(*changes)}"])

    def raising(self):
        error = self.draw.pick("Oops(n)", "Oops(n) from None", "KeyError(n)", "StopIteration(n)", "Stop(n)", "")
        return suite(f"if {self.seldom()}:", [f"raise {error}".strip()])

    def setting_context(self):
        return ["E.context", "E.context = n"]

    def upheaval(self):
        return suite(f"if n == {3 + self.draw.below(8)}:", [self.draw.pick("collect(0)", "reload()")])

    def bulk(self):
        """Enough variables, constants and distance for instructions to need a second byte."""
        count = self.draw.pick(17, 17, 17, 270)
        return suite(f"if {self.condition()}:", ["; ".join(f"v{number} = {1000 + number}" for number in range(count))])

    def rarity(self):
        return self.draw.pick(
            [f"assert not {self.seldom()}, n"],
            ["from operator import neg", "E[neg(n)]"],
            ["E[f'{n!r:>{n % 4}}']"],
            ["z: int = n", "z += 1", "E[0 < z < 5]"],
            ["E[__class__.__name__]"] if self.function.is_method else ["E[__name__]"],
            ["__hidden = n", "E[__hidden]"],
        )

    def definition(self):
        if self.draw.chance(30):
            return [*suite("class Local:", [f"field = E[{self.atom()}]"]), "E[Local.field]"]
        first = self.assignment()
        name = first[0].split()[0].strip(",")
        change = [f"nonlocal {name}", f"{name} = V + {name}", f"return {name}"]
        return [*first, *suite("def change():", change), self.draw.pick("keep(change)", "change()")]

    def compound_statement(self):
        def block(scope):
            leaves = scope.draw.chance(25)
            return scope.statements(0, 1) + (suite(f"if {scope.condition()}:", scope.tail(0)) if leaves else [])

        return self.form(_COMPOUNDS)(block)

    def compound_ending(self, depth):
        lines = self.form(_COMPOUNDS)(lambda scope: scope.statements(0, scope.draw.chance(25)) + scope.ending(depth))
        return lines + (self.tail(0) if lines[0].startswith(("for", "while", "with")) and self.draw.chance(60) else [])

    def branch(self, block):
        return [*suite(f"if {self.condition()}:", self.apart(block)), *suite("else:", self.apart(block))]

    def loop(self, block):
        name = self.draw.pick(*self.assignable)
        skip = suite(f"if {self.condition()}:", [self.draw.pick("continue", "break")]) if self.draw.chance(30) else []
        if self.draw.chance(25):
            return suite("while next(turns, 0):", skip + self.apart(block))
        heading = f"for {name} in {self.draw.pick('(n, V + n)', 'range(n % 3 + 1)', 'iter([n])', '[n][: n % 4]')}:"
        if self.kind == "coroutine" and self.draw.chance(30):
            heading = f"async for {name} in Stream(n):"
        lines = suite(heading, skip + self.apart(block, name))
        if self.draw.chance(15):
            lines += suite("else:", self.apart(block))
        return suite("for _ in 'ab':", lines) if self.draw.chance(15) else lines

    def matching(self, block):
        name = self.draw.pick(*self.assignable)
        subject, pattern = self.draw.pick(
            ("n % 3, {}", f"0 | 1, {name}"),
            ("[n, {}]", f"[_, *{name}] if {self.condition()}"),
            ("{{n % 2: {}}}", f"{{1: {name}}}"),
            ("(V + n, {})[n % 2]", f"Box(digest={name})"),
        )
        heading = f"match {subject.format(self.atom())}:"
        return suite(heading, suite(f"case {pattern}:", self.apart(block, name)) + suite("case _:", self.apart(block)))

    def trying(self, block):
        draw = self.draw
        caught = draw.pick("Oops", "Exception", "BaseException", "(Oops, TypeError, GeneratorExit)")
        risk = [*(self.pausing() if self.kind != "plain" else []), *suite(f"if {self.condition()}:", ["raise Oops(n)"])]
        handler = suite(f"except {caught}{draw.pick('', ' as error')}:", [draw.pick("E.handled", "E[n]")])
        match draw.below(7):
            case 0 | 1:
                return [
                    *suite("try:", self.apart(block)),
                    *handler,
                    *indented([draw.pick("pass", "raise", "return n")]),
                ]
            case 2:
                return [*suite("try:", self.apart(block)), *suite("finally:", self.note())]
            case 3:
                return [*suite("try:", risk), *suite(f"except {caught}:", self.apart(block))]
            case 4:
                return [*suite("try:", risk), *handler, *suite("else:", self.apart(block))]
            case 5:
                return [*suite("try:", risk), *suite("finally:", self.apart(block))]
        handler = suite("except* Oops:", ["E.handled"]) if draw.chance(20) else handler
        return [*suite("try:", risk), *handler, *self.apart(block)]

    def managing(self, block):
        keyword = "async with" if self.kind == "coroutine" and self.draw.chance(50) else "with"
        manager = f"Manager(n, swallows={self.draw.chance(40)})"
        return suite(f"{keyword} {manager}{self.draw.pick('', f' as {self.assignable[0]}')}:", self.apart(block))

    def tail(self, depth):
        return [f"return {self.call()}"]

    def choice(self, depth):
        return [f"return {self.chosen_call()}"]

    def chosen_call(self):
        """An expression that may end with a call."""
        shape = self.draw.pick(*_CHOICES)
        other = self.call() if "{3}" in shape else ""
        return shape.format(self.call(), self.atom(), "n < 3" if "{1}" in shape else "n % 2", other)

    def last_call(self):
        return self.chosen_call() if self.draw.chance(25) else self.call()

    def named_result(self, depth):
        """A tail call, unless a closure or a handler can see the variable."""
        draw = self.draw
        name = draw.pick("result", "result", *self.assignable)
        store = draw.pick("{} = {}", "{} = {}", "{} = {}", "{}: object = {}", "({} := ({}))", "z = {} = {}")
        lines = [store.format(name, self.last_call())]
        if draw.chance(15):
            lines = suite(draw.pick("while True:", "for _ in 'ab':"), [*lines, "break"])
        if draw.chance(50):
            other = self.call() if draw.chance(50) else self.atom()
            lines = [*suite(f"if {self.condition()}:", lines), *suite("else:", [f"{name} = {other}"])]
        if draw.chance(10):
            lines.insert(0, f"keep(lambda: {name})")
        elif draw.chance(10):
            return [*suite("try:", [*lines, f"return {name}"]), *suite("finally:", [f"E[{name}]"])]
        return [*lines, f"return {name}"]

    def owning_loop(self, depth):
        """Only the loop's iterator holds the object."""
        return suite(f"for _ in {self.draw.pick('[0, Watched()]', 'map(bool, [Watched()])')}:", self.tail(depth))

    def dropped(self, depth):
        return [self.last_call(), *self.draw.pick([], [], ["pass"], ["return"], ["return None"])]

    def pending_work(self, depth):
        call, atom = self.call(), self.atom()
        match self.draw.below(6):
            case 0:
                return [f"return V + {call}"]
            case 1:
                return [f"return V + ({atom}, E[n], {call}, {self.value()})"]
            case 2:
                return [f"result = {call}", f"return V + (result, {self.value()})"]
            case 3:
                return [f"return V + ({call}, {self.call()})"]
            case 4:
                return [call, f"E[{self.value()}]"]
        shape = self.draw.pick("[{} for _ in 'ab']", "list({} for _ in 'ab')", "list(map(lambda _: {}, 'a'))")
        return [f"return V + {shape.format(self.inside().call())}"]

    def alias(self, depth):
        target = self.draw.pick(*self.functions)
        local = target._replace(name="go", home="module")
        arguments = local.signature.arguments(
            self.draw, lambda name: self.continuation() if name == "then" else self.atom()
        )
        return [f"go = {self.reference(target)}", f"return {self.delegated(f'go({arguments})', target.kind)}"]

    def local_function(self, depth):
        if self.kind == "plain" and self.draw.chance(40):
            return [f"return (lambda v: {self.inside('v').call()})({self.value()})"]
        inner = self.inside("v")
        inner.kind = self.kind
        lines = [*["yield v"] * (self.kind == "generator"), f"return {inner.call()}"]
        if self.draw.chance(40):
            lines[:0] = suite("if next(turns, 0) % 3:", [f"return {self.delegated('local(V + v)', self.kind)}"])
        heading = f"{'async ' * (self.kind == 'coroutine')}def local(v):"
        return [*suite(heading, lines), f"return {self.delegated(f'local({self.value()})', self.kind)}"]

    def outsider(self, depth):
        """A callee from elsewhere must find its caller's frame and variables in place."""
        callee = self.draw.pick("where(ref(held))", "E[where](ref(held))", "Box(n)", "str(n).zfill(3)", "(None)(n)")
        return [*suite(f"if {self.seldom()}:", ["held = V + n", f"return {callee}"]), *self.tail(depth)]
