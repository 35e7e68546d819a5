"""The line at a given α, and its thresholds, read off the traced curve.

Message passing stops at the first s whose α(s) reaches α. The optimum is the fixed point with the
largest free entropy Φ, and along the curve

    dΦ = ½ (α/α(s) − 1) tr Ô dO
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicHermiteSpline, CubicSpline, PchipInterpolator

from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES, STUDENT_T
from attnphase.theory.thresholds.threshold import Threshold

Row = dict[str, Any]

THRESHOLDS = ("alpha_weak", "alpha_perfect", "alpha_perfect_optimal")
OPTIMAL = "_optimal"
WIDEST = 0.02  # the standard error of an overlap, up to which it has converged


class TracedCurve:
    """One replica's, on a fine grid. Its values are the overlaps, and last the test error."""

    def __init__(self, cell: Mapping[str, Any], points: list[Row], replica: int) -> None:
        s, self.is_exact = np.array([x["s"] for x in points]), cell["is_exact"]
        table = [
            [np.log(x["alpha"][replica]), *x["overlaps"][replica], x["test_error"][replica] or 0]
            for x in points
        ]
        self.s = np.geomspace(s[0], s[-1], 4000)
        fine = _interpolated(np.log(s), np.array(table))(np.log(self.s))
        self.alpha, self.values = np.exp(fine[:, 0]), fine[:, 1:]
        self.blind = np.append(0 * fine[0, 1:-1], cell["blind_error"][replica] or 0)
        # Without a threshold α grows as s does, and with one it hardly moves.
        self.weak = self.alpha[0] if np.exp(table[1][0]) < 10 * self.alpha[0] else 0.0
        excess = PchipInterpolator(np.log(s), [x["entropy"][replica] for x in points])
        self.entropy = self.s - self.values[:, :-1].sum(1) + excess(np.log(self.s))
        self.cost = cumulative_trapezoid(1 / self.alpha, self.entropy, initial=0)
        self.is_discrete = isinstance(errors := cell.get("perfect_error"), list)
        error = errors[replica] or 0 if self.is_discrete else 0  # type: ignore[index]
        self.perfect = np.append(np.ones(len(self.blind) - 1), error)
        # What is left of ∫ tr Ô dO, past the last point of a discrete teacher.
        self.rest = np.expm1(s[-1] / (len(self.blind) - 1)) * (1 - self.values[-1, :-1]).sum()

    def at(self, alpha: float) -> Array:
        """The values of message passing, and those of the optimum."""
        found = []  # with 2 Φ
        if alpha <= self.alpha[0]:
            share = 0 if self.weak else alpha / self.alpha[0]
            found.append((0.0, self.blind + share * (self.values[0] - self.blind)))
        for k in np.flatnonzero((self.alpha[:-1] < alpha) & (alpha <= self.alpha[1:])):
            share = (alpha - self.alpha[k]) / (self.alpha[k + 1] - self.alpha[k])
            values = self.values[k] + share * (self.values[k + 1] - self.values[k])
            found.append((alpha * self.cost[k] - self.entropy[k], values))
        if alpha > self.alpha[-1]:
            is_known = self.is_exact or self.is_discrete
            found.append((self._at_perfect(alpha), self.perfect * (1 if is_known else np.nan)))
        return np.stack([found[0][1], max(found, key=lambda x: x[0])[1]])

    @property
    def thresholds(self) -> Array:
        low, high = self.alpha[-1], self.alpha.max()
        if self.is_discrete and self.is_exact:
            low = 0.0  # one real number can hold all its digits
        elif self.is_discrete:
            for _ in range(30):
                middle = (low + high) / 2
                is_past = np.array_equal(self.at(middle)[1], self.perfect)
                low, high = (low, middle) if is_past else (middle, high)
        return np.array([self.weak, self.alpha.max(), low])

    def _at_perfect(self, alpha: float) -> float:
        """2 Φ at O = I. Near it a step in the likelihood makes α(s) fall as Ô √V."""
        if self.is_exact or not self.is_discrete:
            return np.inf if self.is_exact else -np.inf
        cost = self.cost[-1] + 2 * self.rest / self.alpha[-1]
        return float(alpha * cost - self.entropy[-1] - self.rest)


