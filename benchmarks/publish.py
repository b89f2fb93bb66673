"""Put the figures of a run into the README, docs/performance.md and both charts."""

import argparse
import re
import sys
from pathlib import Path

import chart
from figures import FIGURES
from results import MissingFigure, Run

ROOT = Path(__file__).resolve().parent.parent
PAGES = "README.md", "docs/performance.md"
CHARTS = {"docs/speed.svg": chart.whole_programs, "docs/chains.svg": chart.chain_costs}
PLACE = re.compile(r"<!--figure:(\w+)-->.*?<!--end-->", re.DOTALL)


def filled(page, run):
    text = (ROOT / page).read_text(encoding="utf-8")
    return PLACE.sub(lambda place: f"<!--figure:{place[1]}-->{FIGURES[place[1]](run)}<!--end-->", text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="what scripts/bench --peers --json wrote")
    path = parser.parse_args().run
    try:
        run = Run(path)
        files = {page: filled(page, run) for page in PAGES} | {name: draw(run) for name, draw in CHARTS.items()}
    except MissingFigure as error:
        sys.exit(f"Nothing was written, because {path} has no figure for {error}")
    for name, text in files.items():
        (ROOT / name).write_text(text, encoding="utf-8")
        print(f"Wrote {name}")


if __name__ == "__main__":
    main()
