"""Stochastic gradient descent in one pass."""

from dataclasses import dataclass

import numpy as np

from attnphase import progress
from attnphase.model.arrays import Tensor
from attnphase.training.optimizer import Optimizer, Watch, is_watched, setting, watch_all
from attnphase.training.risk import Risk

ENTRIES = 2**21  # of the tokens that are drawn at once


@dataclass(frozen=True)
class Online(Optimizer):
    """Q ← Q − step (∇ of one fresh sentence's loss + λ Q/d), n times.

    Its time is the number of sentences seen over d. It never sees the risk's own sentences, so its
    training loss is that on fresh ones.
    """

    streams = True

    step: float = setting(1.0, help="the step of online, which sees each sentence once")

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        size = min(risk.n, max(1, ENTRIES // (risk.L * risk.d)), 256)
        for first in progress.over(range(0, risk.n, size)):
            block = type(risk)(risk.data.fresh(size, first), risk.tasks, risk.backend)
            for k in range(first + 1, min(first + size, risk.n) + 1):
                slope = block.slope(Q, np.array([k - 1 - first])) / size
                Q = risk.step(Q, risk.d * slope + risk.of_penalty(Q), self.step / risk.d)
                if is_watched(k, risk.n):
                    watch_all(watch, risk, k / risk.d, Q)
        return Q

    def directions(self) -> float:
        return 120
