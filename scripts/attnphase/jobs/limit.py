"""Limit cells: the ω past which attention never beats the baseline."""

from collections.abc import Sequence

from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.thresholds.limit import omega_limit
from attnphase.thresholds.rows import LimitRow


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        limit = omega_limit(task_of(cell))
        row = LimitRow(
            status="searched",
            omega_limit=limit.value,
            omega_limit_err=limit.error,
            omega_limit_status=limit.status,
        )
        yield index, row
