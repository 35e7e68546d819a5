"""Boundary cells: where the branches of one task begin and end."""

from collections.abc import Sequence

from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.thresholds.boundaries import positional_end, semantic_onset
from attnphase.thresholds.landscape import Landscape


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        land = Landscape(task_of(cell), cell["alpha_max"])
        onset, end = semantic_onset(land), positional_end(land)
        found = onset.columns("alpha_semantic_onset") | end.columns("alpha_positional_end")
        yield index, {"status": "searched", **found, "alpha_positional_end_by": end.by}
