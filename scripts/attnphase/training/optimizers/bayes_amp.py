"""Message passing with f = V⁻¹ E[u − μ | y, μ], and the teacher's own prior, which is λ = 1.

Its weights are the posterior mean of the teacher's. They are no student's: the prediction is the
best one under the posterior, as on the Bayes-optimal line.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from attnphase.model.arrays import Array, Tensor, power
from attnphase.model.base import Task
from attnphase.model.estimate import SCRAMBLES, Estimate
from attnphase.theory.bayes.channel import Channel, channel_of
from attnphase.theory.bayes.posterior import FINER, posterior, test_errors
from attnphase.training.optimizer import Optimizer, Watch
from attnphase.training.optimizers.passing import FAINT, GAMP, Pull, show
from attnphase.training.risk import Risk

TEST_TOKENS = 2**11  # in each scramble
ROUNDING = float(np.finfo(np.float32).eps)
EXACT, SAMPLED = 5e-4, 5e-3  # tolerances. Draws from the posterior make each round jitter.


@dataclass(frozen=True)
class BayesMessagePassing(Optimizer):
    """It starts at random, whatever the cell's start. Spare columns of the student stay zero."""

    minimises = False

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        ends = np.zeros(Q.shape)
        for cell, task in enumerate(risk.tasks):
            channel, R = channel_of(task.model), Q.shape[1]
            K, s2 = channel.K, task.model.sigma**2
            narrow = "bayes_amp needs a column of the student for each direction" * (R < K)
            if reason := channel.left_out or narrow:
                risk.verdicts[cell] = {"status": "unsupported", "reason": reason}
                continue
            pull = partial(_posterior_pull, risk, task, channel)
            start = FAINT / K**0.5 * risk.data.rng(1).standard_normal((risk.d, K))
            tolerance = SAMPLED if channel.free else EXACT
            passing = GAMP(risk, pull, 1.0, s2 * np.eye(K), tolerance, True, channel.positions)
            path, settled = passing.run(start)
            show(risk, watch, cell, [np.pad(x, [(0, 0), (0, R - K)]) for x in path])
            ends[cell, :K] = path[-1].T
            if np.isfinite(path[-1]).all():
                overlap = np.abs(np.diag(path[-1].T @ risk.data.teacher)).mean() / risk.d
                status = "converged" if settled else "not_converged"
                risk.verdicts[cell] = {"status": status, "overlap": float(overlap)}
        return risk.backend.put(ends)

    def test_errors(self, risk: Risk, cells: Sequence[int], Qs: Sequence[Array]) -> list[Estimate]:
        channels = (channel_of(risk.tasks[k].model) for k in cells)
        return [_test_error(x, Q, risk.data.teacher) for x, Q in zip(channels, Qs, strict=True)]


def _posterior_pull(risk: Risk, task: Task, channel: Channel) -> Pull:
    y, sigma = channel.seen(risk.data.labels(task.model)), task.model.sigma
    blur = 1 / risk.n if channel.positions else ROUNDING  # of u, by centring or by the products

    def pull(mu: Array, V: Array) -> tuple[Array, Array]:
        belief = V / sigma**2 + blur * np.eye(len(V))
        mean = np.ascontiguousarray(mu.transpose(1, 2, 0)) / sigma
        # Where one direction is well known, it leaves a narrow posterior for another.
        found = posterior(channel, y, mean, belief, finer=1 if channel.K == 1 else FINER)
        W = np.linalg.inv(belief)
        response = risk.n * risk.L * W - W @ found.covariance @ W
        return found.g.transpose(2, 0, 1) / sigma, response / sigma**2

    return pull


def _test_error(channel: Channel, Q: Array, teacher: Array) -> Estimate:
    """The belief is N(x Q/√d, I − QᵀQ/d), in units of σ. The teacher's norm is the true one."""
    Q, d = Q[:, : channel.K], len(Q)
    along = Q.T @ teacher @ power(np.linalg.inv(teacher.T @ teacher / d), 0.5) / d
    own = Q.T @ Q / d
    V, means = np.eye(channel.K) - own, []
    for k in range(SCRAMBLES):
        u, y, xi, weights = channel.sentences(TEST_TOKENS >> (channel.L - 1).bit_length(), k)
        mean = u @ along.T + xi @ power(own - along @ along.T, 0.5)
        means.append(weights @ test_errors(channel, y, mean.transpose(1, 2, 0), V, k))
    return Estimate.of(means)
