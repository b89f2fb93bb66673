"""Programs as people write them, by kind. `D` is the decorator, and `run()` is what is timed."""

SHORT_CHAINS = {
    "node interpreter": """
import operator
class Constant:
    def __init__(self, value): self.value = value
    def evaluate(self, scope): return self.value
class Variable:
    def __init__(self, name): self.name = name
    def evaluate(self, scope): return scope[self.name]
@D
class Operation:
    def __init__(self, apply, left, right): self.apply, self.left, self.right = apply, left, right
    def evaluate(self, scope): return self.apply(self.left.evaluate(scope), self.right.evaluate(scope))
@D
class Choice:
    def __init__(self, test, yes, no): self.test, self.yes, self.no = test, yes, no
    def evaluate(self, scope): return (self.yes if self.test.evaluate(scope) else self.no).evaluate(scope)
@D
class Recur:
    def __init__(self, argument): self.argument = argument
    def evaluate(self, scope): return BODY.evaluate({"k": self.argument.evaluate(scope)})
def minus(amount): return Recur(Operation(operator.sub, Variable("k"), Constant(amount)))
SMALL = Operation(operator.le, Variable("k"), Constant(2))
BODY = Choice(SMALL, Constant(1), Operation(operator.add, minus(1), minus(3)))
def run(): return Recur(Constant(24)).evaluate({})
""",
    "closure interpreter": """
def number(n): return lambda scope: n
def name(key): return lambda scope: scope[key]
def plus(a, b): return lambda scope: a(scope) + b(scope)
def below(a, b): return lambda scope: a(scope) < b(scope)
@D
def choice(test, yes, no): return lambda scope: yes(scope) if test(scope) else no(scope)
@D
def let(key, value, body): return lambda scope: body({**scope, key: value(scope)})
@D
def call(key, argument): return lambda scope: FUNCTIONS[key]({"n": argument(scope)})
BOTH = plus(call("f", name("m")), call("f", plus(name("m"), number(-1))))
FUNCTIONS = {"f": choice(below(name("n"), number(2)), name("n"), let("m", plus(name("n"), number(-1)), BOTH))}
def run(): return call("f", number(17))({})
""",
    "visitor": """
import ast
TREE = ast.parse("(a + b * -(c - 4) if x < y else f(1, g(2), [3, z])) or not w", mode="eval")
@D
class Printer:
    def visit(self, node): return getattr(self, "visit_" + type(node).__name__)(node)
    def visit_Expression(self, node): return self.visit(node.body)
    def visit_Name(self, node): return node.id
    def visit_Constant(self, node): return repr(node.value)
    def visit_BinOp(self, node): return self.joined([node.left, node.right])
    def visit_BoolOp(self, node): return self.joined(node.values)
    def visit_UnaryOp(self, node): return self.visit(node.operand)
    def visit_Compare(self, node): return self.joined([node.left, *node.comparators])
    def visit_IfExp(self, node): return self.joined([node.test, node.body, node.orelse])
    def visit_Call(self, node): return self.joined([node.func, *node.args])
    def visit_List(self, node): return self.joined(node.elts)
    def joined(self, nodes): return " ".join([self.visit(node) for node in nodes])
def run(): return [Printer().visit(TREE) for _ in range(500)]
""",
    "evaluator with helpers": """
@D
def evaluate(form, scope):
    if type(form) is int: return form
    if type(form) is str: return scope[form]
    return RULES[form[0]](form, scope)
def conditional(form, scope): return evaluate(form[2] if evaluate(form[1], scope) > 0 else form[3], scope)
def total(form, scope): return evaluate(form[1], scope) + evaluate(form[2], scope)
def again(form, scope): return evaluate(BODY, {"n": evaluate(form[1], scope)})
RULES = {"if": conditional, "+": total, "again": again}
BODY = ("if", "n", ("+", ("again", ("+", "n", -1)), ("again", ("+", "n", -2))), 1)
def run(): return evaluate(BODY, {"n": 15})
""",
    "descent parser": """
WORDS = [*'[ 1 , [ 2 , { k : [ 3 , 4 ] , j : 5 } ] , 6 ]'.split()]
@D
class Reader:
    def __init__(self): self.at = 0
    def take(self):
        self.at += 1
        return WORDS[self.at - 1]
    def value(self):
        word = self.take()
        if word == "[": return self.items([])
        if word == "{": return self.pairs({})
        return int(word)
    def items(self, found):
        found.append(self.value())
        return self.items(found) if self.take() == "," else found
    def pairs(self, found):
        key, _ = self.take(), self.take()
        found[key] = self.value()
        return self.pairs(found) if self.take() == "," else found
def run(): return [Reader().value() for _ in range(1500)]
""",
    "combinators": """
@D
def literal(word): return lambda text, at, ok, fail: ok(at + len(word)) if text.startswith(word, at) else fail(at)
@D
def sequence(a, b): return lambda text, at, ok, fail: a(text, at, lambda on: b(text, on, ok, fail), fail)
@D
def either(a, b): return lambda text, at, ok, fail: a(text, at, ok, lambda _: b(text, at, ok, fail))
LINE = sequence(either(literal("GET"), literal("PUT")), sequence(literal(" "), either(literal("/a"), literal("/b"))))
def run(): return [LINE("PUT /b", 0, abs, str) for _ in range(3000)]
""",
    "deep in other recursion": """
@D
def size(tree): return 0 if tree is None else branch(tree)
def branch(tree): return 1 + size(tree[0]) + size(tree[1])
TREE = None
for _ in range(60): TREE = TREE, ((None, None), (None, None))
def run(): return [size(TREE) for _ in range(100)]
""",
}

