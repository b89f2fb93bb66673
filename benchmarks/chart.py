"""Draw the chart of the README from the JSON of a run: python benchmarks/chart.py RUN.json docs/speed.svg"""

import argparse
import json
import math
from html import escape
from pathlib import Path

from idioms import PEERS

WORKLOADS = ["self call, 1,000,000 deep", "tokenizer", "gcd, many shallow calls", "state objects", "descent parser"]
WORKLOADS += ["Scheme evaluator", "node interpreter", "chain of 30", "copy of a table each round"]
"""From the best case to the worst."""

# Middle tones on no background can be read on light and dark pages alike.
INK, OURS, LOOP, PEER = "#778089", "#2f81f7", "#9aa3ad", "#d9822b"
WIDTH, LEFT, RIGHT, TOP, ROW, GAP = 760, 200, 190, 56, 15, 12


def bars(result):
    """(label, colour, time as a multiple of no decorator's) for tco, any loop and the best peer that was right."""
    times = {name: score["time"] for name, score in result["scores"].items() if score["status"] == "ok"}
    peer = min((name for name in PEERS if name in times), key=times.get, default=None)
    rows = [("tco", OURS), ("loop", LOOP), (peer, PEER)]
    return [(name, colour, times[name] / times["raised limit"]) for name, colour in rows if name in times]


def text(x, y, words, attributes=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def draw(run, names):
    results = {result["name"]: result for result in run["results"]}
    if missing := [name for name in names if name not in results]:
        raise SystemExit(f"The run has no workload {missing[0]!r}.")
    groups = {name: bars(results[name]) for name in names}
    longest = math.ceil(max(ratio for group in groups.values() for *_, ratio in group))
    unit = (WIDTH - LEFT - RIGHT) / longest
    title = "Time as a multiple of the undecorated program's: shorter is better"
    parts = [
        text(0, 16, title, 'font-size="15" font-weight="bold"'),
        text(0, 35, f"{run['python']}. The dashed line is no decorator, with a raised limit. Orange is the best peer."),
    ]
    y = TOP
    for name, group in groups.items():
        parts.append(text(LEFT - 10, y + 11, name, 'text-anchor="end" font-weight="bold"'))
        for label, colour, ratio in group:
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{ratio * unit:.1f}" height="{ROW - 2}" fill="{colour}"/>')
            parts.append(text(LEFT + max(ratio, 1) * unit + 6, y + 11, f"{ratio:.1f} x  {label}"))
            y += ROW
        y += GAP
    parts.append(f'<path d="M{LEFT + unit:.1f} {TOP - 6}V{y - 8}" stroke="{INK}" stroke-dasharray="3 3"/>')
    style = f'font-family="system-ui, sans-serif" font-size="12" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" width="{WIDTH}" role="img" {style}>'
    return "\n".join([opening, f"<title>{title}</title>", *parts, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="what scripts/bench --json wrote")
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help="the workloads to show, by their full names")
    arguments = parser.parse_args()
    run = json.loads(arguments.run.read_text(encoding="utf-8"))
    arguments.chart.write_text(draw(run, arguments.workloads), encoding="utf-8")
