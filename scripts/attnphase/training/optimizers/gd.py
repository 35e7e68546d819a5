"""Gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from attnphase import progress
from attnphase.model.arrays import Tensor
from attnphase.training.optimizer import Optimizer, Watch, is_watched, setting, watch_all
from attnphase.training.risk import Risk


@dataclass(frozen=True)
class GD(Optimizer):
    """b ← momentum b + ∇R, and Q ← Q − step b, as in torch's SGD."""

    step: float = setting(0.15, help="the step of gd, as in the paper")
    steps: int = setting(5000, help="how many steps gd takes")
    momentum: float = setting(0.0, most=0.9999, help="the momentum of gd")

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        return descended(self, risk, Q, watch, risk.gradient)


def descended(
    optimizer: Any, risk: Risk, Q: Tensor, watch: Watch, gradient: Callable[[Tensor], Tensor]
) -> Tensor:
    """The mean of the gradients is (1 − momentum) b. A proximal step must meet that, and not b."""
    momentum, mean = optimizer.momentum, 0.0
    for k in progress.over(range(1, optimizer.steps + 1)):
        mean = momentum * mean + (1 - momentum) * gradient(Q) if momentum else gradient(Q)
        Q = risk.step(Q, mean, optimizer.step / (1 - momentum))
        if is_watched(k, optimizer.steps):
            watch_all(watch, risk, k * optimizer.step, Q)
    return Q
