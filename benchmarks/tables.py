"""Show the results of the harness, for a terminal and as Markdown."""

MARKS = {"met": "met", "missed": "MISSED", "waived": "waived: that peer is within 2 x of a loop"}


def duration(seconds):
    scale, unit = next((pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / scale:.0f} {unit}" if seconds >= 100 * scale else f"{seconds / scale:.3g} {unit}"


def size(count):
    return f"{count / 1e6:.1f} MB"


def describe_bar(bar):
    show = "{:.2f} x".format if bar["of"] else duration if bar["measure"] == "time" else size
    subject = bar["contestant"] + ("" if bar["measure"] == "time" else " memory")
    value = "no score against" if bar["value"] is None else show(bar["value"])
    return f"{subject}: {value} {bar['of']}".rstrip() + f", bar {show(bar['at_most'])}: {MARKS[bar['verdict']]}"


def judged(result):
    return [bar for bar in result["bars"] if bar["verdict"] != "not judged"]


def entrants(result):
    return {name: score for name, score in result["scores"].items() if score["status"] != "not installed"}


def text(result):
    scores = entrants(result)
    first = next((score["time"] for score in scores.values() if score["time"]), None)
    lines = [result["name"]]
    for name, score in scores.items():
        if score["status"] == "ok":
            ratio = score["time"] / first if first else 1
            lines.append(f"  {name:24}{duration(score['time']):>10}{ratio:9.2f} x{size(score['memory']):>11}")
        else:
            lines.append(f"  {name:24}{score['status'].upper()}: {score['detail']}")
    lines += [f"  {'!' if bar['verdict'] == 'missed' else '-'} {describe_bar(bar)}" for bar in judged(result)]
    return "\n".join(lines) + "\n"


def markdown(run):
    """One table for each module of workloads, with a column for each contestant."""
    lines = [f"{run['python']} on {run['machine']}. Times are per step."]
    for group in dict.fromkeys(result["group"] for result in run["results"]):
        results = [result for result in run["results"] if result["group"] == group]
        names = list(dict.fromkeys(name for result in results for name in entrants(result)))
        rows = [["Workload", *names, "Bars"], ["---", *["---:"] * len(names), "---"]]
        for result in results:
            cells = {
                n: duration(s["time"]) if s["status"] == "ok" else s["status"] for n, s in entrants(result).items()
            }
            bars = "<br>".join(describe_bar(bar).replace("MISSED", "**missed**") for bar in judged(result))
            rows.append([result["name"], *(cells.get(name, "") for name in names), bars])
        lines += [
            "",
            f"### {group}",
            "",
            *("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in rows),
        ]
    return "\n".join(lines) + "\n"
