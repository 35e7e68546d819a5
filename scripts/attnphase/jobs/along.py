"""The cells that follow any model's theory along α, or along λ."""

from collections.abc import Sequence
from functools import partial

from attnphase import progress
from attnphase.family.baseline import limit_error
from attnphase.family.theory.system import FamilySystem, diagram_of, system_of
from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.theory.describe import Row
from attnphase.theory.diagram import LOWEST
from attnphase.theory.solve import refined
from attnphase.thresholds.changes import global_minimum, transitions
from attnphase.thresholds.curves import octave
from attnphase.thresholds.tuning import NONE, best_ridge


def curve(cells: Sequence[Settings]) -> Results:
    """All branches over one octave."""
    for index, cell in enumerate(progress.over(cells)):
        diagram = diagram_of(*task_of(cell), cell["alpha"], 2 * cell["alpha"])
        scan = octave(diagram, cell["alpha"])
        row: Row = {"status": "traced" if scan else "unsupported", "scan": scan}
        if isinstance(diagram.system, FamilySystem):
            row["baseline_error"] = limit_error(diagram.system.model)
        yield index, row


def tuning(cells: Sequence[Settings]) -> Results:
    """From the global minimum at the cell's λ."""
    for index, cell in enumerate(progress.over(cells)):
        alpha, (model, ridge) = cell["alpha"], task_of(cell)
        diagram = diagram_of(model, ridge, alpha, alpha)
        if own := global_minimum(diagram, alpha):
            point = refined(diagram, own, alpha)
            yield index, {"branch": own.branch, **best_ridge(point, partial(system_of, model))}
        else:
            yield index, NONE


def transition(cells: Sequence[Settings]) -> Results:
    """Where there is no change, the one branch stands on both sides."""
    for index, cell in enumerate(cells):
        diagram = diagram_of(*task_of(cell), LOWEST, cell["alpha_max"])
        changes = [change.columns() for change in transitions(diagram, cell["alpha_max"])]
        only = None if changes else global_minimum(diagram, cell["alpha_max"])
        sides = dict.fromkeys(["branch_below", "branch_above"], only and only.branch)
        yield index, {"status": "searched", "changes": changes or [{"status": "none", **sides}]}
