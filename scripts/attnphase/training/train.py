"""Train students that share their sentences, and report on each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.data import Sentences
from attnphase.model.generalisation import student_error
from attnphase.model.task import Task
from attnphase.training.backend import Backend
from attnphase.training.observe import Observer
from attnphase.training.optimizer import Optimizer
from attnphase.training.risk import Risk
from attnphase.training.row import TrainingRow

WORKSPACE = 2**27  # bytes for one piece of a batch, beside the tokens
# `converged`: the loss still to be gained at curvature λ, ‖∇R‖²/(2λ), is under this share of R.
SLACK = 1e-3


@dataclass(frozen=True)
class Trained:
    """The final weights, (d, r), and the columns of training.csv."""

    Q: Array
    row: TrainingRow


def train(
    data: Sentences,
    cells: Sequence[tuple[Task, str]],
    optimizer: Optimizer,
    backend: Backend,
    trajectory: bool = False,
) -> list[Trained]:
    """One result for each (task, start). The tasks may differ in ω, λ and A only."""
    runs = [
        (k, task, Q)
        for k, (task, init) in enumerate(cells)
        for Q in optimizer.starts(init, data, task)
    ]
    L, n, d = data.tokens.shape
    r = cells[0][0].student_rank
    size = max(1, WORKSPACE // (8 * (4 * r * L * L * n + 6 * r * d)))
    best: dict[int, tuple[float, Trained]] = {}
    for first in range(0, len(runs), size):
        owners, tasks, weights = zip(*runs[first : first + size], strict=True)
        with np.errstate(all="ignore"):  # a divergence is reported in the row
            results = _piece(Risk(data, tasks, backend), np.stack(weights), optimizer, trajectory)
        for k, (loss, trained) in zip(owners, results, strict=True):
            if k not in best or loss < best[k][0]:
                best[k] = loss, trained
    return [best[k][1] for k in range(len(cells))]


def _piece(
    risk: Risk, start: Array, optimizer: Optimizer, trajectory: bool
) -> list[tuple[float, Trained]]:
    data, backend = risk.data, risk.backend
    observer = Observer(data, risk.tasks[0], backend)
    watch = observer.watch if trajectory else lambda cells, t, Q: None
    Q = backend.put(start)
    watch(np.arange(len(Q)), 0 * risk.ridge, Q)
    # A loss this far above the start's and Q = 0's has run away, even if it is still finite.
    ceiling = 10 * np.maximum(risk.value(Q), risk.n * risk.L * risk.tasks[0].sigma ** 2 / 100)
    Q = optimizer.run(risk, Q, watch)
    losses, rows, weights = risk.value(Q), observer.describe(Q), backend.get(Q).astype(float)
    squares, objective = _gradient_squared(risk, weights), optimizer.objective(risk)
    own = squares if objective is risk else _gradient_squared(objective, weights)
    paths = observer.trajectories(len(Q))
    results = []
    for k, task in enumerate(risk.tasks):
        if not losses[k] < ceiling[k]:
            results.append((np.inf, Trained(weights[k].T, {"status": "diverged"})))
            continue
        settled = own[k] / (2 * task.ridge) < SLACK * losses[k]
        row = TrainingRow(status="converged" if settled else "not_converged") | rows[k]
        row["train_loss"] = float(losses[k] / data.d)
        row["test_error"] = student_error(weights[k].T, data.Q_star, data.p, task)
        row["gradient"] = float(np.sqrt(squares[k] / data.d))
        if trajectory:
            row["trajectory"] = paths[k]
        results.append((losses[k], Trained(weights[k].T, row)))
    return results


def _gradient_squared(risk: Risk, Q: Array) -> Array:
    gradient = risk.backend.get(risk.gradient(risk.backend.put(Q)))
    return (gradient.astype(float) ** 2).sum((1, 2))
