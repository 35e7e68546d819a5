"""L-BFGS."""

from dataclasses import dataclass

from attnphase.model.arrays import Tensor
from attnphase.training.optimizer import Optimizer, Watch
from attnphase.training.risk import Risk
from attnphase.training.settle import settled


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """It goes on until the run rests, and may change basin."""

    rests = True

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        return settled(risk, Q, risk.size(Q, risk.value(Q)), watch)
