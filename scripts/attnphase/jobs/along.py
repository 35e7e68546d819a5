"""The cells that follow any model's theory along α."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.family.baseline import limit_error
from attnphase.family.theory.system import FamilySystem, system_of
from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.theory.describe import Row
from attnphase.thresholds.changes import global_minimum, transitions
from attnphase.thresholds.curves import octave
from attnphase.thresholds.landscape import Landscape


def curve(cells: Sequence[Settings]) -> Results:
    """All branches over one octave."""
    for index, cell in enumerate(progress.over(cells)):
        system = system_of(*task_of(cell))
        scan = octave(Landscape(system), cell["alpha"]) if system.is_supported else []
        row: Row = {"status": "traced" if scan else "unsupported", "scan": scan}
        if isinstance(system, FamilySystem):
            row["baseline_error"] = limit_error(system.model)
        yield index, row


def transition(cells: Sequence[Settings]) -> Results:
    """Where there is no change, the one branch stands on both sides."""
    for index, cell in enumerate(cells):
        land = Landscape(system_of(*task_of(cell)), cell["alpha_max"])
        changes = [change.columns() for change in transitions(land)]
        only = None if changes else global_minimum(land, land.rungs[-1])
        sides = dict.fromkeys(["branch_below", "branch_above"], only and only.branch)
        yield index, {"status": "searched", "changes": changes or [{"status": "none", **sides}]}