_CYCLE = """
def bump(x): return x + 1
@D
def first({parameters}): return second({0}) if n else total
@D
def second({parameters}): return third({1})
@D
def third({parameters}): return first({1})
def run(): return [first(130, 0) for _ in range(100)]
"""

LONG_CHAINS = {
    "threaded code": """
@D
def load(program, at, stack):
    stack.append(at)
    return program[at + 1](program, at + 1, stack)
@D
def subtract(program, at, stack):
    stack.append(stack.pop() - stack.pop())
    return program[at + 1](program, at + 1, stack)
def stop(program, at, stack): return len(stack)
PROGRAM = [load, load, subtract] * 140 + [stop]
def run(): return [load(PROGRAM, 0, []) for _ in range(100)]
""",
    "threaded closures": """
@D
def add(amount, following): return lambda total: following(total + amount)
@D
def double(following): return lambda total: following(total * 2 % 1001)
PROGRAM = abs
for k in range(200): PROGRAM = add(k, double(PROGRAM))
def run(): return [PROGRAM(0) for _ in range(100)]
""",
    "table of 200": "".join(
        f"@D\ndef state{k}(table, n, total): return table[n * 7 % 200](table, n - 1, total + {k}) if n else total\n"
        for k in range(200)
    )
    + """
TABLE = {k: globals()[f"state{k}"] for k in range(200)}
def run(): return [state0(TABLE, 500, 0) for _ in range(80)]
""",
    "state objects": """
@D
class Idle:
    def step(self, events, at, count): return self.next.step(events, at + 1, count) if at < len(events) else count
@D
class Busy:
    def step(self, events, at, count): return self.next.step(events, at + 1, count + events[at])
IDLE, BUSY = Idle(), Busy()
IDLE.next, BUSY.next = BUSY, IDLE
EVENTS = [1] * 400
def run(): return [IDLE.step(EVENTS, 0, 0) for _ in range(100)]
""",
    "table of methods": """
@D
class Machine:
    def __init__(self): self.total, self.rules = 0, [self.add, self.halve]
    def add(self, n):
        self.total += n
        return self.rules[n % 2](n - 1) if n else self.total
    def halve(self, n):
        self.total //= 2
        return self.rules[n % 2](n - 1) if n else self.total
def run(): return [Machine().add(400) for _ in range(100)]
""",
    "cycle with helpers": _CYCLE.format("n - 1, total", "n, bump(total)", parameters="n, total"),
    "cycle with keywords": _CYCLE.format("n - 1, total=total", "total=bump(total), n=n", parameters="n, total"),
    "cycle with stars": _CYCLE.format("*(n - 1, total)", "*(n, bump(total))", parameters="n, total"),
    "cycle with a default": _CYCLE.format("n - 1, total", "n, bump(total)", parameters="n, total, unused=None"),
    "cycle that builds tuples": _CYCLE.format("n - 1, total", "n, divmod(n, 3)", parameters="n, total"),
}

