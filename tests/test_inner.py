import numpy as np
import pytest

from attnphase.model.task import Task
from attnphase.theory.inner import kicks_for, minimise, response
from attnphase.theory.inner_matrix import minimise_matrix
from helpers import uniform_plus_identity


def problem(task, count, size):
    rng = np.random.default_rng(1)
    T = task.T(task.sigma * rng.normal(size=(task.L, 1, count)))
    mu = size * rng.normal(size=(count, task.L, task.student_rank))
    return mu, np.ascontiguousarray(T.transpose(2, 0, 1))


def objective(z, mu, T, W, sigma):
    """For one node, at many z of shape (L, r, points)."""
    shift = z - mu[..., None]
    loss = ((Task().S(z) - T[..., None]) ** 2).sum((0, 1))
    return 0.5 * np.einsum("lan,ab,lbn->n", shift, W, shift) + 0.5 * sigma**2 * loss


@pytest.mark.parametrize(
    "task, V, size, points",
    [
        (Task(), 30, 0.25, 151),
        (Task(sigma=1), 200, 0.3, 151),
        (Task(mixing=((0.3, 0.7), (0.8, 0.2))), 200, 0.3, 151),
        (Task(sigma=1, omega=0.8, mixing=((1, 0), (0, 1))), 10, 1.5, 151),
        (Task(mixing=uniform_plus_identity(3)), 60, 0.25, 31),
        (Task(student_rank=2), 60, 0.2, 15),
    ],
)
def test_no_point_of_a_grid_is_lower(task, V, size, points):
    mu, T = problem(task, 60, size)
    r = task.student_rank
    W = (np.eye(r) + 0.2) / V
    inner = minimise(task, mu, T, W, kicks_for(task, T))
    axes = [np.linspace(-1, 1, points) * (1 + 2 * size)] * (task.L * r)
    grid = np.reshape(np.meshgrid(*axes), (task.L, r, -1))
    for k in range(len(mu)):
        claimed = objective(inner.z[k][..., None], mu[k], T[k], W, task.sigma)[0]
        assert inner.M[k] == pytest.approx(claimed, rel=1e-6, abs=1e-12)
        assert claimed <= objective(grid, mu[k], T[k], W, task.sigma).min() + 1e-12


def test_the_two_kernels_agree():
    mu, T = problem(Task(), 4000, 0.25)
    W = np.eye(1) / 30
    pair = minimise(Task(), mu, T, W, kicks_for(Task(), T))
    z, M, split = minimise_matrix(2, 1)(mu, T, W, 0.25, mu, kicks_for(Task(), T))
    np.testing.assert_allclose(pair.z, z, atol=1e-5)
    np.testing.assert_allclose(pair.M, M, rtol=1e-6, atol=1e-12)
    assert 0.05 < pair.split.mean() == pytest.approx(split.mean(), abs=0.01)


@pytest.mark.parametrize(
    "task", [Task(), Task(student_rank=2), Task(mixing=uniform_plus_identity(3))]
)
def test_response_is_the_derivative_of_f(task):
    mu, T = problem(task, 20, 0.4)
    W, step = (np.eye(task.student_rank) + 0.2) / 5, np.zeros_like(mu)
    step[:, 1, -1] = 1e-3
    here, up, down = (minimise(task, mu + k * step, T, W, kicks_for(task, T)) for k in (0, 1, -1))
    slope = response(task, here.z, T, W)[..., 1, -1]
    np.testing.assert_allclose(slope, (up.f - down.f) / 2e-3, atol=2e-5)
