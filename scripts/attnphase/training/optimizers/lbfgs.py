"""SciPy's L-BFGS."""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.training.optimizer import Optimizer, Watch, is_watched
from attnphase.training.risk import Risk


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """A cell at a time. It runs on the host, and may change basin."""

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        starts = risk.backend.get(Q)
        ends = [_minimise(risk, np.array([k]), start, watch) for k, start in enumerate(starts)]
        return risk.backend.put(np.stack(ends))

    def gradients(self) -> float:
        return 300


def _minimise(batch: Risk, cell: Array, start: Array, watch: Watch) -> Array:
    from scipy.optimize import minimize  # a second of start-up, which other optimizers never pay

    risk, backend, calls = batch.select(cell), batch.backend, 0

    def objective(x: Array) -> tuple[float, Array]:
        nonlocal calls
        calls += 1
        Q = backend.put(x.reshape(1, *start.shape))
        if is_watched(calls):
            watch(cell, risk.xp.full_like(risk.ridge, calls), Q)
        return risk.value(Q)[0], backend.get(risk.gradient(Q)).ravel().astype(float)

    options = {"ftol": 1e-10, "gtol": 1e-8, "maxiter": 2000}
    end = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
    return end.reshape(start.shape)
