"""How long a list of jobs has left: their estimates, corrected by the jobs that have finished."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from attnphase.waiting import left

TRUST = 10.0  # seconds of finished work that weigh as much as the estimates do


class Job(NamedTuple):
    kind: str
    seconds: float


class Forecast:
    """Jobs go by their number. One thread may read it while another starts and ends them."""

    def __init__(self, jobs: Mapping[int, Job], lanes: int) -> None:
        self.jobs, self.lanes = dict(jobs), lanes
        self.waiting: dict[str, float] = defaultdict(float)
        for job in jobs.values():
            self.waiting[job.kind] += job.seconds
        self.running: dict[int, float] = {}  # since when
        self.estimated: dict[str, float] = defaultdict(float)
        self.taken: dict[str, float] = defaultdict(float)

    def start(self, number: int) -> None:
        if number in self.jobs and number not in self.running:
            self.waiting[self.jobs[number].kind] -= self.jobs[number].seconds
            self.running[number] = time.monotonic()

    def end(self, number: int, worked: bool = True) -> None:
        """A job that failed, or found its cells done, has not `worked`: it shows no pace."""
        if (began := self.running.pop(number, None)) and worked:
            self.estimated[self.jobs[number].kind] += self.jobs[number].seconds
            self.taken[self.jobs[number].kind] += time.monotonic() - began

    def seconds_left(self, shares: Mapping[int, float] | None = None) -> float:
        """`shares` are those that running jobs say they have done."""
        now, running = time.monotonic(), []
        for number, began in dict(self.running).items():
            kind, seconds = self.jobs[number]
            share = (shares or {}).get(number, 0.0)
            running.append(left(now - began, seconds * self._pace(kind), share))
        waiting = sum(seconds * self._pace(kind) for kind, seconds in dict(self.waiting).items())
        return max([(waiting + sum(running)) / max(self.lanes, len(running)), *running])

    def busy(self) -> str:
        kinds = Counter(self.jobs[number].kind for number in dict(self.running))
        return ", ".join(kind if n == 1 else f"{n} × {kind}" for kind, n in kinds.items())

    def _pace(self, kind: str) -> float:
        taken, estimated = dict(self.taken), dict(self.estimated)
        overall = (sum(taken.values()) + TRUST) / (sum(estimated.values()) + TRUST)
        return (taken.get(kind, 0) + TRUST * overall) / (estimated.get(kind, 0) + TRUST)
