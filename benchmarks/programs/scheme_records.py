"""A Scheme evaluator in today's style, with dataclasses and `match`, that builds a cons list and sums it."""

import operator
from dataclasses import dataclass

from tco import tco


@dataclass
class Scope:
    names: dict
    outer: object

    def find(self, name):
        scope = self
        while name not in scope.names:
            scope = scope.outer
        return scope.names[name]


@dataclass
class Procedure:
    parameters: list
    body: object
    scope: Scope


@dataclass(frozen=True)
class Pair:
    head: object
    tail: object


@tco
def evaluate(form, scope):
    match form:
        case str():
            return scope.find(form)
        case int():
            return form
        case ["if", test, yes, no]:
            return evaluate(yes if evaluate(test, scope) else no, scope)
        case ["lambda", parameters, body]:
            return Procedure(parameters, body, scope)
        case [head, *operands]:
            procedure = evaluate(head, scope)
            arguments = [evaluate(operand, scope) for operand in operands]
            return apply(procedure, arguments)


def apply(procedure, arguments):
    if isinstance(procedure, Procedure):
        return evaluate(procedure.body, Scope(dict(zip(procedure.parameters, arguments, strict=True)), procedure.scope))
    return procedure(*arguments)


def evaluate_loop(form, scope):
    while True:
        match form:
            case str():
                return scope.find(form)
            case int():
                return form
            case ["if", test, yes, no]:
                form = yes if evaluate(test, scope) else no
            case ["lambda", parameters, body]:
                return Procedure(parameters, body, scope)
            case [head, *operands]:
                procedure = evaluate(head, scope)
                arguments = [evaluate(operand, scope) for operand in operands]
                if not isinstance(procedure, Procedure):
                    return procedure(*arguments)
                names = dict(zip(procedure.parameters, arguments, strict=True))
                form, scope = procedure.body, Scope(names, procedure.scope)


def sample():
    build = ["if", ["=", "n", 0], "items", ["build", ["-", "n", 1], ["cons", "n", "items"]]]
    total = ["if", ["null?", "items"], "acc", ["total", ["cdr", "items"], ["+", "acc", ["car", "items"]]]]
    return {"build": ["lambda", ["n", "items"], build], "total": ["lambda", ["items", "acc"], total]}


def run(definitions):
    names = {"+": operator.add, "-": operator.sub, "=": operator.eq, "cons": Pair, "nil": None}
    names.update({"car": lambda pair: pair.head, "cdr": lambda pair: pair.tail, "null?": lambda items: items is None})
    scope = Scope(names, None)
    for name, form in definitions.items():
        names[name] = evaluate(form, scope)
    return evaluate(["total", ["build", 2000, "nil"], 0], scope)
