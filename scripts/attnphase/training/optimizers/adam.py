"""Adam, written out so that a CPU cell need not import torch."""

from dataclasses import dataclass

from attnphase import progress
from attnphase.model.arrays import Tensor
from attnphase.training.optimizer import Optimizer, Watch, is_watched, setting, watch_all
from attnphase.training.risk import Risk


@dataclass(frozen=True)
class Adam(Optimizer):
    """With torch's defaults for β₁, β₂ and ε."""

    step: float = setting(0.01, help="the step of adam, as in the paper")
    steps: int = setting(2500, help="how many steps adam takes")

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        mean = square = 0 * Q
        for k in progress.over(range(1, self.steps + 1)):
            G = risk.gradient(Q)
            mean, square = 0.9 * mean + 0.1 * G, 0.999 * square + 0.001 * G * G
            size = self.step * risk.units / ((square / (1 - 0.999**k)) ** 0.5 + 1e-8)
            Q = risk.step(Q, mean / (1 - 0.9**k), size)
            # A collapse to zero reaches denormal numbers, which slow each step a hundredfold.
            Q, mean = (risk.xp.where(abs(x) < 1e-12, 0.0, x) for x in (Q, mean))
            if is_watched(k, self.steps):
                watch_all(watch, risk, k, Q)
        return Q
