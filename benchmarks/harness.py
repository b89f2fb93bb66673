"""Declare workloads, and race their contestants against each other.

Every module in benchmarks/ that has a function `workloads()` is part of the benchmark:

    from harness import Bar, Prepared, Workload, raised_limit

    def workloads():
        yield Workload(
            "sum, 1,000,000 deep",
            contestants={
                "loop": lambda: total_loop(DEPTH),
                "raised limit": raised_limit(lambda: total(DEPTH)),
                "stacksafe": Prepared(decorate_and_return_what_to_time),
            },
            expected=DEPTH * (DEPTH + 1) // 2,
            steps=DEPTH,
            bars=[
                Bar("stacksafe", 0.5, of="raised limit"),                   # at most half the time
                Bar("stacksafe", 1, of="raised limit", measure="memory"),   # no more memory
                Bar("stacksafe", 0.2),                                      # at most 0.2 seconds a step
            ],
        )

A contestant is a function of no arguments that returns the answer, and should take 10 ms or more. Its time is elapsed
time by default, since a virtual machine's CPU clock can stand still. To time itself, it returns `Timed`.
Its memory is how far its first run raises the peak resident size of its process.

Each contestant lives in a forked process of its own, so it may crash, hang or patch a module without harm to the
others. They take turns, one run each per round; every answer is checked, and the best time counts. Keep `workloads()`
cheap, because it runs even when its workloads are filtered out: import peers and decorate inside `Prepared`.
"""

import gc
import itertools
import multiprocessing
import os
import reprlib
import resource
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

ROUNDS = 15
SECONDS_PER_CONTESTANT = 0.6  # A contestant that has used this much sits out the later rounds.
TIMEOUT = 120
RAISED_LIMIT = 10**8
STARTING_DEPTHS = 0, 80, 40, 120, 20, 100, 60
"""Each round starts at another depth. CPython keeps frames in blocks of about 140 small ones, and a recursion that
happens to go back and forth over a block's end is much slower, whichever contestant makes it."""


@dataclass(frozen=True)
class Prepared:
    """A contestant with untimed set-up: `prepare()` returns the function to time. If it raises, it "can't run"."""

    prepare: Callable[[], Callable[[], object]]


class UsesStack(Exception):
    """Raised in a peer's set-up if it leaves the calls on the stack, so that its time would say nothing."""


@dataclass(frozen=True)
class Timed:
    """What a contestant returns when it has measured its own time."""

    answer: object
    seconds: float


@dataclass(frozen=True)
class Bar:
    """`contestant` takes at most `at_most` times as much as `of`: a contestant, or the best of a tuple of them.

    With no `of`, the bar is in seconds per step, or in bytes. With `unless_near`, the bar is waived where `of` is
    itself within 2 x of that contestant.
    """

    contestant: str
    at_most: float
    of: str | tuple[str, ...] = ()
    measure: str = "time"  # or "memory"
    unless_near: str | None = None


@dataclass(frozen=True)
class Workload:
    """A job, and the ways to do it. Times are shown per step, and as a ratio to the first contestant."""

    name: str
    contestants: Mapping[str, Callable[[], object] | Prepared]
    expected: object
    bars: Sequence[Bar] = ()
    steps: int = 1
    on_request: bool = False  # Too long for every run: it runs, once, under --long.
    kind: str = ""  # Workloads of one kind share a row in the manual.


@dataclass
class Score:
    status: str = "ok"  # or "wrong", "crashes", "can't run", "uses stack", "not installed"
    detail: str = ""
    time: float | None = None  # seconds per step
    memory: int | None = None  # bytes
    spent: float = 0  # seconds that its runs took in all, whatever part of that it timed
    samples: list[float] = field(default_factory=list)  # seconds per run


def raised_limit(function):
    """The contestant `function`, with a recursion limit that is out of the way."""

    def prepare():
        sys.setrecursionlimit(RAISED_LIMIT)
        return function

    return Prepared(prepare)


def unlimited_recursion(function):
    """Wrap `function` so that the recursion limit is out of the way while it runs, and only then."""

    def run():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(RAISED_LIMIT)
        try:
            return function()
        finally:
            sys.setrecursionlimit(limit)

    return run


