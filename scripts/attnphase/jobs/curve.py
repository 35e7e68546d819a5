"""Curve cells: all branches of one task over one octave of α."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.baseline.limit import limit_error
from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.theory.branches import is_supported
from attnphase.thresholds.curves import octave
from attnphase.thresholds.landscape import Landscape
from attnphase.thresholds.rows import CurveRow


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(progress.over(cells)):
        task = task_of(cell)
        scan = octave(Landscape(task), cell["alpha"]) if is_supported(task) else []
        status = "traced" if scan else "unsupported"
        yield index, CurveRow(status=status, baseline_error=limit_error(task), scan=scan)
