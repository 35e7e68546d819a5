"""Generalised approximate message passing on one data set, with X the tokens over √d.

    μ = X Q − f V        f = f(μ, V)                    V̂ = −Σ ∂f_l/∂μ_l / d
    D = λ + σ² V̂         Q = (Xᵀ f + σ² Q V̂) D⁻¹        V = σ² D⁻¹

An optimizer supplies f: the pull of each sentence on its own field.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.training.optimizer import Watch
from attnphase.training.risk import Risk

DAMPINGS = (0.5, 0.15, 0.05)  # tried in turn, until one settles
ROUNDS = 300  # at a damping of 0.5, and more in proportion at the others
FAINT, FAINT_ROUNDS = (
    0.1,
    80,
)  # ‖Q‖/√d while a uninformed start seeks its direction, and for how long
ALIGNED = 0.9995  # the cosine between two rounds at which it has found one

Pull = Callable[[Array, Array], tuple[Array, Array]]  # μ (n, L, R) and V → f and d V̂


class GAMP(NamedTuple):
    """`pull` makes a fresh one for each try. It has settled when a round moves Q by `tolerance`.

    An `uninformed` start knows nothing of the teacher. Its noise would grow faster than its
    overlap, so it is held faint at first. Only an exact reaction f V lets the overlap outgrow that
    noise, so its messages are not damped. To be `centred` takes the positions off the tokens.
    """

    risk: Risk
    pull: Callable[[], Pull]
    ridge: float
    V: Array
    tolerance: float = 1e-4
    uninformed: bool = False
    centred: bool = False

    def run(self, Q: Array) -> tuple[list[Array], bool]:
        """From weights (d, R): every iterate, and whether they settled."""
        for damping in DAMPINGS[:2] if self.uninformed else DAMPINGS:
            path = []
            for iterate, settled in self._rounds(Q, damping):
                path.append(iterate)
                if settled:
                    return path, True
        return path, False

    def _rounds(self, Q: Array, damping: float) -> Iterator[tuple[Array, bool]]:
        risk, ridge, V, pull, is_held = self.risk, self.ridge, self.V, self.pull(), self.uninformed
        put, get, d, s2 = risk.backend.put, risk.backend.get, risk.d, risk.data.model.sigma**2
        f, faint = np.zeros((risk.n, risk.L, len(V))), FAINT * np.sqrt(d)
        for k in range(int(ROUNDS * 0.5 / damping)):
            field = get(risk.tokens.fields(put(Q.T[None])))[0].T / np.sqrt(d)
            aim, response = pull(field - self.centred * field.mean(0) - f @ V, V)
            f = f + damping * (aim - f)
            # A node near a fold makes V̂ spike. Its value does not move the fixed points of Q.
            values, vectors = np.linalg.eigh(ridge * np.eye(len(V)) + s2 * response / d)
            D = (vectors * np.maximum(values, 0.5 * ridge)) @ vectors.T
            sent = aim - self.centred * aim.mean(0) if self.uninformed else f
            message = get(risk.tokens.pull(put(sent.T[None])))[0].T / np.sqrt(d)
            change = (message - ridge * Q) @ np.linalg.inv(D)
            is_held = is_held and k * damping < FAINT_ROUNDS / 2 and _cosine(Q, change) < ALIGNED
            Q, V = Q + damping * change, V + damping * (s2 * np.linalg.inv(D) - V)
            size = np.linalg.norm(Q)
            if is_held and size > faint:
                Q, f, V = Q * faint / size, f * faint / size, self.V
            if not size < 100 * np.sqrt(d):
                yield Q * np.nan, False
                return
            moved = max(np.linalg.norm(change), np.linalg.norm((aim - f) @ V))
            yield Q, bool(moved < self.tolerance * (size + 0.1))


def _cosine(Q: Array, change: Array) -> float:
    """Between Q and what an undamped round makes of it."""
    return float(np.vdot(Q, Q + change) / (np.linalg.norm(Q) * np.linalg.norm(Q + change)))


def show(risk: Risk, watch: Watch, cell: int, path: list[Array]) -> None:
    """Some of the iterates, with their round as the time."""
    put = risk.backend.put
    for k in np.unique(np.geomspace(1, len(path), 50).astype(int)):
        watch(np.array([cell]), put(np.array([float(k)])), put(path[k - 1].T[None]))
