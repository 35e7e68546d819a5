"""Stochastic gradient descent."""

from dataclasses import dataclass

import numpy as np

from attnphase import progress
from attnphase.model.arrays import Tensor
from attnphase.training.optimizer import Optimizer, Watch, is_watched, setting, watch_all
from attnphase.training.optimizers.gd import GD
from attnphase.training.risk import Risk


@dataclass(frozen=True)
class SGD(Optimizer):
    """Q ← Q − step (∇ of a fresh sample's loss / its share of the sentences + λ Q)."""

    full_batch = False

    step: float = setting(GD.step, help="the step of sgd")
    steps: int = setting(GD.steps, help="how many steps sgd takes")
    fraction: float = setting(0.1, most=1, help="the share of the sentences in each step of sgd")

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        # The data's seed alone sets the samples, so a cell's numbers do not depend on its batch.
        rng = risk.data.rng(3)
        size = max(1, round(self.fraction * risk.n))
        for k in progress.over(range(1, self.steps + 1)):
            sample = np.sort(rng.choice(risk.n, size, replace=False))
            Q = risk.step(Q, risk.gradient(Q, sample), self.step)
            if is_watched(k, self.steps):
                watch_all(watch, risk, k * self.step, Q)
        return Q
