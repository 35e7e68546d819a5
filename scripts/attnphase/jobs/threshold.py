"""Threshold cells: α_c and α_l of one task."""

from collections.abc import Sequence

from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.thresholds.landscape import Landscape
from attnphase.thresholds.transitions import transitions


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        land = Landscape(task_of(cell), cell["alpha_max"])
        alpha_c, alpha_l = transitions(land)
        found = alpha_c.columns("alpha_c") | alpha_l.columns("alpha_l")
        # What the search met on its way fills in the figures' curves between the grid's α.
        yield (
            index,
            {"status": "searched", **found, "scan": land.scan([alpha_c.value, alpha_l.value])},
        )