LOOPS = {
    "inner helper": """
def bits(number):
    @D
    def go(rest, count): return go(rest >> 3, count + (rest & 1)) if rest else count
    return go(number, 0)
def run(): return sum(map(bits, range(100_000, 105_000)))
""",
    "search of a tree": """
class Node:
    def __init__(self, low, high):
        self.key = (low + high) // 2
        self.left = Node(low, self.key) if low < self.key else None
        self.right = Node(self.key + 1, high) if self.key + 1 < high else None
ROOT = Node(0, 2000)
@D
def find(node, key):
    if node is None or node.key == key: return node is not None
    return find(node.left, key) if key < node.key else find(node.right, key)
def run(): return sum(find(ROOT, key) for key in range(4000))
""",
    "walk of a trie": """
ROOT = {}
for word in map(str, range(10**7, 10**7 + 999)):
    node = ROOT
    for letter in word: node = node.setdefault(letter, {})
@D
def has(node, word, at):
    if node is None or at == len(word): return node is not None
    return has(node.get(word[at]), word, at + 1)
def run(): return sum(has(ROOT, str(word), 0) for word in range(10**7, 10**7 + 2000))
""",
    "running maximum": """
ITEMS = [k * 37 % 101 for k in range(100)]
@D
def largest(at, best, seen=None):
    if seen is None: seen = set()
    return largest(at + 1, max(best, ITEMS[at]), seen) if at < len(ITEMS) else best
def run(): return [largest(0, 0) for _ in range(100)]
""",
}

# In these two, `{0}` is the length of a chain. Each run makes about the same number of calls.
_NEW_OBJECT = {
    "new record": """
from dataclasses import dataclass
@dataclass(frozen=True)
class State:
    n: int
    total: int
@D
def step(state): return step(State(state.n - 1, state.total + state.n)) if state.n else state.total
def run(): return [step(State({0}, 0)) for _ in range(20_000 // {0})]
""",
    "new tuple": """
@D
def step(pair, n): return step((pair[1], n), n - 1) if n else pair
def run(): return [step((0, 0), {0}) for _ in range(40_000 // {0})]
""",
    "copied dict": """
@D
def step(scope, n): return step(dict(scope, n=n), n - 1) if n else len(scope)
def run(): return [step(dict(a=1, b=2), {0}) for _ in range(20_000 // {0})]
""",
    "copied list": """
ROWS = [(k, str(k)) for k in range(500)]
@D
def step(rows, n): return step(rows[:], n - 1) if n else len(rows)
def run(): return [step(ROWS, {0}) for _ in range(20_000 // {0})]
""",
    "continuations": """
@D
def total(n, then): return total(n - 1, lambda below: then(below + n)) if n else then(0)
def run(): return [total({0}, int) for _ in range(20_000 // {0})]
""",
}

ONE_CHAIN = {
    "functions by name": """
@D
def up(n): return down(n - 1) if n else 0
def down(n): return up(n - 1) if n else 1
def run(): return [up({0}) for _ in range(60_000 // {0})]
""",
    "methods": """
@D
class Machine:
    def up(self, n): return self.down(n - 1) if n else 0
    def down(self, n): return self.up(n - 1) if n else 1
MACHINE = Machine()
def run(): return [MACHINE.up({0}) for _ in range(60_000 // {0})]
""",
    "a table": """
@D
def up(rules, n, total): return rules[n % 2](rules, n - 1, total + n) if n else total
@D
def down(rules, n, total): return rules[n % 2](rules, n - 1, total - 1) if n else total
def run(): return [up((up, down), {0}, 0) for _ in range(30_000 // {0})]
""",
}

