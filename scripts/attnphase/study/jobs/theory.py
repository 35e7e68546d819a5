"""The cells of the static theory. Each is read from the diagram of its model."""

from functools import partial

from attnphase.study.jobs.settings import Settings, each, task_of
from attnphase.theory.describe import Row
from attnphase.theory.diagram import Diagram, diagram_of
from attnphase.theory.refine import refined
from attnphase.theory.solve import solve
from attnphase.theory.thresholds import locate
from attnphase.theory.thresholds.curves import octave, scan
from attnphase.theory.thresholds.reading import global_minimum
from attnphase.theory.thresholds.tuning import NONE, best_ridge


@each
def fixed_points(cell: Settings) -> Row:
    """One branch at one point, or all of them."""
    return solve(task_of(cell), cell["alpha"], cell["branch"], cell["effort"])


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
    searched = _range(cell)
    changes = [change.columns() for change in locate.transitions(searched)]
    only = None if changes else global_minimum(searched.diagram, searched.alpha_max)
    sides = dict.fromkeys(["branch_below", "branch_above"], only and only.branch)
    return {"status": "searched", "changes": changes or [{"status": "none", **sides}]}


@each
def threshold(cell: Settings) -> Row:
    searched = _range(cell)
    alpha_c, alpha_l = locate.alpha_c_and_l(searched)
    found = alpha_c.columns("alpha_c") | alpha_l.columns("alpha_l")
    return {"status": "searched", **found, "scan": scan(searched.diagram, searched.alpha_max)}


def _boundaries(events: tuple[str, ...], cell: Settings) -> Row:
    searched = _range(cell)
    row: Row = {"status": "searched"}
    for name in searched.diagram.system.description.boundaries:
        if name.endswith(events):
            found = locate.boundary(searched, name)
            row |= {**found.columns(name), f"{name}_by": found.by}
    return row


boundary = each(partial(_boundaries, ("_onset", "_end")))
stability = each(partial(_boundaries, ("_stable",)))


def _range(cell: Settings) -> locate.Range:
    return locate.Range(task_of(cell), cell["alpha_max"], cell["effort"])


def _diagram(cell: Settings, low: float, high: float) -> Diagram:
    return diagram_of(task_of(cell), low, high, cell["effort"])
