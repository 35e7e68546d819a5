"""Generalised approximate message passing on one data set, with X the tokens over √d.

    μ = X Q − f V        f = f(μ, V)                    V̂ = −Σ ∂f_l/∂μ_l / d
    D = λ + σ² V̂         Q = (Xᵀ f + σ² Q V̂) D⁻¹        V = σ² D⁻¹

An optimizer supplies f: the pull of each sentence on its own field. The second line is that of a
ridge on coordinates of variance 1. For others, the optimizer supplies the coordinates' `denoiser`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.training.optimizer import Watch
from attnphase.training.risk import Risk

DAMPINGS = (0.5, 0.15, 0.05)  # tried in turn, until one settles
ROUNDS = 300  # at a damping of 0.5, and more in proportion at the others
FAINT, FAINT_ROUNDS = 0.1, 80  # ‖Q‖/√d while an uninformed start seeks a direction, and how long
RUNAWAY = 100  # times the size of the teacher
ALIGNED = 0.9995  # the cosine between two rounds at which it has found one

Pull = Callable[[Array, Array], tuple[Array, Array]]  # μ (n, L, R) and V → f and d V̂
Denoiser = Callable[[Array, Array, Array], tuple[Array, Array]]  # Q, Xᵀ f and V̂ → the next Q and V


class GAMP(NamedTuple):
    """`pull` makes a fresh one for each try. It has settled when a round moves Q by `tolerance`.

    An `uninformed` start knows nothing of the teacher. Its noise would grow faster than its
    overlap, so it is held faint at first. Only an exact reaction f V lets the overlap outgrow that
    noise, so its messages are not damped. To be `centred` takes the positions off the tokens.
    """

    risk: Risk
    pull: Callable[[], Pull]
    denoiser: Denoiser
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
        risk, V, pull, is_held = self.risk, self.V, self.pull(), self.uninformed
        put, get, d = risk.backend.put, risk.backend.get, risk.d
        limit = RUNAWAY * max(np.sqrt(d), np.linalg.norm(risk.data.teacher))
        f, faint = np.zeros((risk.n, risk.L, len(V))), FAINT * np.sqrt(d)
        for k in range(int(ROUNDS * 0.5 / damping)):
            field = get(risk.tokens.fields(put(Q.T[None])))[0].T / np.sqrt(d)
            aim, response = pull(field - self.centred * field.mean(0) - f @ V, V)
            f = f + damping * (aim - f)
            sent = aim - self.centred * aim.mean(0) if self.uninformed else f
            message = get(risk.tokens.pull(put(sent.T[None])))[0].T / np.sqrt(d)
            new_Q, new_V = self.denoiser(Q, message, response / d)
            change = new_Q - Q
            is_held = is_held and k * damping < FAINT_ROUNDS / 2 and _cosine(Q, change) < ALIGNED
            Q, V = Q + damping * change, V + damping * (new_V - V)
            size = np.linalg.norm(Q)
            if is_held and size > faint:
                Q, f, V = Q * faint / size, f * faint / size, self.V
            if not size < limit:
                yield Q * np.nan, False
                return
            moved = max(np.linalg.norm(change), np.linalg.norm((aim - f) @ V))
            is_settled = bool(moved < self.tolerance * (size + 0.1))
            yield (
                np.where(is_settled & (new_Q == 0), 0, Q),
                is_settled,
            )  # damping never reaches zero


def _cosine(Q: Array, change: Array) -> float:
    """Between Q and what an undamped round makes of it."""
    return float(np.vdot(Q, Q + change) / (np.linalg.norm(Q) * np.linalg.norm(Q + change)))


def show(risk: Risk, watch: Watch, cell: int, path: list[Array]) -> None:
    """Some of the iterates, with their round as the time."""
    put = risk.backend.put
    for k in np.unique(np.geomspace(1, len(path), 50).astype(int)):
        watch(np.array([cell]), put(np.array([float(k)])), put(path[k - 1].T[None]))