def processor_time():
    """Give the processor time of this process and of its finished children, which other work disturbs less."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


CLOCKS = {"elapsed": time.perf_counter, "processor": processor_time}


def race(workload, rounds=ROUNDS, skip=(), clock=time.perf_counter):
    """Run a workload, and return its scores and the verdict on each bar, as data that JSON can hold."""
    scores = {name: Score() for name in workload.contestants if name not in skip}
    runners = {name: _Runner(workload.contestants[name], workload.expected, clock) for name in scores}
    judged = {name for bar in workload.bars for name in (bar.contestant, bar.of)}
    try:
        for _ in range(1 if workload.on_request else rounds):
            for name, score in scores.items():
                # One that is held to a bar, or sets one, gets three runs unless they are very slow.
                owed = name in judged and len(score.samples) < 3
                if score.status == "ok" and score.spent < SECONDS_PER_CONTESTANT * (10 if owed else 1):
                    _record(score, *runners[name].run(), workload.steps)
    finally:
        for runner in runners.values():
            runner.stop()
    return {
        "name": workload.name,
        "kind": workload.kind,
        "steps": workload.steps,
        "scores": {name: vars(score) for name, score in scores.items()},
        "bars": [_judge(bar, scores) for bar in workload.bars if bar.contestant in scores],
    }


def _record(score, status, report, steps):
    if status != "ok":
        score.status, score.detail, score.time, score.memory = status, report, None, None
        return
    seconds, spent, memory = report
    score.spent += spent
    if not score.samples:
        score.memory = memory
    score.samples.append(seconds)
    score.time = min(score.samples) / steps


def _judge(bar, scores):
    """A bar is missed if its contestant has no score, and is not judged if only its rivals have none."""
    measured = {name: getattr(score, bar.measure) for name, score in scores.items() if score.status == "ok"}
    rivals = (bar.of,) if isinstance(bar.of, str) else bar.of
    rival = min((name for name in rivals if name in measured), key=measured.get, default=None)
    value = None
    if bar.contestant not in measured:
        verdict = "missed"
    elif rivals and rival is None:
        verdict = "not judged"
    else:
        value = measured[bar.contestant] / (max(measured[rival], 1e-12) if rivals else 1)
        near = bar.unless_near in measured and measured[rival] <= 2 * measured[bar.unless_near]
        verdict = "met" if value <= bar.at_most else "waived" if near else "missed"
    return {
        "contestant": bar.contestant,
        "measure": bar.measure,
        "of": rival or " or ".join(rivals),
        "at_most": bar.at_most,
        "value": value,
        "verdict": verdict,
    }


class _Runner:
    """The process in which one contestant runs."""

    def __init__(self, contestant, expected, clock):
        context = multiprocessing.get_context("fork")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(contestant, expected, clock, far_end))
        self.process.start()
        far_end.close()

    def run(self):
        try:
            self.pipe.send(None)
            if not self.pipe.poll(TIMEOUT):
                self.process.kill()
                return "crashes", f"no answer in {TIMEOUT} s"
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            return "crashes", f"exit status {self.process.exitcode}"

    def stop(self):
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _serve(contestant, expected, clock, pipe):
    gc.freeze()  # The collector shouldn't charge a contestant for the objects of the harness.
    pipe.recv()  # Set-up waits its turn too, or it would disturb another contestant's run.
    failure = "can't run"
    try:
        function = contestant.prepare() if isinstance(contestant, Prepared) else contestant
        failure = "crashes"
        for frames in itertools.cycle(STARTING_DEPTHS):
            pipe.send(_under(frames, partial(_run_once, function, expected, clock)))
            pipe.recv()
    except UsesStack as error:
        pipe.send(("uses stack", str(error)))
    except Exception as error:
        status = "not installed" if isinstance(error, ModuleNotFoundError) else failure
        pipe.send((status, f"{type(error).__name__}: {error}".splitlines()[0][:100]))
    finally:
        os._exit(0)  # Freeing a deep traceback is no part of the benchmark.


def _under(frames, function):
    return _under(frames - 1, function) if frames else function()


def _run_once(function, expected, clock):
    gc.collect()
    peak, start = _peak_bytes(), clock()
    answer = function()
    seconds = spent = clock() - start
    memory = _peak_bytes() - peak
    if isinstance(answer, Timed):
        answer, seconds = answer.answer, answer.seconds
    if answer != expected:
        return "wrong", f"{reprlib.repr(answer)}, not {reprlib.repr(expected)}"
    return "ok", (seconds, spent, memory)


def _peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
