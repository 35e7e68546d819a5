"""The branches along α for the figures' lines, on points that no study's grid decides."""

from itertools import pairwise

import numpy as np

from attnphase import progress
from attnphase.model.estimate import SCRAMBLES, Estimate
from attnphase.theory import equations as eq
from attnphase.theory.describe import Row, describe
from attnphase.theory.diagram import Diagram
from attnphase.theory.point import FixedPoint
from attnphase.theory.refine import decided, minima
from attnphase.theory.thresholds.reading import candidates

STEPS = 4  # in an octave, before any is halved
FEW = 5  # branches. Of more, those that are only saddles get no further points.
BENT = 0.01  # a step is halved if a value at its end is this far off the chord of its neighbours
NOISY = 3e-3  # the relative noise of a test error at which its line would visibly wobble
FINEST_BENT, FINEST_END = 0.04, 0.008  # the shortest step there, and where a branch begins or ends


def octave(diagram: Diagram, first: float) -> list[Row]:
    """Every branch from α = `first` to twice that."""
    points = []
    for branch in progress.over(diagram.branches):
        alphas = [float(f"{first * 2 ** (k / STEPS):.12g}") for k in range(STEPS + 1)]
        rows = {alpha: _row(diagram, branch, alpha) for alpha in alphas}
        is_minimum = any(x["status"] != "absent" and (x["growth"] or 0) <= 1 for x in rows.values())
        while is_minimum or len(diagram.branches) <= FEW:
            if not (
                more := _middles([rows[x] for x in sorted(rows)], diagram.system.description.drawn)
            ):
                break
            rows |= {alpha: _row(diagram, branch, alpha) for alpha in more}
        points += [rows[alpha] for alpha in sorted(rows)]
    return points


def scan(diagram: Diagram, alpha_max: float) -> list[Row]:
    """The coarse points at which each branch was followed."""
    rows, system = [], diagram.system
    for branch in diagram.branches:
        nodes = system.nodes(system.counts.coarse, branch)
        for curve in diagram.curves(branch):
            for point in curve.points:
                own = candidates(diagram, [branch], point.alpha)
                if point.alpha <= alpha_max and own[:1] == [curve]:
                    state = point.chart.state
                    found = system.values(state) | system.infinite_columns(state)
                    found |= {"train_loss": point.losses.mean()} | eq.tested(system, state, nodes)
                    row = {
                        name: x for name, x in found.items() if name in system.description.values
                    }
                    rows.append(
                        {"alpha": point.alpha, "branch": branch, "status": "converged"} | row
                    )
    return sorted(rows, key=lambda row: row["alpha"])


def _row(diagram: Diagram, branch: str, alpha: float) -> Row:
    """`growth` is the largest factor of an overlap that the branch holds at zero."""
    row: Row = {"status": "absent"}
    if curves := minima(diagram, branch, alpha):
        point = decided(diagram, curves[0], alpha)
        row = describe(point, is_brief=True)
        if row["status"] == "converged":
            row |= _tested_finely(point)
    factors = [x for name, x in row.items() if name.endswith("growth")]
    names = [
        "status",
        "replicon",
        *(x + end for x in diagram.system.description.values for end in ("", "_err")),
    ]
    return {"alpha": alpha, "branch": branch, "growth": max(factors, default=None)} | {
        name: row.get(name) for name in names
    }


def _tested_finely(point: FixedPoint) -> dict[str, float]:
    """Take the test means again on the most nodes, if the solver's own leave them too noisy.

    An error that counts mistakes jumps, and so needs more nodes than the fixed point does. Its
    error bar stays as it was.
    """
    system, state, nodes = point.system, point.state, point.solution.inner.nodes
    errors = system.errors(nodes.labels, eq.fresh_fields(system, state, nodes), state.arguments)
    mean, noise = Estimate.of((SCRAMBLES * nodes.weights * errors).reshape(SCRAMBLES, -1).sum(1))
    # Without a ridge the row is that of a limit, and not of this state.
    if noise <= NOISY * abs(mean) or not (system.task.ridge or system.task.norm):
        return {}
    return eq.tested(system, state, system.nodes(system.counts.most, point.branch))


def _middles(rows: list[Row], names: list[str]) -> list[float]:
    alphas, there = [row["alpha"] for row in rows], [row["status"] != "absent" for row in rows]
    # In the square, since an overlap grows from its onset as a square root.
    y = np.array([[row[name] for name in names] for row in rows], float) ** 2
    x, scale = np.array(alphas)[:, None], np.nan_to_num(y).max(0)
    chord = y[:-2] + (y[2:] - y[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    bent = np.pad((np.abs(y[1:-1] - chord) > 2 * BENT * scale).any(1), 1)
    middles = []
    for k, (low, high) in enumerate(pairwise(alphas)):
        step = high / low - 1
        ends = there[k] != there[k + 1] and step > FINEST_END
        if ends or ((bent[k] or bent[k + 1]) and step > FINEST_BENT):
            middles.append(float(f"{(low * high) ** 0.5:.12g}"))
    return middles
