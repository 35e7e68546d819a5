"""The spectrum of the Hessian at a trained student, from Hessian–vector products alone.

The density comes from stochastic Lanczos quadrature (Ubaru, Chen and Saad, SIAM J. Matrix Anal.
Appl. 38, 2017). After Lanczos steps from a random vector, the Ritz values are the nodes of a Gauss
rule for the density. Its weights are the squared first components of the Ritz vectors.

The bulk is the continuous part of the spectrum. An outlier is a single eigenvalue whose eigenvector
lies partly along a few special directions: those of the teacher, of the weights and of the scalars.

Here Q holds one cell, with the shape (1, R, d). `dimension` counts the weights that can move.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from attnphase.model.arrays import Array, Tensor
from attnphase.model.differences import resolving_factor
from attnphase.model.hessian import ALL_ZERO, GRADIENT_JUMPS, Hessian, eigenvalue_grid
from attnphase.training.curvature import lanczos, lowest_curvature
from attnphase.training.kinks import nearly_sharp
from attnphase.training.risk import Risk
from attnphase.training.sample import Row

STEPS_PER_CHECK = 40  # the Lanczos steps between two checks of the density's resolution
MOST_STEPS = 120  # the most Lanczos steps for the density
OUTLIER_STEPS = 80  # the most Lanczos steps for the outliers
COARSEST = 0.15  # the largest fraction of the eigenvalues for which one Ritz value may stand
# Random vectors are drawn until they have so many entries in all. The noise of the density falls as
# the square root of that number.
RANDOM_ENTRIES = 2**16
MOST_VECTORS = 128
FIELDS_AT_ONCE = 2**22  # the number of fields, over all the vectors that are multiplied together
DEGENERATE = 20  # a weight of so many eigenvalues, which a single one does not reach by chance
CONVERGED = 0.02  # the largest residual of a converged Ritz value, over the gap to its neighbour


class Ritz(NamedTuple):
    """This tuple holds the Ritz values of one Lanczos run, in increasing order.

    The columns of `vectors` are the Ritz vectors, written in the Lanczos basis.
    """

    values: Array
    vectors: Array
    is_converged: Array

    @classmethod
    def of(cls, T: Array, off_diagonal: float) -> "Ritz":
        """Diagonalise the tridiagonal T, whose next off-diagonal entry would be `off_diagonal`."""
        values, vectors = np.linalg.eigh(T)
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        residuals = np.abs(off_diagonal * vectors[-1])
        return cls(values, vectors, residuals < CONVERGED * np.minimum(gaps[:-1], gaps[1:]))


def curvature_row(risk: Risk, weights: Array) -> Row:
    """Return a row with the Hessian's lowest eigenvalue in one cell, and its spectrum `hessian`.

    The `weights` have the shape (d, R), with one more row for each scalar.
    """
    Q = risk.prepare_start(risk.backend.put(weights.T[None]))
    risk = _with_resolving_step(nearly_sharp(risk, Q), Q)
    row = lowest_curvature(risk, Q)
    return row | {"hessian": _spectrum(risk, Q, row).record()}


def _with_resolving_step(risk: Risk, Q: Tensor) -> Risk:
    """Return the risk with a finite difference that is short enough to give its Hessian at Q."""
    gradient = risk.field_response(Q)
    signs = risk.backend.put(risk.data.rng(14).choice([-1.0, 1.0], gradient(0).shape))

    def difference(factor: float) -> Array:
        shift = factor * risk.field_step * signs
        return risk.backend.get(gradient(shift) - gradient(-shift)) / factor

    factor = resolving_factor(difference)
    risk = copy(risk)
    risk.step_factor *= factor
    return risk


def _spectrum(risk: Risk, Q: Tensor, lowest: Row) -> Hessian:
    """Return the Hessian's outliers and bulk density, with the lowest eigenvalue from `lowest`.

    `lowest` is the row that `lowest_curvature` has returned. The status is `unsupported` if the
    gradient of the loss jumps, or if no weight is free because an L1 penalty holds all at zero.
    """
    if risk.data.gradient_jumps:
        return Hessian("unsupported", GRADIENT_JUMPS)
    dimension = int(risk.backend.get(risk.is_free(Q))[..., : risk.d].sum())
    if not dimension:
        return Hessian("unsupported", ALL_ZERO)
    outliers = _outliers(risk, Q, dimension)
    return Hessian(
        "converged",
        None,  # a reason is given only with another status
        lowest["curvature"],
        lowest["curvature_err"],
        lowest["curvature_status"] == "converged",  # whether the lowest eigenvalue is precise
        outliers,
        # A grid of eigenvalues across the bulk, and the density on it.
        *_density(_quadratures(risk, Q, dimension), outliers, dimension),
    )


def _quadratures(risk: Risk, Q: Tensor, dimension: int) -> list[Ritz]:
    """Run the Lanczos method from several random vectors, and return the Gauss rule of each.

    The vectors lie in the directions in which the weights can move. They are run in batches, each
    of which stops once its first rule resolves the bulk.
    """
    count = int(np.clip(RANDOM_ENTRIES // dimension, 1, MOST_VECTORS))
    starts = risk.data.rng(11).standard_normal((count, *Q.shape[1:]))
    starts[..., risk.d :] = 0  # the scalars are left out
    batches = -(-count * risk.n * risk.L * Q.shape[1] // FIELDS_AT_ONCE)  # rounded up
    most_steps = min(MOST_STEPS, 2 + dimension // 4)
    rules = list[Ritz]()
    for batch in np.array_split(starts, min(count, batches)):
        copies = np.zeros(len(batch), int)  # each vector gets a copy of the one cell
        repeated = risk.select(copies)
        weights = Q[risk.backend.put(copies)]
        start = repeated.restricted(weights, risk.backend.put(batch))
        for T, off_diagonal, _ in lanczos(repeated, weights, start, most_steps):
            if len(T[0]) % STEPS_PER_CHECK == 0 and _resolves_bulk(Ritz.of(T[0], off_diagonal[0])):
                break
        rules += map(Ritz.of, T, off_diagonal)
    return rules


def _resolves_bulk(rule: Ritz) -> bool:
    """Tell whether each Ritz value that has not converged stands for few of the eigenvalues.

    That fails where a long tail has drawn most Ritz values away from the bulk.
    """
    return bool((rule.vectors[0, ~rule.is_converged] ** 2).max(initial=0) < COARSEST)


def _density(rules: list[Ritz], outliers: Array, dimension: int) -> tuple[Array, Array]:
    """Return a grid across the bulk, and the density of eigenvalues on it, averaged over the rules.

    The fraction of the eigenvalues below a Ritz value is the weight of the lower ones, plus part of
    its weight (the Chebyshev–Markov–Stieltjes inequalities). The density is the derivative of a
    smooth monotone curve through those fractions. The outliers are left out, and so is a converged
    value that is highly degenerate.
    """
    cumulatives = []
    for values, vectors, is_converged in rules:
        is_outlier = np.isclose(values[:, None], outliers, 1e-3, 0).any(1)
        is_degenerate = dimension * vectors[0] ** 2 > DEGENERATE
        in_bulk = ~(is_converged & (is_outlier | is_degenerate))
        distinct, indices = np.unique(values[in_bulk], return_inverse=True)
        if len(distinct) > 1:
            weights = np.bincount(indices, vectors[0, in_bulk] ** 2)
            fractions = np.cumsum(weights) - weights / 2
            cumulatives.append(PchipInterpolator(distinct, fractions, extrapolate=False))
    if not cumulatives:
        return rules[0].values[[0, -1]], np.zeros(2)
    low = min(curve.x[0] for curve in cumulatives)
    high = max(curve.x[-1] for curve in cumulatives)
    medians = [np.interp(curve(curve.x[-1]) / 2, curve(curve.x), curve.x) for curve in cumulatives]
    grid = eigenvalue_grid(low, high, (np.mean(medians) - low) / 2)
    derivatives = [curve(grid, 1) for curve in cumulatives]
    return grid, np.nansum(derivatives, 0) / len(rules)


def _outliers(risk: Risk, Q: Tensor, dimension: int) -> Array:
    """Return the converged Ritz values whose vectors overlap the special directions.

    Those are the model's directions, the weights and the scalars. An eigenvector of the bulk has a
    squared overlap of about their number over `dimension`, while an outlier's stays of order one.
    The threshold is the geometric mean of the two.
    """
    backend = risk.backend
    weights = backend.get(Q)[0].astype(float)
    R = len(weights)
    special = _special_directions(risk, weights)
    random = risk.data.rng(12).standard_normal((1, R, len(special))) @ special
    start = risk.restricted(Q, backend.put(random))
    steps = int(np.clip(dimension - R, 1, OUTLIER_STEPS))
    *_, (T, off_diagonal, basis) = lanczos(risk, Q, start, steps, risk.rotation_modes(weights))
    values, vectors, is_converged = Ritz.of(T[0], off_diagonal[0])
    threshold = (len(special) * R / dimension) ** 0.5
    outliers = []
    for value, vector in zip(values[is_converged], vectors.T[is_converged], strict=True):
        v = risk.restricted(Q, (backend.put(vector) @ basis[0]).reshape(Q.shape))
        if ((backend.get(v)[0] @ special.T) ** 2).sum() > threshold:
            outliers.append(value)
    return np.array(outliers)


def _special_directions(risk: Risk, weights: Array) -> Array:
    """Return orthonormal rows that span the model's directions, the weights and the scalars.

    An outlier is recognised by the overlap of its eigenvector with these rows. The model's
    directions are the teacher's, and any others that the labels depend on. `weights` has the shape
    (R, d + S) for S scalars, and the rows have the same length.
    """
    length = weights.shape[1]
    # `spans` gives rows (count, d) along each of the model's directions.
    rows = np.vstack([*risk.data.spans().values(), weights[:, : risk.d]])
    rows = np.pad(rows, [(0, 0), (0, length - risk.d)])
    scalars = np.eye(length - risk.d, length, risk.d)  # a unit vector for each scalar
    _, singular_values, rows = np.linalg.svd(np.vstack([rows, scalars]), full_matrices=False)
    return rows[singular_values > 1e-6 * singular_values[0]]
