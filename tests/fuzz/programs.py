"""Whole programs: one to four functions that call each other, and a few calls to start them with.

A program is the text of a module. It runs in the namespace that `world.py` gives it, where `@optimise` is the decorator
under test.
"""

from random import Random

from fuzz import long_programs
from fuzz.choices import Choices
from fuzz.counting import counting_function
from fuzz.disguises import disguised
from fuzz.expressions import Function
from fuzz.signatures import VARIABLES, Signature
from fuzz.statements import Statements, indented, suite
from fuzz.thresholds import draw_tiers

FAMILIES = ("short", "short", "short", "long")
"""Seeds take these in turn. The short programs are this module's, and the long ones are in `long_programs.py`."""

FEATURES = {"computed": 30, "opaque": 20, "wrong_call": 8, "rebinding": 25, "new_defaults": 15, "upheaval": 8}
FEATURES |= {"closure": 35, "definition": 15, "local_function": 20, "comprehension": 20, "walrus": 25, "alias": 15}
FEATURES |= {"deletion": 25, "reading_unbound": 25, "maybe_unbound": 20, "mutation": 25, "raising": 25, "dropped": 35}
FEATURES |= {"loop": 40, "matching": 25, "trying": 35, "managing": 20, "pending_work": 40, "inner_call": 20}
FEATURES |= {"observation": 20, "setting_context": 10, "outsider": 20, "bulk": 2, "rarity": 15}
FEATURES |= {"mortal": 30, "watched": 30}
FEATURES |= {"indirect_owner": 25, "owning_loop": 20, "named_result": 25}
"""The percentage of programs in which each may appear."""

_FUSABLE = {"computed", "wrong_call", "rebinding", "new_defaults", "walrus", "deletion", "reading_unbound"}
_FUSABLE |= {"maybe_unbound", "mutation", "dropped", "loop", "matching", "bulk", "watched", "named_result"}
"""A function with only these can share a frame with others on its cycle."""

_KINDS = "plain", "plain", "plain", "generator", "coroutine"
_HOMES = "module", "module", "factory", "Base"
_PROMPTS = "next", "next", "next", "send", "send", "throw", "close", "throw_exit", "throw_stop"


def from_seed(seed, families=FAMILIES):
    random = Random(seed).random
    write = long_programs.program if families[seed % len(families)] == "long" else program
    return write(Choices(lambda count: int(random() * count)))


def strategy():
    from hypothesis import strategies

    @strategies.composite
    def programs(draw):
        return program(Choices(lambda count: draw(strategies.integers(0, count - 1))))

    return programs()


def program(draw):
    features = {name: draw.chance(percent) for name, percent in FEATURES.items()}
    is_ring = draw.chance(22)
    functions = _functions(draw, draw.pick(2, 2, 3, 4) if is_ring else draw.pick(1, 1, 1, 1, 2, 2, 2, 3))
    whole_class = draw.chance(25)
    parts = {"module": [], "factory": [], "Base": [], "Child": []}
    for function in functions:
        decorator = "optimise" if function is functions[0] or not draw.chance(35) else None
        if decorator and draw.chance(4):
            decorator = "optimise_with_history"
        is_lean = is_ring and (function is not functions[0] or draw.chance(50))
        own = {name: has and (name in _FUSABLE or not is_lean) for name, has in features.items()}
        scope = Statements(draw, functions, function, own)
        if is_ring:
            scope.favourite = functions[(functions.index(function) + 1) % len(functions)]
        parts[function.home] += _definition(scope, None if whole_class and function.is_method else decorator)

    lines = [draw_tiers(draw), f"{' = '.join(VARIABLES)} = 'global'", *parts["module"]]
    if parts["factory"]:
        names = ", ".join(f"{other.name}={other.name}" for other in functions if other.home == "factory")
        free = draw.pick(*VARIABLES)
        ending = [*[f"del {free}"] * draw.chance(20), f"return Namespace({names})"]
        lines += suite(f"def make({free}):", [*parts["factory"], *ending])
        lines.append("left, right = make('left'), make('right')")
    if draw.chance(12):
        lines += counting_function(draw)
    if parts["Base"]:
        lines += ["@optimise"] * whole_class + suite("class Base:", parts["Base"])
        lines += ["@optimise"] * (whole_class and bool(parts["Child"])) + suite("class Child(Base):", parts["Child"])
        lines.append("one, two = Base(), Child()")

    outside = Statements(
        draw, functions, Function("", "module", "plain", Signature((), 0, (), {}, 0, 0), None), features
    )
    text = "\n".join(lines)
    for first in {other.name: other for other in functions}.values():
        alike = [outside.reference(other) for other in functions if other[2:4] == first[2:4]]
        lines += [f"table_{first.name} = [{', '.join(alike)}]"] * (f"table_{first.name}" in text)
        lines += [f"by_key_{first.name} = dict(enumerate([{', '.join(alike)}]))"] * (f"by_key_{first.name}" in text)
    starts = [_start(outside, target) for target in (functions[0], draw.pick(*functions), draw.pick(*functions))]
    source = "\n".join([*lines, "STARTS = [", *indented(starts), "]", ""])
    return disguised(source, draw) if draw.chance(25) else source


