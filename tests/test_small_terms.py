"""Training must resolve a tiny penalty and a tiny noise, or else say that it has not converged."""

import numpy as np
import pytest
from scipy.optimize import linprog

import attnphase
from regression import LeastSquares, Sparse

SPARSE = {"model": Sparse, "dim": 300, "seed": 1, "ridge": 0}


def excess_over_basis_pursuit(student, l1):
    """Return the fraction by which a student's risk exceeds that of the sparsest interpolator."""
    X = np.array(student.data.x, float)[:, 0] / 300**0.5
    least = linprog(np.ones(600), A_eq=np.c_[X, -X], b_eq=np.array(student.data.y, float)).fun
    return student.train_loss / (l1 * least / 300) - 1


@pytest.mark.parametrize("optimizer, l1", [("flow", 1e-4), ("flow", 1e-7), ("lbfgs", 1e-6)])
def test_a_run_that_a_tiny_l1_penalty_still_moves_has_not_converged(optimizer, l1):
    student = attnphase.train(0.6, optimizer=optimizer, l1_penalty=l1, **SPARSE)
    assert student.row["status"] == "not_converged" or excess_over_basis_pursuit(student, l1) < 2e-3


def test_lbfgs_finds_the_sparsest_interpolator():
    student = attnphase.train(0.6, optimizer="lbfgs", l1_penalty=1e-5, **SPARSE)
    assert student.row["status"] == "converged"
    assert abs(excess_over_basis_pursuit(student, 1e-5)) < 2e-3
    assert student.row["nonzero_w"] == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize("l1", [1e-4, 1e-12])
def test_a_tiny_l1_penalty_does_not_matter_where_the_loss_fixes_the_weights(l1):
    assert attnphase.train(3, l1_penalty=l1, **SPARSE).row["status"] == "converged"


@pytest.mark.parametrize("l1", [1e-3, 1e-5])
def test_a_nearly_interpolating_lasso_is_replica_symmetric(l1):
    """The lasso's replicon is V/(1 + V), which is just below 1 if V is large."""
    row = attnphase.solve(0.5, model=LeastSquares, ridge=0, l1_penalty=l1).row
    assert row["replicon"] == pytest.approx(row["V"] / (1 + row["V"]), abs=3e-4)
    assert row["past_replica_symmetry"] is False


def regression(noise, **how):
    """Train least squares without a ridge at α = 3."""
    return attnphase.train(3, model=LeastSquares, ridge=0, parameters={"noise": noise}, **how)


@pytest.mark.parametrize("optimizer, noise", [("flow", 1e-4), ("lbfgs", 1e-4), ("lbfgs", 1e-5)])
def test_lazy_tokens_resolve_a_tiny_test_error(optimizer, noise):
    student = regression(noise, dim=5000, sampling="lazy", optimizer=optimizer)
    assert student.row["status"] == "converged"
    assert student.test_error / noise**2 == pytest.approx(0.75, rel=0.06)


def test_a_test_error_below_the_rounding_of_lazy_tokens_has_not_converged():
    task = {"model": LeastSquares, "ridge": 0, "parameters": {"noise": 1e-8}}
    how = {"dim": 1500, "sampling": "lazy", "optimizer": "lbfgs", "seeds": 1}
    runs = attnphase.sweep("training", cores=1, alpha=3, **task, **how)
    assert set(runs.status) == {"not_converged"}
    assert runs.reason.str.contains("lazy tokens").all()


def test_lbfgs_goes_on_until_a_tiny_risk_is_resolved():
    ordinary, tiny = (regression(x, dim=600, optimizer="lbfgs").test_error for x in (0.1, 1e-5))
    assert tiny / ordinary / 1e-8 == pytest.approx(1, rel=0.02)
