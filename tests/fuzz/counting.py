"""A function that counts to a bound, and calls of it, which run as the program loads."""

from fuzz.statements import suite

_TESTS = "n == {0}", "n != {0}", "n <= {0}", "n < {0}", "n >= {0}", "n > {0}", "{0} < n", "{0} == n", "n", "not n"
_WORK = "total + n", "total * 2 % 97 + n", "E[total] + n", "total + 6 // (n - 3)", "total", "n", "[total, n]"
_TOTALS = "0", "0.5", "True", "V", "'text'"


def counting_function(draw):
    bound, step = draw.pick("0", "0", "4", "bound"), draw.pick("- 1", "- 1", "- 2", "+ 1", "+ 3")

    def call():
        counter = f"n {step if draw.chance(90) else draw.pick('- 1', '+ 1', '// 2')}"
        if draw.chance(20):
            counter = draw.pick(f"(m := n) {step}", f"n {step[0]} (m := {step[2]})", f"(m := n {step})")
        work = draw.pick(*_WORK, *(["m", "total + m"] * 3 if "m :=" in counter else []))
        passed = "bound" if draw.chance(85) else draw.pick("bound - 1", "(z := bound)", "(z := bound if True else 0)")
        return f"count({counter}, {work}, {passed}{draw.pick(', left - 1', ', left=left - 1')})"

    between = [
        ["if n % 3 == 1:", f"    return {call()}"],
        ["if n == 7:", "    return 'early', n, total"],
        ["if n == 6:", "    G['count'] = stub_plain"],
        ["half = n // 2", "total = total + half"],
        ["for each in (1, 2):", "    total = total + each"],
    ]
    going_on = [
        "if left < 0:",
        "    return 'endless', n",
        *(line for _ in range(draw.below(3)) for line in draw.pick(*between)),
    ]
    arms = [["return n, total"], [*going_on, f"return {call()}" if draw.chance(85) else call()]][:: draw.pick(1, -1)]
    body = [*suite(f"if {draw.pick(*_TESTS).format(bound)}:", arms[0]), *suite("else:", arms[1])]
    lines = ["@optimise", *suite("def count(n, total, bound, left):", body), "counter = count"]
    for _ in range(4):
        arguments = (
            f"{draw.pick('12', '13', '-9', '0', '11.0', 'True')}, {draw.pick(*_TOTALS)}, {draw.pick('0', '5', '2.0')}"
        )
        lines += suite("try:", [f"count = counter; E[count({arguments}, 20)]"])
        lines += suite("except (TypeError, ArithmeticError) as error:", ["E[error]"])
    return lines
