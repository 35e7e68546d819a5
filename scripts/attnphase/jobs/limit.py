"""Limit cells: the ω past which attention never beats the baseline."""

from collections.abc import Sequence

from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.thresholds.limit import omega_limit


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        yield index, {"status": "searched"} | omega_limit(task_of(cell)).columns("omega_limit")
