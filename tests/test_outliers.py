"""Robust regression with gross outliers or low noise, against its exact solution.

The residuals near a kink are then far smaller than the labels, so no width or finite difference may
follow the labels' size.
"""

import numpy as np
import pytest
import torch
from scipy.special import erf

import attnphase as ap

ALPHA, RIDGE = 4, 0.1
FRACTION = 0.1  # the fraction of the labels that are outliers
DELTA = 0.1  # the residual at which Huber's loss turns from a parabola into a line


class Absolute(ap.Model):
    """Linear regression by the loss |y − z|, with outliers of the size `big`."""

    big: float = 0.0
    noise: float = 0.1
    directions, columns = ("t",), ("w",)

    def draw(self, random):
        u = random.normal(1, 1)
        y = u[:, 0, 0] + self.noise * random.normal()
        return u, y + self.big * random.normal() * (random.uniform() < FRACTION)

    def loss(self, y, z):
        return (y - z[:, 0, 0]).abs()

    def error(self, y, z):
        return (y - z[:, 0, 0]).abs().clamp(max=1)


class HuberByClamp(Absolute):
    """Huber's loss, written with kinks."""

    def loss(self, y, z):
        size = (y - z[:, 0, 0]).abs()
        core = size.clamp(max=DELTA)
        return core * (size - core / 2) / DELTA


class HuberOfTorch(Absolute):
    """The same loss, as torch provides it."""

    def loss(self, y, z):
        return torch.nn.functional.huber_loss(z[:, 0, 0], y, reduction="none", delta=DELTA) / DELTA


def exact_theory(big: float, noise: float, delta: float) -> tuple[float, float]:
    """Iterate the closed state evolution, and return b² and the fraction of residuals within δ."""
    a, b2, V = 0.9, 0.1, 0.1
    weights = np.array([1 - FRACTION, FRACTION])
    for _ in range(5000):
        k = (V + delta) / np.sqrt((1 - a) ** 2 + b2 + noise**2 + np.array([0, big**2]))
        inside = erf(k / 2**0.5)
        squares = (inside - 2 * k * np.exp(-k * k / 2) / (2 * np.pi) ** 0.5) / k**2 + 1 - inside
        V_hat, q_hat = ALPHA * weights @ inside / (V + delta), ALPHA * weights @ squares
        new_V = 1 / (RIDGE + V_hat)
        V, a, b2 = (V + new_V) / 2, (a + V_hat * new_V) / 2, (b2 + q_hat * new_V**2) / 2
    return b2, weights @ inside


@pytest.mark.parametrize("big, noise", [(1e4, 0.1), (10.0, 0.01), (0.0, 1e-4)])
def test_the_theory_rounds_a_kink_within_the_residuals_near_it(big, noise):
    parameters = {"big": big, "noise": noise}
    row = ap.solve(ALPHA, model=Absolute, ridge=RIDGE, parameters=parameters).row
    assert row["status"] == "converged"
    assert 0.95 < row["replicon"] < 1  # it is 1 − λV, and a convex problem is replica symmetric
    assert abs(row["b2_w"] - exact_theory(big, noise, 0)[0]) < 4 * row["b2_w_err"]


@pytest.mark.parametrize("model", [HuberByClamp, HuberOfTorch])
def test_hubers_loss_has_its_exact_fixed_point_and_hessian_beside_outliers(model):
    point = ap.solve(ALPHA, model=model, ridge=RIDGE, parameters={"big": 1e5})
    b2, inside = exact_theory(1e5, 0.1, DELTA)
    assert point.row["b2_w"] == pytest.approx(b2, rel=3e-3)
    # The spectrum is that of Marchenko and Pastur, for the sentences on the parabola.
    edges = RIDGE + ((ALPHA * inside) ** 0.5 + np.array([-1, 1])) ** 2 / DELTA
    hessian = point.hessian()
    assert [hessian.lowest, hessian.eigenvalues[-1]] == pytest.approx(edges, rel=0.01)


@pytest.mark.filterwarnings("ignore:cutoff")
@pytest.mark.parametrize("optimizer", ["lbfgs", "flow"])
@pytest.mark.parametrize(
    "model, big, noise", [(Absolute, 1e4, 0.1), (Absolute, 0.0, 1e-3), (HuberByClamp, 1e4, 0.1)]
)
def test_training_finds_the_exact_minimum(model, big, noise, optimizer):
    d = 100
    parameters = {"big": big, "noise": noise}
    student = ap.train(
        ALPHA, dim=d, optimizer=optimizer, model=model, ridge=RIDGE, parameters=parameters
    )
    X, y = np.array(student.data.x, float)[:, 0] / d**0.5, np.array(student.data.y, float)
    w = np.zeros(d)
    for _ in range(500):  # iteratively reweighted least squares
        c = 1 / np.maximum(abs(y - X @ w), 1e-6 * noise if model is Absolute else DELTA)
        w = np.linalg.solve((X.T * c) @ X + RIDGE * np.eye(d), X.T @ (c * y))
    assert student.row["status"] == "converged"
    distance = np.sum((np.ravel(student.Q) - w) ** 2)
    assert distance < 0.01 * np.sum((np.ravel(student.Q_star) - w) ** 2)


@pytest.mark.parametrize("noise, status", [(1e-4, "not_converged"), (0.0, "converged")])
def test_noise_that_the_narrowest_rounding_would_distort_has_not_converged(noise, status):
    settings = {"model": Absolute, "ridge": RIDGE, "parameters": {"noise": noise}}
    student = ap.train(ALPHA, dim=100, optimizer="lbfgs", **settings)
    assert student.row["status"] == status
    assert student.row["b2_w"] < noise**2 + 1e-11


@pytest.mark.parametrize("big, l1", [(1e3, 0), (1e5, 0), (1e4, 1e-6)])
def test_a_students_hessian_is_exact_beside_outliers(big, l1):
    d, settings = 100, {"ridge": RIDGE, "l1_penalty": l1, "parameters": {"big": big}}
    student = ap.train(ALPHA, dim=d, optimizer="lbfgs", model=HuberOfTorch, **settings)
    X = np.array(student.data.x, float)[:, 0] / d**0.5
    inside = X[abs(X @ student.Q[:, 0] - student.data.y) < DELTA]
    exact = np.linalg.eigvalsh(inside.T @ inside / DELTA)[0] + RIDGE
    assert student.hessian().lowest == pytest.approx(exact, rel=0.03)
