"""The theory of `online`. Each sentence is fresh, so its fields are z = a u + h with h = B ξ.

da/dt  = −η (λ a + E Σ_l g_l u_lᵀ)
dB²/dt = −η (2 λ B² + σ² E Σ_l (g_l h_lᵀ + h_l g_lᵀ)) + η² σ⁴ E Σ_l g_l g_lᵀ
"""

from collections.abc import Iterator

import numpy as np
from scipy.integrate import RK45

from attnphase import progress
from attnphase.dynamics.field import OutOfSteps
from attnphase.dynamics.held import SymmetricSubspace
from attnphase.dynamics.limits import sample_size
from attnphase.dynamics.sentences import SentenceSample
from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES
from attnphase.theory.system import Start, System

TOLERANCE = 1e-5  # of a step, which is far below the sampling error
MOST_STEPS = 3000  # at the length of the last one, judged from the fiftieth on


class OnePass:
    """The state is a and B² side by side: (replicas, R, K + R)."""

    def __init__(self, system: System, start: Start, eta: float, effort: int) -> None:
        self.system, self.eta, self.held = system, eta, SymmetricSubspace(system.symmetries, start)
        self.sentences = SentenceSample(system, sample_size(system, effort))
        B2 = system.sigma**2 * start.noise @ start.noise.T
        self.start = np.tile(np.hstack([start.a, B2]).ravel(), SCRAMBLES)

    def at(self, times: Array) -> Iterator[tuple[Array, Array]]:
        """a and B² at each of the times, which begin at 0."""
        yield self._parts(self.start)
        solver = RK45(self._slope, 0, self.start, times[-1], rtol=TOLERANCE, atol=TOLERANCE / 100)
        for t in progress.over(list(times[1:])):
            while solver.t < t:
                if solver.nfev > 6 * 50 and times[-1] > MOST_STEPS * solver.step_size:
                    raise OutOfSteps
                if solver.step():  # a message
                    raise FloatingPointError
            yield self._parts(solver.dense_output()(t))

    def _parts(self, x: Array) -> tuple[Array, Array]:
        both = x.reshape(SCRAMBLES, self.system.R, -1)
        return both[..., : self.system.K], both[..., self.system.K :]

    def _slope(self, t: float, x: Array) -> Array:
        (a, B2), nodes = self._parts(x), self.sentences
        eta, ridge, s2 = self.eta, self.system.ridge, self.system.sigma**2
        z = nodes.fields(a, B2)
        g = nodes.losses(z)[1]
        gh = nodes.moment(g, z - nodes.fields(a))
        da = -eta * (ridge * a + nodes.moment(g, nodes.u))
        dB2 = -eta * (2 * ridge * B2 + s2 * (gh + gh.mT)) + (eta * s2) ** 2 * nodes.moment(g, g)
        return np.concatenate([self.held.a(da), self.held.pairs(dB2)], 2).ravel()
