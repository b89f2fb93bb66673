"""Read the JSON that `scripts/bench --json` writes."""

import json
from dataclasses import dataclass

from idioms import PEERS

UNDECORATED = "raised limit"


class MissingFigure(Exception):
    """The run lacks a workload or a score that the manual shows."""


@dataclass(frozen=True)
class Result:
    """The scores of one workload, by contestant."""

    group: str
    name: str
    kind: str
    steps: int
    scores: dict

    def measured(self, contestant, measure="time"):
        score = self.scores.get(contestant, {"status": "was skipped", "detail": ""})
        if score["status"] != "ok":
            raise MissingFigure(f"{self.group}: {self.name}: {contestant}: {score['status']} {score['detail']}")
        return score[measure]

    def ratio(self, contestant="tco", to=UNDECORATED, measure="time"):
        return self.measured(contestant, measure) / self.measured(to, measure)

    def peers(self, status):
        return [name for name in PEERS if name in self.scores and self.scores[name]["status"] == status]

    def best_peer(self):
        """Name the quickest peer that eliminated the calls and gave the right answer, if any did."""
        return min(self.peers("ok"), key=self.measured, default=None)

    def why_no_peer(self):
        return "uses stack" if self.peers("uses stack") else "none runs"


class Run:
    """One run of the benchmark."""

    def __init__(self, path):
        data = json.loads(path.read_text(encoding="utf-8"))
        self.python, self.machine, self.peers = data["python"], data["machine"], data["peers"]
        self.clock, self.rounds = data["clock"], data["rounds"]
        if not self.peers:
            raise MissingFigure("the peers: give --peers")
        self.results = [
            Result(result["group"], result["name"], result["kind"], result["steps"], result["scores"])
            for result in data["results"]
        ]

    def select(self, group, *beginnings):
        """List a group's results, or those whose names have one of these beginnings."""
        found = []
        for beginning in beginnings or [""]:
            matches = [result for result in self.results if result.group == group and result.name.startswith(beginning)]
            if not matches:
                raise MissingFigure(f"{group}: {beginning or 'all of it'}")
            found += matches
        return found

    def one(self, group, beginning):
        [result] = self.select(group, beginning)
        return result

    def whole_programs(self):
        """List the whole programs, from tco's best to its worst."""
        return sorted(self.select("real_programs"), key=Result.ratio)

    def by_kind(self):
        """Map each kind of everyday program to its results, from tco's best to its worst."""
        kinds = {}
        for result in self.select("everyday"):
            kinds.setdefault(result.kind, []).append(result)
        return {kind: sorted(results, key=Result.ratio) for kind, results in kinds.items()}


def rounded(ratio):
    """Write a ratio with no more digits than the noise allows."""
    if ratio < 0.995:
        return f"{ratio:.2f}"
    return f"{ratio:.1f}" if ratio < 9.95 else f"{ratio:.0f}"
