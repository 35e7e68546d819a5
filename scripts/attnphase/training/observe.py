"""The path of each run, as it is watched."""

from collections.abc import Callable

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.training.optimizer import Optimizer
from attnphase.training.risk import Risk
from attnphase.training.sample import Observer, Row

# Of a run or of its theory: the times `t`, and at each the two losses and the overlaps.
Trajectory = dict[str, list[float]]

MOST_POINTS = 200  # of one run. Beyond, every other one is dropped.


def rounded(t: float) -> float:
    """To single precision, so that a run and its theory have the very same times."""
    return float(f"{t:.7g}")


def observed(risk: Risk, Q: Tensor) -> Row:
    """Return the observables of one cell."""
    return risk.data.observed(*on_host(risk, Q))


def confirm(risk: Risk, Q: Tensor) -> None:
    """Check the compiled loss against torch, on one cell's training set. A GPU runs torch."""
    if not risk.backend.device:
        risk.data.confirm(*on_host(risk, Q))


def on_host(risk: Risk, Q: Tensor) -> tuple[Array, Callable[[], Array]]:
    """Return Q, and a function for X Q. It is called only if needed: lazy tokens remember."""
    get, fields = risk.backend.get, risk.tokens.fields
    return get(Q)[0].astype(float), lambda: get(fields(Q[..., : risk.width]))[0]


class Recorder:
    """It keeps the weights on the device, and measures them once the run is over."""

    def __init__(self) -> None:
        self.seen: dict[int, list[tuple[Tensor, Tensor]]] = {}

    def watch(self, cells: Array, t: Tensor, Q: Tensor) -> None:
        for cell, time, weights in zip(cells, t, Q, strict=True):
            points = self.seen.setdefault(cell, [])
            if len(points) == MOST_POINTS:
                del points[1::2]
            points.append((time, 1 * weights[None]))

    def trajectory(
        self, cell: int, risk: Risk, observer: Observer, optimizer: Optimizer
    ) -> Trajectory:
        own, get = risk.select(np.array([cell])), risk.backend.get
        points = {rounded(get(t).item()): Q for t, Q in self.seen[cell]}  # a time may be repeated
        overlaps = np.concatenate([get(observer.overlaps(Q)) for Q in points.values()])
        weights = [get(Q)[0].T for Q in points.values()]
        errors = optimizer.test_errors(risk, [cell] * len(points), weights)
        rows = [observed(risk, Q) for Q in points.values()]
        return {
            **{name: [row[name] for row in rows] for name in rows[0] if not name.endswith("_err")},
            "t": list(points),
            **dict(zip(observer.names, overlaps.T.tolist(), strict=True)),
            "train_loss": [own.value(Q).item() / risk.d for Q in points.values()],
            "test_error": [error.value for error in errors],
        }
