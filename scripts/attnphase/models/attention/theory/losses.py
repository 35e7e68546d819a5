"""ℓ(z) = (σ²/2) tr (S(z) − T) C (S(z) − T)ᵀ, compiled from the attention's own definition."""

from dataclasses import replace

import numpy as np

from attnphase.compiler import arrays
from attnphase.compiler.checking import Reference
from attnphase.compiler.loss import compiled
from attnphase.compiler.terms import Scalar
from attnphase.model.arrays import Array, sentences_at_once
from attnphase.model.memory import remembered
from attnphase.models.attention.model import Family
from attnphase.theory.proximal import Proximal

SENTENCES = 64  # on which it is compared with NumPy
FIELD = 0.5  # a score of order one changes the attention


def proximal_of(model: Family) -> Proximal:
    return _proximal(replace(model, omega=Family.omega))  # ω is in the labels alone


@remembered(8)
def _proximal(model: Family) -> Proximal:
    def definition(T: Array, z: Array) -> Scalar:
        gap = model.student.matrix(z[..., None], arrays) - T[..., None]
        return model.sigma**2 / 2 * model.squared(gap).item()

    def at_once(T: Array, z: Array) -> tuple[Array, Array]:
        S, pull = model.student.linearise(z)
        dS = model.sigma**2 * model.geometry.correlate(S - T, 1, axis=1)
        return 0.5 * ((S - T) * dS).sum((0, 1)), pull(dS)

    def eager(T: Array, z: Array) -> list[Array]:
        step = sentences_at_once(model.L) // 4  # S takes several temporaries
        parts = [slice(first, first + step) for first in range(0, z.shape[-1], step)]
        found = [at_once(T[..., part], z[..., part]) for part in parts]
        return [np.concatenate(x, -1) for x in zip(*found, strict=True)]

    rng, L = np.random.default_rng(0), model.L
    T = rng.dirichlet(np.ones(L), (SENTENCES, L)).transpose(1, 2, 0)
    z = FIELD * np.geomspace(0.1, 3, SENTENCES) * rng.standard_normal((L, model.R, SENTENCES))
    loss = compiled(definition, Reference("The attention", model, eager), T, z)
    return Proximal(loss, model.geometry.correlate(np.eye(L)), loss.spreads(T, z), FIELD)
