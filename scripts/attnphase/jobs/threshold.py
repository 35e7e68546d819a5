"""Threshold cells: α_c and α_l of one task."""

from collections.abc import Sequence

from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.thresholds.landscape import Landscape
from attnphase.thresholds.rows import ThresholdRow
from attnphase.thresholds.transitions import transitions


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        land = Landscape(task_of(cell), cell["alpha_max"])
        alpha_c, alpha_l = transitions(land)
        row = ThresholdRow(
            status="searched",
            alpha_c=alpha_c.value,
            alpha_c_err=alpha_c.error,
            alpha_c_status=alpha_c.status,
            alpha_l=alpha_l.value,
            alpha_l_err=alpha_l.error,
            alpha_l_status=alpha_l.status,
            # What the search met on its way fills in the figures' curves between the grid's α.
            scan=land.scan([alpha_c.value, alpha_l.value]),
        )
        yield index, row
