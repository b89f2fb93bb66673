"""Write each table and figure of the manual as Markdown. A page asks for one by its name in FIGURES."""

import statistics

from results import UNDECORATED, rounded
from shapes import DEEP
from tables import duration, size


def claim(run):
    return _span(result.ratio() for result in run.whole_programs())


def worst(run):
    return rounded(max(result.ratio() for result in run.select("everyday")))


def headline(run):
    kinds = {"Whole programs": run.whole_programs(), **run.by_kind()}
    rows = [[kind, rounded(results[0].ratio()), rounded(results[-1].ratio())] for kind, results in kinds.items()]
    deep = [result.ratio("stacksafe") for result in run.select("deep", "self recursion", "recursion between")]
    shallow = [
        result.ratio("stacksafe", "undecorated") for result in run.select("deep", "naive", "deepcopy", "tomllib")
    ]
    for name, ratios in ("deep recursion", deep), ("shallow recursion", shallow):
        rows.append([f"`@stacksafe`: {name}", rounded(min(ratios)), rounded(max(ratios))])
    return _table([f"Time on {run.python}", "Best", "Worst"], rows)


def whole_programs(run):
    rows = [
        [result.name, rounded(result.ratio()), rounded(result.ratio("loop")), _best_peer(result)]
        for result in run.whole_programs()
    ]
    return _table(["Program", "`@tco`", "A loop", "Best peer"], rows)


def kinds(run):
    def named(result):
        return f"{rounded(result.ratio())} ({result.name})"

    rows = []
    for kind, results in run.by_kind().items():
        median = statistics.median(result.ratio() for result in results)
        rows.append([kind, rounded(results[0].ratio()), rounded(median), named(results[-1]), _best_peers(results)])
    return _table(["Kind", "Best", "Median", "Worst", "Best peer"], rows)


def shapes(run):
    suffix = f", {DEEP:,} deep"
    rows = [
        [
            result.name.removesuffix(suffix),
            rounded(result.ratio("tco", "loop")),
            rounded(result.ratio("tco ast", "loop")),
            _best_peer(result, "loop"),
        ]
        for result in run.select("shapes")
        if result.name.endswith(suffix)
    ]
    return _table([f"{DEEP:,} deep", "`@tco`", "AST backend", "Best peer"], rows)


def longest_chain(run):
    result = run.one("shapes", "named cycle, 100,000,000")
    seconds, growth = result.measured("tco") * result.steps, result.measured("tco", "memory")
    return f"{duration(seconds)}, while memory grows by {size(growth)}"


def lisp(run):
    ways = "on evaluate", "on the module"
    rows = [[result.name, *(rounded(result.ratio(way)) for way in ways)] for result in run.select("lisp")]
    return _table(["Program", "On `evaluate`", "On the whole module"], rows)


def stacksafe(run):
    def row(title, beginnings, to=UNDECORATED, with_memory=False):
        results = run.select("deep", *beginnings)
        memory = _span(result.ratio("stacksafe", to, "memory") for result in results) if with_memory else ""
        return [title, _span(result.ratio("stacksafe", to) for result in results), memory]

    rows = [
        row("Self recursion, 300,000 deep", ["self recursion"], with_memory=True),
        row("Mutual recursion, 300,000 deep", ["recursion between"], with_memory=True),
        row("Items from a generator 800 deep", ["a generator 800 deep"]),
        row("An item from each of 10,000 levels", ["an item from each"]),
        row("Naive Fibonacci", ["naive Fibonacci"], "undecorated"),
        row("`deepcopy` and `tomllib` on shallow data", ["deepcopy", "tomllib"], "undecorated"),
    ]
    return _table(["Program", "Time", "Memory"], rows)


def other_costs(run):
    def ratios(group, beginnings, contestant, to):
        return _span(result.ratio(contestant, to) for result in run.select(group, *beginnings))

    def times(group, beginnings, contestant):
        return _span((result.measured(contestant) for result in run.select(group, *beginnings)), duration)

    through_c = ["cost of a level, cache", "cost of a level, generator expression"]
    in_c = ["json.dumps, 100,000", "json.loads, 100,000", "pickle.dumps, 100,000", "==, 100,000", "compile, 100,000"]
    shallow = [f"{library}.{name} of" for library in ("json", "pickle") for name in ("dumps", "loads")]
    sympy = "inside_c", ["starting with sympy"]
    costs = {
        "`@tco` on a 20-line function": times("costs", ["first decoration and call"], "tco"),
        "A lone tail call under `@tco`": ratios("costs", ["a tail call to"], "tco", "undecorated"),
        "A level through `cache` or `sum`, under `@stacksafe`": times("deep", through_c, "500,000 deep"),
        "A level inside C": times("inside_c", in_c, "stacksafe"),
        "Protected `json` and `pickle`, on 1 kB": ratios("inside_c", shallow, "covered", "plain"),
        "The same, in a thread": ratios("inside_c", shallow, "covered, in a thread", "plain"),
        "Importing sympy and protecting it": ratios(*sympy, "stacksafe(sympy)", "python"),
        "Importing sympy under `tco run`": ratios(*sympy, "tco run", "python"),
        "`Trampoline`, against pfun's": ratios("trampolines", ["flat_map"], "Trampoline", "pfun"),
        "`@trampolined`, against `trampoline`": ratios("trampolines", ["generator"], "trampolined", "trampoline"),
        "`tco report`, against `compile`": ratios("command", ["the standard library"], "tco report", "compile()"),
    }
    return _table(["What", "Time"], costs.items())


def conditions(run):
    return f"{run.python} on {run.machine}, as the best {run.clock} time of up to {run.rounds} rounds"


def peers(run):
    return ", ".join(f"{name} {version}" for name, version in run.peers.items())


_TABLES = headline, whole_programs, kinds, shapes, lisp, stacksafe, other_costs
_PHRASES = claim, worst, longest_chain, conditions, peers
FIGURES = {figure.__name__: figure for figure in _TABLES + _PHRASES}


def _best_peer(result, to=UNDECORATED):
    peer = result.best_peer()
    return f"{rounded(result.ratio(peer, to))} ({peer})" if peer else result.why_no_peer()


def _best_peers(results):
    """Sum up the best peer of each program: its times where it eliminates the calls, and how often none does."""
    compared = [result.ratio(result.best_peer()) for result in results if result.best_peer()]
    on_the_stack = [result for result in results if not result.best_peer() and result.peers("uses stack")]
    parts = [_span(compared)] if compared else []
    if on_the_stack:
        parts.append(f"uses stack in {len(on_the_stack)} of {len(results)}")
    return "; ".join(parts) or "not compared"


def _span(values, write=rounded):
    ordered = sorted(values)
    low, high = write(ordered[0]), write(ordered[-1])
    return low if low == high else f"{low} to {high}"


def _table(heading, rows):
    lines = ["| " + " | ".join(row) + " |" for row in [heading, *rows]]
    lines.insert(1, "|---" * len(heading) + "|")
    return "\n\n" + "\n".join(lines) + "\n\n"
