"""Which overlap a random start takes up at a given d, and when.

Each overlap begins of order 1/√d, and `field` follows √d times it, which is Gaussian. This is the
run in which each has its median size. An overlap is followed by its linearised equation until its
cosine reaches `LEAVES`. From there it enters the full equations, and the others grow beside it.
"""

from collections.abc import Iterator

import numpy as np

from attnphase.dynamics import limits, paths
from attnphase.dynamics.curve import Followed, Row, Values
from attnphase.dynamics.field import MOST_FOLLOWED, MeanField, followable
from attnphase.model.arrays import Array
from attnphase.optimizers.flow import Flow
from attnphase.optimizers.gd import GD
from attnphase.theory.nodes import SCRAMBLES
from attnphase.training.learner import Learner, Start
from attnphase.training.optimizer import Optimizer
from attnphase.training.sample import FOUND

LEAVES = 0.15  # its square, which the linearised equations leave out, is then still small


def escape(learner: Learner, alpha: float, start: Start, optimizer: Optimizer, d: int) -> Row:
    reason = learner.left_out
    if not isinstance(optimizer, Flow | GD):
        reason = "the escape is predicted for flow and gd"
    if not reason and not (followed := followable(learner, start)):
        reason = f"it needs a symmetry that holds 1 to {MOST_FOLLOWED} directions at zero"
    if reason:
        return {"status": "unsupported", "reason": reason}
    if reason := limits.too_long(optimizer):
        return {"status": "too_many_steps", "reason": reason}
    path = Followed.along(_median_run(MeanField(learner, alpha, start, followed), optimizer, d))
    times = np.array(path.times)
    rows = [_outcome(x, times, np.array([y[x] for y in path.values])) for x in learner.overlaps]
    winner = max(rows, key=lambda row: row["cosine"])
    status, why = path.ending or ("followed", None)
    for row in rows:
        row |= {"is_winner": row is winner and row["cosine"] > LEAVES, "t_end": times[-1]}
    return {"status": status, "reason": why, "overlaps": rows}


def _median_run(field: MeanField, optimizer: Optimizer, d: int) -> Iterator[tuple[float, Values]]:
    """The cosine of each overlap."""
    (time, eta), begin = limits.span(optimizer), 0.0
    while True:
        for t, x in paths.smooth(field, time - begin, eta):
            a, w, _ = field.student(x)
            norm = np.hypot(np.linalg.norm(a, axis=(1, 2)), field.bulk.norm(w)) + 1e-300
            small = {name: _median(field, x, name) / d**0.5 for name in field.following}
            parts = {name: a[..., own] for name, own in field.learner.overlaps.items()} | small
            cosines = {name: np.linalg.norm(x, axis=(1, 2)) / norm for name, x in parts.items()}
            if t > 0 or begin == 0:
                yield begin + t, cosines
            if leaving := [name for name in small if np.median(cosines[name]) > LEAVES]:
                field.release(x, {name: small[name] for name in leaving})
                begin += t
                break
        else:
            return


def _median(field: MeanField, x: Array, name: str) -> Array:
    """√d a along the overlap's directions: of its median length, where it has grown the most."""
    b = field.student(x).small[name]
    covariance = field.small[name].covariance(b, b)
    values, vectors = np.linalg.eigh(covariance.mean(0))
    freedom = values.sum() ** 2 / (
        values @ values
    )  # of a χ², whose median is Wilson and Hilferty's
    length = field.small[name].norm(b) * (1 - 2 / (9 * freedom)) ** 1.5
    return np.multiply.outer(length, vectors[:, -1].reshape(-1, field.learner.R).T)


def _outcome(name: str, times: Array, cosines: Array) -> Row:
    """Medians over the replicas, with the standard error of a median."""
    logs = np.log(cosines.T + 1e-300)
    each = {
        "t_leave": [_passage(times, own, np.log(LEAVES)) for own in logs],
        "t_found": [_passage(times, own, np.log(FOUND)) for own in logs],
        "rate": [_rate(times, own) for own in logs],
        "cosine": cosines[-1],
    }
    found: Row = {"overlap": name}
    for column, values in each.items():
        low, high = np.quantile(values, [0.2, 0.8], method="inverted_cdf")
        found[column] = np.median(values)
        spread = (high - low) / 1.7 if high < np.inf else np.inf  # as a standard deviation
        found[f"{column}_err"] = 1.25 * spread / SCRAMBLES**0.5
    return found


def _passage(times: Array, logs: Array, level: float) -> float:
    past = np.flatnonzero(logs >= level)
    around = slice(max(past[0] - 1, 0), past[0] + 1) if len(past) else None
    return float(np.interp(level, logs[around], times[around])) if around else np.inf


def _rate(times: Array, logs: Array) -> float:
    """Of the cosine's growth, over the second half of the time for which it is small."""
    end = min(times[-1], _passage(times, logs, np.log(LEAVES)))
    return float(np.diff(np.interp([end / 2, end], times, logs))[0] / (end / 2)) if end else np.nan
