"""A small Lisp with proper tail calls and deep recursion, from two decorators on `evaluate`."""

import operator
from dataclasses import dataclass
from typing import Any

from tco import stacksafe, tco


@dataclass(frozen=True)
class Scope:
    names: dict[str, Any]
    outer: "Scope | None" = None

    def look_up(self, name: str) -> Any:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.names:
                return scope.names[name]
            scope = scope.outer
        raise NameError(name)


@dataclass(frozen=True)
class Procedure:
    parameters: list[str]
    body: Any
    scope: Scope


@stacksafe(max_depth=50_000)  # Calls that wait for a value go on the heap, up to this many.
@tco  # Calls whose value is returned at once take no memory.
def evaluate(form: Any, scope: Scope) -> Any:
    match form:
        case str():
            return scope.look_up(form)
        case int():
            return form
        case ["if", test, consequent, alternative]:
            return evaluate(consequent if evaluate(test, scope) else alternative, scope)
        case ["lambda", parameters, body]:
            return Procedure(parameters, body, scope)
        case ["define", name, value]:
            scope.names[name] = evaluate(value, scope)
            return None
        case [procedure, *operands]:
            return apply(evaluate(procedure, scope), [evaluate(operand, scope) for operand in operands])
    raise SyntaxError(f"not an expression: {form!r}")


def apply(procedure: Any, arguments: list[Any]) -> Any:
    """Call a procedure. This needs no decorator, because each cycle through it also passes `evaluate`."""
    if isinstance(procedure, Procedure):
        return evaluate(procedure.body, Scope(dict(zip(procedure.parameters, arguments, strict=True)), procedure.scope))
    return procedure(*arguments)


def parse(source: str) -> list[Any]:
    """Read the expressions of a program as nested lists."""
    open_lists: list[list[Any]] = [[]]
    for token in source.replace("(", " ( ").replace(")", " ) ").split():
        if token == "(":
            open_lists.append([])
        elif token != ")":
            open_lists[-1].append(int(token) if token.removeprefix("-").isdecimal() else token)
        elif len(open_lists) > 1:
            finished = open_lists.pop()
            open_lists[-1].append(finished)
        else:
            raise SyntaxError("a ) closes nothing")
    if len(open_lists) > 1:
        raise SyntaxError("a ( is never closed")
    return open_lists[0]


def run(source: str) -> Any:
    """Run a program, and give the value of its last expression."""
    scope = Scope({"+": operator.add, "-": operator.sub, "=": operator.eq})
    value = None
    for form in parse(source):
        value = evaluate(form, scope)
    return value


DEFINITIONS = """
(define even? (lambda (n) (if (= n 0) 1 (odd? (- n 1)))))
(define odd? (lambda (n) (if (= n 0) 0 (even? (- n 1)))))
(define sum (lambda (n) (if (= n 0) 0 (+ n (sum (- n 1))))))
(define endless (lambda () (+ 1 (endless))))
"""

if __name__ == "__main__":
    print("Tail calls: (even? 60000) is", run(DEFINITIONS + "(even? 60000)"))
    print("Deep recursion: (sum 10000) is", run(DEFINITIONS + "(sum 10000)"))
    try:
        run(DEFINITIONS + "(endless)")
    except RecursionError:
        print("Endless recursion: stopped at max_depth")
