"""Boundary cells: where the branches of one task begin and end."""

from collections.abc import Sequence

from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.thresholds.boundaries import positional_end, semantic_onset
from attnphase.thresholds.landscape import Landscape
from attnphase.thresholds.rows import BoundaryRow


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        land = Landscape(task_of(cell), cell["alpha_max"])
        onset, end = semantic_onset(land), positional_end(land)
        row = BoundaryRow(
            status="searched",
            alpha_semantic_onset=onset.value,
            alpha_semantic_onset_err=onset.error,
            alpha_semantic_onset_status=onset.status,
            alpha_positional_end=end.value,
            alpha_positional_end_err=end.error,
            alpha_positional_end_status=end.status,
            alpha_positional_end_by=end.by,
        )
        yield index, row
