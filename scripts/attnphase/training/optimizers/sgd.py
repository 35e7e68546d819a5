"""Stochastic gradient descent."""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Tensor
from attnphase.training.optimizer import Optimizer, Watch, setting
from attnphase.training.optimizers.gd import GD, descended
from attnphase.training.risk import Risk


@dataclass(frozen=True)
class SGD(Optimizer):
    """As `GD`, with ∇R from a fresh sample's loss over its share of the sentences."""

    full_batch = False

    step: float = setting(GD.step, help="the step of sgd")
    steps: int = setting(GD.steps, help="how many steps sgd takes")
    fraction: float = setting(0.1, most=1, help="the share of the sentences in each step of sgd")
    momentum: float = setting(0.0, most=0.9999, help="the momentum of sgd")

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        # The data's seed alone sets the samples, so a cell's numbers do not depend on its batch.
        rng = risk.data.rng(3)
        size = max(1, round(self.fraction * risk.n))

        def gradient(Q: Tensor) -> Tensor:
            return risk.gradient(Q, np.sort(rng.choice(risk.n, size, replace=False)))

        return descended(self, risk, Q, watch, gradient)
