"""A small Scheme evaluator, whose programs get proper tail calls from the evaluator's own."""

import operator

from tco import tco


class Procedure:
    def __init__(self, parameters, body, scope):
        self.parameters, self.body, self.scope = parameters, body, scope


@tco
def lookup(name, scope):
    names, outer = scope
    return names[name] if name in names else lookup(name, outer)


@tco
def evaluate(form, scope):
    if isinstance(form, str):
        return lookup(form, scope)
    if not isinstance(form, list):
        return form
    head = form[0]
    if head == "if":
        return evaluate(form[2] if evaluate(form[1], scope) else form[3], scope)
    if head == "lambda":
        return Procedure(form[1], form[2], scope)
    if head == "define":
        scope[0][form[1]] = evaluate(form[2], scope)
        return None
    if head == "begin":
        for statement in form[1:-1]:
            evaluate(statement, scope)
        return evaluate(form[-1], scope)
    return apply(evaluate(head, scope), [evaluate(argument, scope) for argument in form[1:]])


def apply(procedure, arguments):
    if isinstance(procedure, Procedure):
        return evaluate(procedure.body, (dict(zip(procedure.parameters, arguments, strict=True)), procedure.scope))
    return procedure(*arguments)


def evaluate_loop(form, scope):
    while True:
        if isinstance(form, str):
            while form not in scope[0]:
                scope = scope[1]
            return scope[0][form]
        if not isinstance(form, list):
            return form
        head = form[0]
        if head == "if":
            form = form[2] if evaluate(form[1], scope) else form[3]
        elif head == "lambda":
            return Procedure(form[1], form[2], scope)
        elif head == "define":
            scope[0][form[1]] = evaluate(form[2], scope)
            return None
        elif head == "begin":
            for statement in form[1:-1]:
                evaluate(statement, scope)
            form = form[-1]
        else:
            procedure, arguments = evaluate(head, scope), [evaluate(argument, scope) for argument in form[1:]]
            if not isinstance(procedure, Procedure):
                return procedure(*arguments)
            form, scope = procedure.body, (dict(zip(procedure.parameters, arguments, strict=True)), procedure.scope)


def sample():
    total = ["if", ["<", "n", 1], "acc", ["total", ["-", "n", 1], ["+", "acc", "n"]]]
    fib = ["if", ["<", "n", 2], "n", ["+", ["fib", ["-", "n", 1]], ["fib", ["-", "n", 2]]]]
    return [
        "begin",
        ["define", "total", ["lambda", ["n", "acc"], total]],
        ["define", "fib", ["lambda", ["n"], fib]],
        ["+", ["total", 4000, 0], ["fib", 15]],
    ]


def run(program):
    builtins = {"+": operator.add, "-": operator.sub, "<": operator.lt}
    return evaluate(program, (builtins, None))