class BayesLine:
    """All replicas. Errors add their scatter, the bias of the draws, and that of the grid in s."""

    def __init__(self, cell: Mapping[str, Any]) -> None:
        self.points = cell["points"]
        self.names = [f"overlap_{name}" for name in cell["directions"]]
        self.has_error = cell["blind_error"][0] is not None
        self.curves = [TracedCurve(cell, self.points, k) for k in range(SCRAMBLES)]
        first = self.curves[0]
        # Without noise, the α of a discrete teacher falls to zero as it comes to be known.
        has_fallen = first.is_discrete and first.alpha[-1] < first.alpha.max() / 2
        self.is_exact = first.is_exact or has_fallen
        thinned = [*self.points[:2], *self.points[3:-1:2], self.points[-1]]
        shifted = [x | {"alpha": np.multiply(x["alpha"], 1 + x["bias"])} for x in self.points]
        self.others = [TracedCurve(cell, own, 0) for own in (thinned, shifted)]

    def at(self, alpha: float) -> Row:
        each = np.stack([curve.at(alpha) for curve in [*self.curves, *self.others]])
        each = np.concatenate([each[..., :-1].mean(-1, keepdims=True), each], -1)
        if np.isnan(each).any():
            return {"status": "beyond_range", "reason": "the line is traced up to α = 1000"}
        each[..., -1] *= 1 if self.has_error else np.nan
        means, errors = _summed_up(each)
        row: Row = {}
        for suffix, values, own in zip(("", OPTIMAL), means, errors, strict=True):
            for name, x, error in zip(
                ["overlap", *self.names, "test_error"], values, own, strict=True
            ):
                row |= {name + suffix: x, f"{name}{suffix}_err": error}
        is_sure = errors[:, :-1].max() <= WIDEST and self._is_sound(means[:, 0])
        is_hard = means[1, 0] - means[0, 0] > 2 * np.hypot(*errors[:, 0]) + 1e-9
        return {"status": "converged" if is_sure else "not_converged", "is_hard": is_hard, **row}

    def thresholds(self) -> Row:
        """With half-widths of 95% intervals."""
        values, errors = _summed_up(np.stack([x.thresholds for x in [*self.curves, *self.others]]))
        last, before = (np.mean(x["alpha"]) for x in self.points[:-3:-1])
        is_limit = np.array([0, 1, 1]) * (not self.curves[0].is_discrete)
        is_limit[1] *= values[1] < last + 2 * errors[1] + abs(last - before)
        errors = STUDENT_T * errors + is_limit * abs(last - before)
        top = self.curves[0].values[self.curves[0].alpha.argmax(), :-1].mean()
        row: Row = {}
        for name, value, error, overlap in zip(
            THRESHOLDS, values, errors, (0, top, 1), strict=True
        ):
            is_sure = self._is_sound([overlap]) and error <= 0.1 * value
            found = Threshold("found" if is_sure else "not_converged", value, error)
            row |= (
                found if self.is_exact or name == THRESHOLDS[0] else Threshold("never")
            ).columns(name)
        return row

    def _is_sound(self, overlaps: Any) -> bool:
        """Whether the traced points beside these mean overlaps had converged."""
        known = [np.mean(x["overlaps"]) for x in self.points]
        near = np.searchsorted(known, overlaps)
        return all(x["converged"] for k in near for x in self.points[max(k - 1, 0) : k + 1])


def _interpolated(x: Array, y: Array) -> CubicHermiteSpline:
    """Monotone between the points, except at the largest α, since a fold lies between two."""
    slopes, is_top = PchipInterpolator(x, y)(x, 1), np.abs(np.arange(len(x)) - y[:, 0].argmax()) < 2
    if not is_top[-1]:
        slopes[is_top, 0] = CubicSpline(x, y[:, 0])(x[is_top], 1)
    return CubicHermiteSpline(x, y, slopes)


def _summed_up(each: Array) -> tuple[Array, Array]:
    """The last two are the first replica again: on half the grid, and with its bias."""
    own, (thinned, shifted) = each[:SCRAMBLES], each[SCRAMBLES:] - each[0]
    variance = own.var(0, ddof=1) / SCRAMBLES + (thinned / 4) ** 2 + shifted**2
    return own.mean(0), np.sqrt(variance)