def _functions(draw, count):
    kind, home, continues = draw.pick(*_KINDS), draw.pick(*_HOMES), draw.chance(16)
    signature = Signature.draw(draw, continues)
    functions = []
    for number in range(count):
        methods = [other for other in functions if other.home == "Base"]
        if methods and draw.chance(30) and all(other.home != "Child" for other in functions):
            functions.append(draw.pick(*methods)._replace(home="Child"))
            continue
        own_home = draw.pick(*_HOMES) if draw.chance(10) else home
        function = Function(
            f"f{number}",
            own_home,
            draw.pick(*_KINDS) if draw.chance(8) else kind,
            Signature.draw(draw, continues) if number and draw.chance(45) else signature,
            draw.pick("self", "self", "self", "self", "cls", None) if own_home == "Base" else None,
        )
        functions.append(function)
    return functions


def _definition(scope, decorator):
    function, draw = scope.function, scope.draw
    parameters = function.signature.written(function.receiver)
    if function.kind == "plain" and not function.is_method and draw.chance(6):
        scope.assignable, scope.is_nested = [], True
        base = "then(0)" if scope.continues else scope.atom()
        text = f"lambda {parameters}: {scope.call()} if (n := next(fuel, 0)) else {base}"
        return [f"{function.name} = {decorator or ''}({text})"]
    decorators = [decorator] if decorator else []
    if draw.chance(4):
        decorators.insert(draw.below(2), f"wrap_{function.kind}")
    if function.is_method and function.receiver != "self":
        decorators.insert(0, "classmethod" if function.receiver else "staticmethod")
    heading = f"{'async ' * (function.kind == 'coroutine')}def {function.name}({parameters}):"
    return [*(f"@{decorator}" for decorator in decorators), *suite(heading, scope.body())]


def _start(outside, target):
    """The arguments for `World._start`."""
    draw = outside.draw
    arguments = target.signature.arguments(draw, lambda name: "done" if name == "then" else f"V + {name!r}")
    prompts = [draw.pick(*_PROMPTS) for _ in range(draw.below(7))] if target.kind != "plain" else []
    prompts = ["next"] * (draw.below(6) if prompts else 0) + prompts
    settings = f"fuel={8 + draw.below(10)}, tier={draw.pick('loans', 'explicit', 'explicit', 'segments')!r}"
    settings += f", prompts={' '.join(prompts)!r}" * bool(prompts)
    # With no decorator at all, 3.13.0 crashes if a debugger reads a frame whose comprehension is making a cell.
    # Before 3.13, a debugger's copy of the variables keeps alive what a waiting frame has let go of.
    is_safe = not outside.features["comprehension"] and not outside.features["watched"]
    settings += ", traced=True" * (draw.chance(8) and is_safe)
    return f"dict(call=lambda: {outside.reference(target)}({arguments}), {settings}),"