_LENGTHS = 5, 100, 20_000
_VARIANTS = {f"{name}, {n:,} calls": (source, n) for name, source in _NEW_OBJECT.items() for n in _LENGTHS}

LONGEST_FORMS = {name: source.format(max(_LENGTHS)) for name, (source, _) in _VARIANTS.items()}
"""Peers are tried on these, because a short chain can hide that only some of its calls are eliminated."""

NEW_OBJECTS = {name: source.format(length) for name, (source, length) in _VARIANTS.items()} | {
    "growing list": """
@D
def evens(n, found): return evens(n - 1, [*found, (n, n)]) if n else len(found)
def run(): return [evens(100, []) for _ in range(100)]
""",
}

_LARGE_DICT = """
SEEN = dict.fromkeys(range(3000))
@D
def step(seen, n): return step(seen | dict(last=n), n - 1) if n else len(seen)
def run(): return [step(SEEN, {0}) for _ in range(200 // {0})]
"""
LONGEST_FORMS["dict of 3,000, 5 calls"] = _LARGE_DICT.format(200)

LARGE_VALUES = {
    "dict of 3,000, 5 calls": _LARGE_DICT.format(5),
    "dict of 3,000, 200 calls": _LARGE_DICT.format(200),
    "buffer": """
@D
def step(data, n): return step(bytearray(data), n - 1) if n else len(data)
def run(): return step(bytearray(500_000), 100)
""",
    "page of JSON": """
import json
PAGE = json.dumps({"items": [{"id": k, "name": f"name {k}", "tags": ["new", "red"]} for k in range(300)]})
@D
def total_items(pages, total):
    page = json.loads(PAGE)
    return total_items(pages - 1, total + len(page["items"])) if pages else total
def run(): return total_items(100, 0)
""",
    "rebuilt tree": """
from dataclasses import dataclass
@dataclass(frozen=True)
class Sum:
    left: object
    right: object
def grown(depth): return Sum(grown(depth - 1), grown(depth - 1)) if depth else 0
def shifted(tree): return Sum(shifted(tree.left), shifted(tree.right)) if type(tree) is Sum else tree + 1
TREE = grown(12)
@D
def passes(tree, n): return passes(shifted(tree), n - 1) if n else type(tree).__name__
def run(): return passes(TREE, 60)
""",
}

INDIRECT_CHAINS = {
    "callable objects": """
@D
class Handler:
    def __call__(self, request): return self.following(request - 1) if request else "done"
FIRST, SECOND = Handler(), Handler()
FIRST.following, SECOND.following = SECOND, FIRST
def run(): return [FIRST(300) for _ in range(30)]
""",
    "new partials": """
from functools import partial
@D
def step(by, n, total): return partial(step, by, n - 1)(total + by) if n else total
def run(): return [step(2, 200, 0) for _ in range(10)]
""",
    "one partial": """
from functools import partial
@D
def step(by, n): return AGAIN(n - by) if n else 0
AGAIN = partial(step, 1)
def run(): return [step(1, 400) for _ in range(30)]
""",
    "singledispatch": """
from functools import singledispatch
@singledispatch
def visit(n): return 0
@visit.register(int)
@D
def visit_int(n): return visit(n - 1 if n else None)
def run(): return [visit(300) for _ in range(20)]
""",
    "singledispatchmethod": """
from functools import singledispatchmethod
@D
class Visitor:
    @singledispatchmethod
    def visit(self, n): return 0
    @visit.register(int)
    def visit_int(self, n): return self.visit(n - 1 if n else None)
def run(): return [Visitor().visit(200) for _ in range(10)]
""",
    "await": """
@D
async def ping(n): return await pong(n - 1) if n else 0
@D
async def pong(n): return await ping(n)
def finish(coroutine):
    try: coroutine.send(None)
    except StopIteration as stop: return stop.value
def run(): return [finish(ping(200)) for _ in range(30)]
""",
}
