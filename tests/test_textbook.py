"""Textbook models at the edges, against closed forms and separate solvers."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from torch.nn import functional as F

import attnphase
from attnphase.model.base import Task
from attnphase.theory.describe import rows_at
from attnphase.theory.diagram import diagram_of
from helpers import Ridge, ridge_regression, variant


def model(label, loss=None, **more):
    """Of one token, from y(u, random) and loss(y, z)."""
    if loss:
        more["loss"] = lambda self, y, z: loss(y, z[:, 0, 0])
    return variant(draw=lambda self, r: (u := r.normal(1, 1), label(u[:, 0, 0], r)), **more)


def assert_within_errors(row, names, exact):
    """The iteration itself stops at a relative step of 10⁻⁴."""
    for name, value in zip(names, exact, strict=True):
        assert abs(row[name] - value) < 4 * row[f"{name}_err"] + 2e-4 * value < 0.02 * value


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("alpha, ridge", [(0.5, 1e-4), (0.5, 1e-6), (1, 1e-4), (2, 1e-4), (300, 1)])
def test_ridge_regression(alpha, ridge, noise):
    point = attnphase.solve(alpha, model=variant(noise=noise), ridge=ridge)
    assert point.status == "converged" and point.row["stable"]
    assert_within_errors(
        point.row, ["a_w_teacher", "test_error"], ridge_regression(alpha, ridge, noise)
    )


def rescaled(labels, tokens, loss):
    class Agreeing(attnphase.Model):
        """It has a symmetry, an onset, W = 0 below that, and two inner minima above."""

        sigma, directions, columns = 1.0, ("teacher",), ("w",)

        def draw(self, random):
            u = random.normal(2, 1)
            return tokens * u, (u[:, 0, 0] * u[:, 1, 0]).tanh()

        def loss(self, y, z):
            return loss * (torch.tanh(z[:, 0, 0] * z[:, 1, 0] / labels**2) - y) ** 2 / 2

    Agreeing.sigma = tokens
    return Agreeing(), 3 * loss * (tokens / labels) ** 2


@settings(max_examples=4, derandomize=True, deadline=None)
@given(*[st.floats(-4, 4).map(lambda x: 10**x)] * 3)
@pytest.mark.slow
def test_results_scale_with_the_labels_the_tokens_and_the_loss(labels, tokens, loss):
    for alpha in (1, 12):
        plain, found = (
            rows_at(diagram_of(Task(*rescaled(*x)), alpha, alpha), alpha)
            for x in ((1, 1, 1), (labels, tokens, loss))
        )
        assert [x["branch"] for x in found] == ["none", "teacher"][: 1 + (alpha > 1)]
        units = {"train_loss": loss, "a_w_teacher": labels / tokens, "b2_w": labels**2, "growth": 1}
        for ours, theirs in zip(found, plain, strict=True):
            for name in units.keys() & theirs.keys():
                error = 2 * theirs.get(f"{name}_err", 0.01)
                assert ours[name] / units[name] == pytest.approx(theirs[name], rel=1e-3, abs=error)


def test_small_labels():
    point = attnphase.solve(2, model=model(lambda u, r: 0.005 * (u + 0.5 * r.normal())), ridge=0.1)
    assert (point.row["a_w_teacher"], point.test_error) == pytest.approx((0.00458, 5.53e-6), 2e-3)


@pytest.mark.parametrize("g", [1, 1000])
def test_the_onset_of_a_spike_is_that_of_the_linearised_equations(g):
    spiked = variant(
        draw=lambda self, r: (u := 2**0.5 * r.normal(1, 1), 0 * u[:, 0, 0]),
        loss=lambda self, y, z: -(z[:, 0, 0] ** 2) / 2 + g * z[:, 0, 0] ** 4 / 4,
    )
    onset = attnphase.locate_thresholds(model=spiked, ridge=10).alpha_c
    assert onset.status == "continuous" and abs(onset.value - 4) <= 2 * onset.error < 0.01
    a = attnphase.solve(6, model=spiked, ridge=10).row["a_w_teacher"]
    assert a * (g / 1000) ** 0.5 == pytest.approx(0.00563, rel=2e-3)
    assert (
        attnphase.train(6, model=spiked, ridge=10, dim=300, settle=True).row["branch"] == "teacher"
    )


def test_a_bounded_loss_has_its_lowest_inner_minimum():
    bounded = model(
        lambda u, r: 6 * (u + 0.5 * r.normal()), lambda y, z: 1 - (-((y - z) ** 2) / 2).exp()
    )
    point = attnphase.solve(1, model=bounded, ridge=0.02)
    assert_within_errors(point.row, ["train_loss", "a_w_teacher"], (0.3675, 2.217))


def test_a_far_minimum_is_found_without_a_named_start():
    waves = model(lambda u, r: (4 * u).sin(), lambda y, z: (y - z.sin()) ** 2 / 2)
    point = attnphase.solve(30, model=waves, ridge=0.1)
    assert (point.train_loss, point.row["a_w_teacher"]) == pytest.approx((0.794, 4), rel=0.01)


@pytest.mark.parametrize("alpha, ridge", [(3, 0.1), (0.3, 0.001), (15, 1)])
def test_three_classes(alpha, ridge):
    classes = variant(
        directions=("a", "b", "c"),
        columns=("x", "y", "z"),
        draw=lambda self, r: (u := r.normal(1, 3), u[:, 0].argmax(1)),
        loss=lambda self, y, z: F.cross_entropy(z[:, 0], y, reduction="none"),
        error=lambda self, y, z: z[:, 0].argmax(1) != y,
    )
    point = attnphase.solve(alpha, model=classes, ridge=ridge)
    student = attnphase.train(
        alpha, model=classes, ridge=ridge, dim=10_000, sampling="lazy", optimizer="lbfgs"
    )
    assert point.status == "converged" and point.train_loss == pytest.approx(
        student.train_loss, 0.03
    )
    if alpha == 3:
        assert (point.train_loss, point.test_error) == pytest.approx((1.016, 0.229), rel=0.01)


@pytest.mark.parametrize(
    "own, optimizer",
    [
        (
            model(lambda u, r: (2 * u + r.normal()).exp().round(), lambda y, z: z.exp() - y * z),
            "lbfgs",
        ),
        (model(lambda u, r: u.sign(), lambda y, z: (1 - y * z).relu()), "adam"),
        (model(lambda u, r: u + 0.5 * r.normal(), lambda y, z: (y - z).abs()), "adam"),
    ],
    ids=["Poisson", "hinge", "absolute"],
)
@pytest.mark.slow
def test_steep_and_kinked_losses_agree_with_training(own, optimizer):
    point = attnphase.solve(2, model=own, ridge=0.1)
    student = attnphase.train(2, model=own, ridge=0.1, dim=1000, optimizer=optimizer)
    assert point.status == "converged" and 0 < point.row["a_w_teacher_err"] < 0.01
    for name in ("a_w_teacher", "b2_w"):
        assert point.row[name] == pytest.approx(student.row[name], rel=0.12)


def test_the_hinge_loss_has_its_closed_inner_problem():
    """With v = y μ, the force is y min(1, max(0, (1 − v)/V)), and the equations are iterated."""
    x, w = np.linspace(-6, 6, 1200, retstep=True)
    u, xi, weights = x[:, None], x, np.exp(-(x[:, None] ** 2 + x**2) / 2) * w**2 / (2 * np.pi)
    a, B, V = 1.0, 1.0, 1.0
    for _ in range(60):
        f = np.clip((1 - a * np.abs(u) - B * xi) / V, 0, 1) * np.ones_like(weights)
        V_hat = -2 * (weights * f * xi).sum() / B
        V = (V + 1 / (0.1 + V_hat)) / 2
        a += V * (2 * (weights * f * np.abs(u)).sum() - 0.1 * a)
        B = (B + V * (2 * (weights * f * f).sum()) ** 0.5) / 2
    hinge = model(lambda u, r: u.sign(), lambda y, z: (1 - y * z).relu())
    row = attnphase.solve(2, model=hinge, ridge=0.1).row
    assert_within_errors(row, ["a_w_teacher", "b2_w"], (a, B**2))


@pytest.mark.slow
def test_the_best_ridge_is_solved_for():
    signs = model(lambda u, r: (u + 0.3 * r.normal()).sign())
    asked = {"alpha": [1, 2, 3], "ridge": "geomspace(0.03, 3, 5)", "progress": False}
    table = attnphase.sweep("best_ridge", model=signs, **asked)
    exact = np.pi / 2 * 1.09 - 1  # the variance that no linear student explains, over the rest
    assert set(table.status) == {"interior"} and (table.best_ridge_err < 0.02).all()
    assert ((table.best_ridge - exact).abs() < 2 * table.best_ridge_err + 1e-3).all()
    best = minimize_scalar(lambda x: ridge_regression(1, x)[1], bounds=(0.01, 3)).fun
    assert attnphase.sweep("best_ridge", model=Ridge, **asked).test_error[0] == pytest.approx(
        best, 1e-3
    )
