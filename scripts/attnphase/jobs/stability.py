"""Stability cells: the α from which the semantic branch is a minimum, and no longer a saddle."""

from collections.abc import Sequence

from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.thresholds.landscape import Landscape
from attnphase.thresholds.rows import StabilityRow
from attnphase.thresholds.semantic_stable import semantic_stable


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        found = semantic_stable(Landscape(task_of(cell), cell["alpha_max"]))
        row = StabilityRow(
            status="searched",
            alpha_semantic_stable=found.value,
            alpha_semantic_stable_err=found.error,
            alpha_semantic_stable_status=found.status,
        )
        yield index, row
