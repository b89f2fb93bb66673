"""Race tco against loops, undecorated Python and its peers. harness.py says how to add a workload.

publish.py puts the results of a whole run into the manual.
"""

import argparse
import importlib
import importlib.metadata
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import harness
import tables

HERE = Path(__file__).resolve().parent
LEADING = "real_programs", "everyday"
PEERS = ["tacopy-optimization", "coconut", "loom-tailcalls", "tail-recursive", "trampoline", "pfun"]
LARGE_PACKAGE = "sympy"  # What inside_c.py protects.


def parse_arguments():
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", metavar="TEXT", help="run the workloads whose 'module: name' contains any TEXT")
    add("--python", metavar="PATH", help="the interpreter to measure, with tco installed")
    add("--peers", action="store_true", help="race the peers too; the first use installs them under .venvs/")
    add("--skip", action="append", default=[], metavar="CONTESTANT", help="leave a contestant out")
    add("--rounds", type=int, default=harness.ROUNDS, help="the most runs of each contestant (default: %(default)s)")
    add("--clock", choices=harness.CLOCKS, default="elapsed", help="processor time suits a busy machine")
    add("--long", action="store_true", help="include the workloads that are too long for every run")
    add("--list", action="store_true", help="name the workloads, and run nothing")
    add("--json", type=Path, metavar="FILE", help="write the results as JSON")
    add("--markdown", type=Path, metavar="FILE", help="write the results as Markdown tables")
    add("--check", action="store_true", help="exit with status 1 if a bar is missed")
    return parser.parse_args()


def add_peers():
    """Put the peers on this process's path, from a folder that no other environment sees."""
    folder = HERE.parent / ".venvs" / f"peers-{sys.implementation.cache_tag}{sys.abiflags}"
    packages = folder / "packages"
    if not packages.exists():
        print(f"Installing the peers into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        # pfun declares Python below 3.12, but its trampoline runs on later versions.
        options = ["--quiet", "--disable-pip-version-check", "--ignore-requires-python", "--target", packages]
        install = [folder / "bin" / "python", "-m", "pip", "install", *options]
        subprocess.run([*install, *PEERS, LARGE_PACKAGE], check=True)
    sys.path.append(str(packages))


def declared_workloads():
    for path in sorted(HERE.glob("*.py"), key=lambda path: (path.stem not in LEADING, path.stem)):
        for workload in getattr(importlib.import_module(path.stem), "workloads", tuple)():
            yield path.stem, workload


def main():
    arguments = parse_arguments()
    if arguments.peers:
        add_peers()
    filters = [text.lower() for text in arguments.filters] or [""]
    chosen = [
        (group, workload)
        for group, workload in declared_workloads()
        if any(text in f"{group}: {workload.name}".lower() for text in filters)
        and (arguments.long or not workload.on_request)
    ]
    if not chosen:
        sys.exit("No workload matches. `--list --long` names them all.")
    if arguments.list:
        print(*(f"{group}: {workload.name}" for group, workload in chosen), sep="\n")
        return
    results = []
    run = {
        "python": f"{platform.python_implementation()} {platform.python_version()}{sys.abiflags}",
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "peers": {name: importlib.metadata.version(name) for name in PEERS if arguments.peers},
        "clock": arguments.clock,
        "rounds": arguments.rounds,
        "results": results,
    }
    print(f"{run['python']} on {run['machine']}: best time per step, ratio to the first, memory\n", flush=True)
    for group, workload in chosen:
        result = harness.race(workload, arguments.rounds, arguments.skip, harness.CLOCKS[arguments.clock])
        results.append({"group": group, **result})
        print(f"{group}: {tables.text(results[-1])}", flush=True)
    bars = [(result["name"], bar) for result in results for bar in tables.judged(result)]
    missed = [f"  {name}: {tables.describe_bar(bar)}" for name, bar in bars if bar["verdict"] == "missed"]
    print(f"{len(missed)} of {len(bars)} bars missed", *missed, sep="\n")
    if arguments.json:
        arguments.json.write_text(json.dumps(run, indent=1), encoding="utf-8")
    if arguments.markdown:
        arguments.markdown.write_text(tables.markdown(run), encoding="utf-8")
    if arguments.check and missed:
        sys.exit(1)


if __name__ == "__main__":
    main()
