import numpy as np
import pytest

from attnphase.model.task import Task
from attnphase.theory import inner
from helpers import LINEAR, SIGMOID, inner_problem, uniform_plus_identity


def problem(task, count, size):
    rng = np.random.default_rng(1)
    T = task.T(task.sigma * rng.normal(size=(task.L, 1, count)))
    mu = size * rng.normal(size=(count, task.L, task.R))
    return mu, np.ascontiguousarray(T.transpose(2, 0, 1))


def objective(task, z, mu, T, W):
    """For one node, at many z of shape (L, R, points)."""
    shift, loss = z - mu[..., None], task.squared(task.S(z) - T[..., None])
    pulled = np.einsum("lk,ab,kbn->lan", np.linalg.inv(task.C), W, shift, optimize=True)
    return 0.5 * (shift * pulled).sum((0, 1)) + 0.5 * task.sigma**2 * loss


@pytest.mark.parametrize(
    "task, V, size, points",
    [
        (Task(), 30, 0.25, 151),
        (Task(sigma=1), 200, 0.3, 151),
        (Task(mixing=((0.3, 0.7), (0.8, 0.2))), 200, 0.3, 151),
        (Task(sigma=1, omega=0.8, mixing=((1, 0), (0, 1))), 10, 1.5, 151),
        (Task(mixing=uniform_plus_identity(3)), 60, 0.25, 31),
        (Task(student_rank=2), 60, 0.2, 15),
        (Task(causal=True, token_correlation=0.5), 60, 0.25, 101),
        (Task(tied=False), 60, 0.2, 15),
        (Task(heads=2), 100, 0.2, 15),
        (Task(attention=LINEAR, teacher_attention=LINEAR), 60, 0.25, 101),
        (Task(attention=SIGMOID, teacher_attention=SIGMOID), 100, 0.25, 101),
    ],
)
def test_no_point_of_a_grid_is_lower(task, V, size, points):
    mu, T = problem(task, 60, size)
    r = task.R
    W = (np.eye(r) + 0.2) / V
    found = inner_problem(task, T).solve(mu, W)
    axes = [np.linspace(-1, 1, points) * (1 + 2 * size)] * (task.L * r)
    grid = np.reshape(np.meshgrid(*axes), (task.L, r, -1))
    for k in range(len(mu)):
        claimed = objective(task, found.z[k][..., None], mu[k], T[k], W)[0]
        assert found.M[k] == pytest.approx(claimed, rel=1e-6, abs=1e-12)
        assert claimed <= objective(task, grid, mu[k], T[k], W).min() + 1e-12


@pytest.mark.parametrize("name", ["softmax", "any"])
def test_the_kernels_agree(name, monkeypatch):
    mu, T = problem(Task(), 4000, 0.25)
    W = np.eye(1) / 30
    pair = inner_problem(Task(), T).solve(mu, W)
    monkeypatch.setattr(inner, "KERNELS", {name: inner.KERNELS[name]})
    other = inner_problem(Task(), T).solve(mu, W)
    np.testing.assert_allclose(pair.z, other.z, atol=1e-5)
    np.testing.assert_allclose(pair.M, other.M, rtol=1e-6, atol=1e-12)
    assert 0.05 < pair.split.mean() == pytest.approx(other.split.mean(), abs=0.01)


def test_following_the_minima_gives_what_a_new_search_does():
    task, W = Task(tied=False), np.eye(2) / 40
    mu, T = problem(task, 4000, 0.25)
    following = inner_problem(task, T)
    following.drift = 0.05
    following.solve(mu, W)
    moved = 1.04 * mu, 0.96 * W
    followed, searched = following.solve(*moved), inner_problem(task, T).solve(*moved)
    assert following.searched[1] is W
    assert followed.M.mean() == pytest.approx(searched.M.mean(), rel=1e-5)


@pytest.mark.parametrize(
    "task",
    [Task(), Task(tied=False, token_correlation=0.3), Task(mixing=uniform_plus_identity(3))],
)
def test_response_is_the_derivative_of_f(task):
    mu, T = problem(task, 20, 0.4)
    W, step, solver = (np.eye(task.R) + 0.2) / 5, np.zeros_like(mu), inner_problem(task, T)
    step[:, 1, -1] = 1e-3
    here, up, down = (solver.solve(mu + k * step, W) for k in (0, 1, -1))
    slope = solver.response(here.z, W)[..., 1, -1]
    np.testing.assert_allclose(slope, (up.f - down.f) / 2e-3, atol=2e-5)
