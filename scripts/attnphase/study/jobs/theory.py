"""The cells of the static theory. Each is read from the diagram of its model."""

from functools import partial

from attnphase.study.jobs.settings import Settings, each, task_of
from attnphase.theory.describe import Row, row_at
from attnphase.theory.diagram import LOWEST, Diagram, diagram_of
from attnphase.theory.solve import refined
from attnphase.theory.thresholds.boundaries import locate
from attnphase.theory.thresholds.changes import transitions
from attnphase.theory.thresholds.critical import alpha_c_and_l
from attnphase.theory.thresholds.curves import octave, scan
from attnphase.theory.thresholds.reading import global_minimum
from attnphase.theory.thresholds.tuning import NONE, best_ridge


@each
def fixed_points(cell: Settings) -> Row:
    """One branch at one point, or all of them."""
    alpha = cell["alpha"]
    return row_at(_diagram(cell, alpha, alpha), alpha, cell["branch"])


@each
def curve(cell: Settings) -> Row:
    """All branches over one octave."""
    diagram = _diagram(cell, cell["alpha"], 2 * cell["alpha"])
    points = octave(diagram, cell["alpha"])
    row: Row = {"status": "traced" if points else "unsupported", "scan": points}
    if diagram.system.description.baseline:
        row["baseline_error"] = diagram.system.baseline_errors.mean()
    return row


@each
def tuning(cell: Settings) -> Row:
    """From the global minimum at the cell's λ."""
    alpha = cell["alpha"]
    diagram = _diagram(cell, alpha, alpha)
    if not (diagram.system.task.ridge and (own := global_minimum(diagram, alpha))):
        return NONE
    found = best_ridge(refined(diagram, own, alpha))
    return {"branch": own.branch, **found}


@each
def transition(cell: Settings) -> Row:
    """Where there is no change, the one branch stands on both sides."""
    changes = [change.columns() for change in transitions(*_searched(cell))]
    only = None if changes else global_minimum(*_searched(cell))
    sides = dict.fromkeys(["branch_below", "branch_above"], only and only.branch)
    return {"status": "searched", "changes": changes or [{"status": "none", **sides}]}


@each
def threshold(cell: Settings) -> Row:
    alpha_c, alpha_l = alpha_c_and_l(*_searched(cell))
    found = alpha_c.columns("alpha_c") | alpha_l.columns("alpha_l")
    return {"status": "searched", **found, "scan": scan(*_searched(cell))}


def _boundaries(events: tuple[str, ...], cell: Settings) -> Row:
    diagram, alpha_max = _searched(cell)
    row: Row = {"status": "searched"}
    for name in diagram.system.description.boundaries:
        if name.endswith(events):
            found = locate(diagram, alpha_max, name)
            row |= {**found.columns(name), f"{name}_by": found.by}
    return row


boundary = each(partial(_boundaries, ("_onset", "_end")))
stability = each(partial(_boundaries, ("_stable",)))


def _searched(cell: Settings) -> tuple[Diagram, float]:
    return _diagram(cell, LOWEST, cell["alpha_max"]), cell["alpha_max"]


def _diagram(cell: Settings, low: float, high: float) -> Diagram:
    return diagram_of(task_of(cell), low, high, cell["effort"])
