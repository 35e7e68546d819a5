"""Gradient flow dQ/dt = −∇R, by the second-order Runge–Kutta–Chebyshev method.

A step of s stages is stable for a time that grows as s², so few gradients cover a long time
(Sommeijer, Shampine and Verwer, 1998). Each cell sets its own step, from its own error estimate
and its own top curvature, so its path does not depend on the rest of the batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev

from attnphase import progress
from attnphase.model.arrays import Tensor
from attnphase.training.optimizer import Optimizer, Watch, setting
from attnphase.training.risk import Risk

TOLERANCE = 5e-3  # on the error of one step, relative to ‖Q‖
SAFETY = 0.5  # s stages are stable up to h × curvature = 0.6 (s² − 1)
NUDGE = 0.01  # the finite difference that measures the curvature, relative to ‖Q‖
MAX_STEPS = 20_000
STIFF = 60  # steps; the paper's runs take about 20
WHY_SLOW = (
    "following a stiff flow, whose steps shorten as α and σ grow; "
    "a shorter `time` with `settle` comes to rest sooner"
)


@dataclass(frozen=True)
class Flow(Optimizer):
    """The limit of gradient descent with small steps. The paper's lasts 0.15 × 5,000 = 750."""

    time: float = setting(750.0, key="time", help="how long flow runs; 750 is the paper's")

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        return risk.ended(flow(risk, Q, self.time, watch))

    def directions(self) -> float:
        return 150 + 6 * self.time**0.5


def flow(risk: Risk, Q: Tensor, time: float, watch: Watch) -> Tensor:
    """Q at `time`, or as far as a cell's steps take it."""
    xp, backend = risk.xp, risk.backend
    final, cells = xp.zeros_like(Q), np.arange(len(Q))
    G = risk.velocity(Q)
    t, stiffest = xp.zeros_like(risk.ridge), G
    h = 0.1 * _size(Q) / (_norm(G) + risk.softest * _size(Q))
    for step in range(MAX_STEPS):
        # An unstable step would amplify rounding. Power iteration tracks the limit.
        if step % 2 == 0:
            stiffest = (
                risk.velocity(Q + stiffest * (NUDGE * _size(Q) / (_norm(stiffest) + 1e-20))) - G
            )
        safe = SAFETY * (stages(step) ** 2 - 1) * NUDGE * _size(Q) / (_norm(stiffest) + 1e-30)
        left = time - t
        h = xp.minimum(xp.minimum(h, safe + 1e-11), left)
        new_Q = chebyshev_step(risk.velocity, Q, G, h, stages(step))
        new_G = risk.velocity(new_Q)
        error = _norm(0.8 * (Q - new_Q) - 0.4 * h * (G + new_G)) / (TOLERANCE * _size(Q))
        # Undefined within the tolerance of a step: no shorter one would get past.
        is_blocked = ~xp.isfinite(error) & (h * _norm(G) < 0.1 * TOLERANCE * _size(Q))
        error, h = xp.nan_to_num(error, nan=1e9, posinf=1e9), h * ~is_blocked
        good = error < 2
        Q, G = xp.where(good, new_Q, Q), xp.where(good, new_G, G)
        t = xp.where(good, xp.where(h < left, t + h, time), t)
        h = h * xp.clip(0.9 * (error + 1e-9) ** (-1 / 3), 0.2, 2.0)
        watch(cells, t, Q)
        # A cell that can no longer move in the time left is at its end already.
        t = xp.where(_norm(G) * (time - t) < 1e-5 * _size(Q), time, t)
        if step % backend.patience == backend.patience - 1:
            going = backend.get((t < time) & (h > 1e-12)).ravel()
            if not going.all():
                watch(cells, t, Q)
            if not going.any():
                break
            progress.reached(max(float(t.min()) / time, step / MAX_STEPS))
            if step > STIFF:
                progress.doing(WHY_SLOW)
            if not going.all():
                final[backend.put(cells)] = Q
                cells, risk = cells[going], risk.select(np.flatnonzero(going))
                Q, G, t, h, stiffest = (x[backend.put(going)] for x in (Q, G, t, h, stiffest))
    final[backend.put(cells)] = Q
    return final


def stages(step: int) -> int:
    """Few while accuracy limits the step, more once stability does."""
    return min(2 + step // 3, 7) if step < 40 else 12


def chebyshev_step(
    gradient: Callable[[Tensor], Tensor], Q: Tensor, G: Tensor, h: Tensor, s: int
) -> Tensor:
    """The stages, as displacements from Q: these keep their digits in single precision."""
    first, recurrence = _coefficients(s)
    pull = h * G
    before, last = 0.0, -first * pull
    for mu, nu, mu_h, gamma in recurrence:
        slope = h * gradient(Q + last)
        before, last = last, mu * last + nu * before - mu_h * slope - gamma * pull
    return Q + last


@cache
def _coefficients(s: int) -> tuple[float, list[tuple[float, float, float, float]]]:
    w0 = 1 + 1.0 / s**2  # the damping
    T = [[float(Chebyshev.basis(j).deriv(k)(w0)) for k in range(3)] for j in range(s + 1)]
    w1 = T[s][1] / T[s][2]
    b = [T[max(j, 2)][2] / T[max(j, 2)][1] ** 2 for j in range(s + 1)]
    recurrence = []
    for j in range(2, s + 1):
        mu_h = 2 * w1 * b[j] / b[j - 1]
        gamma = -(1 - b[j - 1] * T[j - 1][0]) * mu_h
        recurrence.append((2 * w0 * b[j] / b[j - 1], -b[j] / b[j - 2], mu_h, gamma))
    return b[1] * w1, recurrence


def _norm(Q: Tensor) -> Tensor:
    return (Q * Q).sum((1, 2))[:, None, None] ** 0.5


def _size(Q: Tensor) -> Tensor:
    """‖Q‖, with a floor so that a collapse to zero is not followed for ever."""
    return _norm(Q) + 0.1
