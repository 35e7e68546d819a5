"""Gradient descent."""

from dataclasses import dataclass

from attnphase import progress
from attnphase.model.arrays import Tensor
from attnphase.training.optimizer import Optimizer, Watch, is_watched, setting, watch_all
from attnphase.training.risk import Risk


@dataclass(frozen=True)
class GD(Optimizer):
    """Q ← Q − step ∇R."""

    step: float = setting(0.15, help="the step of gd, as in the paper")
    steps: int = setting(5000, help="how many steps gd takes")

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        for k in progress.over(range(1, self.steps + 1)):
            Q = risk.step(Q, risk.gradient(Q), self.step)
            if is_watched(k, self.steps):
                watch_all(watch, risk, k * self.step, Q)
        return Q
